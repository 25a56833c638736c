"""`Score`: a model's metric with its interval, overall, by domain and by class."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.types import Name
from domi_jax.scoring import formulas
from domi_jax.scoring.interval import Interval, restored_interval, stored_interval, wilson
from domi_jax.scoring.jackknife import jackknife_interval
from domi_jax.scoring.metrics import find_metric, metrics_of
from domi_jax.scoring.predictions import ScoredPredictions

FEWEST_RANKED_ROWS = 5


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
        answers: ScoredPredictions,
        guessed: ScoredPredictions,
        data: DomainData,
        *,
        basis: str,
        domains_vary: bool,
        weigh_domains: bool,
    ) -> Self:
        """If `domains_vary`, the interval speaks of other domains, and else of further rows."""
        metric, alike = find_metric(name), answers.with_domains_alike()
        bursts = None if data.sequences is None else data.sequences[answers.rows]
        groups = answers.domains if domains_vary else bursts
        over_rows = over_domains = jackknife_interval(metric, answers, groups)
        if np.ptp(np.asarray(alike.weights)):
            over_domains = jackknife_interval(metric, alike, groups)
        guessed = guessed.with_domains_alike() if weigh_domains else guessed
        pairs = np.stack([answers.truth, answers.predicted], 1) if answers.class_names else None
        return cls(
            **vars(over_domains if weigh_domains else over_rows),
            metric=name,
            guessing=metric.of(guessed),
            metrics=_all_metrics(alike if weigh_domains else answers, guessed),
            over_rows=over_rows,
            over_domains=over_domains,
            basis=basis,
            by_domain={
                data.domain_names[at]: metric.row_interval(part) for at, part in answers.by_domain()
            },
            by_class=class_scores(answers),
            class_names=answers.class_names,
            confusions=[]
            if pairs is None
            else np.c_[np.unique(pairs, axis=0, return_counts=True)].tolist(),
        )

    def document(self) -> dict[str, Any]:
        """Fit for JSON, which has neither infinities nor keys that are numbers."""
        return {name: getattr(self, name) for name in _PLAIN} | {
            "over_rows": stored_interval(self.over_rows),
            "over_domains": stored_interval(self.over_domains),
            "score": stored_interval(self),
            "by_domain": [[name, stored_interval(each)] for name, each in self.by_domain.items()],
            "by_class": [
                [name, stored_interval(each), stored_interval(each.precision), each.f1]
                for name, each in self.by_class.items()
            ],
        }

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        return cls(
            **vars(restored_interval(document["score"])),
            **{name: document[name] for name in _PLAIN},
            over_rows=restored_interval(document["over_rows"]),
            over_domains=restored_interval(document["over_domains"]),
            by_domain={name: restored_interval(each) for name, each in document["by_domain"]},
            by_class={
                name: ClassScore(
                    **vars(restored_interval(recall)), precision=restored_interval(precision), f1=f1
                )
                for name, recall, precision, f1 in document["by_class"]
            },
        )


_PLAIN = ("metric", "guessing", "metrics", "basis", "class_names", "confusions")


def _all_metrics(answers: ScoredPredictions, guessed: ScoredPredictions) -> dict[str, list[float]]:
    """Those that the rows define. A domain of a row or two is not taken for the worst."""
    large, found = np.bincount(answers.domains)[answers.domains] >= FEWEST_RANKED_ROWS, {}
    for name, metric in metrics_of(answers).items():
        both = [each.only(large) if metric.is_minimum else each for each in (answers, guessed)]
        if len(both[0]) and math.isfinite(value := metric.value(both[0])):
            found[name] = [value, metric.of(both[1])]
    return found


def class_scores(answers: ScoredPredictions) -> dict[Name, ClassScore]:
    if not answers.class_names:
        return {}
    recalls, precisions = map(_intervals, (formulas.recalls(answers), formulas.precisions(answers)))
    f1 = formulas.f1_scores(answers).values.tolist()
    return {
        name: ClassScore(**vars(recalls[at]), precision=precisions[at], f1=f1[at])
        for at, name in enumerate(answers.class_names)
        if recalls[at].count
    }


def _intervals(shares: formulas.Shares) -> list[Interval]:
    ends = wilson(np.nan_to_num(shares.values), np.maximum(shares.sizes, 1e-12))
    lines = np.stack([shares.values, *ends, shares.sizes], axis=1).tolist()
    return [Interval(mean, low, high, round(size)) for mean, low, high, size in lines]
