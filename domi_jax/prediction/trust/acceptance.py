"""Which predictions are sure enough to need no review, by their record on held-out domains."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from domi_jax.prediction.trust.calibration import Calibration
from domi_jax.scoring.holdout import FEWEST_DOMAINS

DEFAULT_ERROR = 0.05
# Of each bound. The promise is to hold in 90% of uses, and picking among thresholds costs some.
SURENESS = 0.975
FEWEST_NEW_ROWS = 100  # the luck of a smaller batch is not allowed for
_THRESHOLDS = 40


class NewDataSize(NamedTuple):
    """The size of the new data, whose luck the promise must also allow for."""

    domains: float
    rows: int


def accepted(
    record: Calibration,
    probabilities: np.ndarray,
    best: np.ndarray,
    batch: NewDataSize,
    error: float,
    misses: Mapping[int, float],
) -> np.ndarray:
    """A mask. `misses` bounds, by class, the share of its rows that is accepted as another."""
    least = least_probability(record, batch, error)
    sure = probabilities[np.arange(len(best)), best] >= least
    for at, bound in misses.items():
        sure &= (best == at) | (probabilities[:, at] < _suspicion(record, batch, least, at, bound))
    return sure


def least_probability(record: Calibration, batch: NewDataSize, error: float) -> float:
    assert record.top is not None
    for least in np.unique(np.quantile(record.top, np.arange(_THRESHOLDS) / _THRESHOLDS)):
        if _upper_bound(record, record.top >= least, record.wrong, batch) <= error:
            return float(least)
    return math.inf


def missed_share_by_class(record: Calibration, least: float, classes: int) -> np.ndarray:
    """By class, the share of its held-out rows that would be accepted as another."""
    assert record.truth is not None and record.top is not None
    known = record.truth >= 0
    missed = np.bincount(
        record.truth[known], (record.wrong & (record.top >= least))[known], classes
    )
    return missed / np.maximum(np.bincount(record.truth[known], minlength=classes), 1)


def _suspicion(
    record: Calibration, batch: NewDataSize, least: float, at: int, bound: float
) -> float:
    """The probability of that class from which a row that is taken for another needs review."""
    assert record.top is not None and record.of_truth is not None and record.truth is not None
    own, slips = record.truth == at, record.wrong & (record.top >= least)
    limits = np.sort(record.of_truth[own & slips])
    for limit in (math.inf, *limits[:: max(1, len(limits) // _THRESHOLDS)][::-1]):
        if _upper_bound(record, own, slips & (record.of_truth < limit), batch) <= bound:
            return float(limit)
    return 0.0


def _upper_bound(
    record: Calibration, among: np.ndarray, bad: np.ndarray, batch: NewDataSize
) -> float:
    """On the share of `bad` rows `among` those of a new batch.

    It is Wilson's bound, widened for how much domains differ and for the batch's own luck.
    """
    weights = record.weights * among
    sizes, faults = np.bincount(record.domains, weights), np.bincount(record.domains, weights * bad)
    if (domains := np.count_nonzero(sizes)) < FEWEST_DOMAINS:
        return 1.0
    total = sizes.sum()
    share, rows = faults.sum() / total, total**2 / np.sum(weights**2)
    variance = np.sum((faults - share * sizes) ** 2) / total**2 * domains / (domains - 1)
    # These are variances of the share, in units of share × (1 − share).
    of_held_out = max(1 / rows, variance / max(share * (1 - share), 1e-12))
    of_a_domain = (of_held_out - 1 / rows) * record.count
    new_rows = max(batch.rows * total / record.count, FEWEST_NEW_ROWS)
    spread = stdtrit(domains - 1, SURENESS) ** 2 * (
        of_held_out + of_a_domain / batch.domains + 1 / new_rows
    )
    margin = math.sqrt(spread * max(share * (1 - share), 0) + spread**2 / 4)
    return (share + spread / 2 + margin) / (1 + spread)
