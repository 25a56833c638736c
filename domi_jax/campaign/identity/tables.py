"""Rows of a table, recorded and found again by their cells.

A label must never land on a wrong row. So where a candidate might be another row that only looks
like the recorded one, the search reports a doubt and does not guess.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from domi_jax.campaign.identity.candidates import candidates_despite_renumbering, compare_column
from domi_jax.campaign.identity.edits import ComparedTable
from domi_jax.campaign.identity.profile import SPELLING_MARGIN, TableProfile, order_digest
from domi_jax.campaign.identity.values import SourceTable, is_index_name, parse_cells
from domi_jax.data.columns.text import TextColumn


class Doubt(NamedTuple):
    """Why a recorded row cannot be identified, and the rows that it may be."""

    reason: str
    candidates: np.ndarray


class FoundRows(NamedTuple):
    """The outcome of a search. A position is the place of a row among the recorded ones.

    Attributes:
        rows: by position, the row of the data, or -1.
        doubts: for the positions whose row may still be there, but cannot be told from others.
        edited: the positions whose row was known by its ID, although cells differ.
    """

    rows: np.ndarray
    doubts: dict[int, Doubt]
    edited: Sequence[int] = ()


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
        return self._with_renamed_values()._search()

    def _with_renamed_values(self) -> Self:
        if not (renamed := self._compared.renamed_cells()):
            return self
        cells = {
            name: [renamed.get((name, position), cell) for position, cell in enumerate(column)]
            for name, column in self.cells.items()
        }
        return replace(self, cells=cells)

    def _search(self) -> FoundRows:
        profile, columns = self.profile, self._compared.columns
        ids = [name for name in profile.ids if name in columns]
        counters = [name for name in self._compared.counters if name in ids]
        # An ID that is no counter tells twins apart, whatever became of the counters.
        had_no_twin = (np.array(profile.margins) > 0) | (len(counters) < len(ids))
        candidates, kept = candidates_despite_renumbering(
            columns,
            counters,
            len(self.old_rows),
            len(self.table.rows),
            had_no_twin=had_no_twin,
            restarted=self._compared.restarted,
        )
        renumbered = set(counters) - set(kept)
        compared = {name: column for name, column in columns.items() if name not in renumbered}
        exact_ids = [name for name in ids if name in compared and not compared[name].blur.any()]
        self._check_lost_columns()
        if self._no_row_has_moved(candidates):
            return FoundRows(self.old_rows, {})
        blurs = np.max([np.zeros(len(candidates)), *(c.blur for c in compared.values())], axis=0)
        others = set(self.table.columns) - {self._spellings[name] for name in compared}

        rows, doubts = np.full(len(candidates), -1), dict[int, Doubt]()
        for position, options in enumerate(candidates):
            if exact_ids and len(options) == 1:
                rows[position] = options[0]
            elif len(options):
                rows[position], reason = self._choose(position, options, blurs[position], others)
                if reason:
                    doubts[position] = Doubt(reason, options)
        lost = [position for position, options in enumerate(candidates) if not len(options)]
        corrected = self._compared.corrected_rows(lost, renumbered)
        edited = {position: row for position, row in corrected.items() if row not in rows}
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
        """What each recorded column that is still there is called now."""
        find = self.table.cells.find
        return {name: now for name in self.profile.styles if (now := find(name)) is not None}

    @cached_property
    def _compared(self) -> ComparedTable:
        columns = {}
        for name, spelling in self._spellings.items():
            style = self.profile.styles[name]
            old = parse_cells(TextColumn(self.cells[name]), style)
            new = self.table.values(spelling, style)
            columns[name] = compare_column(old, style, new)
        return ComparedTable(self.table, self.profile, columns, self._spellings)

    def _check_lost_columns(self) -> None:
        """A column may be gone if an ID is left, or if the others tell as many rows apart."""
        compared, profile = self._compared, self.profile
        lost = [name for name in profile.styles if name not in (*self._spellings, *profile.ids)]
        codes = {name for name, without in profile.codes.items() if not without}
        has_id = any(
            name in (*profile.ids, *codes) for name in {*compared.ids} - {*compared.counters}
        )
        if lost and not has_id:
            has_same_rows = len(self.table.rows) == self.old_count
            if not (has_same_rows and compared.tell_rows_apart(compared.columns)):
                self.table.check_has_columns(lost)

    def _no_row_has_moved(self, candidates: list[np.ndarray]) -> bool:
        """If so, each row's place tells it from those that look like it."""
        if len(self.table.rows) < self.old_count:
            return False
        if not all(row in rows for row, rows in zip(self.old_rows, candidates, strict=True)):
            return False
        columns = self._compared.columns
        sturdy = [columns[name].new for name in self.profile.sturdy if name in columns]
        return order_digest(sturdy, self.old_count) == self.profile.order

    def _are_interchangeable(self, position: int, candidates: np.ndarray, others: set[str]) -> bool:
        """Whether twins have at most an index between them, and if so, none of them is gone."""
        if not (varying := others - self._constant_columns):
            return True
        all_are_there = self.profile.twins[position : position + 1] == [len(candidates)]
        return all_are_there and all(map(is_index_name, varying))

    @cached_property
    def _constant_columns(self) -> set[str]:
        new = set(self.table.columns) - set(self._spellings.values())
        return {name for name in new if len(set(self.table.texts(name))) == 1}

    def _choose(
        self, position: int, candidates: np.ndarray, blur: float, others: set[str]
    ) -> tuple[int, str]:
        """The row, or -1 and the reason for doubt. Even a lone candidate may be a lookalike.

        `others` are the columns that were not compared: new ones, and IDs that were renumbered.
        """
        margin = self.profile.margins[position]
        if blur and (margin <= blur or len(candidates) > 1):
            return -1, "the data has lost the digits or seconds that told it from other rows"
        if margin == 0 and not self._are_interchangeable(position, candidates, others):
            return -1, "it was just like other rows, and has moved since they came to differ"
        if margin == SPELLING_MARGIN:
            for name in set(self._spellings) - set(self.profile.ids):
                texts = np.array(self.table.texts(self._spellings[name], candidates), object)
                candidates = candidates[texts == self.cells[name][position]]
            if len(candidates) != 1:
                return -1, "the data has lost the spelling that told it from another row"
        contents = [name for name in self.table.columns if not is_index_name(name)]
        if len(candidates) > 1 and not self.table.are_equal(candidates, contents):
            return -1, "several rows have its cells"
        copy = self.profile.copies[position]  # the n-th of some equal rows stays the n-th
        return (int(candidates[copy]) if copy < len(candidates) else -1), ""
