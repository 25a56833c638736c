"""A data frame as the inputs of a `DomainData`."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from domi_jax.core.arrays import RawTable, encode_array
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.rows import LazyRows
from domi_jax.data.columns import matrix, parsing
from domi_jax.data.columns.cells import Cells
from domi_jax.data.options import LoadOptions


def encode_frame(
    frame: Any, missing_values: Any, exact_names: bool
) -> tuple[np.ndarray | LazyRows, Encoding, RawTable]:
    from domi_jax.data.columns.arrow import frame_cells  # slow to import

    names = list(getattr(frame, "column_names", frame.columns))
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        kinds = {getattr(kind, "kind", "O") for kind in getattr(frame, "dtypes", ())}
        with suppress(DomiError):  # numbers without names are an array
            if kinds <= set("biuf"):
                return encode_array(frame)
    table = frame_cells(frame, "x", with_index=False)
    options = LoadOptions(missing_values=missing_values, exact_names=exact_names)
    x, encoding, exact = encode_all_columns(table, options)
    return x, encoding, RawTable(np.arange(len(x)), exact, table.frame, np.arange(len(x)))


def encode_all_columns(table: Cells, options: LoadOptions) -> matrix.Encoded:
    """The user chose these columns, so of the numeric ones none is left out."""
    table = table.with_declared_missing(options.missing_values)
    parsed, decimal = parsing.parse_training_columns(
        table, list(table.columns), options, keep_numbers=True
    )
    found = matrix.encode(table, parsed, all_rows(table), None, exact_names=options.exact_names)
    return found._replace(encoding=replace(found.encoding, decimal=decimal))


def all_rows(table: Cells) -> np.ndarray:
    try:
        return table.bad.rows_to_keep(skip_bad=False)
    except DomiError as error:
        raise DomiError(f"{error}. These options are keywords of domi.load(frame)") from error
