"""The interval of the worst group, on simulated rows whose true scores are known."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest

from domi_jax.core.groups import RowGroups
from domi_jax.scoring.by_group import GroupScores, group_scores
from domi_jax.scoring.predictions import ScoredPredictions


def simulated(random, truths, sizes, metric):
    """Group g has the accuracy, or the RMSE, `truths[g]`. For classes, two groups share a value."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    rows, level = np.arange(len(group)), np.array(truths)[group]
    if metric == "accuracy":
        value, truth = np.divmod(group, 2)
        predicted = np.where(random.random(len(rows)) < level, truth, 1 - truth)
    else:
        value, truth = group, random.normal(size=len(rows))
        predicted = truth + random.normal(0, level)
    classes = ["no", "yes"] if metric == "accuracy" else []
    predictions = ScoredPredictions(classes, rows, 0 * rows, truth, predicted)
    groups = RowGroups("v", value, [f"v = {each}" for each in range(value.max() + 1)])
    return group_scores(metric, predictions, groups, domains_vary=False)


@pytest.mark.parametrize(
    ("metric", "truths", "sizes"),
    [
        ("accuracy", [0.7] * 16, [12] * 16),  # the worst of equal groups is low by chance
        ("accuracy", [0.6, 0.65, 0.9, 0.9], [8, 300, 300, 300]),  # the worst often looks better
        ("rmse", [1.0] * 10, [15] * 10),
    ],
)
def test_the_interval_holds_the_true_worst(metric, truths, sizes):
    random, truth = np.random.default_rng(0), (min if metric == "accuracy" else max)(truths)
    worsts = [simulated(random, truths, sizes, metric).worst for _ in range(150)]
    # Two standard errors below 95%.
    assert np.mean([each.low <= truth <= each.high for each in worsts]) > 0.914
    assert all(each.low <= each.mean <= each.high for each in worsts)


def test_a_tiny_group_is_neither_the_worst_nor_stored():
    random = np.random.default_rng(0)
    found = simulated(random, [0, 0.5, 1, 1], [4, 200, 50, 60], "accuracy")
    assert found.by_group["v = 0, label = no"].mean == 0
    assert found.worst.name == "v = 0, label = yes"
    test = binomtest(round(200 * found.worst.mean), 200)
    assert found.worst.low == pytest.approx(test.proportion_ci(0.95, "wilson").low)
    assert found.worst.high == pytest.approx(test.proportion_ci(1 - 0.05 / 3, "wilson").high)
    stored = GroupScores.from_document(json.loads(json.dumps(found.document(), allow_nan=False)))
    assert stored.worst == found.worst and stored.by_value == found.by_value
    assert "v = 0, label = no" not in stored.by_group
    assert simulated(random, [0.5, 0.5], [4, 4], "accuracy").worst is None
