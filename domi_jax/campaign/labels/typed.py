"""What a text means that a person is typing as a label, so that they can be asked at once."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.labels.annotations import CANNOT_TELL
from domi_jax.campaign.labels.damage import is_destroyed, shortened_from
from domi_jax.campaign.labels.parsing import REGRESSION, ParsedLabels
from domi_jax.core.formatting import quoted
from domi_jax.core.missing import OFF, declared_words, label_codes, words_for_no_label
from domi_jax.core.spellings import name_key, near_misses, search_form
from domi_jax.core.types import Name
from domi_jax.data.columns import numbers
from domi_jax.data.columns.cells import LIKE_THOUSANDS, as_text
from domi_jax.data.columns.parsing import FLOAT32_MAX

MAX_LABEL_LENGTH = 200


class TypedLabel(NamedTuple):
    """What `read_typed` gives.

    Attributes:
        label: the text to save, which reads as itself. It is "" if there is none yet.
        is_new: the `label` would be a further class.
        question, choices: what to ask first, if anything, and the texts that may have been meant.
        refusal: why the text can be no label.
    """

    label: str = ""
    is_new: bool = False
    question: str = ""
    choices: tuple[str, ...] = ()
    refusal: str = ""


def read_typed(text: str, labels: ParsedLabels) -> TypedLabel:
    """What `text` would be as one more of those `labels`."""
    text = " ".join(unicodedata.normalize("NFC", text.encode(errors="replace").decode()).split())
    if len(text) > MAX_LABEL_LENGTH:
        return TypedLabel(refusal=f"A label may have at most {MAX_LABEL_LENGTH} characters.")
    if text in ("", CANNOT_TELL) or text in labels.classes:
        return TypedLabel(text)
    if declared_words([text], labels.missing_values):
        return _means_no_label(text)
    return _read_number(text, labels) if labels.task == REGRESSION else _read_class(text, labels)


def label_text(value: Name, labels: ParsedLabels) -> str:
    """A class or a number as one would type it, so that `read_typed` has nothing to ask."""
    if labels.task != REGRESSION:
        return as_text(value)
    number = float(value)
    if number % 1 and float(np.float32(number)) == number:  # the data's own labels are float32
        number = float(str(np.float32(number)))
    return _with_unit(number * (100 if labels.unit == "%" else 1), labels.unit or "")


def search_classes(text: str, classes: Sequence[str]) -> list[str]:
    """The classes that `text` may be, or be the beginning or a part of, the likeliest first."""
    query, forms = search_form(text), {name: search_form(name) for name in classes}

    def rank(name: str) -> tuple[bool, ...]:
        is_spelling = name_key(name) == name_key(text)
        return name == text, is_spelling, forms[name] == query, forms[name].startswith(query)

    words = query.split()
    matches = [n for n in classes if any(rank(n)) or all(word in forms[n] for word in words)]
    return list(dict.fromkeys(sorted(matches, key=rank, reverse=True) + near_misses(text, classes)))


def is_no_name(text: str, classes: Sequence[str]) -> bool:
    """Whether a table or a sheet with those `classes` would not take it for a further one."""
    return text in words_for_no_label([text, *classes]) or is_destroyed(text)


def _read_class(text: str, labels: ParsedLabels) -> TypedLabel:
    name = labels.known.renamed(labels.known.spelt([text], *labels.spellings)[text])
    if name in labels.classes:
        return TypedLabel(name)
    if is_no_name(name, labels.classes) and OFF not in labels.missing_values:
        return _means_no_label(name)
    similar = near_misses(name, labels.classes) + shortened_from(name, labels.classes)
    if choices := tuple(dict.fromkeys(similar)):
        return TypedLabel(name, True, f"Did you mean {quoted(choices[0])}?", choices)
    return TypedLabel(name, is_new=True)


def _read_number(text: str, labels: ParsedLabels) -> TypedLabel:
    amount = None if text.lower() in numbers.TRUTH else numbers.as_amount(text)
    digits = amount.digits if amount and not amount.bound else ""
    by_mark = (numbers.plain_number(digits, mark) for mark in ("point", "comma"))
    readings = [value for value in dict.fromkeys(by_mark) if not np.isnan(value)]
    if amount is None or not readings:
        return TypedLabel(refusal="Please type only a number, such as 12.5.")
    unit = amount.unit if labels.unit is None else labels.unit
    if amount.unit not in ("", unit):
        wanted = f"in {quoted(unit)}" if unit else "without a unit"
        return TypedLabel(refusal=f"Please type the number {wanted}, as the other labels are.")
    scale = 100 if unit == "%" else 1
    others = np.array(list(labels.values.values()), float) * scale
    readings = [-value if amount.negative else value for value in readings]
    among_thousands = numbers.rows_like_thousands([digits], np.append(readings[0], others))
    may_group = "," in digits or among_thousands or not others.any()
    if len(readings) > 1 and may_group:
        readings.sort(key=abs, reverse=True)
        question = f"Is that {as_text(readings[0])} or {as_text(readings[1])}?"
        choices = tuple(_with_unit(value, unit) for value in readings)
        return TypedLabel(question=question, choices=choices)
    if 0 < abs(value := readings[0]) < 1 / FLOAT32_MAX:
        return TypedLabel(refusal=f"{text} is too small for a label.")
    if not abs(value) <= FLOAT32_MAX:
        return TypedLabel(refusal=f"{text} is too large for a label.")
    if OFF not in labels.missing_values and value in label_codes(np.append(others, value)):
        return _means_no_label(text)
    return TypedLabel(_with_unit(value, unit))


def _with_unit(value: float, unit: str) -> str:
    digits = np.format_float_positional(value + 0.0, 12, fractional=False, trim="-")
    digits += "0" if LIKE_THOUSANDS.fullmatch(digits) else ""
    behind = f"{digits} {unit}".strip()
    return behind if numbers.as_amount(behind) else f"{unit}{digits}"


def _means_no_label(text: str) -> TypedLabel:
    return TypedLabel(
        refusal=f"{quoted(text)} means no label. If you cannot tell, give {CANNOT_TELL}."
    )
