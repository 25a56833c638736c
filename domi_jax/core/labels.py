"""Domain names and labels: which are missing, and whether labels are classes or numbers."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from domi_jax.core.arrays import float32_offset
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.core.formatting import counted, joined, quoted
from domi_jax.core.missing import (
    OFF,
    declared_words,
    is_declared,
    label_codes,
    words_for_no_label,
)
from domi_jax.core.names import Names
from domi_jax.core.progress import notices
from domi_jax.core.spellings import near_misses, respellings
from domi_jax.core.types import Name

TASKS = ("classification", "regression")
MANY_LABELS = 20  # more different numbers than this may be measurements, and not classes
_LONG_NAME = 500  # characters
_MAX_MINUS_ONE_SHARE = 0.75  # up to this share, -1 beside 0 and 1 is a class, such as "negative"


def read_names(names: np.ndarray, role: str) -> tuple[np.ndarray, np.ndarray]:
    """`names` as numbers or text, with NaN or "" for a missing one, and a mask of those."""
    if names.dtype == object:
        missing = np.array([_is_missing(name) for name in names], bool)
    elif names.dtype.kind in "fmM":
        missing = ~np.isfinite(names)
    else:
        missing = names == "" if names.dtype.kind == "U" else np.zeros(len(names), bool)
    present = names[~missing]
    present = _array_of_one_type(present.tolist(), role) if names.dtype == object else present
    present = present if present.dtype.kind in "biufUO" else present.astype(str)
    if not missing.any():
        return present, missing
    if present.dtype.kind in "UO":
        filled = np.full(len(names), "", present.dtype)
    else:
        filled = np.full(len(names), np.nan, object if present.dtype == bool else float)
    filled[~missing] = present
    return filled, missing


def unify_spellings(names: Names, role: str, known: Iterable[object] = ()) -> Names:
    """`names` with one spelling each, preferably a `known` one; the same object if none changes."""
    if names.values.dtype.kind not in "UO":
        return names
    changes = respellings(names.word_counts(), [name for name in known if isinstance(name, str)])
    if not changes:
        return names
    pairs = [f"{quoted(name)} as {quoted(other)}" for name, other in changes.items()]
    notices.warning(
        "Among the %s, read %s. %s keeps every spelling apart.",
        role,
        joined(pairs, 5),
        keyword("exact_names", True),
    )
    respelt = [changes.get(name, name) for name in names.values.tolist()]
    return Names(np.array(respelt, object), names.ids)


def without_missing(labels: Names, missing_values: Sequence[str]) -> Names:
    """`labels` with None for declared values and words such as NA; the same object without any."""
    values = labels.values
    if values.dtype.kind in "iuf":
        return _set_to_none(labels, is_declared(values, missing_values), warn=False)
    words = {label for label in values.tolist() if isinstance(label, str)}
    declared = declared_words(words, missing_values)
    detected = set() if OFF in missing_values else words_for_no_label(words - declared)
    if not (declared or detected):
        return labels
    return _set_to_none(labels, np.isin(values, [*declared, *detected]), warn=bool(detected))


def without_codes(labels: np.ndarray) -> np.ndarray:
    """Measured `labels` with None for codes such as -9999; the same array without any."""
    if not (codes := label_codes(labels.astype(float)) if labels.dtype.kind in "iuf" else ()):
        return labels
    names = Names.of(labels)
    return _set_to_none(names, np.isin(names.values, codes), warn=True).array


def _set_to_none(labels: Names, missing: np.ndarray, warn: bool) -> Names:
    """`missing` is a mask of their `values`."""
    if not missing.any():
        return labels
    if warn:
        notices.warning(
            "%s with %s count as having no label. %s keeps those.",
            counted(missing[labels.ids].sum(), "row"),
            joined([repr(label) for label in np.unique(labels.values[missing]).tolist()], 5),
            keyword("missing_values", OFF),
        )
    return Names(np.where(missing, np.array(None), labels.values), labels.ids)


def infer_task(labels: np.ndarray, task: str | None) -> str:
    """The task asked for. By default, many different labels with fractions are numbers.

    Whole numbers that look measured could be either, and are refused.
    """
    if task is not None:
        check_choice("task", task, TASKS)
        return task
    if labels.dtype.kind not in "iuf":
        return "classification"
    distinct = np.unique(labels)
    if len(distinct) <= min(MANY_LABELS, max(len(labels) / 2, 5)):
        return "classification"
    if (distinct % 1).any():
        return "regression"
    if _look_measured(distinct):
        raise DomiError(
            f"the labels are {_describe_numbers(distinct)}, which could be measured or stand for "
            f"classes; pass {keyword('task', 'regression')} or {keyword('task', 'classification')}"
        )
    return "classification"


def remark_if_classes_look_measured(classes: Sequence[Name]) -> str:
    """A remark if the classes look like measured whole numbers, such as prices, or nothing."""
    try:
        numbers = np.sort(np.array(classes, float))
    except ValueError:
        return ""
    if not _look_measured(numbers):
        return ""
    return (
        f"The labels are {_describe_numbers(numbers)}, and count as classes. If they are measured, "
        f"pass {keyword('task', 'regression')}."
    )


def _look_measured(distinct: np.ndarray) -> bool:
    """Many numbers, unlike those of classes, which count up from -1, 0 or 1 and skip few."""
    dense = len(distinct) and -1 <= distinct[0] <= 1 and distinct[-1] < 2 * len(distinct)
    return len(distinct) > MANY_LABELS and not dense


def _describe_numbers(distinct: np.ndarray) -> str:
    kind = "numbers" if (distinct % 1).any() else "whole numbers"
    return f"{len(distinct):,} different {kind} from {distinct[0]:,.10g} to {distinct[-1]:,.10g}"


def check_minus_one(classes: Sequence[Name], ids: np.ndarray) -> None:
    """Refuse labels that are mostly -1, which is scikit-learn's mark for a row without one.

    Beside 1 alone, or beside -2, it is an ordinary class.
    """
    names = [str(name).removesuffix(".0") for name in classes]
    if "-1" not in names or set(names) == {"-1", "1"} or "-2" in names:
        return
    share = np.mean(ids[ids >= 0] == names.index("-1"))
    if share > (_MAX_MINUS_ONE_SHARE if set(names) == {"-1", "0", "1"} else 0.5):
        raise DomiError(
            f"{share:.0%} of the labels are -1. If that means no label, pass "
            f"{keyword('missing_values', -1)}; if it is a class, {keyword('missing_values', OFF)}"
        )


def regression_values(labels: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Measured labels, NaN where missing: in float32, unless that would merge close ones."""
    exact = np.full(len(labels), np.nan)
    try:
        exact[labelled] = labels[labelled].astype(float)
    except ValueError as error:
        raise DomiError(f"regression needs labels that are numbers: {error}") from error
    with np.errstate(over="ignore"):
        values = exact.astype(np.float32)
    if len(rows := np.flatnonzero(labelled & ~np.isfinite(values))):
        raise DomiError(f"the label in row {rows[0]} is no finite number in float32")
    return exact if float32_offset(exact) else values


def warn_of_unknown_classes(role: str, classes: Sequence[Name], trained: Sequence[Name]) -> None:
    unknown = []
    for name in sorted(set(classes) - set(trained)):
        similar = near_misses(str(name), map(str, trained))
        hint = f" (looks like {similar[0]!r:.60})" if similar else ""
        unknown.append(f"{name!r:.60}{hint}")
    if unknown:
        notices.warning(
            "%s has labels that are no training class, so their rows count as wrong: %s",
            role,
            joined(unknown, 5),
        )


def _is_missing(name: object) -> bool:
    if isinstance(name, float | np.floating):
        return not np.isfinite(name)
    if isinstance(name, str):
        return not name
    return name is None or type(name).__name__ in ("NAType", "NaTType")


def _array_of_one_type(values: list[Any], role: str) -> np.ndarray:
    try:
        distinct = set(values)
        if distinct and all(isinstance(name, str) for name in distinct):
            # In NumPy's own type for text, every row takes the memory of the longest.
            return np.array(values, object if max(map(len, distinct)) > _LONG_NAME else str)
        names = np.array(values)
    except (TypeError, ValueError) as error:
        raise DomiError(f"{role} must hold one number or string per row") from error
    if names.dtype.kind == "U" and len(np.unique(names)) < len(distinct):
        raise DomiError(f"{role} has the same name as a number and as text, such as 7 and '7'")
    return names.astype(str) if names.dtype == object else names
