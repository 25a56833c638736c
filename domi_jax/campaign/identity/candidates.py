"""The rows of a table that agree with recorded rows, allowing for digits that were lost since."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.identity.values import ColumnStyle, ColumnValues
from domi_jax.core.row_hashes import combine_codes

_FLOAT_NOISE = 1e-14  # the share by which a fraction may change when a program rewrites it


class ColumnComparison(NamedTuple):
    """One column, as it was in the recorded rows (`old`) and as it is in all rows now (`new`).

    Attributes:
        low, high: per recorded row, the range that its number may lie in now.
        blur: per recorded row, how much precision it has lost, in units of `ColumnStyle.scaled`.
    """

    old: ColumnValues
    new: ColumnValues
    low: np.ndarray
    high: np.ndarray
    blur: np.ndarray

    @property
    def is_exact(self) -> bool:
        """Whether every number must be just what it was."""
        old = self.old.numbers
        return bool(np.all((self.low == old) & (self.high == old))) and not self.blur.any()

    @property
    def codes(self) -> tuple[np.ndarray, np.ndarray]:
        """Old and new hashes that must be equal. They leave out numbers that may have changed."""
        if self.is_exact:
            return self.old.exact_codes, self.new.exact_codes
        return self.old.text_codes, self.new.text_codes

    def agrees(self, recorded: int, row: int) -> bool:
        old_codes, new_codes = self.codes
        in_range = self.low[recorded] <= self.new.numbers[row] <= self.high[recorded]
        return bool(old_codes[recorded] == new_codes[row] and in_range)


def compare_column(
    old: ColumnValues, old_style: ColumnStyle, new: ColumnValues
) -> ColumnComparison:
    """Work out what rounding to the `new` column's precision may have made of each old number."""
    values, new_style = old.numbers, new.style
    before, after = old_style.resolution(values), new_style.resolution(values)
    lost = np.where((after > 1.5 * before) & old.is_number, after, 0.0)
    blur = np.abs(old_style.scaled(values + lost) - old_style.scaled(values))
    if old_style.kind == "number":
        noise = np.where((values % 1 != 0) | (lost > 0), _FLOAT_NOISE * np.abs(values), 0.0)
        tolerance = lost / 2 + noise
    elif new_style.step >= 60:  # seconds are cut off, not rounded
        values = np.where(lost > 0, values // new_style.step * new_style.step, values)
        tolerance = np.zeros(len(values))
    else:
        tolerance = lost
    return ColumnComparison(old, new, low=values - tolerance, high=values + tolerance, blur=blur)


def candidate_rows(
    columns: Sequence[ColumnComparison], recorded_count: int, row_count: int
) -> list[np.ndarray]:
    """For each recorded row, the sorted rows of the table that agree with it in every column.

    Rows are sorted by the hash of all that must be equal, and then by one inexact column, so that
    two binary searches leave few rows to compare.
    """
    codes = [column.codes for column in columns]
    old_codes = combine_codes((old for old, _ in codes), recorded_count)
    new_codes = combine_codes((new for _, new in codes), row_count)
    inexact = [column for column in columns if not column.is_exact]
    inexact.sort(key=lambda column: -len(np.unique(column.old.numbers)))
    order = np.lexsort([*(column.new.numbers for column in inexact[:1]), new_codes])
    starts = np.searchsorted(new_codes[order], old_codes, "left")
    stops = np.searchsorted(new_codes[order], old_codes, "right")
    if not inexact:
        return [order[start:stop] for start, stop in zip(starts, stops, strict=True)]
    numbers = np.stack([column.new.numbers for column in inexact], axis=1)
    lows = np.stack([column.low for column in inexact], axis=1)
    highs = np.stack([column.high for column in inexact], axis=1)
    sorted_numbers, candidates = numbers[order, 0], []
    for start, stop, low, high in zip(starts, stops, lows, highs, strict=True):
        first = start + sorted_numbers[start:stop].searchsorted(low[0], "left")
        last = start + sorted_numbers[start:stop].searchsorted(high[0], "right")
        rows = order[first:last]
        in_range = (numbers[rows] >= low) & (numbers[rows] <= high)
        candidates.append(np.sort(rows[in_range.all(axis=1)]))
    return candidates


def candidates_despite_renumbering(
    columns: Mapping[str, ColumnComparison],
    id_columns: Sequence[str],
    recorded_count: int,
    row_count: int,
    within: Sequence[np.ndarray] | None = None,
    had_no_twin: np.ndarray | None = None,
    restarted: Collection[str] = (),
) -> tuple[list[np.ndarray], list[str]]:
    """The `candidate_rows`, and those of the `id_columns` that could be trusted.

    An ID that counts up may be a patient's for good, or be assigned anew after sorting. An ID is
    taken to be renumbered, and is ignored, if that finds more rows whose old ID is still in use.
    `within` limits the candidates of each recorded row. Only a row that `had_no_twin` can show that
    all IDs were renumbered, since otherwise it may be its twin that is found. The `restarted`
    IDs count from 0 or 1 now, so a number may also have fallen out of use by renumbering.
    """

    def search(ignored: Sequence[str]) -> list[np.ndarray]:
        compared = [column for name, column in columns.items() if name not in ignored]
        candidates = candidate_rows(compared, recorded_count, row_count)
        return candidates if within is None else list(map(np.intersect1d, candidates, within))

    def has_any(candidates: list[np.ndarray]) -> np.ndarray:
        return np.array([len(rows) > 0 for rows in candidates], bool)

    best, renumbered = search(ignored=()), tuple[str, ...]()
    best_count = has_any(best).sum()
    if best_count < recorded_count and id_columns:
        id_in_use = {
            name: has_any(candidate_rows([columns[name]], recorded_count, row_count))
            | (name in restarted)
            for name in id_columns
        }
        for ignored in dict.fromkeys([*combinations(id_columns, 1), tuple(id_columns)]):
            candidates = search(ignored)
            ids_in_use = np.all([id_in_use[name] for name in ignored], axis=0)
            if had_no_twin is not None and len(ignored) == len(id_columns):
                ids_in_use &= had_no_twin
            count = np.sum(has_any(candidates) & (ids_in_use | has_any(best)))
            if count > best_count:
                best, renumbered, best_count = candidates, ignored, count
    return best, [name for name in id_columns if name not in renumbered]
