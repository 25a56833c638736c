"""A label's cell as other tools write it: in a list, or as a code for no label."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def table(labels):
    rows = np.arange(len(labels))
    return pd.DataFrame({"domain": rows % 3, "length": rows * 7 % 31, "label": labels})


def saved(frame, form):
    if form == "frame":
        return frame
    path = Path(f"data.{form}")
    if form == "jsonl":
        path.write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    else:
        getattr(frame, f"to_{form}")(path, index=False)
    return path


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet", "frame"])
@pytest.mark.parametrize("names", [["refund", "it's fine"], [3, 5]])
def test_a_list_of_one_is_a_label_and_a_list_of_several_a_bad_row(form, names):
    labels = [[names[0]], [names[1]], []] * 4
    data = domi.load(saved(table(labels), form))
    assert data.y.tolist() == [*map(str, names), ""] * 4 and data.feature_names == ["length"]
    several = saved(table([*labels, names]), form)
    with pytest.raises(domi.DomiError, match="'label' lists several labels in 1 row"):
        domi.load(several)
    assert len(domi.load(several, skip_bad=True)) == 12


def test_ranges_are_classes():
    assert domi.load(table(["[0, 10]", "[11, 20]"] * 4)).class_names == ["[0, 10]", "[11, 20]"]


@pytest.mark.parametrize(
    ("low", "high", "code", "is_missing"),
    [(4, 10, -999, True), (4, 10, 9999, True), (100, 900, 999, False), (-900, 900, -999, False)],
)
def test_one_code_among_measured_labels_is_no_label(low, high, code, is_missing):
    frame = table([code, *np.random.default_rng(0).uniform(low, high, 60).round(2)])
    assert domi.load(frame).labelled[0] != is_missing
    assert domi.load(frame, missing_values="off").labelled.all()


def test_a_selection_from_when_a_lone_code_was_a_label_still_fits():
    path = saved(table([-999, *np.random.default_rng(0).uniform(4, 10, 60).round(2)]), "csv")
    selection = domi.select(domi.load(path, missing_values="off"), 2, sampler="random")
    earlier = replace(selection, version=3)
    earlier.check(domi.load(path))
    assert earlier.indices.tolist() == selection.indices.tolist()
