"""`Score`: a model's metric with its interval, overall, by domain and by class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.files import Json
from domi_jax.core.types import Name
from domi_jax.scoring import formulas
from domi_jax.scoring.interval import Interval, restored_interval, stored_interval, wilson
from domi_jax.scoring.jackknife import jackknife_interval
from domi_jax.scoring.metrics import find_metric, metrics_of
from domi_jax.scoring.predictions import ScoredPredictions

FEWEST_RANKED_ROWS = 5
"""A smaller domain is too uncertain to be named as the worst, or as unlike the others."""


@dataclass(frozen=True, kw_only=True)
class ClassScore(Interval):
    """A class's recall: the share of its `count` rows that the model finds."""

    precision: Interval
    f1: float

    @property
    def recall(self) -> Interval:
        return Interval(self.mean, self.low, self.high, self.count)


@dataclass(frozen=True, kw_only=True)
class Score(Interval):
    """The `metric` of a model, with a 95% interval. It is one of `over_rows` and `over_domains`.

    Attributes:
        guessing: the score of always giving the commonest class, or the mean.
        over_rows, over_domains: with every row, or every domain, counting the same.
        metrics: by name, each usual metric of the same rows, and that of guessing.
        basis: which rows were scored, in words.
        by_domain: by name. The mean is NaN where a domain's rows leave the metric undefined.
        by_class: by name, for the classes that occur. Their intervals take rows for independent.
        class_names: the order of the `confusion` matrix.
        confusions: its cells that are not zero: the true class, the predicted one, and the rows.
    """

    metric: str
    guessing: float
    over_rows: Interval = field(repr=False)
    over_domains: Interval = field(repr=False)
    metrics: dict[str, list[float]] = field(repr=False)
    basis: str = field(repr=False)
    by_domain: dict[Name, Interval] = field(repr=False)
    by_class: dict[Name, ClassScore] = field(repr=False)
    class_names: list[Name] = field(repr=False)
    confusions: list[list[int]] = field(repr=False)

    @property
    def rows(self) -> int:
        return self.count

    @property
    def domains(self) -> int:
        return len(self.by_domain)

    @property
    def confusion(self) -> np.ndarray:
        """`[true class, predicted class]`: how many rows."""
        matrix = np.zeros((len(self.class_names),) * 2, int)
        for truth, predicted, rows in self.confusions:
            matrix[truth, predicted] = rows
        return matrix

    @classmethod
    def of(
        cls,
        name: str,
        predictions: ScoredPredictions,
        baseline: ScoredPredictions,
        data: DomainData,
        *,
        basis: str,
        domains_vary: bool,
        weigh_domains: bool,
    ) -> Self:
        """The metric `name` of the predictions for rows of `data`, and of the `baseline`.

        Args:
            domains_vary: the interval is for other domains. Otherwise it is for further rows.
            weigh_domains: the score is `over_domains`. Otherwise it is `over_rows`.
        """
        metric, domains_alike = find_metric(name), predictions.with_domains_alike()
        bursts = None if data.sequences is None else data.sequences[predictions.rows]
        groups = predictions.domains if domains_vary else bursts
        over_rows = over_domains = jackknife_interval(metric, predictions, groups)
        if np.ptp(np.asarray(domains_alike.weights)):  # the domains differ in size
            over_domains = jackknife_interval(metric, domains_alike, groups)
        baseline = baseline.with_domains_alike() if weigh_domains else baseline
        return cls(
            **vars(over_domains if weigh_domains else over_rows),
            metric=name,
            guessing=metric.of(baseline),
            metrics=_all_metrics(domains_alike if weigh_domains else predictions, baseline),
            over_rows=over_rows,
            over_domains=over_domains,
            basis=basis,
            by_domain={
                data.domain_names[domain]: metric.row_interval(part)
                for domain, part in predictions.by_domain()
            },
            by_class=class_scores(predictions),
            class_names=predictions.class_names,
            confusions=_confusions(predictions),
        )

    def document(self) -> dict[str, Json]:
        """Fit for JSON, which has neither infinities nor keys that are numbers."""
        return {name: getattr(self, name) for name in _STORED_AS_THEY_ARE} | {
            "over_rows": stored_interval(self.over_rows),
            "over_domains": stored_interval(self.over_domains),
            "score": stored_interval(self),
            "by_domain": [
                [name, stored_interval(interval)] for name, interval in self.by_domain.items()
            ],
            "by_class": [
                [name, stored_interval(interval), stored_interval(interval.precision), interval.f1]
                for name, interval in self.by_class.items()
            ],
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(
            **vars(restored_interval(document["score"])),
            **{name: document[name] for name in _STORED_AS_THEY_ARE},
            over_rows=restored_interval(document["over_rows"]),
            over_domains=restored_interval(document["over_domains"]),
            by_domain={
                name: restored_interval(interval) for name, interval in document["by_domain"]
            },
            by_class={
                name: ClassScore(
                    **vars(restored_interval(recall)), precision=restored_interval(precision), f1=f1
                )
                for name, recall, precision, f1 in document["by_class"]
            },
        )


_STORED_AS_THEY_ARE = ("metric", "guessing", "metrics", "basis", "class_names", "confusions")


def _confusions(predictions: ScoredPredictions) -> list[list[int]]:
    if not predictions.class_names:
        return []
    pairs = np.stack([predictions.truth, predictions.predicted], 1)
    return np.c_[np.unique(pairs, axis=0, return_counts=True)].tolist()


def _all_metrics(
    predictions: ScoredPredictions, baseline: ScoredPredictions
) -> dict[str, list[float]]:
    """Those that the rows define. A domain of very few rows is not taken for the worst."""
    in_large_domain = np.bincount(predictions.domains)[predictions.domains] >= FEWEST_RANKED_ROWS
    metrics = {}
    for name, metric in metrics_of(predictions).items():
        of_model, of_baseline = predictions, baseline
        if metric.is_minimum:
            of_model = predictions.only(in_large_domain)
            of_baseline = baseline.only(in_large_domain)
        if len(of_model) and math.isfinite(value := metric.value(of_model)):
            metrics[name] = [value, metric.of(of_baseline)]
    return metrics


def class_scores(predictions: ScoredPredictions) -> dict[Name, ClassScore]:
    if not predictions.class_names:
        return {}
    recalls = _intervals(formulas.recalls(predictions))
    precisions = _intervals(formulas.precisions(predictions))
    f1 = formulas.f1_scores(predictions).values.tolist()
    return {
        name: ClassScore(**vars(recalls[position]), precision=precisions[position], f1=f1[position])
        for position, name in enumerate(predictions.class_names)
        if recalls[position].count
    }


def _intervals(shares: formulas.Shares) -> list[Interval]:
    lows, highs = wilson(np.nan_to_num(shares.values), np.maximum(shares.sizes, 1e-12))
    rows = np.stack([shares.values, lows, highs, shares.sizes], axis=1).tolist()
    return [Interval(mean, low, high, round(size)) for mean, low, high, size in rows]
