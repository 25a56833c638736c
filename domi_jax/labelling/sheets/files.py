"""Which files are label sheets, and their lines."""

import re
import unicodedata
import zipfile
from dataclasses import dataclass
from pathlib import Path

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.words import listed, quoted
from domi_jax.data.sources import open_table
from domi_jax.data.tables.columns import Cells
from domi_jax.data.tables.delimited import long_cells
from domi_jax.data.tables.grid import NoRowsError
from domi_jax.labelling.keys import FILE_NAME, KEY

IMPOSSIBLE = "?"
_COLUMNS = ("key", "label")
_ROUND = re.compile(r"round[-_ ]?0*([1-9]\d{0,5})(?!\d)", re.IGNORECASE)
_READABLE = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".gsheet")
_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class Sheet:
    """`keys` and `labels` have an entry for each row of `table`. A row without a key has None."""

    path: Path
    round: int
    table: Cells
    keys: list[int | None]
    labels: list[str]

    def place(self, row: int) -> str:
        return f"{self.table.place}, {self.table.bad.name(row)}"


def sheet_path(folder: Path, number: int) -> Path:
    return folder / f"round-{number}.csv"


def round_of(path: Path) -> int:
    """The number in its name, or 0."""
    return int(found[1]) if (found := _ROUND.search(path.name)) else 0


def candidates(folder: Path) -> list[Path]:
    """Without the files that spreadsheet programs keep beside an open one."""
    files = (path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    return sorted(path for path in files if path.suffix.lower() in _READABLE + _UNREADABLE)


def read_sheets(place: Path) -> list[Sheet]:
    """That file, or those of a folder that are named as a round or have keys."""
    if not place.exists():
        raise DomiError(f"{keyword('label_sheets')} {place} does not exist")
    if not place.is_dir():
        return list(filter(None, [_read(place)]))
    files = (path for path in candidates(place) if round_of(path) or _has_keys(path))
    return list(filter(None, map(_read, files)))


def check_no_sheet(path: Path) -> None:
    """For a file that a command is about to write."""
    if (round_of(path) and (path.parent / FILE_NAME).exists()) or _has_keys(path):
        raise DomiError(f"{path} is a label sheet's place, which no command writes over")


def _has_keys(path: Path) -> bool:
    if path.suffix.lower() not in _READABLE or not path.is_file():
        return False
    if zipfile.is_zipfile(path):
        try:
            table = _cells(path)
        except DomiError:
            return False
        return any(map(KEY.fullmatch, table.sample(key))) if (key := table.find("key")) else False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("latin-1").lower()
    return "key" in head and bool(re.search(rf"\b{KEY.pattern}\b", head))


def _cells(path: Path) -> Cells:
    if path.suffix.lower() in _READABLE and zipfile.is_zipfile(path):
        from domi_jax.data.tables.workbook import read_workbook  # slow to import

        return read_workbook(path, _COLUMNS, None)
    with long_cells():
        opened = open_table(path, _COLUMNS)
    if opened is None:
        raise DomiError(
            f"{path} cannot be read as a label sheet; save it as .csv or .xlsx, and move this "
            "copy out of the folder"
        )
    return opened[1]


def _read(path: Path) -> Sheet | None:
    try:
        table = _cells(path)
    except NoRowsError:
        return None
    key, label = map(table.find, _COLUMNS)
    if key is None or label is None:
        raise DomiError(
            f"{table.place} needs the columns 'key' and 'label'; it has {listed(table.columns)}"
        )
    cells, labels = table.text(key), [unicodedata.normalize("NFC", c) for c in table.text(label)]
    keys = [int(cell[1:], 16) if KEY.fullmatch(cell) else None for cell in cells]
    sheet = Sheet(path, round_of(path) or 1, table, keys, labels)
    # Beyond the header there may be notes, unless a comma in a label has cut it in two.
    if table.bad.faults and table.delimiter == "," and not table.padded:
        row = min(table.bad.faults)
        raise DomiError(
            f"{sheet.place(row)} has more cells than the header; give the added column a name, "
            "or put a label that has a comma in quotation marks"
        )
    if keyless := [row for row, found in enumerate(keys) if found is None and labels[row]]:
        row = keyless[0]
        raise DomiError(
            f"{sheet.place(row)} has the label {quoted(labels[row])}, but {quoted(cells[row])} is "
            "no key; restore the key, or empty the label"
        )
    return sheet
