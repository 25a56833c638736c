"""Reads the digits of many cells at once: the numbers of a column, and the clocks in its dates.

These functions take only the plainest forms. `numbers.py` and `dates.py` have the rules, and judge
each distinct cell that is left.
"""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domi_jax.core.arrow_buffers import as_numpy, offsets_and_bytes, strings_from
from domi_jax.data.columns.text import TextColumn

MAX_LENGTH = 60  # of a number with its unit
SPACERS = " \u00a0\u202f\u2009'’"  # they group thousands, under either decimal mark
_ROWS_TRIED_FIRST = 100
_EXPONENT = r"([eE][-+]?\d\d?)?"
_BARE_NUMBER = rf"-?\d*\.?\d+{_EXPONENT}"
_GROUPED_NUMBER = rf"(\d+|[1-9]\d{{0,2}}([,{SPACERS}]\d{{3}})+)(\.\d+)?{_EXPONENT}"
_WITH_CLOCK = (
    r"[^:]+[T ]([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?"
    r"( ?[AaPp][Mm]| ?(Z|UTC)| ?[-+]\d\d(:?\d\d)?)?"
)
_SWAPPED_MARKS = str.maketrans(".,", ",.")
_ZERO = np.uint8(ord("0"))


def bare_numbers(cells: TextColumn, decimal: str) -> np.ndarray:
    """The cells such as -1.5 or 2e9, and NaN for others."""
    cells = _with_decimal_points(cells, decimal)
    possible = cells.ends_with_digit & (cells.sizes <= MAX_LENGTH)
    with suppress(pa.ArrowInvalid):
        # Arrow goes on to the last cell after a fault, and faults are slow.
        _cast(TextColumn(cells.arrow.slice(0, _ROWS_TRIED_FIRST)), possible[:_ROWS_TRIED_FIRST])
        return _cast(cells, possible)
    return _cast(cells, possible & cells.matches(_BARE_NUMBER))


def numbers_between(front: str, cells: TextColumn, back: str, decimal: str) -> np.ndarray:
    """The cells that are `front`, a number such as 1,200.5 and `back`; NaN for others."""
    cells = _with_decimal_points(cells, decimal)
    if decimal == "comma":
        front, back = front.translate(_SWAPPED_MARKS), back.translate(_SWAPPED_MARKS)
    fits = cells.matches(_literal(front) + _GROUPED_NUMBER + _literal(back))
    numbers = pc.utf8_slice_codeunits(cells.arrow, len(front), -len(back) or MAX_LENGTH)
    for mark in filter(cells.holds, "," + SPACERS):
        numbers = pc.replace_substring(numbers, mark, "")
    return _cast(TextColumn(numbers), fits & (cells.sizes <= MAX_LENGTH))


def without_clocks(cells: TextColumn) -> tuple[TextColumn, np.ndarray]:
    """The cells with zeros in their times of day, and the microseconds that were taken out so.

    Few of those cells differ, even if no two moments are the same. A time with PM becomes noon.
    """
    microseconds = np.zeros(len(cells), np.int64)
    if not cells.holds(":"):
        return cells, microseconds
    offsets, data = offsets_and_bytes(cells.arrow)
    data, rows = data.copy(), np.flatnonzero(cells.matches(_WITH_CLOCK))
    colons = offsets[rows].astype(np.intp) + as_numpy(pc.find_substring(cells.arrow, ":"))[rows]
    sizes = offsets[rows + 1] - colons

    def byte_at(place: int) -> np.ndarray:
        """Counted from the first colon; 0 beyond the cell."""
        return data.take(colons + place, mode="clip") * (place < sizes)

    def pop(place: int, is_there: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The digits at that place, which become 0 in `data`, and where there was one."""
        digits = byte_at(place) - _ZERO
        is_digit = (digits < 10) & is_there
        data[colons[is_digit] + place] = _ZERO
        return (digits * is_digit).astype(np.int64), is_digit

    hours = 10 * pop(-2)[0] + pop(-1)[0]
    hours[np.isin(data[offsets[rows + 1] - 1], list(b"Mm"))] %= 12
    minutes = 60 * hours + 10 * pop(1)[0] + pop(2)[0]
    has_seconds = byte_at(3) == ord(":")
    total = (60 * minutes + 10 * pop(4, has_seconds)[0] + pop(5, has_seconds)[0]) * 10**6
    goes_on = has_seconds & (byte_at(6) == ord("."))
    for decimal in range(6):
        if goes_on.any():
            digits, goes_on = pop(7 + decimal, goes_on)
            total += digits * 10 ** (5 - decimal)
    microseconds[rows] = total
    return TextColumn(strings_from(offsets, data)), microseconds


def _with_decimal_points(cells: TextColumn, decimal: str) -> TextColumn:
    """With a decimal comma, points and commas change places."""
    if decimal == "point":
        return cells
    offsets, data = offsets_and_bytes(cells.arrow)
    difference = np.uint8(ord(".") ^ ord(","))  # one bit
    return TextColumn(strings_from(offsets, data ^ (data | difference == ord(".")) * difference))


def _cast(cells: TextColumn, mask: np.ndarray) -> np.ndarray:
    chosen = strings_from(*offsets_and_bytes(cells.arrow), valid=mask)
    values = np.frombuffer(chosen.cast(pa.float64()).buffers()[1] or bytearray(), float, len(mask))
    values[~mask] = np.nan
    return values


def _literal(text: str) -> str:
    """A pattern of RE2, which allows a backslash only before a sign."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)
