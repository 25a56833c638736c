"""CSV and TSV as people save them: any usual delimiter, with or without a title."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from domi_jax.core.errors import DomiError
from domi_jax.data.tables.columns import Cells
from domi_jax.data.tables.grid import MAX_HEADER_ROW, cells_below, find_header
from domi_jax.data.tables.text_files import read_text

_DELIMITERS = ",;\t|"
_HEAD_CHARACTERS = 2**21
_WRITTEN_BY_R = re.compile(r'"[^"\n]*"( "[^"\n]*")+\r?\n')  # write.table, with its spaces


def read_delimited(path: Path, expected: Sequence[str]) -> Cells:
    """The table whose header is the early row that has most of the `expected` names."""
    text = read_text(path)
    head = text[:_HEAD_CHARACTERS]
    delimiters = " " if _WRITTEN_BY_R.match(head) else _DELIMITERS
    headers = {mark: find_header(_first_rows(head, mark), expected) for mark in delimiters}
    delimiter, header = max(headers.items(), key=lambda pair: pair[1])
    if header.width == 0:
        raise DomiError(f"{path} has no header in its first {MAX_HEADER_ROW} rows")
    if header.width == 1 and not header.expected_names:
        raise DomiError(f"{path} has no commas, semicolons, tabs or bars between its columns")
    table = cells_below(str(path), _all_rows(path, text, delimiter), header.number, path.parent)
    return replace(table, semicolons=delimiter == ";")


def _rows(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict):
        yield list(map(str.strip, cells))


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
        raise DomiError(f"{path}, row {number}: {error}; check its quotation marks") from error
