"""The inputs that users give as arrays, checked and in float32.

Some numbers, such as clock readings, differ only in digits that float32 lacks. Such a column has
an *offset*, its minimum, subtracted first.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.rows import Inputs, LazyRows, SparseRows, infer_encoding
from domi_jax.core.types import ArrayLike

_NARROW_RANGE = 1e-3  # a spread of less than this share of the values may be lost in float32


class RawTable(NamedTuple):
    """What a table held before it was encoded.

    Attributes:
        rows: for each row of the data, its index in the arrays below.
        exact: by column, the table's dates and times in days, and the numbers whose last digits
            float32 lacks. The columns of an array go by their position.
        frame: the user's data frame, if one was given, without its domain and label.
        frame_rows: for each row of the table, its position in `frame`.
    """

    rows: np.ndarray
    exact: Mapping[Any, np.ndarray] = {}
    frame: Any = None
    frame_rows: np.ndarray = np.empty(0, int)

    def subset(self, rows: np.ndarray) -> "RawTable":
        return self._replace(rows=self.rows[rows]) if len(self.rows) else self


NO_RAW_TABLE = RawTable(np.empty(0, int))


def to_numpy(values: Any) -> np.ndarray:
    """A NumPy view of a NumPy, pandas, PyTorch or JAX array, without importing any of them."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat16" in str(values.dtype) else values
        return values.numpy()
    return np.asarray(values)


def encode_array(given: ArrayLike) -> tuple[Inputs, Encoding, RawTable]:
    """`x`, with offsets subtracted as in a table; its encoding; and the values that lost digits."""
    x = as_inputs(given)
    if isinstance(x, LazyRows):
        return x, x.encoding(), NO_RAW_TABLE
    exact = columns_losing_digits(to_numpy(given)) if x.ndim == 2 else {}
    if not exact:
        return x, infer_encoding(x), NO_RAW_TABLE
    offsets = np.zeros(x.shape[1])
    for column, values in exact.items():
        offsets[column] = float32_offset(values)
        x[:, column] = values - offsets[column]
    encoding = replace(
        infer_encoding(x), array_offsets=tuple(offsets.tolist()) if offsets.any() else ()
    )
    return x, encoding, RawTable(np.arange(len(x)), exact)


def as_inputs(x: Any) -> Inputs:
    """Checked examples: uint8 stays uint8, and every other type becomes float32."""
    if isinstance(x, LazyRows):
        return x
    if hasattr(x, "tocsr"):
        return SparseRows(x)
    try:
        array = to_numpy(x)
        if array.dtype.kind == "c":
            raise TypeError("it is complex")
        if array.dtype != np.uint8:
            with np.errstate(over="ignore"):
                array = array.astype(np.float32, copy=False)
    except (TypeError, ValueError) as error:
        raise DomiError(f"x must be a rectangular array of numbers: {error}") from error
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim not in (2, 4) or array.size == 0:
        raise DomiError(
            f"x must hold vectors [n, d] or images [n, h, w, c], not shape {array.shape}"
        )
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:
        raise DomiError(
            f"x has shape {array.shape}, which looks channels-first; images must be "
            "[n, h, w, c], so move axis 1 to the end"
        )
    if array.dtype == np.float32 and not np.isfinite([array.min(), array.max()]).all():
        finite = np.isfinite(array).all(axis=tuple(range(1, array.ndim)))
        raise DomiError(
            f"x has NaN or infinite values in row {np.argmin(finite)} "
            f"({np.sum(~finite)} of {len(array)} rows); all must be finite in float32"
        )
    return array


def have_narrow_range(low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray | np.bool_:
    """Whether columns with this minimum and maximum vary so little that last digits matter."""
    return np.less(high - low, _NARROW_RANGE * np.abs(high))


def float32_offset(values: np.ndarray) -> float:
    """What to subtract so that float32 keeps the values apart; usually 0. NaN is ignored."""
    low, high = (np.float64(end.reduce(values)) for end in (np.fmin, np.fmax))
    if low == high or not have_narrow_range(low, high):
        return 0.0
    would_merge = len(np.unique(values.astype(np.float32))) < len(np.unique(values))
    return float(low) if would_merge else 0.0


def columns_losing_digits(array: np.ndarray) -> dict[int, np.ndarray]:
    """By position, the columns that float32 would round, and whose last digits may matter."""
    if array.ndim != 2 or array.dtype.kind not in "iufO" or np.can_cast(array.dtype, np.float32):
        return {}
    array = array.astype(float) if array.dtype == object else array
    narrow = np.flatnonzero(
        have_narrow_range(array.min(0).astype(float), array.max(0).astype(float))
    )
    rounded = (array[:, narrow].astype(np.float32) != array[:, narrow]).any(0)
    return {column: array[:, column].copy() for column in narrow[rounded].tolist()}


def subtract_offset(values: np.ndarray, offset: float | np.ndarray) -> np.ndarray:
    """A value nearer to 0 than to `offset` has had it subtracted already, and stays as it is."""
    return np.where(np.abs(values - offset) < np.abs(values), values - offset, values)
