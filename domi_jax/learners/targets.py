"""Labels as the network learns them, and its outputs as users read them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.core.data import DomainData, name_finder
from domi_jax.core.errors import DomiError, check_positive, keyword
from domi_jax.core.types import Name


class LabelScale(NamedTuple):
    """A regression network learns `(label - mean) / spread`."""

    mean: float
    spread: float

    @classmethod
    def of(cls, data: DomainData, rows: np.ndarray) -> "LabelScale | None":
        if data.values is None:
            return None
        values = data.values[rows].astype(float)
        return cls(float(values.mean()), float(values.std()) or 1.0)


def check_classes(data: DomainData, rows: np.ndarray) -> None:
    """One class gives an accuracy of 100% that means nothing."""
    present = np.unique(data.class_ids[rows[data.labelled[rows]]])
    if data.class_names and len(present) == 1:
        advice = (
            "select other domains"
            if len(data.class_names) > 1
            else f"see {keyword('label_column')}, or for images the layout DOMAIN/CLASS/IMAGE"
        )
        raise DomiError(
            f"all the training rows have the one class {data.class_names[present[0]]!r:.60}, so "
            f"there is nothing to learn; {advice}"
        )


def targets(data: DomainData, scale: LabelScale | None) -> np.ndarray:
    """Per row, a class's position or a standardised number. Gaps hold 0, and are never batched."""
    if scale is None or data.values is None:
        return np.maximum(data.class_ids, 0)
    return np.nan_to_num((data.values - scale.mean) / scale.spread).astype(np.float32)


def readable(logits: np.ndarray, scale: LabelScale | None) -> np.ndarray:
    """Probabilities `[n, classes]`, or numbers `[n]` in the label's units."""
    logits = logits.astype(float)
    return softmax(logits, axis=1) if scale is None else logits[:, 0] * scale.spread + scale.mean


def class_weights(asked: Any, data: DomainData, rows: np.ndarray) -> np.ndarray:
    """A weight for each class, scaled so that the mean over `rows` is 1."""
    if data.task == "regression":
        raise DomiError(f"{keyword('class_weights')} does not apply to regression")
    counts = np.bincount(data.class_ids[rows], minlength=len(data.class_names))
    weights = 1 / np.maximum(counts, 1) if isinstance(asked, str) else _given(asked, data)
    if not weights @ counts:
        raise DomiError("class_weights gives every class of the training rows the weight 0")
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


def _given(asked: Mapping[Name, float], data: DomainData) -> np.ndarray:
    weights, find = np.ones(len(data.class_names)), name_finder(data.class_names)
    for name, weight in asked.items():
        if (place := find(name)) is None:
            raise DomiError(
                f"class_weights names {name!r}; the classes are {data.class_names[:10]}"
            )
        check_positive(f"the weight of class {name!r}", weight, or_zero=True)
        weights[place] = weight
    return weights


def check_held_out(role: str, part: DomainData, trained: DomainData) -> None:
    if part.x.shape[1:] != trained.x.shape[1:]:
        raise DomiError(
            f"{role} examples have shape {part.x.shape[1:]}, but training examples "
            f"{trained.x.shape[1:]}"
        )
    if trained.task == "regression":
        part.relabelled(part.y, part.domain, "regression")  # refuses text
    elif not set(part.class_names) & set(trained.class_names):
        raise DomiError(
            f"{role} shares no label with the training data: it has "
            f"{part.class_names[:3]}, and training has {trained.class_names[:3]}"
        )


def check_finite(found: np.ndarray) -> np.ndarray:
    if not (finite := np.isfinite(found).reshape(len(found), -1).all(axis=1)).all():
        raise DomiError(f"index {np.argmin(finite)} of x is too large for the model's numbers")
    return found
