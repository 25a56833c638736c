"""What `domi select` says, shows and writes."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import domi_jax as domi
from domi_jax.cli import select_command
from domi_jax.cli.main import main
from domi_jax.cli.select_command import FILES


@pytest.fixture
def sites(tmp_path):
    """A third of the sites label at random, and the diverse samplers like them for their place."""
    random = np.random.default_rng(0)
    domain, x = np.repeat(np.arange(30), 30), random.normal(size=(900, 3))
    label = np.where(domain % 3, x[:, 0] > 0, random.random(900) < 0.5).astype(int)
    x[:, 1:] += random.normal(size=(30, 2))[domain] * 3 * (domain % 3 == 0)[:, None]
    frame = pd.DataFrame(x, columns=list("abc")).assign(label=label)
    frame["domain"] = [f"Zürich {number}" for number in domain]
    frame.to_csv(tmp_path / "sites.csv", index=False)
    return frame


def test_advice_comes_when_a_choice_looks_no_better_than_random(domi_says, sites):
    poor = domi_says("select sites.csv --domains 4 --sampler greedy --features raw --out poor")
    good = domi_says("select sites.csv --domains 4 --sampler proxy --out good")
    for printed, folder in ((poor, "poor"), (good, "good")):
        page = Path(folder, "report.html").read_text("utf-8")
        for text in (
            " ".join(printed.split()),
            page,
            " ".join(domi_says(f"report {folder}").split()),
        ):
            assert "How many is enough" in text
            assert ("Try --sampler auto" in text) == (folder == "poor")
    chosen, listed = domi.Selection.load("good/selection.json"), pd.read_csv("good/domains.csv")
    picks = listed.dropna().sort_values("pick")
    assert (picks.domain.tolist(), picks.gain.tolist()) == (chosen.order, chosen.gains)
    assert chosen == domi.select(domi.load("sites.csv"), 4, sampler="proxy")
    for name in ("domains.csv", "rows.csv"):
        assert Path("good", name).read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_budget_in_a_table_of_costs(domi_says, sites):
    pd.DataFrame({"domain": sites.domain.unique(), "cost": 2.5}).to_excel("costs.xlsx", index=False)
    printed = domi_says("select sites.csv --budget 11 --costs costs.xlsx --features raw --out out")
    assert "Chose 4 of 30" in printed and "Budget" in printed


def test_rows_without_labels_can_be_chosen(domi_says, sites):
    sites.assign(label=sites.label.mask(sites.index % 2 == 0)).to_csv("some.csv", index=False)
    assert "Kept 120 of 900" in domi_says("select some.csv --domains 4 --sampler proxy --out out")


def test_the_page_draws_molecules(domi_says, molecules):
    columns = "--domain-column assay --label-column active"
    domi_says(f"select molecules.csv {columns} --domains 3 --sampler proxy --out out")
    assert Path("out/report.html").read_text("utf-8").count("data:image/jpeg") == 3


@pytest.mark.parametrize("written", [0, 2, 4])
def test_a_full_disk_leaves_the_folder_as_it_was(domi_says, sites, monkeypatch, written):
    def files():
        return {path.name: path.read_bytes() for path in Path("out").iterdir()}

    def fails(line):
        calls = iter(range(written))

        def fsync(descriptor):
            if next(calls, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            assert "No space left on device; out is as it was" in domi_says(line, status=2)

    line = "select sites.csv --features raw --no-curve --out out --domains "
    fails(line + "3")
    domi_says(line + "3")
    before = files()
    fails(line + "5 --overwrite")
    assert files() == before and sorted(before) == sorted([*FILES, ".source.json"])


def test_of_two_commands_into_one_folder_one_is_refused(domi_says, sites, monkeypatch):
    line, said = "select sites.csv --features raw --no-curve --out out --domains ", []

    def meanwhile(name):
        """Runs a second command when the first one reaches the function `name`."""
        real = getattr(select_command, name)

        def interrupted(*arguments, **named):
            monkeypatch.setattr(select_command, name, real)
            said.append(main((line + "5").split()))
            return real(*arguments, **named)

        monkeypatch.setattr(select_command, name, interrupted)
        said.append(main((line + "3").split()))
        return len(domi.Selection.load("out/selection.json").domains)

    assert meanwhile("run_selection") == 3 and said == [2, 0]
    shutil.rmtree("out")
    assert meanwhile("load") == 5 and said[2:] == [0, 2]
