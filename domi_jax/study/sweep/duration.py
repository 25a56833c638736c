"""How long a sweep will take, from a short trial on this machine."""

import time
from dataclasses import replace
from datetime import timedelta

import numpy as np

from domi_jax.backbones.erm import ERM
from domi_jax.core.batches import batched_selection
from domi_jax.devices.layout import Layout
from domi_jax.learners.network.loop import fit_one
from domi_jax.learners.network.run import NetworkRun
from domi_jax.method.invdann import INVDANN_DOMAINS
from domi_jax.study.sweep.runner import Sweep
from domi_jax.study.sweep.specs import RunSpec

TRIAL_SECONDS = 1.0


def work_left(sweep: Sweep) -> str:
    """The runs that are left, and how long they will take."""
    missing = sweep.missing()
    lines = [spec.label for spec in missing]
    summary = f"{len(missing)} of {sum(map(len, sweep.units))} runs are left"
    estimate = timedelta(seconds=round(estimate_seconds(sweep)))
    summary += f": about {estimate} one at a time, plus compiling"
    if any(_examples(spec, sweep) is None for spec in missing):
        summary += " and the time of estimators, which is not known"
    return "\n".join([*lines, f"{summary}."])


def estimate_seconds(sweep: Sweep) -> float:
    """For runs trained one at a time, compilation aside. Expect it to be right within 2×."""
    missing = [spec for spec in sweep.missing() if _examples(spec, sweep)]
    if not missing:
        return 0.0
    work = sum(_examples(spec, sweep) or 0 for spec in missing)
    for dataset, _ in {(spec.dataset, spec.seed) for spec in missing if spec.arm.role == "sampler"}:
        config, sizes = missing[0].select, sweep.samples[dataset].train.domain_sizes
        rows = np.minimum(sizes, config.rows_per_domain)[:INVDANN_DOMAINS].sum()
        work += rows * config.featurizer_epochs
    return work * _seconds_per_example(missing[0], sweep)


def _examples(spec: RunSpec, sweep: Sweep) -> float | None:
    """The run's work in training examples, if that is known."""
    splits, count = sweep.samples[spec.dataset], sweep.counts[spec.dataset, spec.arm.name]
    data, config = splits.train, spec.select
    runs = 3 if spec.arm.rival and np.ptp(data.domain_sizes) else 1  # two more at equal rows
    domains = len(data.domain_names) if spec.arm.fixed == "all" else count
    rows = domains * data.domain_sizes.mean()
    share = 1 if spec.arm.equal_steps else config.examples or config.batches
    held_out = sum(len(part) for part in (splits.validation, splits.test) if part is not None)
    step = min(domains, spec.train.domains_per_step or domains) * config.batch_size
    work = spec.learner.training_cost(spec.train, rows * share, step, held_out)
    return work and runs * (work + (rows * config.erm_epochs if config.has_level2 else 0))


def _seconds_per_example(spec: RunSpec, sweep: Sweep) -> float:
    data, batch_size = sweep.samples[spec.dataset].train, spec.select.batch_size
    count = sweep.counts[spec.dataset, spec.arm.name]
    domains = np.arange(min(count, spec.train.domains_per_step or 1))
    selection = batched_selection(data, domains[None], np.arange(len(data)), batch_size)

    def seconds(steps: int) -> float:
        config = replace(spec.train, epochs=1, steps_per_epoch=steps)
        start = time.perf_counter()
        fit_one(NetworkRun(data, selection, config, 0, backbone=ERM), Layout.many_runs(1))
        return time.perf_counter() - start

    seconds(1)  # compiles
    overhead, steps = seconds(1), 4
    while (taken := seconds(steps) - overhead) < TRIAL_SECONDS:
        steps *= 4
    return taken / ((steps - 1) * len(domains) * batch_size)
