"""Accuracy, macro-F1 and worst-domain accuracy."""

import numpy as np

from domi_jax.core.data import DomainData, Name

METRICS = ("accuracy", "macro_f1", "worst_domain_accuracy")


def score(predicted: np.ndarray, class_names: list[Name], data: DomainData) -> dict[str, float]:
    """`predicted` holds positions in `class_names`, which need not be the classes of `data`.

    As in WILDS, F1 is averaged over the classes present in the true labels.
    """
    classes = len(data.class_names)
    position = {name: i for i, name in enumerate(data.class_names)}
    predicted = np.array([position.get(name, classes) for name in class_names])[predicted]
    correct = predicted == data.class_ids
    hits = np.bincount(data.class_ids, correct, classes)
    claims = np.bincount(predicted, minlength=classes)[:classes]
    values = (
        correct.mean(),
        np.mean(2 * hits / (claims + np.bincount(data.class_ids))),
        np.min(np.bincount(data.domain_ids, correct) / data.domain_sizes),
    )
    return {name: float(value) for name, value in zip(METRICS, values, strict=True)}
