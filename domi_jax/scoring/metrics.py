"""The metrics that a model is scored by. Each knows its range and its interval over rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_choice, keyword
from domi_jax.core.formatting import listed
from domi_jax.core.spellings import name_finder
from domi_jax.scoring import formulas
from domi_jax.scoring.formulas import Shares
from domi_jax.scoring.interval import Interval, score_margin, t_quantile, wilson
from domi_jax.scoring.predictions import ScoredPredictions

History = list[dict[str, float]]
"""A row for each epoch: its number, its losses and its held-out metrics."""

_LARGEST_EXPONENT = 700  # beyond it, exp overflows


@dataclass(frozen=True)
class Metric:
    """A metric that is a share, and is shown in percent. The subclasses are for other metrics.

    Attributes:
        formula: gives `Shares`, or for an `ErrorMetric` a `Loss`.
        needs: "probabilities" or "ranks", if the predicted labels are not enough.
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
        """+1 if higher is better, and -1 if lower is."""
        return -1 if self.is_error else 1

    @property
    def scale(self) -> int:
        """The factor that gives a difference in points, or for an error in the label's units."""
        return 1 if self.is_error else 100

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    def shown(self, value: float) -> str:
        return f"{100 * value:z.1f}"

    def of(self, predictions: ScoredPredictions) -> float:
        """Its `value`, but never NaN."""
        return self.undefined if math.isnan(value := self.value(predictions)) else value

    def value(self, predictions: ScoredPredictions) -> float:
        """NaN where it is undefined."""
        values = self.formula(predictions).values
        return float(values.mean()) if len(values) else math.nan

    def row_interval(self, predictions: ScoredPredictions) -> Interval:
        """Its interval, were the rows independent apart from their bursts.

        Wilson's for each class, joined as in Zou and Donner (2008), so a rare class widens it.
        """
        shares = self.formula(predictions)
        values, sizes = shares.values, shares.sizes
        if not len(values) or np.isnan(values).any():
            return self._unbounded(math.nan, predictions)
        below, above = (np.linalg.norm(end - values) / len(values) for end in wilson(values, sizes))
        mean = float(values.mean())
        return Interval(mean, float(mean - below), float(mean + above), len(predictions))

    def to_linear(self, value: float) -> float:
        """The value on a scale on which its interval is about symmetric."""
        return value

    def from_linear(self, value: float) -> float:
        return min(max(value, 0.0), 1.0)

    def _unbounded(self, mean: float, predictions: ScoredPredictions) -> Interval:
        low, high = self.bounds
        return Interval(mean, low, high, len(predictions))


class ErrorMetric(Metric):
    """Lower is better. A few rows make up most of it, so its interval is on a log scale."""

    is_error, unit, bounds = True, "", (0.0, math.inf)
    rarest_error: ClassVar[float] = 100  # that its interval allows for; see `with_unseen_error`

    def shown(self, value: float) -> str:
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"

    def value(self, predictions: ScoredPredictions) -> float:
        return float(self.formula(predictions).value)

    def row_interval(self, predictions: ScoredPredictions) -> Interval:
        mean = self.value(predictions)
        if len(predictions) < 2 or math.isnan(mean):
            return self._unbounded(mean, predictions)
        loss, weight = self.formula(predictions), t_quantile(len(predictions) - 1) ** 2
        margins = (-1, 1) * score_margin(weight, loss.log_variance, [0, loss.long_tail])
        ends = [self.from_linear(self.to_linear(mean) + margin) for margin in margins]
        if self.task == "regression":
            ends.append(self.value(formulas.with_unseen_error(predictions, self.rarest_error)))
        return Interval(mean, min(*ends, mean), max(*ends, mean), len(predictions))

    def to_linear(self, value: float) -> float:
        return np.log(np.maximum(value, 1e-300))

    def from_linear(self, value: float) -> float:
        return math.exp(value) if value < _LARGEST_EXPONENT else math.inf


class ExplainedVariance(ErrorMetric):
    """R². Its interval is that of the error 1 − R²."""

    is_error, bounds = False, (-math.inf, 1.0)
    rarest_error = 20  # such a row adds to the labels' variance too, and so moves R² less

    def shown(self, value: float) -> str:
        return f"{value:z.2f}" if abs(value) < 1000 else f"{value:.2g}"

    def value(self, predictions: ScoredPredictions) -> float:
        return 1 - super().value(predictions)

    def to_linear(self, value: float) -> float:
        return super().to_linear(1 - value)

    def from_linear(self, value: float) -> float:
        return 1 - super().from_linear(value)


def _over_present_classes(
    formula: Callable[[ScoredPredictions], Shares], predictions: ScoredPredictions
) -> Shares:
    """As in WILDS, only the classes among the true labels count."""
    shares = formula(predictions)
    return shares.only(shares.sizes > 0)


def _of_class(
    formula: Callable[[ScoredPredictions], Shares], name: str, predictions: ScoredPredictions
) -> Shares:
    position = name_finder(predictions.class_names)(name)
    return formula(predictions).only([] if position is None else [position])


_CLASSES, _NUMBERS = "classification", "regression"
METRICS = {
    "accuracy": Metric("accuracy", _CLASSES, formulas.accuracy),
    "macro_f1": Metric("macro-F1", _CLASSES, partial(_over_present_classes, formulas.f1_scores)),
    "worst_domain_accuracy": Metric(
        "worst-domain accuracy", _CLASSES, formulas.worst_domain_accuracy, is_minimum=True
    ),
    "balanced_accuracy": Metric(
        "balanced accuracy", _CLASSES, partial(_over_present_classes, formulas.recalls)
    ),
    "roc_auc": Metric("ROC-AUC", _CLASSES, formulas.roc_auc, "ranks", undefined=0.5),
    "average_precision": Metric("average precision", _CLASSES, formulas.average_precision, "ranks"),
    "log_loss": ErrorMetric("log-loss", _CLASSES, formulas.log_loss, "probabilities"),
    "r2": ExplainedVariance("R²", _NUMBERS, formulas.unexplained),
    "rmse": ErrorMetric("RMSE", _NUMBERS, formulas.root_squared_error),
    "mae": ErrorMetric("MAE", _NUMBERS, formulas.absolute_error),
}
METRICS_OF_ONE_CLASS = {"recall": formulas.recalls, "precision": formulas.precisions}
"""These are named with their class, as in "recall:fox"."""
METRIC_NAMES = (*METRICS, *(f"{kind}:CLASS" for kind in METRICS_OF_ONE_CLASS))


def find_metric(name: str) -> Metric:
    """A stored run may name a metric of its own, which is then taken for a share."""
    kind, _, label = name.partition(":")
    if label and kind in METRICS_OF_ONE_CLASS:
        return Metric(
            f"{kind} of {label}", _CLASSES, partial(_of_class, METRICS_OF_ONE_CLASS[kind], label)
        )
    return METRICS.get(name) or Metric(name, _CLASSES, formulas.accuracy)


def check_metric(name: str) -> None:
    kind, _, label = str(name).partition(":")
    if not (label and kind in METRICS_OF_ONE_CLASS):
        check_choice("metric", name, METRIC_NAMES)


def metric_for(data: DomainData, asked: str | None) -> str:
    """The metric `asked`, if it suits the data. By default accuracy, or R² for numbers."""
    for_task = [name for name, metric in METRICS.items() if metric.task == data.task]
    kind, _, label = (asked or "").partition(":")
    if not (label and kind in METRICS_OF_ONE_CLASS and data.task == _CLASSES):
        check_choice(f"{data.task} metric", asked or for_task[0], for_task)
    elif name_finder(data.class_names)(label) is None:
        classes = listed(map(str, data.class_names))
        raise DomiError(f"{keyword('metric', asked)} names no class of the data; it has {classes}")
    return asked or for_task[0]


def check_has_interval(name: str) -> None:
    if find_metric(name).is_minimum:
        raise DomiError(
            f"{keyword('metric', name)} has no honest interval: a few labelled domains cannot "
            "tell how bad the worst new one is"
        )


def metrics_of(predictions: ScoredPredictions, asked: str | None = None) -> dict[str, Metric]:
    """The metric `asked`, and all the usual ones that the model's output allows."""
    metrics = METRICS | ({asked: find_metric(asked)} if asked else {})
    return {
        name: metric
        for name, metric in metrics.items()
        if metric.task == predictions.task
        and getattr(predictions, metric.needs or "truth") is not None
    }


def scores_for_role(
    role: str, predictions: ScoredPredictions, asked: str | None
) -> dict[str, float]:
    """The `metrics_of` them, under the names that they have in a history: "test_accuracy"."""
    metrics = metrics_of(predictions, asked)
    return {f"{role}_{name}": metric.of(predictions) for name, metric in metrics.items()}


def best_score(history: History, role: str, metric: str) -> float | None:
    """The best over all epochs, or None if no epoch was scored on that role's data."""
    scores = (row[f"{role}_{metric}"] for row in history if f"{role}_{metric}" in row)
    return max(scores, key=lambda score: find_metric(metric).sign * score, default=None)
