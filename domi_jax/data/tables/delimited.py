"""CSV and TSV as people save them: any usual delimiter, with or without a title.

Arrow reads a file in pieces, on all cores. But it passes over misplaced quotation marks in silence.
So Python's `csv` module reads the rows down to the header and any piece that has such a mark, and
it words the errors.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from domi_jax.core.arrow_buffers import as_numpy
from domi_jax.core.errors import DomiError
from domi_jax.core.threads import global_settings_lock, parallel_map
from domi_jax.data.columns.cells import Cells
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.tables.blocks import RowBlock, blocks_of_rows
from domi_jax.data.tables.grid import MAX_HEADER_ROW, Header, find_header, read_header, table_of
from domi_jax.data.tables.text_files import read_utf8

MAX_CELL_LENGTH = 2**24
_DELIMITERS = ",;\t|"
_HEAD_BYTES = 2**21
_PIECE_BYTES_PER_COLUMN = 2**17
_MAX_PIECE_BYTES = 2**26
_MAX_PADDING = 8  # empty cells that are added to a piece, for each of its bytes
_MAX_LINES_OF_A_CELL = 100  # how far a piece is drawn out to end outside quotation marks
_WRITTEN_BY_R = re.compile(rb'"[^"\n]*"( "[^"\n]*")+\r?\n')  # write.table, with its spaces
_SPARE_SPACE = re.compile(rb" (?<=[ \r\n] )")
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def read_delimited(
    path: Path, expected: Sequence[str], every_row: bool = False, encoding: str | None = None
) -> Cells:
    """The table whose header is the early row that has most of the `expected` names."""
    content = read_utf8(path, encoding)
    head = content[:_HEAD_BYTES]
    delimiters = " " if _WRITTEN_BY_R.match(head) else _DELIMITERS
    headers = {mark: find_header(_first_rows(head, mark), expected) for mark in delimiters}
    delimiter, best = max(headers.items(), key=lambda pair: pair[1].rank())
    if best.width == 0:
        raise DomiError(f"{path} has no header in its first {MAX_HEADER_ROW} rows")
    if best.width == 1 and not best.expected_names:
        raise DomiError(f"{path} has no commas, semicolons, tabs or bars between its columns")
    lines = _Lines(content)
    header = read_header(str(path), _checked_rows(path, lines, delimiter, 1), best.number)
    blocks = _blocks(path, lines, delimiter, header)
    del content, lines  # so that the file's bytes are freed once the blocks are read
    table = table_of(str(path), header, blocks, path.parent, every_row, b'\n"' in head)
    return replace(table, delimiter=delimiter)


@contextmanager
def long_cells() -> Iterator[None]:
    """Allow whole documents as cells. Without this, so long a cell means an unclosed quote."""
    with global_settings_lock:
        usual_limit = csv.field_size_limit(MAX_CELL_LENGTH)
        try:
            yield
        finally:
            csv.field_size_limit(usual_limit)


class _Lines(Iterator[str]):
    """The lines of `content` from `position` on, which advances as they are read."""

    def __init__(self, content: bytes, position: int = 0) -> None:
        self.content, self.position = content, position

    def __next__(self) -> str:
        if not (line := _LINE.match(self.content, self.position)):
            raise StopIteration
        self.position = line.end()
        return line[0].decode(errors="replace")  # a file's head may end within a character


def _blocks(path: Path, lines: _Lines, delimiter: str, header: Header) -> Iterator[RowBlock]:
    """The rest of the `lines`."""
    size = min(_PIECE_BYTES_PER_COLUMN * header.column_count, _MAX_PIECE_BYTES)
    content, number = lines.content, header.number + 1
    pieces = list(_pieces(content, lines.position, size))
    by_arrow = partial(_read_by_arrow, content, delimiter, header.column_count)

    def rows_up_to(stop: int, rows: Iterator[list[str]]) -> Iterator[list[str]]:
        while lines.position < stop:
            yield next(rows)

    for piece, whole in zip(pieces, parallel_map(by_arrow, pieces), strict=True):
        # A piece that begins within a quoted cell is of no use as Arrow has read it.
        if whole is not None and lines.position == piece.start:
            blocks, lines.position = iter([whole]), piece.stop
        else:
            rows = rows_up_to(piece.stop, _checked_rows(path, lines, delimiter, number))
            blocks = blocks_of_rows(rows, header.column_count)
        for block in blocks:
            number += len(block.widths)
            yield block


def _pieces(content: bytes, start: int, size: int) -> Iterator[slice]:
    """Each ends with a line, and as far as the count of quotation marks can tell, with a row."""
    while start < len(content):
        stop = min(start + size, len(content))
        first_quote = content.find(b'"', start, stop)
        rest = np.frombuffer(content, np.uint8)[stop if first_quote < 0 else first_quote : stop]
        quotes = np.count_nonzero(rest == ord('"'))
        for _ in range(_MAX_LINES_OF_A_CELL):
            if not (line := _LINE.match(content, stop)):
                break
            stop, quotes = line.end(), quotes + line[0].count(b'"')
            if not quotes % 2:
                break
        yield slice(start, stop)
        start = stop


def _read_by_arrow(content: bytes, delimiter: str, count: int, piece: slice) -> RowBlock | None:
    """`count` columns of that piece. None unless the `csv` module would read it just so."""
    data = np.frombuffer(content, np.uint8)[piece]
    has_quotes = content.find(b'"', piece.start, piece.stop) >= 0
    if has_quotes and not _is_well_quoted(data, delimiter):
        return None
    if delimiter == " " and _SPARE_SPACE.search(content, piece.start - 1, piece.stop):
        return None
    try:
        width = len(next(csv.reader(_Lines(content, piece.start), delimiter=delimiter))) or 1
    except csv.Error:
        return None
    if columns := _columns_of(data, delimiter, width, has_quotes):
        lengths = np.full(len(columns[0]), width, np.int32)
    else:  # Arrow takes only rows of one length
        stops, lengths = _row_lengths(data, delimiter)
        lacking = lengths.max() - np.maximum(lengths, 1)
        if lacking.sum() > _MAX_PADDING * len(data):
            return None
        padded = np.insert(data, stops.repeat(lacking), ord(delimiter))
        columns = _columns_of(padded, delimiter, lengths.max(), has_quotes)
    limit = csv.field_size_limit()
    if not columns or any(c.arrow.nbytes > limit and c.sizes.max() > limit for c in columns):
        return None
    if has_quotes and _may_swallow_rows(columns, lengths, delimiter):
        return None
    block = RowBlock.of_columns([TextColumn.stripped(c.arrow) for c in columns], lengths, count)
    # Arrow gives a blank line a row of empty cells.
    return block if block.widths.all() else block._replace(lengths=_row_lengths(data, delimiter)[1])


def _columns_of(data: np.ndarray, delimiter: str, width: int, has_quotes: bool) -> list[TextColumn]:
    """Nothing unless each line that is not blank has `width` cells."""
    # Arrow's thread may be the last to hold its input. To free one of Python's at exit aborts.
    buffer, names = pa.allocate_buffer(len(data)), list(map(str, range(width)))
    np.frombuffer(buffer, np.uint8)[:] = data
    try:
        table = arrow_csv.read_csv(
            buffer,
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=has_quotes, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return []
    return [TextColumn(c.chunk(0) if c.num_chunks == 1 else c.combine_chunks()) for c in table]


def _row_lengths(data: np.ndarray, delimiter: str) -> tuple[np.ndarray, np.ndarray]:
    """Where each row of well quoted `data` stops, and its count of cells. A blank line has 0."""
    is_outside = ~np.logical_xor.accumulate(data == ord('"'))
    is_stop = (data == ord("\r")) | (data == ord("\n"))
    follows_a_stop = np.append(True, is_stop)
    is_stop[1:] &= (data[:-1] != ord("\r")) | (data[1:] != ord("\n"))
    stops = np.flatnonzero(np.append(is_stop & is_outside, not follows_a_stop[-1]))
    delimiters = np.flatnonzero((data == ord(delimiter)) & is_outside)
    lengths = np.diff(delimiters.searchsorted(stops), prepend=0) + ~follows_a_stop[stops]
    return stops, lengths.astype(np.int32)


def _is_well_quoted(data: np.ndarray, delimiter: str) -> bool:
    """Whether the quotation marks pair up, and each pair is around a cell or beside another."""
    quotes = np.flatnonzero(data == ord('"'))
    is_border = np.isin(np.arange(256), list(f'{delimiter}"\r\n'.encode()))
    before, after = (
        data.take(quotes[::2] - 1, mode="clip"),
        data.take(quotes[1::2] + 1, mode="clip"),
    )
    return len(before) == len(after) and bool(is_border.take([before, after]).all())


def _may_swallow_rows(columns: list[TextColumn], lengths: np.ndarray, delimiter: str) -> bool:
    """Whether a row's cells of several lines have a row's delimiters for each line break."""
    broken = [column for column in columns if column.least_byte <= ord("\r")]
    if not broken:
        return False
    surplus, has_break = np.zeros(len(lengths), int), np.zeros(len(lengths), bool)
    for column in broken:
        feeds, returns, marks = (
            as_numpy(pc.count_substring(column.arrow, sign)) for sign in ("\n", "\r", delimiter)
        )
        surplus += np.where(feeds, marks - feeds.astype(int) * (lengths - 1), 0)
        has_break |= feeds + returns > 0
    return bool(np.any(has_break & (surplus == 0)))


def _rows(lines: _Lines, delimiter: str, strict: bool) -> Iterator[list[str]]:
    lines_read = 0
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    for cells in reader:
        if strict and reader.line_num > lines_read + 1 and _swallows_rows(cells, delimiter):
            raise csv.Error(
                f"a quoted cell takes in the {reader.line_num - lines_read - 1} rows below"
            )
        lines_read = reader.line_num
        yield list(map(str.strip, cells))


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a quoted cell holds what look like whole rows, as after a stray quotation mark."""
    if delimiter == " " or len(cells) < 2:
        return False
    lines = delimiter.join(c if "\n" in c else "" for c in cells).split("\n")
    # Two lines of a postal address may have the right number of commas by chance.
    starts_at_a_boundary = any("\n" in cell and cell[0] in f"{delimiter}\r\n" for cell in cells)
    is_no_chance = delimiter != "," or starts_at_a_boundary or len(lines) > 3
    return is_no_chance and all(line.count(delimiter) == len(cells) - 1 for line in lines)


def _first_rows(head: bytes, delimiter: str) -> Iterator[list[str]]:
    rows = _rows(_Lines(head), delimiter, strict=False)
    with suppress(csv.Error):  # a header further down has several cells, and so the delimiter
        yield from rows if delimiter.encode() in head else islice(rows, MAX_HEADER_ROW)


def _checked_rows(path: Path, lines: _Lines, delimiter: str, number: int) -> Iterator[list[str]]:
    """`number` is that of the first, for a message."""
    try:
        for row in _rows(lines, delimiter, strict=True):
            yield row
            number += 1
    except csv.Error as error:
        cause = f"{error}; check its quotation marks"
        if "field limit" in cause:
            limit = f"{csv.field_size_limit():,} characters allowed"
            cause = f"a cell is over the {limit}, or a quotation mark is never closed"
        raise DomiError(f"{path}, row {number}: {cause}") from error
