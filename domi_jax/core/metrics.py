"""The figures that a model is judged by."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LEAST_ODDS = 1e-15  # so that a class that a model never saw costs much, and not all


class Guesses(NamedTuple):
    """A model's output for some rows.

    Attributes:
        best: numbers, or positions among the model's classes.
        odds, ranks: `[rows, classes]`, if it has them: probabilities, and any scores that rise
            with them.
    """

    best: np.ndarray
    odds: np.ndarray | None = None
    ranks: np.ndarray | None = None

    @classmethod
    def of(cls, predicted: np.ndarray) -> "Guesses":
        """From numbers `[rows]`, or probabilities."""
        return (
            cls(predicted.argmax(1), predicted, predicted) if predicted.ndim > 1 else cls(predicted)
        )


@dataclass(frozen=True)
class Metric:
    """An error is better when lower, and shown as it is; all others are shown in percent.

    `needs` names the part of `Guesses` that it takes beside `best`.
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

    def shown(self, value: float) -> str:
        return f"{value:.4g}" if self.is_error else f"{100 * value:z.1f}"


METRICS = {
    "accuracy": Metric("accuracy", "classification"),
    "macro_f1": Metric("macro-F1", "classification"),
    "worst_domain_accuracy": Metric("worst-domain accuracy", "classification", is_minimum=True),
    "balanced_accuracy": Metric("balanced accuracy", "classification"),
    "roc_auc": Metric("ROC-AUC", "classification", needs="ranks"),
    "average_precision": Metric("average precision", "classification", needs="ranks"),
    "log_loss": Metric("log-loss", "classification", is_error=True, needs="odds"),
    "r2": Metric("R²", "regression"),
    "rmse": Metric("RMSE", "regression", is_error=True),
    "mae": Metric("MAE", "regression", is_error=True),
}


def metrics_for(task: str) -> list[str]:
    """Their names, the default first."""
    return [name for name, metric in METRICS.items() if metric.task == task]


def find_metric(name: str) -> Metric:
    """A stored run may name a metric of its own, which is then taken for a share."""
    return METRICS.get(name, Metric(name, "classification"))
