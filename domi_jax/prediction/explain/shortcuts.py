"""When an input is a shortcut: it helps elsewhere, and clearly misleads in some domains.

All sizes are shares of the labels' variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from domi_jax.scoring.interval import NORMAL_QUANTILE, effective_count

FEWEST_TESTED_ROWS = 5
_FALSE_ALARMS = 0.025  # of all inputs and domains together
_LEAST_HELP, _LEAST_HARM = 0.01, 0.05
# A model cannot learn so harmful an input from noise. So it helped in the training domains, even if
# the given ones cannot show that.
_HARM_THAT_WAS_LEARNT = 0.25
_HELP_WITHIN = 0.1  # of the harm


class Units(NamedTuple):
    """The scored rows in units that are independent within a domain, such as bursts.

    Attributes:
        ids, row_weights: for each row.
        domains, weights: for each unit.
    """

    ids: np.ndarray
    row_weights: np.ndarray
    domains: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, domains: np.ndarray, bursts: np.ndarray, weights: np.ndarray) -> "Units":
        _, first, ids = np.unique(np.c_[domains, bursts], True, True, axis=0)
        return cls(ids.ravel(), weights, domains[first], np.bincount(ids.ravel(), weights))

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.ids, self.row_weights * values) / self.weights

    def domain_means(self, of_units: np.ndarray) -> np.ndarray:
        """0 for a domain without rows."""
        totals = np.maximum(np.bincount(self.domains, self.weights), 1e-300)
        return np.bincount(self.domains, self.weights * of_units) / totals

    @property
    def domain_sizes(self) -> np.ndarray:
        """As many units of equal weight would tell as much."""
        return np.bincount(self.domains, self.weights) / np.maximum(
            self.domain_means(self.weights), 1e-300
        )

    def clearly_helps(self, gains: np.ndarray, in_domains: np.ndarray | None = None) -> bool:
        """In all rows of these very domains, or of those in a mask of them."""
        kept = slice(None) if in_domains is None else in_domains[self.domains]
        values, weights = self.means(gains)[kept], self.weights[kept]
        if len(values) < FEWEST_TESTED_ROWS:
            return False
        mean = np.average(values, weights=weights)
        variance = np.average((values - mean) ** 2, weights=weights) / effective_count(weights)
        return bool(mean >= max(_LEAST_HELP, NORMAL_QUANTILE * np.sqrt(variance)))


def misled_domains(gains: np.ndarray, within: np.ndarray, units: Units, inputs: int) -> np.ndarray:
    """A mask of the domains in which an input is a shortcut, from the rows' `Worth`.

    Predictions must be clearly better there without it. A true cause can do such harm too, by
    moving a whole domain whose labels are unusual. But it still helps within that domain.
    """
    of_units, sizes = units.means(gains), units.domain_sizes
    means = units.domain_means(of_units)
    freedom = np.maximum(sizes - 1, 1)
    variances = units.domain_means((of_units - means[units.domains]) ** 2) * sizes / freedom
    # A small domain may lack the rare rows on which an input gains, and so seem to vary little.
    usual = np.average(variances, weights=np.maximum(sizes - 1, 1e-9))
    errors = np.sqrt(np.maximum(variances, max(usual, 1e-12)) / np.maximum(sizes, 1))
    is_tested = sizes >= FEWEST_TESTED_ROWS - 1e-6
    chances = np.where(is_tested, stdtr(freedom, means / errors), 1)
    # Benjamini and Hochberg's rule over the domains, and Bonferroni's over the inputs.
    ordered = np.sort(chances[is_tested])
    limits = _FALSE_ALARMS / inputs * np.arange(1, len(ordered) + 1) / len(ordered)
    is_misled = (chances <= ordered[ordered <= limits].max(initial=-1)) & (means <= -_LEAST_HARM)
    is_misled &= units.domain_means(units.means(within)) < -_HELP_WITHIN * means
    if not is_misled.any():
        return is_misled
    was_learnt = np.average(means[is_misled], weights=sizes[is_misled]) <= -_HARM_THAT_WAS_LEARNT
    return is_misled & (was_learnt or units.clearly_helps(gains, ~is_misled))
