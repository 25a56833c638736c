"""A study, and the runs that it consists of."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from domi_jax.core.data import Splits
from domi_jax.core.errors import DomiError, check_count, check_positive
from domi_jax.core.files import Json, user_path
from domi_jax.core.fingerprints import describe_value, fingerprint
from domi_jax.core.records import Identity, digest
from domi_jax.core.seeds import derive
from domi_jax.learners import Learner, LearnerLike, find_learner
from domi_jax.learners.base import PaddedSizes
from domi_jax.learners.config import Hyperparameters, TrainConfig, Tuning
from domi_jax.selection.config import SelectConfig
from domi_jax.study.sweep.arms import Arm, ArmLike, find_arm

_Named = TypeVar("_Named", Arm, Learner)


@dataclass(frozen=True)
class Protocol:
    """The settings that all runs of a study share.

    Attributes:
        epoch_share: of each backbone's schedule in the paper, unless `train.epochs` is set. With
            None, a network trains until its validation rows say that it is done.
        sizes: images per domain for training, validation and test; None takes the default.
        development: train on 25°–65° and test on 15° and 75°, away from the real test set.
    """

    select: SelectConfig
    train: TrainConfig
    epoch_share: float | None = 1.0
    sizes: tuple[int | None, int | None, int | None] = (None, None, None)
    development: bool = False
    pretrained: str | None = None
    image_size: int | None = None
    hyperparameters: Hyperparameters = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.epoch_share is not None:
            check_positive("epoch_share", self.epoch_share)

    @cached_property
    def description(self) -> dict[str, Json]:
        """Run identities hash it, so its keys must not be renamed."""
        description: dict[str, Json] = {
            "epoch_share": self.epoch_share,
            "development": self.development,
            "image_size": self.image_size,
            "select": self.select.describe(),
            "train": self.train.describe(),
            "sizes": list(self.sizes),
            "pretrained": self.pretrained,
            "hyperparameters": _described(self.hyperparameters),
        }
        if self.pretrained is not None:  # runs that began with a random head are other runs
            description["head"] = "linear"
        names = (name for name in (self.pretrained, self.select.features) if isinstance(name, str))
        if files := [user_path(name) for name in names if user_path(name).is_file()]:
            description["files"] = fingerprint([file.read_bytes() for file in files])
        return description


def _described(hyperparameters: Mapping[str, object]) -> dict[str, Json]:
    return {name: describe_value(value) for name, value in hyperparameters.items()}


@dataclass(frozen=True)
class Study:
    """Every dataset × learner × arm × seed, under one protocol.

    Attributes:
        experiment: names the table. Studies with the same name and protocol share their runs.
        backbones, arms: names, or the user's own learners and sampler functions.
        source: "sample", "tfds" or a folder.
        most_seeds: by learner, a limit on the seeds of one that is slow.
        seeds_per_featurizer: so many seeds in a row share one invDANN, and make their own draws.
        by_dataset: selection options that one dataset has for itself.
        deltas: by dataset, level 2's δ in place of the protocol's. It is set on the arms that keep
            a share, so that the runs of all other arms serve every δ.
        metrics: of the datasets that have their own, unless the protocol names one.
        kind: of its records: "study", "comparison" or "search".
        introductory: its report ends with a few words for a newcomer.
    """

    experiment: str
    protocol: Protocol
    datasets: tuple[str, ...]
    backbones: tuple[LearnerLike, ...]
    arms: tuple[ArmLike, ...]
    seeds: int
    source: str = "tfds"
    first_seed: int = 0
    most_seeds: Mapping[str, int] = field(default_factory=dict)
    by_dataset: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    deltas: Mapping[str, float] = field(default_factory=dict)
    metrics: Mapping[str, str] = field(default_factory=dict)
    kind: str = "study"
    seeds_per_featurizer: int = 1
    introductory: bool = False

    def __post_init__(self) -> None:
        check_count("seeds", self.seeds)
        check_count("seed", self.first_seed, low=0)
        for arm in self.resolved_arms:
            if not arm.targeted:
                arm.select_config(self.protocol.select)
        train = self.protocol.train
        accepted = {learner: learner.hyperparameter_names(train) for learner in self.learners}
        known = {name for names in accepted.values() for name in names}
        for name, value in self.protocol.hyperparameters.items():
            if name not in known:
                choices = f"choose from {', '.join(sorted(known))}" if known else "there are none"
                raise DomiError(f"unknown hyperparameter {name!r}; {choices}")
            for learner in self.learners:
                if name in accepted[learner]:
                    learner.check_hyperparameter(name, value)

    @cached_property
    def resolved_arms(self) -> list[Arm]:
        return _one_per_name(map(find_arm, self.arms), Arm.describe)

    @cached_property
    def learners(self) -> list[Learner]:
        learners = (find_learner(backbone, "backbones") for backbone in self.backbones)
        return _one_per_name(learners, lambda learner: learner.code)

    def select_configs(self) -> list[SelectConfig]:
        """The selection options of each learner with each arm that a sampler chooses for."""
        return [
            RunSpec(
                self, self.protocol, dataset="", source="", learner=learner, arm=arm, seed=0
            ).select
            for learner in self.learners
            for arm in self.resolved_arms
            if arm.role == "sampler"
        ]

    def specs(self, first_splits: Mapping[str, Splits]) -> list["RunSpec"]:
        """`first_splits` has each dataset's splits for the first seed."""
        first_specs = []
        for dataset, splits in first_splits.items():
            select = replace(self.protocol.select, **self.by_dataset.get(dataset, {}))
            metric = self.protocol.train.metric or self.metrics.get(dataset)
            train = replace(self.protocol.train, metric=metric)
            train = train.suited_to(splits.train, select.batch_size)
            protocol = replace(self.protocol, select=select.suited_to(splits.train), train=train)
            arms = [arm.with_delta(self.deltas.get(dataset)) for arm in self.resolved_arms]
            first_specs += [
                RunSpec(self, protocol, dataset, splits.source, learner, arm, self.first_seed)
                for learner in self.learners
                for arm in arms
            ]
        return [
            first.with_seed(self.first_seed + offset)
            for offset in range(self.seeds)
            for first in first_specs
            if offset < self.most_seeds.get(first.learner.name, math.inf)
        ]


def _one_per_name(parts: Iterable[_Named], describe: Callable[[_Named], object]) -> list[_Named]:
    """Drops repeats, and refuses two of one name that `describe` tells apart."""
    by_name: dict[str, _Named] = {}
    for part in parts:
        if describe(by_name.setdefault(part.name, part)) != describe(part):
            raise DomiError(f"two different parts are named {part.name!r}; rename one")
    return list(by_name.values())


@dataclass(frozen=True, eq=False)
class RunSpec:
    """One run of a study. Its `protocol` is the study's, suited to the dataset."""

    study: Study
    protocol: Protocol
    dataset: str
    source: str
    learner: Learner
    arm: Arm
    seed: int
    padded_sizes: PaddedSizes = field(default=PaddedSizes(), kw_only=True)

    @property
    def label(self) -> str:
        return f"{self.dataset}  {self.learner.name}  {self.arm.name}  seed {self.seed}"

    @property
    def run_seed(self) -> int:
        """Shared by the arms of a seed. Each backbone has its own, so that they can be pooled."""
        return derive(self.seed, self.learner.name)

    @property
    def selection_key(self) -> tuple[str, int, int]:
        """Equal for those runs of one dataset and seed that make the same selection."""
        return self.arm.name, self.run_seed, self.select.lists

    def with_seed(self, seed: int) -> "RunSpec":
        """The same run for another seed. It reuses the settings, whose fingerprints take time."""
        other = replace(self, seed=seed)
        vars(other).update(settings=self.settings | {"seed": seed}, select=self.select)
        return other

    @cached_property
    def select(self) -> SelectConfig:
        """With as many lists as the learner needs. A targeted arm gets its sampler later."""
        arm = replace(self.arm, options={}) if self.arm.targeted else self.arm
        config = arm.select_config(self.protocol.select)
        if self.learner.lists == 1 or config.schedule is not None or config.lists > 1:
            return config
        return replace(config, lists=self.learner.lists, scope="domain")

    @cached_property
    def train(self) -> TrainConfig:
        config = self.learner.applicable_options(self.protocol.train, Tuning())[0]
        share = self.protocol.epoch_share
        return config if share is None else self.learner.shortened(config, share)

    @property
    def hyperparameters(self) -> Hyperparameters:
        defaults = self.learner.hyperparameters(self.train, self.protocol.pretrained is not None)
        accepted = self.learner.hyperparameter_names(self.train)
        given = self.protocol.hyperparameters
        return defaults | {name: value for name, value in given.items() if name in accepted}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that decides the outcome. The record stores it, and the identity hashes it."""
        code = self.learner.code
        return self.protocol.description | {
            "dataset": self.dataset,
            "source": self.source,
            "backbone": self.learner.name,
            "seed": self.seed,
            "arm": self.arm.describe(),
            "select": self.select.describe(),
            "train": self.train.describe(),
            "hyperparameters": _described(self.hyperparameters),
            **({} if code is None else {"code": code}),
        }

    @cached_property
    def identity(self) -> Identity:
        return Identity(
            experiment=self.study.experiment,
            dataset=self.dataset,
            source=self.source,
            model=self.train.model_name,
            protocol=digest(self.protocol.description),
            metric=str(self.train.metric),
            backbone=self.learner.name,
            arm=self.arm.name,
            seed=self.seed,
            settings=digest(self.settings),
        )
