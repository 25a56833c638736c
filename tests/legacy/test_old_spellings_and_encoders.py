"""What the release fd9b31f stored for data that is now read differently; see version3/make.py."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

import domi_jax as domi

FOLDER = Path(__file__).with_name("version3")
MAKE = runpy.run_path(str(FOLDER / "make.py"))
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ENCODERS = {"photos": FOLDER / "dinov2", "texts": FOLDER / "bert", "function": MAKE["HASHED"]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version3")
    return MAKE["sources"](folder, task="regression"), MAKE["new_rows"](folder)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_selection_means_the_same_rows(files, name, tmp_path):
    data, stored = files[0][name](), FOLDER / f"{name}.json"
    selection = domi.Selection.load(stored)
    assert selection.was_drawn_from(data) == (name == "function")
    selection.check(data)
    selection.save(tmp_path / "checked.json")
    for each in (selection, domi.Selection.load(tmp_path / "checked.json")):
        each.check(data)
        assert data.origins[each.indices].tolist() == EXPECTED[name]["chosen"]
        assert each.domains == np.unique(data.domain[each.indices]).tolist()
    with pytest.raises(domi.DomiError, match="different data"):
        domi.Selection.load(stored).check(data.subset(slice(-1)))


def test_a_selection_of_domains_that_are_now_one_trains(files):
    model = domi.train(files[0]["file"](), FOLDER / "file.json", "linear", score=False)
    assert len(model.trained_on) < len(domi.Selection.load(FOLDER / "file.json").domains)


@pytest.mark.parametrize("name", [name for name in EXPECTED if "raw" in EXPECTED[name]])
def test_a_model_predicts_the_same(files, name, tmp_path):
    encoder, stored = ENCODERS.get(name), FOLDER / f"{name}.safetensors"
    domi.Result.load(stored, encoder=encoder).save(tmp_path / "again")
    for path in (stored, tmp_path / "again"):
        model = domi.Result.load(path, encoder=encoder)
        for form, rows in {"raw": files[1][name], "loaded": files[0][name]()}.items():
            np.testing.assert_allclose(model.probabilities(rows), EXPECTED[name][form], atol=1e-5)


def test_a_model_keeps_its_classes_when_it_is_scored(files):
    found = domi.evaluate(FOLDER / "file.safetensors", files[1]["file"])
    assert sorted(found.by_class) == sorted(set(MAKE["KINDS"]) - {""})


def test_a_function_that_is_known_to_have_changed_is_refused(refusal):
    other = HashingVectorizer(n_features=8, norm=None).transform
    assert "is not as" in refusal(domi.Result.load, FOLDER / "function.safetensors", encoder=other)
