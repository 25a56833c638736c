"""Typed columns as `Cells`, by way of Arrow: those of data frames, Parquet and JSON Lines."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domi_jax.core.arrow_buffers import as_arrow, as_numpy
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, quoted
from domi_jax.data.bad_rows import BadRows, short_message
from domi_jax.data.columns.cells import (
    Cells,
    Column,
    ColumnKind,
    DeclaredType,
    as_text,
    named_columns,
    number_text,
    typed_as_text,
    vector_columns,
)
from domi_jax.data.columns.text import TextColumn

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())


def frame_cells(frame: Any, place: str, with_index: bool = True) -> Cells:
    """A table of pandas, Polars or Arrow. A pandas index counts as columns if it has names."""
    if 0 in frame.shape:
        raise DomiError(f"{place} has no {'columns' if len(frame) else 'rows'}")
    bad = BadRows(place, "index", np.arange(len(frame)))
    if not hasattr(frame, "iloc"):
        try:
            return replace(arrow_cells(pa.table(frame), bad, Path()), frame=frame)
        except pa.ArrowException as error:
            raise DomiError(f"cannot read {place}: {short_message(error)}") from error
    levels = [n for n in frame.index.names if n is not None and n not in frame.columns]
    columns = [(n, frame.index.get_level_values(n)) for n in levels if with_index]
    # Numeric columns are taken out in blocks: one by one, thousands of them would be slow.
    dtypes, numeric = frame.dtypes.tolist(), dict[int, np.ndarray]()
    for dtype in {dtype for dtype in dtypes if isinstance(dtype, np.dtype) and dtype.kind in "iuf"}:
        positions = [at for at, other in enumerate(dtypes) if other is dtype]
        block = np.ascontiguousarray(frame.iloc[:, positions].T)
        numeric |= dict(zip(positions, block, strict=True))
    names = enumerate(frame.columns.tolist())
    columns += [(name, numeric[at] if at in numeric else frame.iloc[:, at]) for at, name in names]
    return replace(typed_cells(columns, bad, Path()), frame=frame.copy(deep=False))


def arrow_cells(table: pa.Table, bad: BadRows, folder: Path) -> Cells:
    cells = typed_cells(zip(table.column_names, table.columns, strict=True), bad, folder)
    # Parquet keeps categories that are numbers as plain numbers, and pandas leaves a note.
    for metadata in (table.schema.pandas_metadata or {}).get("columns", ()):
        if metadata.get("pandas_type") == "categorical":
            name = str(metadata.get("field_name")).strip()
            cells.types[name] = cells.typed(name)._replace(kind="category")
    return cells


def typed_cells(
    columns: Iterable[tuple[object, Iterable[object]]], bad: BadRows, folder: Path
) -> Cells:
    """From pairs of a name and its values, as NumPy, pandas or Arrow hold them or as a list."""
    types: dict[str, DeclaredType] = {}
    pairs = [p for name, given in columns for p in _columns(str(name).strip(), given, bad, types)]
    sources = {name: declared.source for name, declared in types.items()}
    nested = {name: s for name, s in sources.items() if s and pa.types.is_nested(s.type)}
    return Cells(named_columns(bad.place, pairs), bad, folder, types=types, nested=nested)


def _columns(
    name: str, given: Iterable[object], bad: BadRows, types: dict[str, DeclaredType]
) -> list[tuple[str, Column]]:
    """One column, or several for a vector. What the format says of them is added to `types`."""
    if isinstance(given, np.ndarray):
        return [(name, given)]
    try:
        values = given if isinstance(given, pa.ChunkedArray) else pa.array(given, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):  # mixed types
        return [(name, TextColumn(map(_mixed_text, given)))]
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if pa.types.is_floating(values.type):
        return [(name, as_numpy(values, np.nan))]
    kind: ColumnKind | None = None
    source = values
    if pa.types.is_dictionary(values.type):
        values = _without_views(values.dictionary).take(values.indices)
        kind, source = "category", values
    if isinstance(values, pa.FixedShapeTensorArray):
        vectors = _vectors(name, values.storage, bad)
        types |= {part: DeclaredType("number", values) for part, _ in vectors}
        return vectors
    if isinstance(values, pa.ExtensionArray):  # pandas' periods and intervals
        return [(name, TextColumn(map(_mixed_text, given)))]
    if pa.types.is_nested(values.type):
        types[name] = DeclaredType(source=values)
        return _vectors(name, values, bad)
    if pa.types.is_temporal(values.type) and not pa.types.is_interval(values.type):
        temporal_kind, column = _days(values)
        kind = kind or temporal_kind
    else:
        column = _masked(values) if _is_numeric(values.type) else _texts(values)
    # A duration keeps no source, so that its text is its number of days.
    types[name] = DeclaredType(kind, None if pa.types.is_duration(values.type) else source)
    return [(name, column)]


def _days(values: pa.Array) -> tuple[ColumnKind, Column]:
    """The kind, and the values in days: of dates in local time, times of day, or durations."""
    if pa.types.is_time(values.type):
        ticks = values.cast(pa.time64("ns")).cast(pa.int64())
        return "time", as_numpy(ticks.cast(pa.float64(), safe=False), np.nan) / 86400e9
    local = pc.local_timestamp(values) if getattr(values.type, "tz", None) else values
    array = as_numpy(local, "NaT")
    is_date = array.dtype.kind == "M"
    since = array - np.datetime64(0, "D") if is_date else array
    return "date" if is_date else "number", since / np.timedelta64(1, "D")


def _vectors(name: str, values: pa.Array, bad: BadRows) -> list[tuple[str, Column]]:
    """Lists of numbers as one column for each position. Other nested values are left out."""
    if hasattr(values.type, "value_type") and _is_numeric(values.type.value_type):
        lengths = as_numpy(pc.list_value_length(values))
        length = np.bincount(lengths, minlength=2)[1:].argmax() + 1
        if (has_length := lengths == length).any():
            for row in np.flatnonzero(~has_length & (lengths > 0)):
                example = counted(lengths[row], "number")
                bad.add(row, f"{quoted(name)} has not {length} numbers", example)
            block = values.filter(as_arrow(has_length)).flatten().cast(pa.float32(), safe=False)
            vectors = np.full((length, len(values)), np.nan, np.float32).T
            vectors[has_length] = as_numpy(block, np.nan).reshape(has_length.sum(), -1)
            return vector_columns(name, vectors)
    return []


def _texts(values: pa.Array) -> TextColumn:
    if values.type not in _STRINGS:
        return typed_as_text(values)
    values.validate(full=True)  # a file's strings need not be UTF-8
    return TextColumn.stripped(_without_views(values))


def _without_views(values: pa.Array) -> pa.Array:
    """Polars gives strings as views, with which Arrow can do little."""
    if not pa.types.is_string_view(values.type):
        return values
    try:
        return values.cast(pa.large_string())
    except pa.ArrowNotImplementedError:  # pyarrow 17
        return pa.array(values.to_pylist(), pa.large_string())


def _mixed_text(value: object) -> str:
    return number_text(value) if isinstance(value, float) else as_text(value)


def _is_numeric(data_type: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(data_type) for test in tests)


def _masked(values: pa.Array) -> Column:
    """Numbers as NumPy holds them, with nulls masked or NaN."""
    if pa.types.is_decimal(values.type):
        try:
            values = values.cast(pa.float64() if values.type.scale else pa.int64())
        except pa.ArrowInvalid:  # floats would merge such long whole numbers
            return _texts(values)
    if pa.types.is_floating(values.type):
        return as_numpy(values, np.nan)
    filled = as_numpy(values)
    return np.ma.array(filled, mask=as_numpy(values.is_null())) if values.null_count else filled
