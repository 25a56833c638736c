"""Rows of a table, known by their cells."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from domi_jax.campaign.identity.content_keys import table_of
from domi_jax.campaign.identity.search import (
    ColumnComparison,
    candidates,
    despite_renumbering,
    joined_codes,
)
from domi_jax.campaign.identity.values import (
    Style,
    Values,
    as_values,
    cells_at,
    ranges,
    read_column,
)
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed
from domi_jax.data.columns.cells import Cells, as_text, is_id_name

FAR = 1e9  # the margin of a row that is like no other
TINY = 1e-12  # and of one that differs from another only in its spelling
_MOST_AXES = 6  # fewer columns understate a margin, which errs on the safe side
DOMAIN = "its domain"  # the column that stands in for it, in a frame that came without


class TableProfile(NamedTuple):
    """What the table was like, beyond the cells of the rows that were written down.

    Attributes:
        ids: the columns that named or counted its rows.
        order: a digest of the sturdy columns of all rows, which shows that none has moved.
        margins: per row, how far off the nearest other one was, IDs aside, on the scale of
            `Style.position`. It is 0 if there was an equal one.
        copies: per row, how many equal ones stood above it.
    """

    styles: dict[str, Style]
    ids: list[str]
    sturdy: list[str]
    order: str
    margins: list[float]
    copies: list[int]


class Found(NamedTuple):
    """Per row that was sought, its row of the data, or -1.

    Attributes:
        doubts: for rows that cannot be told from others, why, and the rows that they may be.
        changed: the rows that were known by their ID, although one cell differs.
    """

    rows: np.ndarray
    doubts: dict[int, tuple[str, np.ndarray]]
    changed: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class SourceTable:
    """The cells of some data, without its labels. `rows` are the data's places among `cells`."""

    cells: Cells
    rows: np.ndarray
    names: list[str]
    date_order: str | None = None

    @classmethod
    def of(cls, data: DomainData, date_order: str | None = None) -> "SourceTable | None":
        if (found := table_of(data)) is None:
            return None
        cells, rows = found
        if data.provenance is None or cells is not data.provenance.table:
            domains = np.full(len(cells.bad.origins), "", object)
            domains[rows] = list(map(as_text, data.domain.tolist()))
            cells = replace(cells, columns={**cells.columns, DOMAIN: domains.tolist()})
        names = [name for name in cells.columns if name != data.encoding.label_column]
        return cls(cells, rows, names, date_order)

    def at(self, name: str, rows: np.ndarray) -> list[str]:
        return cells_at(self.cells, name, self.rows[rows])

    def values(self, name: str, known: Style | None = None) -> Values:
        return read_column(self.cells, name, self.rows, known, self.date_order)

    def are_equal(self, rows: np.ndarray) -> bool:
        return all(len(set(self.at(name, rows))) == 1 for name in self.names)


def layout_of(table: SourceTable, rows: np.ndarray) -> TableProfile:
    total = len(table.rows)
    columns = {name: table.values(name) for name in table.names}
    ids = [name for name, values in columns.items() if _is_id(name, values)]
    others = {name: values for name, values in columns.items() if name not in ids}
    sturdy = [name for name, values in others.items() if values.is_sturdy]
    equal = joined_codes((values.exact_codes for values in others.values()), total)
    margins, copies = _margins(others, rows, total), np.zeros(len(rows), int)
    for at in np.flatnonzero(margins < TINY).tolist():
        alike = np.flatnonzero(equal == equal[rows[at]])
        if len(alike) > 1 and all(len(set(table.at(name, alike))) == 1 for name in others):
            margins[at], copies[at] = 0, alike.searchsorted(rows[at])
        else:
            margins[at] = TINY
    styles = {name: values.style for name, values in columns.items()}
    order = _order([columns[name] for name in sturdy], total)
    return TableProfile(
        styles, ids, sturdy, order, [float(f"{m:.3g}") for m in margins], copies.tolist()
    )


def _is_id(name: str, values: Values) -> bool:
    if len(values.codes) < 2 or len(np.unique(values.exact_codes)) < len(values.codes):
        return False
    counts_up = values.style.kind == "number" and np.all(np.diff(values.numbers) == 1)
    return is_id_name(name) or bool(counts_up)


def _order(sturdy: list[Values], total: int) -> str:
    codes = joined_codes((values.exact_codes[:total] for values in sturdy), total)
    return hashlib.sha256(codes.astype("<u8").tobytes()).hexdigest()[:16]


def _margins(columns: dict[str, Values], rows: np.ndarray, total: int) -> np.ndarray:
    codes = (each.exact_codes if each.is_sturdy else each.text_codes for each in columns.values())
    groups = np.unique(joined_codes(codes, total), return_inverse=True)[1]
    near = np.flatnonzero(np.isin(groups, groups[rows]))
    frail = [each for each in columns.values() if not each.is_sturdy]
    frail.sort(key=lambda each: -len(np.unique(each.numbers[near[:1000]])))
    axes = [each.style.position(each.numbers) for each in frail[:_MOST_AXES]]
    points = np.stack([FAR * groups, *axes], axis=1)
    return np.minimum(KDTree(points[near]).query(points[rows], [2], p=np.inf)[0][:, 0], FAR)


@dataclass(frozen=True, eq=False)
class TableSearch:
    """For rows that had these `cells`, at these `places` among `total` rows of a table."""

    table: SourceTable
    cells: dict[str, list[str]]
    layout: TableProfile
    places: np.ndarray
    total: int

    def run(self) -> Found:
        if self._is_untouched:
            return Found(self.places, {})
        ids = [name for name in self.layout.ids if name in self._columns]
        found, heeded = despite_renumbering(self._columns, ids, *self._sizes)
        kept = {n: c for n, c in self._columns.items() if n in heeded or n not in ids}
        blurs = np.max([np.zeros(len(found)), *(column.blur for column in kept.values())], axis=0)
        by_id = any(not kept[name].blur.any() for name in heeded)
        # A new column may tell rows apart that were equal, and so may an ID that is lost.
        apart = not set(self.table.names) <= {self._names[name] for name in kept}
        in_place = self._is_in_order(found)
        rows, doubts = np.full(len(found), -1), dict[int, tuple[str, np.ndarray]]()
        for at, near in enumerate(found):
            if in_place:
                rows[at] = self.places[at]
            elif by_id and len(near) == 1:
                rows[at] = near[0]
            elif len(near):
                rows[at], why = self._one_of(at, near, blurs[at], apart)
                doubts |= {at: (why, near)} if why else {}
        changed = self._changed(found, kept, [n for n in heeded if not kept[n].blur.any()])
        rows[list(changed)] = list(changed.values())
        return Found(rows, doubts, list(changed))

    @property
    def _sizes(self) -> tuple[int, int]:
        return len(self.places), len(self.table.rows)

    @cached_property
    def _names(self) -> dict[str, str]:
        """The columns' spellings now. An ID may be gone, but no other column."""
        names = {name: self.table.cells.find(name) for name in self.layout.styles}
        if lacking := [n for n, now in names.items() if now is None and n not in self.layout.ids]:
            raise DomiError(
                f"{self.table.cells.place} has no column {listed(lacking)}, by which the campaign "
                "knows its rows; put it back"
            )
        return {name: now for name, now in names.items() if now is not None}

    @property
    def _is_untouched(self) -> bool:
        same = len(self.table.rows) == self.total and set(self.table.names) == set(self.cells)
        return same and all(self.table.at(n, self.places) == c for n, c in self.cells.items())

    @cached_property
    def _columns(self) -> dict[str, ColumnComparison]:
        columns = {}
        for name, spelling in self._names.items():
            then = self.layout.styles[name]
            old, new = as_values(self.cells[name], then), self.table.values(spelling, then)
            columns[name] = ColumnComparison(old, new, *ranges(old, then, new.style))
        return columns

    def _is_in_order(self, found: list[np.ndarray]) -> bool:
        """Whether no row has moved, so that its place tells it from those that look like it."""
        if len(self.table.rows) < self.total:
            return False
        sturdy = [self._columns[name].new for name in self.layout.sturdy]
        still_there = all(place in near for place, near in zip(self.places, found, strict=True))
        return still_there and _order(sturdy, self.total) == self.layout.order

    def _one_of(self, at: int, near: np.ndarray, blur: float, apart: bool) -> tuple[int, str]:
        """The row, or else -1 and why it cannot be told. A lone one may be a lookalike."""
        margin = self.layout.margins[at]
        if blur and (margin <= blur or len(near) > 1):
            return -1, "the data has lost the digits or seconds that told it from other rows"
        if margin == 0 and apart:
            return -1, "it was just like other rows, and has moved since they came to differ"
        if margin == TINY:  # such as 007 beside 7
            for name in set(self._names) - set(self.layout.ids):
                near = near[
                    np.array(self.table.at(self._names[name], near), object) == self.cells[name][at]
                ]
            if len(near) != 1:
                return -1, "the data has lost the spelling that told it from another row"
        if len(near) > 1 and not self.table.are_equal(near):
            return -1, "several rows have its cells"
        copy = self.layout.copies[at]
        return (int(near[copy]) if copy < len(near) else -1), ""

    def _changed(
        self, found: list[np.ndarray], columns: dict[str, ColumnComparison], ids: list[str]
    ) -> dict[int, int]:
        """Rows that have kept their ID, and all cells but one."""
        lost = [at for at, near in enumerate(found) if not len(near)]
        if not (lost and ids) or len(columns) < len(ids) + 3:
            return {}
        by_id = candidates([columns[name] for name in ids], *self._sizes)
        matched = [place for place, near in zip(self.places, found, strict=True) if len(near)]
        changed = {}
        for at in (at for at in lost if len(by_id[at]) == 1):
            row = int(by_id[at][0])
            # IDs that were dealt out anew after a deletion would have cost the later rows theirs.
            is_stable = max(matched, default=-1) > self.places[at]
            if is_stable and sum(not _agrees(c, at, row) for c in columns.values()) == 1:
                changed[at] = row
        return changed


def _agrees(column: ColumnComparison, at: int, row: int) -> bool:
    old, new = column.codes
    return bool(
        old[at] == new[row] and column.low[at] <= column.new.numbers[row] <= column.high[at]
    )
