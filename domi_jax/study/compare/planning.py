"""What is settled before a search trains: its shared schedule, its folds, and its table's plan."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from domi_jax.backbones.erm import ERM
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.fingerprints import describe_value
from domi_jax.core.progress import notices
from domi_jax.report.compare.search_plan import PlannedRun, PlannedSetting, SearchPlan
from domi_jax.report.pages import subject_of
from domi_jax.report.tables import listed
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.predictions import baseline_predictions
from domi_jax.study.compare.folds import Folds
from domi_jax.study.compare.search import Try
from domi_jax.study.compare.search_records import fold_score
from domi_jax.study.sweep.runner import Sweep
from domi_jax.study.sweep.specs import Protocol

SHARED_OPTIMISER = "adam"
FEWEST_STEPS = 10  # in an epoch, or networks would lose on small data by being untrained


def scorable(folds: Folds, name: str) -> Folds:
    """Without the folds whose labels leave the metric undefined, as one class does for ROC-AUC."""
    metric, data = find_metric(name), folds.tested
    answers = baseline_predictions(data, np.arange(len(data)), data)
    scores = [
        fold_score(metric, folds.are_few, answers.only(np.isin(answers.domains, test)))
        for test in folds.tests
    ]
    kept = [test for test, score in zip(folds.tests, scores, strict=True) if math.isfinite(score)]
    if not kept:
        raise DomiError(
            f"the labels of every test domain leave the {metric.label} undefined; give another "
            + keyword("metric")
        )
    if len(left := np.setdiff1d(np.concatenate(folds.tests), np.concatenate(kept))):
        names = listed([data.domain_names[at] for at in left])
        notices.warning(
            "%s: not tested on, as the labels leave the %s undefined.", names, metric.label
        )
    return replace(folds, tests=kept)


def alike_for_all(protocol: Protocol, folds: Folds, seed: int, own_recipes: bool) -> Protocol:
    """With one shape of step for all folds, and unless `own_recipes`, ERM's for all backbones."""
    select, config, whole = protocol.select, protocol.train, folds.given.train
    counts, batches = [], []
    for dataset in folds.datasets:
        splits = folds.splits(dataset, seed)
        assert splits.rows is not None
        data = splits.train
        counts.append(count := select.restricted_to(whole, data, splits.rows).allowance(data).size)
        batches.append(
            count * np.ceil(np.bincount(data.domain_ids[data.labelled]) / select.batch_size).mean()
        )
    most = config.suited_to(whole, select.batch_size).domains_per_step
    assert most is not None
    config = replace(config, domains_per_step=(slots := min(most, *counts)))
    if not own_recipes:
        config = replace(
            config,
            optimiser=config.optimiser or SHARED_OPTIMISER,
            epochs=config.epochs or ERM.epochs[-1],
            steps_per_epoch=config.steps_per_epoch
            or max(FEWEST_STEPS, math.ceil(np.mean(batches) / slots)),
        )
    return replace(protocol, train=config)


def plan_of(
    sweep: Sweep, folds: Folds, oracle: bool, command: Callable[[Try], list[str]]
) -> SearchPlan:
    specs = [spec for spec in sweep.specs if isinstance(spec, Try)]
    study, datasets = specs[0].study, list(folds.datasets)
    arms = list(dict.fromkeys(spec.arm.name for spec in specs))
    shown = arms[min(1, len(arms) - 1)]
    tries = [spec for spec in specs if spec.dataset == datasets[0] and spec.arm.name == shown]
    schedule = "Each backbone has its paper's optimiser and schedule."
    if not study.own_recipes:
        config = specs[0].protocol.train
        schedule = (
            f"The networks share the model {config.model_name}, the optimiser {config.optimiser} "
            f"and {config.epochs} epochs of {config.steps_per_epoch} steps."
        )
    return SearchPlan(
        name=folds.name,
        subject=subject_of(folds.given.train),
        metric=specs[0].identity.metric,
        picked_on=folds.picked_on,
        schedule=schedule if any(one.has_epochs for one in study.learners) else "",
        learners=[learner.name for learner in study.learners],
        arms=arms,
        folds=[folds.names_of(dataset) for dataset in datasets],
        has_columns=folds.are_few,
        domains_vary=folds.domains_vary,
        oracle=oracle,
        runs=[
            PlannedRun(
                s.identity.name,
                s.learner.name,
                s.arm.name,
                datasets.index(s.dataset),
                s.seed,
                s.number,
            )
            for s in specs
        ],
        tries=[
            PlannedSetting(
                s.learner.name,
                s.seed,
                s.number,
                {k: describe_value(v) for k, v in s.drawn.items()},
                command(s),
            )
            for s in tries
        ],
    )
