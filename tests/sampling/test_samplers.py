"""The deterministic samplers, against their definitions written out in full."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from domi_jax.sampling import Chooser, choose

ORDERED = ["greedy", "kcenter", "coverage"]
RNG = np.random.default_rng(0)
ROWS, Q = RNG.normal(size=(40, 4)), RNG.uniform(0.5, 2, 40)


@pytest.mark.parametrize("sampler", ORDERED)
@pytest.mark.parametrize("include", [[], [7, 3]])
@pytest.mark.parametrize("q", [np.ones(40), Q])
def test_each_pick_is_the_best_by_brute_force(truth, sampler, include, q):
    S, distances = truth.rbf(ROWS), cdist(ROWS, ROWS)
    remoteness = np.linalg.norm(ROWS - ROWS.mean(0), axis=1)

    def score(row):
        if sampler == "coverage":
            others = [i for i in range(1, 40) if i != row and i not in picked]
            cover = S[others][:, picked].max(axis=1, initial=0)
            return q[others] ** 2 @ np.maximum(S[others, row] - cover, 0)
        if not picked:
            return q[row], remoteness[row]
        if sampler == "kcenter":
            return q[row] * distances[row, picked].min()
        return np.linalg.det((np.outer(q, q) * S)[np.ix_([*picked, row], [*picked, row])])

    picked = list(include)
    while len(picked) < 8:
        picked.append(max(set(range(1, 40)) - set(picked), key=score))
    assert choose(ROWS, 8, sampler, weights=q, include=include, exclude=[0]).tolist() == picked


@pytest.mark.parametrize("sampler", ORDERED)
@pytest.mark.parametrize(
    ("rows", "bandwidth"), [(ROWS, "median"), (ROWS, 1e-3), (np.arange(61.0), "median")]
)
def test_permuting_the_rows_permutes_the_choice(sampler, rows, bandwidth):
    """Also where every gain ties: under a narrow kernel, and on a symmetric line."""
    expected = choose(rows, 8, sampler, bandwidth=bandwidth)
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(rows))
        assert (order[choose(rows[order], 8, sampler, seed, bandwidth=bandwidth)] == expected).all()


@pytest.mark.parametrize("sampler", ["greedy", "coverage"])
def test_a_precomputed_kernel_gives_the_choice_of_its_features(truth, sampler):
    expected = choose(ROWS, 8, sampler, weights=Q)
    assert (
        choose(7 * truth.rbf(ROWS), 8, sampler, weights=Q, kernel="precomputed") == expected
    ).all()


@pytest.mark.parametrize("sampler", ORDERED)
def test_several_lists_start_at_different_seeded_rows(sampler):
    chooser = Chooser(ROWS, 5, sampler)
    lists = chooser.draw(0, 45)
    assert len(set(lists[:40, 0])) == 40
    assert (lists[:4] != chooser.draw(1, 4)).any()
    assert (lists[3] == choose(ROWS, 5, sampler, include=lists[3, :1])).all()


@pytest.mark.parametrize("sampler", ORDERED)
def test_past_the_rank_no_gap_is_left_wide(sampler):
    assert np.diff(np.sort(choose(np.arange(61), 40, sampler))).max() <= 3


@pytest.mark.parametrize(("n", "path"), [(300, "dense"), (6000, "subsampled")])
def test_broken_rows_attract_greedy_but_not_coverage(n, path):
    rng = np.random.default_rng(0)
    cluster = np.arange(n) % 12
    rows = rng.normal(size=(12, 16))[cluster] + 0.1 * rng.normal(size=(n, 16))
    rows[:10] = 10 * rng.normal(size=(10, 16))
    assert np.sum(choose(rows, 30, "greedy") < 10) == 10
    chooser = Chooser(rows, 30, "coverage")
    typical = chooser.draw()[0]
    assert typical.min() >= 10
    assert len(set(cluster[typical])) == 12
    assert chooser.details["path"] == path
