"""From the text of labels to their values: whether they are classes or numbers, and which."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.labels.annotations import CANNOT_TELL, Annotation, decimal_point
from domi_jax.campaign.labels.class_names import KnownClasses, resolve_classes
from domi_jax.campaign.record import Campaign
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.labels import MANY_LABELS, remark_if_classes_look_measured
from domi_jax.core.missing import OFF, label_codes
from domi_jax.core.progress import notices
from domi_jax.core.types import Name
from domi_jax.data.columns import numbers
from domi_jax.data.columns.cells import is_missing
from domi_jax.data.columns.parsing import FLOAT32_MAX

CLASSIFICATION, REGRESSION = "classification", "regression"
_FEW_LABELS = 5


class ParsedLabels(NamedTuple):
    """The labels of a campaign, read as classes or as numbers.

    Attributes:
        is_settled: further labels will not change the `task`.
        values: the class or the number of each annotation, but for `CANNOT_TELL`, and for what
            stands for no number, such as -999.
        spellings: the declared classes and then all others in use, the older ones first, each by
            the name that it had before any renaming.
    """

    task: str
    is_settled: bool
    values: dict[Annotation, Name]
    spellings: list[str]
    known: KnownClasses
    unit: str | None = None
    missing_values: Collection[str] = ()

    @property
    def classes(self) -> list[str]:
        """The `spellings` by their names of today."""
        return list(dict.fromkeys(map(self.known.renamed, self.spellings)))


def parse_labels(
    annotations: Sequence[Annotation],
    campaigns: Sequence[Campaign],
    *,
    task: str | None = None,
    data_labels: Sequence[str],
    data_values: np.ndarray | None = None,
    unit: str | None,
    exact_names: bool,
    missing_values: Collection[str] = (),
) -> ParsedLabels:
    """Give only effective `annotations`, so that an overruled label can cause no error.

    Args:
        task: if the options give one, or the data's own labels are numbers.
        data_labels: the data's own labels as text, one for each row that has one.
        data_values: in their place, if they are measured.
        unit: of the data's own labels, "" if they have none, and None if there are no such labels.
        exact_names, missing_values: the options of `load`.
    """
    annotations = [annotation for annotation in annotations if annotation.text != CANNOT_TELL]
    task = task or next((campaign.task for campaign in campaigns if campaign.task), None)
    task, is_settled = (task, True) if task else _infer_task(annotations, data_labels)
    if task == REGRESSION:
        values, unit = _parse_numbers(annotations, unit)
        own = np.zeros(0) if data_values is None else data_values
        _check_thousands(values, own)
        kept = values if OFF in missing_values else _without_codes(values, own)
        return ParsedLabels(task, is_settled, dict(kept), [], KnownClasses(), unit, missing_values)
    known = KnownClasses(
        own=sorted(set(data_labels)),
        declared=next((campaign.classes for campaign in campaigns if campaign.classes), []),
        seen=[name for campaign in campaigns for name in campaign.seen],
        renames={old: new for each in campaigns[::-1] for old, new in each.renames.items()},
        exact_names=exact_names,
    )
    names = resolve_classes(annotations, known)
    in_use = dict.fromkeys([*known.own, *names.values()])
    declared = known.spelt(known.declared, *in_use).values()
    spellings = dict.fromkeys(
        [*declared, *(name for name in known.seen if name in in_use), *in_use]
    )
    classes: dict[Annotation, Name] = {label: known.renamed(name) for label, name in names.items()}
    return ParsedLabels(task, is_settled, classes, list(spellings), known, None, missing_values)


def _infer_task(annotations: Sequence[Annotation], data_labels: Sequence[str]) -> tuple[str, bool]:
    """The task, and whether it is settled. Numbers that look like codes are classes."""
    texts = [*data_labels, *(label.text for label in annotations if not is_missing(label.text))]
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
) -> tuple[dict[Annotation, float], str | None]:
    """The values and their unit. All but zeros must have the given `unit`, or that of the first."""
    marks = {get_mark: get_mark() for get_mark in {label.decimal_mark for label in annotations}}
    read_number = cache(lambda text, mark: numbers.read_numbers([text], mark))
    values, unit_source = dict[Annotation, float](), "the data's own labels are"
    for annotation in (label for label in annotations if not is_missing(label.text)):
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


def _check_thousands(values: dict[Annotation, float], own: np.ndarray) -> None:
    """Refuse a sheet's 450.000 among prices. The app and exports write plain numbers."""
    labels, all_values = list(values), np.append(list(values.values()), own)
    for row in numbers.rows_like_thousands([label.text for label in labels], all_values):
        if (label := labels[row]).decimal_mark is not decimal_point and not label.earlier_names:
            raise DomiError(
                f"{label.place}: {quoted(label.text)} could have a decimal mark or a thousands "
                "separator; drop the separator, or add a zero to the decimals"
            )


def _without_codes(values: dict[Annotation, float], own: np.ndarray) -> dict[Annotation, float]:
    """As in a table, -999 stands for a missing value. It was a number among earlier labels."""
    codes = label_codes(np.append(own, list(values.values())))
    coded = [label for label, value in values.items() if value in codes and not label.earlier_names]
    if coded:
        notices.warning(
            "%s such as %s in %s count as %s. %s keeps those.",
            counted(len(coded), "code"),
            quoted(coded[0].text),
            coded[0].place,
            CANNOT_TELL,
            keyword("missing_values", OFF),
        )
    return {label: values[label] for label in values if label not in coded}


def _unit_phrase(unit: str | None) -> str:
    return f"in {listed([unit])}" if unit else "without a unit"
