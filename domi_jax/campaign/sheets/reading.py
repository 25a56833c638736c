"""A sheet's keys, and the labels that people have typed beside them."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from domi_jax.campaign.labels.annotations import Annotation
from domi_jax.campaign.sheets.files import KEY, VERSION_IN_NAME
from domi_jax.campaign.sheets.label_studio import (
    EXPORT_COLUMNS,
    with_export_details,
    with_keys_of_photos,
)
from domi_jax.campaign.sheets.tables import read_tables
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.spellings import column_key
from domi_jax.data.columns import numbers
from domi_jax.data.columns.cells import Cells, is_id_name
from domi_jax.data.tables.listed_labels import without_label_lists

_LABEL_COLUMN = re.compile(r"labels?([._]?\d+)?")  # pandas names a second such column label.1
_NOTE_COLUMN = re.compile(r"(note|comment|remark)s?")


@dataclass(frozen=True, eq=False)
class Sheet:
    """One table of labels. `keys` has an entry for each of its lines, "" where a line has none."""

    path: Path
    table: Cells
    keys: list[str]
    label_columns: list[str]

    def place(self, line: int) -> str:
        """For messages, such as "round-1.csv, row 7"."""
        return f"{self.table.place}, {self.table.bad.name(line)}"

    @cached_property
    def _person(self) -> str:
        return VERSION_IN_NAME.sub("", self.table.place)

    @cached_property
    def is_label_studio_export(self) -> bool:
        return all(self.table.find(name) for name in EXPORT_COLUMNS)

    @cached_property
    def annotations(self) -> list[Annotation]:
        return [
            self._annotation(column, line, text)
            for column in self.label_columns
            for line, text in enumerate(self.table.text(column))
            if text
        ]

    def _annotation(self, column: str, line: int, text: str) -> Annotation:
        in_column = f", column {quoted(column)}" if len(self.label_columns) > 1 else ""
        annotation = Annotation(
            key=self.keys[line],
            text=unicodedata.normalize("NFC", text),
            person=self._person,
            place=self.place(line) + in_column,
            decimal_mark=self.decimal_mark,
        )
        if self.is_label_studio_export:
            return with_export_details(annotation, self.table, line)
        return annotation

    def decimal_mark(self) -> str | None:
        """Each sheet has its own, since each may come from another country."""
        try:
            return numbers.decimal_mark(self.table, self.label_columns)
        except DomiError as error:  # its remedy is the option `decimal`, which is only for data
            cause = str(error).rpartition(";")[0]
            remedy = "drop the separator, or add a zero to the decimals"
            raise DomiError(f"{cause}; {remedy}") from error

    def check_for_stray_labels(self, written_columns: Collection[str]) -> None:
        """Refuse a sheet that has no label, but text in a column that `suggest` did not write."""
        if self.annotations or self.is_label_studio_export:
            return
        if self.table.bad.faults:
            raise DomiError(
                f"{self.place(min(self.table.bad.faults))} has something to the right of the "
                "column 'label', which is empty; move the labels there"
            )
        expected = set(map(column_key, written_columns))
        for position, name in enumerate(self.table.columns):
            is_index = position == 0 and is_id_name(name)
            if column_key(name) in expected or _NOTE_COLUMN.fullmatch(column_key(name)) or is_index:
                continue
            if any(self.table.text(name)):
                raise DomiError(
                    f"{self.table.place}: the column {quoted(name)} is filled in, and 'label' is "
                    "empty; move the labels there, or if these are none, name that column 'notes'"
                )


def is_label_column(name: str) -> bool:
    return bool(_LABEL_COLUMN.fullmatch(column_key(name)))


def read_sheets(path: Path) -> list[Sheet]:
    """A workbook gives one for each tab that has keys."""
    return [_as_sheet(path, with_keys_of_photos(table)) for table in read_tables(path)]


def _with_plain_labels(table: Cells, label_columns: list[str]) -> Cells:
    """As in a table of data, ["fox"] is the label fox."""
    plain = replace(table, bad=replace(table.bad, faults={}))
    for name in label_columns:
        plain = without_label_lists(plain, name)
    if plain.bad.faults:
        raise DomiError(f"{table.place}, {plain.bad.lines()[0]}; keep one")
    return replace(plain, bad=table.bad)


def _as_sheet(path: Path, table: Cells) -> Sheet:
    key_column, label_columns = table.find("key"), list(filter(is_label_column, table.columns))
    if key_column is None or not label_columns:
        raise DomiError(
            f"{table.place} needs the columns 'key' and 'label'; it has {listed(table.columns)}"
        )
    if not all(map(table.find, EXPORT_COLUMNS)):  # an export's lists are read with its details
        table = _with_plain_labels(table, label_columns)
    key_cells = table.text(key_column)
    keys = [cell.lower() if KEY.fullmatch(cell) else "" for cell in key_cells]
    sheet = Sheet(path, table, keys, label_columns)
    # Cells beyond the header may be notes, but in a CSV they may also be the rest of a label.
    if table.bad.faults and table.delimiter == "," and not table.padded:
        raise DomiError(
            f"{sheet.place(min(table.bad.faults))} has more cells than the header; give the added "
            "column a name, or put a label that has a comma in quotation marks"
        )
    for line in (line for line, key in enumerate(keys) if not key):
        if label := next(filter(None, (table.text(name)[line] for name in label_columns)), None):
            raise DomiError(
                f"{sheet.place(line)} has the label {quoted(label)}, but {quoted(key_cells[line])} "
                "is no key; restore the key, or empty the label"
            )
    return sheet
