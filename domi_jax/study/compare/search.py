"""A search as a study: every fold × learner × setting × arm × seed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from domi_jax.core.data import Splits
from domi_jax.core.errors import DomiError, check_choice, check_count, keyword
from domi_jax.core.search_space import SearchSpace, check_range, draw_value
from domi_jax.core.seeds import derive, generator
from domi_jax.learners import Learner
from domi_jax.learners.base import PaddedSizes
from domi_jax.learners.config import Hyperparameters, TrainConfig, Tuning
from domi_jax.learners.network.stopping import FEWEST_STEPS, epoch_steps
from domi_jax.selection.config import SelectConfig
from domi_jax.study.compare.folds import Folds
from domi_jax.study.sweep.specs import Protocol, RunSpec, Study

SHARED_OPTIMISER = "adam"


@dataclass(frozen=True)
class SearchStudy(Study):
    """Its `datasets` are the folds of the user's data.

    Attributes:
        settings_per_learner: for each seed. The first setting is the learner's defaults.
        spaces: by learner, the user's search space in place of the one that it declares.
        own_recipes: each backbone also has as many lists of domains as in its paper.
    """

    settings_per_learner: int = 1
    spaces: Mapping[str, SearchSpace] = field(default_factory=dict)
    own_recipes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("search", self.settings_per_learner)
        by_name = {learner.name: learner for learner in self.learners}
        for name, space in self.spaces.items():
            check_choice(f"learner in {keyword('spaces')}", name, by_name)
            if not isinstance(space, Mapping):
                raise DomiError(
                    f"spaces must give {name} a range for each hyperparameter, such as "
                    f"{{{name!r}: {{'learning_rate': (1e-4, 1e-2)}}}}, not {space!r:.60}"
                )
        for learner in self.learners:
            accepted = learner.hyperparameter_names(self._train_config(learner))
            for name, values in self._space(learner).items():
                check_choice(f"{learner.name} hyperparameter", name, accepted)
                check_range(name, values)

    def specs(self, first_splits: Mapping[str, Splits]) -> list[RunSpec]:
        folds = first_splits.values()
        takes_all_domains = all(arm.fixed is not None for arm in self.resolved_arms)
        padded_sizes = PaddedSizes(
            domains=max(len(fold.train.domain_names) for fold in folds) if takes_all_domains else 0,
            rows=max(len(fold.train) for fold in folds) if takes_all_domains else 0,
            validation_rows=max(len(fold.validation or ()) for fold in folds),
        )
        settings = {
            (learner, seed): self._draw_settings(learner, seed)
            for learner in self.learners
            for seed in range(self.first_seed, self.first_seed + self.seeds)
        }
        return [
            SearchRunSpec(
                study=self,
                protocol=spec.protocol,
                dataset=spec.dataset,
                source=spec.source,
                learner=spec.learner,
                arm=spec.arm,
                seed=spec.seed,
                setting_number=number,
                drawn=drawn,
                padded_sizes=padded_sizes,
            )
            for spec in super().specs(first_splits)
            for number, drawn in enumerate(settings[spec.learner, spec.seed])
        ]

    def _train_config(self, learner: Learner) -> TrainConfig:
        return learner.applicable_options(self.protocol.train, Tuning())[0]

    def _space(self, learner: Learner) -> SearchSpace:
        """Without the hyperparameters that the user has fixed."""
        pretrained, fixed = self.protocol.pretrained is not None, self.protocol.hyperparameters
        declared = learner.search_space(self._train_config(learner), pretrained)
        space = self.spaces.get(learner.name, declared)
        return {name: values for name, values in space.items() if name not in fixed}

    def _draw_settings(self, learner: Learner, seed: int) -> list[Hyperparameters]:
        """Learners draw the same value from a range that they share, so that luck favours none."""
        space = self._space(learner)
        settings: list[Hyperparameters] = [{}]
        for number in range(1, self.settings_per_learner):
            drawn = {}
            for name, values in space.items():
                rng = generator(seed, "search", number, name)
                drawn[name] = draw_value(values, rng, learner.is_count(name, values))
                learner.check_hyperparameter(name, drawn[name])
            if drawn not in settings:
                settings.append(drawn)
        return settings


@dataclass(frozen=True, eq=False)
class SearchRunSpec(RunSpec):
    """A run with the hyperparameters that were `drawn` for it. Setting 0 has the defaults."""

    study: SearchStudy
    setting_number: int
    drawn: Hyperparameters

    @property
    def label(self) -> str:
        return f"{super().label}  try {self.setting_number + 1}"

    @property
    def run_seed(self) -> int:
        """All learners start from the same weights, and see the same domains and batches."""
        fold = self.dataset.rpartition(", ")[2]  # so that the data's name changes no result
        return derive(self.seed, "search", fold)

    @cached_property
    def select(self) -> SelectConfig:
        if self.study.own_recipes and self.arm.fixed is None:
            return super().select
        return self.arm.select_config(self.protocol.select)

    @property
    def hyperparameters(self) -> Hyperparameters:
        values = {**super().hyperparameters, **self.drawn}
        # With a decay of 0, the defaults use the same compiled program as the other settings.
        return {"weight_decay": 0.0} | values if self.learner.has_epochs else values


def with_shared_schedule(
    protocol: Protocol, folds: Folds, seed: int, own_recipes: bool
) -> Protocol:
    """Gives all folds one shape of step, and unless `own_recipes`, all backbones one schedule."""
    select, train, user_data = protocol.select, protocol.train, folds.given.train
    domain_counts, batch_counts = [], []
    for dataset in folds.datasets:
        splits = folds.splits(dataset, seed)
        assert splits.rows is not None
        data = splits.train
        domains = select.restricted_to(user_data, data, splits.rows).allowance(data).size
        batches_by_domain = np.ceil(np.bincount(data.domain_ids[data.labelled]) / select.batch_size)
        domain_counts.append(domains)
        batch_counts.append(domains * batches_by_domain.mean())
    most_per_step = train.suited_to(user_data, select.batch_size).domains_per_step
    assert most_per_step is not None
    domains_per_step = min(most_per_step, *domain_counts)
    train = replace(train, domains_per_step=domains_per_step)
    if not own_recipes:
        steps = max(FEWEST_STEPS, math.ceil(np.mean(batch_counts) / domains_per_step))
        if train.epochs is None:
            protocol, steps = replace(protocol, epoch_share=None), epoch_steps(steps)
        train = replace(
            train,
            optimiser=train.optimiser or SHARED_OPTIMISER,
            steps_per_epoch=train.steps_per_epoch or steps,
        )
    return replace(protocol, train=train)
