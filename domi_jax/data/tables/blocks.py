"""`RowBlock`: some rows of a CSV or of a sheet, held by columns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from domi_jax.core.arrow_buffers import strings_from
from domi_jax.data.columns.text import TextColumn

_ROWS_AT_ONCE = 2048


class RowBlock(NamedTuple):
    """Consecutive rows.

    Attributes:
        columns: the first few, stripped. A row that is too short for one has an empty cell there.
        lengths: how many cells each row has.
        widths: how many it has up to its last filled one.
    """

    columns: list[TextColumn]
    lengths: np.ndarray
    widths: np.ndarray

    @classmethod
    def of_columns(cls, columns: list[TextColumn], lengths: np.ndarray, count: int) -> "RowBlock":
        """With `count` of them, from all columns of the rows."""
        rows = len(lengths)
        widths = np.zeros(rows, np.int32)
        for width in range(len(columns), 0, -1):
            widths[(widths == 0) & (columns[width - 1].sizes > 0)] = width
            if widths.all():
                break
        empty = TextColumn(strings_from(np.zeros(rows + 1, np.int32), b""))
        kept = columns[:count] + [empty] * (count - len(columns))
        return cls(kept, lengths, widths)

    def rows_equal_to(self, cells: Sequence[str]) -> np.ndarray:
        rows = np.flatnonzero(self.widths == len(cells))
        for column, cell in zip(self.columns, cells, strict=False):
            rows = rows[column.sizes[rows] == len(cell.encode(errors="surrogatepass"))]
            if not len(rows):
                break
            rows = rows[column.take(rows).is_in([cell])]
        return rows

    def take(self, mask: np.ndarray) -> "RowBlock":
        columns = [column.take(mask) for column in self.columns]
        return RowBlock(columns, self.lengths[mask], self.widths[mask])


def blocks_of_rows(rows: Iterable[list[str]], count: int) -> Iterator[RowBlock]:
    """With `count` columns each, from rows of stripped cells."""
    remaining = iter(rows)
    while some := list(islice(remaining, _ROWS_AT_ONCE)):
        padded = (row[:count] + [""] * (count - len(row)) for row in some)
        yield RowBlock(
            columns=list(map(TextColumn, zip(*padded, strict=True))),
            lengths=np.array(list(map(len, some)), np.int32),
            widths=np.array(list(map(filled_width, some)), np.int32),
        )


def filled_width(row: list[str]) -> int:
    """Up to its last filled cell."""
    width = len(row)
    while width and not row[width - 1]:
        width -= 1
    return width
