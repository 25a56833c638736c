"""Named columns, whichever format they came from."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.missing import OFF, declared_words, is_declared
from domi_jax.core.progress import notices
from domi_jax.core.spellings import column_key, value_key
from domi_jax.data.bad_rows import BadRows

Column = list[str] | np.ndarray
"""Stripped text with "" for a gap, or numbers that the format typed, with gaps masked or NaN."""

MAX_UNPACKED_BYTES = 2**33
PARQUET_SUFFIXES = (".parquet", ".pq")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}|")
_GAPS = {
    *("", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "missing", "unknown", "\\n"),
    *("-", "--", "–", "—", "?", ".", ".."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
_ID_NAME = re.compile(
    r"(.*[_.-])?(id|uuid|guid)|id_.*|index|idx|row|row_?(id|no|number)|#|no\.|level_0"
    r"|unnamed:_\d+(\.\d+)?|index_level_\d+"
)
_CAMEL_ID = re.compile(r".*[a-z](Id|ID)")
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_SAMPLE = 1000


class Typed(NamedTuple):
    """A column's `kind`, if its format says it. Dates and times are days. `source` is Arrow's."""

    kind: str | None
    source: Any = None
    unit: str = ""


_UNTYPED = Typed(None)


@dataclass(frozen=True)
class Cells:
    """`bad` numbers the rows and gathers their faults. Image paths start from `folder`.

    The header is `padded` if it ends in empty cells, as a spreadsheet writes it above notes.
    """

    columns: dict[str, Column]
    bad: BadRows
    folder: Path
    delimiter: str = ""
    types: dict[str, Typed] = field(default_factory=dict)
    frame: Any = None
    padded: bool = False

    @property
    def place(self) -> str:
        return self.bad.place

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(column_key(name), []).append(name)
        return names

    def find(self, name: str) -> str | None:
        matches = self._by_key.get(column_key(name), [])
        if len(matches) > 1 and name not in matches:
            raise DomiError(f"{self.place}: {quoted(name)} could be any of {listed(matches)}")
        return name if name in matches else next(iter(matches), None)

    def require(self, name: str, option: str) -> str:
        found = self.find(name)
        if found is None:
            raise missing_column(self.place, name, option, self.columns)
        return found

    def matching(self, patterns: Iterable[str], option: str) -> list[str]:
        """The columns that `patterns` name, match as globs, or hold as a vector."""
        found: list[str] = []
        for pattern in patterns:
            key = column_key(pattern)
            globbed = [
                name
                for name in ([] if self.find(pattern) else self.columns)
                if fnmatchcase(column_key(name), key) or column_key(name).startswith(f"{key}[")
            ]
            found += globbed or [self.require(pattern, option)]
        return list(dict.fromkeys(found))

    def typed(self, name: str) -> Typed:
        return self.types.get(name, _UNTYPED)

    def text(self, name: str) -> list[str]:
        column, source = self.columns[name], self.typed(name).source
        if isinstance(column, list):
            return column
        try:
            return list(map(as_text, source.to_pylist() if source else column.tolist()))
        except (OverflowError, ValueError):  # a year that Python cannot hold
            return list(map(as_text, source.cast("string").to_pylist()))

    def sample(self, name: str) -> list[str]:
        """Up to a thousand filled cells, from all over the column."""
        column = self.columns[name]
        if not isinstance(column, list):
            known = np.ma.compressed(column)
            return list(filter(None, map(as_text, _spread(known[~np.isnan(known)]).tolist())))
        filled = [cell for cell in _spread(column) if not is_missing(cell)]
        # A column that is mostly gaps needs a closer look.
        few = len(filled) < _SAMPLE // 10 < len(column)
        return _spread([cell for cell in column if not is_missing(cell)]) if few else filled

    def with_bad_rows_empty(self) -> "Cells":
        """So that a row that is left out, such as one of units, has no say in what a column is."""
        if not self.bad.faults:
            return self
        columns = {name: column.copy() for name, column in self.columns.items()}
        for column in columns.values():
            for row in self.bad.faults if isinstance(column, list) else ():
                column[row] = ""
        return replace(self, columns=columns)

    def with_declared_missing(
        self, missing_values: Collection[str] | None, names: Iterable[str] = ()
    ) -> "Cells":
        """With gaps for the declared values, in the columns `names` or else in all."""
        if not set(missing_values or ()) - {OFF}:
            return self
        assert missing_values is not None
        columns, types = dict(self.columns), dict(self.types)
        for name in names or self.columns:
            column, typed = columns[name], self.typed(name)
            if isinstance(column, list):
                words = declared_words(column, missing_values)
                columns[name] = ["" if cell in words else cell for cell in column]
            elif typed.kind in (None, "category") and column.dtype != bool:
                gaps = is_declared(np.ma.getdata(column), missing_values)
                columns[name] = np.ma.masked_where(gaps, column)
                types[name] = typed._replace(source=None)  # or its text would come from there
        return replace(self, columns=columns, types=types)

    def subset(self, rows: np.ndarray) -> "Cells":
        picked = rows.tolist()
        columns: dict[str, Column] = {
            name: [column[row] for row in picked] if isinstance(column, list) else column[rows]
            for name, column in self.columns.items()
        }
        old = self.bad.faults
        faults = {at: old[row][:] for at, row in enumerate(picked) if row in old}
        bad = replace(self.bad, origins=self.bad.origins[rows], faults=faults)
        return replace(self, columns=columns, bad=bad)


def _spread(values: Any) -> Any:
    return values[:: max(1, -(-len(values) // _SAMPLE))]


def is_missing(cell: str) -> bool:
    """Whether it is a usual way to write that a number or a date is missing."""
    return cell.lower() in _GAPS


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(column_key(name)) or _CAMEL_ID.fullmatch(name))


def missing_column(place: str, name: str, option: str, columns: Iterable[str]) -> DomiError:
    return DomiError(
        f"{place} has no column {quoted(name)} (see {keyword(option)}); its columns are "
        f"{listed(columns)}"
    )


def named_columns(place: str, pairs: Iterable[tuple[str, Column]]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, column in pairs:
        if name in columns:
            raise DomiError(f"{place} has two columns named {quoted(name)}; rename one")
        columns[name] = column
    return columns


def notice_lookalikes(place: str, values: Iterable[str]) -> None:
    """Point out values that stay distinct but are probably one."""
    spellings: dict[str, list[str]] = {}
    for value in sorted(values):
        spellings.setdefault(value_key(value), []).append(value)
    if alike := [value for group in spellings.values() if group[1:] for value in group]:
        notices.warning("%s has values that look alike but stay distinct: %s", place, listed(alike))


def as_text(value: object) -> str:
    """A typed value as a cell of text."""
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        value = text if text.isprintable() and "\ufffd" not in text else value.hex()
    if isinstance(value, float) and not np.isfinite(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    missing = value is None or type(value).__name__ in ("NAType", "NaTType")
    return "" if missing else str(value).strip()


def number_text(value: float) -> str:
    """A typed number among cells of text, written so that 1.234 cannot be taken for 1234."""
    text = as_text(value)
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text


def as_integers(cells: list[str]) -> Column:
    """`cells` as integers if that loses nothing, as with "7" but not "007"."""
    if not all(map(_INTEGER.fullmatch, set(cells))):
        return cells
    return np.ma.array([int(cell or 0) for cell in cells], mask=[not cell for cell in cells])


def vector_columns(name: str, values: np.ndarray) -> list[tuple[str, Column]]:
    """`[rows, d]` as d columns."""
    return [(f"{name}[{index}]", values[:, index]) for index in range(values.shape[1])]
