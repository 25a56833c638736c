"""A model's encoding without what it would tell of single rows: rare names, and extreme values."""

import math
from dataclasses import replace

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.pooling import FEWEST_LEARNT_ROWS, coarse_step, revealing_columns

_RANGE_STEPS = 8
# Rounding where a date's span or a number's offset lies moves that input by under 2% of its range.
_ORIGIN_STEPS = 64


def with_rounded_origins(data: DomainData) -> DomainData:
    """The same rows, encoded by spans of dates and by offsets that are no row's value.

    That moves the inputs a little, so a precise model must learn from them in this encoding.
    """
    encoding = data.encoding
    if encoding.array_offsets:
        x = np.asarray(data.x)
        return data.with_offsets(
            {at: _rounded_offset(offset, x[:, at]) for at, offset in encoding.offsets.items()}
        )
    if not any(column.kind == "date" or column.offset for column in encoding.columns):
        return data
    x, columns = data.column_values.copy(), []
    for column, place in encoding.places():
        values, span = x[:, place.start].astype(float), _rounded_span(column.span)
        offset = _rounded_offset(column.offset, values)
        moved_by = column.span[0] - span[0] + column.offset - offset
        x[:, place.start] = (values * np.ptp(column.span) + moved_by) / np.ptp(span)
        columns.append(replace(column, span=span, offset=offset))
    return data.with_columns(x, replace(encoding, columns=tuple(columns)))


def pooled_encoding(data: DomainData, rows: np.ndarray) -> Encoding:
    """That of `data`, for a model that learnt from those `rows`. It gives `x` the same columns."""
    encoding = with_rounded_origins(data).encoding
    if not encoding.columns:
        return encoding
    x, columns = data.column_values, []
    is_rare = revealing_columns(x[rows]) & (np.count_nonzero(x[rows], 0) < FEWEST_LEARNT_ROWS)
    for column, place in encoding.places():
        if column.kind == "category":
            names = enumerate(zip(column.categories, is_rare[place], strict=True))
            hidden = tuple(f"(rare {number})" if rare else name for number, (name, rare) in names)
            columns.append(replace(column, categories=hidden))
        elif column.flagged and _is_nearly_empty(x[:, place.stop]):
            blank = {"fill": (0.0,) * len(column.fill), "span": (0.0, 1.0)}
            columns.append(replace(column, **blank, offset=0.0, usual=None))  # type: ignore[arg-type]
        else:
            columns.append(column)
    return with_rounded_ranges(replace(encoding, columns=tuple(columns)))


def with_rounded_ranges(encoding: Encoding) -> Encoding:
    """Each column's `usual` range, which was its least and greatest value, is widened a little."""

    def rounded(column: InputColumn) -> InputColumn:
        if column.usual is None:
            return column
        low, high = column.usual
        step = coarse_step(high - low, _RANGE_STEPS)
        return replace(column, usual=(math.floor(low / step) * step, math.ceil(high / step) * step))

    return replace(encoding, columns=tuple(map(rounded, encoding.columns)))


def _is_nearly_empty(is_missing: np.ndarray) -> bool:
    """Then no learner reads the column, and its fill value is that of a row or two."""
    has_few = np.count_nonzero(is_missing == 0) < FEWEST_LEARNT_ROWS
    return bool(has_few and revealing_columns(is_missing[:, None])[0])


def _rounded_span(span: tuple[float, float]) -> tuple[float, float]:
    """Outwards, and until that no longer changes it, since the step follows its length."""
    step = coarse_step(span[1] - span[0], _ORIGIN_STEPS)
    rounded = math.floor(span[0] / step) * step, math.ceil(span[1] / step) * step
    return rounded if rounded == span else _rounded_span(rounded)


def _rounded_offset(offset: float, values: np.ndarray) -> float:
    if not (offset and np.ptp(values)):
        return offset
    step = coarse_step(float(np.ptp(values)), _ORIGIN_STEPS)
    return round(offset / step) * step
