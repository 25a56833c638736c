"""The sweep: runs what a folder lacks, and writes each record as its run ends."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DivergedError, DomiError, check_count, keyword
from domi_jax.core.files import PathLike, check_writable, write_document
from domi_jax.core.locks import try_lock
from domi_jax.core.options import option, parse_shard
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.records import RecordStore, RunRecord, digest
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import with_pretrained_weights
from domi_jax.learners.network.groups import small_runs_at_once
from domi_jax.learners.targets import check_classes, check_held_out
from domi_jax.sampling import kernel_matrix
from domi_jax.selection.api import SelectionTask
from domi_jax.study.sweep.records import record_of
from domi_jax.study.sweep.specs import RunSpec, Study
from domi_jax.study.sweep.trials import Shared, Trial, run_trials

Benchmarks = Callable[[str, int], Splits]
"""Gives the splits of a dataset for a seed."""

Unit = list[RunSpec]
"""The runs of one dataset and seed. They share data and features, so they stay together."""

LARGEST_STORED_KERNEL = 100
UNITS_ON_AN_ACCELERATOR = 4
SECONDS_BETWEEN_TRIES = 0.5


@dataclass(frozen=True)
class SweepOptions:
    seeds: int | None = option(None, "how many seeds", int, "N")
    seed: int = option(0, "the first seed", int, "N")
    shard: tuple[int, int] | None = option(
        None, "do the I-th of N parts, counted from 1", parse_shard, "I/N"
    )
    at_once: int | None = option(None, "runs trained as one; by default what fits", int, "N")


class Sweep:
    """Any number of sweeps can share `out`. Without it, the records stay in memory.

    Args:
        shard: (2, 8) takes the second eighth of the work. The processes of one job divide it.
        at_once: limits the runs that are trained as one; by default, memory does.
        whole: the user's data, if the training splits are cut from it.
        record: makes the record of a trial that took so many seconds.
    """

    def __init__(
        self,
        study: Study,
        benchmarks: Benchmarks,
        out: PathLike | None,
        shard: tuple[int, int] | None = None,
        at_once: int | None = None,
        whole: DomainData | None = None,
        record: Callable[[Trial, float], RunRecord] = record_of,
    ) -> None:
        number, parts = shard or (1, 1)
        check_count("the shard's number", number, high=parts)
        if at_once is not None:
            check_count("at_once", at_once)
        self.study, self.benchmarks, self.at_once = study, benchmarks, at_once
        self.out, self._whole, self._record = None if out is None else Path(out), whole, record
        if self.out is not None:
            check_writable(self.out)
        self._store = RecordStore(self.out and self.out / "runs")
        self.samples = {name: benchmarks(name, study.first_seed) for name in study.datasets}
        self.specs = study.specs(self.samples)
        self.counts: dict[tuple[str, str], int] = {}  # of domains, by dataset and arm
        self._lenders: dict[tuple[str, int], Shared] = {}
        self._check()
        units = defaultdict(list)
        for spec in self.specs:
            units[spec.dataset, spec.seed].append(spec)
        first, stride = number - 1 + parts * jax.process_index(), parts * jax.process_count()
        self.units: list[Unit] = list(units.values())[first::stride]

    def missing(self, units: Sequence[Unit] | None = None) -> list[RunSpec]:
        finished = self._store.finished()
        specs = (spec for unit in (self.units if units is None else units) for spec in unit)
        return [spec for spec in specs if spec.identity not in finished]

    def records(self) -> list[RunRecord]:
        """The finished runs of this study, and none made with other settings."""
        finished = self._store.finished()
        return [finished[spec.identity] for spec in self.specs if spec.identity in finished]

    def run(self, progress: Progress = silent) -> list[RunRecord]:
        """Does what is missing, and gives `records`."""
        total, done = len(self.missing()), 0
        # A few seeds fill an accelerator. More would put off the first record, and leave none
        # for a second sweep. A CPU only needs a run of each learner for every core.
        least = UNITS_ON_AN_ACCELERATOR
        if jax.default_backend() == "cpu":
            runs = Counter(spec.learner.name for unit in self.units[:1] for spec in unit)
            least = -(-small_runs_at_once() // min(runs.values(), default=1))
        for units in self._claims(self.at_once or max(jax.local_device_count(), least)):
            progress("runs", done, total)
            for _ in self._run_units(units, progress):
                done += 1
                progress("runs", done, total)
        if jax.process_count() > 1:
            multihost_utils.sync_global_devices("sweep")
        records = self.records()
        if records and all(record.failure for record in records):
            raise DomiError(f"all {len(records)} runs diverged; the first: {records[0].failure}")
        return records

    def _check(self) -> None:
        """Refuses now what would otherwise fail only after a featurizer has trained."""
        firsts = [spec for spec in self.specs if spec.seed == self.study.first_seed]
        for dataset, splits in self.samples.items():
            kinds = {(s.learner.name, s.arm.name): s for s in firsts if s.dataset == dataset}
            specs = list(kinds.values())
            shared = Shared(splits, self._whole, specs[0].protocol, specs[0].seed, (), silent)
            check_classes(splits.train, np.arange(len(splits.train)))
            for role, part in {"validation": splits.validation, "test": splits.test}.items():
                if part is not None:
                    check_held_out(role, part, splits.train)
            with_pretrained_weights(specs[0].protocol.train, specs[0].protocol.pretrained)
            jobs = {spec: shared.job(spec) for spec in specs}
            compared = (s for s in specs if s.arm.rival and s.arm.role == "sampler")
            if (causes := [_why_no_choice(jobs[spec]) for spec in compared]) and all(causes):
                raise DomiError(f"there is nothing to compare, as {causes[0]}")
            for spec in specs:
                self.counts[dataset, spec.arm.name] = shared.count(spec)
                spec.learner.check(spec.train, splits.train)
                if spec.train.model is not None:  # a user's module may not fit the inputs
                    _ = spec.train.network(splits.train.x.shape[1:], Layout.many_runs(1)).width

    def _claims(self, width: int) -> Iterator[list[Unit]]:
        """Up to `width` units that no other sweep holds; in the end it waits for theirs."""
        missing = set(self.missing())
        waiting = [unit for unit in self.units if missing.intersection(unit)]
        while waiting:
            with ExitStack() as held:
                claimed: list[Unit] = []
                for unit in waiting:
                    name = digest([*unit[0].identity.group, unit[0].seed])
                    if len(claimed) < width and (
                        self.out is None or try_lock(self.out, name, held)
                    ):
                        claimed.append(unit)
                waiting = [unit for unit in waiting if unit not in claimed]
                if claimed:
                    yield claimed
                else:
                    time.sleep(SECONDS_BETWEEN_TRIES)
                    waiting = [unit for unit in waiting if self.missing([unit])]

    def _shared(self, spec: RunSpec, splits: Splits, progress: Progress) -> Shared:
        beside = (
            record
            for record in self._store.finished().values()
            if record.seed == spec.seed and record.identity[:2] == spec.identity[:2]
        )
        lender = self._lender(spec, progress)
        # With other domains, its featurizer might have learnt from this seed's test domains.
        if lender is not None and lender.splits.train.domain_names != splits.train.domain_names:
            lender = None
        return Shared(splits, self._whole, spec.protocol, spec.seed, beside, progress, lender)

    def _lender(self, spec: RunSpec, progress: Progress) -> Shared | None:
        if self.study.seeds_per_featurizer == 1:
            return None
        key = spec.dataset, spec.seed - spec.seed % self.study.seeds_per_featurizer
        if key not in self._lenders:
            splits = self.benchmarks(*key)
            self._lenders[key] = Shared(splits, self._whole, spec.protocol, key[1], (), progress)
        return self._lenders[key]

    def _run_units(self, units: list[Unit], progress: Progress) -> Iterator[RunSpec]:
        by_learner = defaultdict(list)
        shared: dict[tuple[str, int], Shared] = {}
        for spec in self.missing(units):
            key = spec.dataset, spec.seed
            if key not in shared:
                shared[key] = self._shared(spec, self.benchmarks(*key), progress)
            by_learner[spec.learner.name].append(Trial(spec, shared[key]))
        clock = time.perf_counter()
        for trials in by_learner.values():
            for trial in run_trials(trials, self.at_once, progress):
                spec, outcome = trial.spec, trial.outcomes["own"]
                if isinstance(outcome, DivergedError):
                    notices.warning("%s: %s", spec.label, outcome)
                elif trial.selection is not None and trial.selection.details.get("features"):
                    self._save_kernel(spec, trial.shared)
                now = time.perf_counter()
                self._store.add(self._record(trial, now - clock))
                clock = now
                yield spec

    def _save_kernel(self, spec: RunSpec, shared: Shared) -> None:
        """Level 1's kernel for the first seed, which the report draws."""
        data, features = shared.training(spec.arm.label_noise)
        wanted = spec.seed == self.study.first_seed and spec.arm.name == "level1"
        if self.out and wanted and len(data.domain_names) <= LARGEST_STORED_KERNEL:
            config = spec.select
            means = features.means(config.distance)
            matrix = kernel_matrix(means, str(config.kernel), config.bandwidth)
            study = {
                key: getattr(spec.identity, key) for key in ("experiment", "dataset", "protocol")
            }
            body = study | {
                "seed": spec.seed,
                "domains": data.domain_names,
                "matrix": np.asarray(matrix, np.float64).round(3).tolist(),
            }
            name = "-".join(study.values()) + ".json"
            write_document(self.out / "kernels" / name, "kernel", 1, body)


def _why_no_choice(job: SelectionTask) -> str | None:
    """If every sampler would train on the same rows."""
    allowance, size = job.pool.allowance, keyword("budget" if job.config.budget else "domains")
    if job.config.has_level2:
        return None
    if allowance.takes_all:
        count = allowance.allowed.sum()
        return f"{size} takes all {count:,} domains that are not held out; ask for fewer domains"
    if not len(allowance.fitting(allowance.included)):
        return f"{size} takes the included domains alone; ask for more"
    return None
