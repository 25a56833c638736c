"""Rows of text as people lay them out, in a CSV or on a sheet: a title, a header, a total."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from domi_jax.core.arrow_buffers import as_arrow
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.progress import notices
from domi_jax.core.spellings import column_key
from domi_jax.core.threads import parallel_map
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.cells import Cells, Column, is_id_name, is_missing, named_columns
from domi_jax.data.columns.numbers import looks_numeric
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.tables.blocks import RowBlock, blocks_of_rows, filled_width

MAX_HEADER_ROW = 50
_TOTAL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt)\s*:?", re.IGNORECASE)
_TAG = re.compile(r'#[A-Za-z]\w*(\s*\+[A-Za-z]\w*)*|\{"ImportId":.*\}')
_DASHES_OR_BRACKETS = re.compile(r"[-–—]+|\[[^'\"]{1,20}\]|\(\D.{0,19}\)")
_UNIT = re.compile(r"(1/|[^\W\d]|[%‰°$€£]).{0,15}")
_ROWS_TO_JUDGE = 50


class NoRowsError(DomiError):
    """A table has a header and nothing else."""


class HeaderRow(NamedTuple):
    """A row that may be a table's header, with its count of expected names and of cells."""

    number: int
    expected_names: int
    width: int

    def rank(self) -> tuple[int, int, int]:
        """The best header has most expected names, then most cells, and then comes first."""
        return self.expected_names, self.width, -self.number


class Header(NamedTuple):
    """A table's header. It is `padded` if empty cells follow its `names`."""

    number: int
    names: list[str]
    padded: bool

    @property
    def column_count(self) -> int:
        """With a spare one: R writes a name before each row, and none for it in the header."""
        return len(self.names) + 1


def find_header(rows: Iterable[list[str]], expected: Sequence[str]) -> HeaderRow:
    """The best header among the first rows. Its width is 0 if they are all empty.

    If none of them has an expected name, a later row that has one is returned, so that the user
    can be told that the header lies too far down.
    """
    keys = set(map(column_key, expected))
    candidates = (
        HeaderRow(number, len(keys.intersection(map(column_key, row))), filled_width(row))
        for number, row in enumerate(islice(rows, 20 * MAX_HEADER_ROW), start=1)
    )
    best = max(islice(candidates, MAX_HEADER_ROW), key=HeaderRow.rank, default=HeaderRow(0, 0, 0))
    later = (row for row in candidates if row.expected_names and row.width > 1)
    return best if best.expected_names else next(later, best)


def cells_below(
    place: str, rows: Iterator[list[str]], header_row: int, folder: Path, every_row: bool = False
) -> Cells:
    """The table under row `header_row` of `rows`, whose cells are stripped."""
    header = read_header(place, rows, header_row)
    return table_of(place, header, blocks_of_rows(rows, header.column_count), folder, every_row)


def read_header(place: str, rows: Iterator[list[str]], number: int) -> Header:
    """Row `number`. The rows below it stay in `rows`."""
    if number > MAX_HEADER_ROW:
        raise DomiError(
            f"{place} has its header in row {number}, and it must be within the first "
            f"{MAX_HEADER_ROW}; delete the rows above it"
        )
    cells = next(islice(rows, number - 1, None))
    width = filled_width(cells)
    return Header(number, cells[:width], padded=len(cells) > width)


def table_of(
    place: str,
    header: Header,
    blocks: Iterable[RowBlock],
    folder: Path,
    every_row: bool = False,
    quoted_rows: bool = False,
) -> Cells:
    """The table of the rows below the `header`.

    Args:
        every_row: keep rows of empty cells, since each needs its prediction.
        quoted_rows: rows of the file begin with a quotation mark, as when R writes row names.
    """
    names, width = header.names, len(header.names)
    (columns, lengths, widths), is_kept = _rows_of_data(place, header, blocks, every_row)
    numbers = np.arange(len(is_kept)) + header.number + 1
    row_numbers, skipped = numbers[is_kept], numbers[~is_kept]
    if every_row and len(skipped := skipped[(skipped < row_numbers[-1]) | (width == 1)]):
        notices.warning(  # predictions pasted beside the table would be shifted by these rows
            f"{place}: passed over {counted(len(skipped), 'row')} (empty, or a repeat of the "
            f"header), first row {skipped[0]}"
        )
    if not header.padded and _has_row_names(names, columns[0], widths, quoted_rows):
        notices.info("%s: each row begins with a name that the header lacks, as R writes", place)
        names = ["", *names]
    bad = BadRows(place, "row", row_numbers)
    for at in np.flatnonzero(widths > len(names)):
        bad.add(at, f"there are more cells than the header's {len(names)}", f"{widths[at]} cells")
    if len(short := row_numbers[lengths < width]):
        notices.warning(
            f"{place}: cells are lacking at the end of {counted(len(short), 'row')}, first of row "
            f"{short[0]}; they count as empty"
        )
    pairs: list[tuple[str, Column]] = [
        (name or f"Unnamed: {index}", cells)
        for index, (name, cells) in enumerate(zip(names, columns, strict=False))
        if name or cells.sizes.any()
    ]
    return Cells(named_columns(place, pairs), bad, folder, padded=header.padded)


def _rows_of_data(
    place: str, header: Header, blocks: Iterable[RowBlock], every_row: bool
) -> tuple[RowBlock, np.ndarray]:
    """All rows but blank ones and repeats of the header, and a mask of those among all."""
    pieces: list[list[pa.Array]] = [[] for _ in range(header.column_count)]
    lengths, widths, masks = [], [], []
    for block in blocks:
        is_kept = (block.widths > 0) | (every_row & (block.lengths >= len(header.names)))
        is_kept[block.rows_equal_to(header.names)] = False
        kept = block if is_kept.all() else block.take(is_kept)
        for of_column, column in zip(pieces, kept.columns, strict=True):
            of_column.append(column.arrow)
        lengths.append(kept.lengths)
        widths.append(kept.widths)
        masks.append(is_kept)
    if not any(map(len, widths)):
        raise NoRowsError(f"{place} has no rows below its header")

    def joined(arrays: list[pa.Array]) -> TextColumn:
        whole = pa.concat_arrays(arrays)
        arrays.clear()  # so that the table is never held twice
        return TextColumn(whole)

    columns = list((parallel_map if len(masks) > 1 else map)(joined, pieces))
    pa.default_memory_pool().release_unused()
    return RowBlock(columns, np.concatenate(lengths), np.concatenate(widths)), np.concatenate(masks)


def without_margins(table: Cells) -> Cells:
    """Without the rows that hold no data: tags or units under the header, and a last total."""
    return _without_total(_without_tags(table))


def _without_tags(table: Cells) -> Cells:
    """Drops a row of units or of HXL tags, or the questions and import IDs of Qualtrics."""
    texts = [column for column in table.columns.values() if isinstance(column, TextColumn)]

    def holds_tags(row: int) -> bool:
        pairs = [pair for column in texts if (pair := column[row : row + 2])[0]]
        return len(pairs) > 1 and all(
            _TAG.fullmatch(cell) and not _TAG.fullmatch(below) for cell, below in pairs
        )

    rows = len(table.bad.origins)
    count = next((row + 1 for row in range(min(2, rows - 1)) if holds_tags(row)), 0)
    if not (count := count or int(rows > 2 and _begins_with_units(table))):
        return table
    names = " and ".join(map(table.bad.name, range(count)))
    notices.info("%s: passed over %s, with tags or units for the columns", table.place, names)
    rest = table.subset(np.arange(count, rows))
    frame: Any = table.frame  # pandas, Polars and Arrow all take a slice of rows
    return rest if frame is None else replace(rest, frame=frame[count:])


def _begins_with_units(table: Cells) -> bool:
    """Whether the first row has only dashes, brackets, and words such as kg above numbers."""
    top = table.subset(np.arange(min(len(table.bad.origins), _ROWS_TO_JUDGE)))
    is_unlike_the_rest = []
    for first, *others in (cells for cells in map(top.text, top.columns) if cells[0]):
        if not _DASHES_OR_BRACKETS.fullmatch(first):
            is_word = _UNIT.fullmatch(first) and not (is_missing(first) or looks_numeric([first]))
            if not (is_word and looks_numeric([cell for cell in others if not is_missing(cell)])):
                return False
        # Dashes that come again below stand for missing values.
        is_unlike_the_rest.append(not any(map(_DASHES_OR_BRACKETS.fullmatch, others)))
    return sum(is_unlike_the_rest) > 1


def _without_total(table: Cells) -> Cells:
    """Drops a last row that begins with "Total", unless that is an ordinary value there."""
    columns = [column for column in table.columns.values() if isinstance(column, TextColumn)]
    first = next((column for column in columns if column[-1]), TextColumn([""]))
    if table.bad.unit != "row" or len(first) < 3 or not _TOTAL.fullmatch(first[-1]):
        return table
    if first.is_in([first[-1]]).sum() > 1:
        return table
    last = len(first) - 1
    notices.warning(
        f"{table.place}: left out {table.bad.name(last)}, which begins with {quoted(first[-1])}"
    )
    return table.subset(np.arange(last))


def _has_row_names(names: list[str], first: TextColumn, widths: np.ndarray, quoted: bool) -> bool:
    """Whether `first` holds R's row names: distinct texts, or quoted or counting numbers."""
    if widths.max() != len(names) + 1 or not names[0] or is_id_name(names[0]):
        return False
    if looks_numeric(first[:50]):
        counting = first.arrow.equals(as_arrow(np.arange(len(first)) + 1).cast(first.arrow.type))
        if not (counting or (quoted and all(map(str.isdigit, first)))):
            return False
    is_usual = 2 * np.count_nonzero(widths == len(names) + 1) > len(widths)
    return bool(is_usual) and 1 < len(widths) == first.distinct_count
