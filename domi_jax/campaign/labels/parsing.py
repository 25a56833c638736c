"""From the text of labels to their values: whether they are classes or numbers, and which."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.labels.annotations import CANNOT_TELL, Annotation
from domi_jax.campaign.labels.class_names import resolve_classes
from domi_jax.campaign.record import Campaign
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed, quoted
from domi_jax.core.labels import MANY_LABELS, remark_if_classes_look_measured
from domi_jax.core.types import Name
from domi_jax.data.columns import numbers
from domi_jax.data.columns.parsing import FLOAT32_MAX

CLASSIFICATION, REGRESSION = "classification", "regression"
_FEW_LABELS = 5


class ParsedLabels(NamedTuple):
    """The labels of a campaign, read as classes or as numbers.

    Attributes:
        is_settled: further labels will not change the `task`.
        values: the class or the number of each annotation, but for `CANNOT_TELL`.
        classes: the declared ones, and then all others in use, the older ones first.
    """

    task: str
    is_settled: bool
    values: dict[Annotation, Name]
    classes: list[str]
    unit: str | None = None


def parse_labels(
    annotations: Sequence[Annotation],
    campaigns: Sequence[Campaign],
    *,
    task: str | None = None,
    data_labels: Sequence[str],
    unit: str | None,
    exact_names: bool,
) -> ParsedLabels:
    """Give only effective `annotations`, so that an overruled label can cause no error.

    Args:
        task: if the options give one, or the data's own labels are numbers.
        data_labels: the data's own labels as text, one for each row that has one.
        unit: of the data's own labels, "" if they have none, and None if there are no such labels.
        exact_names: keep classes apart that differ only in case or spaces.
    """
    annotations = [annotation for annotation in annotations if annotation.text != CANNOT_TELL]
    task = task or next((campaign.task for campaign in campaigns if campaign.task), None)
    task, is_settled = (task, True) if task else _infer_task(annotations, data_labels)
    if task == REGRESSION:
        values, unit = _parse_numbers(annotations, unit)
        return ParsedLabels(task, is_settled, values, [], unit)
    declared = next((campaign.classes for campaign in campaigns if campaign.classes), [])
    data_classes = sorted(set(data_labels))
    seen = [name for campaign in campaigns for name in campaign.seen]
    names = resolve_classes(
        annotations,
        declared=[*data_classes, *declared],
        earlier_spellings=seen,
        only_declared=bool(declared),
        exact_names=exact_names,
    )
    in_use = dict.fromkeys([*data_classes, *names.values()])
    classes = [*declared, *(name for name in seen if name in in_use), *in_use]
    return ParsedLabels(task, is_settled, dict(names), list(dict.fromkeys(classes)))


def _infer_task(annotations: Sequence[Annotation], data_labels: Sequence[str]) -> tuple[str, bool]:
    """The task, and whether it is settled. Numbers that look like codes are classes."""
    texts = [*data_labels, *(annotation.text for annotation in annotations)]
    if not numbers.looks_numeric(texts[:: len(texts) // 1000 + 1]):
        return CLASSIFICATION, len(texts) >= _FEW_LABELS
    number_of_text = {text: _number_with_either_mark(text) for text in set(texts)}
    values = np.array([number_of_text[text] for text in texts])
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    non_numbers = sum(np.isnan(value) for value in number_of_text.values())
    if 4 * non_numbers > len(distinct):  # codes such as 250.01 beside V57
        return CLASSIFICATION, len(texts) >= _FEW_LABELS
    are_codes, has_fractions = _repeat_like_codes(values), bool((distinct % 1).any())
    are_few = len(distinct) <= max(len(values) / 2, _FEW_LABELS)
    if len(distinct) <= MANY_LABELS and (are_codes or are_few):
        return CLASSIFICATION, are_codes
    if has_fractions and not are_codes:
        return REGRESSION, len(distinct) > MANY_LABELS
    if annotations and (has_fractions or remark_if_classes_look_measured(distinct.tolist())):
        raise DomiError(
            f"the labels are {len(distinct):,} different numbers, such as "
            f"{quoted(annotations[0].text)} in {annotations[0].place}, which could be measured or "
            f"stand for classes; pass {keyword('task', REGRESSION)} or "
            f"{keyword('task', CLASSIFICATION)}"
        )
    return CLASSIFICATION, False


def _number_with_either_mark(text: str) -> float:
    values = (numbers.read_numbers([text], mark).values[0] for mark in ("point", "comma"))
    return next((value for value in values if np.isfinite(value)), np.nan)


def _repeat_like_codes(values: np.ndarray) -> bool:
    """Whether they repeat far more often than measurements of that spread and precision would."""
    distinct, counts = np.unique(values, return_counts=True)
    counts = np.sort(counts)[:-1]  # the commonest value may be a limit, such as 0
    if np.sum(counts > 1) < 2 or np.abs(distinct).max() > 1e12:
        return False
    precision = np.gcd.reduce(np.round(np.diff(distinct) * 1e6).astype(np.int64)) / 1e6
    lower_quartile, upper_quartile = np.quantile(distinct, [0.25, 0.75])
    equal_pairs = np.sum(counts * (counts - 1)) / 2
    expected_pairs = counts.sum() ** 2 / 2 * precision / (upper_quartile - lower_quartile)
    return bool(equal_pairs > 5 * expected_pairs and equal_pairs >= 0.1 * counts.sum())


def _parse_numbers(
    annotations: Sequence[Annotation], unit: str | None
) -> tuple[dict[Annotation, Name], str | None]:
    """The values and their unit. All but zeros must have the given `unit`, or that of the first."""
    marks = {get_mark: get_mark() for get_mark in {label.decimal_mark for label in annotations}}
    read_number = cache(lambda text, mark: numbers.read_numbers([text], mark))
    values, unit_source = dict[Annotation, Name](), "the data's own labels are"
    for annotation in annotations:
        number = read_number(annotation.text, marks[annotation.decimal_mark])
        if not abs(value := float(number.values[0])) <= FLOAT32_MAX:
            raise DomiError(
                f"{annotation.place}: {quoted(annotation.text)} is not a number; {CANNOT_TELL} "
                f"marks a row that cannot be labelled, and {keyword('task', CLASSIFICATION)} reads "
                "classes"
            )
        if value and unit is None:
            unit, unit_source = number.unit, f"{quoted(annotation.text)} in {annotation.place} is"
        if value and number.unit != unit:
            raise DomiError(
                f"{annotation.place}: {quoted(annotation.text)} is {_unit_phrase(number.unit)}, "
                f"but {unit_source} {_unit_phrase(unit)}; write them alike"
            )
        values[annotation] = value
    return values, unit


def _unit_phrase(unit: str | None) -> str:
    return f"in {listed([unit])}" if unit else "without a unit"
