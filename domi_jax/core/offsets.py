"""Numbers that differ only in digits which float32 lacks, such as clock readings."""

from typing import Any

import numpy as np

_NARROW = 1e-3  # a spread of less than this share of the values may be lost in float32


def are_fragile(least: Any, most: Any) -> Any:
    """Whether columns with those ends are so narrow that their last digits may matter."""
    return most - least < _NARROW * np.abs(most)


def offset_of(values: np.ndarray) -> float:
    """What to take off them so that float32 keeps them apart; usually 0. Gaps are NaN."""
    least, most = (np.float64(end.reduce(values)) for end in (np.fmin, np.fmax))
    if least == most or not are_fragile(least, most):
        return 0.0
    merges = len(np.unique(values.astype(np.float32))) < len(np.unique(values))
    return float(least) if merges else 0.0


def fragile_columns(array: np.ndarray) -> dict[int, np.ndarray]:
    """By position, those of an array that float32 cannot hold, and whose last digits may matter."""
    if array.ndim != 2 or array.dtype.kind not in "iufO" or np.can_cast(array.dtype, np.float32):
        return {}
    array = array.astype(float) if array.dtype == object else array
    narrow = np.flatnonzero(are_fragile(array.min(0).astype(float), array.max(0).astype(float)))
    rounded = (array[:, narrow].astype(np.float32) != array[:, narrow]).any(0)
    return {at: array[:, at].copy() for at in narrow[rounded].tolist()}


def less_offset(values: np.ndarray, offset: float) -> np.ndarray:
    """A value nearer to 0 than to the offset has lost it already, as those of `data.x` have."""
    return np.where(np.abs(values - offset) < np.abs(values), values - offset, values)
