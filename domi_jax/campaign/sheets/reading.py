"""A sheet's keys, and the labels that people have typed beside them."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from domi_jax.campaign.labels.annotations import Annotation
from domi_jax.campaign.sheets import label_studio
from domi_jax.campaign.sheets.files import KEY
from domi_jax.campaign.sheets.tables import read_tables
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.spellings import column_key
from domi_jax.data.columns import numbers
from domi_jax.data.columns.cells import Cells, is_id_name

_LABEL = re.compile(r"labels?([._]?\d+)?")  # also as pandas names a second such column
_NOTE = re.compile(r"(note|comment|remark)s?")


@dataclass(frozen=True, eq=False)
class Sheet:
    """`keys` has an entry for each row of `table`, which is "" where the row has none."""

    path: Path
    table: Cells
    keys: list[str]
    label_columns: list[str]

    def place(self, line: int) -> str:
        return f"{self.table.place}, {self.table.bad.name(line)}"

    @cached_property
    def is_export(self) -> bool:
        """Of Label Studio, where a row is one annotation."""
        return all(self.table.find(name) for name in label_studio.OWN_COLUMNS)

    @cached_property
    def answers(self) -> list[Annotation]:
        return list(self._answers())

    def _answers(self) -> Iterator[Annotation]:
        for name in self.label_columns:
            column = f", column {quoted(name)}" if self.label_columns[1:] else ""
            for line, text in enumerate(self.table.text(name)):
                if not text:
                    continue
                text, place = unicodedata.normalize("NFC", text), self.place(line) + column
                answer = Annotation(
                    self.keys[line], text, self.table.place, place, self.decimal_mark
                )
                yield (
                    label_studio.annotation(answer, self.table, line) if self.is_export else answer
                )

    def decimal_mark(self) -> str | None:
        """Each sheet has its own, as each may come from another country."""
        try:
            return numbers.decimal_mark(self.table, self.label_columns)
        except DomiError as error:  # the option decimal speaks of the data
            cause = str(error).rpartition(";")[0]
            remedy = "drop the separator, or add a zero to the decimals"
            raise DomiError(f"{cause}; {remedy}") from error

    def check_for_stray_labels(self, written: Collection[str]) -> None:
        """If no label is in its place, no column but those that were `written` may be filled."""
        if self.answers or self.is_export:
            return
        known = set(map(column_key, written))
        if self.table.bad.faults:
            raise DomiError(
                f"{self.place(min(self.table.bad.faults))} has something to the right of the "
                "column 'label', which is empty; move the labels there"
            )
        for at, name in enumerate(self.table.columns):
            is_index = at == 0 and is_id_name(name)
            if column_key(name) in known or _NOTE.fullmatch(column_key(name)) or is_index:
                continue
            if any(self.table.text(name)):
                raise DomiError(
                    f"{self.table.place}: the column {quoted(name)} is filled in, and 'label' is "
                    "empty; move the labels there, or if these are none, name that column 'notes'"
                )


def read_sheets(path: Path) -> list[Sheet]:
    return [_sheet(path, table) for table in read_tables(path)]


def _sheet(path: Path, table: Cells) -> Sheet:
    key, labels = table.find("key"), [n for n in table.columns if _LABEL.fullmatch(column_key(n))]
    if key is None or not labels:
        raise DomiError(
            f"{table.place} needs the columns 'key' and 'label'; it has {listed(table.columns)}"
        )
    cells = table.text(key)
    sheet = Sheet(path, table, [c.lower() if KEY.fullmatch(c) else "" for c in cells], labels)
    # Beyond the header there may be notes, unless a comma in a label has cut it in two.
    if table.bad.faults and table.delimiter == "," and not table.padded:
        raise DomiError(
            f"{sheet.place(min(table.bad.faults))} has more cells than the header; give the added "
            "column a name, or put a label that has a comma in quotation marks"
        )
    for line in (line for line, found in enumerate(sheet.keys) if not found):
        if text := next(filter(None, (table.text(name)[line] for name in labels)), None):
            raise DomiError(
                f"{sheet.place(line)} has the label {quoted(text)}, but {quoted(cells[line])} is "
                "no key; restore the key, or empty the label"
            )
    return sheet


def is_label_column(name: str) -> bool:
    return bool(_LABEL.fullmatch(column_key(name)))
