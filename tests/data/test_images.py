import os
import pickle
import shutil
import struct
import zlib
from itertools import product

import numpy as np
import pytest
from PIL import Image

from domi_jax.data import load, load_splits
from domi_jax.data.images import decoding


@pytest.fixture
def photos(tmp_path, save_image):
    """Two domains × two classes × two images, and their pixels in order."""
    paths = [f"{d}/{c}/{n}.png" for d in ("007", "7") for c in ("cat", "dog") for n in "ab"]
    pixels = [save_image(tmp_path / "photos" / path, seed) for seed, path in enumerate(paths)]
    return tmp_path / "photos", np.array(pixels)


def whole(data):
    return data.fingerprint(np.arange(len(data)))


def test_folder_with_classes(photos):
    root, pixels = photos
    data = load(root)
    assert (data.domain_names, data.class_names, data.kind) == (
        ["007", "7"],
        ["cat", "dog"],
        "images",
    )
    assert (data.origin_name, data.origins[3]) == ("path", "007/dog/b.png")
    np.testing.assert_array_equal(data.x[[5, 1, 5]], pixels[[5, 1, 5]])
    part = pickle.loads(pickle.dumps(data.subset([6, 2])))  # as a DataLoader's worker gets it
    np.testing.assert_array_equal(part.x[:], pixels[[6, 2]])
    assert part.origins.tolist() == ["7/dog/a.png", "007/dog/a.png"]
    assert load_splits(root).test is None


def test_folder_without_classes(photos):
    data = load(photos[0] / "7")
    assert data.y is None and data.domain_names == ["cat", "dog"]


def test_litter_and_a_wrapping_folder_change_nothing(photos, save_image, tmp_path):
    root, _ = photos
    clean = whole(load(root))
    for name in (".DS_Store", "7/Thumbs.db", "7/cat/._a.png", "7/cat/notes.txt", "README.md"):
        (root / name).write_bytes(b"litter")
    save_image(root / "__MACOSX/7/cat/a.png")
    save_image(root / "7/.ipynb_checkpoints/a.png")
    (root / "7/cat/loop").symlink_to(root)
    assert whole(load(root)) == whole(load(tmp_path)) == clean


def test_unusable_folders(photos, save_image, tmp_path, refusal):
    root, _ = photos
    assert "DOMAIN/CLASS/IMAGE" in refusal(load, root / "7/cat")
    assert "domain_column does not apply" in refusal(load, root, domain_column="site")
    save_image(root / "7/stray.png")
    data = load(root)
    assert data.origins[~data.labelled].tolist() == ["7/stray.png"]
    for split in ("train", "test"):
        save_image(tmp_path / "splits" / split / "site/cat/a.png")
    assert "holds splits, not domains" in refusal(load, tmp_path / "splits")


def test_fingerprint_sees_all_sizes_and_the_content_of_given_rows(tmp_path, save_image):
    for seed in range(3):
        save_image(tmp_path / f"a/site/{seed}.bmp", seed)
    first = np.array([0])
    before = load(tmp_path / "a").fingerprint(first)
    root = shutil.move(tmp_path / "a", tmp_path / "moved")
    save_image(root / "site/1.bmp", 9)
    assert load(root, image_size=4).fingerprint(first) == before
    save_image(root / "site/0.bmp", 9)
    assert load(root).fingerprint(first) != before
    save_image(root / "site/0.bmp", 0)
    save_image(root / "site/2.bmp", np.zeros((9, 9), np.uint8))
    assert load(root).fingerprint(first) != before


def test_only_the_rows_read_are_decoded(photos, monkeypatch):
    decoded, pixels = [], decoding._upright
    monkeypatch.setattr(decoding, "_upright", lambda f, **kw: decoded.append(1) or pixels(f, **kw))
    data = load(photos[0])
    whole(data)
    assert not decoded
    assert len(data.x[[3, 3, 4]]) == 3 and len(decoded) == 2


def test_every_mode_gives_the_same_grey(tmp_path):
    (tmp_path / "site").mkdir()
    grey = Image.new("L", (10, 6), 100)
    palette = Image.new("P", (5, 5), 1)
    palette.putpalette([0, 0, 0, 100, 100, 100])
    deep = Image.fromarray(np.full((7, 7), 25700, np.uint16))
    images = {
        "grey.JPG": grey,
        "cmyk.jpeg": grey.convert("CMYK"),
        "rgb.webp": grey.convert("RGB"),
        "rgb.bmp": grey.convert("RGB"),
        "rgba.png": Image.new("RGBA", (3, 9), (0, 0, 0, 155)),
        "alpha.png": Image.new("LA", (3, 9), (0, 155)),
        "palette.png": palette,
        "palette.gif": palette,
        **{f"deep.{suffix}": deep for suffix in ("png", "tif", "pgm")},
    }
    for name, image in images.items():
        image.save(tmp_path / "site" / name)
    x = load(tmp_path).x[:]
    assert x.shape == (len(images), 224, 224, 3) and x.dtype == np.uint8
    assert np.abs(x.astype(int) - 100).max() <= 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation(tmp_path, save_image, suffix):
    upright = np.zeros((32, 16), np.uint8)
    upright[:16, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    save_image(tmp_path / f"site/a.{suffix}", np.rot90(upright).copy(), exif=exif, lossless=True)
    np.testing.assert_allclose(load(tmp_path).x[0][..., 0].astype(int), upright, atol=3)


def test_default_shape(tmp_path, save_image):
    save_image(tmp_path / "a/site/1.png", np.zeros((5, 9), np.uint8))
    small = load(tmp_path / "a")
    assert small.x.shape == (1, 5, 9, 1)
    assert load(tmp_path / "a", image_size=4).x[:].shape == (1, 4, 4, 1)
    save_image(tmp_path / "b/site/1.png", np.zeros((300, 300, 3), np.uint8))
    assert load(tmp_path / "b").x.shape == (1, 224, 224, 3)
    assert load(tmp_path / "b", like=small).x[:].shape == (1, 5, 9, 1)


def claim_size(path, side):
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def test_all_bad_images_are_named_at_once(photos, save_image, refusal, caplog):
    root, pixels = photos
    folder, causes = root / "7/dog", {}
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    for suffix in ("jpg", "png", "gif", "bmp", "tif", "webp"):
        save_image(folder / f"cut.{suffix}", noise)
        os.truncate(folder / f"cut.{suffix}", (folder / f"cut.{suffix}").stat().st_size - 500)
        causes[f"cut.{suffix}"] = "is corrupt"
    for side in (10_000, 100_000):
        save_image(folder / f"{side}.png")
        claim_size(folder / f"{side}.png", side)
        causes[f"{side}.png"] = "has more than the 80,000,000 pixels"
    (folder / "empty.png").touch()
    (folder / "link.png").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.png")
    causes |= {"empty.png": "is corrupt", "link.png": "is missing", "pipe.png": "is not a file"}

    message, data = refusal(load, root), load(root, skip_bad=True)
    for name, cause in causes.items():
        assert any(line.startswith(f"'7/dog/{name}': the image {cause}") for line in data.skipped)
        assert cause in message and cause in caplog.text
    assert len(data.skipped) == len(causes)
    np.testing.assert_array_equal(data.x[:], pixels)


def test_trailing_bytes_are_no_fault(tmp_path, save_image):
    save_image(tmp_path / "site/a.jpg")
    with (tmp_path / "site/a.jpg").open("ab") as file:
        file.write(b"a camera's own data")
    assert len(load(tmp_path)) == 1


def test_damage_inside_a_file_is_found_on_reading_or_by_skip_bad(photos, refusal):
    root, _ = photos
    content = bytearray((root / "7/cat/a.png").read_bytes())
    content[41:60] = bytes(19)
    (root / "7/cat/a.png").write_bytes(content)
    assert "'7/cat/a.png' is corrupt" in refusal(load(root).x.read, np.arange(8))
    assert len(load(root, skip_bad=True).x[:]) == 7


def test_table_of_paths(photos, tmp_path, refusal):
    root, pixels = photos
    table = tmp_path / "photos.csv"
    table.write_text("file,domain,label,note\n7/dog/b.png,x,1,hi\n007/cat/a.png,y,2,ho\n")
    clean = load(table, image_root=str(root))
    np.testing.assert_array_equal(clean.x[:], pixels[[7, 0]])
    table = root / "windows.csv"
    table.write_text("file,domain,label\n.\\7\\Dog\\B.PNG,x,1\n007\\cat\\a.png,y,2\n")
    assert whole(load(table)) == whole(clean)
    assert load(table).origins.tolist() == ["7/dog/b.png", "007/cat/a.png"]

    table.write_text("file,domain,label\ngone.png,x,1\n7/cat/a.png,x,\n,x,1\n7/cat/b.png,x,1\n")
    assert refusal(load, table).endswith(
        "the image is missing in 1 row (row 2: 'gone.png'): see image_root; "
        "the image path is empty in 1 row (row 4)"
    )
    assert load(table, skip_bad=True).origins.tolist() == ["7/cat/a.png", "7/cat/b.png"]


def test_two_columns_of_paths_need_a_choice(photos, refusal):
    root, pixels = photos
    (root / "t.csv").write_text("image,mask,domain\n007/cat/a.png,7/dog/b.png,x\n")
    assert "feature_columns" in refusal(load, root / "t.csv")
    np.testing.assert_array_equal(load(root / "t.csv", feature_columns=["mask"]).x[0], pixels[7])


@pytest.mark.parametrize(
    "between",
    [
        ["images"],
        ["train", "test"],
        ["data/images"],
        ["{domain}_photos"],
        ["train/images", "val/images"],
    ],
)
def test_a_folder_between_domain_and_class_is_no_label(tmp_path, save_image, between):
    for domain, folder, name in product(("amazon", "webcam"), between, ("cup", "pen")):
        save_image(tmp_path / domain / folder.format(domain=domain) / name / "1.png")
    data = load(tmp_path)
    assert (data.domain_names, data.class_names) == (["amazon", "webcam"], ["cup", "pen"])
    assert data.y.tolist() == [path.split("/")[-2] for path in data.origins]


def test_a_class_may_be_called_train_and_a_full_split_is_read_once(tmp_path, save_image):
    for path in ("a/x/train/1.png", "a/x/bus/1.png", "a/y/train/1.png"):
        save_image(tmp_path / path)
    assert load(tmp_path / "a").class_names == ["bus", "train"]
    for domain, path in product("xy", ("full/0/1", "full/1/2", "train/0/1", "test/1/2")):
        save_image(tmp_path / f"vlcs/{domain}/{path}.png")
    assert sorted(load(tmp_path / "vlcs").y) == ["0", "0", "1", "1"]


@pytest.mark.parametrize(
    ("low", "high", "kind", "suffix"),
    [
        (0, 1023, np.uint16, "png"),
        (0, 4095, np.uint16, "tif"),
        (0, 65535, np.uint16, "png"),
        (29_000, 30_500, np.uint16, "tif"),
        (-12.5, 38.0, np.float32, "tif"),
    ],
)
def test_deep_images_keep_their_contrast_on_one_scale(
    tmp_path, save_image, low, high, kind, suffix
):
    ramp = np.linspace(low, high, 512).reshape(2, 16, 16).astype(kind)
    for name, pixels in zip(("dark", "light"), ramp, strict=True):
        save_image(tmp_path / f"train/{name}/1.{suffix}", pixels)
    data = load(tmp_path / "train")
    np.testing.assert_allclose(data.x[:].ravel(), np.linspace(0, 255, 512), atol=1)
    save_image(tmp_path / f"later/site/1.{suffix}", ramp[0])
    np.testing.assert_array_equal(load(tmp_path / "later", like=data).x[0], data.x[0])


def test_a_hot_pixel_does_not_flatten_the_rest(tmp_path, save_image):
    pixels = np.linspace(0, 1000, 64 * 64).reshape(64, 64).astype(np.uint16)
    pixels[0, 0] = 65535
    save_image(tmp_path / "site/1.png", pixels)
    assert len(np.unique(load(tmp_path).x[0])) > 120


def test_sixteen_bit_colour(tmp_path):
    ramp = np.linspace(0, 4095, 16 * 16 * 3).reshape(16, 48).astype(">u2")
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in ramp)),
        b"IEND": b"",
    }
    (tmp_path / "site").mkdir()
    (tmp_path / "site/1.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + b"".join(map(png_chunk, chunks.items()))
    )
    np.testing.assert_allclose(load(tmp_path).x[0].ravel(), np.linspace(0, 255, 768), atol=1)


def png_chunk(pair):
    return (
        struct.pack(">I", len(pair[1]))
        + b"".join(pair)
        + struct.pack(">I", zlib.crc32(b"".join(pair)))
    )


def test_odd_metadata_leaves_a_photo_intact_and_upright(tmp_path, save_image):
    upright = np.zeros((16, 16), np.uint8)
    upright[:, 8:] = 255
    # The orientation, and a resolution as text, which Pillow reads but cannot write back.
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 4, b"n/a\0")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    save_image(tmp_path / "site/tag.jpg", np.rot90(upright).copy(), exif=exif)
    save_image(tmp_path / "site/junk.jpg", upright, exif=b"Exif\0\0" + b"\xff" * 40)
    save_image(png := tmp_path / "site/text.png", upright)
    huge = png_chunk((b"zTXt", b"Comment\0\0" + zlib.compress(bytes(2**21))))
    png.write_bytes(png.read_bytes()[:33] + huge + png.read_bytes()[33:])
    for skip_bad in (False, True):
        x = load(tmp_path, skip_bad=skip_bad).x[:][..., 0].astype(int)
        np.testing.assert_allclose(x, [upright] * 3, atol=3)
