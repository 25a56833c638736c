"""The record of one training, and what it shares with those of a sweep."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from domi_jax.core import __version__
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DivergedError
from domi_jax.core.records import RunRecord, digest
from domi_jax.core.selection import Selection
from domi_jax.devices import describe_devices
from domi_jax.learners.base import Outcome
from domi_jax.scoring.answers import Answers
from domi_jax.scoring.metrics import best_score
from domi_jax.training.result import Result


def record_of_training(
    dataset: str,
    splits: Splits,
    selection: Selection | None,
    result: Result,
    outcome: Outcome,
    settings: dict[str, Any],
    seconds: float,
) -> RunRecord:
    """`settings` holds those that `result` does not."""
    data, metric = splits.train, str(result.config.metric)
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
        class_scores=result.class_scores,
        guessing=result.baseline,
        domain_scores={
            role: _by_domain(answers, getattr(splits, role), metric)
            for role, answers in outcome.answers.items()
        },
        test=outcome.answers["test"].score(metric) if "test" in outcome.answers else None,
        **describe_outcome(outcome, metric),
    )


def _by_domain(answers: Answers, data: DomainData, metric: str) -> list[list[Any]]:
    order = np.argsort(answers.domains, kind="stable")
    domains, starts = np.unique(answers.domains[order], return_index=True)
    return [
        [data.domain_names[domain], len(rows), short(answers.only(rows).score(metric))]
        for domain, rows in zip(domains, np.split(order, starts[1:]), strict=True)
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
        "history": [{key: short(value) for key, value in row.items()} for row in outcome.history],
        "best_epoch": outcome.best_epoch,
        "maximal": best_score(outcome.history, "test", metric),
        "failure": None,
    }


def short(value: float) -> float:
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
