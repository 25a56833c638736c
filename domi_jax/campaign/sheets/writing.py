"""A new sheet, with what a person needs to label each row."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from domi_jax.campaign.record import RoundRecord
from domi_jax.campaign.sheets.reading import is_label_column
from domi_jax.core.csv_writing import Column, columns_as_csv
from domi_jax.core.files import write_atomically
from domi_jax.core.spellings import column_key

MAX_CELL_LENGTH = 30_000  # Excel spills what is over 32,767 characters into the next row
_SHEET_COLUMNS = ("key", "domain", "file", "path", "row", "line", "record", "index", "label")


def write_sheet(path: Path, records: Sequence[RoundRecord]) -> None:
    """Write the sheet of one round. An existing file is never replaced."""
    keys = [key for record in records for key in record.keys]
    columns: dict[str, Column] = {"key": keys, **shown_columns(records), "label": [""] * len(keys)}
    write_atomically(path, columns_as_csv(columns, bom=True), replace=False)


def shown_columns(records: Sequence[RoundRecord]) -> dict[str, list[str | int]]:
    """Each row's domain, its place in its file, and its cells, for the records of one round."""
    with_file = any(record.target for record in records)
    tables = [_columns_of(record, with_file) for record in records]
    return {
        name: [
            cell
            for record, table in zip(records, tables, strict=True)
            for cell in table.get(name, [""] * len(record.keys))
        ]
        for name in dict.fromkeys(name for table in tables for name in table)
    }


def written_columns(records: Iterable[RoundRecord]) -> set[str]:
    """The name of every column that a sheet of these records may have been written with."""
    names = set(_SHEET_COLUMNS)
    for record in records:
        for with_file in (True, False):
            names.update(_names_on_sheet(record, with_file).values())
    return names


def _columns_of(record: RoundRecord, with_file: bool) -> dict[str, Sequence[str | int]]:
    rows = record.rows
    columns: dict[str, Sequence[str | int]] = {"domain": rows.domains}
    if with_file:
        columns["file"] = [record.target.name if record.target else ""] * len(record.keys)
    columns[rows.unit] = rows.origins
    for column, name in _names_on_sheet(record, with_file).items():
        columns[name] = [" ".join(cell[:MAX_CELL_LENGTH].split()) for cell in rows.cells[column]]
    return columns


def _names_on_sheet(record: RoundRecord, with_file: bool) -> dict[str, str]:
    """For each shown column, its name, with "data " in front where the sheet needs that name."""
    taken, names = {"key", "domain", record.rows.unit, *(["file"] if with_file else [])}, {}
    for column in record.rows.shown:
        name = column
        while column_key(name) in taken or is_label_column(name):
            name = f"data {name}"
        taken.add(column_key(name))
        names[column] = name
    return names
