"""Means over all rows and over each domain, from predictions for all and labels for a few.

It is prediction-powered inference with the domain as a unit. For each class, or for the number, the
errors on the random rows follow a linear mixed model: a line in the row's prediction and in its
domain's mean prediction, an offset for each domain, and noise. That corrects the predictions of
the rows without a label. Those with one count as they are.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.core.groups import means_by
from domi_jax.scoring.interval import NORMAL_QUANTILE, t_quantile, wilson

# The variance of the domains' offsets, as a multiple of the noise's. The results are averaged over
# these by their likelihood, so a few labels that happen to agree do not rule out large offsets.
_RATIOS = np.geomspace(1e-3, 10, 17)
_PRIOR = np.sqrt(_RATIOS) / (1 + _RATIOS)  # half-Cauchy in the ratio of the deviations
_RIDGE = np.diag([1e-9, 0.25, 0.25])  # on the line: with no evidence, predictions stay as they are
UNSEEN_ERRORS = 2.0  # that every class is taken to have, so no errors seen is no certainty
_RAKINGS = 30


class SurveyRows(NamedTuple):
    """All rows of the data.

    Attributes:
        predicted: `[rows, classes]` or `[rows, 1]`, by models that did not learn the row's label.
        labels: positions among the classes, or numbers. They are read only where `known`.
        weights: above 0 for the labelled rows that were drawn at random.
        bursts: a number that the rows of one burst share.
    """

    predicted: np.ndarray
    labels: np.ndarray
    known: np.ndarray
    weights: np.ndarray
    domains: np.ndarray
    bursts: np.ndarray


class Totals(NamedTuple):
    """`[1 + domains, columns]`: over all rows, and then over each domain."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def estimate_totals(rows: SurveyRows, of_classes: bool) -> Totals:
    """Counts of classes, or sums of numbers, with 95% intervals."""
    count, width = rows.domains.max() + 1, rows.predicted.shape[1]
    owners, labels = rows.domains[rows.known], rows.labels[rows.known]
    if of_classes:
        known = np.bincount(owners * width + labels, minlength=count * width).reshape(count, width)
    else:
        known = np.bincount(owners, labels, count)[:, None]
    known = np.vstack([known.sum(0), known]).astype(float)
    if rows.known.all():
        return Totals(known, known, known)
    design = _Design(rows)
    rest = np.append(design.rest.sum(), design.rest)[:, None]
    ends = (_counts if of_classes else _numbers)(rows, design, rest)
    return Totals(*(known + end for end in ends))


def labels_to_halve(random: float, unlabelled: int) -> int:
    """More random ones. The variance falls as 1/labels − 1/rows."""
    rows = random + unlabelled
    return int(np.ceil(1 / (1 / rows + (1 / random - 1 / rows) / 4) - random)) if unlabelled else 0


class _Design:
    """What all columns share: which rows are in the `sample`, and how many are the `rest`."""

    def __init__(self, rows: SurveyRows) -> None:
        self.count, self.sample = rows.domains.max() + 1, np.flatnonzero(rows.weights > 0)
        self.domains, self.unknown = rows.domains, ~rows.known
        self.owners, bursts = rows.domains[self.sample], rows.bursts[self.sample]
        # The frames of one burst tell little more than one of them.
        weights, bursts = rows.weights[self.sample], np.unique(bursts, return_inverse=True)[1]
        self.weights = weights * weights.sum() / np.sum(np.bincount(bursts, weights) ** 2)
        self.sizes = np.bincount(self.owners, self.weights, self.count)
        others = rows.domains[self.unknown]
        self.rest = np.bincount(others, minlength=self.count)
        frames = np.bincount(rows.bursts[self.unknown])[rows.bursts[self.unknown]]
        self.noise = np.bincount(others, frames, self.count) / np.maximum(self.rest, 1) ** 2
        self.quantile = float(t_quantile(max(self.weights.sum() - 3, 1)))

    def corrected(
        self, predicted: np.ndarray, truth: np.ndarray, unseen: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """One column's mean over the rest and its variance, overall and then by domain.

        `truth` is that of the sample. `unseen` is added to its squared errors.
        """
        own, level = predicted[self.sample], means_by(predicted, self.domains)
        sums = np.bincount(self.domains, predicted * self.unknown)
        rest = np.c_[np.ones(self.count), sums / np.maximum(self.rest, 1), level]
        table = np.c_[np.ones(len(own)), own, level[self.owners], truth - own]
        weighted, means = table * self.weights[:, None], np.zeros((self.count, 4))
        np.add.at(means, self.owners, weighted / self.sizes[self.owners, None])
        shares, freedom = self.rest / self.rest.sum(), max(self.weights.sum() - 1, 1)
        found = []
        for ratio in _RATIOS:
            trust = self.sizes * ratio / (1 + self.sizes * ratio)  # in a domain's own mean error
            products = weighted.T @ table - (means.T * (self.sizes * trust)) @ means
            inverse = np.linalg.inv(products[:3, :3] + _RIDGE)
            line = inverse @ products[:3, 3]
            squares = max(products[3, 3] - line @ products[:3, 3], 1e-12) + unseen
            along = rest - trust[:, None] * means[:, :3]
            mean = rest[:, 1] + along @ line + trust * means[:, 3]
            apart, along = ratio * (1 - trust) + self.noise, np.vstack([shares @ along, along])
            variance = np.append(shares**2 @ apart, apart) + np.sum(along @ inverse * along, 1)
            misfit = np.log1p(self.sizes * ratio).sum() - np.linalg.slogdet(inverse)[1]
            misfit += freedom * np.log(squares)
            found.append((np.append(shares @ mean, mean), variance * squares / freedom, misfit))
        each, variances, misfits = map(np.array, zip(*found, strict=True))
        chances = softmax(np.log(_PRIOR) - misfits / 2)
        return chances @ each, chances @ (variances + (each - chances @ each) ** 2)


def _numbers(rows: SurveyRows, design: _Design, rest: np.ndarray) -> list[np.ndarray]:
    truth = rows.labels[design.sample]
    shift, scale = truth.mean(), rows.labels[rows.known].std() or 1.0
    mean, variance = design.corrected(
        (rows.predicted[:, 0] - shift) / scale, (truth - shift) / scale, 0
    )
    margin = design.quantile * np.sqrt(variance)
    return [rest * (shift + scale * (mean + side * margin))[:, None] for side in (0, -1, 1)]


def _counts(rows: SurveyRows, design: _Design, rest: np.ndarray) -> list[np.ndarray]:
    """A share's variance goes as share × (1 − share), so the intervals are Wilson's."""
    truth = rows.labels[design.sample]
    columns = [
        design.corrected(column, (truth == at).astype(float), UNSEEN_ERRORS)
        for at, column in enumerate(rows.predicted.T)
    ]
    shares, variances = (np.stack(each, axis=1) for each in zip(*columns, strict=True))
    shares = _raked(shares, design.rest)
    spreads, labels = shares * (1 - shares), design.weights.sum()
    usual = np.vstack([spreads[0], np.tile(design.sizes @ spreads[1:] / labels, (design.count, 1))])
    worth = (usual + UNSEEN_ERRORS / labels) / np.maximum(variances, 1e-18)
    low, high = wilson(shares, worth * (NORMAL_QUANTILE / design.quantile) ** 2)
    # Those never reach 0, but a model may well see a class in a domain that has none.
    margin = design.quantile * np.sqrt(spreads / worth)[1:]
    low[1:], high[1:] = (
        np.clip(shares[1:] - margin, 0, low[1:]),
        np.maximum(shares[1:] + margin, high[1:]),
    )
    mean = rest * shares
    low = np.minimum(np.round(rest * low), np.floor(mean))
    return [mean, low, np.minimum(np.maximum(np.round(rest * high), np.ceil(mean)), rest)]


def _raked(shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From 0 to 1, and such that the classes add up to a domain, and the domains to all."""
    shares = np.clip(shares, 1e-9, 1)
    shares /= shares.sum(1, keepdims=True)
    overall, each, weights = shares[0], shares[1:], sizes / sizes.sum()
    for _ in range(_RAKINGS):
        each = each * (overall / (weights @ each))
        each /= each.sum(1, keepdims=True)
    return np.vstack([weights @ each, each])
