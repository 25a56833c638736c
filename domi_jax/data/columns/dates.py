"""Dates and times written as text, and their encoding as a trend and cycles."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from domi_jax.core.encoding import InputColumn
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import notices
from domi_jax.core.spellings import column_key
from domi_jax.data.columns import digits
from domi_jax.data.columns.cells import is_missing
from domi_jax.data.columns.numbers import ParsedNumbers
from domi_jax.data.columns.text import TextColumn

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}
_EPOCH = datetime.datetime(1970, 1, 1)
_SPREADSHEET_EPOCH = -25569  # its day 0 is 30 December 1899
TREND_OVERSHOOT = 0.25  # how far beyond the dates seen, as a share of their span, the trend can go

_TIME = r"\d{1,2}(:\d\d){1,2}([.,]\d+)?(\s?[ap]\.?m\.?)?"
_ZONE = r"(\s?(Z|UTC|GMT|[A-Z]{1,2}[SD]?T))?(\s?[-+]\d\d(:?\d\d)?)?"
_THEN_TIME = rf"(?P<time>(T|,?\s+(at\s)?){_TIME})?{_ZONE}"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?|\d{8}T\d.*")
_NUMERIC_DATE = re.compile(
    r"(?P<a>\d{4}|\d{1,2})(?P<mark>[-/.])\s?(?P<b>\d{1,2})(?P=mark)\s?(?P<c>\d{4}|\d{1,2})"
    + _THEN_TIME,
    re.IGNORECASE,
)
_YEAR_AND_MONTH = re.compile(r"(?P<year>(19|20)\d\d)[-/](?P<month>\d\d)")
_DATE_WITH_MONTH_NAME = re.compile(
    rf"([a-z]{{3,9}},?\s)?(?P<date>{_DAY}[-\s/]?{_MONTH}[-\s/,]*(\d{{4}}|\d\d)"
    rf"|{_MONTH}[-\s]({_DAY},?\s)?\d{{4}}|\d{{4}}[-\s]{_MONTH}[-\s]\d{{1,2}})" + _THEN_TIME,
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?(?:([ap])\.?m\.?)?",
    re.IGNORECASE,
)
_EXIF = re.compile(r"\d{4}:\d\d:\d\d(?= \d)")
_BARE_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_SERIAL = re.compile(r"[2-6]\d{4}(\.\d+)?")
_COMPACT = re.compile(r"(19|20)\d{6}")
_DATE_NAME = re.compile(r"day|(.*[_.-])?(date|datum|fecha|datetime|timestamp|dob)([_.-].*)?")
_CAMEL_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_MAX_CELL_LENGTH = 60
_PLACEHOLDER_DAYS = 20 * 365  # a placeholder lies at least this far from all other dates
POSIX_MIDDLE = 2018.5  # the middle of 1969 to 2068, where POSIX puts years of two digits


def looks_like_dates(name: str, sample: list[str]) -> bool:
    """Whether half of these filled cells are dates. Bare numbers count if the name says so."""
    is_name_of_dates, hits, misses = is_date_name(name), 0, 0
    for cell, count in Counter(sample).items():
        is_bare = not is_name_of_dates and _BARE_NUMBER.fullmatch(cell)
        if is_bare or not _is_date(cell):
            misses += count
        else:
            hits += count
        if 2 * hits >= len(sample) or 2 * misses > len(sample):
            break
    return 2 * hits >= len(sample) > 0


def _is_date(cell: str) -> bool:
    """In any order of day and month."""
    orders = ORDERS if _NUMERIC_DATE.fullmatch(cell[: _MAX_CELL_LENGTH + 1]) else [None]
    return any(not math.isnan(_days_since_1970(order, cell)) for order in orders)


def is_date_name(name: str) -> bool:
    return bool(_DATE_NAME.fullmatch(column_key(_CAMEL_HUMP.sub("_", name))))


def looks_like_times(sample: list[str]) -> bool:
    return 2 * sum(bool(_CLOCK.fullmatch(cell)) for cell in sample) >= len(sample) > 0


def is_serial(cell: str) -> bool:
    """Whether it could be a spreadsheet's count of days, between 1954 and 2091."""
    return bool(_SERIAL.fullmatch(cell))


def read_dates(
    place: str,
    cells: Sequence[str],
    date_order: str | None,
    column: InputColumn,
    middle: float | None = None,
) -> tuple[InputColumn, ParsedNumbers]:
    """`column` with the way of writing dates that the cells show, and those as days since 1970.

    The order of day and month is `date_order`, or the one that the cells show, or that of training.
    A year of two digits falls in the century around the dates of training, or else around the year
    `middle`, or else in the century that keeps the years together.
    """
    cells = TextColumn.of(cells)
    dates, microseconds = digits.without_clocks(cells)
    ambiguous: dict[str, str] = {}  # dates such as 01/02/2024, each with its mark
    for cell in dates.distinct:
        year_first = cell[:4].isdigit()
        if not year_first and (match := _NUMERIC_DATE.fullmatch(cell[: _MAX_CELL_LENGTH + 1])):
            ambiguous.setdefault(cell[: match.end("c")], match["mark"])
    mark = next(iter(ambiguous.values()), None)
    # Dates with points, where training had none, were rewritten in another locale's order.
    has_turned_to_points = mark == "." and column.date_mark not in (None, ".")
    trained_order = None if has_turned_to_points else column.date_order
    order = (date_order or _infer_order(place, ambiguous, trained_order)) if ambiguous else None

    def days_around(middle: float) -> np.ndarray:
        days = np.array([_days_since_1970(order, cell, middle) for cell in dates.distinct])
        return _later_by(microseconds, days.take(dates.codes))

    if column.fill:  # only a column from training has fill values
        middle = 1970 + sum(column.span) / 2 / PERIODS["year"]
    elif (is_short := dates.where(_has_short_year)).any():
        middle = middle or _middle_year(days_around(POSIX_MIDDLE)[is_short])
        notices.warning(
            f"{place}: years of two digits, as in {cells[int(is_short.argmax())]}, are "
            f"{int(middle - 49.5)} to {int(middle + 49.5)}"
        )
    days = _with_faults(cells, days_around(middle or POSIX_MIDDLE), "is not a date")
    return replace(column, date_order=order, date_mark=mark), days


def _later_by(microseconds: np.ndarray, days: np.ndarray) -> np.ndarray:
    """`days` that begin at midnight or noon, with the times added, and rounded as Python would."""
    rows = np.flatnonzero((microseconds > 0) & ~np.isnan(days))
    total = (2 * days[rows]).astype(np.int64) * 43_200_000_000 + microseconds[rows]
    seconds, is_long = total / 1e6, np.abs(total) > 2**53
    seconds[is_long] = [count / 10**6 for count in total[is_long].tolist()]
    days[rows] = seconds / 86400
    return days


def _has_short_year(cell: str) -> bool:
    """Whether it is a date whose year has two digits."""
    if cell[:4].isdigit() or len(cell) > _MAX_CELL_LENGTH:
        return False
    match = _NUMERIC_DATE.fullmatch(cell) or _DATE_WITH_MONTH_NAME.fullmatch(cell)
    return bool(match) and not re.search(r"\d{4}", cell.partition(":")[0])


def _middle_year(days: np.ndarray) -> float:
    """The middle of the century for years of two digits.

    That is 1969 to 2068, unless the years run on through 68 and 69, as years of birth do.
    """
    dates = days[np.isfinite(days)].astype("M8[D]")
    years = np.unique((dates.astype("M8[Y]").astype(int) + 1970) % 100)
    if len(years) < 2:
        return POSIX_MIDDLE
    # On the circle of 100 years, the run begins after the widest stretch without a date.
    first = years[np.argmax((years - np.roll(years, 1)) % 100)]
    last = first + ((years - first) % 100).max()
    return 1900 + (first + last) // 2 + 0.5 if first < 69 <= last else POSIX_MIDDLE


def read_times(cells: Sequence[str]) -> ParsedNumbers:
    """Times of day or durations, in days."""
    column = TextColumn.of(cells)
    days = np.array(list(map(_time_of_day, column.distinct)), float).take(column.codes)
    return _with_faults(column, days, "is not a time")


def fit_date_column(column: InputColumn, days: np.ndarray) -> InputColumn:
    """`column` with the span and cycles of `days`, without placeholders such as 9999-12-31."""
    days = np.unique(days[~np.isnan(days)])
    while len(days) > 2:
        trimmed = [days[:-1], days[1:], days[1:-1]][: len(days) - 1]  # two dates at least remain
        rest = next((rest for rest in trimmed if _trims_placeholders(days, rest)), None)
        if rest is None:
            break
        days = rest
    return with_span_and_cycles(column, days)


def with_span_and_cycles(column: InputColumn, days: np.ndarray) -> InputColumn:
    """A cycle is kept only if the sorted `days` cover it, or later dates would fall outside."""
    first, last = (float(days[0]), float(days[-1])) if len(days) else (0.0, 0.0)
    cycles = [cycle for cycle, period in PERIODS.items() if last - first >= 0.85 * period]
    if len(np.unique(days % 1)) < 2:  # all at one time of day
        cycles = cycles[:-1]
    span = (first, last if last > first else first + 1)
    return replace(column, span=span, cycles=tuple(cycles))


def _trims_placeholders(days: np.ndarray, rest: np.ndarray) -> bool:
    """Whether the ends of `days` that `rest` lacks lie far beyond it."""
    distances = [distance for distance in (rest[0] - days[0], days[-1] - rest[-1]) if distance]
    return min(distances) > max(_PLACEHOLDER_DAYS, 5 * (rest[-1] - rest[0]))


def trend_and_cycles(column: InputColumn, days: np.ndarray) -> np.ndarray:
    """`[n, parts]`. The trend runs from 0 to 1 over the span, and levels off outside it."""
    trend = (days - column.span[0]) / (column.span[1] - column.span[0])
    if column.kind == "date":
        beyond = trend - trend.clip(0, 1)
        trend += TREND_OVERSHOOT * beyond / (TREND_OVERSHOOT + np.abs(beyond)) - beyond
    angles = [2 * np.pi * (days % PERIODS[cycle]) / PERIODS[cycle] for cycle in column.cycles]
    return np.stack([trend, *(wave(a) for a in angles for wave in (np.sin, np.cos))], axis=1)


def _with_faults(cells: TextColumn, days: np.ndarray, cause: str) -> ParsedNumbers:
    """NaN from a cell that is not missing is the fault `cause`."""
    unread = cells.take(np.isnan(days)).distinct
    return ParsedNumbers(days, faults={cell: cause for cell in unread if not is_missing(cell)})


def _infer_order(place: str, ambiguous: dict[str, str], trained_order: str | None) -> str | None:
    """The order that makes most of the cells such as 01/02/2024 valid."""
    days_by_order = {
        order: [_days_since_1970(order, cell) for cell in ambiguous] for order in ORDERS
    }
    valid = Counter({order: int(np.isfinite(days).sum()) for order, days in days_by_order.items()})
    best = [order for order in ORDERS if valid[order] == max(valid.values())]
    if trained_order in best:
        return trained_order
    if "dmy" in best and set(ambiguous.values()) == {"."}:  # no country writes month.day.year
        return "dmy"
    for cell, *days in zip(ambiguous, *(days_by_order[order] for order in best), strict=True):
        if len(np.unique(days)) > 1:
            raise DomiError(
                f"{place} has dates such as {quoted(cell)}, which could have the "
                f"{' or the '.join(ORDERS[order] for order in best)}; pass "
                + " or ".join(keyword("date_order", order) for order in best)
            )
    return best[0]


def _days_since_1970(order: str | None, cell: str, middle: float = POSIX_MIDDLE) -> float:
    """In local time, whatever the zone; NaN if the cell is no date."""
    if is_serial(cell):
        return float(cell) + _SPREADSHEET_EPOCH
    try:
        moment = _parse_date(order, cell, middle) if len(cell) <= _MAX_CELL_LENGTH else None
    except (ValueError, OverflowError):
        return np.nan
    if moment is None:
        return np.nan
    return (moment.replace(tzinfo=None) - _EPOCH).total_seconds() / 86400


def _parse_date(order: str | None, cell: str, middle: float) -> datetime.datetime | None:
    """None if it has the form of no date. One such as 31 February raises a `ValueError`."""
    cell = cell.replace(":", "-", 2) if _EXIF.match(cell) else cell
    if _ISO.fullmatch(cell) or _COMPACT.fullmatch(cell):
        try:
            return datetime.datetime.fromisoformat(cell)
        except ValueError:
            pass  # such as 2024-01-31 9:30 PM
    if match := _YEAR_AND_MONTH.fullmatch(cell):
        return datetime.datetime(int(match["year"]), int(match["month"]), 1)
    if match := _NUMERIC_DATE.fullmatch(cell):
        order = "ymd" if len(match["a"]) == 4 else order or "dmy"
        fields = dict(zip(order, match.group("a", "b", "c"), strict=True))
        year = int(fields["y"])
        if len(fields["y"]) < 4:
            # Version numbers such as 1.2.10 are no dates.
            if len(fields["y"]) == 1 or (match["mark"] == "." and match.end("c") < 8):
                return None
            year += 100 * round((middle - year) / 100)
        day = datetime.datetime(year, int(fields["m"]), int(fields["d"]))
    elif match := _DATE_WITH_MONTH_NAME.fullmatch(cell):
        from dateutil import parser  # slow to import

        day = parser.parse(match["date"], default=_EPOCH, dayfirst=True)
        if middle != POSIX_MIDDLE and not re.search(r"\d{4}", match["date"]):
            day = day.replace(year=day.year + 100 * round((middle - day.year) / 100))
    else:
        return None
    time = _time_of_day(match["time"].lstrip("Tt, a").replace(",", ".")) if match["time"] else 0
    return day + datetime.timedelta(days=time)


def _time_of_day(cell: str) -> float:
    """In days. More than 24 hours are allowed, as in a duration."""
    if not (match := _CLOCK.fullmatch(cell)):
        return np.nan
    days, hours, minutes, seconds, am_or_pm = match.groups()
    hour = int(hours) % 12 + 12 * (am_or_pm.lower() == "p") if am_or_pm else int(hours)
    return int(days or 0) + (hour * 3600 + int(minutes) * 60 + float(seconds or 0)) / 86400
