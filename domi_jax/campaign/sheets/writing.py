"""A new sheet, with what a person needs to label each row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from domi_jax.campaign.record import RoundRecord
from domi_jax.campaign.sheets.reading import is_label_column
from domi_jax.core.files import UTF8_BOM, csv_text, write_atomically
from domi_jax.core.spellings import column_key

LONGEST_CELL = 30_000  # Excel spills what is over 32,767 characters into the next row
OURS = ("key", "domain", "file", "path", "row", "line", "record", "index", "label")


def write_sheet(path: Path, parts: Sequence[RoundRecord]) -> None:
    """It never takes the place of a file."""
    keys = [key for part in parts for key in part.keys]
    columns = {"key": keys, **row_columns(parts), "label": [""] * len(keys)}
    text = csv_text(list(columns), zip(*columns.values(), strict=True))
    write_atomically(path, UTF8_BOM + text, replace=False)


def row_columns(parts: Sequence[RoundRecord]) -> dict[str, list[Any]]:
    """Each row's domain, its place in its file, and its cells."""
    tables = [_columns(part, any(each.target for each in parts)) for part in parts]
    names = dict.fromkeys(name for table in tables for name in table)
    return {
        name: [
            cell
            for part, table in zip(parts, tables, strict=True)
            for cell in table.get(name, [""] * len(part.keys))
        ]
        for name in names
    }


def column_names(part: RoundRecord, with_file: bool) -> dict[str, str]:
    """For each column that is shown, its name on the sheet, which is none of the sheet's own."""
    taken, names = {"key", "domain", part.rows.unit, *(["file"] if with_file else [])}, {}
    for shown in part.rows.shown:
        name = shown
        while column_key(name) in taken or is_label_column(name):
            name = f"data {name}"
        taken.add(column_key(name))
        names[shown] = name
    return names


def _columns(part: RoundRecord, with_file: bool) -> dict[str, list[Any]]:
    rows = part.rows
    columns: dict[str, list[Any]] = {"domain": rows.domains}
    if with_file:
        columns["file"] = [part.target.name if part.target else ""] * len(part.keys)
    columns[rows.unit] = rows.origins
    for shown, name in column_names(part, with_file).items():
        columns[name] = [" ".join(cell[:LONGEST_CELL].split()) for cell in rows.cells[shown]]
    return columns
