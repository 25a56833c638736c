"""`Cells`: a table as named columns, whichever format it came from."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from domi_jax.core.arrow_buffers import as_arrow, as_numpy
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.missing import OFF, declared_words, is_declared
from domi_jax.core.names import Names
from domi_jax.core.progress import notices
from domi_jax.core.spellings import column_key, grouped_by, name_key, value_key
from domi_jax.core.threads import parallel_map
from domi_jax.core.types import Frame
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.text import TextColumn

Column = TextColumn | np.ndarray
"""Stripped text, with "" for an empty cell; or numbers, with missing ones masked or NaN."""
ColumnKind = Literal["number", "category", "date", "time"]
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

MAX_UNPACKED_BYTES = 2**33
PARQUET_SUFFIXES = (".parquet", ".pq")
_INTEGER_OR_EMPTY = re.compile(r"0|-?[1-9][0-9]{0,17}|")
MISSING_WORDS = {
    *("", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "missing", "unknown", "\\n"),
    *("-", "--", "–", "—", "?", ".", ".."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
_ID_NAME = re.compile(
    r"(.*[_.-])?(id|uuid|guid)|id_.*|index|idx|row|row_?(id|no|number)|#|no\.|level_0"
    r"|unnamed:_\d+(\.\d+)?|index_level_\d+"
)
_CAMEL_CASE_ID = re.compile(r".*[a-z](Id|ID)")
LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_OWN_NAME_KEY = r"-?\d+([.,]\d*[1-9]0*)?"  # numbers that `name_key` leaves as they are
_SAMPLE_SIZE = 1000
_ROWS_WORTH_THREADS = 20_000


class DeclaredType(NamedTuple):
    """What a typed format, such as Parquet or a data frame, says of a column.

    Attributes:
        kind: None leaves it to the cells. Dates and times are held as days.
        source: the column as Arrow holds it, from which its exact text can be had.
        ticked: each cell lists the codes of ticked boxes; see `ticks.py`.
    """

    kind: ColumnKind | None = None
    source: pa.Array | None = None
    unit: str = ""
    ticked: bool = False

    @property
    def arrow_type(self) -> str:
        return "" if self.source is None else str(self.source.type)


@dataclass(frozen=True)
class Cells:
    """A table that is read, but whose columns have no roles yet.

    Attributes:
        bad: names the rows for messages, and gathers their faults.
        folder: where its image paths start.
        delimiter: if it came from a text file.
        types: for those columns of which the format says something.
        frame: the user's data frame, if it came from one.
        padded: its header ends in empty cells, as a spreadsheet writes it above notes at the side.
        nested: the columns of lists or records. Only those of numbers are among the `columns`.
    """

    columns: dict[str, Column]
    bad: BadRows
    folder: Path
    delimiter: str = ""
    types: dict[str, DeclaredType] = field(default_factory=dict)
    frame: Frame | None = None
    padded: bool = False
    nested: dict[str, pa.Array] = field(default_factory=dict)

    @property
    def place(self) -> str:
        """What messages call the table."""
        return self.bad.place

    def place_of(self, name: str) -> str:
        """What messages call one of its columns."""
        return f"{self.place}: column {quoted(name)}"

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        return grouped_by(column_key, self.columns)

    def find(self, name: str) -> str | None:
        """This table's spelling of the column `name`, or None if it has no such column."""
        matches = self._names_by_key.get(column_key(name), [])
        if len(matches) > 1 and name not in matches:
            raise DomiError(f"{self.place}: {quoted(name)} could be any of {listed(matches)}")
        return name if name in matches else next(iter(matches), None)

    def require(self, name: str, option: str) -> str:
        """As `find`, but a lacking column is an error that points to `option`."""
        if (spelling := self.find(name)) is None:
            raise missing_column(self.place, name, option, self.columns)
        return spelling

    def matching(self, patterns: Iterable[str] | None, option: str) -> list[str]:
        """The columns that `patterns` name, match as globs, or hold as a vector."""
        matches: list[str] = []
        for pattern in patterns or ():
            key = column_key(pattern)
            globbed = [
                name
                for name in ([] if self.find(pattern) else self.columns)
                if fnmatchcase(column_key(name), key) or column_key(name).startswith(f"{key}[")
            ]
            matches += globbed or [self.require(pattern, option)]
        return list(dict.fromkeys(matches))

    def typed(self, name: str) -> DeclaredType:
        return self.types.get(name, DeclaredType())

    def text_column(self, name: str) -> TextColumn:
        """A column as text, whatever its type."""
        column, source = self.columns[name], self.typed(name).source
        if isinstance(column, TextColumn):
            return column
        if source:
            return typed_as_text(source)
        values = Names.of(np.ma.getdata(column))
        texts = TextColumn(map(as_text, values.values.tolist())).take(values.ids)
        return texts.emptied(np.ma.getmaskarray(column))

    def text(self, name: str) -> list[str]:
        """As `text_column`, with a Python string for each row."""
        return self.text_column(name).tolist()

    def sample(self, name: str) -> list[str]:
        """Up to a thousand filled cells, from all over the column."""
        if name not in self._samples:
            self._samples[name] = _sample(self.columns[name])
        return self._samples[name]

    @cached_property
    def _samples(self) -> dict[str, list[str]]:
        return {}

    def map_columns(
        self, work: Callable[[_Item], _Result], columns: Sequence[_Item]
    ) -> Iterator[_Result]:
        """`map`, on all cores if the table is long. `work` must give no notice and no error."""
        is_long = len(self.bad.origins) >= _ROWS_WORTH_THREADS
        return parallel_map(work, columns) if is_long else map(work, columns)

    def find_distinct(self, names: Iterable[str]) -> None:
        """Find the distinct cells of these columns side by side, unless they are like IDs."""
        texts = [cells for name in names if isinstance(cells := self.columns[name], TextColumn)]
        list(self.map_columns(TextColumn.encode, [t for t in texts if not t.mostly_differ]))

    def warn_of_nested_columns(self) -> None:
        for name in self.nested:
            if f"{name}[0]" not in self.columns:
                notices.warning("%s: left out the nested column %s", self.place, quoted(name))

    def with_bad_rows_empty(self) -> "Cells":
        """A row that is left out, such as one of units, must have no say in what a column is."""
        if not self.bad.faults:
            return self
        is_bad = np.zeros(len(self.bad.origins), bool)
        is_bad[list(self.bad.faults)] = True
        columns = {
            name: column.emptied(is_bad) if isinstance(column, TextColumn) else column
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns)

    def with_declared_missing(
        self, missing_values: Collection[str] | None, names: Iterable[str] = ()
    ) -> "Cells":
        """With the user's `missing_values` emptied, in the columns `names` or else in all."""
        if not missing_values or set(missing_values) == {OFF}:
            return self
        columns, types = dict(self.columns), dict(self.types)
        for name in names or self.columns:
            column, declared = columns[name], self.typed(name)
            if isinstance(column, TextColumn):
                columns[name] = column.emptied(column.is_in(_spellings(column, missing_values)))
            elif declared.kind in (None, "category") and column.dtype != bool:
                missing = is_declared(np.ma.getdata(column), missing_values)
                columns[name] = np.ma.masked_where(missing, column)
                types[name] = declared._replace(source=None)  # or `text` would still show them
        return replace(self, columns=columns, types=types)

    def subset(self, rows: np.ndarray) -> "Cells":
        columns: dict[str, Column] = {
            name: cells.take(rows) for name, cells in self.columns.items()
        }
        types = dict(self.types)
        for name, declared in self.types.items():
            source = declared.source
            if source and pa.types.is_primitive(source.type):  # which `text_column` reads
                types[name] = declared._replace(source=source.take(as_arrow(rows)))
        old_faults = self.bad.faults
        still_bad = np.flatnonzero(np.isin(rows, list(old_faults))).tolist()
        faults = {new: old_faults[int(rows[new])][:] for new in still_bad}
        bad = replace(self.bad, origins=self.bad.origins[rows], faults=faults)
        return replace(self, columns=columns, types=types, bad=bad)


def _sample(column: Column) -> list[str]:
    if not isinstance(column, TextColumn):
        values = np.ma.compressed(column)
        values = values[~np.isnan(values)]
        return list(filter(None, map(as_text, values[:: _step(len(values))].tolist())))
    filled = [cell for cell in evenly_spaced(column) if cell.lower() not in MISSING_WORDS]
    if len(filled) < _SAMPLE_SIZE // 10 < len(column):  # mostly missing, so look at every cell
        return evenly_spaced(column.take(~missing_cells(column)))
    return filled


def _spellings(column: TextColumn, missing_values: Collection[str]) -> set[str]:
    """Texts that spell one of the `missing_values`, with all such cells of the column."""
    words = declared_words(column.take(~column.matches(_OWN_NAME_KEY)).distinct, missing_values)
    keys = map(name_key, set(missing_values) - {OFF})
    return words | {key for key in keys if re.fullmatch(_OWN_NAME_KEY, key, re.ASCII)}


def evenly_spaced(cells: Sequence[str], count: int = _SAMPLE_SIZE) -> list[str]:
    """At most `count` of them, from all over."""
    return list(cells[:: _step(len(cells), count)])


def _step(length: int, count: int = _SAMPLE_SIZE) -> int:
    return max(1, math.ceil(length / count))


def missing_cells(column: TextColumn) -> np.ndarray:
    """A mask of those that `is_missing`."""
    missing = column.sizes == 0
    may_be_a_word = ~(missing | column.ends_with_digit)
    missing[may_be_a_word] = column.take(may_be_a_word).where(is_missing)
    return missing


def is_missing(cell: str) -> bool:
    """Whether it is a usual way to write that a number or a date is missing."""
    return cell.lower() in MISSING_WORDS


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(column_key(name)) or _CAMEL_CASE_ID.fullmatch(name))


def missing_column(place: str, name: str, option: str, columns: Iterable[str]) -> DomiError:
    return DomiError(
        f"{place} has no column {quoted(name)} (see {keyword(option)}); its columns are "
        f"{listed(columns)}"
    )


def named_columns(place: str, pairs: Iterable[tuple[str, Column]]) -> dict[str, Column]:
    """The pairs as a dictionary. A name that stands twice is an error."""
    columns: dict[str, Column] = {}
    for name, column in pairs:
        if name in columns:
            raise DomiError(f"{place} has two columns named {quoted(name)}; rename one")
        columns[name] = column
    return columns


def warn_of_lookalikes(place: str, values: Iterable[str]) -> None:
    """Point out values that stay distinct but are probably one."""
    spellings = grouped_by(value_key, sorted(values))
    if alike := [value for group in spellings.values() if len(group) > 1 for value in group]:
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
    return text + "0" if LIKE_THOUSANDS.fullmatch(text) else text


def typed_as_text(values: pa.Array) -> TextColumn:
    """`as_text` of each."""
    if pa.types.is_integer(values.type):
        return TextColumn.stripped(values.cast(pa.string()))
    try:
        encoded = values.dictionary_encode(null_encoding="encode")
        distinct, ids = encoded.dictionary, as_numpy(encoded.indices)
    except pa.ArrowNotImplementedError:  # a type that Arrow cannot hash
        distinct, ids = values, np.arange(len(values))
    try:
        return TextColumn(map(as_text, distinct.to_pylist())).take(ids)
    except (OverflowError, ValueError):  # a year that Python cannot hold
        return TextColumn.stripped(values.cast(pa.string()))


def as_integers(cells: Sequence[str]) -> Column:
    """`cells` as integers if that loses nothing, as with "7" but not "007"."""
    column = TextColumn.of(cells)
    if not all(map(_INTEGER_OR_EMPTY.fullmatch, column.distinct)):
        return column
    integers = np.array([int(cell or 0) for cell in column.distinct], np.int64)
    return np.ma.array(integers[column.codes], mask=column.sizes == 0)


def vector_columns(name: str, values: np.ndarray) -> list[tuple[str, Column]]:
    """`[rows, d]` as d columns."""
    return [(f"{name}[{index}]", values[:, index]) for index in range(values.shape[1])]
