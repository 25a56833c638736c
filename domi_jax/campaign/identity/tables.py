"""Rows of a table, recorded and found again by their cells.

A label must never land on a wrong row. So where a candidate might be another row that only looks
like the recorded one, the search reports a doubt and does not guess.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from domi_jax.campaign.identity.candidates import (
    ColumnComparison,
    candidate_rows,
    candidates_despite_renumbering,
    compare_column,
)
from domi_jax.campaign.identity.values import ColumnStyle, ColumnValues, SourceTable, parse_cells
from domi_jax.core.row_hashes import combine_codes, hex_digest
from domi_jax.data.columns.cells import is_id_name

_MAX_MARGIN = 1e9  # of a row that is like no other
_SPELLING_MARGIN = 1e-12  # of a row that differs from another only in spelling, as 007 from 7
_MAX_MARGIN_COLUMNS = 6  # fewer columns understate a margin, which errs on the safe side


class TableProfile(NamedTuple):
    """What the whole table was like when some rows were recorded. The field names are stored.

    Attributes:
        ids: the columns that named or numbered its rows.
        sturdy: the other columns that had no digits or seconds to lose.
        order: a digest of those columns over all rows, which shows whether any row has moved.
        margins: per recorded row, the distance to the nearest other row, IDs aside, in units of
            `ColumnStyle.scaled`. It is 0 if there was an equal row.
        copies: per recorded row, how many equal rows stood above it.
    """

    styles: dict[str, ColumnStyle]
    ids: list[str]
    sturdy: list[str]
    order: str
    margins: list[float]
    copies: list[int]


class Doubt(NamedTuple):
    """Why a recorded row cannot be identified, and the rows that it may be."""

    reason: str
    candidates: np.ndarray


class FoundRows(NamedTuple):
    """The outcome of a search. A position is the place of a row among the recorded ones.

    Attributes:
        rows: by position, the row of the data, or -1.
        doubts: for the positions whose row may still be there, but cannot be told from others.
        edited: the positions whose row was known by its ID, although one cell differs.
    """

    rows: np.ndarray
    doubts: dict[int, Doubt]
    edited: Sequence[int] = ()


def profile_table(table: SourceTable, rows: np.ndarray) -> TableProfile:
    """The profile to store with those `rows`."""
    row_count = len(table.rows)
    columns = {name: table.values(name) for name in table.columns}
    ids = [name for name, values in columns.items() if _is_id(name, values)]
    contents = {name: values for name, values in columns.items() if name not in ids}
    sturdy = [name for name, values in contents.items() if values.survives_rounding]
    codes = combine_codes((values.exact_codes for values in contents.values()), row_count)
    margins, copies = _margins(list(contents.values()), rows, row_count), np.zeros(len(rows), int)
    for position in np.flatnonzero(margins < _SPELLING_MARGIN).tolist():
        equal_rows = np.flatnonzero(codes == codes[rows[position]])
        if len(equal_rows) > 1 and table.are_equal(equal_rows, list(contents)):
            margins[position], copies[position] = 0, equal_rows.searchsorted(rows[position])
        else:
            margins[position] = _SPELLING_MARGIN
    return TableProfile(
        styles={name: values.style for name, values in columns.items()},
        ids=ids,
        sturdy=sturdy,
        order=_order_digest([columns[name] for name in sturdy], row_count),
        margins=[float(f"{margin:.3g}") for margin in margins],
        copies=copies.tolist(),
    )


def _is_id(name: str, values: ColumnValues) -> bool:
    if len(values.codes) < 2 or len(np.unique(values.exact_codes)) < len(values.codes):
        return False
    counts_up = values.style.kind == "number" and np.all(np.diff(values.numbers) == 1)
    return is_id_name(name) or bool(counts_up)


def _order_digest(columns: list[ColumnValues], row_count: int) -> str:
    """Of the first `row_count` rows, so that rows which were appended since do not matter."""
    codes = combine_codes((values.exact_codes[:row_count] for values in columns), row_count)
    return hex_digest(codes.astype("<u8").tobytes())[:16]


def _margins(columns: list[ColumnValues], rows: np.ndarray, row_count: int) -> np.ndarray:
    """For each of `rows`, the largest difference in any column from its nearest other row."""
    # Rounding can never make rows equal that are in different groups.
    codes = (c.exact_codes if c.survives_rounding else c.text_codes for c in columns)
    _, groups = np.unique(combine_codes(codes, row_count), return_inverse=True)
    rivals = np.flatnonzero(np.isin(groups, groups[rows]))
    roundable = [column for column in columns if not column.survives_rounding]
    roundable.sort(key=lambda column: -len(np.unique(column.numbers[rivals[:1000]])))
    axes = [column.style.scaled(column.numbers) for column in roundable[:_MAX_MARGIN_COLUMNS]]
    points = np.stack([_MAX_MARGIN * groups, *axes], axis=1)
    distances, _ = KDTree(points[rivals]).query(points[rows], [2], p=np.inf)
    return np.minimum(distances[:, 0], _MAX_MARGIN)


@dataclass(frozen=True, eq=False)
class TableSearch:
    """The search in `table` for rows that had these `cells`, and were `old_rows` of `old_count`."""

    table: SourceTable
    cells: Mapping[str, list[str]]
    profile: TableProfile
    old_rows: np.ndarray
    old_count: int

    def run(self) -> FoundRows:
        if self._is_unchanged:
            return FoundRows(self.old_rows, {})
        ids = [name for name in self.profile.ids if name in self._comparisons]
        candidates, trusted_ids = candidates_despite_renumbering(
            self._comparisons, ids, len(self.old_rows), len(self.table.rows)
        )
        if self._no_row_has_moved(candidates):
            return FoundRows(self.old_rows, {})
        compared = {
            name: column
            for name, column in self._comparisons.items()
            if name in trusted_ids or name not in ids
        }
        exact_ids = [name for name in trusted_ids if not compared[name].blur.any()]
        blurs = np.max([np.zeros(len(candidates)), *(c.blur for c in compared.values())], axis=0)
        # A new column, or an ID that was renumbered, may tell rows apart that were equal.
        may_differ_now = not set(self.table.columns) <= {self._spellings[name] for name in compared}

        rows, doubts = np.full(len(candidates), -1), dict[int, Doubt]()
        for position, options in enumerate(candidates):
            if exact_ids and len(options) == 1:
                rows[position] = options[0]
            elif len(options):
                rows[position], reason = self._choose(
                    position, options, blurs[position], may_differ_now
                )
                if reason:
                    doubts[position] = Doubt(reason, options)
        edited = self._edited_rows(candidates, compared, exact_ids)
        rows[list(edited)] = list(edited.values())
        return FoundRows(rows, doubts, list(edited))

    @property
    def _is_unchanged(self) -> bool:
        table = self.table
        if len(table.rows) != self.old_count or set(table.columns) != set(self.cells):
            return False
        return all(table.texts(name, self.old_rows) == old for name, old in self.cells.items())

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """What each recorded column is called now. An ID may be gone, but no other column."""
        table, profile = self.table, self.profile
        table.check_has_columns([name for name in profile.styles if name not in profile.ids])
        return {name: now for name in profile.styles if (now := table.cells.find(name)) is not None}

    @cached_property
    def _comparisons(self) -> dict[str, ColumnComparison]:
        comparisons = {}
        for name, spelling in self._spellings.items():
            style = self.profile.styles[name]
            old, new = parse_cells(self.cells[name], style), self.table.values(spelling, style)
            comparisons[name] = compare_column(old, style, new)
        return comparisons

    def _no_row_has_moved(self, candidates: list[np.ndarray]) -> bool:
        """If so, each row's place tells it from those that look like it."""
        if len(self.table.rows) < self.old_count:
            return False
        if not all(row in rows for row, rows in zip(self.old_rows, candidates, strict=True)):
            return False
        sturdy = [self._comparisons[name].new for name in self.profile.sturdy]
        return _order_digest(sturdy, self.old_count) == self.profile.order

    def _choose(
        self, position: int, candidates: np.ndarray, blur: float, may_differ_now: bool
    ) -> tuple[int, str]:
        """The row, or -1 and the reason for doubt. Even a lone candidate may be a lookalike."""
        margin = self.profile.margins[position]
        if blur and (margin <= blur or len(candidates) > 1):
            return -1, "the data has lost the digits or seconds that told it from other rows"
        if margin == 0 and may_differ_now:
            return -1, "it was just like other rows, and has moved since they came to differ"
        if margin == _SPELLING_MARGIN:
            for name in set(self._spellings) - set(self.profile.ids):
                texts = np.array(self.table.texts(self._spellings[name], candidates), object)
                candidates = candidates[texts == self.cells[name][position]]
            if len(candidates) != 1:
                return -1, "the data has lost the spelling that told it from another row"
        if len(candidates) > 1 and not self.table.are_equal(candidates):
            return -1, "several rows have its cells"
        copy = self.profile.copies[position]  # the n-th of some equal rows stays the n-th
        return (int(candidates[copy]) if copy < len(candidates) else -1), ""

    def _edited_rows(
        self, candidates: list[np.ndarray], columns: Mapping[str, ColumnComparison], ids: list[str]
    ) -> dict[int, int]:
        """By position, the lost rows that have kept their ID and all cells but one."""
        lost = [position for position, rows in enumerate(candidates) if not len(rows)]
        if not (lost and ids) or len(columns) < len(ids) + 3:
            return {}
        id_columns = [columns[name] for name in ids]
        by_id = candidate_rows(id_columns, len(self.old_rows), len(self.table.rows))
        last_found = np.delete(self.old_rows, lost).max(initial=-1)
        edited = {}
        for position in lost:
            # Had the row been deleted and the IDs renumbered, no later row would have been found.
            if len(by_id[position]) == 1 and last_found > self.old_rows[position]:
                row = int(by_id[position][0])
                if sum(not column.agrees(position, row) for column in columns.values()) == 1:
                    edited[position] = row
        return edited
