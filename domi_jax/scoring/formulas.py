"""The metrics' formulas. A value that the rows leave undefined is NaN.

They run after every epoch and for each domain that a jackknife leaves out, where the checks in
`sklearn.metrics` would cost many times the arithmetic. The tests hold them to its values.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from domi_jax.scoring.predictions import ScoredPredictions

LEAST_PROBABILITY = 1e-15  # so that a class that a model never saw costs much, and not all


class Shares(NamedTuple):
    """A metric is their mean. Each is as certain as a proportion among `sizes` equal rows."""

    values: np.ndarray
    sizes: np.ndarray


class Loss(NamedTuple):
    """A mean loss, and the variance of its logarithm if the rows are independent."""

    value: float
    log_variance: float


def accuracy(answers: ScoredPredictions) -> Shares:
    return _hit_rates(answers, np.zeros(len(answers), int))


def worst_domain_accuracy(answers: ScoredPredictions) -> Shares:
    values, sizes = _hit_rates(answers, answers.domains)
    worst = np.nanargmin(values)
    return Shares(values[[worst]], sizes[[worst]])


def recalls(answers: ScoredPredictions) -> Shares:
    """For each of the `class_names`, as are the next two."""
    return _hit_rates(answers, answers.truth, len(answers.class_names))


def precisions(answers: ScoredPredictions) -> Shares:
    return _hit_rates(answers, answers.predicted, len(answers.class_names))


def f1_scores(answers: ScoredPredictions) -> Shares:
    found, claimed = recalls(answers), precisions(answers)
    recall, precision = found.values, np.nan_to_num(claimed.values)
    return Shares(2 * recall * precision / np.maximum(recall + precision, 1e-300), found.sizes)


def over_present_classes(shares: Shares) -> Shares:
    """As in WILDS, only the classes among the true labels count."""
    return Shares(*(column[shares.sizes > 0] for column in shares))


def roc_auc(answers: ScoredPredictions) -> Shares:
    """Of each class against the rest.

    Two models' scores are on different scales, so only rows that one model answered are paired.
    """
    areas, sizes = [], []
    for label in _ranked_classes(answers):
        won = pairs = 0.0
        for ranks, is_label, weights in _by_model(answers, label):
            ours, rest = ranks[is_label], _Tally(ranks[~is_label], weights[~is_label])
            beaten = (rest.below(ours, "left") + rest.below(ours, "right")) / 2
            won += weights[is_label] @ beaten
            pairs += weights[is_label].sum() * weights[~is_label].sum()
        if pairs:
            sides = _effective_sizes(answers, (answers.truth == label).astype(int), 2)
            areas.append(min(won / pairs, 1))  # weights round
            sizes.append(2 / np.sum(1 / sides))  # the smaller side limits what is known
    return Shares(np.array(areas), np.array(sizes))


def average_precision(answers: ScoredPredictions) -> Shares:
    """Of the second of two classes, or else of each class against the rest."""
    labels, areas = _ranked_classes(answers), []
    for label in labels:
        precise = found = 0.0
        for ranks, is_label, weights in _by_model(answers, label):
            ours, shares = -ranks[is_label], weights[is_label]
            right = _Tally(ours, shares).below(ours, "right")
            precise += shares @ (right / _Tally(-ranks, weights).below(ours, "right"))
            found += shares.sum()
        areas.append(min(precise / found, 1))
    return Shares(np.array(areas), _effective_sizes(answers, answers.truth)[labels])


def log_loss(answers: ScoredPredictions) -> Loss:
    assert answers.probabilities is not None
    of_truth = answers.probabilities[np.arange(len(answers)), answers.truth]
    return _mean_loss(answers, -np.log(np.maximum(of_truth, LEAST_PROBABILITY)), 1.0)


def absolute_error(answers: ScoredPredictions) -> Loss:
    return _mean_loss(answers, np.abs(answers.predicted - answers.truth), np.pi / 2 - 1)


def root_squared_error(answers: ScoredPredictions) -> Loss:
    squared = _mean_loss(answers, (answers.predicted - answers.truth) ** 2, 2.0)
    return Loss(squared.value**0.5, squared.log_variance / 4)


def unexplained(answers: ScoredPredictions) -> Loss:
    """1 − R²: the squared error as a share of the labels' variance."""
    if not np.ptp(answers.truth):
        return Loss(np.nan, np.inf)
    truth, weights = answers.truth, _weights(answers)
    errors, spreads = (
        (answers.predicted - truth) ** 2,
        (truth - np.average(truth, weights=weights)) ** 2,
    )
    error, variance = (np.average(each, weights=weights) for each in (errors, spreads))
    moves = errors / (error or 1) - spreads / variance
    # With normal errors it is 4R²; few rows seldom show their own tails.
    spread = max(np.average(moves**2, weights=weights), 4 * np.clip(1 - error / variance, 0.25, 1))
    return Loss(error / variance, spread / _effective_sizes(answers)[0])


def _mean_loss(answers: ScoredPredictions, losses: np.ndarray, usual: float) -> Loss:
    """`usual` is a loss's variance over its squared mean, where errors are normal."""
    weights = _weights(answers)
    mean = np.average(losses, weights=weights)
    spread = max(np.average((losses / (mean or 1) - 1) ** 2, weights=weights), usual)
    return Loss(mean, spread / _effective_sizes(answers)[0])


def _weights(answers: ScoredPredictions) -> np.ndarray:
    return np.ones(len(answers)) if answers.weights is None else answers.weights


def _effective_sizes(
    answers: ScoredPredictions, groups: np.ndarray | None = None, count: int = 0
) -> np.ndarray:
    """For each group of rows, how many equal ones would tell as much (Kish 1965)."""
    groups, weights = np.zeros(len(answers), int) if groups is None else groups, _weights(answers)
    squares = np.maximum(np.bincount(groups, weights**2, count), 1e-300)
    return np.bincount(groups, weights, count) ** 2 / squares


def _hit_rates(answers: ScoredPredictions, groups: np.ndarray, count: int = 0) -> Shares:
    weights = _weights(answers)
    hits = np.bincount(groups, weights * (answers.predicted == answers.truth), count)
    with np.errstate(invalid="ignore"):
        rates = hits / np.bincount(groups, weights, count)
    return Shares(rates, _effective_sizes(answers, groups, count))


def _ranked_classes(answers: ScoredPredictions) -> np.ndarray:
    assert answers.ranks is not None
    present = np.flatnonzero(np.bincount(answers.truth))
    return present[-1:] if answers.ranks.shape[1] == 2 else present


def _by_model(
    answers: ScoredPredictions, label: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each model's ranks for a class, which rows are of it, and the rows' weights."""
    assert answers.ranks is not None
    columns = answers.ranks[:, label], answers.truth == label, _weights(answers)
    if answers.models is None:
        yield columns
        return
    for model in np.flatnonzero(np.bincount(answers.models)):
        rows = answers.models == model
        yield columns[0][rows], columns[1][rows], columns[2][rows]


class _Tally:
    """How much weight lies below a value."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        order = np.argsort(values)
        self._sorted, self._sums = values[order], np.append(0, np.cumsum(weights[order]))

    def below(self, values: np.ndarray, side: str) -> np.ndarray:
        """The side "right" counts ties too."""
        return self._sums[self._sorted.searchsorted(values, side)]  # type: ignore[call-overload]
