import csv

import numpy as np
import pytest
from PIL import Image

from domi_jax.data import load, load_splits


@pytest.fixture
def cameras(tmp_path, experiment):
    """A generated folder and the rows of its metadata."""
    root = tmp_path / "iwildcam_v2.0"
    experiment("make_iwildcam_like.py")["make"](root, scale=0.02, cameras=20, classes=5, size=16)
    with (root / "metadata.csv").open() as file:
        return root, list(csv.DictReader(file))


def test_full_scale_is_as_unequal_as_the_real_data(experiment):
    sizes = experiment("make_iwildcam_like.py")["camera_sizes"](323, 1.0)
    assert sizes.min() < 20 and sizes.max() > 2000 and 190_000 < sizes.sum() < 220_000


def test_official_splits(cameras):
    root, rows = cameras
    bench = load_splits(root.parent)
    parts = {"train": bench.train, "val": bench.validation, "test": bench.test}
    for split, data in (parts | {"id_val": load(root, split="id_val")}).items():
        own = [row for row in rows if row["split"] == split]
        assert data.domain.tolist() == [int(row["location_remapped"]) for row in own]
        assert data.y.tolist() == [int(row["y"]) for row in own]
        with Image.open(root / "train" / own[-1]["filename"]) as image:
            np.testing.assert_array_equal(data.x[-1], np.asarray(image))
    assert [len(data.domain_names) for data in parts.values()] == [15, 2, 3]
    assert len({name for data in parts.values() for name in data.domain_names}) == 20


def test_a_missing_photo_stops_only_its_own_split(cameras, refusal):
    root, rows = cameras
    index = next(index for index, row in enumerate(rows) if row["split"] == "test")
    (root / "train" / rows[index]["filename"]).unlink()
    assert len(load(root)) == sum(row["split"] == "train" for row in rows)
    message = refusal(load_splits, root)
    assert f"missing in 1 row (row {index + 2}: 'train/{rows[index]['filename']}')" in message
    assert len(load_splits(root, skip_bad=True).test.skipped) == 1


def test_unknown_split(cameras, refusal):
    metadata = cameras[0] / "metadata.csv"
    metadata.write_text(metadata.read_text().replace("id_val", "holdout"))
    assert "unknown split 'holdout'" in refusal(load, cameras[0])
