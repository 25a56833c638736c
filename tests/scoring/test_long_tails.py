"""The intervals of a regression's scores, where a few rows make most of the error."""

import numpy as np
import pytest
from scipy.stats import binom

from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.predictions import ScoredPredictions

TRIALS, ROWS = 300, 200


@pytest.mark.parametrize("name", ["r2", "rmse"])
def test_the_interval_holds_for_log_normal_labels(name):
    """The label is exp(x + e), for normal x and e. The best line in x has closed forms."""
    random, noise = np.random.default_rng(0), 0.6
    mean = slope = np.exp((1 + noise**2) / 2)
    variance = mean**2 * (np.exp(1 + noise**2) - 1)
    truth = {"r2": slope**2 / variance, "rmse": np.sqrt(variance - slope**2)}[name]
    rows, held = np.arange(ROWS), 0
    for _ in range(TRIALS):
        x = random.normal(size=ROWS)
        labels = np.exp(x + random.normal(0, noise, ROWS))
        predictions = ScoredPredictions(
            truth=labels, predicted=mean + slope * x, domains=0 * rows, rows=rows, class_names=[]
        )
        interval = find_metric(name).row_interval(predictions)
        held += interval.low <= truth <= interval.high
    assert held >= binom.ppf(0.01, TRIALS, 0.9)
