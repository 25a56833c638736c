"""From what a user names, as in `spurious=` or `by=`, to a value and a group for each row.

    sex           a column: an input, the domain, or any other that the source had
    x[3]          a column of an array
    chol=0        whether the column has that value
    chol=empty    whether it has none
    text:not      whether a text has a word, or a molecule a fragment; see `contents.py`

A column's own name always comes first.
"""

import re
from collections.abc import Sized
from dataclasses import replace
from functools import reduce
from operator import methodcaller
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from domi_jax.core.arrays import to_numpy
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.groups import RowGroups
from domi_jax.core.labels import unify_spellings
from domi_jax.core.names import Names
from domi_jax.core.progress import without_notices
from domi_jax.core.spellings import column_key, name_finder
from domi_jax.core.types import NamedInputs, is_frame
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns import column_types, parsing
from domi_jax.data.columns.arrow import frame_cells
from domi_jax.data.columns.cells import Cells, as_text, is_id_name
from domi_jax.data.columns.recoding import decode
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.contents import contains
from domi_jax.data.options import LoadOptions
from domi_jax.data.ranges import value_ranges

_GIVEN = "value"  # the name of values that come without one
_EMPTY = "empty"
ARRAY_COLUMN = re.compile(r"x\[(\d+)\]")


class NamedValues(NamedTuple):
    """One named input, for each row.

    Attributes:
        values: of a category, text with "" for an empty cell; of a flag, booleans; else floats
            with NaN for an empty cell, and dates and times in days.
        flag_names: of a flag, the groups without it and with it.
    """

    name: str
    values: np.ndarray
    kind: Literal["number", "category", "date", "time", "flag"]
    flag_names: tuple[str, str] = ("", "")

    @property
    def is_empty(self) -> np.ndarray:
        return self.values == "" if self.kind == "category" else np.isnan(self.values)


def empty_name(column: str) -> str:
    """The name of whether that column is empty."""
    return f"{column}={_EMPTY}"


def column_names_of(data: DomainData) -> list[str]:
    """The inputs and then the source's other columns, without the domain and the label."""
    names, others = [column.name for column in data.encoding.columns], _other_columns(data)
    known = set(map(column_key, names))
    return names + [n for n in (others[0].columns if others else ()) if column_key(n) not in known]


def named_values(
    data: DomainData, named: NamedInputs, option: str = "spurious"
) -> list[NamedValues]:
    """The values of each thing that is `named`. A message calls that argument `option`."""
    if isinstance(named, str):
        return [_by_name(data, named, option)]
    is_scalar = getattr(named, "shape", None) == ()
    if not isinstance(named, Sized) or isinstance(named, dict | set) or is_scalar or not len(named):
        raise DomiError(
            f"{keyword(option)} takes a column's name, a list of names, or a value for each row"
        )
    if not (names := _as_names(data, named, len(named))):
        return _given_values(data, named, len(named), option)
    return list({each.name: each for each in (_by_name(data, n, option) for n in names)}.values())


def row_groups(
    data: DomainData, named: NamedInputs, option: str = "by", ranges: int = 4
) -> RowGroups:
    """The rows' groups. Several names give those of their combinations that occur."""
    return crossed_groups(data, named_values(data, named, option), option, ranges)


def crossed_groups(
    data: DomainData, values: list[NamedValues], option: str, ranges: int = 4
) -> RowGroups:
    """As `row_groups`, for values that are already looked up."""
    groups = reduce(RowGroups.crossed, [groups_of(each, ranges) for each in values])
    if len(groups.names) > max(len(data) / 2, column_types.FEW_VALUES):
        raise DomiError(
            f"{keyword(option)}: {quoted(groups.name)} has {len(groups.names):,} values in "
            f"{counted(len(data), 'row')}, so it makes no groups; name something that rows share"
        )
    return groups


def groups_of(named: NamedValues, ranges: int = 4) -> RowGroups:
    """A group for each value, or for each of so many `ranges`. Empty cells are the last group."""
    name, filled = named.name, ~named.is_empty
    if named.kind in ("category", "flag"):
        cells = Names.of(named.values[filled])  # sorting a million texts would take seconds
        distinct, ranks = np.unique(cells.values, return_inverse=True)
        ids, is_flag = ranks[cells.ids], named.kind == "flag"
        names = [named.flag_names[v] if is_flag else f"{name} = {v}" for v in distinct.tolist()]
    else:
        ids, names = value_ranges(name, named.values[filled], named.kind, ranges)
    all_ids = np.full(len(filled), len(names), np.int32)
    all_ids[filled] = ids
    return RowGroups(name, all_ids, names if filled.all() else [*names, f"{name} is {_EMPTY}"])


def _as_names(data: DomainData, named: NamedInputs, count: int) -> list[str]:
    """Empty if they are values, also too few or too many. Values repeat, and names hardly do."""
    if count >= len(data) or is_frame(named):
        return []
    words = named if isinstance(named, list | tuple) else to_numpy(named).tolist()
    names = [word for word in words if isinstance(word, str)]
    return names if len(names) == count <= len(set(names)) + 1 else []


def _by_name(data: DomainData, name: str, option: str) -> NamedValues:
    if (column := _column(data, name)) is not None:
        return column
    for at in (at for at, letter in enumerate(name) if letter == "="):
        if (column := _column(data, name[:at])) is not None:
            return _whether_equal(column, name[at + 1 :].strip(), option)
    if (has_it := contains(data, name)) is not None:
        holder, _, part = name.partition(":")
        names = (f"{holder} lacks {quoted(part)}", f"{holder} has {quoted(part)}")
        return NamedValues(name, has_it, "flag", names)
    if column_key(name) == column_key(data.encoding.label_column or "label"):
        raise DomiError(f"{keyword(option)} names the label, {quoted(name)}; name another column")
    columns = listed([*column_names_of(data), data.encoding.domain_column or "domain"])
    if is_plain_array(data):
        columns = f"'x[0]' to 'x[{data.x.shape[1] - 1}]', {columns}"
    raise DomiError(
        f"{keyword(option)}: {data.place or 'the data'} has no column {quoted(name)}; its columns "
        f"are {columns}"
    )


def _column(data: DomainData, name: str) -> NamedValues | None:
    if (others := _other_columns(data)) and (spelling := others[0].find(name)):
        return _parsed(data, others[0], spelling, others[1])
    inputs = [column.name for column in data.encoding.columns]
    if matches := [each for each in inputs if column_key(each) == column_key(name)]:
        column = data.encoding.columns[inputs.index(name if name in matches else matches[0])]
        table = decode(data, "the data", [column.name])
        if column.kind == "category":
            return NamedValues(column.name, np.array(table.text(column.name), object), "category")
        values = np.asarray(table.columns[column.name])
        return NamedValues(column.name, _as_written(values), column.kind)
    domain = data.encoding.domain_column or "domain"
    if column_key(name) in (column_key(domain), "domain"):
        names = np.array(list(map(as_text, data.domain_names)), object)
        return NamedValues(domain, names[data.domain_ids], "category")
    match = ARRAY_COLUMN.fullmatch(name)
    if match and is_plain_array(data) and (at := int(match[1])) < data.x.shape[1]:
        exact = data.raw.exact.get(at)
        values = np.asarray(data.x)[:, at] if exact is None else exact[data.raw.rows]
        return NamedValues(name, _as_written(values), "number")
    return None


def is_plain_array(data: DomainData) -> bool:
    encoding = data.encoding
    return encoding.kind == "vectors" and not (encoding.columns or encoding.embedding)


def _other_columns(data: DomainData) -> tuple[Cells, np.ndarray] | None:
    """The source's columns that `x` cannot give back, and each row's place in them."""
    if data.provenance and isinstance(table := data.provenance.other_columns, Cells):
        return table, data.provenance.positions
    if data.raw.frame is None:
        return None
    table, inputs = frame_cells(data.raw.frame, "x", with_index=False), data.encoding.columns
    in_x = {table.find(column.name) for column in inputs}
    columns = {name: cells for name, cells in table.columns.items() if name not in in_x}
    return replace(table, columns=columns), data.raw.frame_rows[data.raw.rows]


def _parsed(data: DomainData, table: Cells, name: str, rows: np.ndarray) -> NamedValues:
    """Those rows of a column that is no input, read as it would be if it were one."""
    call = data.provenance and data.provenance.call
    options = call[1].options if call else LoadOptions(exact_names=data.encoding.exact_names)
    table = table.with_declared_missing(options.missing_values, [name])
    table = replace(table, bad=replace(table.bad, faults={}))
    categories = [column.name for column in data.encoding.columns if column.kind == "category"]
    categories += options.categorical_columns or ()
    is_code = is_id_name(name) or column_types.has_zeros_in_front(table, name)
    is_code |= column_key(name) in map(column_key, categories)
    kind = "category" if is_code else column_types.column_kind(table, name)
    with without_notices():  # they speak of inputs
        (column,), _ = parsing.parse_training_columns(table, {name: kind}, options)
        if column.values is not None and not np.isin(list(table.bad.faults), rows).any():
            is_narrow = getattr(table.columns[name], "dtype", None) == np.float32
            values = column.values[rows].astype(np.float32 if is_narrow else float)
            return NamedValues(name, _as_written(values), kind)
        names = table.text_column(name).take(rows).names
        names = names if options.exact_names else unify_spellings(names, "values")
    return NamedValues(name, names.array.astype(object, copy=False), "category")


def _as_written(values: np.ndarray) -> np.ndarray:
    """As float64, in which a float32 of 0.1 is 0.1 again, and not 0.100000001."""
    if values.dtype != np.float32 or not (values % 1 > 0).any():
        return values.astype(float)
    distinct, ids = np.unique(values, return_inverse=True)
    return distinct.astype(str).astype(float)[ids]


def _whether_equal(column: NamedValues, value: str, option: str) -> NamedValues:
    name = column.name
    if column.kind == "number":
        try:
            equal = column.values == float(value)
        except ValueError:
            equal = np.zeros(len(column.values), bool)
    else:
        groups = groups_of(column, ranges=len(column.values))
        values = [group.removeprefix(f"{name} = ") for group in groups.names]
        equal = groups.ids == name_finder(values)(value)
    if value in ("", _EMPTY):
        names = (f"{name} is not {_EMPTY}", f"{name} is {_EMPTY}")
        return NamedValues(empty_name(name), equal | column.is_empty, "flag", names)
    if not equal.any():
        raise DomiError(
            f"{keyword(option)}: no row has {quoted(value)} in the column {quoted(name)}; there "
            f"are {listed(groups_of(column).names, 8)}"
        )
    return NamedValues(f"{name}={value}", equal, "flag", (f"{name} ≠ {value}", f"{name} = {value}"))


def _given_values(
    data: DomainData, given: NamedInputs, count: int, option: str
) -> list[NamedValues]:
    """Values for the rows of the data, or of its source if bad rows were left out of that."""
    rows, source = np.arange(len(data)), data.provenance
    if source and not source.is_part and count == len(source.origins):
        rows = source.positions
    elif count != len(data):
        raise DomiError(
            f"{keyword(option)} has {counted(count, 'value')}, and the data has "
            f"{counted(len(data), 'row')}; give one for each row, or a column's name"
        )
    _check_same_order(data, given, option)
    table = _as_table(given, count, keyword(option))
    if not is_frame(given) and (flags := to_numpy(given)).dtype == bool and flags.ndim == 1:
        (name,) = table.columns  # pandas calls `chol == 0` "chol", so "chol = 0" would mislead
        return [NamedValues(name, flags[rows], "flag", (f"{name}: False", f"{name}: True"))]
    return [_parsed(data, table, name, rows) for name in table.columns]


def _check_same_order(data: DomainData, given: NamedInputs, option: str) -> None:
    """pandas would match the values by their index, and scikit-learn by their position."""
    own, theirs = (getattr(each, "index", None) for each in (data.raw.frame, given))
    if own is None or theirs is None or not (hasattr(own, "isin") and hasattr(theirs, "isin")):
        return
    if len(own) != len(theirs):
        own = own[data.raw.frame_rows[data.raw.rows]]
    if len(own) == len(theirs) and not own.equals(theirs) and own.isin(theirs).all():
        raise DomiError(
            f"{keyword(option)} has the index of the data frame in another order. Give its "
            ".loc[frame.index] to match the rows by index, or its .to_numpy() to match by position"
        )


def _as_table(given: NamedInputs, count: int, place: str) -> Cells:
    is_named_series = hasattr(given, "to_frame") and bool(getattr(given, "name", None))
    if is_frame(frame := methodcaller("to_frame")(given) if is_named_series else given):
        return frame_cells(frame, place, with_index=False)
    array = np.array(given, object) if isinstance(given, list | tuple) else to_numpy(given)
    if array.ndim > 2:
        raise DomiError(f"{place} takes a value for each row, not the shape {array.shape}")
    columns = array.reshape(count, -1).T
    names = [_GIVEN] if len(columns) == 1 else [f"{_GIVEN}[{at}]" for at in range(len(columns))]
    cells = {
        name: column if column.dtype.kind in "iuf" else TextColumn(map(as_text, column))
        for name, column in zip(names, columns, strict=True)
    }
    return Cells(cells, BadRows(place, "index", np.arange(count)), Path())
