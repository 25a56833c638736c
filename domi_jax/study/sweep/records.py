"""Turns a sweep's outcomes into run records."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from domi_jax.core.data import Splits
from domi_jax.core.errors import DivergedError
from domi_jax.core.records import RunRecord
from domi_jax.learners.base import Outcome
from domi_jax.report.pages import subject_of
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.predictions import ScoredPredictions, baseline_predictions
from domi_jax.study.sweep.specs import RunSpec
from domi_jax.study.sweep.trials import Trial
from domi_jax.training.records import describe_outcome, describe_selection, environment, rounded


def record_of(
    trial: Trial, seconds: float, remake: Callable[[RunSpec], str | None] = lambda spec: None
) -> RunRecord:
    """`remake` says how a user makes a run's selection."""
    spec, splits = trial.spec, trial.shared.splits
    metric = spec.identity.metric
    comparison: dict[str, Any] = {}
    guessed = {}
    if spec.study.kind == "comparison":
        comparison = {
            "role": spec.arm.role,
            "size": spec.select.budget or trial.shared.count(spec),
            "domains": len(splits.train.domain_names),
            "remake": remake(spec),
            **_own_scores(trial.outcomes["own"], metric, splits),
        }
    if comparison and spec.arm.role == "baseline" and splits.test is not None:
        answers = baseline_predictions(splits.train, np.arange(len(splits.train)), splits.test)
        guessed[f"test_{metric}"] = find_metric(metric).of(answers)
    if trial.equal_rows is not None:
        cuts = {name: outcome for name, outcome in trial.outcomes.items() if name != "own"}
        scores = {name: _test_scores(outcome, metric, splits) for name, outcome in cuts.items()}
        for name, outcome in cuts.items():
            scores[name] |= _own_scores(outcome, metric, splits)
        comparison["equal"] = {"rows": trial.equal_rows, **scores}
    scored = _test_scores(trial.outcomes["own"], metric, splits)
    return record_with(trial, seconds, comparison=comparison, guessing=guessed, **scored)


def record_with(trial: Trial, seconds: float, **scores: Any) -> RunRecord:
    """`scores` are the fields that depend on the kind of study."""
    spec = trial.spec
    named: dict[str, Any] = spec.identity._asdict() | {"settings": spec.settings}
    return RunRecord(
        **named,
        baselines=list(spec.arm.baselines),
        environment=environment(),
        selection=describe_selection(trial.selection, spec.select.examples or spec.select.batches),
        seconds=round(seconds, 2),
        kind=spec.study.kind,
        subject="" if trial.shared.whole is None else subject_of(trial.shared.whole),
        **describe_outcome(trial.outcomes["own"], spec.identity.metric),
        **scores,
    )


def _test_scores(outcome: Outcome | DivergedError, metric: str, splits: Splits) -> dict[str, Any]:
    if (
        isinstance(outcome, DivergedError)
        or "test" not in outcome.predictions
        or splits.test is None
    ):
        return {"test": None, "units": {}}
    score, answers, units = find_metric(metric).of, outcome.predictions["test"], {}
    if splits.test_units is not None:
        owners = splits.test_units[splits.test.labelled]
        units = unit_scores(score, answers, owners, np.ones(len(owners), int))
    return {"test": score(answers), "units": units}


def unit_scores(
    score: Callable[[ScoredPredictions], float],
    answers: ScoredPredictions,
    owners: np.ndarray,
    weights: np.ndarray,
) -> dict[str, list[float]]:
    """For each unit of a test set, the weight of its rows and its pseudo-value by the jackknife.

    For accuracy or MAE that is the unit's own score, and for the others its like to first order.
    """
    whole, units = score(answers), {}
    for unit in np.unique(owners):
        rest = owners != unit
        own, without = (
            weights[~rest].sum().item(),
            score(answers.only(rest)) if rest.any() else whole,
        )
        change = whole - without if math.isfinite(without) else 0
        units[str(unit)] = [
            rounded(own),
            rounded(float(whole + weights[rest].sum() / own * change)),
        ]
    return units


def _own_scores(outcome: Outcome | DivergedError, metric: str, splits: Splits) -> dict[str, Any]:
    """For a minimum over domains, each unit's own score, if units are whole domains."""
    test = None if isinstance(outcome, DivergedError) else outcome.predictions.get("test")
    if (
        not (find_metric(metric).is_minimum and test is not None and splits.test)
        or splits.test_units is None
    ):
        return {}
    owners = splits.test_units[splits.test.labelled]
    if len(set(zip(test.domains, owners, strict=True))) > len(set(test.domains)):
        return {}
    return {
        "own": {str(u): find_metric(metric).of(test.only(owners == u)) for u in np.unique(owners)}
    }
