"""Which domains stand out by more than chance: in their score, or in their labels.

Evidence is a z-score. Small domains give the extreme figures, but large ones the evidence.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, rel_entr

from domi_jax.core.types import Name
from domi_jax.scoring.interval import NORMAL_QUANTILE, Interval
from domi_jax.scoring.metrics import Metric
from domi_jax.scoring.predictions import ScoredPredictions

FEWEST_RANKED_ROWS = 5
"""A smaller domain is too uncertain to be named as the worst, or as unlike the others."""
FALSE_ALARMS = 0.05
"""The chance that any domain at all is said to differ clearly, where none does."""
_LEAST_SHARE = 1e-4  # no model is taken to rule a class out


class Outcomes(NamedTuple):
    """Each domain's mean label beside its mean prediction: `[domains, columns]`.

    Attributes:
        domains, rows: for each domain, its position in the data's names, and its scored rows.
        classes: the columns' positions among the classes. Of two classes only the second is
            given, since the other mirrors it. Empty for a number.
        variance: of the difference between the two, by chance alone.
        evidence: NaN for a domain of too few rows.
    """

    domains: np.ndarray
    rows: np.ndarray
    classes: list[int]
    observed: np.ndarray
    expected: np.ndarray
    variance: np.ndarray
    evidence: np.ndarray


class Unexpected(NamedTuple):
    """A domain whose share of the class `label`, or whose mean, is clearly not as predicted."""

    domain: Name
    label: Name | None
    rows: int
    is_higher: bool
    observed: float | None
    expected: float


def are_clear(evidence: np.ndarray) -> np.ndarray:
    """A mask of the z-scores that stand out even among so many. Some may be NaN."""
    return np.abs(evidence) > clear_limit(int(np.sum(~np.isnan(evidence))))


def clear_limit(tests: int) -> float:
    """The z-score that is clear among so many (Bonferroni)."""
    return float(-ndtri(FALSE_ALARMS / 2 / max(tests, 1)))


def usual_score(metric: Metric, by_domain: Mapping[Name, Interval]) -> float:
    """What a domain's score is held against. That of all rows would not do: R² is higher there."""
    ranked = [interval for interval in by_domain.values() if is_ranked(interval)]
    if not ranked:
        return math.nan
    means = [interval.mean for interval in ranked]
    if math.isinf(metric.bounds[0]):  # a single domain's may be far below all others
        return float(np.median(means))
    return float(np.average(means, weights=[interval.count for interval in ranked]))


def score_evidence(metric: Metric, by_domain: Mapping[Name, Interval]) -> np.ndarray:
    """For each domain, how clearly its score is better (+) or worse (−) than usual, or NaN."""
    usual, evidence = usual_score(metric, by_domain), np.full(len(by_domain), np.nan)
    for position, interval in enumerate(by_domain.values()):
        if is_ranked(interval):
            end = interval.high if interval.mean < usual else interval.low
            mean, *others = (metric.to_linear(value) for value in (interval.mean, usual, end))
            distance, margin = (abs(other - mean) for other in others)
            side = metric.sign * np.sign(interval.mean - usual)
            evidence[position] = side * NORMAL_QUANTILE * distance / max(margin, 1e-12)
    return evidence


def outcomes_by_domain(predictions: ScoredPredictions) -> Outcomes:
    domains, owners, rows = np.unique(predictions.domains, return_inverse=True, return_counts=True)
    classes = list(range(len(predictions.class_names)))
    classes = classes[1:] if len(classes) == 2 else classes
    # The frames of a burst err together, so each counts as if it had the variance of them all.
    frames = np.ones(len(owners)) if (bursts := predictions.bursts) is None else _sizes(bursts)
    weights = np.ones(len(owners)) if predictions.weights is None else predictions.weights
    weights = weights / np.bincount(owners, weights)[owners]

    def of_column(position: int | None) -> list[np.ndarray]:
        truth, predicted = truth_and_prediction(predictions, position)
        observed, expected = (np.bincount(owners, weights * each) for each in (truth, predicted))
        squares = (truth - predicted - (observed - expected)[owners]) ** 2
        pooled = squares.sum() / max(len(owners) - len(domains), 1)
        if position is None:
            noise = np.maximum(np.bincount(owners, squares) / np.maximum(rows - 1, 1), pooled)[
                owners
            ]
        else:  # a model that is too sure of itself errs more than its probabilities say
            noise = predicted * (1 - predicted)
            noise += max(pooled - noise.mean(), 0)
        variance = np.maximum(np.bincount(owners, weights**2 * frames * noise), 1e-300)
        if position is None:
            return [observed, expected, variance, (observed - expected) / np.sqrt(variance)]
        return [observed, expected, variance, _signed_root_deviance(observed, expected, variance)]

    columns = [of_column(position) for position in classes] or [of_column(None)]
    observed, expected, variance, evidence = np.stack(columns, 2)
    evidence[rows < FEWEST_RANKED_ROWS] = np.nan
    return Outcomes(domains, rows, classes, observed, expected, variance, evidence)


def unexpected_domains(
    outcomes: Outcomes, domain_names: Sequence[Name], class_names: Sequence[Name]
) -> list[Unexpected]:
    """The clearest first, each with the class in which it differs most clearly."""
    strength = np.where(are_clear(outcomes.evidence), np.abs(outcomes.evidence), 0)
    unexpected = []
    for line in np.argsort(-strength.max(1), kind="stable")[: strength.any(1).sum()]:
        cell = line, (column := strength[line].argmax())
        unexpected.append(
            Unexpected(
                domain=domain_names[outcomes.domains[line]],
                label=class_names[outcomes.classes[column]] if class_names else None,
                rows=int(outcomes.rows[line]),
                is_higher=bool(outcomes.evidence[cell] > 0),
                observed=float(outcomes.observed[cell]),
                expected=float(outcomes.expected[cell]),
            )
        )
    return unexpected


def truth_and_prediction(
    predictions: ScoredPredictions, position: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Of the number, or of the class at that position: 0 or 1, and its probability if known."""
    if position is None:
        return predictions.truth, predictions.predicted
    table = predictions.probabilities
    if table is None or position >= table.shape[1]:
        return 1.0 * (predictions.truth == position), 1.0 * (predictions.predicted == position)
    return 1.0 * (predictions.truth == position), table[:, position]


def _signed_root_deviance(
    observed: np.ndarray, expected: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Of a binomial with that variance. A plain z-score would flag one row of a rare class."""
    observed, share = np.clip(observed, 0, 1), np.clip(expected, _LEAST_SHARE, 1 - _LEAST_SHARE)
    divergence = rel_entr(observed, share) + rel_entr(1 - observed, 1 - share)
    deviance = np.minimum(2 * share * (1 - share) * divergence, (observed - expected) ** 2 * 2)
    return np.sign(observed - expected) * np.sqrt(np.maximum(deviance, 0) / variance)


def _sizes(groups: np.ndarray) -> np.ndarray:
    """For each entry, the size of its group."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return sizes[members]


def is_ranked(interval: Interval) -> bool:
    """Whether a domain or a group with this score may be called the worst."""
    return interval.count >= FEWEST_RANKED_ROWS and not math.isnan(interval.mean)
