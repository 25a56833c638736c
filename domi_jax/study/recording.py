"""Turns a sweep's outcomes into run records."""

from typing import Any

import numpy as np

from domi_jax.core.data import Splits
from domi_jax.core.errors import DivergedError
from domi_jax.core.records import RunRecord
from domi_jax.learners.base import Outcome
from domi_jax.report.subject import subject_of
from domi_jax.scoring.answers import guessing
from domi_jax.scoring.metrics import find_metric
from domi_jax.study.trials import Trial
from domi_jax.training.records import describe_outcome, describe_selection, environment, short


def record_of(trial: Trial, remake: str | None, seconds: float) -> RunRecord:
    spec, splits = trial.spec, trial.shared.splits
    metric = spec.identity.metric
    comparison: dict[str, Any] = {}
    guessed = {}
    if spec.study.kind == "comparison":
        comparison = {
            "role": spec.arm.role,
            "size": spec.select.budget or trial.shared.count(spec),
            "domains": len(splits.train.domain_names),
            "remake": remake,
            **_own_scores(trial.outcomes["own"], metric, splits),
        }
    if comparison and spec.arm.role == "baseline" and splits.test is not None:
        answers = guessing(splits.train, np.arange(len(splits.train)), splits.test)
        guessed[f"test_{metric}"] = find_metric(metric).of(answers)
    if trial.equal_rows is not None:
        cuts = {name: outcome for name, outcome in trial.outcomes.items() if name != "own"}
        scores = {name: _test_scores(outcome, metric, splits) for name, outcome in cuts.items()}
        for name, outcome in cuts.items():
            scores[name] |= _own_scores(outcome, metric, splits)
        comparison["equal"] = {"rows": trial.equal_rows, **scores}
    named: dict[str, Any] = spec.identity._asdict() | {"settings": spec.settings}
    return RunRecord(
        **named,
        baselines=list(spec.arm.baselines),
        environment=environment(),
        selection=describe_selection(trial.selection, spec.select.examples or spec.select.batches),
        seconds=round(seconds, 2),
        kind=spec.study.kind,
        comparison=comparison,
        guessing=guessed,
        subject="" if trial.shared.whole is None else subject_of(trial.shared.whole),
        **describe_outcome(trial.outcomes["own"], metric),
        **_test_scores(trial.outcomes["own"], metric, splits),
    )


def _test_scores(outcome: Outcome | DivergedError, metric: str, splits: Splits) -> dict[str, Any]:
    """The test score, and each unit's rows and its pseudo-value by the jackknife.

    For accuracy or MAE that is the unit's own score, and for the others its like to first order.
    """
    if isinstance(outcome, DivergedError) or "test" not in outcome.answers or splits.test is None:
        return {"test": None, "units": {}}
    score, units = find_metric(metric).of(outcome.answers["test"]), {}
    if splits.test_units is not None:
        owners = splits.test_units[splits.test.labelled]
        for unit, rows in zip(*np.unique(owners, return_counts=True), strict=True):
            others = len(owners) - rows
            without = (
                find_metric(metric).of(outcome.answers["test"].only(owners != unit))
                if others
                else score
            )
            units[str(unit)] = [int(rows), short(float(score + others / rows * (score - without)))]
    return {"test": score, "units": units}


def _own_scores(outcome: Outcome | DivergedError, metric: str, splits: Splits) -> dict[str, Any]:
    """For a minimum over domains, each unit's own score, if units are whole domains."""
    test = None if isinstance(outcome, DivergedError) else outcome.answers.get("test")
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
