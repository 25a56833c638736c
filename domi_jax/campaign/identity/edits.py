"""The two edits through which a row is followed: a renamed value, and cells corrected beside an ID.

Each needs evidence that the row which is found was not another one before.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from domi_jax.campaign.identity.candidates import ColumnComparison, candidate_rows
from domi_jax.campaign.identity.profile import (
    SUM_MODULUS,
    TableProfile,
    neighbour_digests,
    row_hashes,
    running_numbers,
    sums_by_value,
    value_name,
)
from domi_jax.campaign.identity.values import ColumnValues, SourceTable, is_index_name
from domi_jax.core.spellings import grouped_by

Value = TypeVar("Value", bound=Hashable)

_NEARLY_ALL = 0.99


def new_name(
    fitting: Sequence[Collection[Value]], may_be_it: Callable[[Value], bool]
) -> Value | None:
    """What a value was renamed to, given for each of its rows the values of the rows that fit it.

    The name must fit most of those rows, and more of them than any other name does.
    """
    votes = Counter(value for values in fitting for value in values)
    ranked = [(count, value) for value, count in votes.most_common() if may_be_it(value)]
    if not ranked or 2 * ranked[0][0] <= len(fitting):
        return None
    return ranked[0][1] if len(ranked) == 1 or ranked[0][0] > ranked[1][0] else None


@dataclass(frozen=True, eq=False)
class ComparedTable:
    """Recorded rows beside the table of today. A position is a place among the recorded rows.

    Attributes:
        columns, spellings: for each recorded column that is still there, its comparison and its
            name of today.
    """

    table: SourceTable
    profile: TableProfile
    columns: Mapping[str, ColumnComparison]
    spellings: Mapping[str, str]
    _are_telling: dict[frozenset[str], bool] = field(default_factory=dict)

    @cached_property
    def ids(self) -> list[str]:
        """The columns that gave each row a number or a code of its own."""
        return [name for name in (*self.profile.ids, *self.profile.codes) if name in self.columns]

    @cached_property
    def counters(self) -> list[str]:
        """The `ids` that a new export may have assigned anew, the likeliest first."""
        counters = [
            name
            for name in self.ids
            if is_index_name(name)
            or name in self.profile.neighbours
            or self._running_numbers[name] is not None
        ]

        def is_in_order(name: str) -> bool:
            numbers = self._running_numbers[name]
            return numbers is not None and bool(np.all(np.diff(numbers) == 1))

        return sorted(counters, key=lambda name: (not is_in_order(name), not is_index_name(name)))

    @property
    def restarted(self) -> list[str]:
        """The `counters` that now run from 0 or 1 without a gap."""
        running = self._running_numbers.items()
        return [name for name, numbers in running if numbers is not None and numbers.min() <= 1]

    def candidates(self, names: Collection[str]) -> list[np.ndarray]:
        """By position, the rows that agree in those columns."""
        columns = [self.columns[name] for name in names]
        return candidate_rows(columns, len(self.profile.margins), len(self.table.rows))

    def tell_rows_apart(self, names: Collection[str]) -> bool:
        """Whether hardly any two rows agree in those columns, so that none does so by chance."""
        key = frozenset(names) - set(self.counters)
        if key not in self._are_telling:
            hashes = row_hashes((self.columns[name].new for name in key), len(self.table.rows))
            self._are_telling[key] = len(np.unique(hashes)) >= _NEARLY_ALL * len(hashes) > 1
        return self._are_telling[key]

    def renamed_cells(self) -> dict[tuple[str, int], str]:
        """By column and position, the text of today for each recorded value that was renamed.

        The new value has just the rows of the old one, or has gained just those. Or else it is new,
        the old one is gone, and the rows cannot fit by chance.
        """
        gone = {name: self._have_lost_their_value(name) for name in self._sums}
        if not (renamed := [name for name, mask in gone.items() if mask.any()]):
            return {}
        others = [name for name in self.columns if name not in (*renamed, *self.counters)]
        candidates, are_telling = self.candidates(others), self.tell_rows_apart(others)
        cells: dict[tuple[str, int], str] = {}
        for name in renamed:
            positions = np.flatnonzero(gone[name]).tolist()
            texts = self._new_texts(name, positions, candidates, are_telling)
            cells |= {(name, position): text for position, text in texts.items()}
        return cells

    def corrected_rows(self, lost: Sequence[int], renumbered: Collection[str]) -> dict[int, int]:
        """For the `lost` positions, the row that has kept their ID and half of their cells."""
        found: dict[int, set[int]] = {}
        for name in self.ids if lost else ():
            if name not in renumbered and not self.columns[name].blur.any():
                for position, row in self._rows_with_id(name, lost).items():
                    found.setdefault(position, set()).add(row)
        return {position: min(rows) for position, rows in found.items() if len(rows) == 1}

    def _have_lost_their_value(self, name: str) -> np.ndarray:
        """By position, whether the value is gone, or another one now has all of its rows."""
        then, now = self.profile.sums[name], self._sums[name]
        taken_over = {rows for value, rows in now.items() if rows != then.get(value)}
        codes, groups = np.unique(self.columns[name].old.exact_codes, return_inverse=True)
        values = map(value_name, codes.tolist())
        return np.array([value not in now or then.get(value) in taken_over for value in values])[
            groups
        ]

    def _new_texts(
        self, name: str, positions: list[int], candidates: list[np.ndarray], are_telling: bool
    ) -> dict[int, str]:
        old, new = self.columns[name].old.exact_codes, self.columns[name].new.exact_codes
        then, now = self.profile.sums[name], self._sums[name]

        def is_heir(value: str, code: int) -> bool:
            other = value_name(code)
            before, rows = then.get(other, 0), then.get(value)
            if rows == now[other] != before:
                return True
            has_gained = rows == (now[other] - before) % SUM_MODULUS
            return value not in now and (has_gained or (other not in then and are_telling))

        texts: dict[int, str] = {}
        for value, group in grouped_by(lambda at: value_name(int(old[at])), positions).items():
            fitting = [set(new[candidates[position]].tolist()) for position in group]
            if (code := new_name(fitting, partial(is_heir, value))) is not None:
                text = self.table.texts(self.spellings[name], np.flatnonzero(new == code)[:1])[0]
                texts |= dict.fromkeys(group, text)
        return texts

    def _rows_with_id(self, name: str, lost: Sequence[int]) -> dict[int, int]:
        """None at all if any row shows that this ID has gone to other rows."""
        others = [other for other in self.columns if other not in (name, *self.counters)]
        by_id, by_others, rows = self.candidates([name]), self.candidates(others), {}
        for position in lost:
            if len(by_id[position]) != 1 or position in self.profile.codes.get(name, ()):
                continue
            row = int(by_id[position][0])
            same = [other for other in others if self.columns[other].agrees(position, row)]
            is_elsewhere = len(np.setdiff1d(by_others[position], [row])) > 0
            if len(others) - len(same) > math.ceil(len(others) / 2):
                return {}
            if is_elsewhere and self.tell_rows_apart(others):
                return {}
            # Deleting a row and numbering the rest anew gives its number to its neighbour.
            if (
                name not in self.counters
                or self.tell_rows_apart(same)
                or self._has_its_neighbours(name, position, row)
            ):
                rows[position] = row
        return rows

    def _has_its_neighbours(self, name: str, position: int, row: int) -> bool:
        numbers, recorded = self._running_numbers[name], self.profile.neighbours.get(name)
        if is_index_name(name) or numbers is None or not (recorded and recorded[position]):
            return False
        return neighbour_digests(numbers, self._hashes, np.array([row])) == [recorded[position]]

    @cached_property
    def _contents(self) -> dict[str, ColumnValues]:
        return {name: c.new for name, c in self.columns.items() if name not in self.profile.ids}

    @cached_property
    def _sums(self) -> dict[str, dict[str, int]]:
        names = (name for name in self.profile.sums if name in self.columns)
        return sums_by_value(self._contents, [n for n in names if not self.columns[n].blur.any()])

    @cached_property
    def _hashes(self) -> np.ndarray:
        return row_hashes(self._contents.values(), len(self.table.rows))

    @cached_property
    def _running_numbers(self) -> dict[str, np.ndarray | None]:
        return {
            name: running_numbers(self.table, self.spellings[name], self.columns[name].new)
            for name in self.ids
        }
