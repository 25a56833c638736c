"""The rows of a table that may be those whose cells were written down earlier."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.identity.values import Values
from domi_jax.core.row_hashes import mixed


class ColumnComparison(NamedTuple):
    """One column, in the rows that are sought and in all rows of the table.

    Attributes:
        low, high: per sought row, the range that its number may have now.
        blur: per sought row, how much detail that has lost, on the scale of `Style.position`.
    """

    old: Values
    new: Values
    low: np.ndarray
    high: np.ndarray
    blur: np.ndarray

    @property
    def is_exact(self) -> bool:
        return bool(np.all((self.low == self.old.numbers) & (self.high == self.old.numbers)))

    @property
    def codes(self) -> tuple[np.ndarray, np.ndarray]:
        """Old and new. They must be equal."""
        if self.is_exact and not self.blur.any():
            return self.old.exact_codes, self.new.exact_codes
        return self.old.text_codes, self.new.text_codes


def joined_codes(columns: Iterable[np.ndarray], count: int) -> np.ndarray:
    codes = np.zeros(count, np.uint64)
    for column in columns:
        codes = mixed(codes ^ column)
    return codes


def candidates(columns: Sequence[ColumnComparison], sought: int, total: int) -> list[np.ndarray]:
    """For each sought row, those of the table that agree with it in every column, sorted."""
    codes = [column.codes for column in columns]
    old = joined_codes((pair[0] for pair in codes), sought)
    new = joined_codes((pair[1] for pair in codes), total)
    loose = [column for column in columns if not column.is_exact or column.blur.any()]
    loose.sort(key=lambda column: -len(np.unique(column.old.numbers)))
    order = np.lexsort((loose[0].new.numbers, new)) if loose else np.argsort(new, kind="stable")
    starts, stops = (np.searchsorted(new[order], old, side) for side in ("left", "right"))
    if not loose:
        return [order[start:stop] for start, stop in zip(starts, stops, strict=True)]
    numbers = np.stack([column.new.numbers for column in loose], axis=1)
    low, high = (np.stack(ends, axis=1) for ends in zip(*(c[2:4] for c in loose), strict=True))
    first, found = numbers[order, 0], []
    for row, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        alike = first[start:stop]
        ends = alike.searchsorted(low[row, 0], "left"), alike.searchsorted(high[row, 0], "right")
        near = order[start + ends[0] : start + ends[1]]
        fits = (numbers[near] >= low[row]) & (numbers[near] <= high[row])
        found.append(np.sort(near[fits.all(axis=1)]))
    return found


def despite_renumbering(
    columns: Mapping[str, ColumnComparison],
    ids: Sequence[str],
    sought: int,
    total: int,
    within: Sequence[np.ndarray] | None = None,
) -> tuple[list[np.ndarray], list[str]]:
    """The `candidates`, and those of the columns `ids` that were heeded.

    An ID that counts up may be a patient's for good, or be dealt out anew after sorting. The
    latter shows in rows whose other cells are found under another ID, while theirs is still in use.
    `within` limits each row's candidates.
    """

    def search(without: Sequence[str]) -> list[np.ndarray]:
        heeded = [column for name, column in columns.items() if name not in without]
        found = candidates(heeded, sought, total)
        return found if within is None else list(map(np.intersect1d, found, within))

    best, dropped = search(()), tuple[str, ...]()
    most = sum(len(rows) > 0 for rows in best)
    if most < sought:
        in_use = {n: np.array(list(map(len, candidates([columns[n]], sought, total)))) for n in ids}
        for without in dict.fromkeys([*combinations(ids, 1), tuple(ids)]) if ids else ():
            found = search(without)
            moved = np.all([in_use[name] for name in without], axis=0)
            count = sum(
                len(rows) > 0 and bool(is_moved or len(before))
                for rows, is_moved, before in zip(found, moved, best, strict=True)
            )
            if count > most:
                best, dropped, most = found, without, count
    return best, [name for name in ids if name not in dropped]
