"""`Names`: a value for each of many rows, held so that work is done once for each distinct one."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

_SLOT_BITS = 16
_FEW_ROWS = 1000  # so few are sorted sooner than hashed


@dataclass(frozen=True, eq=False)
class Names:
    """Labels, domains or categories: row i has `values[ids[i]]`.

    Every value belongs to some row. A value may stand twice.
    """

    values: np.ndarray
    ids: np.ndarray

    @classmethod
    def of(cls, names: "np.ndarray | Self") -> Self:
        """Measured numbers, and objects of mixed types such as 1 and True, stay one to a row."""
        if not isinstance(names, np.ndarray):
            return names
        if names.dtype.kind in "biuU":
            return cls(*distinct_and_ids(names))
        if names.dtype == object and set(map(type, cells := names.tolist())) <= {str, type(None)}:
            id_of = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
            ids = np.fromiter(map(id_of.__getitem__, cells), np.int32, len(cells))
            return cls(np.array(list(id_of), object), ids)
        return cls(names, np.arange(len(names)))

    @classmethod
    def repeated(cls, name: str | float, rows: int) -> Self:
        return cls(np.array([name]), np.zeros(rows, np.int32))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def array(self) -> np.ndarray:
        """Each row's value."""
        return self.values.take(self.ids)

    def counts(self) -> Counter[object]:
        """For each value, how many rows have it."""
        counts: Counter[object] = Counter()
        for value, rows in zip(self.values.tolist(), np.bincount(self.ids).tolist(), strict=True):
            counts[value] += rows
        return counts

    def word_counts(self) -> Counter[str]:
        """The `counts` of the values that are text and not empty."""
        return Counter({v: rows for v, rows in self.counts().items() if v and isinstance(v, str)})

    def subset(self, rows: np.ndarray | slice) -> Self:
        ids, used = self.ids[rows], np.zeros(len(self.values), bool)
        used[ids] = True
        return type(self)(self.values[used], ids if used.all() else (used.cumsum() - 1)[ids])

    def replaced(self, mask: np.ndarray, value: str | None) -> Self:
        """With `value` in the rows of `mask`."""
        if not mask.any():
            return self
        values = np.append(self.values.astype(object), np.array([value], object))
        return type(self)(values, np.where(mask, len(self.values), self.ids)).subset(slice(None))


def distinct_and_ids(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(values, return_inverse=True)`, but most repeats are found without sorting."""
    if len(values) < _FEW_ROWS or values.dtype == object or not values.itemsize:
        return np.unique(values, return_inverse=True)
    word = np.uint8 if values.itemsize % 4 else np.uint32
    words: np.ndarray = np.ascontiguousarray(values).view(word).reshape(len(values), -1)
    factors = np.cumprod(np.full(words.shape[1], 0x9E3779B1, np.uint32), dtype=np.uint32)
    slots = ((words @ factors) >> (32 - _SLOT_BITS)).astype(np.intp)
    # One row stands for each slot of a hash table. Only rows that differ from theirs are sorted.
    row_in_slot, rows = np.zeros(2**_SLOT_BITS, np.intp), np.arange(len(values))
    row_in_slot[slots] = rows
    twins = row_in_slot[slots]
    twins = np.where(values == values.take(twins), twins, rows)
    originals, ids = np.flatnonzero(twins == rows), np.empty(len(values), np.intp)
    distinct, ids[originals] = np.unique(values[originals], return_inverse=True)
    return distinct, ids[twins]
