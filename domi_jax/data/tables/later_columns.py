"""Columns that a table gained during a campaign. They may hold the labels so far."""

from collections.abc import Collection, Iterable

import numpy as np

from domi_jax.data.columns.cells import Cells
from domi_jax.data.columns.text import TextColumn


def varying_columns(table: Cells, names: Iterable[str]) -> list[str]:
    """Those of `names` whose cells are not all alike."""

    def varies(name: str) -> bool:
        if isinstance(cells := table.columns[name], TextColumn):
            return not cells.is_in(cells[:1]).all()
        return len(np.unique(np.ma.filled(cells.astype(float), np.nan))) > 1

    return list(filter(varies, names))


def later_columns(table: Cells, names: list[str], first: Collection[str]) -> dict[str, str]:
    """Those of `names` that have content now and are not among the `first`, with that reason."""
    known = set(map(table.find, first))
    later = varying_columns(table, (name for name in names if first and name not in known))
    return dict.fromkeys(later, "added or filled in since the campaign's first round")
