"""`domi train --selection` trains on what the file says, or refuses it before training."""

import json
from pathlib import Path

import numpy as np
import pytest

import domi_jax as domi
from domi_jax.core.records import load_records
from domi_jax.learners.network import loop


@pytest.fixture
def data(blobs, domi_says):
    data = blobs(domains=12)
    np.savez("a.npz", x=data.x, y=data.y, domain=data.domain)
    return data


def test_lists_that_cover_every_row_are_kept(domi_says, data):
    domi_says("select a.npz --domains 3 --lists 30 --features raw --sampler random --out out")
    chosen = domi.Selection.load("out/selection.json")
    assert len(chosen.indices) == len(data)
    domi_says("train a.npz --selection out/selection.json --backbone fish --epochs 1 --out out")
    assert load_records("out")[0].selection["lists"] == chosen.lists


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text.replace("site00", "site01"), "rows of domain 'site00' under 'site01'"),
        (lambda text: json.dumps(json.loads(text) | {"settings": None}), "its settings"),
    ],
)
def test_an_edited_selection_is_refused(domi_says, data, monkeypatch, edit, words):
    domi_says("select a.npz --domains 2 --include site00 site11 --features raw --out out")
    path = Path("out/selection.json")
    path.write_text(edit(path.read_text()))
    monkeypatch.delattr(loop.TrainingLoop, "fit")
    assert words in domi_says(f"train a.npz --selection {path} --out out", status=2)
