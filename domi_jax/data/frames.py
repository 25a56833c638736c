"""The `DomainData` that users get: that of `core`, which also takes a data frame as its `x`."""

from dataclasses import replace
from typing import Any

import numpy as np

from domi_jax.core import data as arrays
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.core.rows import LazyRows
from domi_jax.data.options import LoadOptions
from domi_jax.data.tables import features, judging, values
from domi_jax.data.tables.columns import Cells


class DomainData(arrays.DomainData):
    __doc__ = arrays.DomainData.__doc__

    def _encoded(self, given: Any) -> tuple[np.ndarray | LazyRows, Encoding]:
        if not is_frame(given):
            return super()._encoded(given)
        # NumPy would turn dates into nanoseconds.
        if any(getattr(kind, "kind", "") in ("m", "M") for kind in getattr(given, "dtypes", ())):
            return _read_as_a_table(given)
        try:
            x, encoding = super()._encoded(given)
        except DomiError:
            return _read_as_a_table(given)
        names = list(getattr(given, "column_names", given.columns))
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            return x, encoding
        columns = tuple(InputColumn(name.strip()) for name in names)
        return x, replace(encoding, columns=columns).fitted(x, np.arange(len(x)))


def is_frame(value: Any) -> bool:
    """Whether it is a table of pandas, Polars or Arrow."""
    return hasattr(value, "columns") and len(getattr(value, "shape", ())) == 2


def all_rows(table: Cells) -> np.ndarray:
    try:
        return table.bad.settle(skip_bad=False)
    except DomiError as error:
        raise DomiError(f"{error}. These options are keywords of domi.load(frame)") from error


def _read_as_a_table(frame: Any) -> tuple[np.ndarray, Encoding]:
    """The user chose these columns, so of the numeric ones none is left out."""
    from domi_jax.data.tables.typed import frame_cells  # slow to import

    table, options = frame_cells(frame, "x", with_index=False), LoadOptions()
    kinds = judging.choose_columns(table, list(table.columns), options, keep_numbers=True)
    parsed, decimal = values.read_new(table, kinds, options)
    x, encoding = features.encode(table, parsed, all_rows(table), None)
    return x, replace(encoding, decimal=decimal)
