"""Rows of text as people lay them out, in a CSV or on a sheet: a title, a header, a total."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.progress import notices
from domi_jax.core.spellings import column_key
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.cells import Cells, Column, is_id_name, named_columns
from domi_jax.data.columns.numbers import looks_numeric

MAX_HEADER_ROW = 50
_TOTAL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt)\s*:?", re.IGNORECASE)
# Few enough that a row's list is freed before the garbage collector looks at it twice.
_ROWS_AT_ONCE = 256


class NoRowsError(DomiError):
    """A table has a header and nothing else."""


class Header(NamedTuple):
    """Orders candidates: the one with most expected names, then the widest, then the first."""

    expected_names: int
    width: int
    earliness: int

    @property
    def number(self) -> int:
        return -self.earliness


NO_HEADER = Header(0, 0, 0)


def find_header(rows: Iterable[list[str]], expected: Sequence[str]) -> Header:
    """A row with nothing but one expected name is a title, if a wider row names it too."""
    keys = set(map(column_key, expected))
    candidates = (
        Header(len(keys.intersection(map(column_key, row))), _filled_width(row), -number)
        for number, row in enumerate(islice(rows, 20 * MAX_HEADER_ROW), start=1)
    )
    best = max(islice(candidates, MAX_HEADER_ROW), default=NO_HEADER)
    late = (own for own in candidates if own.expected_names and own.width > 1)
    return best if best.expected_names else next(late, best)


def cells_below(
    place: str,
    rows: Iterator[list[str]],
    header_row: int,
    folder: Path,
    every_row: bool = False,
    quoted_rows: bool = False,
) -> Cells:
    """The table under row `header_row` of `rows`, whose cells are stripped.

    `every_row` keeps rows of empty cells, since each needs its prediction.
    """
    if header_row > MAX_HEADER_ROW:
        raise DomiError(
            f"{place} has its header in row {header_row}, and it must be within the first "
            f"{MAX_HEADER_ROW}; delete the rows above it"
        )
    header = next(islice(rows, header_row - 1, None))
    width = _filled_width(header)
    names = header[:width]
    # One column more than the header names, which is where R's row names push the last.
    columns: list[list[str]] = [[] for _ in range(width + 1)]
    numbers, widths, short, passed = [], [], [], []
    numbered = enumerate(rows, start=header_row + 1)
    while chunk := list(islice(numbered, _ROWS_AT_ONCE)):
        kept = []
        for number, row in chunk:
            filled = _filled_width(row)
            empty_cells = every_row and len(row) >= width
            if not (filled or empty_cells) or (filled == width and row[:width] == names):
                passed.append(number)
            else:
                numbers.append(number)
                widths.append(filled)
                if len(row) < width:
                    short.append(number)
                kept.append(row + [""] * (width + 1 - len(row)))
        for column, cells in zip(columns, zip(*kept, strict=False), strict=False):
            column.extend(cells)
    if not numbers:
        raise NoRowsError(f"{place} has no rows below its header")

    if every_row and (passed := [n for n in passed if n < numbers[-1] or width == 1]):
        notices.warning(  # or whoever pastes the predictions beside the table would shift them
            "%s: passed over %s (empty, or a repeat of the header), first row %d",
            *(place, counted(len(passed), "row"), passed[0]),
        )
    if len(header) == width and _has_row_names(names, columns[0], widths, quoted_rows):
        notices.info("%s: each row begins with a name that the header lacks, as R writes", place)
        names = ["", *names]
    bad = BadRows(place, "row", np.array(numbers))
    for at in np.flatnonzero(np.array(widths) > len(names)):
        bad.add(at, f"there are more cells than the header's {len(names)}", f"{widths[at]} cells")
    if short:
        notices.warning(
            "%s: cells are lacking at the end of %s, first of row %d; they count as empty",
            *(place, counted(len(short), "row"), short[0]),
        )
    pairs: list[tuple[str, Column]] = [
        (name or f"Unnamed: {index}", cells)
        for index, (name, cells) in enumerate(zip(names, columns, strict=False))
        if name or any(cells)
    ]
    return Cells(named_columns(place, pairs), bad, folder, padded=len(header) > width)


def without_total(table: Cells) -> Cells:
    """Drops a last row that begins with "Total", unless that is an ordinary value there."""
    columns = [column for column in table.columns.values() if isinstance(column, list)]
    first = next((column for column in columns if column[-1]), [""])
    if table.bad.unit != "row" or len(first) < 3 or not _TOTAL.fullmatch(first[-1]):
        return table
    if first.count(first[-1]) > 1:
        return table
    last = len(first) - 1
    notices.warning(
        "%s: left out %s, which begins with %s",
        table.place,
        table.bad.name(last),
        quoted(first[-1]),
    )
    return table.subset(np.arange(last))


def _filled_width(row: list[str]) -> int:
    width = len(row)
    while width and not row[width - 1]:
        width -= 1
    return width


def _has_row_names(names: list[str], first: list[str], widths: list[int], quoted: bool) -> bool:
    """R's are text, or whole numbers that are in quotes or count the rows."""
    if max(widths) != len(names) + 1 or not names[0] or is_id_name(names[0]):
        return False
    counting = first == [str(number + 1) for number in range(len(first))]
    if looks_numeric(first[:50]) and not (counting or (quoted and all(map(str.isdigit, first)))):
        return False
    return 2 * widths.count(len(names) + 1) > len(widths) and 1 < len(widths) == len(set(first))
