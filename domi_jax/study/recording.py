"""Turns outcomes into run records."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from domi_jax import __version__
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DivergedError
from domi_jax.core.metrics import find_metric
from domi_jax.core.records import RunRecord, digest
from domi_jax.core.selection import Selection
from domi_jax.devices import describe_devices
from domi_jax.report.subject import subject_of
from domi_jax.study.trials import Scored, Trial, scored
from domi_jax.training.metrics import Answers, guessing
from domi_jax.training.result import Result, best_score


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
        guessed[f"test_{metric}"] = answers.score(metric)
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
        selection=_describe_selection(trial.selection, spec.select.examples or spec.select.batches),
        seconds=round(seconds, 2),
        kind=spec.study.kind,
        comparison=comparison,
        guessing=guessed,
        subject="" if trial.shared.whole is None else subject_of(trial.shared.whole),
        **_describe_outcome(trial.outcomes["own"], metric, splits),
    )


def record_of_training(
    dataset: str,
    splits: Splits,
    selection: Selection | None,
    result: Result,
    settings: dict[str, Any],
    seconds: float,
) -> RunRecord:
    """Of `domi train`. `settings` holds those that `result` does not."""
    data = splits.train
    if selection is None:
        kept = {"lists": [data.domain_names], "rows": len(data), "batch_share": 1.0, "details": {}}
    else:
        share = selection.settings.get("examples") or selection.settings.get("batches", 1.0)
        kept = _describe_selection(selection, share)
    settings = settings | {
        "dataset": dataset,
        "backbone": result.backbone,
        "train": result.config.describe(),
        "select": selection and selection.settings,
    }
    return RunRecord(
        experiment="train",
        dataset=dataset,
        source=splits.source,
        protocol=digest(settings),
        model=result.config.model_name,
        backbone=result.backbone,
        arm="all" if selection is None else "selection",
        baselines=[],
        seed=settings["seed"],
        settings=settings,
        environment=environment(),
        selection=kept,
        metric=str(result.config.metric),
        seconds=round(seconds, 2),
        kind="training",
        class_scores=result.class_scores,
        guessing=result.baseline,
        domain_scores={
            role: _by_domain(answers, getattr(splits, role), str(result.config.metric))
            for role, answers in result.answers.items()
        },
        **_describe_outcome(scored(result), str(result.config.metric), splits),
    )


def _by_domain(answers: Answers, data: DomainData, metric: str) -> list[list[Any]]:
    order = np.argsort(answers.domains, kind="stable")
    domains, starts = np.unique(answers.domains[order], return_index=True)
    return [
        [data.domain_names[domain], len(rows), _short(answers.only(rows).score(metric))]
        for domain, rows in zip(domains, np.split(order, starts[1:]), strict=True)
    ]


def _describe_selection(selection: Selection | None, share: float) -> dict[str, Any]:
    if selection is None:
        return {"lists": [], "rows": 0, "batches": 0, "batch_share": share, "details": {}}
    return {
        "lists": selection.lists,
        "rows": len(selection.indices),
        "batches": len(selection.batch_rows),
        "batch_share": share,
        "details": selection.details,
    }


def _describe_outcome(
    outcome: Scored | DivergedError, metric: str, splits: Splits
) -> dict[str, Any]:
    scores = _test_scores(outcome, metric, splits)
    if isinstance(outcome, DivergedError):
        return scores | {
            "history": [],
            "best_epoch": None,
            "maximal": None,
            "failure": str(outcome),
        }
    return scores | {
        "history": [{key: _short(value) for key, value in row.items()} for row in outcome.history],
        "best_epoch": outcome.best_epoch,
        "maximal": best_score(outcome.history, "test", metric),
        "failure": None,
    }


def _test_scores(outcome: Scored | DivergedError, metric: str, splits: Splits) -> dict[str, Any]:
    """The test score, and each unit's rows and its pseudo-value by the jackknife.

    For accuracy or MAE that is the unit's own score, and for the others its like to first order.
    """
    if isinstance(outcome, DivergedError) or outcome.test is None or splits.test is None:
        return {"test": None, "units": {}}
    score, units = outcome.test.score(metric), {}
    if splits.test_units is not None:
        owners = splits.test_units[splits.test.labelled]
        for unit, rows in zip(*np.unique(owners, return_counts=True), strict=True):
            others = len(owners) - rows
            without = outcome.test.only(owners != unit).score(metric) if others else score
            units[str(unit)] = [int(rows), _short(float(score + others / rows * (score - without)))]
    return {"test": score, "units": units}


def _own_scores(outcome: Scored | DivergedError, metric: str, splits: Splits) -> dict[str, Any]:
    """For a minimum over domains, each unit's own score, if units are whole domains."""
    test = None if isinstance(outcome, DivergedError) else outcome.test
    if not (find_metric(metric).is_minimum and test and splits.test) or splits.test_units is None:
        return {}
    owners = splits.test_units[splits.test.labelled]
    if len(set(zip(test.domains, owners, strict=True))) > len(set(test.domains)):
        return {}
    return {"own": {str(u): test.only(owners == u).score(metric) for u in np.unique(owners)}}


def _short(value: float) -> float:
    return value if isinstance(value, int) else float(f"{value:.5g}")


@cache
def environment() -> dict[str, Any]:
    libraries = {name: version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")}
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return {
        "domi-jax": __version__,
        "python": platform.python_version(),
        **libraries,
        "devices": describe_devices(),
        "processor": _processor(),
        "cores": cores,
    }


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()
