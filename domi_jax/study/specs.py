"""A study, and the runs that it consists of."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from domi_jax.backbones import Backbone
from domi_jax.core.errors import DomiError, check_count, check_positive
from domi_jax.core.records import digest
from domi_jax.selection.config import SelectConfig
from domi_jax.study.arms import Arm, find_arm
from domi_jax.training.config import TrainConfig, find_backbone


@dataclass(frozen=True)
class Protocol:
    """The settings that all runs of a study share.

    Attributes:
        epoch_share: of each backbone's schedule in the paper, unless `train.epochs` is set.
        sizes: images per domain for training, validation and test; None takes the default.
        development: train on 25°–65° and test on 15° and 75°, away from the real test set.
    """

    select: SelectConfig
    train: TrainConfig
    epoch_share: float = 1.0
    sizes: tuple[int | None, int | None, int | None] = (None, None, None)
    development: bool = False
    pretrained: str | None = None
    image_size: int | None = None
    hyperparameters: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_positive("epoch_share", self.epoch_share)

    def describe(self) -> dict[str, Any]:
        return asdict(self) | {"select": self.select.describe()}


@dataclass(frozen=True)
class Study:
    """Every dataset × backbone × arm × seed, under one protocol.

    Attributes:
        experiment: names the table. Studies with the same name and protocol share their runs.
        source: "sample", "tfds" or a folder.
        fish_seeds: FISH takes at most this many of the seeds, as in the paper.
    """

    experiment: str
    protocol: Protocol
    datasets: tuple[str, ...]
    backbones: tuple[str, ...]
    arms: tuple[str, ...]
    seeds: int
    source: str = "tfds"
    first_seed: int = 0
    fish_seeds: int | None = None

    def __post_init__(self) -> None:
        check_count("seeds", self.seeds)
        check_count("seed", self.first_seed, low=0)
        for arm in map(find_arm, self.arms):
            arm.select_config(self.protocol.select)
        known = {name for backbone in self.backbones for name in find_backbone(backbone).settings}
        for name, value in self.protocol.hyperparameters.items():
            if name not in known:
                raise DomiError(
                    f"unknown hyperparameter {name!r}; choose from {', '.join(sorted(known))}"
                )
            check_positive(name, value, or_zero=True)

    def specs(self, sources: Mapping[str, str]) -> list["RunSpec"]:
        """`sources` says in words where each dataset comes from."""
        arms = {arm.name: arm for arm in map(find_arm, self.arms)}
        return [
            RunSpec(self.experiment, self.protocol, dataset, sources[dataset], backbone, arm, seed)
            for offset, seed in enumerate(range(self.first_seed, self.first_seed + self.seeds))
            for dataset in dict.fromkeys(self.datasets)
            for backbone in map(find_backbone, dict.fromkeys(self.backbones))
            if backbone.name != "fish" or offset < (self.fish_seeds or self.seeds)
            for arm in arms.values()
        ]


@dataclass(frozen=True, eq=False)
class RunSpec:
    experiment: str
    protocol: Protocol
    dataset: str
    source: str
    backbone: Backbone
    arm: Arm
    seed: int

    @cached_property
    def select(self) -> SelectConfig:
        config = self.arm.select_config(self.protocol.select)
        if self.backbone.lists == 1 or config.schedule is not None:
            return config
        return replace(config, lists=self.backbone.lists, scope="domain")

    @property
    def train(self) -> TrainConfig:
        scaled = max(1, round(self.protocol.epoch_share * self.backbone.epochs[-1]))
        return replace(self.protocol.train, epochs=self.protocol.train.epochs or scaled)

    @property
    def hyperparameters(self) -> dict[str, float]:
        given = self.protocol.hyperparameters
        return {name: given.get(name, value) for name, value in self.backbone.settings.items()}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that decides the outcome."""
        return self.protocol.describe() | {
            "dataset": self.dataset,
            "source": self.source,
            "backbone": self.backbone.name,
            "seed": self.seed,
            "arm": {key: value for key, value in asdict(self.arm).items() if key != "baselines"},
            "select": self.select.describe(),
            "train": asdict(self.train),
            "hyperparameters": self.hyperparameters,
        }

    @cached_property
    def name(self) -> str:
        parts = (self.experiment, self.dataset, self.backbone.name, self.arm.name, self.seed)
        return "-".join([*map(str, parts), digest(self.settings)])
