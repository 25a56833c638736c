"""The sweep: runs what a folder lacks, and writes each record as its run ends."""

import math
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
from domi_jax.core.files import PathLike, check_writable, user_path, write_document
from domi_jax.core.locks import try_lock
from domi_jax.core.options import option, parse_shard
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.records import RecordStore, RunRecord, digest
from domi_jax.data.benchmarks.rotated import planted_marks
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import with_pretrained_weights
from domi_jax.learners.network.groups import small_runs_at_once
from domi_jax.learners.targets import check_classes, check_held_out
from domi_jax.report import StudyReport, write_study_report
from domi_jax.report.study.plots import KERNEL_VERSION
from domi_jax.report.study.verdicts import explain_first_run
from domi_jax.sampling import kernel_matrix
from domi_jax.selection.api import SelectionTask
from domi_jax.study.sweep.records import study_record
from domi_jax.study.sweep.seed_context import SeedContext
from domi_jax.study.sweep.specs import RunSpec, Study
from domi_jax.study.sweep.trials import AS_CHOSEN, Trial, run_trials

Benchmarks = Callable[[str, int], Splits]
"""Gives the splits of a dataset for a seed."""

SeedRuns = list[RunSpec]
"""The runs of one dataset and seed. They share data and features, so one sweep does them all."""

LARGEST_STORED_KERNEL = 100  # domains
SEEDS_ON_AN_ACCELERATOR = 4
SECONDS_BETWEEN_CLAIMS = 0.5


@dataclass(frozen=True)
class SweepOptions:
    seeds: int | None = option(None, "how many seeds", int, "N")
    seed: int = option(0, "the first seed", int, "N")
    shard: tuple[int, int] | None = option(
        None, "do the I-th of N parts, counted from 1", parse_shard, "I/N"
    )
    at_once: int | None = option(None, "runs trained as one; by default what fits", int, "N")


class Sweep:
    """The runs of a study. Any number of sweeps can share `out`; without it, no file is written.

    Args:
        shard: (2, 8) takes the second eighth of the work. The processes of one job divide it.
        at_once: limits the runs that are trained as one; by default, memory does.
        user_data: the user's data, if the training splits are cut from it.
        make_record: scores a finished trial.

    Attributes:
        first_splits: by dataset, the splits of the first seed.
        specs: all runs of the study.
        assigned: those of this shard and process.
        domain_counts: by dataset and arm, how many domains are chosen.
    """

    def __init__(
        self,
        study: Study,
        benchmarks: Benchmarks,
        out: PathLike | None,
        shard: tuple[int, int] | None = None,
        at_once: int | None = None,
        user_data: DomainData | None = None,
        make_record: Callable[[Trial], RunRecord] = study_record,
    ) -> None:
        shard_number, shards = shard or (1, 1)
        check_count("the shard's number", shard_number, high=shards)
        if at_once is not None:
            check_count("at_once", at_once)
        self.study, self.benchmarks, self.at_once = study, benchmarks, at_once
        self.out = None if out is None else user_path(out)
        if self.out is not None:
            check_writable(self.out)
        self._user_data, self._make_record = user_data, make_record
        self._store = RecordStore(self.out and self.out / "runs")
        self._featurizer_contexts: dict[tuple[str, int], SeedContext] = {}
        self.first_splits = {name: benchmarks(name, study.first_seed) for name in study.datasets}
        self.specs = study.specs(self.first_splits)
        self.domain_counts: dict[tuple[str, str], int] = {}
        for dataset in self.first_splits:
            self._check_dataset(dataset)
        by_seed = defaultdict(list)
        for spec in self.specs:
            by_seed[spec.dataset, spec.seed].append(spec)
        start = shard_number - 1 + shards * jax.process_index()
        stride = shards * jax.process_count()
        self.assigned: list[SeedRuns] = list(by_seed.values())[start::stride]

    @property
    def report_folder(self) -> Path | None:
        """Where this process writes the report. Of a job's processes, only the first does."""
        return self.out if jax.process_index() == 0 else None

    def missing(self, among: Sequence[SeedRuns] | None = None) -> list[RunSpec]:
        """The runs that have no record yet, by default of all that are assigned."""
        finished = self._store.finished()
        specs = (spec for runs in (self.assigned if among is None else among) for spec in runs)
        return [spec for spec in specs if spec.identity not in finished]

    def records(self) -> list[RunRecord]:
        """The finished runs of this study, and none made with other settings."""
        finished = self._store.finished()
        return [finished[spec.identity] for spec in self.specs if spec.identity in finished]

    def run(self, progress: Progress = silent) -> list[RunRecord]:
        """Does what is missing, and gives `records`."""
        total, done = len(self.missing()), 0
        for claimed in self._claims(self.at_once or self._seeds_at_once()):
            progress("runs", done, total)
            for _ in self._run_missing(claimed, progress):
                done += 1
                progress("runs", done, total)
        if jax.process_count() > 1:
            multihost_utils.sync_global_devices("sweep")
        records = self.records()
        if records and all(record.failure for record in records):
            raise DomiError(f"all {len(records)} runs diverged; the first: {records[0].failure}")
        return records

    def run_and_report(self, progress: Progress = silent) -> StudyReport:
        """Does what is missing, and writes the report of the folder."""
        records, notes = self.run(progress), []
        if records and (folder := self.report_folder) is not None:
            names = ", ".join(path.name for path in write_study_report(folder))
            notes.append(f"{len(records):,} of {len(self.specs):,} runs; in {folder}: {names}")
        if records and self.study.introductory:
            notes.append(explain_first_run(records))
        return StudyReport(records, note="\n\n".join(notes))

    def _check_dataset(self, dataset: str) -> None:
        """Refuses now what would otherwise fail only after a featurizer has trained."""
        splits, data = self.first_splits[dataset], self.first_splits[dataset].train
        by_learner_and_arm = {
            (spec.learner.name, spec.arm.name): spec
            for spec in self.specs
            if (spec.dataset, spec.seed) == (dataset, self.study.first_seed)
        }
        specs = list(by_learner_and_arm.values())
        check_classes(data, np.arange(len(data)))
        for role, held_out in {"validation": splits.validation, "test": splits.test}.items():
            if held_out is not None:
                check_held_out(role, held_out, data)
        with_pretrained_weights(specs[0].protocol.train, specs[0].protocol.pretrained)
        context = SeedContext(specs[0], splits, self._user_data)
        tasks = {spec: context.selection_task(spec) for spec in specs}
        compared = (spec for spec in specs if spec.arm.rival and spec.arm.role == "sampler")
        if (causes := [_why_no_choice(tasks[spec]) for spec in compared]) and all(causes):
            raise DomiError(f"there is nothing to compare, as {causes[0]}")
        for spec in specs:
            self.domain_counts[dataset, spec.arm.name] = context.domain_count(spec)
            spec.learner.check(spec.train, data)
            if spec.arm.spurious:
                planted_marks(data)
            if spec.train.model is not None:  # a user's module may not fit the inputs
                _ = spec.train.network(data.x.shape[1:], Layout.many_runs(1)).width

    def _seeds_at_once(self) -> int:
        """Just enough to fill the devices.

        More would put off the first record, and leave no work for a second sweep. A CPU is full
        once each learner has a run for every core.
        """
        seeds = SEEDS_ON_AN_ACCELERATOR
        if jax.default_backend() == "cpu":
            by_learner = Counter(spec.learner.name for runs in self.assigned[:1] for spec in runs)
            seeds = math.ceil(small_runs_at_once() / min(by_learner.values(), default=1))
        return max(jax.local_device_count(), seeds)

    def _claims(self, most: int) -> Iterator[list[SeedRuns]]:
        """Locks and yields up to `most` seeds at a time. In the end it waits for other sweeps'."""
        missing = set(self.missing())
        waiting = [runs for runs in self.assigned if missing.intersection(runs)]
        while waiting:
            with ExitStack() as locks:
                claimed: list[SeedRuns] = []
                for runs in waiting:
                    name = digest([*runs[0].identity.group, runs[0].seed])
                    if len(claimed) < most and (not self.out or try_lock(self.out, name, locks)):
                        claimed.append(runs)
                waiting = [runs for runs in waiting if runs not in claimed]
                if claimed:
                    yield claimed
                else:
                    time.sleep(SECONDS_BETWEEN_CLAIMS)
                    waiting = [runs for runs in waiting if self.missing([runs])]

    def _run_missing(self, claimed: list[SeedRuns], progress: Progress) -> Iterator[RunSpec]:
        """Yields each run once its record is stored."""
        trials_by_learner = defaultdict(list)
        for runs in claimed:
            if specs := self.missing([runs]):
                context = self._context(specs[0], progress)
                for spec in specs:
                    trials_by_learner[spec.learner.name].append(Trial(spec, context))
        started = time.perf_counter()
        for trials in trials_by_learner.values():
            for trial in run_trials(trials, self.at_once, progress):
                if isinstance(outcome := trial.outcomes[AS_CHOSEN], DivergedError):
                    notices.warning("%s: %s", trial.spec.label, outcome)
                elif trial.selection is not None and trial.selection.details.get("features"):
                    self._save_kernel(trial)
                ended = time.perf_counter()
                trial.seconds, started = ended - started, ended
                self._store.add(self._make_record(trial))
                yield trial.spec

    def _context(self, spec: RunSpec, progress: Progress) -> SeedContext:
        splits = self.benchmarks(spec.dataset, spec.seed)
        finished = (
            record
            for record in self._store.finished().values()
            if (record.experiment, record.dataset) == (self.study.experiment, spec.dataset)
            and record.seed == spec.seed
        )
        source = self._featurizer_context(spec, progress)
        # With other domains, its featurizer might have learnt from this seed's test domains.
        if source and source.splits.train.domain_names != splits.train.domain_names:
            source = None
        return SeedContext(spec, splits, self._user_data, progress, finished, source)

    def _featurizer_context(self, spec: RunSpec, progress: Progress) -> SeedContext | None:
        """Where several seeds share a featurizer, the context of the first of them."""
        if self.study.seeds_per_featurizer == 1:
            return None
        dataset, seed = spec.dataset, spec.seed - spec.seed % self.study.seeds_per_featurizer
        if (dataset, seed) not in self._featurizer_contexts:
            splits = self.benchmarks(dataset, seed)
            context = SeedContext(spec.with_seed(seed), splits, self._user_data, progress)
            self._featurizer_contexts[dataset, seed] = context
        return self._featurizer_contexts[dataset, seed]

    def _save_kernel(self, trial: Trial) -> None:
        """Stores level 1's kernel for the first seed, which the report draws."""
        spec, config = trial.spec, trial.spec.select
        domains = trial.context.splits.train.domain_names
        is_wanted = spec.seed == self.study.first_seed and spec.arm.name == "level1"
        if not (self.out and is_wanted and len(domains) <= LARGEST_STORED_KERNEL):
            return
        means = trial.context.features(spec.arm.label_noise).means(config.distance)
        matrix = np.asarray(kernel_matrix(means, str(config.kernel), config.bandwidth), np.float64)
        names = {key: getattr(spec.identity, key) for key in ("experiment", "dataset", "protocol")}
        body = names | {"seed": spec.seed, "domains": domains, "matrix": matrix.round(3).tolist()}
        path = self.out / "kernels" / f"{'-'.join(names.values())}.json"
        write_document(path, "kernel", KERNEL_VERSION, body)


def _why_no_choice(task: SelectionTask) -> str | None:
    """The cause, if every sampler would train on the same rows."""
    allowance, size = task.pool.allowance, keyword("budget" if task.config.budget else "domains")
    if task.config.has_level2:
        return None
    if allowance.takes_all:
        count = allowance.allowed.sum()
        return f"{size} takes all {count:,} domains that are not held out; ask for fewer domains"
    if not len(allowance.fitting(allowance.included)):
        return f"{size} takes the included domains alone; ask for more"
    return None
