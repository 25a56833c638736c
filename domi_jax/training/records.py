"""The record of one training, and what it shares with those of a sweep."""

import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from domi_jax.core import __version__
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError
from domi_jax.core.fingerprints import describe_value
from domi_jax.core.records import RunRecord, digest
from domi_jax.core.selection import Selection
from domi_jax.devices.hardware import describe_devices
from domi_jax.learners.base import Outcome
from domi_jax.report.pages import subject_of
from domi_jax.scoring.metrics import best_score, find_metric
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.training.fitting import Fitted, Order


def record_of_training(
    dataset: str, order: Order, fitted: Fitted, further: dict[str, Any], seconds: float
) -> RunRecord:
    """`further` holds the settings that the order does not."""
    result, splits, selection, outcome, *_ = fitted
    data, metric, tuning = splits.train, str(result.config.metric), order.tuning
    defaults = order.learner.hyperparameters(order.config, tuning.pretrained is not None)
    given = {name: describe_value(value) for name, value in (tuning.hyperparameters or {}).items()}
    further = further | {
        "seed": order.seed,
        "own_test": order.splits.test is not None or None,
        "pretrained": tuning.pretrained and os.fspath(tuning.pretrained),
        "hyperparameters": defaults | given or None,
    }
    settings = {name: value for name, value in further.items() if value is not None}
    score = result.score or result.score_within
    if selection is None:
        kept = {"lists": [data.domain_names], "rows": len(data), "batch_share": 1.0, "details": {}}
    else:
        share = selection.settings.get("examples") or selection.settings.get("batches", 1.0)
        kept = describe_selection(selection, share)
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
        metric=metric,
        seconds=round(seconds, 2),
        kind="training",
        subject=subject_of(order.splits.train),
        score=score.document() | {"on_new_domains": score is result.score} if score else {},
        remarks=result.remarks,
        class_scores=result.class_scores,
        guessing=result.baseline,
        domain_scores={
            role: _by_domain(answers, getattr(splits, role), metric)
            for role, answers in outcome.predictions.items()
        },
        test=find_metric(metric).of(outcome.predictions["test"])
        if "test" in outcome.predictions
        else None,
        **describe_outcome(outcome, metric),
    )


def _by_domain(answers: ScoredPredictions, data: DomainData, metric: str) -> list[list[Any]]:
    score = find_metric(metric).of
    return [
        [data.domain_names[at], len(part), rounded(score(part))] for at, part in answers.by_domain()
    ]


def describe_selection(selection: Selection | None, share: float) -> dict[str, Any]:
    if selection is None:
        return {"lists": [], "rows": 0, "batches": 0, "batch_share": share, "details": {}}
    return {
        "lists": selection.lists,
        "rows": len(selection.indices),
        "batches": len(selection.batch_rows),
        "batch_share": share,
        "details": selection.details,
    }


def describe_outcome(outcome: Outcome | DivergedError, metric: str) -> dict[str, Any]:
    if isinstance(outcome, DivergedError):
        return {"history": [], "best_epoch": None, "maximal": None, "failure": str(outcome)}
    return {
        "history": [{key: rounded(value) for key, value in row.items()} for row in outcome.history],
        "best_epoch": outcome.best_epoch,
        "maximal": best_score(outcome.history, "test", metric),
        "failure": None,
    }


def rounded(value: float) -> float:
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
