"""Parquet files as tables."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows, one_line, quoted
from domi_jax.data.npz import MAX_UNPACKED_BYTES
from domi_jax.data.tables.columns import Cells, Column, as_text, named_columns, vector_columns


def read_parquet(path: Path) -> Cells:
    try:
        with pq.ParquetFile(path) as file:
            _check_size(path, file.metadata)
            table = file.read()
        pairs = [
            pair
            for name, column in zip(table.column_names, table.columns, strict=True)
            for pair in _columns(path, name.strip(), column.combine_chunks())
        ]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DomiError(f"cannot read {path} as Parquet: {one_line(error)}") from error
    bad = BadRows(str(path), "record", np.arange(1, len(table) + 1))
    return Cells(named_columns(str(path), pairs), bad, path.parent)


def _check_size(path: Path, metadata: pq.FileMetaData) -> None:
    if metadata.num_rows == 0:
        raise DomiError(f"{path} has no rows")
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    # Run-length encoding hides the true size from the byte counts, but not from the value counts.
    values = sum(g.column(index).num_values for g in groups for index in range(g.num_columns))
    if max(4 * values, sum(group.total_byte_size for group in groups)) > MAX_UNPACKED_BYTES:
        raise DomiError(f"{path} unpacks to more than the {MAX_UNPACKED_BYTES:,} bytes allowed")


def _columns(path: Path, name: str, values: pa.Array) -> list[tuple[str, Column]]:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if _is_numeric(values.type):
        return [(name, _masked(values))]
    if not pa.types.is_nested(values.type):
        return [(name, [as_text(cell) for cell in values.to_pylist()])]
    if hasattr(values.type, "value_type") and _is_numeric(values.type.value_type):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        usual = lengths == np.bincount(lengths, minlength=2)[1:].argmax() + 1
        if usual.any():
            block = _masked(values.filter(usual).flatten()).reshape(usual.sum(), -1)
            vectors = np.ma.array(np.zeros((len(values), block.shape[1]), np.float32), mask=True)
            vectors[usual] = block
            return vector_columns(name, vectors)
    notices.warning("%s: left out the nested column %s", path, quoted(name))
    return []


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _masked(values: pa.Array) -> np.ma.MaskedArray:
    if pa.types.is_decimal(values.type) or pa.types.is_float16(values.type):
        values = values.cast(pa.float64())
    gaps = values.is_null().to_numpy(zero_copy_only=False)
    return np.ma.array(values.fill_null(0).to_numpy(), mask=gaps)
