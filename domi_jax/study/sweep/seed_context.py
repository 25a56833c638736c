"""What the runs of one dataset and seed share: their data, their features and their selections."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DivergedError, DomiError
from domi_jax.core.progress import Progress, silent
from domi_jax.core.records import RunRecord, digest
from domi_jax.core.rows import LazyRows
from domi_jax.core.seeds import generator
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import with_pretrained_weights
from domi_jax.learners.network.feed import BLOCK_BYTES, row_bytes
from domi_jax.method.domains import Picks
from domi_jax.models.network import Tree
from domi_jax.selection.api import SelectedLevels, SelectionTask
from domi_jax.selection.config import SelectConfig, domain_positions
from domi_jax.strategies.features import SharedFeatures
from domi_jax.study.sweep.replays import Replay
from domi_jax.study.sweep.specs import RunSpec


class SeedContext:
    """Computes each shared thing once, for all arms and learners of one dataset and seed.

    Args:
        spec: any run of that dataset and seed.
        user_data: the data that the options refer to, if the training split is only a part of it.
        finished: earlier runs of that dataset and seed, whose domains new arms may need.
        featurizer_from: another seed with the same domains, whose featurizer serves this one too.

    Attributes:
        selections: by `RunSpec.selection_key`, those that have been made.
    """

    def __init__(
        self,
        spec: RunSpec,
        splits: Splits,
        user_data: DomainData | None,
        progress: Progress = silent,
        finished: Iterable[RunRecord] = (),
        featurizer_from: "SeedContext | None" = None,
    ) -> None:
        self.splits, self.user_data = splits, user_data
        self.selections: dict[tuple[str, int, int], SelectedLevels | DivergedError] = {}
        self._protocol, self._seed, self._progress = spec.protocol, spec.seed, progress
        self._featurizer_from = featurizer_from
        self._recorded_selections = {
            _level1_key(record): record.selection
            for record in finished
            if record.selection["details"].get("features") and record.kind == "study"
        }
        self._replayed_rows: dict[Replay, np.ndarray] = {}
        self._features_by_noise: dict[float, SharedFeatures] = {}

    @cached_property
    def validation(self) -> DomainData | None:
        return _in_memory_if_small(self.splits.validation)

    @cached_property
    def test(self) -> DomainData | None:
        return _in_memory_if_small(self.splits.test)

    @cached_property
    def pretrained(self) -> Tree | None:
        return with_pretrained_weights(self._protocol.train, self._protocol.pretrained)[1]

    def features(self, label_noise: float) -> SharedFeatures:
        """Of the training data, with that share of wrong labels. They hold that data."""
        if label_noise not in self._features_by_noise:
            data = with_label_noise(self.splits.train, label_noise, self._seed)
            config, layout = self._for_training_split(self._protocol.select), Layout.many_runs(1)
            reused = self._featurizer_from.features(label_noise) if self._featurizer_from else None
            features = SharedFeatures(data, config, self._seed, layout, self._progress, reused)
            self._features_by_noise[label_noise] = features
        return self._features_by_noise[label_noise]

    def selection_task(self, spec: RunSpec) -> SelectionTask:
        features = self.features(spec.arm.label_noise)
        data, config = features.data, self._for_training_split(spec.select)
        if spec.arm.targeted:
            config = replace(config, **{**spec.arm.options, "target": self.splits.target})
        given_domains = self._given_domains(spec, config, data)
        return SelectionTask(config, spec.run_seed, features, given_domains)

    def replayed_rows(self, replay: Replay, domains: int) -> np.ndarray:
        """The rows that a campaign labels, which are the same for every learner."""
        if replay not in self._replayed_rows:
            rounds = replay.rounds(self.splits.train, domains, self._seed)
            self._replayed_rows[replay] = np.concatenate(list(rounds))
        return self._replayed_rows[replay]

    def domain_count(self, spec: RunSpec) -> int:
        return self._for_training_split(spec.select).allowance(self.splits.train).size

    def _for_training_split(self, config: SelectConfig) -> SelectConfig:
        if self.user_data is None or self.splits.rows is None:
            return config
        return config.restricted_to(self.user_data, self.splits.train, self.splits.rows)

    def _given_domains(self, spec: RunSpec, config: SelectConfig, data: DomainData) -> Picks | None:
        """A control's domains, or those of a finished run that differs from `spec` in level 2 only.

        Another processor rounds invDANN differently, so a new draw could unpair the two runs.
        """
        if spec.arm.fixed in ("even", "largest", "all"):
            return Picks([self._fixed_domains(spec.arm.fixed, config, data).tolist()], {})
        if not self._recorded_selections or config.schedule is not None:
            return None
        if (recorded := self._recorded_selections.get(_level1_key(spec))) is None:
            return None
        lists = [domain_positions(data, "a record", names) for names in recorded["lists"]]
        details = {key: value for key, value in recorded["details"].items() if key != "level2"}
        return Picks(lists, details)

    def _fixed_domains(self, rule: str, config: SelectConfig, data: DomainData) -> np.ndarray:
        sizes = data.domain_sizes if self.splits.sizes is None else self.splits.sizes
        included, excluded = config.included_and_excluded(data)
        allowed = np.setdiff1d(np.arange(len(sizes)), excluded)
        if rule == "all":
            return allowed
        allowance = config.allowance(data)
        if rule == "even":
            return allowed[np.linspace(0, len(allowed) - 1, allowance.size).round().astype(int)]
        shuffled = generator(self._seed, "equal sizes").permutation(np.setdiff1d(allowed, included))
        return np.array(allowance.take(shuffled[np.argsort(-sizes[shuffled], kind="stable")]))


def _level1_key(run: RunSpec | RunRecord) -> str:
    """The same for runs whose settings differ only in level 2."""
    select = run.settings["select"] | dict.fromkeys(("batches", "examples", "batch_sampler"))
    return digest(run.settings | {"select": select, "arm": run.settings["arm"]["label_noise"]})


def with_label_noise(data: DomainData, share: float, seed: int) -> DomainData:
    """`share` of the rows get another class, at random."""
    if share == 0:
        return data
    rng, classes = generator(seed, "label noise"), len(data.class_names)
    if not classes:
        raise DomiError("+noise swaps classes, and regression has none")
    shift = rng.integers(1, classes, len(data)) * (rng.random(len(data)) < share)
    labels = np.array(data.class_names)[(data.class_ids + shift) % classes]
    return data.relabelled(labels, data.domain)


def _in_memory_if_small(data: DomainData | None) -> DomainData | None:
    """Reads small lazy data once, so that each run need not rotate or decode it again."""
    if data is None or not isinstance(data.x, LazyRows):
        return data
    is_small = len(data) * row_bytes(data.x) <= BLOCK_BYTES
    return DomainData(data.x[:], data.y, data.domain, data.task) if is_small else data
