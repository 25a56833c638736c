"""Numbers written as text: either decimal mark, thousands separators, currencies and units."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.data.columns import digits
from domi_jax.data.columns.cells import LIKE_THOUSANDS, Cells, evenly_spaced, is_missing
from domi_jax.data.columns.digits import SPACERS
from domi_jax.data.columns.text import TextColumn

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
_PLAINEST = re.compile(r"-?\d{1,20}([.,]\d{1,20})?")
_ALIKE_DIGITS = str.maketrans("3456789", "2111111")  # no rule about marks tells them apart
_AROUND_DIGITS = re.compile(r"(\D*)\d(?:.*\d)?(\D*)")
_FEW_CELLS = 100  # Python reads so few sooner than Arrow does
_MOST_FORMS = 4
_ROWS_SEARCHED_AT_ONCE = 4096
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
        _AMOUNT.fullmatch(cell.translate(_FULL_WIDTH)) if len(cell) <= digits.MAX_LENGTH else None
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
    if 2 * sum(1 for _ in filter(_PLAINEST.fullmatch, sample)) > len(sample):
        return True
    fitting = {cell: a for cell in set(sample) if (a := as_amount(cell)) and _marks_that_fit(a)}
    amounts = [fitting[cell] for cell in sample if cell in fitting]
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
    texts = {name: c for name in names if isinstance(c := table.columns[name], TextColumn)}
    texts = {name: cells for name, cells in texts.items() if not table.typed(name).ticked}
    has_commas = any(cells.holds(",") for cells in texts.values())
    # Semicolons are the sign of a locale in which 1.234 may be a thousand and more.
    points_may_group = table.delimiter == ";" or trained == "comma"
    votes: Counter[str] = Counter()
    ambiguous, marks_of = None, cache(_marks_shown)
    for name, cells in texts.items():
        for row, cell in islice(_marked_cells(cells), _SAMPLE_SIZE):
            marks = marks_of(cell.translate(_ALIKE_DIGITS))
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


def _marked_cells(cells: TextColumn) -> Iterator[tuple[int, str]]:
    """The cells that have a point or a comma, with their rows."""
    if not (cells.holds(".") or cells.holds(",")):
        return
    for start in range(0, len(cells), _ROWS_SEARCHED_AT_ONCE):
        part = TextColumn(cells.arrow.slice(start, _ROWS_SEARCHED_AT_ONCE))
        rows = np.flatnonzero(part.matches("(?s).*[.,].*"))[:_SAMPLE_SIZE]
        yield from zip((start + rows).tolist(), part.take(rows)[:], strict=True)


def _marks_shown(cell: str) -> list[str]:
    amount = as_amount(cell)
    return _marks_that_fit(amount) if amount and re.search("[.,]", amount.digits) else []


def rows_like_thousands(cells: Sequence[str], values: np.ndarray) -> list[int]:
    """Those of cells such as 450.000 that may be 450000, as the other `values` are whole and large.

    The first of the `values` are what the `cells` were read as.
    """
    looks_so = TextColumn.of(cells).matches(LIKE_THOUSANDS.pattern.replace(r"\d", r"\p{Nd}"))
    rows = np.flatnonzero(looks_so & (np.abs(values[: len(cells)]) < 1000))
    if not len(rows):
        return []
    others = np.abs(np.delete(values, rows))
    others = others[others > 0]
    if not len(others) or np.mean(others % 1 == 0) < 0.9:
        return []
    return rows[np.median(others) > np.abs(values[rows]) * 1000**0.5].tolist()


def read_numbers(
    cells: Sequence[str], decimal: str | None, unit: str | None = None
) -> ParsedNumbers:
    """The cells as numbers in `unit`, or else in their commonest. A percentage becomes a share."""
    decimal = decimal or "point"
    values, are_all_read = _floats(cells, decimal)
    if are_all_read:
        return ParsedNumbers(values)
    column = TextColumn.of(cells)
    forms = [("", np.flatnonzero(~np.isnan(values))), *_read_usual_forms(column, decimal, values)]
    values[values == 0] = np.nan  # a zero is the same in every unit, so its form says nothing
    forms = [(own_unit, rows[~np.isnan(values[rows])]) for own_unit, rows in forms]
    amount_of = cache(as_amount)
    units = _count_units(forms, column, np.flatnonzero(np.isnan(values)), amount_of)
    if unit is None or unit not in units:
        unit = max(units, key=units.__getitem__, default="")
    for own_unit, rows in forms:
        if own_unit != unit and not _same_money(own_unit, unit, units):
            values[rows] = np.nan
    others = column.take(unread := np.isnan(values))
    amounts = {cell: amount_of(cell) for cell in others.distinct if not is_missing(cell)}
    value_of, faults = {}, {}
    for cell, amount in amounts.items():
        value = np.nan if amount is None else plain_number(amount.digits, decimal)
        if amount is None or np.isnan(value):
            faults[cell] = "is not a number"
        elif amount.unit != unit and value and not _same_money(amount.unit, unit, units):
            faults[cell] = f"is not in its unit {quoted(unit)}" if unit else "has a unit"
        else:
            value_of[cell] = -value if amount.negative else value
    values[unread] = np.array([value_of.get(c, np.nan) for c in others.distinct])[others.codes]
    bounds = tuple(cell for cell, amount in amounts.items() if amount and amount.bound)
    return ParsedNumbers(values / 100 if unit == "%" else values, unit, faults, bounds)


def _floats(cells: Sequence[str], decimal: str) -> tuple[np.ndarray, bool]:
    """`python_floats` and True; or, if that gives None, the bare numbers among NaN and False."""
    if len(cells) <= _FEW_CELLS:
        few = python_floats(cells[:], decimal)
        return np.full(len(cells), np.nan) if few is None else few, few is not None
    column = TextColumn.of(cells)
    values = digits.bare_numbers(column, decimal)
    unread = np.isnan(values) & (column.sizes > 0)
    if not unread.any():
        return values, True
    others = column.take(unread)
    if python_floats(others[:_FEW_CELLS], decimal) is None:
        return values, False
    if (distinct := python_floats(others.distinct, decimal)) is not None:
        values[unread] = distinct[others.codes]
    return values, distinct is not None


def _read_usual_forms(
    column: TextColumn, decimal: str, values: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Fill in the `values` of cells that many write alike, as $1,200 and $35.5 are.

    For each such form, it gives the unit and the rows.
    """
    unread = np.flatnonzero(np.isnan(values))
    if len(unread) <= _FEW_CELLS:
        return
    sample = map(_AROUND_DIGITS.fullmatch, evenly_spaced(column.take(unread), _FEW_CELLS))
    forms = Counter(match.groups() for match in sample if match)
    for (front, back), _ in forms.most_common(_MOST_FORMS):
        amount = as_amount(f"{front}1{back}")
        if amount and amount.digits == "1" and not amount.bound:
            numbers = digits.numbers_between(front, column.take(unread), back, decimal)
            values[unread] = -numbers if amount.negative else numbers
            yield amount.unit, unread[~np.isnan(numbers)]
            unread = unread[np.isnan(numbers)]


def _count_units(
    forms: list[tuple[str, np.ndarray]],
    column: TextColumn,
    other_rows: np.ndarray,
    amount_of: Callable[[str], Amount | None],
) -> Counter[str]:
    """How many amounts other than zero have each unit, in the order of their first rows."""
    tallies = [(rows[0], unit, len(rows)) for unit, rows in forms if len(rows)]
    others = column.take(other_rows)
    first_rows, counts = other_rows[others.first_rows], np.bincount(others.codes)
    for cell, row, count in zip(others.distinct, first_rows, counts.tolist(), strict=True):
        if (amount := amount_of(cell)) and amount.digits.strip("0.,"):
            tallies.append((row, amount.unit, count))
    units: Counter[str] = Counter()
    for _, unit, count in sorted(tallies):
        units[unit] += count
    return units


def plain_numbers(cells: Sequence[str], decimal: str) -> np.ndarray:
    """float64, with NaN for a cell that is anything but a bare number."""
    values, are_all_read = _floats(cells, decimal)
    if not are_all_read:
        others = TextColumn.of(cells).take(unread := np.isnan(values))
        values[unread] = np.array([plain_number(c, decimal) for c in others.distinct])[others.codes]
    return values


def plain_number(cell: str, decimal: str) -> float:
    """A bare number or a truth value; NaN for anything else."""
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal]))
    return TRUTH.get(cell.lower(), np.nan)


def python_floats(cells: Sequence[str], decimal: str) -> np.ndarray | None:
    """None unless every cell is empty or a number that `float` can read."""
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
