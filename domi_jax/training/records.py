"""The record of one call of `train`, and the parts that it shares with the records of a sweep."""

import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypedDict

import numpy as np
import psutil

from domi_jax.core import __version__
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError
from domi_jax.core.files import Json
from domi_jax.core.fingerprints import describe_value
from domi_jax.core.pooling import too_small_to_show
from domi_jax.core.records import RunRecord, digest
from domi_jax.core.selection import Selection
from domi_jax.devices.hardware import describe_devices
from domi_jax.learners.base import Outcome
from domi_jax.learners.config import Tuning
from domi_jax.learners.cross_validation import Fit
from domi_jax.report.pages import subject_of
from domi_jax.scoring.metrics import History, best_score, find_metric
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.training.result import Result

RECORD_FILE = "runs/train.json"


def record_of_training(
    fit: Fit,
    result: Result,
    *,
    dataset: str,
    tuning: Tuning,
    batch_size: int | None,
    image_size: Json,
    has_own_test: bool,
    seconds: float,
) -> RunRecord:
    """The record of one call of `train`. The keywords are what neither `fit` nor `result` holds."""
    assert fit.splits_used is not None
    splits, selection = fit.splits_used.splits, fit.splits_used.selection
    metric, predictions = str(result.config.metric), fit.outcome.predictions
    defaults = fit.learner.hyperparameters(fit.request.config, tuning.pretrained is not None)
    given = {name: describe_value(value) for name, value in fit.request.hyperparameters.items()}
    spurious = fit.data.spurious if result.config.spurious else None
    optional_settings: dict[str, Json] = {
        "batch_size": batch_size,
        "image_size": image_size,
        "seed": fit.request.seed,
        "own_test": has_own_test or None,
        "pretrained": None if tuning.pretrained is None else os.fspath(tuning.pretrained),
        "spurious": spurious and spurious.digest,
        "hyperparameters": defaults | given or None,
    }
    settings = {name: value for name, value in optional_settings.items() if value is not None} | {
        "dataset": dataset,
        "backbone": result.backbone,
        "train": result.config.describe(),
        "select": selection and selection.settings,
    }
    score = result.score or result.score_within
    return RunRecord(
        experiment="train",
        dataset=dataset,
        source=splits.source,
        protocol=digest(settings),
        model=result.config.model_name,
        backbone=result.backbone,
        arm="all" if selection is None else "selection",
        baselines=[],
        seed=fit.request.seed,
        settings=settings,
        environment=environment(),
        selection=_describe_training_rows(splits.train, selection),
        metric=metric,
        seconds=round(seconds, 2),
        kind="training",
        subject=subject_of(fit.data),
        score=score.document() | {"on_new_domains": score is result.score} if score else {},
        remarks=result.remarks,
        coefficients=vars(result.coefficients.table()) if result.coefficients else {},
        trade=dict(result.trade.document()) if result.trade else {},
        class_scores=result.class_scores,
        guessing=result.baseline,
        domain_scores={
            role: _domain_scores(scored, getattr(splits, role), metric)
            for role, scored in predictions.items()
        },
        test=find_metric(metric).of(predictions["test"]) if "test" in predictions else None,
        **describe_outcome(fit.outcome._replace(history=result.history), metric),
    )


def _domain_scores(predictions: ScoredPredictions, data: DomainData, metric: str) -> Json:
    """The score of a domain of a row or two would give their labels away."""
    parts = list(predictions.by_domain())
    hidden = too_small_to_show(np.array([len(part) for _, part in parts]))
    return [
        [data.domain_names[domain], len(part), rounded(find_metric(metric).of(part))]
        for (domain, part), is_hidden in zip(parts, hidden, strict=True)
        if not is_hidden
    ]


def _describe_training_rows(data: DomainData, selection: Selection | None) -> dict[str, Json]:
    if selection is None:
        return {"lists": [data.domain_names], "rows": len(data), "batch_share": 1.0, "details": {}}
    share = selection.settings.get("examples") or selection.settings.get("batches", 1.0)
    return describe_selection(selection, share)


def describe_selection(selection: Selection | None, share: float) -> dict[str, Json]:
    """A record's `selection`. None is for a run that failed before it had one."""
    if selection is None:
        return {"lists": [], "rows": 0, "batches": 0, "batch_share": share, "details": {}}
    return {
        "lists": selection.lists,
        "rows": len(selection.indices),
        "batches": len(selection.batch_rows),
        "batch_share": share,
        "details": selection.details,
    }


class OutcomeFields(TypedDict):
    """The fields of a `RunRecord` that say how training went."""

    history: History
    best_epoch: int | None
    maximal: float | None
    failure: str | None


def describe_outcome(outcome: Outcome | DivergedError, metric: str) -> OutcomeFields:
    if isinstance(outcome, DivergedError):
        return {"history": [], "best_epoch": None, "maximal": None, "failure": str(outcome)}
    return {
        "history": [{key: rounded(value) for key, value in row.items()} for row in outcome.history],
        "best_epoch": outcome.best_epoch,
        "maximal": best_score(outcome.history, "test", metric),
        "failure": None,
    }


def rounded(value: float) -> float:
    """To five significant digits, which keeps records small."""
    return value if isinstance(value, int) else float(f"{value:.5g}")


@cache
def environment() -> dict[str, Json]:
    """The versions of the libraries, and the hardware."""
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
