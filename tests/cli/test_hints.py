"""Every command that an output ends with runs as it is printed."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi

SITE = "--domain-column site --label-column outcome"


def hints(text):
    return re.findall(r"^    domi (.*)", text, re.MULTILINE)


@pytest.fixture
def follow(domi_says):
    """Runs a command, and then each of its hints. The app is not served, but writes its tasks."""

    def run(line):
        found = hints(domi_says(line))
        assert found, line
        for hint in found:
            domi_says(f"{hint} --label-studio" if hint.startswith("label") else hint)
        return found

    return run


@pytest.fixture
def partly_labelled(visits, tmp_path):
    whole = pd.read_csv(tmp_path / "visits.csv")
    outcomes = whole.outcome.where(whole.index < 300)
    whole.assign(outcome=outcomes).to_csv(tmp_path / "my visits.csv", index=False)
    return whole.outcome.to_numpy()


@pytest.mark.usefixtures("partly_labelled")
def test_after_training_on_a_file(follow):
    follow(f"train 'my visits.csv' {SITE} --backbone linear --random-labels --out fitted")
    (hint,) = follow("predict fitted next-month.xlsx --out next.csv")
    assert "--target next-month.xlsx" in hint and Path("campaign/round-1.csv").exists()
    follow("evaluate fitted audit.csv")
    follow("report fitted")


def test_a_campaign_needs_nothing_retyped_even_after_it_has_moved(
    follow, domi_says, partly_labelled, monkeypatch
):
    follow(f"suggest 'my visits.csv' {SITE} --rows 20 --learner trees --seed 3 --out campaign")
    sheet = pd.read_csv("campaign/round-1.csv")
    sheet.assign(label=partly_labelled[sheet.row - 2]).to_csv("campaign/round-1.csv", index=False)
    Path("moved").mkdir()
    for name in ("campaign", "my visits.csv", "next-month.xlsx"):
        shutil.move(name, "moved")
    monkeypatch.chdir("moved")
    follow("suggest campaign --learner linear")
    follow("train campaign")
    model, data = domi.Result.load("campaign/model/model.safetensors"), domi.load("campaign")
    assert data.labelled.sum() == 320 and model.score.mean == domi.suggest("campaign").score.mean
    follow("predict campaign/model next-month.xlsx --out next.csv")
    follow("predict campaign/model campaign --out own.csv")
    follow("select campaign --domains 3 --sampler auto --out chosen")
    follow("report chosen")


def test_after_choosing_among_photos_without_labels(domi_says, photos):
    for path in photos.glob("*/*/*.png"):
        path.rename(path.parents[1] / path.name)
    (hint,) = hints(domi_says("select photos --domains 2 --sampler auto --out chosen"))
    assert "Round 1: label 48 rows" in domi_says(hint)


def test_for_a_rare_class(follow):
    x = np.random.default_rng(0).normal(size=(600, 2)).round(3)
    labels = np.where(np.arange(600) % 50 == 0, "-grey fox", "deer")
    frame = pd.DataFrame({"domain": np.arange(600) // 60, "a": x[:, 0], "b": x[:, 1]})
    frame.assign(label=np.where(frame.domain < 5, labels, "")).to_csv("data.csv", index=False)
    assert any("--find" in hint for hint in follow("suggest data.csv --domains 1 --out campaign"))


@pytest.mark.usefixtures("visits")
def test_skip_bad_is_hinted_only_for_the_data_that_it_was_given_for(domi_says):
    domi_says(f"select visits.csv {SITE} --domains 3 --sampler random --skip-bad --out chosen")
    assert "--skip-bad" in hints(domi_says("report chosen"))[0]
    later = Path("chosen/.source.json").stat().st_mtime + 1
    os.utime("visits.csv", (later, later))
    assert "--skip-bad" not in hints(domi_says("report chosen"))[0]
