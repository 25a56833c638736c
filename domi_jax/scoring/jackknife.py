"""Intervals for rows that come in groups, such as domains, whose rows err together."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from domi_jax.core.seeds import generator
from domi_jax.scoring.holdout import MOST_TEST_UNITS
from domi_jax.scoring.interval import (
    NORMAL_QUANTILE,
    Interval,
    around,
    effective_count,
    score_margin,
    t_quantile,
)
from domi_jax.scoring.metrics import Metric
from domi_jax.scoring.predictions import ScoredPredictions


def jackknife_interval(
    metric: Metric, predictions: ScoredPredictions, groups: np.ndarray | None
) -> Interval:
    """The metric with its interval, where `groups` gives each row's domain, if domains vary.

    It is never narrower than for independent rows, since a few domains may agree by chance. They
    may also all be good by chance. So it reaches the score that the model would have if, in a kind
    of domain too rare to be among them, its predictions had nothing to do with the labels.
    """
    row_interval = metric.row_interval(predictions)
    if groups is None or math.isnan(mean := row_interval.mean):
        return row_interval
    predictions = replace(predictions, bursts=None)  # they bear on no value

    def statistic(rows: np.ndarray) -> float:
        return metric.to_linear(metric.value(predictions.only(rows)))

    margins = _margins(statistic, predictions, groups)
    ends = [metric.from_linear(metric.to_linear(mean) + margin) for margin in (-1, 1) * margins]
    ends += [row_interval.low, row_interval.high]
    shuffled = generator(0, "labels by chance").permutation(predictions.truth)
    by_chance = metric.value(replace(predictions, truth=shuffled))
    if metric.sign * (mean - by_chance) > 0:
        ends.append(
            mean + unseen_share(_effective_groups(predictions, groups)) * (by_chance - mean)
        )
    return Interval(mean, float(min(ends)), float(max(ends)), len(predictions))


def jackknife_gain(
    metric: Metric, predictions: ScoredPredictions, before: ScoredPredictions, groups: np.ndarray
) -> Interval:
    """How much better `predictions` are than those `before`, which are for the same rows."""

    def gain(rows: np.ndarray) -> float:
        change = metric.value(predictions.only(rows)) - metric.value(before.only(rows))
        return metric.sign * change

    count = len(predictions)
    return around(gain(np.arange(count)), _margins(gain, predictions, groups).min(), count)


def jackknife_mean(
    values: np.ndarray, predictions: ScoredPredictions, groups: np.ndarray | None
) -> Interval:
    """The weighted mean of a value for each row. `groups` is as in `jackknife_interval`."""
    count = len(predictions)
    weights = np.ones(count) if predictions.weights is None else predictions.weights
    mean = float(np.average(values, weights=weights))
    units = np.arange(count) if predictions.bursts is None else predictions.bursts
    variance = np.sum(np.bincount(units, weights * (values - mean)) ** 2) / weights.sum() ** 2
    margins = np.full(2, NORMAL_QUANTILE * math.sqrt(variance * model_factor(predictions)))
    if groups is not None:
        products = weights * values
        of_groups = _margins(lambda rows: products @ rows / (weights @ rows), predictions, groups)
        margins = np.maximum(margins, of_groups)
    return Interval(mean, float(mean - margins[0]), float(mean + margins[1]), count)


def unseen_share(domains: ArrayLike) -> np.ndarray:
    """A kind of domain that has this share of all is missing from one in ten samples of so many."""
    return 1 - 0.1 ** np.divide(1, domains)


def model_factor(predictions: ScoredPredictions) -> float:
    """On a variance, as the folds' models share rows and err together (Nadeau and Bengio 2003)."""
    models = 1 if predictions.models is None else len(np.unique(predictions.models))
    return 1 + models / (models - 1) if models > 1 else 1.0


def _margins(
    statistic: Callable[[np.ndarray], float], predictions: ScoredPredictions, groups: np.ndarray
) -> np.ndarray:
    """Below and above, by Student's t on the variance from leaving out each group in turn.

    Where a few groups lie far to one side, that side is longer. `statistic` takes a mask of rows.
    Groups are joined if there are more than `MOST_TEST_UNITS`.
    """
    units = np.unique(groups, return_inverse=True)[1] % MOST_TEST_UNITS
    if (count := units.max() + 1) < 2:
        return np.full(2, math.inf)
    without = np.array([statistic(units != unit) for unit in range(count)])
    influences = (count - 1) * (without.mean() - without)
    if not math.isfinite(spread := influences @ influences / (count - 1)):
        return np.full(2, math.inf)
    # The jackknife already errs upward for unequal groups, so Kish's count would go too far.
    freedom = math.sqrt(count * _effective_groups(predictions, units)) - 1
    skew = np.sum(influences**3) / max(influences @ influences, 1e-300)
    variance = spread * model_factor(predictions) * t_quantile(max(freedom, 1)) ** 2
    return score_margin(1 / count, variance, NORMAL_QUANTILE**2 * np.maximum([-skew, skew], 0))


def _effective_groups(predictions: ScoredPredictions, groups: np.ndarray) -> float:
    """A few large groups among many small ones tell little more than those few."""
    return effective_count(np.bincount(groups, predictions.weights))
