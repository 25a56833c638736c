"""The one interface of all that can be trained."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from domi_jax.core.batches import labelled_part
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, DomiError, check_positive
from domi_jax.core.files import PathLike
from domi_jax.core.fingerprints import name_of
from domi_jax.core.progress import Progress
from domi_jax.core.rows import Inputs
from domi_jax.core.search_space import Range, SearchSpace
from domi_jax.core.selection import Selection
from domi_jax.core.types import Name
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.models.network import Tree
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions


class PaddedSizes(NamedTuple):
    """The most that any of some runs has. Each is padded to it, so that they share programs."""

    domains: int = 0
    rows: int = 0
    validation_rows: int = 0


@dataclass(frozen=True, eq=False)
class TrainRequest:
    """A request for one model, of the selection's labelled rows.

    If it is `brief`, an epoch is scored only by the metric on the validation rows, and the test
    rows wait until the end.
    """

    data: DomainData
    selection: Selection
    config: TrainConfig
    seed: int
    validation: DomainData | None = None
    test: DomainData | None = None
    hyperparameters: Mapping[str, Any] = field(default_factory=dict)
    pretrained: Tree | None = None
    minimal_scoring: bool = False
    padded_sizes: PaddedSizes = field(default_factory=PaddedSizes)

    def __post_init__(self) -> None:
        object.__setattr__(self, "selection", labelled_part(self.selection, self.data))

    @property
    def held_out(self) -> dict[str, DomainData]:
        roles = {"validation": self.validation, "test": self.test}
        return {role: data for role, data in roles.items() if data is not None}


def _as_it_is(data: DomainData) -> DomainData:
    return data


class Model(ABC):
    """What a learner has learnt. Regression has no `class_names`."""

    class_names: list[Name]
    takes_any_image_size: ClassVar[bool] = False
    estimator: Any = None

    @abstractmethod
    def predict(self, data: DomainData) -> ModelOutput: ...

    def predict_at(
        self,
        data: DomainData,
        rows: np.ndarray,
        read: Callable[[DomainData], DomainData] = _as_it_is,
    ) -> ModelOutput:
        """Of those `rows`, beside any others that it needs. `read` gives them its encoding."""
        return self.predict(read(data.subset(rows)))

    @property
    def plain(self) -> "Model":
        """Without any adapting to a row's domain."""
        return self

    @property
    def unguarded(self) -> "Model":
        """Adapting also to domains whose mix of rows is unusual."""
        return self

    def embed(self, x: Inputs, rows: np.ndarray) -> np.ndarray:
        """A network's features of `x[rows]`."""
        raise DomiError("this model is no network, so it has no features")

    @property
    def weights(self) -> tuple[Tree, Tree]:
        """A network's parameters and statistics."""
        return {}, {}

    def stored(self) -> tuple[Tree, dict[str, Any]]:
        """The arrays and the description that a file needs."""
        raise DomiError(
            f"a model file holds no code, so it cannot store your {name_of(self.estimator)}; save "
            "result.estimator in a way of your own, or train 'linear' or 'trees'"
        )


class Outcome(NamedTuple):
    """`answers` are those of the model on the validation and test rows, by role.

    A brief run also has those of its last epoch on the test rows, as "last", where they may differ.
    """

    model: Model
    config: TrainConfig
    history: list[dict[str, Any]]
    best_epoch: int | None
    predictions: dict[str, ScoredPredictions]


class Learner(ABC):
    """A way to get a model from labelled rows.

    Attributes:
        code: a fingerprint that tells one user's learner from another; None for a built-in one.
        lists: how many domain lists a selection for it should draw.
        has_epochs: it trains in epochs, of which validation rows pick one.
        weighs_domains: every domain counts the same, whatever its size.
    """

    name: str
    code: str | None = None
    lists: int = 1
    has_epochs: ClassVar[bool] = False
    weighs_domains: ClassVar[bool] = False

    def hyperparameters(self, config: TrainConfig, pretrained: bool = False) -> dict[str, float]:
        """Those that every record of it states, with their defaults."""
        return {}

    def hyperparameter_names(self, config: TrainConfig) -> list[str]:
        """The names of all its hyperparameters. The others count only where they are given."""
        return list(self.search_space(config, False))

    def search_space(self, config: TrainConfig, pretrained: bool) -> SearchSpace:
        return {}

    def check_hyperparameter(self, name: str, value: Any) -> None:
        check_positive(name, value, or_zero=True)

    def is_count(self, name: str, values: Range) -> bool:
        """Whether a search of that hyperparameter among `values` draws whole numbers."""
        return False

    @abstractmethod
    def applicable_options(
        self, config: TrainConfig, tuning: Tuning, asked: Sequence[str] = ()
    ) -> tuple[TrainConfig, Tuning]:
        """The options without those that it ignores. Such ones among `asked` get a notice."""

    def shortened(self, config: TrainConfig, share: float) -> TrainConfig:
        """For that `share` of its usual schedule, unless `config` sets the length."""
        return config

    def with_steps_of(self, config: TrainConfig, selection: Selection) -> TrainConfig:
        """For as many steps as it would take on `selection`."""
        return config

    def training_cost(
        self, config: TrainConfig, rows: float, step: int, held_out: int
    ) -> float | None:
        """A run's cost in ERM's training examples, if that is known. A step has `step` rows."""
        return None

    @abstractmethod
    def check(self, config: TrainConfig, data: DomainData) -> None:
        """Refuses now what would fail only after a fit."""

    @abstractmethod
    def fit(
        self, training: TrainRequest, progress: Progress, checkpoint: PathLike | None
    ) -> Outcome:
        """The best model that it can make, on all devices."""

    @abstractmethod
    def fit_all(
        self, trainings: Sequence[TrainRequest], at_once: int | None, progress: Progress
    ) -> Iterator[tuple[int, Outcome | DivergedError]]:
        """Many models without tuning: each one's position and outcome, as it is finished."""

    def fit_untuned(self, training: TrainRequest, progress: Progress) -> Outcome:
        """One of those, or the error."""
        ((_, outcome),) = self.fit_all([training], None, progress)
        if isinstance(outcome, DivergedError):
            raise outcome
        return outcome

    def is_cheap_to_refit(self, outcome: Outcome, rows: int) -> bool:
        """Whether a few more fits on so many rows are a fair price for a score."""
        return True

    def with_tuned_settings(self, outcome: Outcome) -> tuple["Learner", TrainConfig]:
        """With the settings that `fit` found for itself, for further fits on parts of the rows."""
        return self, outcome.config
