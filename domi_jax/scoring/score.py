"""`Score`: a model's metric with its interval, overall, by domain and by class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from domi_jax.core.data import DomainData
from domi_jax.core.files import Json
from domi_jax.core.pooling import FEWEST_LEARNT_ROWS, too_small_to_show
from domi_jax.core.types import Name
from domi_jax.scoring import formulas
from domi_jax.scoring.holdout import burst_and_copy_ids
from domi_jax.scoring.interval import (
    NORMAL_QUANTILE,
    Interval,
    restored_interval,
    stored_interval,
    wilson,
)
from domi_jax.scoring.jackknife import jackknife_interval, model_factor, unseen_share
from domi_jax.scoring.metrics import find_metric, metrics_of
from domi_jax.scoring.odd_domains import (
    FEWEST_RANKED_ROWS,
    Unexpected,
    are_clear,
    outcomes_by_domain,
    score_evidence,
    unexpected_domains,
)
from domi_jax.scoring.predictions import ScoredPredictions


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
        by_class: by name, for the classes that occur.
        unexpected: the domains whose labels clearly differ from the predictions, clearest first.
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
    unexpected: list[Unexpected] = field(default_factory=list, repr=False)

    @property
    def rows(self) -> int:
        return self.count

    @property
    def domains(self) -> int:
        return len(self.by_domain)

    @property
    def weak_domains(self) -> list[Name]:
        """Those whose score is clearly worse than the others', the clearest first."""
        evidence = score_evidence(find_metric(self.metric), self.by_domain)
        names, is_weak = list(self.by_domain), are_clear(evidence) & (evidence < 0)
        return [names[position] for position in np.argsort(evidence) if is_weak[position]]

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
        metric, predictions = find_metric(name), with_bursts(predictions, data)
        domains_alike = predictions.with_domains_alike()
        groups = predictions.domains if domains_vary else None
        over_rows = over_domains = jackknife_interval(metric, predictions, groups)
        if np.ptp(np.bincount(predictions.domains, predictions.weights)[predictions.domains]):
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
            by_class=class_scores(predictions, domains_vary),
            class_names=predictions.class_names,
            confusions=_confusions(predictions),
            unexpected=unexpected_domains(
                outcomes_by_domain(predictions), data.domain_names, predictions.class_names
            ),
        )

    def document(self) -> dict[str, Json]:
        """Fit for JSON, which has neither infinities nor keys that are numbers.

        It is handed to others with a model, so it leaves out the figures that would describe a row.
        """
        hidden = too_small_to_show(np.array([each.count for each in self.by_domain.values()]))
        return {name: getattr(self, name) for name in _STORED_AS_THEY_ARE} | {
            "over_rows": stored_interval(self.over_rows),
            "over_domains": stored_interval(self.over_domains),
            "score": stored_interval(self),
            "by_domain": [
                [name, stored_interval(Interval(math.nan, count=each.count) if hide else each)]
                for (name, each), hide in zip(self.by_domain.items(), hidden, strict=True)
            ],
            "unexpected": [list(_without_revealing_share(each)) for each in self.unexpected],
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
            unexpected=[Unexpected(*each) for each in document.get("unexpected", [])],
            by_class={
                name: ClassScore(
                    **vars(restored_interval(recall)), precision=restored_interval(precision), f1=f1
                )
                for name, recall, precision, f1 in document["by_class"]
            },
        )


_STORED_AS_THEY_ARE = ("metric", "guessing", "metrics", "basis", "class_names", "confusions")


def with_bursts(predictions: ScoredPredictions, data: DomainData) -> ScoredPredictions:
    """Knowing which of the rows of `data` err together, as frames of a burst or as copies."""
    if data.sequences is None and data.copies is None:
        return predictions
    bursts = np.unique(burst_and_copy_ids(data)[predictions.rows], return_inverse=True)[1]
    return replace(predictions, bursts=bursts)


def _without_revealing_share(domain: Unexpected) -> Unexpected:
    """A share near 0 or 1 would tell the class of each of the domain's rows."""
    if domain.label is None or domain.observed is None:
        return domain
    others = round(domain.rows * min(domain.observed, 1 - domain.observed))
    return domain._replace(observed=None) if others < FEWEST_LEARNT_ROWS else domain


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


def class_scores(
    predictions: ScoredPredictions, domains_vary: bool = False
) -> dict[Name, ClassScore]:
    if not predictions.class_names:
        return {}
    recalls, precisions = (
        _class_intervals(predictions, formula(predictions), classes, domains_vary)
        for formula, classes in (
            (formulas.recalls, predictions.truth),
            (formulas.precisions, predictions.predicted),
        )
    )
    f1 = formulas.f1_scores(predictions).values.tolist()
    return {
        name: ClassScore(**vars(recalls[position]), precision=precisions[position], f1=f1[position])
        for position, name in enumerate(predictions.class_names)
        if recalls[position].count
    }


def _class_intervals(
    predictions: ScoredPredictions, shares: formulas.Shares, classes: np.ndarray, domains_vary: bool
) -> list[Interval]:
    """For the `shares` of right predictions among the rows of each of the `classes`.

    They are Wilson's, for as many rows as the spread between domains is worth (Korn and Graubard
    1998). That spread is the jackknife's, which has a closed form for a share. As in
    `jackknife_interval`, they allow for a kind of domain that is not among these.
    """
    values, sizes, count = np.nan_to_num(shares.values), shares.sizes, len(shares.values)
    least = values
    if domains_vary:
        weights = np.ones(len(classes)) if predictions.weights is None else predictions.weights
        cells, members = np.unique(predictions.domains * count + classes, return_inverse=True)
        errors = (predictions.predicted == predictions.truth) - values[classes]
        owners, in_cell = cells % count, np.bincount(members, weights)
        totals = np.bincount(owners, in_cell, count)
        shifts = np.bincount(members, weights * errors) / np.maximum(totals[owners] - in_cell, 1e-9)
        domains = np.maximum(totals**2 / (np.bincount(owners, in_cell**2, count) + 1e-300), 1)
        variance = np.bincount(owners, shifts**2, count) * (1 - 1 / domains)
        quantile = stdtrit(np.maximum(domains - 1, 2), 0.975)
        variance *= model_factor(predictions) * (quantile / NORMAL_QUANTILE) ** 2
        worth = (values * (1 - values) + 1e-9) / np.maximum(variance, 1e-300)
        # Each domain is worth at least one row, and a single domain no more than that.
        worth = np.where(np.bincount(owners, minlength=count) > 1, np.maximum(worth, domains), 1)
        sizes = np.minimum(sizes, worth)
        others = predictions.truth + predictions.predicted - classes
        by_chance = np.bincount(others, weights, count) / weights.sum()
        least = values + unseen_share(domains) * (by_chance - values)
    lows, highs = wilson(values, np.maximum(sizes, 1e-12))
    lows = np.minimum(lows, least)
    rows = np.stack([shares.values, lows, highs, np.bincount(classes, minlength=count)], 1).tolist()
    return [Interval(mean, low, high, round(size)) for mean, low, high, size in rows]
