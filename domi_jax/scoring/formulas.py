"""The metrics' formulas. A value that the rows leave undefined is NaN.

They run after every epoch and for each domain that a jackknife leaves out, where the checks in
`sklearn.metrics` would cost many times the arithmetic. The tests hold them to its values.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from domi_jax.scoring.interval import SKEW_FACTOR
from domi_jax.scoring.predictions import ScoredPredictions

LEAST_PROBABILITY = 1e-15  # so that a class that a model never saw has a finite log-loss
_FEWEST_FOR_A_TAIL = 30  # rows
_LONGEST_TAIL = 0.75  # a Pareto tail beyond 0.5 has no variance, so more is a stray row or two


class Shares(NamedTuple):
    """Proportions whose mean is a metric, with the effective number of rows behind each."""

    values: np.ndarray
    sizes: np.ndarray

    def only(self, entries: np.ndarray | list[int]) -> "Shares":
        return Shares(self.values[entries], self.sizes[entries])


class Loss(NamedTuple):
    """A mean loss, and the variance of its logarithm if the rows are independent.

    `long_tail` is the part of that variance which normal errors would not give. A sample has seldom
    seen all of such a tail, so it is the slope with which the variance grows toward higher losses.
    """

    value: float
    log_variance: float
    long_tail: float = 0.0


def accuracy(predictions: ScoredPredictions) -> Shares:
    return _hit_rates(predictions, np.zeros(len(predictions), int))


def worst_domain_accuracy(predictions: ScoredPredictions) -> Shares:
    by_domain = _hit_rates(predictions, predictions.domains)
    return by_domain.only([int(np.nanargmin(by_domain.values))])


def recalls(predictions: ScoredPredictions) -> Shares:
    """One for each of the `class_names`, as in `precisions` and `f1_scores`."""
    return _hit_rates(predictions, predictions.truth, len(predictions.class_names))


def precisions(predictions: ScoredPredictions) -> Shares:
    return _hit_rates(predictions, predictions.predicted, len(predictions.class_names))


def f1_scores(predictions: ScoredPredictions) -> Shares:
    by_class = recalls(predictions)
    recall, precision = by_class.values, np.nan_to_num(precisions(predictions).values)
    return Shares(2 * recall * precision / np.maximum(recall + precision, 1e-300), by_class.sizes)


def roc_auc(predictions: ScoredPredictions) -> Shares:
    """Of each class against the rest.

    Two models' scores are on different scales, so only rows that one model predicted are paired.
    """
    areas, sizes = [], []
    for label in _ranked_classes(predictions):
        pairs_won = pairs = 0.0
        for ranks, is_label, weights in _by_model(predictions, label):
            positives = ranks[is_label]
            negatives = _CumulativeWeights(ranks[~is_label], weights[~is_label])
            beaten = (negatives.below(positives, "left") + negatives.below(positives, "right")) / 2
            pairs_won += weights[is_label] @ beaten  # a tie counts as half a win
            pairs += weights[is_label].sum() * weights[~is_label].sum()
        if pairs:
            side_sizes = _effective_sizes(predictions, (predictions.truth == label).astype(int), 2)
            areas.append(min(pairs_won / pairs, 1))  # rounding may exceed 1
            sizes.append(2 / np.sum(1 / side_sizes))  # the smaller side limits what is known
    return Shares(np.array(areas), np.array(sizes))


def average_precision(predictions: ScoredPredictions) -> Shares:
    """Of the second of two classes, or else of each class against the rest."""
    labels, areas = _ranked_classes(predictions), []
    for label in labels:
        precision_sum = label_weight = 0.0
        for ranks, is_label, weights in _by_model(predictions, label):
            # Each row of the class is a threshold. Negated, the rows that pass it lie below it.
            thresholds, shares = -ranks[is_label], weights[is_label]
            true_positives = _CumulativeWeights(thresholds, shares).below(thresholds, "right")
            all_positives = _CumulativeWeights(-ranks, weights).below(thresholds, "right")
            precision_sum += shares @ (true_positives / all_positives)
            label_weight += shares.sum()
        areas.append(min(precision_sum / label_weight, 1))
    return Shares(np.array(areas), _effective_sizes(predictions, predictions.truth)[labels])


def log_loss(predictions: ScoredPredictions) -> Loss:
    assert predictions.probabilities is not None
    of_truth = predictions.probabilities[np.arange(len(predictions)), predictions.truth]
    return _mean_loss(predictions, -np.log(np.maximum(of_truth, LEAST_PROBABILITY)), 1.0)


def absolute_error(predictions: ScoredPredictions) -> Loss:
    return _mean_loss(predictions, np.abs(predictions.predicted - predictions.truth), np.pi / 2 - 1)


def root_squared_error(predictions: ScoredPredictions) -> Loss:
    squared = _mean_loss(predictions, (predictions.predicted - predictions.truth) ** 2, 2.0)
    return Loss(squared.value**0.5, squared.log_variance / 4, squared.long_tail / 2)


def unexplained(predictions: ScoredPredictions) -> Loss:
    """1 − R²: the squared error as a share of the labels' variance."""
    if not np.ptp(predictions.truth):
        return Loss(np.nan, np.inf)
    truth, weights = predictions.truth, _weights(predictions)
    errors = (predictions.predicted - truth) ** 2
    spreads = (truth - np.average(truth, weights=weights)) ** 2
    error, variance = (np.average(squares, weights=weights) for squares in (errors, spreads))
    influences = errors / (error or 1) - spreads / variance
    # With normal errors the influences' variance is 4R². Few rows seldom show their own tails, so
    # that serves as a floor.
    normal_spread = 4 * np.clip(1 - error / variance, 0.25, 1)
    spread = np.average(influences**2, weights=weights)
    return _loss(predictions, error / variance, spread, normal_spread)


def with_unseen_error(predictions: ScoredPredictions, rarer: float) -> ScoredPredictions:
    """With the worst row as far off as one that is so many times `rarer`.

    Squared errors of prices or costs are mostly those of a few rows, and no variance shows that a
    sample lacks them. Hill's (1975) estimate says how fast the largest errors grow.
    """
    errors = predictions.truth - predictions.predicted
    count = int(np.sqrt(2 * len(errors)))
    sizes = np.sort(np.abs(errors))[-count - 1 :]
    if len(errors) < _FEWEST_FOR_A_TAIL or not sizes[0]:
        return predictions
    tail_index = min(np.log(sizes[1:] / sizes[0]).mean(), _LONGEST_TAIL)
    truth, worst = predictions.truth.astype(float), np.abs(errors).argmax()
    truth[worst] += errors[worst] * (rarer**tail_index - 1)
    return replace(predictions, truth=truth)


def _mean_loss(predictions: ScoredPredictions, losses: np.ndarray, normal_spread: float) -> Loss:
    """`normal_spread` is a loss's variance over its squared mean, where errors are normal."""
    weights = _weights(predictions)
    mean = np.average(losses, weights=weights)
    spread = np.average((losses / (mean or 1) - 1) ** 2, weights=weights)
    loss = _loss(predictions, mean, spread, normal_spread)
    return loss._replace(long_tail=SKEW_FACTOR * loss.long_tail)


def _loss(predictions: ScoredPredictions, value: float, spread: float, normal: float) -> Loss:
    rows = _effective_sizes(predictions)[0]
    return Loss(value, max(spread, normal) / rows, max(spread - normal, 0) / rows)


def _weights(predictions: ScoredPredictions) -> np.ndarray:
    return np.ones(len(predictions)) if predictions.weights is None else predictions.weights


def _effective_sizes(
    predictions: ScoredPredictions, groups: np.ndarray | None = None, count: int = 0
) -> np.ndarray:
    """For each group of rows, how many equal ones would tell as much (Kish 1965).

    The frames of a burst, and the copies of a row, tell as much as one row with all their weight.
    """
    groups = np.zeros(len(predictions), int) if groups is None else groups
    weights = together = _weights(predictions)
    if predictions.bursts is not None:
        units = np.unique(predictions.bursts * (groups.max() + 1) + groups, return_inverse=True)[1]
        together = np.bincount(units, weights)[units]
    squares = np.maximum(np.bincount(groups, weights * together, count), 1e-300)
    return np.bincount(groups, weights, count) ** 2 / squares


def _hit_rates(predictions: ScoredPredictions, groups: np.ndarray, count: int = 0) -> Shares:
    weights = _weights(predictions)
    hits = np.bincount(groups, weights * (predictions.predicted == predictions.truth), count)
    with np.errstate(invalid="ignore"):
        rates = hits / np.bincount(groups, weights, count)
    return Shares(rates, _effective_sizes(predictions, groups, count))


def _ranked_classes(predictions: ScoredPredictions) -> np.ndarray:
    """Of two classes only the second, and otherwise all that occur."""
    assert predictions.ranks is not None
    present = np.flatnonzero(np.bincount(predictions.truth))
    return present[-1:] if predictions.ranks.shape[1] == 2 else present


def _by_model(
    predictions: ScoredPredictions, label: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each model's ranks for a class, which rows are of it, and the rows' weights."""
    assert predictions.ranks is not None
    ranks, is_label = predictions.ranks[:, label], predictions.truth == label
    weights = _weights(predictions)
    if predictions.models is None:
        yield ranks, is_label, weights
        return
    for model in np.flatnonzero(np.bincount(predictions.models)):
        rows = predictions.models == model
        yield ranks[rows], is_label[rows], weights[rows]


class _CumulativeWeights:
    """How much weight lies below a value."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        order = np.argsort(values)
        self._sorted, self._sums = values[order], np.append(0, np.cumsum(weights[order]))

    def below(self, values: np.ndarray, side: Literal["left", "right"]) -> np.ndarray:
        """The side "right" counts ties too."""
        return self._sums[self._sorted.searchsorted(values, side)]
