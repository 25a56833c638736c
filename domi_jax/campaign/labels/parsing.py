"""What typed labels mean: whether they are classes or numbers, and which."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.labels.annotations import IMPOSSIBLE, Annotation
from domi_jax.campaign.labels.class_names import ClassNames
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.labels import MANY_LABELS, remark_if_classes_look_measured
from domi_jax.core.types import Name
from domi_jax.data.columns import numbers
from domi_jax.data.columns.parsing import FLOAT32_MAX

CLASSES, NUMBERS = "classification", "regression"
_FEW = 5


@dataclass(frozen=True)
class Given:
    """What is known beside the campaigns' papers.

    Attributes:
        task: that of the options, or of the data's own numbers.
        own: the data's own labels as text, one for each row that has any.
        unit: of the data's own numbers.
        exact: names that differ in case or spaces stay apart.
    """

    task: str | None = None
    own: Sequence[str] = ()
    unit: str | None = None
    exact: bool = False


class ParsedLabels(NamedTuple):
    """`values` has a class or a number for each answer but "cannot tell".

    Attributes:
        is_settled: further labels will not change the `task`.
        classes: those that were given, and then all that occur, the older ones first.
    """

    task: str
    is_settled: bool
    values: dict[Annotation, Name]
    classes: list[str]
    unit: str | None = None


def meaning_of(papers: CampaignFiles, answers: Sequence[Annotation], given: Given) -> ParsedLabels:
    """`answers` are those that stand, so that a label that was overruled is no longer read."""
    answers = [answer for answer in answers if answer.text != IMPOSSIBLE]
    declared = next(filter(None, (campaign.classes for campaign in papers.campaigns)), [])
    task = given.task or next(filter(None, (c.task for c in papers.campaigns)), None)
    task, is_settled = (task, True) if task else _task_of(answers, given.own)
    if task == NUMBERS:
        values, unit = _measured(answers, given.unit)
        return ParsedLabels(task, is_settled, values, [], unit)
    own = sorted(set(given.own))
    earlier = [name for campaign in papers.campaigns for name in campaign.seen]
    names = ClassNames([*own, *declared], earlier, bool(declared), given.exact)
    found: dict[Annotation, Name] = {
        **names.of(answers, set(papers.from_app).intersection(answers))
    }
    used = {*own, *found.values()}
    classes = [*declared, *(n for n in [*earlier, *own, *map(str, found.values())] if n in used)]
    return ParsedLabels(task, is_settled, found, list(dict.fromkeys(classes)))


def _task_of(answers: Sequence[Annotation], own: Sequence[str]) -> tuple[str, bool]:
    """As for a table's labels, but codes such as 250.01 are not taken for numbers."""
    texts = [*own, *(answer.text for answer in answers)]
    if not numbers.looks_numeric(texts[:: len(texts) // 1000 + 1]):
        return CLASSES, len(texts) >= _FEW
    loose = {text: _any_number(text) for text in set(texts)}
    values = np.array([loose[text] for text in texts])
    distinct = np.unique(values := values[np.isfinite(values)])
    # Codes such as 250.01 beside V57 are classes.
    if 4 * sum(np.isnan(value) for value in loose.values()) > len(distinct):
        return CLASSES, len(texts) >= _FEW
    are_codes, fractions = _repeat_too_often(values), bool((distinct % 1).any())
    if len(distinct) <= MANY_LABELS and (are_codes or len(distinct) <= max(len(values) / 2, _FEW)):
        return CLASSES, are_codes
    if fractions and not are_codes:
        return NUMBERS, len(distinct) > MANY_LABELS
    if answers and (fractions or remark_if_classes_look_measured(distinct.tolist())):
        raise DomiError(
            f"the labels are {len(distinct):,} different numbers, such as "
            f"{quoted(answers[0].text)} in {answers[0].place}, which could be measured or stand "
            f"for classes; pass {keyword('task', NUMBERS)} or {keyword('task', CLASSES)}"
        )
    return CLASSES, False


def _any_number(text: str) -> float:
    values = (numbers.read_numbers([text], mark).values[0] for mark in ("point", "comma"))
    return next((value for value in values if np.isfinite(value)), np.nan)


def _repeat_too_often(values: np.ndarray) -> bool:
    """Far more often than measurements of that spread and precision would by chance."""
    distinct, counts = np.unique(values, return_counts=True)
    counts = np.sort(counts)[:-1]  # one value may repeat for being a limit, such as 0
    if np.sum(counts > 1) < 2 or np.abs(distinct).max() > 1e12:
        return False
    step = np.gcd.reduce(np.round(np.diff(distinct) * 1e6).astype(np.int64)) / 1e6
    spread = np.subtract(*np.quantile(distinct, [0.75, 0.25]))
    pairs, by_chance = np.sum(counts * (counts - 1)) / 2, counts.sum() ** 2 / 2 * step / spread
    return bool(pairs > 5 * by_chance and pairs >= 0.1 * counts.sum())


def _measured(
    answers: Sequence[Annotation], unit: str | None
) -> tuple[dict[Annotation, Name], str | None]:
    """All in the `unit` of the data's own labels, or else in that of the first."""
    marks = {mark: mark() for mark in {answer.decimal_mark for answer in answers}}
    read = cache(lambda text, mark: numbers.read_numbers([text], mark))
    values, first = dict[Annotation, Name](), "the data's own labels are"
    for answer in answers:
        found = read(answer.text, marks[answer.decimal_mark])
        if not abs(value := float(found.values[0])) <= FLOAT32_MAX:
            raise DomiError(
                f"{answer.place}: {quoted(answer.text)} is not a number; {IMPOSSIBLE} marks a row "
                f"that cannot be labelled, and {keyword('task', CLASSES)} reads classes"
            )
        if value and unit is None:
            unit, first = found.unit, f"{quoted(answer.text)} in {answer.place} is"
        if value and found.unit != unit:
            now, then = (f"in {listed([u])}" if u else "without a unit" for u in (found.unit, unit))
            raise DomiError(
                f"{answer.place}: {quoted(answer.text)} is {now}, but {first} {then}; write them "
                "alike"
            )
        values[answer] = value
    return values, unit
