"""The cells of a file of labels, whichever program has saved it."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from domi_jax.campaign.sheets.files import KEY, UNREADABLE_SUFFIXES, WORKBOOK_SUFFIXES
from domi_jax.campaign.sheets.label_studio import read_json_export
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.data.bad_rows import short_message
from domi_jax.data.columns.cells import Cells, as_text, number_text
from domi_jax.data.tables.delimited import long_cells, read_delimited
from domi_jax.data.tables.grid import NoRowsError, cells_below, find_header
from domi_jax.data.tables.text_files import read_text

_HEADER_NAMES = ("key", "label")
_UNSPLIT_HEADER = re.compile(r"key,.*,label", re.IGNORECASE)  # the whole line in one cell


def read_tables(path: Path) -> Iterator[Cells]:
    """One table, none for a file without rows, or for a workbook each tab that has keys."""
    suffix = path.suffix.lower()
    if suffix in UNREADABLE_SUFFIXES:
        raise DomiError(
            f"{path} cannot be read, and may hold labels; save it as .csv or .xlsx, and move this "
            "copy out of the folder"
        )
    with long_cells(), suppress(NoRowsError):
        if suffix == ".json":
            yield from read_json_export(path)
        elif suffix in WORKBOOK_SUFFIXES or zipfile.is_zipfile(path):
            yield from _read_tabs(path)
        else:
            yield _read_text_table(path)


def _read_text_table(path: Path) -> Cells:
    text = read_text(path)
    if text.lstrip('"').lower().startswith("key,"):
        for delimiter in ";\t":
            rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
            typed_beside = any(row[1:] and row[0].endswith((",", ",label")) for row in rows)
            if (typed_beside or text.startswith('"')) and _UNSPLIT_HEADER.fullmatch(rows[0][0]):
                return _split_lines(str(path), rows, delimiter, path.parent)
    return read_delimited(path, _HEADER_NAMES)


def _split_lines(place: str, rows: list[list[str]], delimiter: str, folder: Path) -> Cells:
    """Repair a sheet that a spreadsheet has opened with another `delimiter` than the comma.

    It then shows each line in one cell, and people type the label into the next. A line that
    contains the delimiter is spread over several cells, which are joined again here.
    """
    header = next(csv.reader(rows[0][:1]))
    lines = [header]
    for number, row in enumerate(rows[1:], 2):
        for spread in range(1, len(row) + 1):
            cells = next(csv.reader([delimiter.join(row[:spread])]), [])
            if len(cells) >= len(header):
                break
        else:
            if any(row):
                raise DomiError(f"{place}, row {number}: a part of the line is lost; restore it")
            cells, spread = [""] * len(header), 0
        typed = [",".join(cells[len(header) - 1 :]), *row[spread:]]
        label = next(filter(None, map(str.strip, typed)), "")
        lines.append([*map(str.strip, cells[: len(header) - 1]), label])
    return cells_below(place, iter(lines), 1, folder)


def _read_tabs(path: Path) -> Iterator[Cells]:
    from python_calamine import CalamineError, CalamineWorkbook

    from domi_jax.data.tables.workbook import read_workbook  # slow to import

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        values = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise DomiError(f"cannot read {path} as a workbook: {short_message(error)}") from error
    tabs = {name: [list(map(_cell_text, row)) for row in rows] for name, rows in values.items()}
    with_keys = [name for name, rows in tabs.items() if any(any(map(KEY.match, r)) for r in rows)]
    for name in with_keys or list(tabs)[:1]:
        rows = tabs[name]
        place = f"{path} (sheet {quoted(name)})" if len(tabs) > 1 else str(path)
        if rows and _UNSPLIT_HEADER.fullmatch(rows[0][0]):
            yield _split_lines(place, rows, ";", path.parent)
        elif path.suffix.lower() not in (".ods", ".xls", ".xlsb"):
            # The reader of .xlsx also knows percentages, leading zeros and formulas.
            table = read_workbook(path, _HEADER_NAMES, name)
            table.bad.place = place
            yield table
        elif rows:
            header_line = find_header(rows, _HEADER_NAMES).number
            yield cells_below(place, iter(rows), header_line, path.parent)


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return number_text(value) if isinstance(value, float) else as_text(value)
