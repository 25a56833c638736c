"""From encoded data back to typed columns, for another encoding or for a user's estimator."""

from collections.abc import Collection
from dataclasses import replace
from importlib.util import find_spec
from itertools import compress
from pathlib import Path

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.types import Frame
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns import matrix, parsing
from domi_jax.data.columns.cells import Cells, Column, DeclaredType
from domi_jax.data.columns.text import TextColumn

_UNSEEN = "(unseen)"


def decode(data: DomainData, place: str, names: Collection[str] | None = None) -> Cells:
    """The typed table that `data` was encoded from, or its columns `names`."""
    columns: dict[str, Column] = {}
    x, types = data.column_values, {}
    for column, span in data.encoding.places():
        parts, name = x[:, span], column.name
        if names is not None and name not in names:
            continue
        types[name] = DeclaredType(column.kind, unit=column.unit)
        if column.ticked:
            columns[name] = TextColumn(
                ",".join(compress(column.categories, r)) for r in parts.tolist()
            )
        elif column.kind == "category":
            positions = np.where(parts.any(axis=1), parts.argmax(axis=1), column.width)
            columns[name] = TextColumn([*column.categories, _UNSEEN]).take(positions)
        elif name in data.raw.exact:
            columns[name] = data.raw.exact[name][data.raw.rows]
        else:
            values = parts[:, 0] + np.float64(column.offset) if column.offset else parts[:, 0]
            if column.kind != "number":  # the rows came encoded, so get the date from its trend
                values = column.span[0] + values * np.ptp(column.span)
            columns[name] = np.where(x[:, span.stop], np.nan, values) if column.flagged else values
    return Cells(columns, BadRows(place, "index", np.arange(len(x))), Path(), types=types)


def refitted(data: DomainData) -> DomainData:
    """`data` with categories, spans of dates and fill values that come from its own rows alone."""
    if all(c.kind == "number" and not (c.flagged or c.offset) for c in data.encoding.columns):
        return data.filled_from(slice(None))
    table, parsed = decode(data, "the training rows"), []
    for column in data.encoding.columns:
        is_category = column.kind == "category"
        values = None if is_category else parsing.column_numbers(table, column.name, None).values
        unfitted = replace(column, flagged=False, fill=(), offset=0.0)
        parsed.append(parsing.ParsedColumn(column.name, unfitted, values))
    # The spellings of the categories were settled when the data was read, and must stay.
    x, encoding, _ = matrix.encode(table, parsed, np.arange(len(data)), None, exact_names=True)
    return data.with_columns(x, replace(data.encoding, columns=encoding.columns))


def frame_of(data: DomainData, rows: np.ndarray | None = None) -> Frame | None:
    """Those rows of the user's own frame, or of a file's columns as read. None for arrays."""
    data = data if rows is None else data.subset(rows)
    raw = data.raw
    if raw.frame is not None:
        rows = raw.frame_rows[raw.rows]
        return raw.frame.take(rows) if hasattr(raw.frame, "take") else raw.frame[rows]
    if not data.encoding.columns or data.encoding.embedding or not find_spec("pandas"):
        return None
    import pandas as pd

    table = decode(data, "the data")
    for name in (column.name for column in data.encoding.columns if column.kind == "date"):
        table.columns[name] = (np.array(table.columns[name]) * 86400e3).round().astype("M8[ms]")
    columns = table.columns.items()
    return pd.DataFrame({n: c.tolist() if isinstance(c, TextColumn) else c for n, c in columns})
