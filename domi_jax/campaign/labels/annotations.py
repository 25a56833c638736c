"""A label as one person gave it, and which of several such labels for a row count."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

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
        time: in UTC, if it is known. Of one person's labels for a row, only the latest counts.
        from_app: it was given in the app, so no spreadsheet can have changed it.
        prompted: a model's suggestion was shown beside the row.
        overrules: the labels of others that the person saw, and decided against.
        reviewed: it was given under review, so the row is not called suspect again.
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


def effective_annotations(labels: Sequence[Annotation]) -> list[Annotation]:
    """Of the `labels` for one row, those that were neither corrected nor overruled.

    `CANNOT_TELL` counts only if no real label is left.
    """
    if len(labels) < 2:
        return list(labels)
    in_order = sorted((label for label in labels if label.time), key=lambda label: label.time)
    latest_by_person = {label.person: label for label in in_order}
    current = [*(label for label in labels if not label.time), *latest_by_person.values()]
    if rulings := [label for label in current if label.overrules]:
        final = max(rulings, key=lambda label: label.time)
        current = [
            label for label in current if label is final or label.text not in final.overrules
        ]
    return [label for label in current if label.text != CANNOT_TELL] or current
