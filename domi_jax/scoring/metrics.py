"""The figures that a model is judged by. Each kind knows its range and its own interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from domi_jax.core.data import DomainData, name_finder
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.core.formatting import listed
from domi_jax.scoring import formulas
from domi_jax.scoring.formulas import Shares, over_present_classes
from domi_jax.scoring.interval import Interval, t_quantile, wilson
from domi_jax.scoring.predictions import ScoredPredictions

History = list[dict[str, float]]
"""A row for each epoch: its number, its losses and its held-out metrics."""

_LARGEST_EXPONENT = 700  # beyond it, exp overflows


@dataclass(frozen=True)
class Metric:
    """A share, which is shown in percent.

    Attributes:
        needs: the part of `Predicted` that it takes beside `best`.
        undefined: what `of` gives where the rows leave it open, as one class does for ROC-AUC.
        is_minimum: it is the worst domain's, so it has no honest interval.
    """

    label: str
    task: str
    formula: Callable[[ScoredPredictions], Any]
    needs: str | None = None
    undefined: float = 0.0
    is_minimum: bool = False

    is_error: ClassVar[bool] = False
    unit: ClassVar[str] = "%"
    bounds: ClassVar[tuple[float, float]] = (0.0, 1.0)

    @property
    def sign(self) -> int:
        return -1 if self.is_error else 1

    @property
    def scale(self) -> int:
        """A difference is told in points, or for an error in the label's units."""
        return 1 if self.is_error else 100

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    def shown(self, value: float) -> str:
        return f"{100 * value:z.1f}"

    def of(self, answers: ScoredPredictions) -> float:
        return self.undefined if math.isnan(value := self.value(answers)) else value

    def value(self, answers: ScoredPredictions) -> float:
        """NaN where it is undefined."""
        values = self.formula(answers).values
        return float(values.mean()) if len(values) else math.nan

    def row_interval(self, answers: ScoredPredictions) -> Interval:
        """Its interval, were the rows independent.

        Wilson's for each class, joined as in Zou and Donner (2008), so a rare class widens it.
        """
        values, sizes = self.formula(answers)
        if not len(values) or np.isnan(values).any():
            return Interval(math.nan, *self.bounds, len(answers))
        down, up = (np.linalg.norm(end - values) / len(values) for end in wilson(values, sizes))
        mean = float(values.mean())
        return Interval(mean, float(mean - down), float(mean + up), len(answers))

    def linear(self, values: Any) -> Any:
        """On a scale where its error is about as large upward as downward."""
        return values

    def from_linear(self, value: float) -> float:
        return min(max(value, 0.0), 1.0)


class Error(Metric):
    """Lower is better. A few rows make up most of it, so its interval is on a log scale."""

    is_error, unit, bounds = True, "", (0.0, math.inf)

    def shown(self, value: float) -> str:
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"

    def value(self, answers: ScoredPredictions) -> float:
        return float(self.formula(answers).value)

    def row_interval(self, answers: ScoredPredictions) -> Interval:
        mean = self.value(answers)
        if len(answers) < 2 or math.isnan(mean):
            return Interval(mean, *self.bounds, len(answers))
        margin = t_quantile(len(answers) - 1) * self.formula(answers).log_variance ** 0.5
        ends = [self.from_linear(self.linear(mean) + side * margin) for side in (-1, 1)]
        return Interval(mean, min(*ends, mean), max(*ends, mean), len(answers))

    def linear(self, values: Any) -> Any:
        return np.log(np.maximum(values, 1e-300))

    def from_linear(self, value: float) -> float:
        return math.exp(value) if value < _LARGEST_EXPONENT else math.inf


class Explained(Error):
    """R². What it leaves unexplained is an error."""

    is_error, bounds = False, (-math.inf, 1.0)

    def shown(self, value: float) -> str:
        return f"{value:z.2f}" if abs(value) < 1000 else f"{value:.2g}"

    def value(self, answers: ScoredPredictions) -> float:
        return 1 - super().value(answers)

    def linear(self, values: Any) -> Any:
        return super().linear(1 - values)

    def from_linear(self, value: float) -> float:
        return 1 - super().from_linear(value)


def _over_classes(
    formula: Callable[[ScoredPredictions], Shares], answers: ScoredPredictions
) -> Shares:
    return over_present_classes(formula(answers))


def _of_class(
    formula: Callable[[ScoredPredictions], Shares], name: str, answers: ScoredPredictions
) -> Shares:
    at = name_finder(answers.class_names)(name)
    return Shares(*(column[[] if at is None else [at]] for column in formula(answers)))


_CLASSES, _NUMBERS = "classification", "regression"
METRICS = {
    "accuracy": Metric("accuracy", _CLASSES, formulas.accuracy),
    "macro_f1": Metric("macro-F1", _CLASSES, partial(_over_classes, formulas.f1_scores)),
    "worst_domain_accuracy": Metric(
        "worst-domain accuracy", _CLASSES, formulas.worst_domain_accuracy, is_minimum=True
    ),
    "balanced_accuracy": Metric(
        "balanced accuracy", _CLASSES, partial(_over_classes, formulas.recalls)
    ),
    "roc_auc": Metric("ROC-AUC", _CLASSES, formulas.roc_auc, "ranks", undefined=0.5),
    "average_precision": Metric("average precision", _CLASSES, formulas.average_precision, "ranks"),
    "log_loss": Error("log-loss", _CLASSES, formulas.log_loss, "probabilities"),
    "r2": Explained("R²", _NUMBERS, formulas.unexplained),
    "rmse": Error("RMSE", _NUMBERS, formulas.root_squared_error),
    "mae": Error("MAE", _NUMBERS, formulas.absolute_error),
}
OF_A_CLASS = {"recall": formulas.recalls, "precision": formulas.precisions}
"""These are named with their class, as in "recall:fox"."""
METRIC_NAMES = (*METRICS, *(f"{kind}:CLASS" for kind in OF_A_CLASS))


def find_metric(name: str) -> Metric:
    """A stored run may name a metric of its own, which is then taken for a share."""
    kind, _, label = name.partition(":")
    if label and kind in OF_A_CLASS:
        return Metric(f"{kind} of {label}", _CLASSES, partial(_of_class, OF_A_CLASS[kind], label))
    return METRICS.get(name) or Metric(name, _CLASSES, formulas.accuracy)


def check_metric(name: str) -> None:
    kind, _, label = str(name).partition(":")
    if not (label and kind in OF_A_CLASS):
        check_choice("metric", name, METRIC_NAMES)


def metric_for(data: DomainData, asked: str | None) -> str:
    """By default accuracy, or R² for numbers."""
    fitting = [name for name, metric in METRICS.items() if metric.task == data.task]
    kind, _, label = (asked or "").partition(":")
    if not (label and kind in OF_A_CLASS and data.task == _CLASSES):
        check_choice(f"{data.task} metric", asked or fitting[0], fitting)
    elif name_finder(data.class_names)(label) is None:
        classes = listed(map(str, data.class_names))
        raise DomiError(f"{keyword('metric', asked)} names no class of the data; it has {classes}")
    return asked or fitting[0]


def check_has_interval(name: str) -> None:
    if find_metric(name).is_minimum:
        raise DomiError(
            f"{keyword('metric', name)} has no honest interval: a few labelled domains cannot "
            "tell how bad the worst new one is"
        )


def metrics_of(answers: ScoredPredictions, asked: str | None = None) -> dict[str, Metric]:
    """The metric `asked`, and all the usual ones that the model's output allows."""
    metrics = METRICS | ({asked: find_metric(asked)} if asked else {})
    return {
        name: metric
        for name, metric in metrics.items()
        if metric.task == answers.task and getattr(answers, metric.needs or "truth") is not None
    }


def all_scores(answers: ScoredPredictions, asked: str | None = None) -> dict[str, float]:
    return {name: metric.of(answers) for name, metric in metrics_of(answers, asked).items()}


def scores_for_role(
    role: str, predictions: ScoredPredictions, asked: str | None
) -> dict[str, float]:
    """`all_scores` under the names that they have in a history, such as "test_accuracy"."""
    return {f"{role}_{name}": score for name, score in all_scores(predictions, asked).items()}


def best_score(history: History, role: str, metric: str) -> float | None:
    scores = (row[f"{role}_{metric}"] for row in history if f"{role}_{metric}" in row)
    return max(scores, key=lambda score: find_metric(metric).sign * score, default=None)
