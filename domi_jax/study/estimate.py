"""How long a sweep will take, from a short trial on this machine."""

import time
from dataclasses import replace
from datetime import timedelta

import numpy as np

from domi_jax.backbones import Backbone
from domi_jax.backbones.erm import ERM
from domi_jax.devices import Layout
from domi_jax.features.invdann import INVDANN_DOMAINS
from domi_jax.study.specs import RunSpec
from domi_jax.study.sweep import Sweep
from domi_jax.training.batching import selection_of
from domi_jax.training.config import Run
from domi_jax.training.loop import fit_one

EVALUATION_COST = 0.25  # of a training example
TRIAL_SECONDS = 1.0


def work_left(sweep: Sweep) -> str:
    """The runs that are left, and how long they will take."""
    missing = sweep.missing()
    lines = [f"{s.dataset}  {s.backbone.name}  {s.arm.name}  seed {s.seed}" for s in missing]
    summary = f"{len(missing)} of {sum(map(len, sweep.units))} runs are left"
    estimate = timedelta(seconds=round(estimate_seconds(sweep)))
    summary += f": about {estimate} one at a time, plus compiling"
    if not all(isinstance(spec.backbone, Backbone) for spec in missing):
        summary += " and the time of estimators, which is not known"
    return "\n".join([*lines, f"{summary}."])


def estimate_seconds(sweep: Sweep) -> float:
    """For runs trained one at a time, compilation aside. Expect it to be right within 2×."""
    missing = [spec for spec in sweep.missing() if isinstance(spec.backbone, Backbone)]
    if not missing:
        return 0.0
    work = sum(_examples(spec, sweep) for spec in missing)
    for dataset, _ in {(spec.dataset, spec.seed) for spec in missing}:
        config, sizes = missing[0].select, sweep.samples[dataset].train.domain_sizes
        rows = np.minimum(sizes, config.rows_per_domain)[:INVDANN_DOMAINS].sum()
        work += rows * config.featurizer_epochs
    return work * _seconds_per_example(missing[0], sweep)


def _examples(spec: RunSpec, sweep: Sweep) -> float:
    """The run's work, in training examples."""
    assert isinstance(spec.backbone, Backbone)
    splits, count = sweep.samples[spec.dataset], sweep.counts[spec.dataset, spec.arm.name]
    data, config = splits.train, spec.select
    runs = 3 if spec.arm.rival and np.ptp(data.domain_sizes) else 1  # two more at equal rows
    domains = len(data.domain_names) if spec.arm.fixed == "all" else count
    rows = domains * data.domain_sizes.mean()
    steps = spec.train.steps_per_epoch or spec.backbone.steps_per_epoch
    share = 1 if spec.arm.equal_steps else config.examples or config.batches
    per_epoch = steps * domains * config.batch_size if steps else rows * share
    epochs = spec.backbone.schedule(spec.train.epochs)
    held_out = sum(len(part) for part in (splits.validation, splits.test) if part is not None)
    return runs * (
        sum(epochs) * per_epoch * spec.backbone.cost
        + epochs[-1] * held_out * EVALUATION_COST
        + config.has_level2 * rows * config.erm_epochs
    )


def _seconds_per_example(spec: RunSpec, sweep: Sweep) -> float:
    data, batch_size = sweep.samples[spec.dataset].train, spec.select.batch_size
    count = sweep.counts[spec.dataset, spec.arm.name]
    domains = np.arange(min(count, spec.train.domains_per_step or 1))
    selection = selection_of(data, domains[None], np.arange(len(data)), batch_size)

    def seconds(steps: int) -> float:
        config = replace(spec.train, epochs=1, steps_per_epoch=steps)
        start = time.perf_counter()
        fit_one(Run(data, selection, ERM, config, 0), Layout.many_runs(1))
        return time.perf_counter() - start

    seconds(1)  # compiles
    overhead, steps = seconds(1), 4
    while (taken := seconds(steps) - overhead) < TRIAL_SECONDS:
        steps *= 4
    return taken / ((steps - 1) * len(domains) * batch_size)
