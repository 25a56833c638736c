"""From run specs to outcomes: the data, both levels of selection, and training."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData, LazyRows, Splits
from domi_jax.core.errors import DivergedError
from domi_jax.core.progress import Progress
from domi_jax.core.records import RunRecord, digest
from domi_jax.core.seeds import derive, generator
from domi_jax.core.selection import Selection
from domi_jax.models.network import Tree
from domi_jax.selection.config import domain_positions
from domi_jax.selection.descriptions import DomainFeatures
from domi_jax.selection.level1 import choose_domains
from domi_jax.selection.level2 import erm_run, thin
from domi_jax.study.specs import Protocol, RunSpec
from domi_jax.training.api import starting_point
from domi_jax.training.batching import Plan, selection_of, shuffled_rows
from domi_jax.training.config import Run
from domi_jax.training.devices import Layout
from domi_jax.training.feed import BLOCK_BYTES, row_bytes
from domi_jax.training.groups import fit_all
from domi_jax.training.result import Result

Outcome = tuple[RunSpec, Selection | None, Result | DivergedError]


class Shared:
    """What all arms and backbones of one dataset and seed have in common."""

    def __init__(
        self,
        splits: Splits,
        protocol: Protocol,
        seed: int,
        finished: Iterable[RunRecord],
        progress: Progress,
    ) -> None:
        self._splits, self._protocol, self._seed = splits, protocol, seed
        self._progress = progress
        self._drawn = {
            _draw_name(record.settings): record.selection
            for record in finished
            if record.selection["details"].get("features")
        }
        self._variants: dict[float, tuple[DomainData, DomainFeatures]] = {}

    @cached_property
    def held_out(self) -> tuple[DomainData | None, DomainData | None]:
        return _read_once(self._splits.validation), _read_once(self._splits.test)

    @cached_property
    def pretrained(self) -> Tree | None:
        protocol = self._protocol
        return starting_point(self._splits.train, protocol.train.model, protocol.pretrained)[1]

    def training(self, label_noise: float) -> tuple[DomainData, DomainFeatures]:
        if label_noise not in self._variants:
            data = with_label_noise(self._splits.train, label_noise, self._seed)
            features = DomainFeatures(
                data, self._protocol.select, self._seed, Layout.many_runs(1), self._progress
            )
            self._variants[label_noise] = data, features
        return self._variants[label_noise]

    def drawn_before(self, spec: RunSpec) -> Selection | None:
        """The domains of a finished arm that differs from `spec` only after level 1.

        Another processor rounds invDANN differently, so a new draw could unpair the two arms.
        """
        drawn = self._drawn.get(_draw_name(spec.settings))
        if drawn is None or spec.select.schedule is not None:
            return None
        data = _data(spec, self)
        lists = np.array([domain_positions(data, "a record", names) for names in drawn["lists"]])
        rows = shuffled_rows(data, _own_seed(spec))
        details = {key: value for key, value in drawn["details"].items() if key != "level2"}
        return replace(selection_of(data, lists, rows, spec.select.batch_size), details=details)


def _draw_name(settings: dict[str, Any]) -> str:
    """The same for the settings of runs that differ only in level 2."""
    select = settings["select"] | dict.fromkeys(("batches", "examples", "batch_sampler"))
    return digest(settings | {"select": select, "arm": settings["arm"]["label_noise"]})


def with_label_noise(data: DomainData, share: float, seed: int) -> DomainData:
    """`share` of the rows get another class, at random."""
    if share == 0:
        return data
    random, classes = generator(seed, "label noise"), len(data.class_names)
    shift = random.integers(1, classes, len(data)) * (random.random(len(data)) < share)
    return DomainData(
        data.x, np.array(data.class_names)[(data.class_ids + shift) % classes], data.domain
    )


def run_trials(
    trials: Sequence[tuple[RunSpec, Shared]], at_once: int | None, progress: Progress
) -> Iterator[Outcome]:
    """Runs that share a shape train as one, and so do their level-2 featurizers."""
    ready = []
    for spec, shared in trials:
        try:
            ready.append((spec, shared, _level1(spec, shared)))
        except DivergedError as error:
            yield spec, None, error

    featurizers = {
        position: run
        for position, (spec, shared, chosen) in enumerate(ready)
        if (run := erm_run(_data(spec, shared), chosen, spec.select, _own_seed(spec)))
    }
    runs = {i: _run(*trial, None) for i, trial in enumerate(ready) if i not in featurizers}
    for number, erm in fit_all(list(featurizers.values()), at_once, progress):
        position = list(featurizers)[number]
        if isinstance(erm, DivergedError):
            yield ready[position][0], None, erm
        else:
            runs[position] = _run(*ready[position], erm)

    for number, outcome in fit_all(list(runs.values()), at_once, progress):
        position = list(runs)[number]
        yield ready[position][0], runs[position].selection, outcome


def _own_seed(spec: RunSpec) -> int:
    """Shared by the arms of a seed. Each backbone has its own draws, so that they can be pooled."""
    return derive(spec.seed, spec.backbone.name)


def _data(spec: RunSpec, shared: Shared) -> DomainData:
    return shared.training(spec.arm.label_noise)[0]


def _level1(spec: RunSpec, shared: Shared) -> Selection:
    data, features = shared.training(spec.arm.label_noise)
    seed, total = _own_seed(spec), len(data.domain_names)
    if spec.arm.fixed is None:
        return shared.drawn_before(spec) or choose_domains(data, spec.select, seed, features)
    k = total if spec.arm.fixed == "all" else spec.select.count(data)
    domains = np.linspace(0, total - 1, k).round().astype(int)
    return selection_of(data, domains[None], shuffled_rows(data, seed), spec.select.batch_size)


def _run(spec: RunSpec, shared: Shared, chosen: Selection, erm: Result | None) -> Run:
    data, seed, config = _data(spec, shared), _own_seed(spec), spec.train
    if spec.arm.equal_steps:
        steps = config.steps_per_epoch or spec.backbone.steps_per_epoch
        full = Plan.of(chosen, config.domains_per_step, steps, seed)
        config = replace(config, steps_per_epoch=full.steps)
    kept = thin(data, chosen, spec.select, seed, erm)
    return Run(
        data,
        kept,
        spec.backbone,
        config,
        seed,
        *shared.held_out,
        spec.hyperparameters,
        shared.pretrained,
    )


def _read_once(data: DomainData | None) -> DomainData | None:
    """Small lazy data in memory, so that each run need not rotate or decode it again."""
    if (
        data is None
        or not isinstance(data.x, LazyRows)
        or len(data) * row_bytes(data.x) > BLOCK_BYTES
    ):
        return data
    return DomainData(data.x[:], data.y, data.domain)
