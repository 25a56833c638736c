"""What a spreadsheet makes of a label typed into it: 7 of 007, or a date of 1-2."""

import datetime
import re
from collections.abc import Iterable
from decimal import Decimal

from domi_jax.data.columns.dates import is_serial

_NUMBER = re.compile(r"[-+]?\d{1,30}([.,](\d{0,2}|\d{4,30}))?")  # 1.000 may be a thousand
_RATIO = re.compile(r"(\d{1,2}):(\d{1,2})(:00)?")
_PAIR = re.compile(r"(\d{1,4})\s?[-/.]\s?(\d{1,4})")
_MONTH_NAMES = (
    "jan ene gen|feb fév fev|mar mär mrz mrt|apr avr abr|may mai mei mag|jun giu juin|jul lug juil|"
    "aug aoû ago|sep set|oct okt ott out|nov|dec dez déc dic"
)
_MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES.split("|"), 1) for name in names.split()}
_MONTH = rf"(?P<month>{'|'.join(sorted(_MONTHS, key=len, reverse=True))})[rtv]?\.?"
_WITH_MONTH = [
    re.compile(rf"(?P<other>\d\d?)[-./ ]+{_MONTH}([-./ ]+\d{{2,4}})?", re.IGNORECASE),
    re.compile(rf"{_MONTH}[-./ ]+(?P<other>\d\d)", re.IGNORECASE),
]
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-/](?P<a>\d\d?)[-/](?P<b>\d\d?)([ T]0?0:00(:00)?)?")
_YEAR_LAST = re.compile(r"(?P<a>\d\d?)([-/.])(?P<b>\d\d?)\2(?P<year>\d\d|\d{4})( 0?0:00(:00)?)?")
_ERROR = re.compile(r"#NAME\?|###+|Err:\d+")  # of +ve, taken for a formula, or of a narrow column


def is_destroyed(text: str) -> bool:
    """Whether it is an error that a spreadsheet shows in place of what was typed."""
    return bool(_ERROR.fullmatch(text))


def is_date(text: str) -> bool:
    return bool(_pairs_in_date(text))


def may_become_date(name: str) -> bool:
    return bool(_PAIR.fullmatch(name)) and not _NUMBER.fullmatch(name)


def rewritten_from(text: str, classes: Iterable[str]) -> list[str]:
    """The `classes` of which a spreadsheet may have made `text`: a date, a time, or TRUE."""
    if pairs := _pairs_in_date(text) or _pairs_in_serial_date(text):
        matches = ((name, _PAIR.fullmatch(name)) for name in classes)
        return [name for name, pair in matches if pair and set(map(int, pair.groups())) in pairs]
    if time := _time(text):
        return [name for name in classes if _time(name) == time and len(name) < len(text)]
    if text in ("TRUE", "FALSE"):
        return [name for name in classes if name != text == name.upper()]
    return []


def shortened_from(text: str, classes: Iterable[str]) -> list[str]:
    """The `classes` that are the same number, with more zeros or with another decimal mark."""
    if (number := _number(text)) is None:
        return []
    same = (name for name in classes if _number(name) == number)
    return [name for name in same if name != text and len(name) >= len(text)]


def _number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _time(text: str) -> tuple[int, int] | None:
    return (int(ratio[1]), int(ratio[2])) if (ratio := _RATIO.fullmatch(text)) else None


def _pairs_in_date(text: str) -> list[set[int]]:
    """For a date, each pair of numbers, such as 1-2, that a spreadsheet may have made it of."""
    for pattern in _WITH_MONTH:
        if date := pattern.fullmatch(text):
            return [{_MONTHS[date["month"].lower()], int(date["other"])}]
    if (date := _YEAR_FIRST.fullmatch(text) or _YEAR_LAST.fullmatch(text)) is None:
        return []
    a, b, year = (int(date[name]) for name in ("a", "b", "year"))
    if not (1 <= min(a, b) <= 12 and max(a, b) <= 31):
        return []
    if 1 not in (a, b):
        return [{a, b}]
    month = max(a, b)  # a spreadsheet reads 5-50 as the first of May 1950
    return [{a, b}, {month, year}, {month, year % 100}]


def _pairs_in_serial_date(text: str) -> list[set[int]]:
    """A date cell that has lost its format shows the number of days since 1900."""
    if not (is_serial(text) and text.isdecimal()):
        return []
    day = datetime.date(1899, 12, 30) + datetime.timedelta(int(text))
    return [{day.month, day.day}]
