"""Turns outcomes into run records."""

import platform
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from domi_jax import __version__
from domi_jax.core.data import Splits
from domi_jax.core.errors import DivergedError
from domi_jax.core.records import RunRecord, digest
from domi_jax.core.selection import Selection
from domi_jax.study.specs import RunSpec
from domi_jax.training.devices import describe_devices
from domi_jax.training.result import Result, peak


def record_of(
    spec: RunSpec, selection: Selection | None, outcome: Result | DivergedError, seconds: float
) -> RunRecord:
    return RunRecord(
        experiment=spec.experiment,
        dataset=spec.dataset,
        source=spec.source,
        protocol=digest(spec.protocol.describe()),
        model=spec.train.model,
        backbone=spec.backbone.name,
        arm=spec.arm.name,
        baselines=list(spec.arm.baselines),
        seed=spec.seed,
        settings=spec.settings,
        environment=environment(),
        selection=_describe_selection(selection, spec.select.examples or spec.select.batches),
        metric=spec.train.metric,
        seconds=round(seconds, 2),
        **_describe_outcome(outcome),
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
        "train": asdict(result.config),
        "select": selection and selection.settings,
    }
    return RunRecord(
        experiment="train",
        dataset=dataset,
        source=splits.source,
        protocol=digest(settings),
        model=result.config.model,
        backbone=result.backbone,
        arm="all" if selection is None else "selection",
        baselines=[],
        seed=settings["seed"],
        settings=settings,
        environment=environment(),
        selection=kept,
        metric=result.config.metric,
        seconds=round(seconds, 2),
        **_describe_outcome(result),
    )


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


def _describe_outcome(outcome: Result | DivergedError) -> dict[str, Any]:
    if isinstance(outcome, DivergedError):
        blank = dict.fromkeys(("best_epoch", "test", "maximal"))
        return blank | {"history": [], "failure": str(outcome)}
    column = f"test_{outcome.config.metric}"
    return {
        "history": [
            {key: round(value, 5) for key, value in row.items()} for row in outcome.history
        ],
        "best_epoch": outcome.best_epoch,
        "test": outcome.metrics.get(column),
        "maximal": peak(outcome.history, column),
        "failure": None,
    }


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
