"""Whether one answer kept its promise, and how useful it was. The truth is plain NumPy."""

from typing import NamedTuple

import numpy as np

COVERAGE, ERROR, MISSES = 0.9, 0.1, 0.2
FEWEST_ACCEPTED = 100  # the error limit speaks of lists that are at least so long


class Check(NamedTuple):
    """
    Attributes:
        held: 1 or 0, or the share of its parts that held. NaN if no figure was given.
        use: an interval's width, a set's size, or the share of the rows that were accepted.
        hindsight: the share that could have been accepted, if the labels had been known.
    """

    promise: str
    held: float = np.nan
    use: float = np.nan
    hindsight: float = np.nan


def check_intervals(promise, intervals, truths, unit=1.0):
    """Those that are None, or have no ends, count as not given. Widths are divided by `unit`."""
    given = [
        (interval.low - 1e-9 <= truth <= interval.high + 1e-9, interval.high - interval.low)
        for interval, truth in zip(intervals, truths, strict=True)
        if interval is not None and np.isfinite(interval.mean + interval.high - interval.low)
    ]
    if not given:
        return Check(promise)
    held, widths = np.array(given, float).T
    return Check(promise, held.mean(), np.median(widths) / unit)


def true_score(predicted, data, domains_alike):
    """The accuracy or R² of these predictions."""
    weights = 1 / data.domain_sizes[data.domain_ids] if domains_alike else None
    if data.values is None:
        return np.average(predicted == data.y, weights=weights)
    spread = (data.values - np.average(data.values, weights=weights)) ** 2
    errors = (predicted - data.values) ** 2
    return 1 - np.average(errors, weights=weights) / np.average(spread, weights=weights)


def check_error(promise, accepted, wrong, confidence):
    """Accepting nothing keeps the promise, and is of no use."""
    error_so_far = np.cumsum(wrong[np.argsort(-confidence)]) / np.arange(1, len(wrong) + 1)
    hindsight = (np.flatnonzero(error_so_far <= ERROR).max(initial=-1) + 1) / len(wrong)
    held = accepted.sum() < FEWEST_ACCEPTED or wrong[accepted].mean() <= ERROR
    return Check(promise, float(held), accepted.mean(), hindsight)
