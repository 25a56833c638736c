"""Which predictions are sure enough to need no review, going by the errors on held-out domains."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from domi_jax.prediction.trust.calibration import Calibration
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.predictions import ModelOutput

DEFAULT_ERROR = 0.05
# Of each upper bound. The promise is to hold in 90% of uses, and trying many thresholds costs some.
_CONFIDENCE = 0.975
_FEWEST_NEW_ROWS = 100  # the bounds do not allow for the chance variation of fewer rows
_THRESHOLDS_TRIED = 40


class NewDataSize(NamedTuple):
    """A bound must also allow for chance in the new data. `domains` counts them as if equal."""

    domains: float
    rows: int


def accepted(
    calibration: Calibration,
    output: ModelOutput,
    size: NewDataSize,
    error: float,
    misses: Mapping[int, float],
) -> np.ndarray:
    """A mask of rows, of which at most the share `error` is wrong.

    `misses` bounds, by a class's position, the share of its rows that is accepted as another class.
    """
    probabilities, best = output.probabilities, output.best
    assert probabilities is not None
    threshold = acceptance_threshold(calibration, size, error)
    is_accepted = probabilities[np.arange(len(best)), best] >= threshold
    for position, bound in misses.items():
        limit = _runner_up_limit(calibration, size, threshold, position, bound)
        is_accepted &= (best == position) | (probabilities[:, position] < limit)
    return is_accepted


def acceptance_threshold(calibration: Calibration, size: NewDataSize, error: float) -> float:
    """The lowest probability above which the `error` is kept. Infinite if there is none."""
    assert calibration.top is not None
    levels = np.arange(_THRESHOLDS_TRIED) / _THRESHOLDS_TRIED
    for threshold in np.unique(np.quantile(calibration.top, levels)):
        is_sure = calibration.top >= threshold
        if _upper_bound(calibration, is_sure, calibration.wrong, size) <= error:
            return float(threshold)
    return math.inf


def missed_share_by_class(calibration: Calibration, threshold: float, classes: int) -> np.ndarray:
    """By class, the share of its held-out rows that would be accepted as another class."""
    assert calibration.truth is not None and calibration.top is not None
    is_known_class = calibration.truth >= 0
    truth = calibration.truth[is_known_class]
    is_missed = (calibration.wrong & (calibration.top >= threshold))[is_known_class]
    missed = np.bincount(truth, is_missed, classes)
    return missed / np.maximum(np.bincount(truth, minlength=classes), 1)


def _runner_up_limit(
    calibration: Calibration, size: NewDataSize, threshold: float, position: int, bound: float
) -> float:
    """A row that is predicted as another class needs review if this class is at least so likely."""
    assert calibration.top is not None and calibration.of_truth is not None
    assert calibration.truth is not None
    is_of_class = calibration.truth == position
    wrongly_accepted = calibration.wrong & (calibration.top >= threshold)
    limits = np.sort(calibration.of_truth[is_of_class & wrongly_accepted])
    for limit in (math.inf, *limits[:: max(1, len(limits) // _THRESHOLDS_TRIED)][::-1]):
        still_missed = wrongly_accepted & (calibration.of_truth < limit)
        if _upper_bound(calibration, is_of_class, still_missed, size) <= bound:
            return float(limit)
    return 0.0


def _upper_bound(
    calibration: Calibration, among: np.ndarray, bad: np.ndarray, size: NewDataSize
) -> float:
    """On the share of `bad` rows `among` some rows of new data. Both are masks of held-out rows.

    It is Wilson's bound, widened for how much domains differ and for chance in the new data.
    """
    weights = calibration.weights * among
    domain_weights = np.bincount(calibration.domains, weights)
    bad_weights = np.bincount(calibration.domains, weights * bad)
    if (domains := np.count_nonzero(domain_weights)) < FEWEST_DOMAINS:
        return 1.0
    total = domain_weights.sum()
    share, effective_rows = bad_weights.sum() / total, total**2 / np.sum(weights**2)
    squares = np.sum((bad_weights - share * domain_weights) ** 2)
    variance = squares / total**2 * domains / (domains - 1)
    # These are variances of the share, in units of share × (1 − share).
    of_held_out = max(1 / effective_rows, variance / max(share * (1 - share), 1e-12))
    of_a_domain = (of_held_out - 1 / effective_rows) * calibration.domain_count
    new_rows = max(size.rows * total / calibration.domain_count, _FEWEST_NEW_ROWS)
    spread = stdtrit(domains - 1, _CONFIDENCE) ** 2 * (
        of_held_out + of_a_domain / size.domains + 1 / new_rows
    )
    margin = math.sqrt(spread * max(share * (1 - share), 0) + spread**2 / 4)
    return (share + spread / 2 + margin) / (1 + spread)
