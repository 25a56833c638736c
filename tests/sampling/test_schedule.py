from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import combine_pvalues

from domi_jax import DomiError
from domi_jax.sampling import SAMPLERS, choose, draw_schedule, samplers, schedule


def states(drawn, batches):
    """The batches left before each step."""
    left = batches.copy()
    for rows in drawn:
        if np.count_nonzero(left) < len(rows):
            left = batches.copy()
        yield left.copy()
        left[rows] -= 1


def fit_in_every_state(truth, drawn, batches, probabilities):
    by_state = defaultdict(list)
    for left, rows in zip(states(drawn, batches), drawn, strict=True):
        by_state[tuple(left)].append(rows)
    fits = [
        truth.fit(rows, probabilities(np.array(left)))
        for left, rows in by_state.items()
        if len(rows) >= 100 and np.count_nonzero(left) > 2
    ]
    assert len(fits) > 10
    return combine_pvalues(fits).pvalue


@pytest.mark.parametrize("patience", [None, 1])
def test_every_step_is_the_dpp_of_the_batches_left(truth, points, monkeypatch, patience):
    """With no patience, each rejection makes a new decomposition; that must bias nothing."""
    if patience:
        monkeypatch.setattr(schedule, "IN_BULK", (patience, 8))
    batches, S = np.array([4, 1, 2, 3, 2]), truth.rbf(points[:5])

    def probabilities(left):
        return truth.kdpp(S * np.outer(left, left) ** 0.5, 2, exclude=np.flatnonzero(left == 0))

    drawn = draw_schedule(points[:5], 2, batches, 12_000, 0)
    assert fit_in_every_state(truth, drawn, batches, probabilities) > 1e-3


def test_random_draws_in_proportion_to_the_batches_left(truth, points):
    def probabilities(left):
        p = left / left.sum()
        pairs = combinations(np.flatnonzero(left), 2)
        return {(i, j): p[i] * p[j] * (1 / (1 - p[i]) + 1 / (1 - p[j])) for i, j in pairs}

    batches = np.array([4, 1, 2, 3, 2])
    drawn = draw_schedule(points[:5], 2, batches, 15_000, 0, sampler="random")
    assert fit_in_every_state(truth, drawn, batches, probabilities) > 1e-3


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("k", [1, 5, 26])
def test_no_domain_is_overdrawn_even_past_the_rank(sampler, k):
    rows, batches = np.arange(40) // 10, np.arange(40) % 5
    drawn = draw_schedule(rows, k, batches, 25, 0, sampler=sampler)
    for left, step in zip(states(drawn, batches), drawn, strict=True):
        assert len(set(step)) == k
        assert left[step].min() > 0
    assert (drawn == draw_schedule(rows, k, batches, 25, 0, sampler=sampler)).all()


def test_greedy_steps_are_weighted_choices(points):
    batches = np.arange(3, 11)
    drawn = draw_schedule(points, 3, batches, 8, 0, sampler="greedy")
    for left, step in zip(states(drawn, batches), drawn, strict=True):
        assert (step == choose(points, 3, "greedy", weights=left**0.5)).all()


def test_a_decomposition_serves_many_steps(monkeypatch):
    made, prepare = [], samplers.dpp.prepare
    monkeypatch.setitem(samplers._REGISTRY, "dpp", lambda ask: made.append(1) or prepare(ask))
    draw_schedule(np.random.default_rng(0).normal(size=(100, 8)), 10, np.full(100, 50), 500, 0)
    assert 1 < len(made) < 25


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([1, 0, 0], "only 1 domains have any batches"),
        ([1, 1.5, 1], "whole, but row 1"),
        ([1, -1, 1], "row 1 has -1"),
        ([1, 1], "each of 3 rows"),
    ],
)
def test_impossible_schedules_are_refused(batches, message):
    with pytest.raises(DomiError, match=message):
        draw_schedule(np.eye(3), 2, batches, 5, 0)
