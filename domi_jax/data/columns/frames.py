"""Encodes a data frame that is given as the `x` of a `DomainData`.

`DomainData` calls this module, so nothing that it imports may import `DomainData`.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from domi_jax.core.arrays import RawTable, encode_array
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.rows import LazyRows
from domi_jax.core.types import Frame
from domi_jax.data.columns import matrix, parsing
from domi_jax.data.columns.arrow import frame_cells
from domi_jax.data.columns.cells import Cells
from domi_jax.data.columns.column_types import choose_columns
from domi_jax.data.columns.ticks import with_ticks_declared
from domi_jax.data.options import LoadOptions


def encode_frame(
    frame: Frame, missing_values: tuple[str, ...] | None, exact_names: bool
) -> tuple[np.ndarray | LazyRows, Encoding, RawTable]:
    """The user chose these columns as inputs, so none of the numeric ones is left out."""
    names = column_names(frame)
    has_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    kinds = {getattr(dtype, "kind", "O") for dtype in getattr(frame, "dtypes", ())}
    if not has_names and kinds <= set("biuf"):
        with suppress(DomiError):  # numbers without names are an array
            return encode_array(frame)
    table = frame_cells(frame, "x", with_index=False)
    table.warn_of_nested_columns()
    x, encoding, exact = encode_cells(
        with_ticks_declared(table, LoadOptions()), missing_values, exact_names
    )
    rows = np.arange(len(x))
    return x, encoding, RawTable(rows, exact, table.frame, rows)


def encode_cells(
    table: Cells, missing_values: tuple[str, ...] | None, exact_names: bool
) -> matrix.EncodedColumns:
    options = LoadOptions(missing_values=missing_values, exact_names=exact_names)
    table = table.with_declared_missing(options.missing_values)
    chosen = choose_columns(table, list(table.columns), options, keep_numbers=True)
    parsed, decimal = parsing.parse_training_columns(table, chosen, options)
    encoded = matrix.encode(table, parsed, all_rows(table), None, exact_names=exact_names)
    return encoded._replace(encoding=replace(encoded.encoding, decimal=decimal))


def column_names(frame: Frame) -> list[object]:
    """Of pandas, Polars or Arrow. In Arrow, `columns` are the arrays themselves."""
    return list(getattr(frame, "column_names", frame.columns))


def all_rows(table: Cells) -> np.ndarray:
    """The numbers of all rows. A bad one is an error: only `load` can leave rows out."""
    try:
        return table.bad.rows_to_keep(skip_bad=False)
    except DomiError as error:
        raise DomiError(f"{error}. These options are keywords of domi.load(frame)") from error
