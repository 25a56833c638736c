"""The record of one try."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from domi_jax.core.data import Splits
from domi_jax.core.errors import DivergedError
from domi_jax.core.records import RunRecord
from domi_jax.learners.base import Outcome
from domi_jax.scoring.metrics import Metric, find_metric
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.study.sweep.records import record_with, unit_scores
from domi_jax.study.sweep.trials import Trial
from domi_jax.training.records import rounded


def record_of_try(few: bool, trial: Trial, seconds: float) -> RunRecord:
    """Its `comparison` has the scores of each of the trial's parts, or None where one diverged."""
    metric, splits = find_metric(trial.spec.identity.metric), trial.shared.splits
    parts = {name: _scores(each, metric, few, splits) for name, each in trial.outcomes.items()}
    own = parts["own"]
    return record_with(trial, seconds, comparison=parts, test=own and own["test"])


def fold_score(metric: Metric, few: bool, answers: ScoredPredictions) -> float:
    """Every domain counts the same. Where they are `few`, it is the mean of their own scores."""
    if answers.domains.min() == answers.domains.max():
        return metric.value(answers)
    if not few:
        return metric.value(answers.with_domains_alike())
    scores = np.array([metric.value(part) for _, part in answers.by_domain()])
    return math.nan if np.isnan(scores).all() else float(np.nanmean(scores))


def _scores(
    outcome: Outcome | DivergedError, metric: Metric, few: bool, splits: Splits
) -> dict[str, Any] | None:
    if isinstance(outcome, DivergedError):
        return None
    assert splits.test is not None and splits.test_units is not None
    score: Callable[[ScoredPredictions], float] = partial(fold_score, metric, few)
    names, kept = splits.test.domain_names, outcome.predictions["test"]

    def of(answers: ScoredPredictions) -> dict[str, Any]:
        own = ((names[at], len(part), metric.value(part)) for at, part in answers.by_domain())
        domains = [
            [name, rows, rounded(value)] for name, rows, value in own if math.isfinite(value)
        ]
        return {"test": score(answers), "domains": domains}

    owners = splits.test_units[kept.rows]
    # A domain's weight is shared by its rows.
    units = unit_scores(score, kept, owners, np.asarray(kept.with_domains_alike().weights))
    found = of(kept) | {"units": units, "validation": metric.of(outcome.predictions["validation"])}
    return found | (
        {"last": of(outcome.predictions["last"])} if "last" in outcome.predictions else {}
    )
