"""How many more random labels the intervals of `survey` take to reach a wanted precision."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from domi_jax.scoring.error_model import SurveyRows
from domi_jax.scoring.interval import NORMAL_QUANTILE, effective_count, score_margin
from domi_jax.scoring.survey import Totals, shows_spread

_POOLED_ROWS = 2  # in a domain's variance, that of all domains counts as so many of its own rows


@dataclass(frozen=True, eq=False)
class MarginForecast:
    """Each interval's margin, which is half its width, as further random labels will leave it.

    An array is by scope (all rows, and then each domain), and then by column where it has two axes.

    Attributes:
        margins: today's, of a share or a mean.
        spread: the variance of one row's error.
        slope: gives the part of the margin that comes from a rare class or a long tail. It falls
            as 1/labels, and the other part as the root of that.
        random, rest, unrepresented: the effective number of random rows, the unlabelled rows that
            they stand for, and those that they do not.
    """

    margins: np.ndarray
    spread: np.ndarray
    slope: np.ndarray
    sizes: np.ndarray
    random: np.ndarray
    rest: np.ndarray
    unrepresented: np.ndarray

    @classmethod
    def of(cls, rows: SurveyRows, means: Totals, of_classes: bool) -> Self | None:
        """None if the labels so far do not show how much the rows differ."""
        weights = np.maximum(rows.weights, 0) * rows.known
        if not weights.any() or not (of_classes or shows_spread(rows)):
            return None
        sizes, rest = rows.sizes, rows.by_scope(rows.rest)
        unrepresented = rows.by_scope(~rows.known) - rest
        random = rows.by_scope(weights) ** 2 / np.maximum(rows.by_scope(weights**2), 1e-300)
        spread = np.stack(
            [
                _spread(rows, column, rows.labels == k if of_classes else rows.labels, weights)
                for k, column in enumerate(rows.predicted.T)
            ],
            axis=1,
        )
        # Both parts together give today's margin of the rest, where the rest has one.
        margins = (means.high - means.low) / 2
        widths = ((2 * margins.T * sizes - unrepresented) / np.maximum(rest, 1)).T
        margin = np.where(np.isfinite(widths) & (widths > 0), widths / 2, np.nan)
        weight = NORMAL_QUANTILE**2 * (1 / np.maximum(random, 1) + 1 / np.maximum(rest, 1))[:, None]
        spread[0] = np.fmin(spread[0], margin[0] ** 2 / weight[0])
        slope = np.fmax(margin / weight - spread / margin, 0)
        slope[1:] = np.median(slope[1:], axis=0)  # that of a single domain is mostly noise
        return cls(margins, spread, slope, sizes, random, rest, unrepresented)

    def labels_for(self, precision: float, each_domain: bool) -> int:
        """Drawn from all rows alike, or for `each_domain` the same number from every domain."""
        left = self.rest + self.unrepresented
        scopes = np.flatnonzero(self.margins.max(1) > precision)
        scopes = scopes[(scopes > 0) == each_domain]

        def suffices(labels: int) -> bool:
            return bool(np.all(self._margins_after(labels)[scopes] <= precision))

        if not len(scopes):
            return 0
        labels = bisect_left(range(int(left[scopes].max())), True, lo=1, key=suffices)
        return int(np.minimum(left[1:], labels).sum()) if each_domain else labels

    def _margins_after(self, labels: int) -> np.ndarray:
        """If each scope got so many further labels."""
        drawn = np.minimum(labels / np.maximum(self.rest + self.unrepresented, 1), 1)
        squares = np.zeros_like(self.spread)
        for rows, earlier in ((self.rest, self.random), (self.unrepresented, 0)):
            left, random = rows * (1 - drawn), np.maximum(earlier + rows * drawn, 1e-9)
            quantile = stdtrit(np.maximum(random - 1, 2), 0.975)
            weight = (quantile**2 * (1 / random + 1 / np.maximum(left, 1)))[:, None]
            squares += (left[:, None] * score_margin(weight, self.spread, self.slope)) ** 2
        return np.sqrt(squares) / self.sizes[:, None]


def _spread(
    rows: SurveyRows, predicted: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """By scope, the variance of the random labels around a line in their predictions."""
    sample, root = weights > 0, np.sqrt(weights[weights > 0])
    regressors = np.c_[root, root * (predicted[sample] - predicted[sample].mean())]
    line = np.linalg.lstsq(regressors, root * truth[sample], rcond=None)[0]
    errors = np.zeros(len(weights))
    errors[sample] = truth[sample] - regressors @ line / root
    squares, counts = errors**2, rows.by_scope(sample)
    labels = effective_count(weights)
    pooled = np.average(squares, weights=weights) * labels / max(labels - 2, 1)
    sums = rows.by_scope(squares)
    if truth.dtype != bool:  # a number's offset in a domain is learnt; a share's changes its spread
        sums -= rows.by_scope(errors) ** 2 / np.maximum(counts, 1)
        counts = np.maximum(counts - 1, 0)
    spread = (sums + _POOLED_ROWS * pooled) / (counts + _POOLED_ROWS)
    return np.append(pooled, np.maximum(spread[1:], pooled))
