"""Labels: checks before training, class weights, and the form in which a network learns them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_positive, keyword
from domi_jax.core.spellings import name_finder
from domi_jax.core.types import Name
from domi_jax.learners.config import ClassWeights


class LabelScale(NamedTuple):
    """A regression network learns `(label - mean) / spread`."""

    mean: float
    spread: float

    @classmethod
    def of(cls, values: np.ndarray | None, rows: np.ndarray) -> "LabelScale | None":
        """None for classes, which have no `values`."""
        if values is None:
            return None
        values = values[rows].astype(float)
        return cls(float(values.mean()), float(values.std()) or 1.0)


def training_targets(
    data: DomainData, values: np.ndarray | None, scale: LabelScale | None
) -> np.ndarray:
    """Per row, its class's position or its standardised number.

    A row without a label gets 0, and is never put in a batch.
    """
    if scale is None or values is None:
        return np.maximum(data.class_ids, 0)
    return np.nan_to_num((values - scale.mean) / scale.spread).astype(np.float32)


def decode_logits(logits: np.ndarray, scale: LabelScale | None) -> np.ndarray:
    """Probabilities `[n, classes]`, or numbers `[n]` in the label's units."""
    logits = logits.astype(float)
    return softmax(logits, axis=1) if scale is None else logits[:, 0] * scale.spread + scale.mean


def class_weights(asked: ClassWeights, data: DomainData, rows: np.ndarray) -> np.ndarray:
    """A weight for each class, scaled so that the mean over `rows` is 1."""
    if data.task == "regression":
        raise DomiError(f"{keyword('class_weights')} does not apply to regression")
    counts = np.bincount(data.class_ids[rows], minlength=len(data.class_names))
    weights = 1 / np.maximum(counts, 1) if isinstance(asked, str) else _weights_by_name(asked, data)
    if not weights @ counts:
        raise DomiError("class_weights gives every class of the training rows the weight 0")
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


def _weights_by_name(asked: Mapping[Name, float], data: DomainData) -> np.ndarray:
    weights, position_of = np.ones(len(data.class_names)), name_finder(data.class_names)
    for name, weight in asked.items():
        if (position := position_of(name)) is None:
            raise DomiError(
                f"class_weights names {name!r}; the classes are {data.class_names[:10]}"
            )
        check_positive(f"the weight of class {name!r}", weight, or_zero=True)
        weights[position] = weight
    return weights


def check_classes(data: DomainData, rows: np.ndarray) -> None:
    """Refuses training rows of a single class, whose accuracy of 100% would mean nothing."""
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


def check_held_out(role: str, held_out: DomainData, training: DomainData) -> None:
    """Refuses validation or test data whose inputs or labels are of another kind."""
    if held_out.x.shape[1:] != training.x.shape[1:]:
        raise DomiError(
            f"{role} examples have shape {held_out.x.shape[1:]}, but training examples "
            f"{training.x.shape[1:]}"
        )
    if training.task == "regression":
        held_out.relabelled(held_out.y, held_out.domain, "regression")  # refuses text
    elif not set(held_out.class_names) & set(training.class_names):
        raise DomiError(
            f"{role} shares no label with the training data: it has "
            f"{held_out.class_names[:3]}, and training has {training.class_names[:3]}"
        )


def check_finite(outputs: np.ndarray) -> np.ndarray:
    """A model's `outputs`, unless some row's input was so large that they overflowed."""
    if not (finite := np.isfinite(outputs).reshape(len(outputs), -1).all(axis=1)).all():
        raise DomiError(f"index {np.argmin(finite)} of x is too large for the model's numbers")
    return outputs
