"""CSV and TSV as people save them: any usual delimiter and encoding, with or without a title."""

import codecs
import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.tables.columns import Cells, Column, column_key, missing_column, named_columns

MAX_TEXT_BYTES = 2**31
MAX_HEADER_ROW = 50
_DELIMITERS = ",;\t|"
_HEAD_CHARACTERS = 2**21


def read_text(path: Path) -> str:
    """A file in UTF-8, UTF-16 with a byte-order mark, or else Windows-1252."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise DomiError(f"{path} is over the {MAX_TEXT_BYTES:,} bytes allowed for text")
    content = path.read_bytes()
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if wide else ("utf-8-sig", "cp1252"):
        with suppress(UnicodeDecodeError):
            text = content.decode(encoding)
            if "\0" not in text:
                # Joined files have a byte-order mark in the middle, and DOS ends with Ctrl-Z.
                return text.replace("\ufeff", "").removesuffix("\x1a")
    raise DomiError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")


def read_delimited(path: Path, domain_column: str) -> Cells:
    """The table whose header is the row that names `domain_column`."""
    text = read_text(path)
    delimiter, header_number = _find_header(path, text[:_HEAD_CHARACTERS], domain_column)
    header: list[str] = []
    rows, numbers, number = [], [], 0
    try:
        for number, row in enumerate(_rows(text, delimiter, strict=True), start=1):
            if number == header_number:
                header = row
            elif number > header_number and row and row != header:
                rows.append(row)
                numbers.append(number)
    except csv.Error as error:
        raise DomiError(f"{path}, row {number + 1}: {error}; check its quotation marks") from error
    if not rows:
        raise DomiError(f"{path} has no rows below its header")

    bad = BadRows(str(path), "row", np.array(numbers))
    for index, row in enumerate(rows):
        if len(row) > len(header):
            bad.add(index, f"it has {len(row)} cells, but the header names {len(header)}")
        row[len(header) :] = []
        row += [""] * (len(header) - len(row))
    pairs: list[tuple[str, Column]] = [
        (name or f"Unnamed: {index}", list(cells))
        for index, (name, cells) in enumerate(zip(header, zip(*rows, strict=True), strict=True))
        if name or any(cells)
    ]
    return Cells(named_columns(str(path), pairs), bad, path.parent, semicolons=delimiter == ";")


def _rows(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    """Stripped cells, without the empty ones at the end of a row."""
    lines = io.StringIO(text, newline="")
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict):
        row = list(map(str.strip, cells))
        while row and not row[-1]:
            row.pop()
        yield row


def _find_header(path: Path, head: str, domain_column: str) -> tuple[str, int]:
    """The delimiter and the number of the widest early row that names the domain column."""
    candidates = []
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            rows = islice(_rows(head, delimiter, strict=False), MAX_HEADER_ROW)
            for number, row in enumerate(rows, start=1):
                named = column_key(domain_column) in map(column_key, row)
                candidates.append((named, len(row), -number, delimiter, row))
    named, width, number, delimiter, row = max(candidates, default=(False, 0, 0, "", []))
    if width == 0:
        raise DomiError(f"{path} has no header in its first {MAX_HEADER_ROW} rows")
    if not named and width == 1:
        raise DomiError(f"{path} has no commas, semicolons, tabs or bars between its columns")
    if not named:
        raise missing_column(str(path), domain_column, "--domain-column", row)
    return delimiter, -number
