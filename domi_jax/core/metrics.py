"""The figures that a model is judged by."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    """An error is in the label's units and better when lower; all others are shown in percent."""

    label: str
    task: str
    is_error: bool = False
    is_minimum: bool = False

    @property
    def sign(self) -> int:
        return -1 if self.is_error else 1

    @property
    def scale(self) -> int:
        return 1 if self.is_error else 100


METRICS = {
    "accuracy": Metric("accuracy", "classification"),
    "macro_f1": Metric("macro-F1", "classification"),
    "worst_domain_accuracy": Metric("worst-domain accuracy", "classification", is_minimum=True),
    "balanced_accuracy": Metric("balanced accuracy", "classification"),
    "roc_auc": Metric("ROC-AUC", "classification"),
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
