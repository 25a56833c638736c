"""A label as one person gave it, and which of several such labels for a row count."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from domi_jax.core.row_hashes import hex_digest

CANNOT_TELL = "?"
"""The label of a row that cannot be labelled."""


def decimal_point() -> str | None:
    return "point"


class Annotation(NamedTuple):
    """One label for the row of one `key`, with its `text` as it was typed.

    Attributes:
        person: who gave it, or the sheet that it is on.
        place: its file and line, for messages.
        decimal_mark: gives the mark that its sheet uses. That may raise, so it is only called once
            the labels are known to be numbers.
        time: in UTC, if it is known, by the clock of one `computer`.
        from_app: it was given in the app, so no spreadsheet can have changed it.
        prompted: a model's suggestion was shown beside the row.
        overrules: the `id` of each label that the person saw under review, and decided against.
        reviewed: it was given under review, so the row is not called suspect again.
        action: names the act that gave it, in the app or in Label Studio.
        overruled_texts: journals of version 1 named the overruled labels by their text.
        earlier_names: its class is spelt by the rule of releases that wrote such journals.
    """

    key: str
    text: str
    person: str
    place: str
    decimal_mark: Callable[[], str | None] = decimal_point
    time: str = ""
    from_app: bool = False
    prompted: bool = False
    overrules: tuple[str, ...] = ()
    reviewed: bool = False
    action: str = ""
    computer: str = ""
    overruled_texts: tuple[str, ...] = ()
    earlier_names: bool = False

    @property
    def id(self) -> str:
        """Tells it from the other labels of its row, and is the same in every copy of a folder."""
        if self.action:
            return self.action
        sheet = re.split(r"[/\\]", self.person)[-1]
        return hex_digest(f"{sheet}\n{self.text}".encode(errors="replace"))

    def decides_against(self, other: "Annotation") -> bool:
        by_text = other.text in self.overruled_texts and other.time < self.time
        return by_text or (bool(self.overrules) and other.id in self.overrules)


def latest_annotations(labels: Sequence[Annotation]) -> list[Annotation]:
    """Of the `labels` for one row, those that their person did not correct.

    Only the times of one computer are compared. Labels that a person gave on two computers, each
    without the other at hand, both stay. Journals of version 1 named no computer.
    """
    in_order = sorted((label for label in labels if label.time), key=lambda a: (a.time, a.action))
    latest = dict[tuple[str, str], Annotation]()
    for label in in_order:
        latest.pop((label.person.casefold(), ""), None)
        latest[label.person.casefold(), label.computer] = label
    return [*(label for label in labels if not label.time), *latest.values()]


def effective_annotations(labels: Sequence[Annotation]) -> list[Annotation]:
    """Of the `labels` for one row, those that were neither corrected nor overruled.

    A settlement holds for as long as it is its maker's label. `CANNOT_TELL` counts only if no real
    label is left.
    """
    if len(labels) < 2:
        return list(labels)
    latest = latest_annotations(labels)
    standing = [
        a for a in latest if not any(other.decides_against(a) for other in latest)
    ] or latest
    return [label for label in standing if label.text != CANNOT_TELL] or standing
