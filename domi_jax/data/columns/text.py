"""`TextColumn`: a column of text that makes Python strings only of the cells that are asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domi_jax.core.arrow_buffers import (
    as_arrow,
    as_numpy,
    list_of,
    offsets_and_bytes,
    strings_of,
)
from domi_jax.core.names import Names

_SAMPLE_SIZE = 1000
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # all that `str.strip` strips


class TextColumn(Sequence[str]):
    """Cells of text, which never change. A rule about cells is asked once for each distinct one.

    Attributes:
        arrow: the cells as Arrow's strings, without nulls.
    """

    def __init__(self, cells: Iterable[str] | pa.Array) -> None:
        self.arrow = cells if isinstance(cells, pa.Array) else strings_of(cells)
        # Not `cached_property`, whose lock in Python 3.11 would let one column work at a time.
        self._encoded: pa.DictionaryArray | None = None
        self._distinct: list[str] | None = None
        self._list: list[str] | None = None

    @classmethod
    def of(cls, cells: Sequence[str]) -> "TextColumn":
        return cells if isinstance(cells, TextColumn) else cls(cells)

    @classmethod
    def stripped(cls, strings: pa.Array) -> "TextColumn":
        """Without the spaces around each cell, and with empty cells for nulls."""
        if strings.null_count:
            strings = pc.coalesce(strings, strings_of([""]).cast(strings.type)[0])
        column = cls(strings)
        return column if column.least_byte > ord(" ") else cls(pc.utf8_trim(strings, _WHITESPACE))

    def __len__(self) -> int:
        return len(self.arrow)

    @overload
    def __getitem__(self, key: int) -> str: ...
    @overload
    def __getitem__(self, key: slice) -> list[str]: ...
    def __getitem__(self, key: int | slice) -> str | list[str]:
        if self._list is None and len(self) <= _SAMPLE_SIZE:  # a sample would take all anyway
            self._list = list_of(self.arrow)
        if self._list is not None:
            return self._list[key]
        rows = range(len(self))[key]
        if isinstance(rows, int):
            return list_of(self.arrow.slice(rows, 1))[0]
        if rows.step == 1:
            return list_of(self.arrow.slice(rows.start, len(rows)))
        return list_of(self.take(np.arange(rows.start, rows.stop, rows.step)).arrow)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tolist())

    def tolist(self) -> list[str]:
        """The same list at each call. In a long column of repeats, equal cells share one string."""
        if self._list is None:
            is_plain = len(self) <= _SAMPLE_SIZE or self.mostly_differ
            self._list = list_of(self.arrow) if is_plain else self.names.array.tolist()
        return self._list

    def encode(self) -> pa.DictionaryArray:
        """Find the distinct cells, if that is not done yet. Other threads can work meanwhile."""
        if self._encoded is None:
            self._encoded = self.arrow.dictionary_encode()
        return self._encoded

    @property
    def distinct(self) -> list[str]:
        """In the order in which they first appear."""
        if self._distinct is None:
            self._distinct = list_of(self.encode().dictionary)
        return self._distinct

    @property
    def distinct_count(self) -> int:
        return len(self.encode().dictionary)

    def has_more_distinct_than(self, count: float) -> bool:
        """IDs differ in their last few bytes, which are counted much sooner than whole cells."""
        if self._encoded is None and len(self) > count:
            offsets, data = offsets_and_bytes(self.arrow)
            windows = np.ndarray(len(data) + 1, "<u8", np.pad(data, (8, 0)).data, strides=1)
            unused_bits = (64 - 8 * np.minimum(self.sizes, 8)).astype(np.uint64)
            ends = np.sort(windows[offsets[1:]] >> unused_bits)
            if 1 + np.count_nonzero(ends[1:] != ends[:-1]) > count:
                return True
        return self.distinct_count > count

    @property
    def mostly_differ(self) -> bool:
        """Whether most cells of a sample do."""
        sample = self[:: len(self) // _SAMPLE_SIZE + 1]
        return 2 * len(set(sample)) > len(sample)

    @property
    def codes(self) -> np.ndarray:
        """Each cell's position among the `distinct`."""
        return as_numpy(self.encode().indices)

    @property
    def first_rows(self) -> np.ndarray:
        """Where each of the `distinct` first appears."""
        return np.flatnonzero(np.diff(np.maximum.accumulate(self.codes), prepend=-1))

    @property
    def names(self) -> Names:
        return Names(np.array(self.distinct, object), self.codes)

    @property
    def sizes(self) -> np.ndarray:
        """Each cell's length in bytes."""
        return np.diff(offsets_and_bytes(self.arrow)[0])

    @property
    def ends_with_digit(self) -> np.ndarray:
        offsets, data = offsets_and_bytes(self.arrow)
        if not len(data):
            return np.zeros(len(self), bool)
        last_bytes = data.take(offsets[1:] - 1, mode="clip")
        return (last_bytes - np.uint8(ord("0")) < 10) & (offsets[1:] > offsets[:-1])

    @property
    def least_byte(self) -> int:
        """It is negative if some cell has more than ASCII."""
        return int(offsets_and_bytes(self.arrow)[1].view(np.int8).min(initial=127))

    def starts_with(self, prefix: str) -> np.ndarray:
        return as_numpy(pc.starts_with(self.arrow, prefix))

    def holds(self, character: str) -> bool:
        """Whether any cell has it."""
        return character.encode() in offsets_and_bytes(self.arrow)[1].tobytes()

    def matches(self, pattern: str) -> np.ndarray:
        """A mask of the cells that match as a whole. In RE2's syntax, a digit is only 0 to 9."""
        return as_numpy(pc.match_substring_regex(self.arrow, f"^(?:{pattern})$"))

    def is_in(self, cells: Iterable[str]) -> np.ndarray:
        return as_numpy(pc.is_in(self.arrow, strings_of(cells).cast(self.arrow.type)))

    def where(self, test: Callable[[str], object]) -> np.ndarray:
        """A mask of the cells that pass."""
        return np.array([bool(test(cell)) for cell in self.distinct], bool).take(self.codes)

    def mapped(self, change: Callable[[str], str]) -> "TextColumn":
        changed = list(map(change, self.distinct))
        return self if changed == self.distinct else TextColumn(changed).take(self.codes)

    def take(self, rows: np.ndarray) -> "TextColumn":
        """Those rows, given as indices or as a mask."""
        if rows.dtype != bool:
            return TextColumn(self.arrow.take(as_arrow(rows)))
        return self if rows.all() else TextColumn(self.arrow.filter(as_arrow(rows)))

    def emptied(self, mask: np.ndarray) -> "TextColumn":
        if not mask.any():
            return self
        empty = strings_of([""]).cast(self.arrow.type)[0]
        return TextColumn(pc.if_else(as_arrow(mask), empty, self.arrow))
