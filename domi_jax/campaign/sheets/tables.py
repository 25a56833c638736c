"""The tables of a file with keys, whichever program has saved it."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from domi_jax.campaign.sheets.files import CLOSED, KEY, WORKBOOKS
from domi_jax.campaign.sheets.label_studio import read_export
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.data.bad_rows import short_message
from domi_jax.data.columns.cells import Cells, as_text, number_text
from domi_jax.data.tables.delimited import long_cells, read_delimited
from domi_jax.data.tables.grid import NoRowsError, cells_below, find_header
from domi_jax.data.tables.text_files import read_text

COLUMNS = ("key", "label")
_UNSPLIT_HEADER = re.compile(r"key,.*,label", re.IGNORECASE)


def read_tables(path: Path) -> Iterator[Cells]:
    """A workbook gives each tab that has keys."""
    suffix = path.suffix.lower()
    if suffix in CLOSED:
        raise DomiError(
            f"{path} cannot be read, and may hold labels; save it as .csv or .xlsx, and move this "
            "copy out of the folder"
        )
    with long_cells(), suppress(NoRowsError):
        if suffix == ".json":
            yield from read_export(path)
        elif suffix in WORKBOOKS or zipfile.is_zipfile(path):
            yield from _tabs(path)
        else:
            yield _text_table(path)


def _text_table(path: Path) -> Cells:
    text = read_text(path)
    if text.lstrip('"').lower().startswith("key,"):
        for mark in ";\t":
            rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=mark))
            beside = any(row[1:] and row[0].endswith((",", ",label")) for row in rows)
            if (beside or text.startswith('"')) and _UNSPLIT_HEADER.fullmatch(rows[0][0]):
                return _split(str(path), rows, mark, path.parent)
    return read_delimited(path, COLUMNS)


def _split(place: str, rows: list[list[str]], mark: str, folder: Path) -> Cells:
    """Where lists are separated by `mark`, a spreadsheet shows each of our lines as one cell.

    People then type the label into the next cell. A text that holds the mark spills over first.
    """
    header = next(csv.reader(rows[0][:1]))
    lines = [header]
    for number, row in enumerate(rows[1:], 2):
        for count in range(1, len(row) + 1):
            cells = next(csv.reader([mark.join(row[:count])]), [])
            if len(cells) >= len(header):
                break
        else:
            cells, count = [""] * len(header), 0
        if not count and any(row):
            raise DomiError(f"{place}, row {number}: a part of the line is lost; restore it")
        typed = [",".join(cells[len(header) - 1 :]), *row[count:]]
        labels = [label.strip() for label in typed if label.strip()]
        lines.append([*map(str.strip, cells[: len(header) - 1]), *(labels[:1] or [""])])
    return cells_below(place, iter(lines), 1, folder)


def _tabs(path: Path) -> Iterator[Cells]:
    from python_calamine import CalamineError, CalamineWorkbook

    from domi_jax.data.tables.workbook import read_workbook  # slow to import

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        tabs = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise DomiError(f"cannot read {path} as a workbook: {short_message(error)}") from error
    grids = {name: [list(map(_text, row)) for row in rows] for name, rows in tabs.items()}
    with_keys = [name for name, rows in grids.items() if _has_key(rows)]
    for name in with_keys or list(grids)[:1]:
        rows = grids[name]
        place = f"{path} (sheet {quoted(name)})" if len(grids) > 1 else str(path)
        if rows and _UNSPLIT_HEADER.fullmatch(rows[0][0]):
            yield _split(place, rows, ";", path.parent)
        elif path.suffix.lower() in (".ods", ".xls", ".xlsb"):
            if rows:
                yield cells_below(place, iter(rows), find_header(rows, COLUMNS).number, path.parent)
        else:  # this reader also knows percentages, zeros in front, and formulas
            table = read_workbook(path, COLUMNS, name)
            table.bad.place = place
            yield table


def _has_key(rows: Iterable[list[str]]) -> bool:
    return any(KEY.match(cell) for row in rows for cell in row)


def _text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return number_text(value) if isinstance(value, float) else as_text(value)
