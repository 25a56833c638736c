"""Dates and times typed as text, and the few numbers that stand for them."""

import datetime
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from dateutil import parser

from domi_jax.core.encoding import InputColumn
from domi_jax.core.errors import DomiError, keyword
from domi_jax.data.bad_rows import quoted
from domi_jax.data.tables.columns import column_key, is_gap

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
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?(?:([ap])\.?m\.?)?", re.I)
_SERIAL = re.compile(r"[2-6]\d{4}(\.\d+)?")
_COMPACT = re.compile(r"(19|20)\d{6}")
_DATE_NAME = re.compile(r"day|(.*[_.-])?(date|datum|fecha|datetime|timestamp|dob)([_.-].*)?")
_LONGEST = 60


class Moments(NamedTuple):
    """Days since 1970 by the clock on the wall, NaN for a gap or a fault."""

    values: np.ndarray
    faults: dict[str, str]
    order: str | None = None


def looks_like_dates(name: str, sample: list[str]) -> bool:
    """Whether half of these filled cells are dates. Bare numbers count if the name says so."""
    named = _DATE_NAME.fullmatch(column_key(re.sub("(?<=[a-z])(?=[A-Z])", "_", name)))
    dates = sum(
        any(not np.isnan(_days(order, cell)) for order in ORDERS)
        for cell in sample
        if named or not (is_serial(cell) or _COMPACT.fullmatch(cell))
    )
    return 2 * dates >= len(sample) > 0


def looks_like_times(sample: list[str]) -> bool:
    return 2 * sum(bool(_CLOCK.fullmatch(cell)) for cell in sample) >= len(sample) > 0


def is_serial(cell: str) -> bool:
    """Whether it could be a spreadsheet's count of days, between 1954 and 2091."""
    return bool(_SERIAL.fullmatch(cell))


def read_dates(place: str, cells: list[str], given: str | None, usual: str | None) -> Moments:
    """The order of day and month is the one `given`, or the one shown, or else the `usual`."""
    distinct = list(dict.fromkeys(cells))
    order = _order(place, distinct, given, usual)
    return Moments(*_each(cells, distinct, partial(_days, order), "is not a date"), order)


def read_times(cells: list[str]) -> Moments:
    return Moments(*_each(cells, list(dict.fromkeys(cells)), _time_of_day, "is not a time"))


def date_column(name: str, moments: Moments) -> InputColumn:
    """A cycle counts only if the dates cover it, or later ones would fall where none was seen."""
    days = moments.values[~np.isnan(moments.values)]
    first, last = (float(days.min()), float(days.max())) if len(days) else (0.0, 0.0)
    cycles = [cycle for cycle, period in _PERIODS.items() if last - first >= 0.85 * period]
    if len(np.unique(days % 1)) < 2:
        cycles = cycles[:-1]
    span = (first, last if last > first else first + 1)
    return InputColumn(name, "date", span=span, cycles=tuple(cycles), date_order=moments.order)


def date_parts(column: InputColumn, days: np.ndarray) -> np.ndarray:
    """`[n, parts]`. The trend runs from 0 to 1 over the span, and levels off outside it."""
    trend = (days - column.span[0]) / (column.span[1] - column.span[0])
    if column.kind == "date":
        beyond = trend - trend.clip(0, 1)
        trend += _REACH * beyond / (_REACH + np.abs(beyond)) - beyond
    angles = [2 * np.pi * (days % _PERIODS[cycle]) / _PERIODS[cycle] for cycle in column.cycles]
    return np.stack([trend, *(wave(a) for a in angles for wave in (np.sin, np.cos))], axis=1)


def date_texts(column: InputColumn, parts: np.ndarray) -> list[str]:
    """The reverse of `date_parts`, to the second."""
    trend = parts[:, 0].astype(np.float64)
    if column.kind == "time":
        seconds = np.rint(trend * 86400).astype(int).tolist()
        return [f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}" for s in seconds]
    levelled = trend - trend.clip(0, 1)
    trend += _REACH * levelled / np.maximum(_REACH - np.abs(levelled), 1e-9) - levelled
    days = column.span[0] + trend * (column.span[1] - column.span[0])
    if "day" in column.cycles or column.span[1] - column.span[0] >= 1:
        # The trend has too few digits for the time of day.
        turn = np.arctan2(*parts[:, -2:].T.astype(np.float64)) / (2 * np.pi)
        time = turn % 1 if "day" in column.cycles else column.span[0] % 1
        days = np.rint(days - time) + time
    return np.rint(days * 86400).astype(np.int64).astype("datetime64[s]").astype(str).tolist()


def _each(
    cells: list[str], distinct: list[str], read: Callable[[str], float], cause: str
) -> tuple[np.ndarray, dict[str, str]]:
    known = {cell: read(cell) for cell in distinct}
    faults = {cell: cause for cell, days in known.items() if days != days and not is_gap(cell)}
    return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells)), faults


def _order(place: str, distinct: list[str], given: str | None, usual: str | None) -> str | None:
    """The order that makes most of the cells such as 01/02/2024 valid. None if there are none."""
    open_cells: dict[str, str] = {}
    for cell in distinct:
        if not cell[:4].isdigit() and (found := _NUMERIC.fullmatch(cell[: _LONGEST + 1])):
            open_cells.setdefault(cell[: found.end("c")], found["mark"])
    if given or not open_cells:
        return given if open_cells else None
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


def _days(order: str | None, cell: str) -> float:
    if is_serial(cell):
        return float(cell) + _SPREADSHEET_EPOCH
    try:
        moment = _moment(order, cell) if len(cell) <= _LONGEST else None
    except (ValueError, OverflowError):
        return np.nan
    if moment is None:
        return np.nan
    return (moment.replace(tzinfo=None) - _EPOCH).total_seconds() / 86400


def _moment(order: str | None, cell: str) -> datetime.datetime | None:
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
            year += 1900 if year >= 69 else 2000  # as POSIX has it
        day = datetime.datetime(year, int(fields["m"]), int(fields["d"]))
    elif found := _NAMED.fullmatch(cell):
        day = parser.parse(found["date"], default=_EPOCH, dayfirst=True)
    else:
        return None
    time = _time_of_day(found["time"].lstrip("Tt, a").replace(",", ".")) if found["time"] else 0
    return day + datetime.timedelta(days=time)


def _time_of_day(cell: str) -> float:
    """In days. More than 24 hours are allowed, as in a duration."""
    if not (found := _CLOCK.fullmatch(cell)):
        return np.nan
    hours, minutes, seconds, half = found.groups()
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    return (hour * 3600 + int(minutes) * 60 + float(seconds or 0)) / 86400
