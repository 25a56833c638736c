"""Excel workbooks, read by openpyxl into the text that the same table would have in a CSV."""

import datetime
import itertools
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL, ReadOnlyCell
from openpyxl.workbook import Workbook
from openpyxl.worksheet.worksheet import Worksheet

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.spellings import column_key
from domi_jax.core.threads import ignoring_warnings
from domi_jax.data.bad_rows import short_message
from domi_jax.data.columns.cells import Cells, as_text, number_text
from domi_jax.data.tables.grid import MAX_HEADER_ROW, cells_below, find_header

MAX_WORKBOOK_BYTES = 2**29
MAX_CELLS = 20_000_000
_LITERAL = re.compile(r'"[^"]*"|\\.')

Blanks = dict[int, int]
"""By row, a bit for each column whose cell is stored but has no value."""


def read_workbook(
    path: Path, expected: Sequence[str], sheet: str | None, every_row: bool = False
) -> Cells:
    """The table on `sheet`, or else on the one sheet that has most of the `expected` names."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise DomiError(
                    f"{path} unpacks to more than the {MAX_WORKBOOK_BYTES:,} bytes allowed for a "
                    "workbook; save it as CSV"
                )
        with (
            ignoring_warnings(module="openpyxl"),  # of styles and extensions
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            return _read_sheet(path, _candidate_sheets(path, book, sheet), expected, every_row)
    except (DomiError, MemoryError, PermissionError):
        raise
    except Exception as error:  # openpyxl lets the errors of zipfile and of XML parsers through
        raise DomiError(
            f"cannot read {path} as an .xlsx workbook: {short_message(error)}"
        ) from error


def _candidate_sheets(path: Path, book: Workbook, name: str | None) -> list[Worksheet]:
    """The sheet that the user names, or else all visible ones."""
    if name is None:
        return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    named = [sheet for sheet in book.worksheets if column_key(sheet.title) == column_key(name)]
    if not named:
        raise DomiError(f"{path} has no sheet {quoted(name)}; it has {listed(book.sheetnames)}")
    return named[:1]


def _read_sheet(
    path: Path, sheets: list[Worksheet], expected: Sequence[str], every_row: bool
) -> Cells:
    headers = {sheet: find_header(_rows(path, sheet, {}), expected) for sheet in sheets}
    sheet, header = max(headers.items(), key=lambda pair: pair[1].rank())
    if header.width == 0:
        raise DomiError(f"{path} has no header in its first {MAX_HEADER_ROW} rows")
    rivals = [
        candidate.title
        for candidate, row in headers.items()
        if row.expected_names == header.expected_names > 0 and row.width >= min(2, header.width)
    ]
    if len(rivals) > 1:
        raise DomiError(
            f"{path} has a table on each of {listed(rivals)}; name one with {keyword('sheet')}"
        )
    place = f"{path} (sheet {quoted(sheet.title)})" if len(sheets) > 1 else str(path)
    blanks: Blanks = {}
    cells = cells_below(place, _rows(path, sheet, blanks), header.number, path.parent, every_row)
    _refuse_bare_formulas(path, place, sheet.title, blanks)
    return cells


def _refuse_bare_formulas(path: Path, place: str, title: str, blanks: Blanks) -> None:
    """A script saves formulas without their results, which would pass for missing values."""
    if not blanks:
        return
    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True)) as book:
        book[title].reset_dimensions()
        rows = book[title].iter_rows(max_row=max(blanks))
        for cell in itertools.chain.from_iterable(rows):
            if cell.data_type == "f" and blanks.get(cell.row, 0) >> cell.column & 1:
                raise DomiError(
                    f"{place}: cell {cell.coordinate} has a formula whose result is not stored; "
                    "open the workbook in a spreadsheet program, and save it"
                )


def _rows(path: Path, sheet: Worksheet, blanks: Blanks) -> Iterator[list[str]]:
    """The rows as text. Cells that are stored without a value are noted in `blanks`."""
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table off
    cells = width = 0
    for row in sheet.iter_rows():
        # A sheet stores no empty cells at the end of a row, so such a row is not short.
        width = max(width, len(row))
        cells += max(width, 1) if row else 1
        if cells > MAX_CELLS:
            raise DomiError(f"{path} has more than the {MAX_CELLS:,} cells allowed on a sheet")
        for cell in row:
            if cell.value is None and cell is not EMPTY_CELL and cell.data_type == "n":
                blanks[cell.row] = blanks.get(cell.row, 0) | 1 << cell.column
        yield [*map(_text, row), *[""] * (width - len(row))] if row else []


def _text(cell: ReadOnlyCell) -> str:
    """As the sheet shows it, where that matters: with a percent sign, or with zeros in front."""
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return as_text(value)
    number_format = cell.number_format
    if "%" in number_format and "%" in _LITERAL.sub("", number_format):
        return number_text(round(value * 100, 12)) + "%"
    if set(number_format) == {"0"} and value % 1 == 0:
        return str(value).zfill(len(number_format))
    return number_text(value)
