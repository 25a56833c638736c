"""Tables whose values have types: data frames, JSON Lines, and Arrow's columns."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows, counted, quoted
from domi_jax.data.tables.columns import (
    Cells,
    Column,
    as_text,
    named_columns,
    number_text,
    vector_columns,
)
from domi_jax.data.tables.text_files import check_nesting, parse_json, read_text

MAX_JSON_KEYS = 10_000
MAX_JSON_CELLS = 2**28  # lines × keys, since a key that a line lacks is a gap


def frame_cells(frame: Any, place: str, with_index: bool = True) -> Cells:
    """A table of pandas, Polars or Arrow. A pandas index counts as columns if it has names."""
    if 0 in frame.shape:
        raise DomiError(f"{place} has no {'columns' if len(frame) else 'rows'}")
    if hasattr(frame, "iloc"):
        levels = [n for n in frame.index.names if n is not None and n not in frame.columns]
        columns = [(n, frame.index.get_level_values(n)) for n in levels if with_index]
        columns += frame.items()
    else:
        table = pa.table(frame)
        columns = list(zip(table.column_names, table.columns, strict=True))
    return typed_cells(columns, BadRows(place, "index", np.arange(len(frame))), Path())


def read_json_lines(path: Path) -> Cells:
    text = read_text(path)
    check_nesting(path, text)
    columns: dict[str, list[Any]] = {}
    numbers: list[int] = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        record = parse_json(f"{path}, line {number},", line)
        if not isinstance(record, dict):
            raise DomiError(f"{path}, line {number}, is no JSON object of names and values")
        for key, value in record.items():
            column = columns.setdefault(key, [])
            column += [None] * (len(numbers) - len(column))
            column.append(value)
        numbers.append(number)
        if len(columns) > MAX_JSON_KEYS:
            raise DomiError(f"{path} has more than the {MAX_JSON_KEYS:,} different keys allowed")
        if len(columns) * len(numbers) > MAX_JSON_CELLS:
            raise DomiError(f"{path} has more than the {MAX_JSON_CELLS:,} cells allowed")
    if not columns:
        raise DomiError(f"{path} has no rows")
    padded = ((key, c + [None] * (len(numbers) - len(c))) for key, c in columns.items())
    return typed_cells(padded, BadRows(str(path), "line", np.array(numbers)), path.parent)


def typed_cells(columns: Iterable[tuple[Any, Any]], bad: BadRows, folder: Path) -> Cells:
    pairs = [pair for name, values in columns for pair in _columns(str(name).strip(), values, bad)]
    return Cells(named_columns(bad.place, pairs), bad, folder)


def _columns(name: str, given: Any, bad: BadRows) -> list[tuple[str, Column]]:
    try:
        values = given if isinstance(given, pa.ChunkedArray) else pa.array(given, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):  # mixed types
        return [(name, [_mixed_text(value) for value in given])]
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if isinstance(values, pa.ExtensionArray):  # pandas' periods and intervals
        return [(name, [_mixed_text(value) for value in given])]
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if _is_numeric(values.type):
        return [(name, _masked(values))]
    if pa.types.is_duration(values.type):
        days = values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D")
        return [(name, np.ma.masked_invalid(days))]
    if not pa.types.is_nested(values.type):
        return [(name, [as_text(cell) for cell in values.to_pylist()])]
    if hasattr(values.type, "value_type") and _is_numeric(values.type.value_type):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        length = np.bincount(lengths, minlength=2)[1:].argmax() + 1
        if (usual := lengths == length).any():
            for row in np.flatnonzero(~usual & (lengths > 0)):
                bad.add(
                    row, f"{quoted(name)} has not {length} numbers", counted(lengths[row], "number")
                )
            block = _masked(values.filter(usual).flatten()).reshape(usual.sum(), -1)
            vectors = np.ma.array(np.zeros((len(values), length), np.float32), mask=True)
            vectors[usual] = block
            return vector_columns(name, vectors)
    notices.warning("%s: left out the nested column %s", bad.place, quoted(name))
    return []


def _mixed_text(value: Any) -> str:
    return number_text(value) if isinstance(value, float) else as_text(value)


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _masked(values: pa.Array) -> np.ma.MaskedArray:
    if pa.types.is_decimal(values.type) or pa.types.is_float16(values.type):
        values = values.cast(pa.float64())
    gaps = values.is_null().to_numpy(zero_copy_only=False)
    return np.ma.array(values.fill_null(0).to_numpy(), mask=gaps)
