"""A data frame as the inputs of a `DomainData`."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from domi_jax.core.data import Raw, as_inputs
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.rows import LazyRows, encoding_of
from domi_jax.data.options import LoadOptions
from domi_jax.data.tables import features, judging, values
from domi_jax.data.tables.columns import Cells


def encode_frame(frame: Any) -> tuple[np.ndarray | LazyRows, Encoding, Raw]:
    from domi_jax.data.tables.typed import frame_cells  # slow to import

    names = list(getattr(frame, "column_names", frame.columns))
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        kinds = {getattr(kind, "kind", "O") for kind in getattr(frame, "dtypes", ())}
        with suppress(DomiError):  # numbers without names are an array
            if kinds <= set("biuf"):
                array = as_inputs(frame)
                return array, encoding_of(array), Raw(np.empty(0, int))
    table = frame_cells(frame, "x", with_index=False)
    x, encoding, exact = encode_all_columns(table)
    return x, encoding, Raw(np.arange(len(x)), exact, table.frame, np.arange(len(x)))


def encode_all_columns(table: Cells, fit: features.Fit = features.fit_column) -> features.Encoded:
    """The user chose these columns, so of the numeric ones none is left out."""
    options = LoadOptions()
    kinds = judging.choose_columns(table, list(table.columns), options, keep_numbers=True)
    parsed, decimal = values.read_new(table, kinds, options)
    found = features.encode(table, parsed, all_rows(table), None, fit)
    return found._replace(encoding=replace(found.encoding, decimal=decimal))


def all_rows(table: Cells) -> np.ndarray:
    try:
        return table.bad.settle(skip_bad=False)
    except DomiError as error:
        raise DomiError(f"{error}. These options are keywords of domi.load(frame)") from error
