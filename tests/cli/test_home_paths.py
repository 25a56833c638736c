"""Paths with a tilde, which no shell has expanded."""

import shutil
from pathlib import Path

import pytest

import domi_jax as domi

COLUMNS = {"domain_column": "site", "label_column": "outcome"}
SITE = "--domain-column site --label-column outcome"


@pytest.fixture
def home(domi_says, visits, tmp_path, monkeypatch):
    """It has visits.csv and audit.csv. No test may make a folder named ~."""
    (home := tmp_path / "home").mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    for name in ("visits.csv", "audit.csv"):
        shutil.move(name, home)
    yield home
    assert not list(tmp_path.rglob("~"))


def test_commands_expand_it(domi_says, home):
    domi_says(f"select ~/visits.csv {SITE} --domains 4 --sampler random --out=~/chosen")
    train = f"train ~/visits.csv {SITE} --backbone linear --out=~/model"
    domi_says(f"{train} --selection=~/chosen/selection.json --test=~/audit.csv")
    domi_says("predict ~/model ~/audit.csv --out=~/new.csv")
    assert "exists" in domi_says("predict ~/model ~/audit.csv --out=~/new.csv", 2)
    same = "predict ~/model ~/audit.csv --out=~/audit.csv --overwrite"
    assert "would replace the data" in domi_says(same, 2)
    domi_says("report ~/model")
    assert (home / "chosen/rows.csv").exists() and (home / "model/report.html").exists()


def test_the_library_expands_it(home):
    model = domi.train("~/visits.csv", None, "linear", score=False, out="~/model", **COLUMNS)
    model.save("~/copy.safetensors")
    for path in ("~/model", "~/copy.safetensors"):
        assert domi.Result.load(path).class_names == ["home", "stayed"]
    how = {"test_domains": ["site 0"], "seeds": 1, "search": 2, "out": "~/compared"}
    domi.compare_learners("~/visits.csv", ["linear"], **how, **COLUMNS)
    assert (home / "compared/report.html").exists()


def test_a_name_may_begin_with_it(home, unlabelled_table, ask):
    Path("data.csv").rename("~data.csv")
    unlabelled_table[:20].assign(a=5.5).to_csv("~new.csv", index=False)
    ask("~data.csv", rows=5, target="~new.csv")
    assert len(domi.load("campaign")) == 140
