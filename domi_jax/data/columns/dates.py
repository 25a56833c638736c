"""Dates and times typed as text, and the few numbers that stand for them."""

import datetime
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from dateutil import parser

from domi_jax.core.encoding import InputColumn
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import notices
from domi_jax.core.spellings import column_key
from domi_jax.data.columns.cells import is_missing

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}
_EPOCH = datetime.datetime(1970, 1, 1)
_SPREADSHEET_EPOCH = -25569  # its day 0 is 30 December 1899
_REACH = 0.25  # how far beyond the dates seen, as a share of their span, the trend can go

_TIME = r"\d{1,2}(:\d\d){1,2}([.,]\d+)?(\s?[ap]\.?m\.?)?"
_ZONE = r"(\s?(Z|UTC|GMT|[A-Z]{1,2}[SD]?T))?(\s?[-+]\d\d(:?\d\d)?)?"
_THEN_TIME = rf"(?P<time>(T|,?\s+(at\s)?){_TIME})?{_ZONE}"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?|\d{8}T\d.*")
_NUMERIC = re.compile(
    r"(?P<a>\d{4}|\d{1,2})(?P<mark>[-/.])\s?(?P<b>\d{1,2})(?P=mark)\s?(?P<c>\d{4}|\d{1,2})"
    + _THEN_TIME,
    re.IGNORECASE,
)
_YEAR_AND_MONTH = re.compile(r"(?P<year>(19|20)\d\d)[-/](?P<month>\d\d)")
_NAMED = re.compile(
    rf"([a-z]{{3,9}},?\s)?(?P<date>{_DAY}[-\s/]?{_MONTH}[-\s/,]*(\d{{4}}|\d\d)"
    rf"|{_MONTH}[-\s]({_DAY},?\s)?\d{{4}}|\d{{4}}[-\s]{_MONTH}[-\s]\d{{1,2}})" + _THEN_TIME,
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?(?:([ap])\.?m\.?)?",
    re.IGNORECASE,
)
_EXIF = re.compile(r"\d{4}:\d\d:\d\d(?= \d)")
_SERIAL = re.compile(r"[2-6]\d{4}(\.\d+)?")
_COMPACT = re.compile(r"(19|20)\d{6}")
_DATE_NAME = re.compile(r"day|(.*[_.-])?(date|datum|fecha|datetime|timestamp|dob)([_.-].*)?")
_CAMEL_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_LONGEST = 60
_FAR_OFF = 20 * 365  # days, and five times the span of the others, mark a placeholder
POSIX_MIDDLE = 2018.5  # of the years 1969 to 2068


class Moments(NamedTuple):
    """Days since 1970 by the clock on the wall, NaN for a gap or a fault."""

    values: np.ndarray
    faults: dict[str, str]
    order: str | None = None
    mark: str | None = None


def looks_like_dates(name: str, sample: list[str]) -> bool:
    """Whether half of these filled cells are dates. Bare numbers count if the name says so."""
    named = is_date_name(name)
    dates = sum(
        any(not np.isnan(_days(order, cell)) for order in ORDERS)
        for cell in sample
        if named or not (is_serial(cell) or _COMPACT.fullmatch(cell))
    )
    return 2 * dates >= len(sample) > 0


def is_date_name(name: str) -> bool:
    return bool(_DATE_NAME.fullmatch(column_key(_CAMEL_HUMP.sub("_", name))))


def looks_like_times(sample: list[str]) -> bool:
    return 2 * sum(bool(_CLOCK.fullmatch(cell)) for cell in sample) >= len(sample) > 0


def is_serial(cell: str) -> bool:
    """Whether it could be a spreadsheet's count of days, between 1954 and 2091."""
    return bool(_SERIAL.fullmatch(cell))


def read_dates(
    place: str, cells: list[str], given: str | None, known: InputColumn, middle: float | None = None
) -> Moments:
    """The order of day and month is the one `given`, or the one shown, or else that of training.

    A year of two digits falls in the century around `middle`: by default that of the dates of
    training, or else the one that keeps the years together.
    """
    distinct = list(dict.fromkeys(cells))
    open_cells: dict[str, str] = {}
    for cell in distinct:
        if not cell[:4].isdigit() and (found := _NUMERIC.fullmatch(cell[: _LONGEST + 1])):
            open_cells.setdefault(cell[: found.end("c")], found["mark"])
    mark = next(iter(open_cells.values()), None)
    usual = None if mark == "." and known.date_mark not in (None, ".") else known.date_order
    order = (given or _order(place, open_cells, usual)) if open_cells else None
    if known.fill:
        middle = 1970 + sum(known.span) / 2 / _PERIODS["year"]
    elif short := [cell for cell in distinct if _has_short_year(cell)]:
        middle = middle or _middle_year([_days(order, cell) for cell in short])
        said = "%s: years of two digits, as in %s, are %d to %d"
        notices.warning(said, place, short[0], middle - 49.5, middle + 49.5)
    read = partial(_days, order, middle=middle or POSIX_MIDDLE)
    days, faults = _each(cells, distinct, read, "is not a date")
    return Moments(days, faults, order, mark)


def _has_short_year(cell: str) -> bool:
    if cell[:4].isdigit() or len(cell) > _LONGEST:
        return False
    found = _NUMERIC.fullmatch(cell) or _NAMED.fullmatch(cell)
    return bool(found) and not re.search(r"\d{4}", cell.partition(":")[0])


def _middle_year(days: list[float]) -> float:
    """That of 1969 to 2068, unless the years run on through 68 and 69, as those of birth do."""
    known = np.array(days)[np.isfinite(days)].astype("M8[D]")
    years = np.unique((known.astype("M8[Y]").astype(int) + 1970) % 100)
    if len(years) < 2:
        return POSIX_MIDDLE
    first = years[np.argmax((years - np.roll(years, 1)) % 100)]
    last = first + ((years - first) % 100).max()
    return 1900 + (first + last) // 2 + 0.5 if first < 69 <= last else POSIX_MIDDLE


def read_times(cells: list[str]) -> Moments:
    return Moments(*_each(cells, list(dict.fromkeys(cells)), _time_of_day, "is not a time"))


def date_column(column: InputColumn, days: np.ndarray) -> InputColumn:
    """A placeholder such as 9999-12-31 has no say in the span."""
    days = np.unique(days[~np.isnan(days)])
    while len(days) > 2:
        cuts = [days[:-1], days[1:], days[1:-1]][: len(days) - 1]
        rests = [own for own in cuts if _is_far_off(days, own)]
        if not rests:
            break
        days = rests[0]
    return spanning(column, days)


def spanning(column: InputColumn, days: np.ndarray) -> InputColumn:
    """A cycle counts only if the sorted `days` cover it, or later ones would fall outside."""
    first, last = (float(days[0]), float(days[-1])) if len(days) else (0.0, 0.0)
    cycles = [cycle for cycle, period in _PERIODS.items() if last - first >= 0.85 * period]
    if len(np.unique(days % 1)) < 2:
        cycles = cycles[:-1]
    span = (first, last if last > first else first + 1)
    return replace(column, span=span, cycles=tuple(cycles))


def _is_far_off(days: np.ndarray, rest: np.ndarray) -> bool:
    gaps = [gap for gap in (rest[0] - days[0], days[-1] - rest[-1]) if gap]
    return min(gaps) > max(_FAR_OFF, 5 * (rest[-1] - rest[0]))


def date_parts(column: InputColumn, days: np.ndarray) -> np.ndarray:
    """`[n, parts]`. The trend runs from 0 to 1 over the span, and levels off outside it."""
    trend = (days - column.span[0]) / (column.span[1] - column.span[0])
    if column.kind == "date":
        beyond = trend - trend.clip(0, 1)
        trend += _REACH * beyond / (_REACH + np.abs(beyond)) - beyond
    angles = [2 * np.pi * (days % _PERIODS[cycle]) / _PERIODS[cycle] for cycle in column.cycles]
    return np.stack([trend, *(wave(a) for a in angles for wave in (np.sin, np.cos))], axis=1)


def _each(
    cells: list[str], distinct: list[str], read: Callable[[str], float], cause: str
) -> tuple[np.ndarray, dict[str, str]]:
    known = {cell: read(cell) for cell in distinct}
    faults = {cell: cause for cell, days in known.items() if days != days and not is_missing(cell)}
    return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells)), faults


def _order(place: str, open_cells: dict[str, str], usual: str | None) -> str | None:
    """The order that makes most of the cells such as 01/02/2024 valid."""
    readings = {order: [_days(order, cell) for cell in open_cells] for order in ORDERS}
    valid = Counter({order: int(np.isfinite(days).sum()) for order, days in readings.items()})
    best = [order for order in ORDERS if valid[order] == max(valid.values())]
    if usual in best:
        return usual
    if "dmy" in best and set(open_cells.values()) == {"."}:  # no country writes month.day.year
        return "dmy"
    for cell, *days in zip(open_cells, *(readings[order] for order in best), strict=True):
        if len(np.unique(days)) > 1:
            raise DomiError(
                f"{place} has dates such as {quoted(cell)}, which could have the "
                f"{' or the '.join(ORDERS[order] for order in best)}; pass "
                + " or ".join(keyword("date_order", order) for order in best)
            )
    return best[0]


def _days(order: str | None, cell: str, middle: float = POSIX_MIDDLE) -> float:
    if is_serial(cell):
        return float(cell) + _SPREADSHEET_EPOCH
    try:
        moment = _moment(order, cell, middle) if len(cell) <= _LONGEST else None
    except (ValueError, OverflowError):
        return np.nan
    if moment is None:
        return np.nan
    return (moment.replace(tzinfo=None) - _EPOCH).total_seconds() / 86400


def _moment(order: str | None, cell: str, middle: float) -> datetime.datetime | None:
    cell = cell.replace(":", "-", 2) if _EXIF.match(cell) else cell
    if _ISO.fullmatch(cell) or _COMPACT.fullmatch(cell):
        try:
            return datetime.datetime.fromisoformat(cell)
        except ValueError:
            pass  # such as 2024-01-31 9:30 PM
    if found := _YEAR_AND_MONTH.fullmatch(cell):
        return datetime.datetime(int(found["year"]), int(found["month"]), 1)
    if found := _NUMERIC.fullmatch(cell):
        order = "ymd" if len(found["a"]) == 4 else order or "dmy"
        fields = dict(zip(order, found.group("a", "b", "c"), strict=True))
        year = int(fields["y"])
        if len(fields["y"]) < 4:
            # Version numbers such as 1.2.10 are no dates.
            if len(fields["y"]) == 1 or (found["mark"] == "." and found.end("c") < 8):
                return None
            year += 100 * round((middle - year) / 100)
        day = datetime.datetime(year, int(fields["m"]), int(fields["d"]))
    elif found := _NAMED.fullmatch(cell):
        day = parser.parse(found["date"], default=_EPOCH, dayfirst=True)
        if middle != POSIX_MIDDLE and not re.search(r"\d{4}", found["date"]):
            day = day.replace(year=day.year + 100 * round((middle - day.year) / 100))
    else:
        return None
    time = _time_of_day(found["time"].lstrip("Tt, a").replace(",", ".")) if found["time"] else 0
    return day + datetime.timedelta(days=time)


def _time_of_day(cell: str) -> float:
    """In days. More than 24 hours are allowed, as in a duration."""
    if not (found := _CLOCK.fullmatch(cell)):
        return np.nan
    days, hours, minutes, seconds, half = found.groups()
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    return int(days or 0) + (hour * 3600 + int(minutes) * 60 + float(seconds or 0)) / 86400
