"""How tables were read for selections and models of format version 2.

Then only numbers kept their type. Everything else became text, and was judged as in a CSV.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData, as_inputs
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.data.tables.columns import Cells, Column, Typed
from domi_jax.data.tables.features import Encoded

_TEXT_THEN = re.compile(r"-?\d+ days?,? .*|\d{4,}:\d\d:\d\d.*")  # durations, and EXIF's dates


def untyped(table: Cells) -> Cells:
    columns: dict[str, Column] = {}
    types = {}
    for name, column in table.columns.items():
        source = table.typed(name).source
        kind = "" if source is None else str(source.type)
        if "tensor" in kind:
            continue
        if kind.startswith("decimal"):
            column = source.cast("double").to_numpy(zero_copy_only=False)
        elif "binary" in kind:
            column = [(cell or b"").decode(errors="replace").strip() for cell in source.to_pylist()]
        elif kind.startswith(("date", "time", "bool")):
            column = table.text(name)
        if isinstance(column, list):
            sample = table.sample(name)
            if 2 * sum(bool(_TEXT_THEN.fullmatch(cell)) for cell in sample) > len(sample):
                types[name] = Typed("category")
        columns[name] = (
            column if isinstance(column, list) else np.ma.masked_where(column != column, column)
        )
    return replace(table, columns=columns, types=types)


def frame_inputs(frame: Any) -> Encoded | None:
    """`DomainData` took a frame as an array, if NumPy could make numbers of it."""
    if any(getattr(kind, "kind", "") in ("m", "M") for kind in getattr(frame, "dtypes", ())):
        return None
    try:
        x = np.asarray(as_inputs(frame))
    except DomiError:
        return None
    columns = tuple(
        InputColumn(str(name).strip()) for name in getattr(frame, "column_names", frame.columns)
    )
    return Encoded(x, Encoding("vectors", x.shape[1:], columns), {})


def for_model(data: DomainData, trained: Encoding) -> DomainData:
    """`data` as it was read then, if it now has columns of other kinds than the model knows."""
    now, then = (
        [(c.name, c.kind, c.duration) for c in e.columns] for e in (data.encoding, trained)
    )
    old, rows = (now != then and data.as_version2()) or (None, np.empty(0))
    if old is None or not np.array_equal(rows, np.arange(len(data))):
        return data
    again = data.with_inputs(old.x, old.encoding)
    again.raw = old.raw
    return again
