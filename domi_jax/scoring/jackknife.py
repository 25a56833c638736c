"""Intervals for rows that come in groups, such as domains, whose rows err together."""

import math
from collections.abc import Callable

import numpy as np

from domi_jax.scoring.holdout import MOST_TEST_UNITS
from domi_jax.scoring.interval import Interval, around, t_quantile
from domi_jax.scoring.metrics import Metric
from domi_jax.scoring.predictions import ScoredPredictions


def jackknife_interval(
    metric: Metric, predictions: ScoredPredictions, groups: np.ndarray | None
) -> Interval:
    """The metric with its interval, where `groups` gives each row's group, if rows have any.

    It is never narrower than for independent rows, since a few groups may agree by chance.
    """
    row_interval = metric.row_interval(predictions)
    if groups is None or math.isnan(row_interval.mean):
        return row_interval

    def statistic(rows: np.ndarray) -> float:
        return metric.to_linear(metric.value(predictions.only(rows)))

    centre, margin = metric.to_linear(row_interval.mean), _margin(statistic, predictions, groups)
    ends = [metric.from_linear(centre + side * margin) for side in (-1, 1)]
    low, high = min(*ends, row_interval.low), max(*ends, row_interval.high)
    return Interval(row_interval.mean, float(low), float(high), len(predictions))


def jackknife_gain(
    metric: Metric, predictions: ScoredPredictions, before: ScoredPredictions, groups: np.ndarray
) -> Interval:
    """How much better `predictions` are than those `before`, which are for the same rows."""

    def gain(rows: np.ndarray) -> float:
        change = metric.value(predictions.only(rows)) - metric.value(before.only(rows))
        return metric.sign * change

    count = len(predictions)
    return around(gain(np.arange(count)), _margin(gain, predictions, groups), count)


def _margin(
    statistic: Callable[[np.ndarray], float], predictions: ScoredPredictions, groups: np.ndarray
) -> float:
    """Student's t on the variance from leaving out each group in turn.

    `statistic` takes a mask of rows. Groups are joined if there are more than `MOST_TEST_UNITS`.
    """
    units = np.unique(groups, return_inverse=True)[1] % MOST_TEST_UNITS
    if (count := units.max() + 1) < 2:
        return math.inf
    variance = (count - 1) * np.var([statistic(units != unit) for unit in range(count)])
    if predictions.models is not None and (models := len(np.unique(predictions.models))) > 1:
        # The models share most training rows, so they err together (Nadeau and Bengio 2003).
        variance *= 1 + models / (models - 1)
    return math.inf if math.isnan(variance) else float(t_quantile(count - 1) * variance**0.5)
