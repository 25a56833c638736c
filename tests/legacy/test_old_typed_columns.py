"""Selections and models from before typed columns kept their type."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import domi_jax as domi

FOLDER = Path(__file__).with_name("version2")
MAKE = runpy.run_path(str(FOLDER / "make.py"))
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", ["file", "frame", "by night", "inputs"])
def test_a_selection_means_the_same_rows(name, tmp_path):
    data, selection = (
        MAKE["sources"](tmp_path)[0][name],
        domi.Selection.load(FOLDER / f"{name}.json"),
    )
    rows = selection.indices
    assert data.fingerprint(rows) != selection.fingerprint
    with pytest.raises(domi.DomiError, match="different data"):
        selection.check(data.subset(slice(-1)))
    domi.train(data, selection, "linear")
    np.testing.assert_array_equal(selection.indices, rows)
    assert selection.domains == np.unique(data.domain[rows]).tolist()


def test_a_model_predicts_the_same(tmp_path):
    data, frame = MAKE["sources"](tmp_path)
    photos = MAKE["scans"](tmp_path)
    given = {
        "table": [frame, tmp_path / "table.parquet", data["frame"], data["file"]],
        "scans": [photos, domi.load(photos)],
    }
    for name, sources in given.items():
        domi.Result.load(FOLDER / f"{name}.safetensors").save(tmp_path / "again")
        for path in (FOLDER / f"{name}.safetensors", tmp_path / "again"):
            for source in sources:
                found = domi.Result.load(path).probabilities(source)
                np.testing.assert_allclose(found, EXPECTED[name], atol=1e-5)
