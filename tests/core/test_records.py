import json
from dataclasses import replace
from pathlib import Path

import pytest

from domi_jax import DomiError
from domi_jax.core.records import RunRecord, digest, load_records

# Users hold files like this one. Never regenerate it: add a folder for each new version.
VERSION_1 = Path(__file__).parent / "version1" / "runs" / "run.json"


def test_a_version_1_record_opens_and_survives_a_round_trip(tmp_path):
    record = RunRecord.load(VERSION_1)
    assert (record.arm, record.baselines, record.seed) == ("level1", ["level0"], 3)
    assert (record.test, record.history[0]["validation_accuracy"]) == (0.5, 0.75)
    record.save(tmp_path / "copy.json")
    assert RunRecord.load(tmp_path / "copy.json") == record


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 99}, "upgrade"), ({"surprise": 1}, "damaged run record")]
)
def test_a_damaged_or_newer_record_is_refused_by_name(tmp_path, change, message):
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(json.loads(VERSION_1.read_text()) | change))
    with pytest.raises(DomiError, match=rf"edited\.json.*{message}"):
        RunRecord.load(path)


def test_shards_merge_and_a_run_that_stands_twice_counts_once(tmp_path):
    record = RunRecord.load(VERSION_1)
    other = replace(record, seed=4, settings={"arm": "level1", "seed": 4})
    record.save(tmp_path / "a" / "runs" / "1.json")
    record.save(tmp_path / "b" / "runs" / "1.json")
    other.save(tmp_path / "b" / "runs" / "2.json")
    (tmp_path / "b" / "runs" / "._2.json").write_text("left by macOS")
    assert load_records(tmp_path) == [record, other]


def test_a_digest_ignores_key_order_and_nothing_else():
    assert digest({"a": 1, "b": [2]}) == digest({"b": [2], "a": 1}) != digest({"a": 1, "b": [3]})
