"""`method/domi.py` is the code that runs, and it does what Algorithm 1 says."""

from dataclasses import replace

import numpy as np
import pytest

import domi_jax as domi
from domi_jax.core.progress import silent
from domi_jax.core.records import load_records
from domi_jax.method import domi as algorithm
from domi_jax.method import erm
from domi_jax.method.batches import all_batches
from domi_jax.method.domains import Picks
from domi_jax.selection.api import select_all, selection_task
from domi_jax.selection.config import SelectConfig


@pytest.fixture
def marked_levels(monkeypatch):
    """Each level marks its outcome, so a selection with the marks came from that very code."""
    level1, level2 = algorithm.level1, algorithm.level2

    def marked_level1(*arguments):
        picks = level1(*arguments)
        return replace(picks, details=picks.details | {"by_level1": True})

    def marked_level2(*arguments):
        selection = yield from level2(*arguments)
        return replace(selection, details=selection.details | {"by_level2": True})

    monkeypatch.setattr(algorithm, "level1", marked_level1)
    monkeypatch.setattr(algorithm, "level2", marked_level2)


def marks(details):
    return [name for name in details if name.startswith("by_level")]


def test_the_default_select_is_level_1_on_invdann(blobs, marked_levels):
    selection = domi.select(blobs(), 3)
    assert marks(selection.details) == ["by_level1"]
    assert (selection.details["features"], selection.details["sampler"]) == ("invdann", "dpp")


@pytest.mark.parametrize(
    "options",
    [
        {"domains": 3, "batches": 0.5},
        {"domain_share": 0.4, "batches": 0.5, "scope": "global"},
        {"domains": 3, "examples": 0.5, "sampler": "greedy"},
        {"domains": 3, "batches": 0.5, "schedule": 4},
        {"budget": 150, "batches": 0.5, "lists": 2},
    ],
)
def test_every_form_of_diverse_selection_runs_both_levels(blobs, marked_levels, options):
    selection = domi.select(blobs(), features="raw", erm_epochs=1, **options)
    assert marks(selection.details) == ["by_level1", "by_level2"]


def test_the_arms_of_a_study_run_the_levels_that_they_are_named_for(marked_levels, tmp_path):
    domi.run_study(
        "quick",
        datasets=["mnist"],
        backbones=["erm"],
        levels=["0", "1", "2"],
        seeds=1,
        model="mlp",
        epochs=1,
        out=tmp_path,
        featurizer_epochs=1,
        erm_epochs=1,
    )
    records = load_records(tmp_path)
    assert {record.arm: marks(record.selection["details"]) for record in records} == {
        "level0": [],
        "level1": ["by_level1"],
        "level2": ["by_level1", "by_level2"],
    }


def test_the_levels_keep_β_n_domains_and_δ_of_their_batches(blobs):
    data = blobs(per_domain=96)  # 8 domains of 6 batches
    selection = domi.select(
        data, domain_share=0.5, batches=0.25, scope="global", features="raw", erm_epochs=1
    )
    assert (len(selection.domains), len(selection.batch_rows)) == (4, 6)


def test_many_selections_train_their_erms_together_and_choose_as_they_would_alone(
    blobs, monkeypatch
):
    data, config = blobs(), SelectConfig(domains=3, batches=0.5, features="raw", erm_epochs=1)
    tasks = [selection_task(data, config, seed, silent) for seed in range(3)]
    alone = [select_all([task])[0].kept for task in tasks]
    group_sizes, fit_all = [], erm.fit_all
    monkeypatch.setattr(
        erm, "fit_all", lambda runs, *rest: group_sizes.append(len(runs)) or fit_all(runs, *rest)
    )
    assert [levels.kept for levels in select_all(tasks)] == alone
    assert group_sizes == [3]
    assert len({selection.batch_rows.tobytes() for selection in alone}) == 3


def test_a_domain_has_the_same_batches_whatever_else_is_chosen(blobs):
    data = blobs()
    few, many = (all_batches(data, Picks([d]), 16, seed=0) for d in ([2], [5, 2, 0]))
    np.testing.assert_array_equal(few.batch_rows, many.batch_rows[many.batch_domains == 1])
