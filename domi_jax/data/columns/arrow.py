"""Tables whose values have types: data frames, JSON Lines, and Arrow's columns."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows, short_message
from domi_jax.data.columns.cells import (
    Cells,
    Column,
    Typed,
    as_text,
    named_columns,
    number_text,
    vector_columns,
)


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
    # Taking thousands of columns out one by one would take longer than all the rest.
    kinds, own = frame.dtypes.tolist(), dict[int, np.ndarray]()
    for kind in {kind for kind in kinds if isinstance(kind, np.dtype) and kind.kind in "iuf"}:
        places = [at for at, other in enumerate(kinds) if other is kind]
        own |= dict(zip(places, np.ascontiguousarray(frame.iloc[:, places].T), strict=True))
    names = enumerate(frame.columns.tolist())
    columns += [(name, own[at] if at in own else frame.iloc[:, at]) for at, name in names]
    return replace(typed_cells(columns, bad, Path()), frame=frame.copy(deep=False))


def arrow_cells(table: pa.Table, bad: BadRows, folder: Path) -> Cells:
    cells = typed_cells(zip(table.column_names, table.columns, strict=True), bad, folder)
    # Parquet keeps categories that are numbers as plain numbers, and pandas leaves a note.
    for noted in (table.schema.pandas_metadata or {}).get("columns", ()):
        if noted.get("pandas_type") == "categorical":
            name = str(noted.get("field_name")).strip()
            cells.types[name] = cells.typed(name)._replace(kind="category")
    return cells


def typed_cells(columns: Iterable[tuple[Any, Any]], bad: BadRows, folder: Path) -> Cells:
    types: dict[str, Typed] = {}
    pairs = [p for name, given in columns for p in _columns(str(name).strip(), given, bad, types)]
    return Cells(named_columns(bad.place, pairs), bad, folder, types=types)


def _columns(
    name: str, given: Any, bad: BadRows, types: dict[str, Typed]
) -> list[tuple[str, Column]]:
    """Adds to `types` what the format says of them."""
    if isinstance(given, np.ndarray):
        return [(name, given)]
    try:
        values = given if isinstance(given, pa.ChunkedArray) else pa.array(given, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):  # mixed types
        return [(name, [_mixed_text(value) for value in given])]
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if pa.types.is_floating(values.type):
        return [(name, values.to_numpy(zero_copy_only=False))]
    kind, source = None, values
    if pa.types.is_dictionary(values.type):
        viewed = pa.types.is_string_view(values.type.value_type)  # which Arrow cannot index
        names = values.dictionary.cast(pa.large_string()) if viewed else values.dictionary
        kind, source = "category", (values := names.take(values.indices))
    if isinstance(values, pa.FixedShapeTensorArray):
        vectors = _vectors(name, values.storage, bad)
        types |= {own: Typed("number", values) for own, _ in vectors}
        return vectors
    if isinstance(values, pa.ExtensionArray):  # pandas' periods and intervals
        return [(name, [_mixed_text(value) for value in given])]
    if pa.types.is_nested(values.type):
        return _vectors(name, values, bad)
    if pa.types.is_temporal(values.type) and not pa.types.is_interval(values.type):
        kind, column = _days(values) if kind is None else (kind, _days(values)[1])
    else:
        column = _masked(values) if _is_numeric(values.type) else _texts(values)
    types[name] = Typed(kind, None if pa.types.is_duration(values.type) else source)
    return [(name, column)]


def _days(values: pa.Array) -> tuple[str, Column]:
    """Dates by the clock on the wall, times of day, or durations, which are plain numbers."""
    if pa.types.is_time(values.type):
        ticks = values.cast(pa.time64("ns")).cast(pa.int64())
        return "time", ticks.to_numpy(zero_copy_only=False) / 86400e9
    local = pc.local_timestamp(values) if getattr(values.type, "tz", None) else values
    found = local.to_numpy(zero_copy_only=False)
    is_date = found.dtype.kind == "M"
    since = found - np.datetime64(0, "D") if is_date else found
    return "date" if is_date else "number", since / np.timedelta64(1, "D")


def _vectors(name: str, values: pa.Array, bad: BadRows) -> list[tuple[str, Column]]:
    if hasattr(values.type, "value_type") and _is_numeric(values.type.value_type):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        length = np.bincount(lengths, minlength=2)[1:].argmax() + 1
        if (usual := lengths == length).any():
            for row in np.flatnonzero(~usual & (lengths > 0)):
                found = counted(lengths[row], "number")
                bad.add(row, f"{quoted(name)} has not {length} numbers", found)
            block = values.filter(usual).flatten().cast(pa.float32(), safe=False)
            vectors = np.full((length, len(values)), np.nan, np.float32).T
            vectors[usual] = block.to_numpy(zero_copy_only=False).reshape(usual.sum(), -1)
            return vector_columns(name, vectors)
    notices.warning("%s: left out the nested column %s", bad.place, quoted(name))
    return []


def _texts(values: pa.Array) -> list[str]:
    return list(map(as_text, values.to_pylist()))


def _mixed_text(value: Any) -> str:
    return number_text(value) if isinstance(value, float) else as_text(value)


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def _masked(values: pa.Array) -> Column:
    if pa.types.is_decimal(values.type):
        try:
            values = values.cast(pa.float64() if values.type.scale else pa.int64())
        except pa.ArrowInvalid:  # floats would merge such long whole numbers
            return _texts(values)
    if not values.null_count or pa.types.is_floating(values.type):
        return values.to_numpy(zero_copy_only=False)
    filled = values.fill_null(pa.scalar(0).cast(values.type)).to_numpy(zero_copy_only=False)
    return np.ma.array(filled, mask=values.is_null().to_numpy(zero_copy_only=False))
