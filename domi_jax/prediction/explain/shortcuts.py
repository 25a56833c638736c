"""When an input is a shortcut: it helps elsewhere, and clearly misleads in some domains.

All sizes are shares of the labels' variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, stdtr

from domi_jax.prediction.explain.shuffling import Worth
from domi_jax.scoring.interval import NORMAL_QUANTILE, discovery_limit, effective_count

_FEWEST_UNITS = 5
_FALSE_ALARMS = 0.05
_NO_CHANCE_DISCOVERIES = 3  # at that level, chance gives so many to one input in 1,700
_NOTICEABLE, _LEAST_HELP, _LEAST_HARM, _GREAT_HARM = 0.01, 0.02, 0.05, 0.25
_HELP_WITHIN = 0.15  # of the harm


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

    @property
    def is_testable(self) -> np.ndarray:
        """A mask of the domains."""
        return self.domain_sizes.round() >= _FEWEST_UNITS

    def clearly_helps(
        self, gains: np.ndarray, in_domains: np.ndarray | None = None, least: float = _NOTICEABLE
    ) -> bool:
        """In all rows of these very domains, or of those in a mask of them."""
        kept = slice(None) if in_domains is None else in_domains[self.domains]
        values, weights = self.means(gains)[kept], self.weights[kept]
        if len(values) < _FEWEST_UNITS:
            return False
        mean = np.average(values, weights=weights)
        variance = np.average((values - mean) ** 2, weights=weights) / effective_count(weights)
        return bool(mean >= max(least, NORMAL_QUANTILE * np.sqrt(variance)))


def misled_domains(worth: Worth, units: Units, inputs: int) -> np.ndarray:
    """A mask of the domains in which an input is a shortcut.

    The input must do clearly worse there than elsewhere, allowing for all domains and `inputs` that
    are tried. Among those domains, the predictions must be clearly better without it.
    """
    gains, sizes = units.means(worth.gains), units.domain_sizes
    means, freedom = units.domain_means(gains), np.maximum(sizes - 1, 1)
    variances = units.domain_means((gains - means[units.domains]) ** 2) * sizes / freedom
    # A small domain may lack the rare rows on which an input gains, and so seem to vary little.
    usual = max(np.average(variances, weights=np.maximum(sizes - 1, 1e-9)), 1e-12)
    errors = np.maximum(variances, usual) / np.maximum(sizes, 1)
    elsewhere = np.maximum(_means_elsewhere(means, sizes), 0)
    error_elsewhere = (elsewhere > 0) * usual / np.maximum(sizes.sum() - sizes, 1)
    by_mean = stdtr(freedom, (means - elsewhere) / np.sqrt(errors + error_elsewhere))
    chances = 2 * np.minimum(by_mean, _chances_of_so_many_harmed(gains, units))
    is_odd = _discoveries(chances, units.is_testable, _FALSE_ALARMS)
    if is_odd.sum() < _NO_CHANCE_DISCOVERIES:
        is_odd = _discoveries(chances, units.is_testable, _FALSE_ALARMS / inputs)
    is_misled = _discoveries(stdtr(freedom, means / np.sqrt(errors)), is_odd, _FALSE_ALARMS)
    if is_odd.sum() >= _NO_CHANCE_DISCOVERIES and units.clearly_helps(
        -worth.gains, is_odd, _LEAST_HARM
    ):
        is_misled = is_odd  # small domains show the harm only together
    is_misled &= (means <= -_LEAST_HARM) & ~_may_be_a_cause(worth, units, harms=-means)
    if not is_misled.any():
        return is_misled
    # No model learns great harm from noise. So the input helped in the training domains, even if
    # the given ones cannot show that.
    was_learnt = np.average(means[is_misled], weights=sizes[is_misled]) <= -_GREAT_HARM
    return is_misled & (was_learnt or units.clearly_helps(worth.gains, ~is_misled, _LEAST_HELP))


def _means_elsewhere(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return (sizes @ means - sizes * means) / np.maximum(sizes.sum() - sizes, 1)


def _chances_of_so_many_harmed(gains: np.ndarray, units: Units) -> np.ndarray:
    """For each domain, if units were harmed as often as elsewhere. With few units, that count
    tells more than their mean gain, which one of them can sway."""
    sizes, shares = units.domain_sizes, units.domain_means(gains < -_NOTICEABLE)
    harmed, others = sizes * shares, sizes.sum() - sizes
    usual = (others * _means_elsewhere(shares, sizes) + 1) / (others + 2)
    tails = betainc(np.maximum(harmed, 1e-9), np.maximum(sizes - harmed, 0) + 1, usual)
    return np.where(harmed > 0, tails, 1)


def _may_be_a_cause(worth: Worth, units: Units, harms: np.ndarray) -> np.ndarray:
    """A true cause can do harm too, by moving a whole domain whose labels are unusual. But it does
    none within that domain. An input that hardly varies there, or does great harm, must even help.
    """

    def by_domain(values: np.ndarray) -> np.ndarray:
        return units.domain_means(units.means(values))

    moved_whole = sum(by_domain(column) ** 2 for column in worth.changes.T)
    hardly_varies = 2 * moved_whole > by_domain(np.sum(worth.changes**2, 1))
    must_help = hardly_varies | (harms >= _GREAT_HARM)
    return by_domain(worth.gains_within) > np.where(must_help, _HELP_WITHIN * harms, -_NOTICEABLE)


def _discoveries(chances: np.ndarray, is_tested: np.ndarray, level: float) -> np.ndarray:
    """A mask of the tests that pass at that false discovery rate."""
    return is_tested & (chances <= discovery_limit(chances[is_tested], level))
