"""Encodes a table's parsed columns as one float32 matrix."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from domi_jax.core.arrays import columns_losing_digits, float32_offset, have_narrow_range
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import joined, listed, quoted
from domi_jax.core.labels import unify_spellings
from domi_jax.core.names import distinct_and_ids
from domi_jax.core.progress import notices
from domi_jax.core.spellings import grouped_by, name_key, value_key
from domi_jax.core.threads import parallel_map
from domi_jax.data.columns import dates
from domi_jax.data.columns.cells import Cells, Column, as_text, is_missing, warn_of_lookalikes
from domi_jax.data.columns.column_types import MAX_CATEGORIES
from domi_jax.data.columns.parsing import ParsedColumn
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.columns.ticks import boxes_of

_EMPTIED_BY_PANDAS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>")
_ROWS_AT_ONCE = 2**16
_VALUES_AT_ONCE = 2**18  # so that a block of `x` stays in the CPU's cache while it is written


class EncodedColumns(NamedTuple):
    """`exact` has, for the same rows, the values of the columns that `x` cannot give back."""

    x: np.ndarray
    encoding: Encoding
    exact: dict[str, np.ndarray]


class _OneHot(NamedTuple):
    """A category's `span` of `x`. Row i has a 1 at each of `ones[:, codes[i]]` that is not -1."""

    span: slice
    ones: np.ndarray
    codes: np.ndarray


def fit_column(place: str, column: InputColumn, values: Column) -> InputColumn:
    """`column` with the categories, the span of dates, the offset and the flag that it needs."""
    if isinstance(values, TextColumn):
        names = chain(*map(boxes_of, values.distinct)) if column.ticked else values.distinct
        categories, place = tuple(sorted(set(names))), f"{place}: column {quoted(column.name)}"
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
            if isinstance(values, TextColumn) and not (exact_names or parsed[at].column.ticked):
                column_values[at] = _with_one_spelling(values, parsed[at].name)
        pairs = zip(parsed, column_values, strict=True)
        columns = tuple(fit(table.place, one.column, values) for one, values in pairs)
        encoding = Encoding("vectors", (0,), columns)
        encoding = replace(encoding, shape=(encoding.width,))
    # The numbers are made a column at a time, and `x` from them a few rows at a time.
    numeric = Encoding("vectors", (0,), tuple(c for c in encoding.columns if c.kind != "category"))
    numbers = np.zeros((numeric.width, len(rows)), np.float32).T
    one_hots = [
        _one_hot(table.place_of(column.name), values, column, span)
        for (column, span), values in zip(encoding.places(), column_values, strict=True)
        if isinstance(values, TextColumn)
    ]
    arrays = [values for values in column_values if isinstance(values, np.ndarray)]

    def write(first_row: int) -> list[int]:
        some = slice(first_row, first_row + _ROWS_AT_ONCE)
        pairs = zip(numeric.places(), arrays, strict=True)
        return [_write_numbers(numbers[some], *pair, values[some]) for pair, values in pairs]

    counts = np.sum(list(parallel_map(write, range(0, len(rows), _ROWS_AT_ONCE))), 0).tolist()
    exact, missing_counts, inexact = {}, [], _losing_digits(arrays)
    for at, (column, missing) in enumerate(zip(numeric.columns, counts, strict=True)):
        is_unmarked = missing and not column.flagged  # nothing else shows that they were missing
        if column.kind != "number" or column.offset or is_unmarked or at in inexact:
            exact[column.name] = arrays[at]
        if missing:
            missing_counts.append(f"{quoted(column.name)} ({missing:,})")
    if missing_counts:
        notices.warning(
            f"{table.place}: missing values are filled with the training rows' median"
            f"{'' if trained else ', and flagged'}: {joined(missing_counts)}"
        )
    if trained is None:
        numeric = numeric.fitted(numbers, np.arange(len(rows)))
        numeric.fill_in(numbers)
        fitted = iter(numeric.columns)
        columns = tuple(c if c.kind == "category" else next(fitted) for c in encoding.columns)
        encoding = replace(encoding, columns=columns)
    return EncodedColumns(_joined(encoding, numbers, one_hots), encoding, exact)


def _values_in(rows: np.ndarray, table: Cells, column: ParsedColumn) -> Column:
    """The column's numbers in those rows, or for a category its cells."""
    is_whole = len(rows) == len(table.bad.origins)
    if column.values is not None:
        return column.values if is_whole else column.values[rows]
    text = table.text_column(column.name)
    text = text if is_whole else text.take(rows)
    if getattr(table.columns[column.name], "dtype", None) == np.float32:  # 0.1, not 0.100000001
        text = text.mapped(lambda cell: cell and as_text(float(str(np.float32(cell)))))
    return text.mapped(lambda cell: unicodedata.normalize("NFC", cell))


def _with_one_spelling(cells: TextColumn, name: str) -> TextColumn:
    unified = unify_spellings(cells.names, f"values of {quoted(name)}").values
    return cells.mapped(dict(zip(cells.distinct, unified.tolist(), strict=True)).__getitem__)


def _write_numbers(x: np.ndarray, column: InputColumn, place: slice, values: np.ndarray) -> int:
    """Write a column's parts and its flag. Returns how many values are missing."""
    if column.kind == "number":
        x[:, place.start] = values - column.offset if column.offset else values
    elif "day" in column.cycles:  # with times of day, few rows are equal
        x[:, place] = dates.trend_and_cycles(column, values)
    else:
        distinct, ids = distinct_and_ids(values)
        for at, part in enumerate(dates.trend_and_cycles(column, distinct).T, place.start):
            x[:, at] = part.astype(np.float32).take(ids)
    if len(missing := np.flatnonzero(np.isnan(values))):
        x[missing, place] = column.fill or 0
        x[missing, place.stop : place.stop + column.flagged] = 1
    return len(missing)


def _one_hot(place: str, cells: TextColumn, column: InputColumn, span: slice) -> _OneHot:
    boxes = [boxes_of(cell) if column.ticked else [cell] for cell in cells.distinct]
    counts = np.array(list(map(len, boxes)))
    positions = category_positions(place, list(chain.from_iterable(boxes)), column)
    ones = np.full((counts.max(), len(boxes)), -1)
    ones.T[np.arange(len(ones)) < counts[:, None]] = positions
    return _OneHot(span, ones, cells.codes)


def _joined(encoding: Encoding, numbers: np.ndarray, one_hots: list[_OneHot]) -> np.ndarray:
    """`x`, from the parts of all columns but the categories, and from those."""
    x = np.zeros((len(numbers), encoding.width), np.float32)
    runs, start, taken = [], 0, 0
    for is_category, run in groupby(encoding.columns, lambda column: column.kind == "category"):
        width = sum(column.width + column.flagged for column in run)
        if not is_category:
            runs.append((slice(start, start + width), slice(taken, taken + width)))
            taken += width
        start += width
    step = max(_VALUES_AT_ONCE // max(x.shape[1], 1), 256)

    def write(first_row: int) -> None:
        rows = slice(first_row, first_row + step)
        block = x[rows]
        for in_x, in_numbers in runs:
            block[:, in_x] = numbers[rows, in_numbers]
        row_starts = np.arange(len(block)) * x.shape[1]
        for span, ones, codes in one_hots:
            for positions in ones.take(codes[rows], axis=1):
                block.reshape(-1)[(row_starts + span.start + positions)[positions >= 0]] = 1

    list(parallel_map(write, range(0, len(x), step)))
    return x


def _losing_digits(arrays: list[np.ndarray]) -> set[int]:
    """Those that would in float32. For most, the first and last value show that they would not."""
    ends = np.array([(values[0], values[-1]) for values in arrays]).reshape(-1, 2).T
    return {at for at in columns_losing_digits(ends) if columns_losing_digits(arrays[at][:, None])}


def category_positions(place: str, cells: Sequence[str], column: InputColumn) -> np.ndarray:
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
