"""Encodes a table's parsed columns as one float32 matrix."""

import unicodedata
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from domi_jax.core.arrays import columns_losing_digits, float32_offset, have_narrow_range
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import joined, listed, quoted
from domi_jax.core.labels import unify_spellings
from domi_jax.core.progress import notices
from domi_jax.core.spellings import grouped_by, name_key, value_key
from domi_jax.data.columns import dates
from domi_jax.data.columns.cells import Cells, Column, as_text, is_missing, warn_of_lookalikes
from domi_jax.data.columns.column_types import MAX_CATEGORIES
from domi_jax.data.columns.parsing import ParsedColumn
from domi_jax.data.columns.ticks import boxes_of

_EMPTIED_BY_PANDAS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>")


class EncodedColumns(NamedTuple):
    """`exact` has, for the same rows, the values of the columns that `x` cannot give back."""

    x: np.ndarray
    encoding: Encoding
    exact: dict[str, np.ndarray]


def fit_column(place: str, column: InputColumn, values: Column) -> InputColumn:
    """`column` with the categories, the span of dates, the offset and the flag that it needs."""
    if isinstance(values, list):
        if column.ticked:
            values = [box for cell in set(values) for box in boxes_of(cell)]
        categories, place = tuple(sorted(set(values))), f"{place}: column {quoted(column.name)}"
        if len(categories) > MAX_CATEGORIES:
            raise DomiError(
                f"{place} has {len(categories):,} categories; {MAX_CATEGORIES:,} at most"
            )
        warn_of_lookalikes(place, categories)
        return replace(column, categories=categories)
    least, most = values.min(), values.max()
    if has_missing := bool(np.isnan(least)):
        least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    if column.kind == "date":
        column = dates.fit_date_column(column, values)
        if least < column.span[0] or most > column.span[1]:
            notices.warning(
                f"{place}: in column {quoted(column.name)}, a date far from all others is taken "
                "for a placeholder"
            )
    elif column.kind == "number" and have_narrow_range(least, most):
        column = replace(column, offset=float32_offset(values))
    return replace(column, flagged=True) if has_missing else column


def encode(
    table: Cells,
    parsed: list[ParsedColumn],
    rows: np.ndarray,
    trained: Encoding | None,
    fit: Callable[[str, InputColumn, Column], InputColumn] = fit_column,
    exact_names: bool = False,
) -> EncodedColumns:
    """Those `rows` in the encoding `trained`, or if that is None in one that is fitted to them."""
    column_values = [_values_in(rows, table, column) for column in parsed]
    encoding = trained
    if encoding is None:
        for at, values in enumerate(column_values):
            if isinstance(values, list) and not (exact_names or parsed[at].column.ticked):
                role = f"values of {quoted(parsed[at].name)}"
                column_values[at] = unify_spellings(np.array(values, object), role).tolist()
        pairs = zip(parsed, column_values, strict=True)
        columns = tuple(fit(table.place, one.column, values) for one, values in pairs)
        encoding = Encoding("vectors", (0,), columns)
        encoding = replace(encoding, shape=(encoding.width,))
    x = np.zeros((encoding.width, len(rows)), np.float32).T  # written a column at a time
    exact, missing_counts = {}, []
    for (column, span), values in zip(encoding.places(), column_values, strict=True):
        if isinstance(values, list):
            row_of_value = np.arange(len(values))
            if column.ticked:
                boxes = list(map(boxes_of, values))
                row_of_value = np.repeat(row_of_value, list(map(len, boxes)))
                values = list(chain.from_iterable(boxes))
            positions = category_positions(table.place_of(column.name), values, column)
            x[row_of_value[positions >= 0], span.start + positions[positions >= 0]] = 1
            continue
        if column.kind == "number":
            x[:, span.start] = values - column.offset if column.offset else values
            if column.offset or _loses_digits(values):
                exact[column.name] = values
        else:
            x[:, span], exact[column.name] = dates.trend_and_cycles(column, values), values
        if (trained or column.flagged) and (missing := np.isnan(values)).any():
            x[missing, span] = column.fill or 0
            if not column.flagged:  # nothing else would show that the value was missing
                exact[column.name] = values
            x[missing, span.stop : span.stop + column.flagged] = 1
            missing_counts.append(f"{quoted(column.name)} ({missing.sum():,})")
    if missing_counts:
        notices.warning(
            f"{table.place}: missing values are filled with the training rows' median"
            f"{'' if trained else ', and flagged'}: {joined(missing_counts)}"
        )
    if trained is None:
        encoding = encoding.fitted(x, np.arange(len(x)))
        x = encoding.filled(x)
    return EncodedColumns(np.ascontiguousarray(x), encoding, exact)


def _values_in(rows: np.ndarray, table: Cells, column: ParsedColumn) -> Column:
    """The column's numbers in those rows, or for a category its cells."""
    if column.values is not None:
        return column.values if len(rows) == len(table.bad.origins) else column.values[rows]
    text = table.text(column.name)
    if getattr(table.columns[column.name], "dtype", None) == np.float32:  # 0.1, not 0.100000001
        text = [cell and as_text(float(str(np.float32(cell)))) for cell in text]
    return [unicodedata.normalize("NFC", text[row]) for row in rows.tolist()]


def _loses_digits(values: np.ndarray) -> bool:
    """Whether float32 would. For most columns, the first and last value already show it won't."""
    ends = values[[0, -1], None]
    return bool(columns_losing_digits(ends) and columns_losing_digits(values[:, None]))


def category_positions(place: str, cells: list[str], column: InputColumn) -> np.ndarray:
    """Each cell's category, or -1. Another spelling of exactly one category is that category."""
    position = {category: index for index, category in enumerate(column.categories)}
    by_pandas_key = grouped_by(pandas_key, column.categories)
    by_name_key = grouped_by(name_key, column.categories)
    unseen, respelt = [], []
    for cell in sorted(set(cells) - position.keys()):
        matches = by_pandas_key.get(pandas_key(cell)) or by_name_key.get(name_key(cell), [])
        if is_missing(cell):  # "none" is a category of its own, and no other word for "?"
            same_word = [match for match in matches if value_key(match) == value_key(cell)]
            emptied = [m for m in matches if not m or (not cell and m in _EMPTIED_BY_PANDAS)]
            matches = same_word or emptied
        if len(matches) == 1:
            position[cell] = position[matches[0]]
            respelt.append(f"{quoted(cell)} as {quoted(matches[0])}")
        else:
            unseen.append(cell)
    if respelt:
        notices.warning("%s: read %s", place, joined(respelt, 5))
    if unseen:
        notices.warning("%s has new categories, encoded as zeros: %s", place, listed(unseen))
    return np.fromiter((position.get(cell, -1) for cell in cells), np.int64, len(cells))


def pandas_key(cell: str) -> str:
    """Equal for a file's cell and what pandas makes of it: it empties NA, and turns 007 into 7."""
    if is_missing(cell):
        return ""
    key = value_key(cell)
    return str(int(key)) if key.isdecimal() and len(key) < 19 else key
