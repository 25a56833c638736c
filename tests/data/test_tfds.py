import json
import struct
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from domi_jax.data import load, load_splits
from domi_jax.data.benchmarks.tfds_source import SerialisedExamples, prepared_builder

SIZES = {"train": 6, "valid": 3, "test": 2}
KEYS = {"domain_column": "meta/site", "label_column": "species"}


class DomiToy(tfds.core.GeneratorBasedBuilder):
    """Example n has site n % 3, species n % 2, and 10 n in every pixel."""

    VERSION = tfds.core.Version("1.0.0")
    pkg_dir_path = Path(__file__).parent
    code_path = Path(__file__)

    def _info(self):
        features = {
            "photo": tfds.features.Image(shape=(None, None, 3), encoding_format="png"),
            "grid": tfds.features.Tensor(shape=(2, 2, 1), dtype=np.uint8),
            "vector": tfds.features.Tensor(shape=(2,), dtype=np.float32),
            "species": tfds.features.ClassLabel(names=["cat", "dog"]),
            "meta": {"site": np.int64, "weather": tfds.features.Text()},
        }
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
        )

    def _split_generators(self, dl_manager):
        return {split: self._generate_examples(split) for split in SIZES}

    def _generate_examples(self, split):
        for n in range(SIZES[split]):
            example = {
                "photo": Image.new("RGB", (4, 4), (10 * n,) * 3),
                "grid": np.full((2, 2, 1), 10 * n, np.uint8),
                "vector": np.float32([n, -n]),
                "species": -1 if split == "test" else n % 2,
                "meta": {"site": n % 3, "weather": "wet" if n else "dry"},
            }
            yield n, example


def check_photos(name):
    bench = load_splits(name, feature_columns=["photo"], **KEYS)
    assert bench.train.x[:].mean(axis=(1, 2, 3)).tolist() == [0, 10, 20, 30, 40, 50]
    assert bench.train.domain.tolist() == [0, 1, 2] * 2
    assert bench.train.y.tolist() == ["cat", "dog"] * 3
    assert len(bench.validation) == 3 and bench.test is None
    assert bench.source == "tensorflow-datasets domi_toy/1.0.0"


def test_a_registered_data_set_is_prepared_and_read(refusal):
    name = "tfds:domi_toy"
    check_photos(name)
    grids = load(name, feature_columns=["grid"], **KEYS)
    assert grids.x.dtype == np.uint8 and grids.x[:, 0, 0, 0].tolist() == [0, 10, 20, 30, 40, 50]
    table = load(name, feature_columns=["vector", "meta/weather"], **KEYS)
    assert table.x[:2].tolist() == [[0, 0, 1, 0], [1, -1, 0, 1]]
    assert load(name, split="test", feature_columns=["vector"], **KEYS).y is None
    assert "name one with feature_columns" in refusal(load, name, **KEYS)
    assert "'meta/site'" in refusal(load, name)
    assert "one value per example" in refusal(load, name, domain_column="vector")


@pytest.fixture
def tfrecord_folder():
    """The same data in tfds's default format, framed as TensorFlow does but for the checksums."""
    builder = prepared_builder("domi_toy")
    folder = Path(builder.data_dir)
    for split in SIZES:
        records = SerialisedExamples(builder, split)
        examples = [records[index] for index in range(len(records))]
        framed = [struct.pack("<QI", len(each), 0) + each + bytes(4) for each in examples]
        (folder / f"domi_toy-{split}.tfrecord-00000-of-00001").write_bytes(b"".join(framed))
    info = json.loads((folder / "dataset_info.json").read_text())
    (folder / "dataset_info.json").write_text(json.dumps(info | {"fileFormat": "tfrecord"}))
    return folder


def test_tfrecord_files_are_read_without_tensorflow(tfrecord_folder, refusal):
    check_photos("tfds:domi_toy")
    check_photos(f"tfds:{tfrecord_folder}")
    shard = next(tfrecord_folder.glob("*train.tfrecord*"))
    shard.write_bytes(shard.read_bytes()[:-9])
    assert "cut short" in refusal(load, "tfds:domi_toy", feature_columns=["photo"], **KEYS)


def test_parquet_stands_in_where_array_record_is_missing(monkeypatch, tmp_path):
    monkeypatch.setattr("domi_jax.data.benchmarks.tfds_source.find_spec", lambda name: None)
    check_photos("tfds:domi_toy")
    assert list(tmp_path.rglob("*train.parquet*"))


def test_a_builder_that_needs_another_package(monkeypatch, refusal):
    def split_generators(self, dl_manager):
        raise ModuleNotFoundError("No module named 'tensorflow'", name="tensorflow")

    monkeypatch.setattr(DomiToy, "_split_generators", split_generators)
    message = refusal(load, "tfds:domi_toy")
    assert "needs tensorflow installed" in message and "tfds:FOLDER" in message


def test_unknown_name(refusal):
    assert "neither registered nor in" in refusal(load, "tfds:domi_absent")
