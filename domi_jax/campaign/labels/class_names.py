"""Which typed labels are one class, however people and spreadsheets have changed its name."""

import datetime
import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal

from domi_jax.campaign.labels.annotations import CANNOT_TELL, Annotation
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


def class_key(name: str, exact_names: bool = False) -> str:
    """Equal for the spellings of one class.

    A spreadsheet makes 7 of 007, TRUE of True, and 01:02 of 1:2, so those are always one. Without
    `exact_names`, so are words that differ in case or spaces, but not codes such as i and I.
    """
    if _NUMBER.fullmatch(name):
        return f"{Decimal(name.replace(',', '.')).normalize():f}"
    if ratio := _RATIO.fullmatch(name):
        return f"{int(ratio[1])}:{int(ratio[2])}"
    if exact_names and name.lower() not in ("true", "false"):
        return name
    text = " ".join(name.split())
    return text.casefold() if _WORD.search(text) else text


def resolve_classes(
    annotations: Sequence[Annotation],
    *,
    declared: Sequence[str],
    earlier_spellings: Sequence[str],
    only_declared: bool,
    exact_names: bool,
) -> dict[Annotation, str]:
    """The class that each annotation names, in one spelling for each class.

    Args:
        declared: the classes that were given, and the data's own. No two of them are merged.
        earlier_spellings: those of earlier rounds, which the classes keep.
        only_declared: refuse a sheet that names any other class. The app may always add one.
    """
    declared = list(dict.fromkeys(declared))

    def key_of(name: str) -> str:
        return class_key(name, exact_names)

    counts = Counter(map(_unescaped, annotations))
    trusted = {*declared, *(_unescaped(label) for label in annotations if label.from_app)}
    dates = {text: pairs for text in counts.keys() - trusted if (pairs := _pairs_in_date(text))}
    classes_by_key = defaultdict(list)
    for name in declared:
        classes_by_key[key_of(name)].append(name)
    best_spelt_first = sorted(counts, key=lambda text: (_damage(text), -counts[text], text))
    for text in [*earlier_spellings, *best_spelt_first]:
        if text not in dates and not classes_by_key[key_of(text)]:
            classes_by_key[key_of(text)].append(text)
    all_classes = [name for names in classes_by_key.values() for name in names]

    trusted_keys, class_of_text = set(map(key_of, trusted)), dict[str, str]()
    for annotation in annotations:
        if (text := _unescaped(annotation)) in class_of_text:
            continue
        pairs = dates.get(text) or _pairs_in_serial_date(text)
        candidates = _classes_of_pairs(all_classes, pairs) or classes_by_key[key_of(text)]
        name = text if text in declared else _only_candidate(annotation, candidates)
        if only_declared and key_of(name) not in trusted_keys:
            raise _unknown_class_error(annotation, declared)
        class_of_text[text] = name
    if like_missing := sorted(filter(is_missing, {*class_of_text.values()} - trusted)):
        notices.warning(
            "In the label sheets, %s is a class. %s marks a row that cannot be labelled.",
            listed(like_missing),
            CANNOT_TELL,
        )
    return {annotation: class_of_text[_unescaped(annotation)] for annotation in annotations}


def _unescaped(annotation: Annotation) -> str:
    """Its text without the apostrophe that keeps a spreadsheet from taking +ve for a formula."""
    text = annotation.text
    return text[1:] if re.match(r"'[-+=@\d]", text) else text


def _only_candidate(annotation: Annotation, candidates: list[str]) -> str:
    text = _unescaped(annotation)
    label, remedy = f"{annotation.place}: {quoted(text)}", "type it with an apostrophe in front"
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise DomiError(f"{label} is a spreadsheet's error, and no label; {remedy}")
    if len(candidates) > 1:
        raise DomiError(f"{label} could be any of the classes {listed(candidates)}; {remedy}")
    if not candidates:
        raise DomiError(
            f"{label} looks like a date that a spreadsheet has made of a label such as 1-2; "
            f"name the classes with {keyword('classes')}, or {remedy}"
        )
    return candidates[0]


def _unknown_class_error(annotation: Annotation, declared: Sequence[str]) -> DomiError:
    names = {name.casefold(): name for name in declared}
    closest = difflib.get_close_matches(annotation.text.casefold(), names, 1)
    guess = f" (did you mean {quoted(names[closest[0]])}?)" if closest else ""
    return DomiError(
        f"{annotation.place}: {quoted(annotation.text)} is none of the classes "
        f"{listed(declared, 10)}{guess}; correct it, or add it to {keyword('classes')}"
    )


def _damage(text: str) -> int:
    """Lowest for the spelling that was typed: a spreadsheet shortens 007, and lengthens 1:2."""
    if _NUMBER.fullmatch(text):
        return -len(text)
    return len(text) if _RATIO.fullmatch(text) else 0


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


def _classes_of_pairs(classes: list[str], pairs: list[set[int]]) -> list[str]:
    """The classes with a name such as 1-2 whose two numbers are one of the `pairs`."""
    if not pairs:
        return []
    matches = ((name, _PAIR.fullmatch(name)) for name in classes)
    return [name for name, pair in matches if pair and set(map(int, pair.groups())) in pairs]
