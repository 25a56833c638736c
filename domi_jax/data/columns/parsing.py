"""The values of a table's input columns, with gaps as NaN and faults reported."""

import shlex
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, joined, listed, quoted
from domi_jax.core.missing import OFF, is_declared, new_codes, repeated_codes, usual_range
from domi_jax.core.progress import notices
from domi_jax.data.columns import dates, numbers
from domi_jax.data.columns.cells import Cells, is_missing
from domi_jax.data.columns.column_types import FEW_VALUES, choose_columns
from domi_jax.data.options import LoadOptions

_FAULTS_PER_ROW = 5
FLOAT32_MAX = float(np.finfo(np.float32).max)
_FEW_WORDS = 3


class Parsed(NamedTuple):
    """`name` is the column's spelling in this table. A category has no `values`."""

    name: str
    column: InputColumn
    values: np.ndarray | None = None


def parse_training_columns(
    table: Cells,
    offered: list[str],
    options: LoadOptions,
    keep_numbers: bool = False,
    optional: bool = False,
) -> tuple[list[Parsed], str | None]:
    """Those columns of a training table that `choose_columns` takes, and its decimal mark."""
    kinds = choose_columns(table, offered, options, keep_numbers, optional)
    numeric = [name for name, kind in kinds.items() if kind == "number"]
    decimal = options.decimal or numbers.decimal_mark(table, numeric)
    parsed = []
    for name, kind in kinds.items():
        column = InputColumn(name, kind)  # type: ignore[arg-type]
        if kind == "category":
            parsed.append(Parsed(name, column))
            continue
        column, found = _read(table, name, column, decimal, options)
        odd = [*found.faults, *found.bounds]
        if odd and _is_category(table.text(name), found):
            notices.warning(
                "%s: column %s is a category, as it has few values and among them %s",
                *(table.place, quoted(name), listed(odd, 3)),
            )
            parsed.append(Parsed(name, InputColumn(name, "category")))
        else:
            remedy = f"{keyword('categorical_columns')} reads it as categories"
            values = checked(table, name, found, remedy)
            if kind == "number" and OFF not in (options.missing_values or ()):
                column = replace(column, codes=repeated_codes(values))
                values = _without_codes(table, name, values, column.codes)
                column = replace(column, usual=usual_range(values))
            parsed.append(Parsed(name, column, values))
    _tell_kinds(table.place, [each.column for each in parsed])
    return parsed, decimal


def _without_codes(
    table: Cells, name: str, values: np.ndarray, codes: tuple[float, ...]
) -> np.ndarray:
    # In float32, since a later file may hold the same code in another precision.
    if (
        not codes
        or not (gaps := np.isin(values.astype(np.float32), np.array(codes, np.float32))).any()
    ):
        return values
    notices.warning(
        "%s: in column %s, %s lies far from all other values, and is read as a gap in %s; %s "
        "keeps it",
        *(
            table.place,
            quoted(name),
            " or ".join(f"{code:.9g}" for code in np.unique(values[gaps])),
        ),
        *(counted(gaps.sum(), "row"), keyword("missing_values", OFF)),
    )
    return np.where(gaps, np.nan, values)


def parse_like(table: Cells, encoding: Encoding, options: LoadOptions) -> list[Parsed]:
    """The columns that `encoding` names, read as they were for training."""
    names = {column.name: table.find(column.name) for column in encoding.columns}
    if missing := [name for name, found in names.items() if found is None]:
        raise DomiError(
            f"{table.place} has no column {listed(missing)}, which the training data has; its "
            f"columns are {listed(table.columns)}"
        )
    pairs = [(str(names[column.name]), column) for column in encoding.columns]
    numeric = [name for name, column in pairs if column.kind == "number"]
    decimal = options.decimal or numbers.decimal_mark(table, numeric, encoding.decimal)
    parsed = []
    for name, column in pairs:
        if column.kind == "category":
            parsed.append(Parsed(name, column))
        else:
            _, found = _read(table, name, column, decimal, options)
            _compare_units(f"{table.place}: column {quoted(name)}", found, column.unit)
            values = checked(table, name, found)
            if OFF not in (options.missing_values or ()):
                codes = (*column.codes, *(new_codes(values, column.usual) if column.usual else ()))
                values = _without_codes(table, name, values, codes)
            parsed.append(Parsed(name, column, values))
    _tell_empty_rows(table, parsed)
    return parsed


def _tell_empty_rows(table: Cells, parsed: list[Parsed]) -> None:
    """Such as a line of units or a footnote, which would get a prediction like any row."""
    rows = table.bad.good_rows()
    for name, _, values in sorted(parsed, key=lambda own: own.values is None):
        if values is not None:
            rows = rows[np.isnan(values[rows])]
        else:
            cells = table.text(name)
            rows = rows[[is_missing(cells[row]) for row in rows]]
        if not len(rows):
            return
    notices.warning(
        "%s has %s without any input, for which a model can only guess: %s",
        *(table.place, counted(len(rows), "row"), ", ".join(map(table.bad.name, rows[:3]))),
    )


def column_numbers(
    table: Cells, name: str, decimal: str | None, unit: str | None = None
) -> numbers.Numbers:
    cells = table.columns[name]
    if isinstance(cells, list):
        return numbers.read_numbers(cells, decimal, unit)
    values = np.ma.filled(cells.astype(np.float64, copy=False), np.nan)
    return numbers.Numbers(values, table.typed(name).unit)


def checked(table: Cells, name: str, found: numbers.Numbers, remedy: str = "") -> np.ndarray:
    """The values, with the rows of faulty cells added to the table's bad rows."""
    cells, values = table.columns[name], found.values
    endless, remedy = np.abs(values) > FLOAT32_MAX, _declaring(found) or remedy
    for row in (endless | np.isnan(values) if found.faults else endless).nonzero()[0].tolist():
        cause = "is not finite" if endless[row] else found.faults.get(cells[row])
        if cause and len(table.bad.faults.get(row, ())) < _FAULTS_PER_ROW:
            advice = "empty those cells to have them filled" if endless[row] else remedy
            table.bad.add(row, f"{quoted(name)} {cause}", quoted(str(cells[row])), advice)
    if found.bounds:
        notices.warning(
            "%s: in column %s, a bound or an estimate counts as its number: %s",
            *(table.place, quoted(name), listed(found.bounds, 3)),
        )
    return values


def _declaring(found: numbers.Numbers) -> str:
    """The advice for a few words among numbers, such as UNK."""
    words = [cell for cell, cause in found.faults.items() if cause.startswith("is not a")]
    if not words or len(words) < len(found.faults) or len(words) > _FEW_WORDS:
        return ""
    if any(character.isdigit() for word in words for character in word):
        return ""
    flag = keyword("missing_values")
    option = f"{flag} {shlex.join(words)}" if flag.startswith("-") else f"{flag}={words!r}"
    return f"{option} reads that as a gap"


def _read(
    table: Cells, name: str, column: InputColumn, decimal: str | None, options: LoadOptions
) -> tuple[InputColumn, numbers.Numbers]:
    """The values, and `column` with the unit or the way of writing dates that they show."""
    place = f"{table.place}: column {quoted(name)}"
    typed = table.typed(name).kind
    if typed in ("date", "time") and column.kind != typed:
        raise DomiError(f"{place} holds {typed}s, and the training data's held {column.kind}s")
    if column.kind == "time":
        column = replace(column, cycles=("day",))
    if typed == "number" and not column.fill and table.typed(name).source is None:
        column = replace(column, duration=True)
    if column.kind in ("number", typed) or (column.kind, typed) == ("time", "number"):
        found = column_numbers(table, name, decimal, column.unit if column.fill else None)
        if column.duration and dates.looks_like_times(list(found.faults)):
            moments = dates.read_times(table.text(name))  # a duration, now as text
            found = numbers.Numbers(moments.values, faults=moments.faults)
        if options.missing_values:  # also with a unit, or with thousands set apart
            gaps = is_declared(found.values, options.missing_values)
            found = found._replace(values=np.where(gaps, np.nan, found.values))
        return replace(column, unit=found.unit) if found.unit else column, found
    if column.kind == "time":
        moments = dates.read_times(table.text(name))
    else:
        moments = dates.read_dates(place, table.text(name), options.date_order, column)
        column = replace(column, date_order=moments.order, date_mark=moments.mark)
        if serial := next(filter(dates.is_serial, table.sample(name)), None):
            notices.warning(
                "%s: numbers such as %s count days as a spreadsheet does", place, serial
            )
    return column, numbers.Numbers(moments.values, faults=moments.faults)


def _is_category(cells: list[str], found: numbers.Numbers) -> bool:
    """A few repeated values, not all of them numbers: 0, 1, 2, 3+ or 2, 4, more."""
    filled = [cell for cell in cells if not is_missing(cell)]
    distinct = len(set(filled))
    return distinct <= FEW_VALUES and (not found.faults or len(filled) >= 2 * distinct)


def _compare_units(place: str, found: numbers.Numbers, trained: str) -> None:
    if found.unit == trained or not np.nan_to_num(found.values).any():
        return
    now, before = (f"in {quoted(u)}" if u else "without a unit" for u in (found.unit, trained))
    difference = f"{place} has numbers {now}, and the training data's were {before}"
    # A bare 0.5 could be 0.5% or 50%.
    if (found.unit and trained) or "%" in (found.unit, trained):
        raise DomiError(f"{difference}; write them alike")
    notices.warning("%s; they are taken as they are", difference)


def _tell_kinds(place: str, columns: list[InputColumn]) -> None:
    groups = {
        "one-hot encoded as categories": [quoted(c.name) for c in columns if c.kind == "category"],
        "read as dates or times": [
            quoted(c.name) + (f" ({dates.ORDERS[c.date_order]})" if c.date_order else "")
            for c in columns
            if c.kind in ("date", "time")
        ],
        "read without their units": [f"{quoted(c.name)} ({c.unit})" for c in columns if c.unit],
    }
    for how, names in groups.items():
        if names:
            notices.info("%s: %s: %s", place, how, joined(names))
