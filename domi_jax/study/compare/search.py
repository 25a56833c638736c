"""A search as a study: every fold × learner × setting × arm × seed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from domi_jax.core.data import Splits
from domi_jax.core.errors import DomiError, check_choice, check_count, keyword
from domi_jax.core.search_space import SearchSpace, check_range, draw_value
from domi_jax.core.seeds import derive, generator
from domi_jax.learners import Learner
from domi_jax.learners.base import PaddedSizes, TrainRequest
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.selection.config import SelectConfig
from domi_jax.study.sweep.specs import RunSpec, Study


@dataclass(frozen=True)
class Search(Study):
    """Its datasets are the folds of one.

    Attributes:
        tries: settings for each learner and seed, of which the first are the defaults.
        spaces: by learner, the user's own in place of that which it declares.
        own_recipes: each backbone also has as many lists of domains as in its paper.
    """

    tries: int = 1
    spaces: Mapping[str, SearchSpace] = field(default_factory=dict)
    own_recipes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("search", self.tries)
        by_name = {learner.name: learner for learner in self.learners}
        for name, space in self.spaces.items():
            check_choice(f"learner in {keyword('spaces')}", name, by_name)
            if not isinstance(space, Mapping):
                raise DomiError(
                    f"spaces must give {name} a range for each hyperparameter, such as "
                    f"{{{name!r}: {{'learning_rate': (1e-4, 1e-2)}}}}, not {space!r:.60}"
                )
        for learner in self.learners:
            accepted = learner.hyperparameter_names(self.config_of(learner))
            for name, values in self._space(learner).items():
                check_choice(f"{learner.name} hyperparameter", name, accepted)
                check_range(name, values)

    def config_of(self, learner: Learner) -> TrainConfig:
        return learner.applicable_options(self.protocol.train, Tuning())[0]

    def _space(self, learner: Learner) -> SearchSpace:
        """Without what the user has fixed."""
        pretrained = self.protocol.pretrained is not None
        declared = learner.search_space(self.config_of(learner), pretrained)
        space = self.spaces.get(learner.name, declared)
        return {k: values for k, values in space.items() if k not in self.protocol.hyperparameters}

    def settings_of(self, learner: Learner, seed: int) -> list[dict[str, Any]]:
        """Learners draw the same value for a range that they share, so that luck favours none."""
        space, found = self._space(learner), [dict[str, Any]()]
        for number in range(1, self.tries):
            drawn = {
                name: draw_value(
                    values, generator(seed, "search", number, name), learner.is_count(name, values)
                )
                for name, values in space.items()
            }
            for name, value in drawn.items():
                learner.check_hyperparameter(name, value)
            if drawn not in found:
                found.append(drawn)
        return found

    def specs(self, samples: Mapping[str, Splits]) -> list[RunSpec]:
        chooses = any(arm.fixed is None for arm in self._arms)
        room = PaddedSizes(
            0 if chooses else max(len(each.train.domain_names) for each in samples.values()),
            0 if chooses else max(len(each.train) for each in samples.values()),
            max(len(each.validation or ()) for each in samples.values()),
        )
        seeds = range(self.first_seed, self.first_seed + self.seeds)
        settings = {(one, s): self.settings_of(one, s) for one in self.learners for s in seeds}
        return [
            Try(
                self, s.protocol, s.dataset, s.source, s.learner, s.arm, s.seed, number, drawn, room
            )
            for s in super().specs(samples)
            for number, drawn in enumerate(settings[s.learner, s.seed])
        ]


@dataclass(frozen=True, eq=False)
class Try(RunSpec):
    """A run with the settings that were `drawn` for the try `number`. Try 0 has the defaults."""

    study: Search
    number: int
    drawn: Mapping[str, Any]
    room: PaddedSizes

    @property
    def label(self) -> str:
        return f"{super().label}  try {self.number + 1}"

    @property
    def run_seed(self) -> int:
        """All learners start from the same weights, and see the same domains and batches."""
        return derive(self.seed, "search", self.dataset.rpartition(", ")[2])

    @cached_property
    def select(self) -> SelectConfig:
        if self.study.own_recipes and self.arm.fixed is None:
            return super().select
        return self.arm.select_config(self.protocol.select)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        own = super().hyperparameters | dict(self.drawn)
        # With a decay of 0, the defaults take the same program as the other tries.
        return {"weight_decay": 0.0} | own if self.learner.has_epochs else own

    def completed(self, training: TrainRequest) -> TrainRequest:
        return replace(training, minimal_scoring=True, padded_sizes=self.room)
