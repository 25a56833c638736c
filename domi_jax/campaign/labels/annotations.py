"""What people have said of a row, and which of their answers stand."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from domi_jax.core.types import Name

IMPOSSIBLE = "?"
Row = TypeVar("Row", bound=Hashable)


def _point() -> str | None:
    return "point"


class Annotation(NamedTuple):
    """One label, as it was typed.

    Attributes:
        person: who gave it, or on which sheet it stands.
        time: in UTC, if it is known. Of one person's answers for a row, only the latest counts.
        prompted: a model's suggestion was in sight.
        overrules: the labels of others that the person saw, and decided against.
        reviewed: it was given on a second look, so the row is not called suspect again.
    """

    key: str
    text: str
    person: str
    place: str
    decimal_mark: Callable[[], str | None] = _point
    time: str = ""
    prompted: bool = False
    overrules: tuple[str, ...] = ()
    reviewed: bool = False


def standing_answers(answers: Sequence[Annotation]) -> list[Annotation]:
    """Of those for one row, all that were neither corrected nor overruled.

    "Cannot tell" gives way to another person's label, unless it overrules that.
    """
    if len(answers) < 2:
        return list(answers)
    timed = {each.person: each for each in sorted(answers, key=lambda a: a.time) if each.time}
    kept = [*(each for each in answers if not each.time), *timed.values()]
    if judges := [each for each in kept if each.overrules]:
        judge = max(judges, key=lambda each: each.time)
        kept = [each for each in kept if each is judge or each.text not in judge.overrules]
    return [each for each in kept if each.text != IMPOSSIBLE] or kept


def by_row(
    answers: Iterable[Annotation], row_of: Callable[[str], Row]
) -> dict[Row, list[Annotation]]:
    rows: dict[Row, list[Annotation]] = {}
    for answer in answers:
        rows.setdefault(row_of(answer.key), []).append(answer)
    return rows


def disagree(answers: Sequence[Annotation], values: Mapping[Annotation, Name]) -> bool:
    return len({values.get(answer) for answer in answers}) > 1
