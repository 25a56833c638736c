"""What the release 0.1.0 stored for files that are now read differently; see version1/make.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import domi_jax as domi
from domi_jax.cli.main import main

STORED = Path(__file__).parent / "version1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
VISITS = STORED / "visits.csv"


@pytest.mark.parametrize(
    ("name", "path", "options"),
    [
        ("dates", VISITS, {"feature_columns": ["size", "day"]}),
        ("skipped", VISITS, {"skip_bad": True}),
        ("skipped", VISITS, {}),
        ("scans", STORED / "scans", {}),
    ],
)
def test_a_selection_means_the_same_rows(tmp_path, name, path, options):
    data = domi.load(path, **options)
    domi.Selection.load(STORED / f"{name}.json").save(tmp_path / "unchecked.json")
    for file in (STORED / f"{name}.json", tmp_path / "unchecked.json", tmp_path / "checked.json"):
        selection = domi.Selection.load(file)
        selection.check(data)
        assert data.origins[selection.indices].tolist() == EXPECTED[name]["chosen"]
        selection.save(tmp_path / "checked.json")


def test_a_selection_is_still_refused_on_changed_data(tmp_path, refusal):
    (tmp_path / "a.csv").write_text(VISITS.read_text().replace("site5,a", "site5,b"))
    check = domi.Selection.load(STORED / "skipped.json").check
    assert "different data" in refusal(check, domi.load(tmp_path / "a.csv"))


def test_train_takes_the_selection(tmp_path):
    chosen = f"--selection {STORED / 'skipped.json'} --skip-bad --epochs 1"
    assert main(f"train {VISITS} {chosen} --out {tmp_path}".split()) == 0
    record = json.loads((tmp_path / "runs/train.json").read_text())
    assert record["selection"]["rows"] == len(EXPECTED["skipped"]["chosen"])


def test_a_model_of_a_table_predicts_as_it_did(refusal, caplog, tmp_path):
    model, expected = domi.Result.load(STORED / "skipped.safetensors"), EXPECTED["skipped"]
    data, known = domi.load(VISITS), np.array(expected["rows"]) - 2
    model.save(tmp_path / "again")
    for source in (data.subset(known), domi.load(VISITS, like=model, skip_bad=True).x):
        for each in (model, domi.Result.load(tmp_path / "again")):
            features = each.features(source).sum(axis=1)
            np.testing.assert_allclose(features, expected["features"], rtol=1e-4)
    labels = model.predict(VISITS, skip_bad=True)
    assert labels[known].tolist() == expected["labels"]
    assert set(np.delete(labels, known)) == {None}
    assert "taken in its own order" in caplog.text
    assert "14 rows that a model of format version 1 cannot take" in refusal(model.predict, data)
    assert "give it the file" in refusal(model.predict, data.x)


def test_a_model_of_deep_images_predicts_as_it_did():
    model = domi.Result.load(STORED / "scans.safetensors")
    for source in (STORED / "scans", domi.load(STORED / "scans"), domi.load(STORED / "scans").x):
        features = model.features(source).sum(axis=1)
        np.testing.assert_allclose(features, EXPECTED["scans"]["features"], rtol=1e-4)


@pytest.mark.parametrize("start", [0.05, 0.25, 0.5])
def test_a_model_with_half_its_bytes_zeroed_is_refused(tmp_path, refusal, start):
    path = Path(shutil.copy(STORED / "skipped.safetensors", tmp_path))
    content = np.fromfile(path, np.uint8)
    content[int(start * len(content)) :][: len(content) // 2] = 0
    content.tofile(path)
    assert "is damaged" in refusal(domi.Result.load, path)
