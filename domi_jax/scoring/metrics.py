"""The figures that a model is judged by."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from domi_jax.core.errors import check_choice

LEAST_PROBABILITY = 1e-15  # so that a class that a model never saw costs much, and not all


class Predicted(NamedTuple):
    """A model's output for some rows.

    Attributes:
        best: numbers, or positions among the model's classes.
        probabilities, ranks: `[rows, classes]`, if it has them. Ranks are any scores that rise
            with the probabilities.
    """

    best: np.ndarray
    probabilities: np.ndarray | None = None
    ranks: np.ndarray | None = None

    @classmethod
    def of(cls, predicted: np.ndarray) -> "Predicted":
        """From numbers `[rows]`, or probabilities."""
        return (
            cls(predicted.argmax(1), predicted, predicted) if predicted.ndim > 1 else cls(predicted)
        )


@dataclass(frozen=True)
class Metric:
    """An error is better when lower, and shown as it is; all others are shown in percent.

    `needs` names the part of `Predicted` that it takes beside `best`.
    """

    label: str
    task: str
    is_error: bool = False
    is_minimum: bool = False
    needs: str | None = None

    @property
    def sign(self) -> int:
        return -1 if self.is_error else 1

    @property
    def scale(self) -> int:
        return 1 if self.is_error else 100

    @property
    def unit(self) -> str:
        return "" if self.is_error else "%"

    @property
    def heading(self) -> str:
        return self.label if self.is_error else f"{self.label} (%)"

    def shown(self, value: float) -> str:
        return f"{value:.4g}" if self.is_error else f"{100 * value:z.1f}"


METRICS = {
    "accuracy": Metric("accuracy", "classification"),
    "macro_f1": Metric("macro-F1", "classification"),
    "worst_domain_accuracy": Metric("worst-domain accuracy", "classification", is_minimum=True),
    "balanced_accuracy": Metric("balanced accuracy", "classification"),
    "roc_auc": Metric("ROC-AUC", "classification", needs="ranks"),
    "average_precision": Metric("average precision", "classification", needs="ranks"),
    "log_loss": Metric("log-loss", "classification", is_error=True, needs="probabilities"),
    "r2": Metric("R²", "regression"),
    "rmse": Metric("RMSE", "regression", is_error=True),
    "mae": Metric("MAE", "regression", is_error=True),
}


def metrics_for(task: str) -> list[str]:
    """Their names, the default first."""
    return [name for name, metric in METRICS.items() if metric.task == task]


def metric_for(task: str, asked: str | None) -> str:
    metrics = metrics_for(task)
    check_choice(f"{task} metric", asked or metrics[0], metrics)
    return asked or metrics[0]


def find_metric(name: str) -> Metric:
    """A stored run may name a metric of its own, which is then taken for a share."""
    return METRICS.get(name, Metric(name, "classification"))


def best_score(history: list[dict[str, Any]], role: str, metric: str) -> float | None:
    scores = (row[f"{role}_{metric}"] for row in history if f"{role}_{metric}" in row)
    return max(scores, key=lambda score: find_metric(metric).sign * score, default=None)
