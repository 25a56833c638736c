"""The `DomainData` that users get: that of `core`, which also takes a data frame as its `x`."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from domi_jax.core import data as arrays
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.labels import tell_of_minus_one
from domi_jax.core.progress import without_notices
from domi_jax.core.rows import LazyRows
from domi_jax.data import version2
from domi_jax.data.options import LoadOptions
from domi_jax.data.tables import features, judging, values
from domi_jax.data.tables.columns import Cells


class DomainData(arrays.DomainData):
    __doc__ = arrays.DomainData.__doc__

    def __init__(self, x: Any, y: Any, domain: Any, task: str | None = None) -> None:
        super().__init__(x, y, domain, task)
        tell_of_minus_one(self.class_names, self.class_ids)

    def _encoded(self, given: Any) -> tuple[np.ndarray | LazyRows, Encoding]:
        if not is_frame(given):
            return super()._encoded(given)
        names = list(getattr(given, "column_names", given.columns))
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            kinds = {getattr(kind, "kind", "O") for kind in getattr(given, "dtypes", ())}
            with suppress(DomiError):  # numbers without names are an array
                if kinds <= set("biuf"):
                    return super()._encoded(given)
        (x, encoding, exact), frame = read_inputs(given)
        self.raw = arrays.Raw(np.arange(len(x)), exact, frame, np.arange(len(x)))
        return x, encoding

    def as_version2(self) -> tuple[arrays.DomainData, np.ndarray] | None:
        if self.raw.frame is None:
            return None
        frame, rows = self.raw.frame, self.raw.frame_rows[self.raw.rows]
        try:
            with without_notices():
                x, encoding, exact = version2.frame_inputs(frame) or read_inputs(frame, False)[0]
        except DomiError:
            return None
        old = self.with_inputs(x[rows], encoding)
        old.raw = arrays.Raw(rows, exact, frame, np.arange(len(x)))
        return old, np.arange(len(self))


def is_frame(value: Any) -> bool:
    """Whether it is a table of pandas, Polars or Arrow."""
    return hasattr(value, "columns") and len(getattr(value, "shape", ())) == 2


def all_rows(table: Cells) -> np.ndarray:
    try:
        return table.bad.settle(skip_bad=False)
    except DomiError as error:
        raise DomiError(f"{error}. These options are keywords of domi.load(frame)") from error


def read_inputs(frame: Any, keen: bool = True) -> tuple[features.Encoded, Any]:
    """The user chose these columns, so of the numeric ones none is left out."""
    from domi_jax.data.tables.typed import frame_cells  # slow to import

    table, options = frame_cells(frame, "x", with_index=False), LoadOptions()
    table = table if keen else version2.untyped(table)
    kinds = judging.choose_columns(table, list(table.columns), options, keep_numbers=True)
    parsed, decimal = values.read_new(table, kinds, options)
    found = features.encode(table, parsed, all_rows(table), None, keen)
    return found._replace(encoding=replace(found.encoding, decimal=decimal)), table.frame
