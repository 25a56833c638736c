"""Numbers written as text: either decimal mark, thousands separators, currencies and units."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.data.columns.cells import LIKE_THOUSANDS, Cells, is_missing

SPACERS = " \u00a0\u202f\u2009'’"  # they group thousands, under either decimal mark
TRUTH = {"true": 1.0, "false": 0.0}
_DECIMAL_AND_GROUP_MARKS = {"point": (".", "," + SPACERS), "comma": (",", "." + SPACERS)}
_NUMBER = {
    decimal: re.compile(
        rf"[-+−]?((\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+−]?\d+)?"
    )
    for decimal, (mark, groups) in _DECIMAL_AND_GROUP_MARKS.items()
}
_TO_PYTHON = {
    decimal: str.maketrans(f"{mark}−", ".-", groups)
    for decimal, (mark, groups) in _DECIMAL_AND_GROUP_MARKS.items()
}
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_LETTER = r"[^\W\d_]"
_AMOUNT = re.compile(
    rf"""'?(?P<bound>[<>]=?|[≤≥~])?\s?
    (?P<front>[-+−(]?\s?(?P<currency>{_CURRENCY})?\s*[-+−(]?)
    (?P<digits>[.,]?\d(?:[\d.,{SPACERS}]*\d)?[.,]?(?:[eE][-+−]?\d+)?)
    (?P<back>[-−+)]?)\s?
    (?P<unit>[%‰$€£¥₹₩₽℃℉°]|°?{_LETTER}{{1,12}}[23]?(?:/{_LETTER}{{1,6}}[23]?)?\.?)?
    (?P<end>\)?)""",
    re.VERBOSE,
)
_FULL_WIDTH = str.maketrans("．，－％", ".,-%")
_MAX_CELL_LENGTH = 60
_SAMPLE_SIZE = 1000
_MAX_UNITS = 3


class Amount(NamedTuple):
    """A number as written. `bound` marks one such as 3+ or <0.5."""

    digits: str
    negative: bool = False
    unit: str = ""
    bound: bool = False


class ParsedNumbers(NamedTuple):
    """A column as numbers.

    Attributes:
        values: NaN where a cell is missing or faulty.
        faults: what is wrong with each faulty cell, by its text.
        bounds: the cells that are bounds or estimates, such as 3+ or <0.5.
    """

    values: np.ndarray
    unit: str = ""
    faults: dict[str, str] = {}  # noqa: RUF012
    bounds: tuple[str, ...] = ()


def as_amount(cell: str) -> Amount | None:
    """The digits, sign and unit of a cell such as "$(1,200)" or "5 kg"; None if it is no number."""
    if cell.lower() in TRUTH:
        return Amount(str(int(TRUTH[cell.lower()])))
    match = (
        _AMOUNT.fullmatch(cell.translate(_FULL_WIDTH)) if len(cell) <= _MAX_CELL_LENGTH else None
    )
    if match is None:
        return None
    sign_marks = match["front"] + match["back"] + match["end"]
    signs = sum(map(sign_marks.count, "-−("))
    if signs > 1 or sign_marks.count("(") != sign_marks.count(")"):
        return None
    unit = " ".join(filter(None, match.group("currency", "unit"))).removesuffix(".")
    unit = unit.removesuffix("s") if len(unit) > 3 and "/" not in unit else unit  # 1 day, 2 days
    return Amount(match["digits"], signs == 1, unit, bool(match["bound"] or match["back"] == "+"))


def looks_numeric(sample: list[str]) -> bool:
    """Whether at least half of these filled cells are meant as numbers."""
    amounts = [amount for amount in map(as_amount, sample) if amount and _marks_that_fit(amount)]
    units = Counter(amount.unit for amount in amounts if amount.unit)
    # Letters of many kinds after a number make a code or an address, and not a measure.
    with_rare_unit = sum(count for _, count in units.most_common()[_MAX_UNITS:])
    measures = len(amounts) - (units.total() if 20 * with_rare_unit > len(amounts) else 0)
    return 2 * measures >= len(sample) > 0


def decimal_mark(table: Cells, names: Iterable[str], trained: str | None = None) -> str | None:
    """The mark that the numeric columns `names` show: "point", "comma", or None if they show none.

    Cells that are valid under only one mark vote for it. If they leave a cell such as 1,234 open,
    the mark of training, `trained`, decides, or else the user must.
    """
    texts = {name: cells for name in names if isinstance(cells := table.columns[name], list)}
    texts = {name: cells for name, cells in texts.items() if not table.typed(name).ticked}
    has_commas = any("," in "".join(cells) for cells in texts.values())
    # Semicolons are the sign of a locale in which 1.234 may be a thousand and more.
    points_may_group = table.delimiter == ";" or trained == "comma"
    votes: Counter[str] = Counter()
    ambiguous = None
    for name, cells in texts.items():
        marked = ((row, cell) for row, cell in enumerate(cells) if "," in cell or "." in cell)
        for row, cell in islice(marked, _SAMPLE_SIZE):
            amount = as_amount(cell)
            marks = _marks_that_fit(amount) if amount and re.search("[.,]", amount.digits) else []
            if marks == ["point"] and not has_commas:
                return "point"
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and ambiguous is None and ("," in cell or points_may_group):
                ambiguous = f"{table.bad.name(row)}: {quoted(cell)} in column {quoted(name)}"
    delimiter_disagrees = (trained, table.delimiter) in (("comma", ","), ("point", ";"))
    if ambiguous and not votes and trained and not delimiter_disagrees:
        return trained
    if ambiguous and len(votes) != 1:
        raise DomiError(
            f"{table.place}, {ambiguous} could have a decimal mark or a thousands separator; "
            f"pass {keyword('decimal', 'point')} or {keyword('decimal', 'comma')}"
        )
    return ("comma" if votes["comma"] > votes["point"] else "point") if votes else None


def rows_like_thousands(cells: list[str], values: np.ndarray) -> list[int]:
    """Those of cells such as 450.000 that may be 450000, as the other `values` are whole and large.

    The first of the `values` are what the `cells` were read as.
    """
    small = np.flatnonzero(np.abs(values[: len(cells)]) < 1000).tolist()
    rows = [row for row in small if LIKE_THOUSANDS.fullmatch(cells[row])]
    others = np.abs(np.delete(values, rows))
    others = others[others > 0]
    if not len(others) or np.mean(others % 1 == 0) < 0.9:
        return []
    typical = np.median(others)
    return [row for row in rows if typical > abs(values[row]) * 1000**0.5]


def read_numbers(cells: list[str], decimal: str | None, unit: str | None = None) -> ParsedNumbers:
    """The cells as numbers in `unit`, or else in their commonest. A percentage becomes a share."""
    decimal = decimal or "point"
    if (values := python_floats(cells, decimal)) is not None:
        return ParsedNumbers(values)
    counts = Counter(cells)
    amounts = {cell: as_amount(cell) for cell in counts if not is_missing(cell)}
    units: Counter[str] = Counter()
    for cell, amount in amounts.items():
        if amount and amount.digits.strip("0.,"):  # a zero is the same in every unit
            units[amount.unit] += counts[cell]
    if unit is None or unit not in units:
        unit = max(units, key=units.__getitem__, default="")
    value_of, faults = {}, {}
    for cell, amount in amounts.items():
        value = np.nan if amount is None else plain_number(amount.digits, decimal)
        if amount is None or np.isnan(value):
            faults[cell] = "is not a number"
        elif amount.unit != unit and value and not _same_money(amount.unit, unit, units):
            faults[cell] = f"is not in its unit {quoted(unit)}" if unit else "has a unit"
        else:
            value_of[cell] = (-value if amount.negative else value) / (100 if unit == "%" else 1)
    bounds = tuple(cell for cell, amount in amounts.items() if amount and amount.bound)
    values = np.fromiter((value_of.get(cell, np.nan) for cell in cells), np.float64, len(cells))
    return ParsedNumbers(values, unit, faults, bounds)


def plain_numbers(cells: list[str], decimal: str) -> np.ndarray:
    """float64, with NaN for a cell that is anything but a bare number."""
    values = python_floats(cells, decimal)
    return np.array([plain_number(cell, decimal) for cell in cells]) if values is None else values


def plain_number(cell: str, decimal: str) -> float:
    """A bare number or a truth value; NaN for anything else."""
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal]))
    return TRUTH.get(cell.lower(), np.nan)


def python_floats(cells: list[str], decimal: str) -> np.ndarray | None:
    """The quick path. None unless every cell is empty or a number that `float` can read."""
    all_text = "".join(cells)
    # float() would read 1_2 as 12, and knows no thousands separator.
    if "_" not in all_text and (decimal == "point" or "." not in all_text):
        plain = cells if decimal == "point" else [cell.replace(",", ".") for cell in cells]
        plain = [cell or "nan" for cell in plain] if "" in plain else plain
        with suppress(ValueError):
            return np.fromiter(map(float, plain), np.float64, len(cells))
    return None


def _marks_that_fit(amount: Amount) -> list[str]:
    """The decimal marks under which it is a valid number. 1,234 is one under both."""
    return [decimal for decimal, pattern in _NUMBER.items() if pattern.fullmatch(amount.digits)]


def _same_money(one: str, other: str, units: Iterable[str]) -> bool:
    """5 beside $5 is the same amount. 5 beside 5% or 5k may not be."""
    written = [unit for unit in units if unit]
    return "" in (one, other) and len(written) == 1 and bool(re.fullmatch(_CURRENCY, written[0]))
