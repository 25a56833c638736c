"""Parses a table's input columns into values. Missing ones become NaN, and faults bad rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, joined, listed, quoted
from domi_jax.core.missing import OFF, is_declared, new_codes, repeated_codes, usual_range
from domi_jax.core.progress import notices
from domi_jax.core.shell import shell_line
from domi_jax.data.columns import dates, numbers
from domi_jax.data.columns.cells import Cells, ColumnKind, missing_cells
from domi_jax.data.columns.column_types import FEW_VALUES
from domi_jax.data.columns.numbers import ParsedNumbers
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.options import LoadOptions

FLOAT32_MAX = float(np.finfo(np.float32).max)
_MAX_FAULTS_PER_ROW = 5
_MAX_WORDS_SUGGESTED = 3


class ParsedColumn(NamedTuple):
    """`name` is the column's spelling in this table. A category has no `values`."""

    name: str
    column: InputColumn
    values: np.ndarray | None = None


def parse_training_columns(
    table: Cells, kinds: dict[str, ColumnKind], options: LoadOptions
) -> tuple[list[ParsedColumn], str | None]:
    """The columns of a training table that `choose_columns` gave, and its decimal mark."""
    numeric = [name for name, kind in kinds.items() if kind == "number"]
    decimal = options.decimal or numbers.decimal_mark(table, numeric)
    columns = [(name, InputColumn(name, kind)) for name, kind in kinds.items()]
    parsed = [
        _parse_training_column(table, column, read, options)
        for (_, column), read in zip(columns, _read_numbers(table, columns, decimal), strict=True)
    ]
    _report_kinds(table.place, [one.column for one in parsed])
    return parsed, decimal


def parse_like(table: Cells, trained: Encoding, options: LoadOptions) -> list[ParsedColumn]:
    """The columns that `trained` names, parsed as they were for training."""
    if lacking := [column.name for column in trained.columns if table.find(column.name) is None]:
        raise DomiError(
            f"{table.place} has no column {listed(lacking)}, which the training data has; its "
            f"columns are {listed(table.columns)}"
        )
    columns = [(str(table.find(column.name)), column) for column in trained.columns]
    numeric = [name for name, column in columns if column.kind == "number"]
    decimal = options.decimal or numbers.decimal_mark(table, numeric, trained.decimal)
    parsed = []
    for (name, column), read in zip(columns, _read_numbers(table, columns, decimal), strict=True):
        values = None
        if column.kind != "category":
            _, result = _parse_cells(table, name, column, read, options)
            _check_same_unit(table.place_of(name), result, column.unit)
            values = checked_values(table, name, result)
            if OFF not in (options.missing_values or ()):
                codes = (*column.codes, *(new_codes(values, column.usual) if column.usual else ()))
                values = _with_codes_missing(table, name, values, codes)
        parsed.append(ParsedColumn(name, column, values))
    _warn_of_empty_rows(table, parsed)
    return parsed


def column_numbers(
    table: Cells, name: str, decimal: str | None, unit: str | None = None
) -> ParsedNumbers:
    """A column as numbers, whether it holds text or typed numbers."""
    cells = table.columns[name]
    if isinstance(cells, TextColumn):
        return numbers.read_numbers(cells, decimal, unit)
    values = np.ma.filled(cells.astype(np.float64, copy=False), np.nan)
    return ParsedNumbers(values, table.typed(name).unit)


def checked_values(table: Cells, name: str, result: ParsedNumbers, remedy: str = "") -> np.ndarray:
    """`result.values`, after the rows of its faulty cells are added to the table's bad rows."""
    cells, values = table.columns[name], result.values
    remedy = _advice_to_declare_missing(result) or remedy
    too_large = np.abs(values) > FLOAT32_MAX
    suspects = too_large
    if result.faults and isinstance(cells, TextColumn):
        suspects = too_large | (np.isnan(values) & cells.is_in(result.faults))
    for row in suspects.nonzero()[0].tolist():
        if len(table.bad.faults.get(row, ())) < _MAX_FAULTS_PER_ROW:
            cell = str(cells[row])
            cause = "is not finite" if too_large[row] else result.faults[cell]
            advice = "empty those cells to have them filled" if too_large[row] else remedy
            table.bad.add(row, f"{quoted(name)} {cause}", quoted(cell), advice)
    if result.bounds:
        notices.warning(
            f"{table.place}: in column {quoted(name)}, a bound or an estimate counts as its "
            f"number: {listed(result.bounds, 3)}"
        )
    return values


def _read_numbers(
    table: Cells, columns: list[tuple[str, InputColumn]], decimal: str | None
) -> Iterator[ParsedNumbers | None]:
    """Each column's numbers, if it holds any. Later columns are read while earlier are checked."""

    def read(pair: tuple[str, InputColumn]) -> ParsedNumbers | None:
        name, column = pair
        cells, kind, declared = table.columns[name], column.kind, table.typed(name).kind
        is_typed = kind == declared != "category" or (kind, declared) == ("time", "number")
        if kind == "number" or is_typed:
            return column_numbers(table, name, decimal, column.unit if column.fill else None)
        if isinstance(cells, TextColumn) and not (kind == "date" and cells.holds(":")):
            cells.encode()
        return None

    return table.map_columns(read, columns)


def _parse_training_column(
    table: Cells, column: InputColumn, read: ParsedNumbers | None, options: LoadOptions
) -> ParsedColumn:
    name = column.name
    if column.kind == "category":
        return ParsedColumn(name, replace(column, ticked=table.typed(name).ticked))
    column, result = _parse_cells(table, name, column, read, options)
    odd_cells = [*result.faults, *result.bounds]
    if odd_cells and _is_category(table.text_column(name), result):
        notices.warning(
            f"{table.place_of(name)} is a category, as it has few values and among them "
            f"{listed(odd_cells, 3)}"
        )
        return ParsedColumn(name, InputColumn(name, "category"))
    remedy = f"{keyword('categorical_columns')} reads it as categories"
    values = checked_values(table, name, result, remedy)
    if column.kind == "number" and OFF not in (options.missing_values or ()):
        codes = repeated_codes(values)
        values = _with_codes_missing(table, name, values, codes)
        column = replace(column, codes=codes, usual=usual_range(values))
    return ParsedColumn(name, column, values)


def _parse_cells(
    table: Cells, name: str, column: InputColumn, read: ParsedNumbers | None, options: LoadOptions
) -> tuple[InputColumn, ParsedNumbers]:
    """`column` with the unit or the way of writing dates that the cells show, and their values.

    `read` is what `_read_numbers` gave for it.
    """
    place, declared = table.place_of(name), table.typed(name).kind
    from_training = bool(column.fill)
    if declared in ("date", "time") and column.kind != declared:
        raise DomiError(f"{place} holds {declared}s, and the training data's held {column.kind}s")
    if column.kind == "time":
        column = replace(column, cycles=("day",))
    if declared == "number" and not from_training and table.typed(name).source is None:
        column = replace(column, duration=True)  # only a duration is declared so; see arrow.py
    if (result := read) is not None:
        if column.duration and dates.looks_like_times(list(result.faults)):
            result = dates.read_times(table.text_column(name))  # typed in training, now text
        if options.missing_values:  # also finds them with a unit, or with thousands separators
            missing = is_declared(result.values, options.missing_values)
            result = result._replace(values=np.where(missing, np.nan, result.values))
        return replace(column, unit=result.unit) if result.unit else column, result
    if column.kind == "time":
        return column, dates.read_times(table.text_column(name))
    column, days = dates.read_dates(place, table.text_column(name), options.date_order, column)
    if serial := next(filter(dates.is_serial, table.sample(name)), None):
        notices.warning("%s: numbers such as %s count days as a spreadsheet does", place, serial)
    return column, days


def _with_codes_missing(
    table: Cells, name: str, values: np.ndarray, codes: tuple[float, ...]
) -> np.ndarray:
    """`values` with NaN in place of codes such as 999."""
    if not codes:
        return values
    # In float32, since a later file may hold the same code in another precision.
    is_code = np.isin(values.astype(np.float32), np.array(codes, np.float32))
    if not is_code.any():
        return values
    shown = " or ".join(f"{code:.9g}" for code in np.unique(values[is_code]))
    notices.warning(
        f"{table.place}: in column {quoted(name)}, {shown} lies far from all other values, and is "
        f"read as a missing value in {counted(is_code.sum(), 'row')}; "
        f"{keyword('missing_values', OFF)} keeps it"
    )
    return np.where(is_code, np.nan, values)


def _advice_to_declare_missing(result: ParsedNumbers) -> str:
    """If all faults are a few words among the numbers, such as UNK, the option to pass."""
    words = [cell for cell, cause in result.faults.items() if cause.startswith("is not a")]
    if not words or len(words) < len(result.faults) or len(words) > _MAX_WORDS_SUGGESTED:
        return ""
    if any(character.isdigit() for word in words for character in word):
        return ""
    flag = keyword("missing_values")
    option = f"{flag} {shell_line(*words)}" if flag.startswith("-") else f"{flag}={words!r}"
    return f"{option} reads that as a missing value"


def _is_category(cells: TextColumn, result: ParsedNumbers) -> bool:
    """Whether it has a few repeated values, not all of them numbers: 0, 1, 2, 3+ or 2, 4, more."""
    filled = cells.take(~missing_cells(cells))
    distinct = filled.distinct_count
    return distinct <= FEW_VALUES and (not result.faults or len(filled) >= 2 * distinct)


def _check_same_unit(place: str, result: ParsedNumbers, trained_unit: str) -> None:
    units = (result.unit, trained_unit)
    if result.unit == trained_unit or not np.nan_to_num(result.values).any():
        return
    now, before = (f"in {quoted(unit)}" if unit else "without a unit" for unit in units)
    difference = f"{place} has numbers {now}, and the training data's were {before}"
    if all(units) or "%" in units:  # a bare 0.5 could be 0.5% or 50%
        raise DomiError(f"{difference}; write them alike")
    notices.warning("%s; they are taken as they are", difference)


def _warn_of_empty_rows(table: Cells, parsed: list[ParsedColumn]) -> None:
    """Such as a line of units or a footnote, which would get a prediction like any row."""
    empty_rows = table.bad.good_rows()
    for column in sorted(parsed, key=lambda column: column.values is None):  # numbers are quicker
        if column.values is not None:
            empty_rows = empty_rows[np.isnan(column.values[empty_rows])]
        else:
            empty_rows = empty_rows[missing_cells(table.text_column(column.name).take(empty_rows))]
        if not len(empty_rows):
            return
    notices.warning(
        f"{table.place} has {counted(len(empty_rows), 'row')} without any input, for which a model "
        f"can only guess: {', '.join(map(table.bad.name, empty_rows[:3]))}"
    )


def _report_kinds(place: str, columns: list[InputColumn]) -> None:
    names_by_treatment = {
        "one-hot encoded as categories": [
            quoted(c.name) for c in columns if c.kind == "category" and not c.ticked
        ],
        "read as lists of ticked boxes": [quoted(c.name) for c in columns if c.ticked],
        "read as dates or times": [
            quoted(c.name) + (f" ({dates.ORDERS[c.date_order]})" if c.date_order else "")
            for c in columns
            if c.kind in ("date", "time")
        ],
        "read without their units": [f"{quoted(c.name)} ({c.unit})" for c in columns if c.unit],
    }
    for treatment, names in names_by_treatment.items():
        if names:
            notices.info("%s: %s: %s", place, treatment, joined(names))
