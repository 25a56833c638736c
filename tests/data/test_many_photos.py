"""What a long list of photos costs in calls to Pillow and to the file system."""

import json
import os
from collections import Counter

import numpy as np
from PIL import ExifTags, Image

from domi_jax.data import load
from domi_jax.data.images import decoding


def listing(folder, files):
    images = [{"id": at, "file_name": file, "location": 1} for at, file in enumerate(files)]
    (folder / "traps.json").write_text(json.dumps({"images": images}))
    return folder / "traps.json"


def counted_calls(monkeypatch, module, name):
    """By the call's last argument."""
    calls, function = Counter(), getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.update([args[-1]]) or function(*args))
    return calls


def exif_of(number, orientation=1):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.ImageNumber: number})
    return exif


def test_a_cameras_header_is_parsed_once_and_each_ending_is_checked(
    tmp_path, save_image, monkeypatch, refusal
):
    files = [f"cam/{at}.jpg" for at in range(6)]
    for at, file in enumerate(files):
        pixels = np.random.default_rng(at).integers(256, size=(16, 241, 3), dtype=np.uint8)
        save_image(tmp_path / file, pixels, exif=exif_of(at), optimize=True)
    decoding._plain_image.cache_clear()
    opened = counted_calls(monkeypatch, decoding, "open_image")
    assert load(listing(tmp_path, files)).x.shape == (6, 224, 224, 3) and opened.total() == 1
    (tmp_path / files[4]).write_bytes((tmp_path / files[4]).read_bytes()[:-500])
    assert "cut short in 1 row (record 5: 'cam/4.jpg')" in refusal(load, tmp_path / "traps.json")


def test_small_photos_with_one_header_keep_their_own_orientation(tmp_path, save_image):
    for name, orientation, shape in ("upright", 1, (4, 6, 3)), ("turned", 6, (6, 4, 3)):
        pixels = np.zeros((4, 6, 3), np.uint8)
        save_image(tmp_path / f"{name}.jpg", pixels, exif=exif_of(0, orientation))
        assert load(listing(tmp_path, [f"{name}.jpg"])).x.shape[1:] == shape


def test_a_file_of_many_records_is_opened_once_and_faults_them_all(
    tmp_path, save_image, monkeypatch, refusal
):
    save_image(tmp_path / "a/0.png")
    path = listing(tmp_path, ["a/0.png", "a/lost.png"] * 3)
    inspected = counted_calls(monkeypatch, decoding, "inspect")
    asked = counted_calls(monkeypatch, os.path, "islink")
    assert "missing in 3 rows (record 2: 'a/lost.png', record 4" in refusal(load, path)
    assert inspected.total() == 1 and not any(str(name).endswith("0.png") for name in asked)
