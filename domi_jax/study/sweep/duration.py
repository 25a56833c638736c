"""How long a sweep will take, from a short timing on this machine."""

import time
from dataclasses import replace
from datetime import timedelta

import numpy as np

from domi_jax.backbones.erm import ERM
from domi_jax.core.selection import batched_selection
from domi_jax.devices.layout import Layout
from domi_jax.learners.network.loop import fit_one
from domi_jax.learners.network.run import NetworkRun
from domi_jax.method.invdann import INVDANN_DOMAINS
from domi_jax.study.sweep.runner import Sweep
from domi_jax.study.sweep.specs import RunSpec

TIMING_SECONDS = 1.0


def work_left(sweep: Sweep) -> str:
    """The runs that are left, and how long they will take."""
    missing = sweep.missing()
    costs = {spec: _cost(spec, sweep) for spec in missing}
    seconds = _estimate_seconds({spec: cost for spec, cost in costs.items() if cost}, sweep)
    summary = (
        f"{len(missing)} of {sum(map(len, sweep.assigned))} runs are left: about "
        f"{timedelta(seconds=round(seconds))} one at a time, plus compiling"
    )
    if None in costs.values():
        summary += " and the time of estimators, which is not known"
    return "\n".join([*(spec.label for spec in missing), f"{summary}."])


def _estimate_seconds(costs: dict[RunSpec, float], sweep: Sweep) -> float:
    """For runs trained one at a time, compilation aside. Expect it to be right within 2×."""
    if not costs:
        return 0.0
    total, first = sum(costs.values()), next(iter(costs))
    featurizers = {(spec.dataset, spec.seed) for spec in costs if spec.arm.role == "sampler"}
    for dataset, _ in featurizers:
        sizes = sweep.first_splits[dataset].train.domain_sizes
        rows = np.minimum(sizes, first.select.rows_per_domain)[:INVDANN_DOMAINS].sum()
        total += rows * first.select.featurizer_epochs
    return total * _seconds_per_row(first, sweep)


def _cost(spec: RunSpec, sweep: Sweep) -> float | None:
    """The run's work, if it is known, in rows that ERM could train on in the same time."""
    splits, select = sweep.first_splits[spec.dataset], spec.select
    data, domains = splits.train, sweep.domain_counts[spec.dataset, spec.arm.name]
    if spec.arm.fixed == "all":
        domains = len(data.domain_names)
    models = 3 if spec.arm.rival and np.ptp(data.domain_sizes) else 1  # two more at equal rows
    rows = domains * data.domain_sizes.mean()
    share = 1 if spec.arm.equal_steps else select.examples or select.batches
    held_out = sum(len(part) for part in (splits.validation, splits.test) if part is not None)
    rows_per_step = min(domains, spec.train.domains_per_step or domains) * select.batch_size
    training = spec.learner.training_cost(spec.train, rows * share, rows_per_step, held_out)
    level2 = rows * select.erm_epochs if select.has_level2 else 0
    return training and models * (training + level2)


def _seconds_per_row(spec: RunSpec, sweep: Sweep) -> float:
    """Times ERM with the run's network, for ever more steps until that takes long enough."""
    data, batch_size = sweep.first_splits[spec.dataset].train, spec.select.batch_size
    count = sweep.domain_counts[spec.dataset, spec.arm.name]
    domains = np.arange(min(count, spec.train.domains_per_step or 1))
    selection = batched_selection(data, domains[None], np.arange(len(data)), batch_size)

    def seconds(steps: int) -> float:
        config = replace(spec.train, epochs=1, steps_per_epoch=steps)
        start = time.perf_counter()
        fit_one(NetworkRun(data, selection, config, 0, backbone=ERM), Layout.many_runs(1))
        return time.perf_counter() - start

    seconds(1)  # compiles
    overhead, steps = seconds(1), 4
    while (taken := seconds(steps) - overhead) < TIMING_SECONDS:
        steps *= 4
    return taken / ((steps - 1) * len(domains) * batch_size)
