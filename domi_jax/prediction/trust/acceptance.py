"""Which predictions for new domains need no review, going by the errors on held-out domains.

A bound must allow for three things: chance among the held-out domains, chance among the new ones,
and a rare kind of bad domain of which none was labelled. Nothing in the labels shows the third.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtrc, expit, stdtrit

from domi_jax.core.pooling import FEWEST_POOLED_ROWS
from domi_jax.prediction.trust.held_out import HeldOutRows
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.interval import effective_count

DEFAULT_ERROR = 0.05
RISK = 0.1
"""The share of uses in which a bound may be broken."""
BAD_DOMAIN_ERROR = 0.75
"""The share of wrong predictions, however sure, that is allowed for in a rare bad domain."""
FEWEST_NEW_ROWS = 100
"""The bounds do not allow for the chance variation of fewer accepted rows."""
_CONFIDENCE = 0.96  # of each upper bound; above 1 - RISK, since many thresholds are tried
_CONFIDENCE_BESIDE_BAD = 0.75  # where the unseen bad domains are bad luck enough
_MOST_LEVELS = 40
# Levels come from this grid, so that none is the probability of some row.
_PROBABILITIES = expit(np.r_[-np.inf, np.arange(-36, 36, 1 / 16)])


class NewRowCounts(NamedTuple):
    """The size of the new data. `domains` counts them as if they were equal."""

    domains: float
    rows: float

    @classmethod
    def of(cls, domain_ids: np.ndarray) -> Self:
        return cls(effective_count(np.bincount(domain_ids)), len(domain_ids))


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """A share of bad rows at several `levels` of probability. Model files store these fields.

    The other arrays are `[views, levels]`. A view is a way to weigh the held-out rows, and a bound
    must hold in each.

    Attributes:
        among: the share of all rows among which the bad ones are counted.
        shares: of the bad ones among those.
        variances, between: that of the share, and that between domains, over share × (1 − share).
        domains: how many have any such rows.
    """

    levels: np.ndarray
    among: np.ndarray
    shares: np.ndarray
    variances: np.ndarray
    between: np.ndarray
    domains: np.ndarray

    @classmethod
    def of_accepted(cls, views: Sequence[HeldOutRows]) -> Self:
        """The wrong ones among the rows whose predicted class is at least so likely."""

        def masks(rows: HeldOutRows, level: float) -> tuple[np.ndarray, np.ndarray]:
            return np.asarray(rows.top) >= level, rows.wrong

        return cls._of(views, _levels(np.asarray(views[0].top)), masks)

    @classmethod
    def of_missed(cls, views: Sequence[HeldOutRows], position: int) -> Self:
        """Among the rows of one class, those taken for another while it was less likely than so."""
        first = views[0]
        missed = np.asarray(first.of_truth)[(first.truth == position) & first.wrong]

        def masks(rows: HeldOutRows, level: float) -> tuple[np.ndarray, np.ndarray]:
            return rows.truth == position, rows.wrong & (np.asarray(rows.of_truth) < level)

        return cls._of(views, np.r_[_levels(missed), 1.0], masks)

    @classmethod
    def _of(
        cls,
        views: Sequence[HeldOutRows],
        levels: np.ndarray,
        masks: Callable[[HeldOutRows, float], tuple[np.ndarray, np.ndarray]],
    ) -> Self:
        figures = [[_figures(rows, *masks(rows, level)) for level in levels] for rows in views]
        # With three digits, the weights of rows cannot be told apart in a sum.
        table = np.array(figures, np.float16).reshape(len(views), len(levels), 5)
        return cls(levels, *np.moveaxis(table, 2, 0))

    def upper_bounds(self, new: NewRowCounts, confidence: float) -> np.ndarray:
        """For each level. It is Wilson's bound, widened for how much domains differ."""
        among, shares, variances, between, domains = (
            array.astype(float)
            for array in (self.among, self.shares, self.variances, self.between, self.domains)
        )
        new_rows = np.maximum(new.rows * among, FEWEST_NEW_ROWS)
        quantiles = stdtrit(np.maximum(domains - 1, 1), confidence)
        spread = quantiles**2 * (variances + between / new.domains + 1 / new_rows)
        margins = np.sqrt(spread * shares * (1 - shares) + spread**2 / 4)
        bounds = (shares + spread / 2 + margins) / (1 + spread)
        return np.where(domains < FEWEST_DOMAINS, 1, bounds).max(0)

    def levels_within(self, bound: float, labelled_domains: int, new: NewRowCounts) -> np.ndarray:
        """Those at which the new rows' share stays within `bound`, also with unseen bad domains."""
        bad = unseen_bad_share(labelled_domains, max(round(new.domains), 1))
        with_bad = (1 - bad) * self.upper_bounds(
            new, _CONFIDENCE_BESIDE_BAD
        ) + bad * BAD_DOMAIN_ERROR
        return self.levels[np.maximum(self.upper_bounds(new, _CONFIDENCE), with_bad) <= bound]


@cache
def unseen_bad_share(labelled: int, new: int) -> float:
    """The share of `new` domains that may be of a kind that none of the `labelled` ones was.

    However common that kind is, it is both missed and more frequent than this in at most the share
    `RISK` of all uses.
    """
    rates = np.geomspace(1e-4, 1, 400)[:, None]
    counts = np.unique(np.linspace(0, new, 1001).astype(int))
    risks = (1 - rates) ** labelled * bdtrc(counts, new, rates)
    return float(counts[np.argmax(risks.max(0) <= RISK)] / new)


def telling_domains(rows: HeldOutRows) -> int:
    """How many equal domains would be as likely to include a bad one, by their share of the rows.

    One or two giants do not make the others count for less.
    """
    weights = np.sort(rows.domain_weights)
    return round(effective_count(np.minimum(weights, weights[-FEWEST_DOMAINS:][0])))


def _levels(probabilities: np.ndarray) -> np.ndarray:
    """Rising, with several of the `probabilities` from each one up to the next."""
    step = max(FEWEST_POOLED_ROWS, math.ceil(len(probabilities) / _MOST_LEVELS))
    ordered = _PROBABILITIES[np.searchsorted(_PROBABILITIES, np.sort(probabilities), "right") - 1]
    levels, start = [], 0
    while start + FEWEST_POOLED_ROWS <= len(ordered):
        levels.append(ordered[start])
        start = int(np.searchsorted(ordered, ordered[min(start + step, len(ordered)) - 1], "right"))
    return np.array(levels)


def _figures(rows: HeldOutRows, among: np.ndarray, bad: np.ndarray) -> list[float]:
    """One level of one view, in the order of the fields of an `ErrorCurve`."""
    if not among.any():
        return [0, 0, 1, 0, 0]
    part = rows.only(among)
    share, variance = part.share_and_variance(bad[among])
    of_rows = 1 / part.independent_rows()
    variance = min(max(of_rows, variance / max(share * (1 - share), 1e-12)), 1)
    between = min((variance - of_rows) * effective_count(part.domain_weights), 1)
    domains = min(part.domain_count, 1000)
    return [part.weights.sum() / rows.weights.sum(), share, variance, between, domains]
