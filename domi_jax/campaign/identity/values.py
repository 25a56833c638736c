"""A column's cells as values, so that they compare equal however a spreadsheet has written them."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from domi_jax.core.encoding import InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import without_notices
from domi_jax.core.row_hashes import digest_codes, mixed
from domi_jax.data.columns import column_types, dates, numbers
from domi_jax.data.columns.cells import Cells, Column, as_text, is_missing

ALL_DIGITS = 17
_NOISE = 1e-14  # the share by which a fraction may change when a program reads and writes it
_SCIENTIFIC = (1e-4, 1e11)  # outside these, a spreadsheet writes 1.23457E+11
_TIME_STEPS = (86_400, 60, 1)  # seconds
_SAMPLE = 2000
_LONG_NUMBER = re.compile(r"\d{16,}")
_CODE = re.compile(r"0*(\d+)(?:[.,]0*)?")
_A_NUMBER = np.uint64(1)


class Style(NamedTuple):
    """How a column is written.

    Attributes:
        kind: "number", "date", "time" or "text".
        step: the finest that its numbers show, or for dates and times their seconds.
        digits: the most that its tiny, its ordinary and its huge numbers have.
    """

    kind: str
    decimal: str | None = None
    date_order: str | None = None
    step: float = 0.0
    digits: tuple[int, ...] = ()

    def width(self, values: np.ndarray) -> np.ndarray:
        """Of the range of numbers that would be written like each of `values`."""
        if self.kind != "number":
            return np.full(len(values), self.step)
        digits = np.array(self.digits)[np.digitize(np.abs(values), _SCIENTIFIC)]
        return np.maximum(self.step, 10.0 ** (_exponents(values) + 1 - digits))

    def position(self, values: np.ndarray) -> np.ndarray:
        """On a scale where 1 is a minute, a hundredth, or the sixth digit of a large number."""
        return 1e5 * np.arcsinh(values / 1e3) if self.kind == "number" else values / 60


class Values(NamedTuple):
    """`numbers` has 0 for a cell that is none. `codes` stand for text and very long numbers."""

    style: Style
    numbers: np.ndarray
    is_number: np.ndarray
    codes: np.ndarray

    @property
    def is_sturdy(self) -> bool:
        """Whether it has no digits or seconds to lose."""
        if self.style.kind == "number":
            return not np.any((self.numbers % 1 != 0) | (np.abs(self.numbers) >= _SCIENTIFIC[1]))
        return self.style.kind == "text" or self.style.step == _TIME_STEPS[0]

    @property
    def exact_codes(self) -> np.ndarray:
        return mixed(self.codes) ^ self.numbers.view(np.uint64)

    @property
    def text_codes(self) -> np.ndarray:
        """In which all numbers are alike."""
        return np.where(self.is_number, _A_NUMBER, self.codes)


def cells_at(table: Cells, name: str, rows: np.ndarray) -> list[str]:
    """As `Cells.text` gives them, without the cost of all other rows."""
    column, source = table.columns[name], table.typed(name).source
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    if table.typed(name).kind in ("date", "time", "category") and source is not None:
        return np.array(table.text(name), object)[rows].tolist()
    return list(map(as_text, column[rows].tolist()))


def read_column(
    table: Cells, name: str, rows: np.ndarray, known: Style | None = None, order: str | None = None
) -> Values:
    """As the kind that is `known`, or else the one that it has. `order` is that of its dates."""
    kind = known.kind if known else column_types.column_kind(table, name)
    column, typed = table.columns[name], table.typed(name).kind or "number"
    if isinstance(column, list) or kind != typed or kind == "category" or _is_long(column):
        column = cells_at(table, name, rows)
    else:
        column = column[rows]
    style = Style(kind if kind in ("number", "date", "time") else "text", date_order=order)
    if kind == "number":
        try:
            style = style._replace(decimal=numbers.decimal_mark(table, [name]))
        except DomiError:  # such as 1,234 throughout
            style = style._replace(decimal="comma" if table.delimiter == ";" else "point")
    try:
        return as_values(column, style, f"{table.place}: column {quoted(name)}")
    except DomiError:  # the order of day and month is open
        if known:
            raise
        return as_values(column, Style("text"))


def as_values(cells: Column, style: Style, place: str = "") -> Values:
    """With the step and the digits that these cells show."""
    values, style = _numbers(cells, style, place)
    is_number = np.isfinite(values)
    values = np.where(is_number, values, 0.0) + 0.0
    texts = dict.fromkeys(np.flatnonzero(~is_number).tolist(), "")
    if isinstance(cells, list):
        huge = np.flatnonzero(values >= 1e15).tolist()
        long = [row for row in huge if _LONG_NUMBER.fullmatch(cells[row])]  # a float lacks digits
        texts = {row: cells[row] for row in [*texts, *long]}
    distinct = list(set(texts.values()))
    by_text = dict(zip(distinct, digest_codes(map(_plain, distinct)).tolist(), strict=True))
    codes = np.full(len(values), _A_NUMBER)
    codes[list(texts)] = np.array([by_text[text] for text in texts.values()], np.uint64)
    return Values(_with_precision(style, values[is_number]), values, is_number, codes)


def ranges(old: Values, then: Style, now: Style) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least and the greatest that each `old` number may be now, and how much detail it lost."""
    values, before, after = old.numbers, then.width(old.numbers), now.width(old.numbers)
    lost = np.where((after > 1.5 * before) & old.is_number, after, 0.0)
    blur = np.abs(then.position(values + lost) - then.position(values))
    if then.kind != "number" and now.step >= 60:  # seconds are cut off, where digits are rounded
        cut = np.where(lost > 0, values // now.step * now.step, values)
        return cut, cut, blur
    reach = lost / 2 + np.where((values % 1 != 0) | (lost > 0), _NOISE * np.abs(values), 0.0)
    reach = reach if then.kind == "number" else lost
    return values - reach, values + reach, blur


def _is_long(column: np.ndarray) -> bool:
    return column.dtype.kind in "iu" and bool(np.any(np.abs(column) >= 10**15))


def _numbers(cells: Column, style: Style, place: str) -> tuple[np.ndarray, Style]:
    """NaN for a cell that is none. Dates and times are seconds."""
    if not isinstance(cells, list):
        values = np.ma.filled(cells.astype(np.float64), np.nan)
    elif style.kind == "number":
        values = numbers.read_numbers(cells, style.decimal).values
        # Which unit is the commonest depends on the rows at hand.
        for row in np.flatnonzero(np.isnan(values)).tolist():
            if not is_missing(cells[row]):
                values[row] = numbers.read_numbers([cells[row]], style.decimal).values[0]
    elif style.kind == "time":
        values = dates.read_times(cells).values
    elif style.kind == "date":
        with without_notices():
            found = dates.read_dates(place, cells, style.date_order, InputColumn("", "date"))
        values, style = found.values, style._replace(date_order=found.order)
    else:
        values = np.full(len(cells), np.nan)
    return (values if style.kind == "number" else np.round(values * 86_400, 3)), style


def _plain(cell: str) -> bytes:
    text = " ".join(unicodedata.normalize("NFC", cell).split()).removeprefix("'")
    if code := _CODE.fullmatch(text):  # a spreadsheet drops the zeros of 007
        text = code[1]
    text = text.lower() if text.lower() in numbers.TRUTH else text
    return b"" if is_missing(text) else text.encode(errors="replace")


def _with_precision(style: Style, values: np.ndarray) -> Style:
    if style.kind != "number":
        fitting = (step for step in _TIME_STEPS if not np.any(values % step))
        return style._replace(step=next(fitting, 0.001))
    values = np.abs(values[values != 0])
    sizes, digits, decimals = np.digitize(values, _SCIENTIFIC), [], 0
    for size in range(3):
        part = values[sizes == size]
        fractions = part[part % 1 != 0]
        part = np.concatenate([each[:: len(each) // _SAMPLE + 1] for each in (part, fractions)])
        shown = _digits(part)
        # Whole numbers of an ordinary size are written in full.
        in_full = not len(part) or (size == 1 and not len(fractions))
        digits.append(ALL_DIGITS if in_full else int(shown.max()))
        decimals = max(decimals, int(np.max(shown - 1 - _exponents(part), initial=0)))
    return style._replace(step=10.0**-decimals, digits=tuple(digits))


def _digits(values: np.ndarray) -> np.ndarray:
    """The significant ones of each number."""
    leading, digits = values / 10.0 ** _exponents(values), np.full(len(values), ALL_DIGITS)
    for count in range(14, 0, -1):
        digits[np.abs(leading.round(count - 1) - leading) <= 4e-15] = count
    return digits


def _exponents(values: np.ndarray) -> np.ndarray:
    return np.floor(np.log10(np.maximum(np.abs(values), 1e-300)))
