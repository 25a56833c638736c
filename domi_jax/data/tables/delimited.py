"""CSV and TSV as people save them: any usual delimiter, with or without a title."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from domi_jax.core.errors import DomiError
from domi_jax.core.threads import global_settings_lock
from domi_jax.data.columns.cells import Cells
from domi_jax.data.tables.grid import MAX_HEADER_ROW, cells_below, find_header
from domi_jax.data.tables.text_files import read_text

MAX_CELL_LENGTH = 2**24
_DELIMITERS = ",;\t|"
_HEAD_CHARACTERS = 2**21
_WRITTEN_BY_R = re.compile(r'"[^"\n]*"( "[^"\n]*")+\r?\n')  # write.table, with its spaces


def read_delimited(
    path: Path, expected: Sequence[str], every_row: bool = False, encoding: str | None = None
) -> Cells:
    """The table whose header is the early row that has most of the `expected` names."""
    text = read_text(path, encoding)
    head = text[:_HEAD_CHARACTERS]
    delimiters = " " if _WRITTEN_BY_R.match(head) else _DELIMITERS
    headers = {mark: find_header(_first_rows(head, mark), expected) for mark in delimiters}
    delimiter, header = max(headers.items(), key=lambda pair: pair[1].rank())
    if header.width == 0:
        raise DomiError(f"{path} has no header in its first {MAX_HEADER_ROW} rows")
    if header.width == 1 and not header.expected_names:
        raise DomiError(f"{path} has no commas, semicolons, tabs or bars between its columns")
    rows, quoted_rows = _all_rows(path, text, delimiter), '\n"' in head
    table = cells_below(str(path), rows, header.number, path.parent, every_row, quoted_rows)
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


def _rows(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    lines, lines_read = io.StringIO(text, newline=""), 0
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


def _first_rows(head: str, delimiter: str) -> Iterator[list[str]]:
    with suppress(csv.Error):
        yield from _rows(head, delimiter, strict=False)


def _all_rows(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    number = 1
    try:
        for row in _rows(text, delimiter, strict=True):
            yield row
            number += 1
    except csv.Error as error:
        cause = f"{error}; check its quotation marks"
        if "field limit" in cause:
            limit = f"{csv.field_size_limit():,} characters allowed"
            cause = f"a cell is over the {limit}, or a quotation mark is never closed"
        raise DomiError(f"{path}, row {number}: {cause}") from error
