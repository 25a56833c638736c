"""Intervals for rows that come in groups, such as domains, whose rows err together."""

import math
from collections.abc import Callable

import numpy as np

from domi_jax.scoring.holdout import MOST_TEST_UNITS
from domi_jax.scoring.interval import Interval, around, t_quantile
from domi_jax.scoring.metrics import Metric
from domi_jax.scoring.predictions import ScoredPredictions


def jackknife_interval(
    metric: Metric, answers: ScoredPredictions, groups: np.ndarray | None
) -> Interval:
    """Never narrower than for independent rows, since a few groups may agree by chance."""
    of_rows = metric.row_interval(answers)
    if groups is None or math.isnan(of_rows.mean):
        return of_rows
    margin = _margin(lambda kept: metric.linear(metric.value(answers.only(kept))), answers, groups)
    ends = [metric.from_linear(metric.linear(of_rows.mean) + side * margin) for side in (-1, 1)]
    low, high = min(*ends, of_rows.low), max(*ends, of_rows.high)
    return Interval(of_rows.mean, float(low), float(high), len(answers))


def jackknife_gain(
    metric: Metric, answers: ScoredPredictions, before: ScoredPredictions, groups: np.ndarray
) -> Interval:
    """How much better `answers` are than those `before`, which are for the same rows."""

    def gain(kept: np.ndarray) -> float:
        return metric.sign * (metric.value(answers.only(kept)) - metric.value(before.only(kept)))

    return around(gain(np.arange(len(answers))), _margin(gain, answers, groups), len(answers))


def _margin(
    statistic: Callable[[np.ndarray], float], answers: ScoredPredictions, groups: np.ndarray
) -> float:
    """Student's t on the variance from leaving out each group. Many are dealt into fewer."""
    units = np.unique(groups, return_inverse=True)[1] % MOST_TEST_UNITS
    if (count := units.max() + 1) < 2:
        return math.inf
    variance = (count - 1) * np.var([statistic(units != unit) for unit in range(count)])
    if answers.models is not None and (models := len(np.unique(answers.models))) > 1:
        # They share most of their training rows, so they err together (Nadeau and Bengio 2003).
        variance *= 1 + models / (models - 1)
    return math.inf if math.isnan(variance) else float(t_quantile(count - 1) * variance**0.5)
