"""Each penalty against its definition, pair by pair, in NumPy float64."""

from itertools import combinations, permutations

import jax
import numpy as np
import pytest

from domi_jax.backbones import coral_penalty, mmd_penalty
from domi_jax.backbones.penalties import contrastive_loss, match_penalty


def coral(domains):
    means = [((a.mean(0) - b.mean(0)) ** 2).mean() for a, b in combinations(domains, 2)]
    covariances = [np.cov(rows.T) for rows in domains if len(rows) > 1]
    return np.mean(means) + np.mean(
        [((a - b) ** 2).mean() for a, b in combinations(covariances, 2)]
    )


def mmd(domains):
    def kernel(a, b):
        distances = ((a[:, None] - b) ** 2).sum(-1)
        return sum(np.exp(-(10.0**power) * distances) for power in range(-3, 4)).mean()

    return np.mean(
        [kernel(a, a) + kernel(b, b) - 2 * kernel(a, b) for a, b in combinations(domains, 2)]
    )


@pytest.mark.parametrize(("ours", "truth"), [(coral_penalty, coral), (mmd_penalty, mmd)])
@pytest.mark.parametrize("width", [3, 64])
@pytest.mark.parametrize("sizes", [(9, 9, 9, 9, 9), (9, 1, 4, 0, 2)])
def test_penalties_match_their_definitions(ours, truth, width, sizes):
    random = np.random.default_rng(0)
    features = (10 + random.normal(size=(5, 9, width)) * random.random((5, 1, 1))).astype("float32")
    mask = np.arange(9) < np.array(sizes)[:, None]
    expected = truth([rows[:n].astype(float) for rows, n in zip(features, sizes, strict=True) if n])
    features[~mask] = np.nan
    found, gradient = jax.jit(jax.value_and_grad(ours))(features, None if mask.all() else mask)
    assert found == pytest.approx(expected, rel=2e-4)
    assert np.isfinite(gradient).all()
    assert not np.asarray(gradient)[~mask].any()


@pytest.mark.parametrize("penalty", [coral_penalty, mmd_penalty])
def test_one_domain_or_equal_domains_cost_nothing(penalty):
    rows = np.random.default_rng(0).normal(size=(1, 6, 4))
    assert jax.jit(penalty)(rows) == 0
    assert jax.jit(penalty)(np.repeat(rows, 3, 0)) == pytest.approx(0, abs=1e-3)


def test_matchdg_losses_match_their_definitions():
    random = np.random.default_rng(0)
    features, mask = random.normal(size=(3, 6, 5)), random.random((3, 6)) < 0.8
    labels = np.tile([0, 1, 2, 0, 1, 1], (3, 1))
    unit = features / np.linalg.norm(features, axis=-1, keepdims=True)
    distances, terms = [], []
    for i, j in permutations(range(3), 2):
        for b in np.flatnonzero(mask[i] & mask[j]):
            distances.append(((features[i, b] - features[j, b]) ** 2).sum())
            positive = np.exp(unit[i, b] @ unit[j, b] / 0.05)
            negatives = np.exp(unit[mask & (labels != labels[i, b])] @ unit[i, b] / 0.05).sum()
            terms.append(-np.log(positive / (positive + negatives)))
    assert jax.jit(match_penalty)(features, mask) == pytest.approx(np.mean(distances), rel=1e-5)
    found = jax.jit(contrastive_loss)(features, labels, mask, 0.05)
    assert found == pytest.approx(np.mean(terms), rel=1e-4)
