"""Turns a finished trial into its run record."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from domi_jax.core.data import Splits
from domi_jax.core.errors import DivergedError
from domi_jax.core.records import RunRecord
from domi_jax.learners.base import Outcome
from domi_jax.report.pages import subject_of
from domi_jax.report.study.findings import RunScores
from domi_jax.scoring.metrics import Metric, find_metric
from domi_jax.scoring.predictions import ScoredPredictions, baseline_predictions
from domi_jax.study.sweep.specs import RunSpec
from domi_jax.study.sweep.trials import AS_CHOSEN, Trial
from domi_jax.training.records import describe_outcome, describe_selection, environment, rounded


def record_of(trial: Trial, test: float | None, comparison: Mapping[str, object]) -> RunRecord:
    """Each kind of study works out the `test` score and the `comparison` in its own way."""
    spec, user_data = trial.spec, trial.context.user_data
    return RunRecord(
        **{**spec.identity._asdict(), "settings": spec.settings},
        **describe_outcome(trial.outcomes[AS_CHOSEN], spec.identity.metric),
        test=test,
        comparison=dict(comparison),
        baselines=list(spec.arm.baselines),
        environment=environment(),
        selection=describe_selection(trial.selection, spec.select.examples or spec.select.batches),
        seconds=round(trial.seconds, 2),
        kind=spec.study.kind,
        subject="" if user_data is None else subject_of(user_data),
    )


def study_record(
    trial: Trial, select_command: Callable[[RunSpec], str | None] = lambda spec: None
) -> RunRecord:
    """For a study or a comparison of samplers. `select_command` says how to make its selection."""
    spec, splits = trial.spec, trial.context.splits
    metric = find_metric(spec.identity.metric)
    by_side = {side: _scores(outcome, metric, splits) for side, outcome in trial.outcomes.items()}
    as_chosen = by_side.pop(AS_CHOSEN)
    comparison: dict[str, object] = {}
    guessing = {}
    if spec.study.kind == "comparison":
        comparison = {
            "role": spec.arm.role,
            "size": spec.select.budget or trial.context.domain_count(spec),
            "domains": len(splits.train.domain_names),
            "remake": select_command(spec),
        }
        if "own" in as_chosen:
            comparison["own"] = as_chosen["own"]
        if spec.arm.role == "baseline" and splits.test is not None:
            guesses = baseline_predictions(splits.train, np.arange(len(splits.train)), splits.test)
            guessing[f"test_{spec.identity.metric}"] = metric.of(guesses)
    if trial.equal_rows is not None:
        comparison["equal"] = {"rows": trial.equal_rows, **by_side}
    record = record_of(trial, as_chosen["test"], comparison)
    return replace(record, units=as_chosen["units"], guessing=guessing)


def _scores(outcome: Outcome | DivergedError, metric: Metric, splits: Splits) -> RunScores:
    predictions = None if isinstance(outcome, DivergedError) else outcome.predictions.get("test")
    if predictions is None or splits.test is None:
        return {"test": None, "units": {}}
    scores: RunScores = {"test": metric.of(predictions), "units": {}}
    if splits.test_units is None:
        return scores
    units = splits.test_units[splits.test.labelled]
    scores["units"] = unit_scores(metric.of, predictions, units, np.ones(len(units), int))
    if metric.is_minimum and _splits_no_domain(units, predictions.domains):
        scores["own"] = {
            str(unit): metric.of(predictions.only(units == unit)) for unit in np.unique(units)
        }
    return scores


def _splits_no_domain(units: np.ndarray, domains: np.ndarray) -> bool:
    return len(set(zip(domains, units, strict=True))) == len(set(domains))


def unit_scores(
    score: Callable[[ScoredPredictions], float],
    predictions: ScoredPredictions,
    units: np.ndarray,
    weights: np.ndarray,
) -> dict[str, list[float]]:
    """For each unit of a test set, the weight of its rows and its pseudo-value by the jackknife.

    `units` and `weights` have an entry for each row. For accuracy or MAE, the pseudo-value is the
    unit's own score. For other metrics it plays that part to first order.
    """
    overall, scores = score(predictions), {}
    for unit in np.unique(units):
        others = units != unit
        without_unit = score(predictions.only(others)) if others.any() else overall
        change = overall - without_unit if math.isfinite(without_unit) else 0
        weight = weights[~others].sum().item()
        pseudo_value = float(overall + weights[others].sum() / weight * change)
        scores[str(unit)] = [rounded(weight), rounded(pseudo_value)]
    return scores
