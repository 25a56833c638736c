"""Numbers typed as text, with either decimal mark and any usual thousands separator."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.data.bad_rows import quoted
from domi_jax.data.tables.columns import Cells

_SPACERS = " \u00a0\u202f\u2009'’"
_MARKS = {"point": (".", "," + _SPACERS), "comma": (",", "." + _SPACERS)}
_NUMBER = {
    decimal: re.compile(
        rf"[-+−]?((\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+−]?\d+)?"
    )
    for decimal, (mark, groups) in _MARKS.items()
}
_TO_PLAIN = {
    decimal: str.maketrans(f"{mark}−", ".-", groups) for decimal, (mark, groups) in _MARKS.items()
}
_TRUTH = {"true": 1.0, "false": 0.0}
_GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "inf", "-inf"}
# An amount with a unit, sign or bracket around it: not a number, but no category either.
_AMOUNT = re.compile(
    rf"[-+−(<>~'$€£¥\s]*[.,]?\d[\d.,{_SPACERS}]*([eE][-+]?\d+)?(\s*[-%$€£¥)]|\s[^\W\d]{{1,3}})?"
)
_DOTTED_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.(\d\d|\d{4})")
_SAMPLE = 1000


def looks_numeric(cells: list[str]) -> bool:
    """Whether at least half of the filled cells are meant as numbers."""
    filled = [cell for cell in cells[:: -(-len(cells) // _SAMPLE)] if not is_gap(cell)]
    filled = filled or [cell for cell in cells if not is_gap(cell)]
    amounts = sum(
        cell.lower() in _TRUTH or bool(_AMOUNT.fullmatch(cell) and not _DOTTED_DATE.fullmatch(cell))
        for cell in filled
    )
    return 2 * amounts >= len(filled) > 0


def is_gap(cell: str) -> bool:
    return cell.lower() in _GAPS


def decimal_mark(table: Cells, names: Iterable[str]) -> str:
    """The mark that the numeric columns `names` show: "point" or "comma"."""
    marked = (
        (name, row, cell)
        for name in names
        if isinstance(cells := table.columns[name], list)
        for row, cell in islice(
            ((row, cell) for row, cell in enumerate(cells) if "," in cell or "." in cell), _SAMPLE
        )
    )
    votes: Counter[str] = Counter()
    doubt = None
    for name, row, cell in marked:
        fits = [decimal for decimal, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(fits) == 1:
            votes[fits[0]] += 1
        # Semicolons are the sign of a locale in which 1.234 may be a thousand and more.
        elif fits and doubt is None and ("," in cell or table.semicolons):
            doubt = f"row {table.bad.origins[row]}: {quoted(cell)} in column {quoted(name)}"
    if doubt and len(votes) != 1:
        raise DomiError(
            f"{table.place}, {doubt} could have a decimal mark or a thousands separator; "
            "pass --decimal point or --decimal comma"
        )
    return "comma" if votes["comma"] > votes["point"] else "point"


def parse_numbers(cells: list[str], decimal: str) -> np.ndarray:
    """float64, with NaN for a cell that is no number."""
    joined = "".join(cells)
    # float() would read 1_2 as 12, and knows no thousands separator.
    if "_" not in joined and (decimal == "point" or "." not in joined):
        plain = cells if decimal == "point" else (cell.replace(",", ".") for cell in cells)
        with suppress(ValueError):
            return np.fromiter(map(float, plain), np.float64, len(cells))
    pattern, to_plain = _NUMBER[decimal], _TO_PLAIN[decimal]
    return np.array(
        [
            float(cell.translate(to_plain))
            if pattern.fullmatch(cell)
            else _TRUTH.get(cell.lower(), np.nan)
            for cell in cells
        ]
    )
