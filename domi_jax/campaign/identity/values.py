"""A column's cells as values, so that they compare equal however a spreadsheet has written them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.encoding import InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed
from domi_jax.core.progress import without_notices
from domi_jax.core.row_hashes import hash_codes, mix_bits
from domi_jax.core.spellings import column_key
from domi_jax.data.columns import column_types, dates, numbers
from domi_jax.data.columns.arrow import frame_cells
from domi_jax.data.columns.cells import Cells, Column, as_text, is_missing
from domi_jax.data.columns.text import TextColumn

DOMAIN_COLUMN = "its domain"  # is added to a frame whose domains were given beside it
_ALL_DIGITS = 17  # of a float64
_SCIENTIFIC_LIMITS = (1e-4, 1e11)  # outside these, a spreadsheet writes 1.23457E+11
_SECONDS_A_DAY = 86_400
_TIME_STEPS = (_SECONDS_A_DAY, 60, 1)
_SAMPLE_SIZE = 2000
_LONG_NUMBER = re.compile(r"\d{16,}")
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:[.,]0*)?")
_INDEX_NAME = re.compile(r"unnamed:_.*|index|idx|level_0")
_NUMBER_CODE = np.uint64(1)  # stands for any number, where codes stand for text


class ColumnStyle(NamedTuple):
    """How a column is written. A campaign stores it as a list, so the order of fields is fixed.

    Attributes:
        kind: "number", "date", "time" or "text".
        step: the smallest difference that its cells can show; for dates and times, in seconds.
        digits: the most significant digits that its tiny, its ordinary and its huge numbers have.
    """

    kind: str
    decimal: str | None = None
    date_order: str | None = None
    step: float = 0.0
    digits: tuple[int, ...] = ()

    def resolution(self, values: np.ndarray) -> np.ndarray:
        """For each value, the width of the range of numbers that would be written just like it."""
        if self.kind != "number":
            return np.full(len(values), self.step)
        digits = np.array(self.digits)[np.digitize(np.abs(values), _SCIENTIFIC_LIMITS)]
        return np.maximum(self.step, 10.0 ** (_exponents(values) + 1 - digits))

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """On a scale that all columns share, where 1 is what a spreadsheet typically drops.

        That is a minute, a hundredth, or the sixth digit of a large number.
        """
        return 1e5 * np.arcsinh(values / 1e3) if self.kind == "number" else values / 60


class ColumnValues(NamedTuple):
    """A parsed column. Each array has an entry for each row.

    Attributes:
        numbers: dates and times in seconds, and 0 for a cell that is no number.
        codes: a hash of the text, for a cell that is no number or has too many digits for a float.
    """

    style: ColumnStyle
    numbers: np.ndarray
    is_number: np.ndarray
    codes: np.ndarray

    @property
    def survives_rounding(self) -> bool:
        """Whether it has no digits or seconds that a spreadsheet could drop."""
        if self.style.kind == "number":
            is_huge = np.abs(self.numbers) >= _SCIENTIFIC_LIMITS[1]
            return not np.any((self.numbers % 1 != 0) | is_huge)
        return self.style.kind == "text" or self.style.step == _SECONDS_A_DAY

    @property
    def is_empty(self) -> bool:
        return bool(np.all(self.codes == hash_texts([""], _normalized)[0]))

    @property
    def exact_codes(self) -> np.ndarray:
        """A uint64 for each cell, equal for equal values."""
        return mix_bits(self.codes) ^ self.numbers.view(np.uint64)

    @property
    def text_codes(self) -> np.ndarray:
        """As `exact_codes`, but all numbers get the same code."""
        return np.where(self.is_number, _NUMBER_CODE, self.codes)


@dataclass(frozen=True, eq=False)
class SourceTable:
    """The table that some data was read from. Its methods take rows of the data.

    Attributes:
        rows: for each row of the data, its row in `cells`.
        columns: the names of those that identify a row, which are all but the label.
        is_frame: it is a frame of inputs, and its `DOMAIN_COLUMN` was added.
    """

    cells: Cells
    rows: np.ndarray
    columns: list[str]
    date_order: str | None = None
    is_frame: bool = False
    domain_column: str | None = None

    @classmethod
    def of(cls, data: DomainData, date_order: str | None = None) -> Self | None:
        if data.provenance is not None and data.provenance.table is not None:
            cells, rows, is_frame = data.provenance.table, data.provenance.positions, False
        elif data.raw.frame is not None:
            cells = frame_cells(data.raw.frame, "x", with_index=False)
            rows, is_frame = data.raw.frame_rows[data.raw.rows], True
            domains = np.full(len(cells.bad.origins), "", object)
            domains[rows] = np.array(list(map(as_text, data.domain_names)), object)[data.domain_ids]
            cells = replace(cells, columns={**cells.columns, DOMAIN_COLUMN: TextColumn(domains)})
        else:
            return None
        columns = [name for name in cells.columns if name != data.encoding.label_column]
        domain_column = DOMAIN_COLUMN if is_frame else data.encoding.domain_column
        return cls(cells, rows, columns, date_order, is_frame, domain_column)

    def check_has_columns(self, names: Sequence[str]) -> None:
        if missing := [name for name in names if self.cells.find(name) is None]:
            raise DomiError(
                f"{self.cells.place} has no column {listed(missing)}, by which the campaign knows "
                "its rows; put it back"
            )

    def texts(self, name: str, rows: np.ndarray | None = None) -> list[str]:
        """A column's text in all rows or in those, if possible without converting the others."""
        column, typed = self.cells.columns[name], self.cells.typed(name)
        lines = self.rows if rows is None else self.rows[rows]
        if isinstance(column, TextColumn):
            return column.take(lines).tolist()
        if typed.kind in ("date", "time", "category") and typed.source is not None:
            return self.cells.text_column(name).take(lines).tolist()
        return list(map(as_text, column[lines].tolist()))

    def are_equal(self, rows: np.ndarray, columns: Sequence[str] | None = None) -> bool:
        """Whether these rows have the very same text, in all columns or in the given ones."""
        columns = self.columns if columns is None else columns
        return all(len(set(self.texts(column, rows))) == 1 for column in columns)

    def values(self, name: str, recorded_style: ColumnStyle | None = None) -> ColumnValues:
        """Parse a column, as the kind that was recorded or else the kind that it has."""
        cells = self.cells
        kind = recorded_style.kind if recorded_style else column_types.column_kind(cells, name)
        column, declared = cells.columns[name], cells.typed(name).kind or "number"
        is_name = kind != declared or kind == "category"
        if isinstance(column, np.ndarray) and (is_name or _is_long(column)):
            column = TextColumn(self.texts(name))
        else:
            column = column.take(self.rows)
        kind = kind if kind in ("number", "date", "time") else "text"
        style = ColumnStyle(kind, date_order=self.date_order)
        if kind == "number":
            try:
                style = style._replace(decimal=numbers.decimal_mark(cells, [name]))
            except DomiError:  # every cell is ambiguous, such as 1,234
                style = style._replace(decimal="comma" if cells.delimiter == ";" else "point")
        try:
            return parse_cells(column, style, cells.place_of(name))
        except DomiError:  # the order of day and month is ambiguous
            if recorded_style:
                raise
            return parse_cells(column, ColumnStyle("text"))


def is_index_name(name: str) -> bool:
    """Whether programs give that name to the row numbers that they write."""
    return bool(_INDEX_NAME.fullmatch(column_key(name)))


def parse_cells(cells: Column, style: ColumnStyle, place: str = "") -> ColumnValues:
    """The result's style has the `step` and the `digits` that these cells show."""
    values, style = _parse_numbers(cells, style, place)
    is_number = np.isfinite(values)
    values = np.where(is_number, values, 0.0) + 0.0  # adding zero turns -0.0 into 0.0
    codes, is_text = np.full(len(values), _NUMBER_CODE), ~is_number
    if isinstance(cells, TextColumn):
        is_huge = values >= 1e15
        is_text[is_huge] = cells.take(is_huge).where(_LONG_NUMBER.fullmatch)
        codes[is_text] = hash_texts(cells.take(is_text), _normalized)
    else:
        codes[is_text] = hash_texts([""], _normalized)
    return ColumnValues(_with_precision(style, values[is_number]), values, is_number, codes)


def hash_texts(texts: Sequence[str], normalize: Callable[[str], bytes]) -> np.ndarray:
    """A uint64 for each text. Each distinct text is normalized and hashed only once."""
    column = TextColumn.of(texts)
    return hash_codes(map(normalize, column.distinct)).take(column.codes)


def _normalized(cell: str) -> bytes:
    text = " ".join(unicodedata.normalize("NFC", cell).split()).removeprefix("'")
    if number := _WHOLE_NUMBER.fullmatch(text):  # a spreadsheet drops the zeros of 007
        text = number[1]
    text = text.lower() if text.lower() in numbers.TRUTH else text
    return b"" if is_missing(text) else text.encode(errors="replace")


def _is_long(column: np.ndarray) -> bool:
    """Whether it has integers with more digits than a float holds."""
    return column.dtype.kind in "iu" and bool(np.any(np.abs(column) >= 10**15))


def _parse_numbers(cells: Column, style: ColumnStyle, place: str) -> tuple[np.ndarray, ColumnStyle]:
    """NaN for a cell that is no number. The style gains the order that dates were read in."""
    if not isinstance(cells, TextColumn):
        values = np.ma.filled(cells.astype(np.float64), np.nan)
    elif style.kind == "number":
        values = numbers.read_numbers(cells, style.decimal).values
        # That reads only the commonest unit, which depends on the rows. Read the others singly.
        others = cells.take(unread := np.isnan(values))
        singly = [
            np.nan if is_missing(cell) else numbers.read_numbers([cell], style.decimal).values[0]
            for cell in others.distinct
        ]
        values[unread] = np.array(singly)[others.codes]
    elif style.kind == "time":
        values = dates.read_times(cells).values
    elif style.kind == "date":
        with without_notices():
            column, days = dates.read_dates(place, cells, style.date_order, InputColumn("", "date"))
        values, style = days.values, style._replace(date_order=column.date_order)
    else:
        values = np.full(len(cells), np.nan)
    return (values if style.kind == "number" else np.round(values * _SECONDS_A_DAY, 3)), style


def _with_precision(style: ColumnStyle, values: np.ndarray) -> ColumnStyle:
    if style.kind != "number":
        fitting_steps = (step for step in _TIME_STEPS if not np.any(values % step))
        return style._replace(step=next(fitting_steps, 0.001))
    values = np.abs(values[values != 0])
    magnitudes, max_digits, decimals = np.digitize(values, _SCIENTIFIC_LIMITS), [], 0
    for magnitude, name in enumerate(["tiny", "ordinary", "huge"]):
        group = values[magnitudes == magnitude]
        fractions = group[group % 1 != 0]
        sample = np.concatenate([v[:: len(v) // _SAMPLE_SIZE + 1] for v in (group, fractions)])
        digits = _significant_digits(sample)
        written_in_full = not len(sample) or (name == "ordinary" and not len(fractions))
        max_digits.append(_ALL_DIGITS if written_in_full else int(digits.max()))
        decimals = max(decimals, int(np.max(digits - 1 - _exponents(sample), initial=0)))
    return style._replace(step=10.0**-decimals, digits=tuple(max_digits))


def _significant_digits(values: np.ndarray) -> np.ndarray:
    mantissas, digits = values / 10.0 ** _exponents(values), np.full(len(values), _ALL_DIGITS)
    for count in range(14, 0, -1):
        digits[np.abs(mantissas.round(count - 1) - mantissas) <= 4e-15] = count
    return digits


def _exponents(values: np.ndarray) -> np.ndarray:
    return np.floor(np.log10(np.maximum(np.abs(values), 1e-300)))
