"""A Parquet file, or a folder of them as Spark, Dask and pandas write it, as one table."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows, short_message
from domi_jax.data.columns.arrow import arrow_cells
from domi_jax.data.columns.cells import MAX_UNPACKED_BYTES, Cells, as_integers
from domi_jax.data.tables.grid import NoRowsError

MAX_FILES = 10_000


def read_parquet(path: Path, parts: list[str] | None = None) -> Cells:
    """The file `path`, or the files `parts` of that folder."""
    try:
        table, partitions = _read_folder(path, parts) if parts else (_read_files([path])[0], [])
        if len(table) == 0:
            raise NoRowsError(f"{path} has no rows")
        bad = BadRows(str(path), "record", np.arange(1, len(table) + 1))
        cells = arrow_cells(table, bad, path.parent)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DomiError(f"cannot read {path} as Parquet: {short_message(error)}") from error
    cells.columns.update({name: as_integers(cells.text_column(name)) for name in partitions})
    return cells


def _read_folder(root: Path, parts: list[str]) -> tuple[pa.Table, list[str]]:
    """The rows of all files, and the columns that folders such as `site=north` stand for."""
    import pyarrow.dataset as ds  # slow to import

    if len(parts) > MAX_FILES:
        raise DomiError(f"{root} has more than the {MAX_FILES:,} Parquet files allowed")
    # In natural order: part-2 before part-10.
    parts = sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), part))
    tables = _read_files([root / part for part in parts], root)
    for part, table in zip(parts, tables, strict=True):
        if unshared := set(table.column_names) ^ set(tables[0].column_names):
            raise DomiError(
                f"{root}: {parts[0]} and {part} differ in the columns {listed(sorted(unshared))}"
            )
    folders = (folder for part in parts for folder in part.split("/")[:-1] if "=" in folder)
    folder_keys = dict.fromkeys(folder.partition("=")[0] for folder in folders)
    keys = [key for key in folder_keys if key not in tables[0].column_names]
    # As text, or 007 and 7 would become one domain.
    partitioning = ds.HivePartitioning(pa.schema([(key, pa.string()) for key in keys]))
    for index, part in enumerate(parts):
        values = ds.get_partition_keys(partitioning.parse(part)) if keys else {}
        for key in keys:
            column = pa.repeat(pa.scalar(values.get(key), pa.string()), len(tables[index]))
            tables[index] = tables[index].append_column(key, column)
    notices.info("%s: read as one table: %s", root, listed(parts, 3))
    return pa.concat_tables(tables, promote_options="permissive"), keys


def _read_files(files: list[Path], place: Path | None = None) -> list[pa.Table]:
    if sum(_unpacked_bytes(pq.read_metadata(file)) for file in files) > MAX_UNPACKED_BYTES:
        raise DomiError(
            f"{place or files[0]} unpacks to more than the {MAX_UNPACKED_BYTES:,} bytes allowed"
        )
    tables = []
    for path in files:
        with pq.ParquetFile(path) as file:
            tables.append(file.read())
    return tables


def _unpacked_bytes(metadata: pq.FileMetaData) -> int:
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    # Run-length encoding hides the true size from the byte counts, but not from the value counts.
    values = sum(g.column(index).num_values for g in groups for index in range(g.num_columns))
    return max(4 * values, sum(group.total_byte_size for group in groups))
