"""Names of domains and labels: their gaps, and whether labels are classes or measured numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.core.progress import notices
from domi_jax.core.words import joined

TASKS = ("classification", "regression")
MANY_LABELS = 20
_LONG_NAME = 500


def read_names(names: np.ndarray, role: str) -> tuple[np.ndarray, np.ndarray]:
    """`names` as numbers or text, with NaN or "" in the gaps, and a mask of the gaps."""
    if names.dtype == object:
        missing = np.array([_is_missing(name) for name in names], bool)
    elif names.dtype.kind in "fmM":
        missing = ~np.isfinite(names)
    else:
        missing = names == "" if names.dtype.kind == "U" else np.zeros(len(names), bool)
    present = names[~missing]
    present = _one_type(present.tolist(), role) if names.dtype == object else present
    present = present if present.dtype.kind in "biufUO" else present.astype(str)
    if not missing.any():
        return present, missing
    text = present.dtype.kind in "UO"
    kind = present.dtype if text else object if present.dtype == bool else float
    filled = np.full(len(names), "" if text else np.nan, kind)
    filled[~missing] = present
    return filled, missing


def task_of(labels: np.ndarray, task: str | None) -> str:
    """The task asked for. By default, many different labels with fractions are numbers."""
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
    if doubt := doubt_about_classes(distinct.tolist()):
        notices.warning("%s", doubt)
    return "classification"


def doubt_about_classes(classes: Sequence[Any]) -> str:
    """A remark if they look like measured whole numbers, such as prices."""
    try:
        numbers = np.sort(np.array(classes, float))
    except ValueError:
        return ""
    if len(numbers) <= MANY_LABELS or (0 <= numbers[0] <= 1 and numbers[-1] < 2 * len(numbers)):
        return ""
    kind = "numbers" if (numbers % 1).any() else "whole numbers"
    return (
        f"The labels are {len(numbers)} different {kind} "
        f"from {numbers[0]:g} to {numbers[-1]:g}, and count as classes. If they are measured, "
        f"pass {keyword('task', 'regression')}."
    )


def tell_of_minus_one(classes: list[Any], ids: np.ndarray) -> None:
    """scikit-learn marks rows without a label so. Beside 1 alone, -1 is an ordinary class."""
    spelt = [str(name).removesuffix(".0") for name in classes]
    if "-1" in spelt and set(spelt) != {"-1", "1"} and np.mean(ids == spelt.index("-1")) > 0.5:
        notices.warning(
            "Most labels are -1, which counts as a class. If it means no label, leave those "
            "cells empty, or give None or NaN."
        )


def as_values(labels: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Measured labels in float32, with NaN in the gaps."""
    values = np.full(len(labels), np.nan, np.float32)
    try:
        with np.errstate(over="ignore"):
            values[labelled] = labels[labelled].astype(float)
    except ValueError as error:
        raise DomiError(f"regression needs labels that are numbers: {error}") from error
    if len(rows := np.flatnonzero(labelled & ~np.isfinite(values))):
        raise DomiError(f"the label in row {rows[0]} is no finite number in float32")
    return values


def tell_unknown_classes(role: str, classes: list[Any], trained: list[Any]) -> None:
    spellings = {str(name).strip().casefold(): name for name in trained}
    unknown = []
    for name in sorted(set(classes) - set(trained)):
        alike = spellings.get(str(name).strip().casefold())
        unknown.append(f"{name!r:.60}" + ("" if alike is None else f" (looks like {alike!r:.60})"))
    if unknown:
        said = "%s has labels that are no training class, so their rows count as wrong: %s"
        notices.warning(said, role, joined(unknown, 5))


def _is_missing(name: Any) -> bool:
    if isinstance(name, float | np.floating):
        return not np.isfinite(name)
    if isinstance(name, str):
        return not name
    return name is None or type(name).__name__ in ("NAType", "NaTType")


def _one_type(values: list[Any], role: str) -> np.ndarray:
    try:
        distinct = set(values)
        if distinct and all(isinstance(name, str) for name in distinct):
            # An array of text gives every row the room of the longest.
            return np.array(values, object if max(map(len, distinct)) > _LONG_NAME else str)
        names = np.array(values)
    except (TypeError, ValueError) as error:
        raise DomiError(f"{role} must hold one number or string per row") from error
    if names.dtype.kind == "U" and len(np.unique(names)) < len(distinct):
        raise DomiError(f"{role} has the same name as a number and as text, such as 7 and '7'")
    return names.astype(str) if names.dtype == object else names
