"""From run specs to outcomes: the data, both levels of selection, and training."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from domi_jax.core.batches import (
    keep_rows,
    labelled_part,
    select_all_domains,
)
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DivergedError, DomiError
from domi_jax.core.progress import Progress, silent
from domi_jax.core.records import RunRecord, digest
from domi_jax.core.rows import LazyRows
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.devices.layout import Layout
from domi_jax.learners.adapting.choosing import adapt_if_it_helps, check_can_adapt
from domi_jax.learners.base import Learner, Outcome, TrainRequest
from domi_jax.learners.config import with_pretrained_weights
from domi_jax.learners.cross_validation import Fit
from domi_jax.learners.network.feed import BLOCK_BYTES, row_bytes
from domi_jax.method.domains import Picks
from domi_jax.method.features import FeatureContext
from domi_jax.models.network import Tree
from domi_jax.selection.api import Levels, SelectionTask, select_all
from domi_jax.selection.arguments import domain_positions
from domi_jax.selection.config import SelectConfig
from domi_jax.strategies.features import SharedFeatures
from domi_jax.study.sweep.equal_rows import cut, dealt_out, equalised, spread_like
from domi_jax.study.sweep.replays import Replay
from domi_jax.study.sweep.specs import Protocol, RunSpec


class Shared:
    """What all arms and learners of one dataset and seed have in common.

    `whole` is the data that the options speak of, if the training split is a part of it.
    `lender` is of another seed with the same domains, whose featurizer serves this one too.
    """

    def __init__(
        self,
        splits: Splits,
        whole: DomainData | None,
        protocol: Protocol,
        seed: int,
        finished: Iterable[RunRecord],
        progress: Progress,
        lender: "Shared | None" = None,
    ) -> None:
        self.splits, self.whole, self._protocol, self._seed = splits, whole, protocol, seed
        self._progress, self._lender = progress, lender
        self._drawn = {
            _draw_name(record.settings): record.selection
            for record in finished
            if record.selection["details"].get("features") and record.kind == "study"
        }
        self.selected: dict[tuple[Any, ...], tuple[SelectionTask, Levels | DivergedError]] = {}
        self._replayed: dict[Replay, np.ndarray] = {}
        self._variants: dict[float, tuple[DomainData, SharedFeatures]] = {}

    @cached_property
    def held_out(self) -> tuple[DomainData | None, DomainData | None]:
        return _read_once(self.splits.validation), _read_once(self.splits.test)

    @cached_property
    def pretrained(self) -> Tree | None:
        return with_pretrained_weights(self._protocol.train, self._protocol.pretrained)[1]

    def training(self, label_noise: float) -> tuple[DomainData, SharedFeatures]:
        if label_noise not in self._variants:
            data = with_label_noise(self.splits.train, label_noise, self._seed)
            config, layout = self._within(self._protocol.select), Layout.many_runs(1)
            lent = None if self._lender is None else self._lender.training(label_noise)[1]
            setting = FeatureContext(data, config, self._seed, layout, self._progress)
            features = SharedFeatures(setting, lent)
            self._variants[label_noise] = data, features
        return self._variants[label_noise]

    def job(self, spec: RunSpec) -> SelectionTask:
        data, features = self.training(spec.arm.label_noise)
        config, seed = self._within(spec.select), spec.run_seed
        if spec.arm.targeted:
            config = replace(config, **{**spec.arm.options, "target": self.splits.target})
        lists, details = self._given_domains(spec, config, data)
        if lists is None:
            return SelectionTask(data, config, seed, features)
        return SelectionTask(data, config, seed, features, Picks(lists.tolist(), details))

    def replayed(self, replay: Replay, k: int) -> np.ndarray:
        """A campaign's rows, which are the same for every learner."""
        if replay not in self._replayed:
            rounds = replay.rounds(self.splits.train, k, self._seed)
            self._replayed[replay] = np.concatenate(list(rounds))
        return self._replayed[replay]

    def count(self, spec: RunSpec) -> int:
        return self._within(spec.select).allowance(self.splits.train).size

    def _within(self, config: SelectConfig) -> SelectConfig:
        if self.whole is None or self.splits.rows is None:
            return config
        return config.restricted_to(self.whole, self.splits.train, self.splits.rows)

    def _given_domains(
        self, spec: RunSpec, config: SelectConfig, data: DomainData
    ) -> tuple[np.ndarray | None, dict[str, Any]]:
        """Those of a control, or of a finished arm that differs from `spec` only after level 1.

        Another processor rounds invDANN differently, so a new draw could unpair the two arms.
        """
        if spec.arm.fixed in ("even", "largest", "all"):
            sizes = data.domain_sizes if self.splits.sizes is None else self.splits.sizes
            return _fixed_domains(spec.arm.fixed, config, data, sizes, self._seed)[None], {}
        drawn = self._drawn.get(_draw_name(spec.settings)) if self._drawn else None
        if drawn is None or config.schedule is not None:
            return None, {}
        lists = np.array([domain_positions(data, "a record", names) for names in drawn["lists"]])
        return lists, {key: value for key, value in drawn["details"].items() if key != "level2"}


def _fixed_domains(
    rule: str, config: SelectConfig, data: DomainData, sizes: np.ndarray, seed: int
) -> np.ndarray:
    included, excluded = config.included_and_excluded(data)
    allowed = np.setdiff1d(np.arange(len(sizes)), excluded)
    if rule == "all":
        return allowed
    if rule == "even":
        return allowed[
            np.linspace(0, len(allowed) - 1, config.allowance(data).size).round().astype(int)
        ]
    others = generator(seed, "equal sizes").permutation(np.setdiff1d(allowed, included))
    return np.array(config.allowance(data).take(others[np.argsort(-sizes[others], kind="stable")]))


def _draw_name(settings: dict[str, Any]) -> str:
    """The same for the settings of runs that differ only in level 2."""
    select = settings["select"] | dict.fromkeys(("batches", "examples", "batch_sampler"))
    return digest(settings | {"select": select, "arm": settings["arm"]["label_noise"]})


def with_label_noise(data: DomainData, share: float, seed: int) -> DomainData:
    """`share` of the rows get another class, at random."""
    if share == 0:
        return data
    random, classes = generator(seed, "label noise"), len(data.class_names)
    if not classes:
        raise DomiError("+noise swaps classes, and regression has none")
    shift = random.integers(1, classes, len(data)) * (random.random(len(data)) < share)
    return data.relabelled(
        np.array(data.class_names)[(data.class_ids + shift) % classes], data.domain
    )


@dataclass
class Trial:
    """One arm's work for one seed, and its outcome.

    Attributes:
        parts: what it trains on. "own" is the arm as chosen; "arm" and "baseline" are the arm and
            its rival at equal rows, where that takes rows from them.
        equal_rows: how many rows those two have.
    """

    spec: RunSpec
    shared: Shared
    selection: Selection | None = None
    parts: dict[str, tuple[DomainData, Selection]] = field(default_factory=dict)
    equal_rows: int | None = None
    outcomes: dict[str, Outcome | DivergedError] = field(default_factory=dict)


def run_trials(trials: Sequence[Trial], at_once: int | None, progress: Progress) -> Iterator[Trial]:
    """Each of one learner's trials, as it ends. Runs that share a shape train as one."""
    trainings, owners = [], []
    asked = [(trial.shared, trial.spec) for trial in trials]
    for trial, (job, levels) in zip(trials, _selections(asked, at_once, progress), strict=True):
        if isinstance(levels, DivergedError):
            trial.outcomes["own"] = levels
            yield trial
            continue
        _plan_parts(trial, job, levels)
        if trial.spec.train.adapt:
            trial.parts = {name: _in_own_domains(job, *part) for name, part in trial.parts.items()}
        trainings += [_training(trial, levels.domains, *part) for part in trial.parts.values()]
        owners += [(trial, name) for name in trial.parts]
    for number, outcome in trials[0].spec.learner.fit_all(trainings, at_once, progress):
        trial, name = owners[number]
        trial.outcomes[name] = _adapted(trial.spec.learner, trainings[number], outcome)
        if len(trial.outcomes) == len(trial.parts):
            yield trial
            trial.outcomes.clear()  # or every run's weights would stay in memory


def _selections(
    asked: Sequence[tuple[Shared, RunSpec]], at_once: int | None = None, progress: Progress = silent
) -> list[tuple[SelectionTask, Levels | DivergedError]]:
    """Runs that differ only in how they train share one."""
    keys = [(shared, (spec.arm.name, spec.run_seed, spec.select.lists)) for shared, spec in asked]
    specs = {key: spec for key, (_, spec) in zip(keys, asked, strict=True)}
    jobs = {(s, key): s.job(spec) for (s, key), spec in specs.items() if key not in s.selected}
    found = select_all(list(jobs.values()), at_once, progress)
    for ((shared, key), job), levels in zip(jobs.items(), found, strict=True):
        shared.selected[key] = job, levels
    return [shared.selected[key] for shared, key in keys]


def _adapted(
    learner: Learner, training: TrainRequest, outcome: Outcome | DivergedError
) -> Outcome | DivergedError:
    """If that is asked for. Only the arm's own labels choose the form."""
    if not training.config.adapt or isinstance(outcome, DivergedError):
        return outcome
    data, selection = training.data, training.selection
    check_can_adapt(data)
    own = np.isin(np.arange(len(data)), selection.indices)
    try:
        return adapt_if_it_helps(Fit.of(learner, training, outcome, own)).outcome
    except DivergedError as error:
        return error


def _plan_parts(trial: Trial, job: SelectionTask, levels: Levels) -> None:
    spec, data = trial.spec, job.data
    kept = labelled_part(levels.kept, data)
    if spec.arm.keeps == "rows":
        share = spec.arm.share(spec.protocol.select)
        kept = cut(data, kept, max(1, round(share * len(kept.indices))), job.seed)
    trial.selection, trial.parts["own"] = kept, (data, kept)
    if spec.arm.replay is not None:
        rows = trial.shared.replayed(spec.arm.replay, len(kept.domains))
        trial.parts["own"] = dealt_out(data, rows, kept, job.seed)
        trial.selection = replace(trial.parts["own"][1], lists=[])
    if spec.arm.rival is None:
        return
    ((_, theirs),) = _selections([(trial.shared, replace(spec, arm=spec.arm.rival))])
    assert isinstance(theirs, Levels)  # a random draw trains nothing that could diverge
    rival = labelled_part(theirs.kept, data)
    if spec.arm.fixed == "spread":
        trial.parts["own"] = spread_like(
            data, rival, job.config.included_and_excluded(data)[1], job.seed
        )
        trial.selection = replace(trial.parts["own"][1], lists=[])
        trial.equal_rows = len(rival.indices)
        return
    by_domain = spec.learner.weighs_domains and not job.config.has_level2
    equal = equalised(data, (kept, rival), by_domain, job.seed)
    trial.equal_rows = len(equal[0].indices)
    for name, before, after in zip(("arm", "baseline"), (kept, rival), equal, strict=True):
        if after is not before:
            trial.parts[name] = data, after


def _in_own_domains(
    job: SelectionTask, data: DomainData, kept: Selection
) -> tuple[DomainData, Selection]:
    """Rows that were dealt into made-up domains go back to theirs, which adapting needs."""
    if data is job.data:
        return data, kept
    everything = select_all_domains(job.data, kept.batch_rows.shape[1], job.seed)
    return job.data, keep_rows(everything, np.isin(np.arange(len(data)), kept.indices))


def _training(trial: Trial, domains: Selection, data: DomainData, kept: Selection) -> TrainRequest:
    spec, shared = trial.spec, trial.shared
    config = spec.learner.with_steps_of(spec.train, domains) if spec.arm.equal_steps else spec.train
    tuning = spec.hyperparameters, shared.pretrained
    return spec.completed(
        TrainRequest(data, kept, config, spec.run_seed, *shared.held_out, *tuning)
    )


def _read_once(data: DomainData | None) -> DomainData | None:
    """Small lazy data in memory, so that each run need not rotate or decode it again."""
    if (
        data is None
        or not isinstance(data.x, LazyRows)
        or len(data) * row_bytes(data.x) > BLOCK_BYTES
    ):
        return data
    return DomainData(data.x[:], data.y, data.domain, data.task)
