"""Cuts numbers, dates or times into a few groups with readable names."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from domi_jax.data.columns.column_types import FEW_VALUES

_LUMP_SHARE = 0.1  # of the rows, which one value among many must hold to be a group of its own
_MOST_DIGITS = 17


def value_ranges(
    name: str, values: np.ndarray, kind: str, ranges: int
) -> tuple[np.ndarray, list[str]]:
    """The group of each of the finite `values`, in rising order, and the groups' names.

    Few values are a group each. Many are cut into about so many `ranges` of equal rows, apart from
    lumps, such as a 0 that stands for "not measured".
    """
    distinct, ids, counts = np.unique(values, return_inverse=True, return_counts=True)
    starts = range(len(distinct)) if len(distinct) <= FEW_VALUES else _starts(counts, ranges)

    def edge(at: int) -> str:
        return _written(_round_number_in(distinct[at - 1], distinct[at], kind), kind)

    def range_name(start: int, stop: int) -> str:
        if stop == start + 1:
            return f"{name} = {_written(distinct[start], kind)}"
        if start == 0:
            return f"{name} < {edge(stop)}" if stop < len(distinct) else f"{name} is not empty"
        if stop == len(distinct):
            return f"{name} ≥ {edge(start)}"
        return f"{edge(start)} ≤ {name} < {edge(stop)}"

    names = [range_name(start, stop) for start, stop in pairwise([*starts, len(distinct)])]
    return np.searchsorted(starts, ids, side="right") - 1, names


def _starts(counts: np.ndarray, ranges: int) -> list[int]:
    """The distinct values at which a group starts, given how many rows have each."""
    is_lump = counts >= _LUMP_SHARE * counts.sum()
    lumps, rows_a_range = np.flatnonzero(is_lump), counts[~is_lump].sum() / ranges

    def cuts(start: int, stop: int) -> Iterator[int]:
        total = np.cumsum(counts[start:stop])
        parts = round(total[-1] / rows_a_range)
        yield start
        for part in range(1, parts):
            yield start + 1 + int(np.abs(total - total[-1] * part / parts).argmin())

    stretches = pairwise(sorted({0, *lumps, *(lumps + 1), len(counts)}))
    found = {at for a, b in stretches for at in ([a] if is_lump[a] else cuts(a, b))}
    return sorted(found - {len(counts)})


def _round_number_in(low: float, high: float, kind: str) -> float:
    """A number above `low` and up to `high` with few digits, so that names are short and true."""
    if kind != "number":
        return math.floor(high) if kind == "date" and math.floor(high) > low else high
    if low % 1 == high % 1 == 0:
        return high
    for digits in range(_MOST_DIGITS):
        if low < (edge := math.floor(high * 10.0**digits) / 10.0**digits) <= high:
            return edge
    return high


def _written(value: float, kind: str) -> str:
    """Dates and times are held as days."""
    if kind == "number":
        return f"{value:.15g}"
    day, _, time = str(np.datetime64(round(value * 86_400), "s")).partition("T")
    if kind == "time":
        return time.removesuffix(":00")
    return day if time == "00:00:00" else f"{day} {time.removesuffix(':00')}"
