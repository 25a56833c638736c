"""Which typed labels are one class, whatever people and spreadsheets have made of its name."""

import datetime
import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal

from domi_jax.campaign.labels.annotations import IMPOSSIBLE, Annotation
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.progress import notices
from domi_jax.data.columns.cells import is_missing
from domi_jax.data.columns.dates import is_serial

_WORD = re.compile(r"[^\W\d_]{3}|^(no|ok)$", re.IGNORECASE)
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
    re.compile(rf"{_MONTH}[-./ ]+(?P<other>\d\d?)", re.IGNORECASE),
]
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-/](?P<a>\d\d?)[-/](?P<b>\d\d?)([ T]0?0:00(:00)?)?")
_YEAR_LAST = re.compile(r"(?P<a>\d\d?)([-/.])(?P<b>\d\d?)\2(?P<year>\d\d|\d{4})( 0?0:00(:00)?)?")
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|N/A|VALUE!|REF!|DIV/0!|NUM!|NULL!|##+)|Err:\d+")


def spelling_key(name: str) -> str:
    """The same for names that differ only in case or spaces, but not for codes such as i and I."""
    text = " ".join(name.split())
    return text.casefold() if _WORD.search(text) else text


def class_key(name: str, exact: bool = False) -> str:
    """Also what a spreadsheet does to a name: it makes 7 of 007, TRUE of True, and 01:02 of 1:2."""
    if _NUMBER.fullmatch(name):
        return f"{Decimal(name.replace(',', '.')).normalize():f}"
    if ratio := _RATIO.fullmatch(name):
        return f"{int(ratio[1])}:{int(ratio[2])}"
    return name if exact and name.lower() not in ("true", "false") else spelling_key(name)


def as_typed(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking +ve for a formula."""
    return text[1:] if re.match(r"'[-+=@\d]", text) else text


class ClassNames:
    """The classes that labels may name.

    Args:
        declared: those that were given, and the data's own. Each stays a class of its own.
        earlier: spellings that the labels had before, which they keep.
        closed: a sheet may name no other class than those `declared`, and those added in the app.
    """

    def __init__(
        self, declared: Sequence[str], earlier: Sequence[str], closed: bool, exact: bool
    ) -> None:
        self._declared, self._earlier = list(dict.fromkeys(declared)), earlier
        self._closed, self._exact = closed, exact

    def of(
        self, answers: Sequence[Annotation], from_app: Collection[Annotation]
    ) -> dict[Annotation, str]:
        """The app keeps what is typed, so it may add a class, and never makes a date of one."""
        counts = Counter(as_typed(answer.text) for answer in answers)
        meant = {*self._declared, *(as_typed(answer.text) for answer in from_app)}
        dates = {text: pairs for text in counts.keys() - meant if (pairs := _as_date(text))}
        by_key = self._grouped(self._declared)
        for text in [*self._earlier, *sorted(counts, key=lambda t: (_damage(t), -counts[t], t))]:
            if text not in dates and not by_key[self._key(text)]:
                by_key[self._key(text)].append(text)
        allowed, names = {self._key(text) for text in meant}, dict[str, str]()
        every = [name for group in by_key.values() for name in group]
        for answer in answers:
            if (text := as_typed(answer.text)) not in names:
                alike = _with_numbers(every, dates.get(text) or _as_serial(text))
                names[text] = self._one(answer, text, alike or by_key[self._key(text)])
                if self._closed and self._key(names[text]) not in allowed:
                    raise DomiError(self._unknown(answer))
        if gaps := sorted(name for name in {*names.values()} - meant if is_missing(name)):
            said = "In the label sheets, %s is a class. %s marks a row that cannot be labelled."
            notices.warning(said, listed(gaps), IMPOSSIBLE)
        return {answer: names[as_typed(answer.text)] for answer in answers}

    def _key(self, name: str) -> str:
        return class_key(name, self._exact)

    def _grouped(self, names: Iterable[str]) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for name in names:
            groups[self._key(name)].append(name)
        return groups

    def _one(self, answer: Annotation, text: str, alike: list[str]) -> str:
        said, remedy = f"{answer.place}: {quoted(text)}", "type it with an apostrophe in front"
        if text in self._declared:
            return text
        if _SPREADSHEET_ERROR.fullmatch(text):
            raise DomiError(f"{said} is a spreadsheet's error, and no label; {remedy}")
        if len(alike) > 1:
            raise DomiError(f"{said} could be any of the classes {listed(alike)}; {remedy}")
        if not alike:
            raise DomiError(
                f"{said} looks like a date that a spreadsheet has made of a label such as 1-2; "
                f"name the classes with {keyword('classes')}, or {remedy}"
            )
        return alike[0]

    def _unknown(self, answer: Annotation) -> str:
        names = {name.casefold(): name for name in self._declared}
        near = difflib.get_close_matches(answer.text.casefold(), names, 1)
        guess = f" (did you mean {quoted(names[near[0]])}?)" if near else ""
        return (
            f"{answer.place}: {quoted(answer.text)} is none of the classes "
            f"{listed(self._declared, 10)}{guess}; correct it, or add it to {keyword('classes')}"
        )


def _damage(text: str) -> int:
    """Orders one name's spellings. A spreadsheet shortens a code, and lengthens a ratio."""
    return -len(text) if _NUMBER.fullmatch(text) else len(text) if _RATIO.fullmatch(text) else 0


def _as_date(text: str) -> list[set[int]]:
    """If it is a date, each pair of numbers that a spreadsheet may have made it of."""
    for pattern in _WITH_MONTH:
        if found := pattern.fullmatch(text):
            return [{_MONTHS[found["month"].lower()], int(found["other"])}]
    if (found := _YEAR_FIRST.fullmatch(text) or _YEAR_LAST.fullmatch(text)) is None:
        return []
    a, b, year = (int(found[name]) for name in ("a", "b", "year"))
    if not (1 <= min(a, b) <= 12 and max(a, b) <= 31):
        return []
    # Of 5-50 it makes the first of May 1950.
    return [{a, b}, *({a * b, each} for each in (year, year % 100) if 1 in (a, b))]


def _as_serial(text: str) -> list[set[int]]:
    """A date cell that has lost its format counts days."""
    if not (is_serial(text) and text.isdecimal()):
        return []
    day = datetime.date(1899, 12, 30) + datetime.timedelta(int(text))
    return [{day.month, day.day}]


def _with_numbers(names: list[str], pairs: list[set[int]]) -> list[str]:
    if not pairs:
        return []
    found = ((name, _PAIR.fullmatch(name)) for name in names)
    return [name for name, pair in found if pair and set(map(int, pair.groups())) in pairs]
