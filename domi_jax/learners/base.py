"""The one interface of all that can be trained: a `Learner` turns a `TrainRequest` into a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from domi_jax.core.array_trees import Tree
from domi_jax.core.batches import labelled_part
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, DomiError, check_positive, keyword
from domi_jax.core.files import Json, JsonObject, PathLike
from domi_jax.core.fingerprints import name_of
from domi_jax.core.progress import Progress, silent
from domi_jax.core.rows import Inputs
from domi_jax.core.search_space import Range, SearchSpace
from domi_jax.core.selection import Selection
from domi_jax.core.types import Name
from domi_jax.data.spurious import with_spurious
from domi_jax.learners.config import Hyperparameters, TrainConfig, Tuning
from domi_jax.learners.correction import Correction, without_shortcut
from domi_jax.scoring.interval import Interval, restored_interval, stored_interval
from domi_jax.scoring.metrics import History, scores_for_role
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions

Encode = Callable[[DomainData], DomainData]
"""Gives rows the encoding that a model was trained with."""


class SklearnLike(Protocol):
    """A user's estimator."""

    fit: Callable[..., object]
    predict: Callable[..., np.ndarray]


class PaddedSizes(NamedTuple):
    """The largest sizes among several runs. Each is padded to them, so that all share programs."""

    domains: int = 0
    rows: int = 0
    validation_rows: int = 0


@dataclass(frozen=True, eq=False)
class TrainRequest:
    """A request for one model of the selection's labelled rows.

    Attributes:
        pretrained: a network's variables to start from.
        minimal_scoring: after an epoch, compute only the metric on the validation rows. The test
            rows wait until the end.
        last_epoch: of a network's last phase, for a run that repeats the start of another.
    """

    data: DomainData
    selection: Selection
    config: TrainConfig
    seed: int
    validation: DomainData | None = None
    test: DomainData | None = None
    hyperparameters: Hyperparameters = field(default_factory=dict)
    pretrained: Tree | None = None
    minimal_scoring: bool = False
    padded_sizes: PaddedSizes = field(default_factory=PaddedSizes)
    last_epoch: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "selection", labelled_part(self.selection, self.data))
        if self.config.spurious and self.data.spurious is None:  # a finished model is refitted
            object.__setattr__(self, "data", with_spurious(self.data, self.config.spurious))

    @cached_property
    def correction(self) -> Correction:
        return Correction.of(self.data, self.selection.indices, self.config)

    def for_picking(self, predictions: ScoredPredictions) -> ScoredPredictions:
        """Those on the validation rows, in the form by which to choose between models."""
        assert self.validation is not None
        return without_shortcut(predictions, self.validation, self.config)

    @property
    def held_out(self) -> dict[str, DomainData]:
        """The "validation" and "test" data, where there is any. These two words are its roles."""
        by_role = {"validation": self.validation, "test": self.test}
        return {role: data for role, data in by_role.items() if data is not None}


class StoredModel(NamedTuple):
    """What a model adds to its file."""

    arrays: Tree
    description: dict[str, Json]


class Model(ABC):
    """What a learner has learnt. For regression, `class_names` is empty."""

    class_names: list[Name]
    takes_any_image_size: ClassVar[bool] = False
    estimator: SklearnLike | None = None

    @abstractmethod
    def predict(self, data: DomainData) -> ModelOutput: ...

    def predict_at(
        self, data: DomainData, rows: np.ndarray, encode: Encode | None = None
    ) -> ModelOutput:
        """For those `rows` of `data`. A model that adapts also reads the rest of their domains."""
        subset = data.subset(rows)
        return self.predict(subset if encode is None else encode(subset))

    @property
    def plain(self) -> "Model":
        """The same model without any adapting to a row's domain."""
        return self

    @property
    def unguarded(self) -> "Model":
        """The same model, but adapting even to domains whose mix of rows is unusual."""
        return self

    def embed(self, x: Inputs, rows: np.ndarray) -> np.ndarray:
        """A network's features of `x[rows]`."""
        raise DomiError(
            f"this model is no network, so it has no features; train {keyword('backbone', 'erm')}"
        )

    def stored(self) -> StoredModel:
        raise DomiError(
            f"a model file holds no code, so it cannot store your {name_of(self.estimator)}; save "
            "result.estimator in a way of your own, or train 'linear' or 'trees'"
        )


Refit = Callable[[TrainRequest], Model]
"""Repeats a training on the rows of another request."""


class Outcome(NamedTuple):
    """What a learner returns for a `TrainRequest`.

    Attributes:
        config: the request's, with the defaults filled in that depend on the data.
        predictions: the model's on the held-out data, by role. With `minimal_scoring`, "last" has
            those of the last epoch on the test rows, if an earlier epoch was kept.
        remarks: what the learner chose, in words.
        refit: if the learner has kept what it needs to repeat this training quickly.
    """

    model: Model
    config: TrainConfig
    history: History
    best_epoch: int | None
    predictions: dict[str, ScoredPredictions]
    remarks: tuple[str, ...] = ()
    refit: Refit | None = None

    def with_model(self, model: Model, held_out: Mapping[str, DomainData]) -> "Outcome":
        """With that model's predictions on those roles' rows, and its scores in the kept epoch."""
        predictions = {
            role: ScoredPredictions.of(model.predict(data), model.class_names, data)
            for role, data in held_out.items()
            if role in self.predictions
        }
        history = [dict(row) for row in self.history]
        if kept_rows := [row for row in history if self.best_epoch in (None, row.get("epoch"))]:
            for role, scored in predictions.items():
                kept_rows[-1] |= scores_for_role(role, scored, self.config.metric)
        return self._replace(
            model=model, history=history, predictions=self.predictions | predictions
        )


@dataclass(frozen=True)
class Adaptation:
    """What was chosen for `adapt=True`.

    Attributes:
        form: "centred", "both", or "none" if the plain model was kept.
        gain: in the metric, on the held-out domains that chose it.
    """

    form: str
    gain: Interval

    def document(self) -> JsonObject:
        return {"form": self.form, "gain": stored_interval(self.gain)}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(document["form"], restored_interval(document["gain"]))


class Learner(ABC):
    """A way to get a model from labelled rows.

    Attributes:
        code: a fingerprint that tells one user's learner from another; None for a built-in one.
        lists: how many lists of domains a selection for it should draw.
        complexity: of learners that tie, a comparison advises the one with the least.
        has_epochs: it trains in epochs, and validation rows pick one of them.
        weighs_domains: every domain counts the same in training, whatever its size.
    """

    name: str
    code: str | None = None
    lists: int = 1
    complexity: int = 2  # between the built-in estimators and the networks
    has_epochs: ClassVar[bool] = False
    weighs_domains: ClassVar[bool] = False

    @abstractmethod
    def applicable_options(
        self, config: TrainConfig, tuning: Tuning, asked: Sequence[str] = ()
    ) -> tuple[TrainConfig, Tuning]:
        """The options without those that it ignores. It warns of ignored ones among `asked`."""

    @abstractmethod
    def check(self, config: TrainConfig, data: DomainData) -> None:
        """Raises a `DomiError` now for what would otherwise fail only after training."""

    @abstractmethod
    def fit(
        self, request: TrainRequest, progress: Progress, checkpoint: PathLike | None
    ) -> Outcome:
        """The best model that it can make. It may tune its settings, and use all devices."""

    @abstractmethod
    def fit_all(
        self, requests: Sequence[TrainRequest], at_once: int | None, progress: Progress
    ) -> Iterator[tuple[int, Outcome | DivergedError]]:
        """Many models without tuning. Yields each one's position and outcome as it finishes."""

    def fit_untuned(self, request: TrainRequest) -> Outcome:
        """One model as `fit_all` makes it. Raises a `DivergedError` if it diverges."""
        ((_, outcome),) = self.fit_all([request], None, silent)
        if isinstance(outcome, DivergedError):
            raise outcome
        return outcome

    def began_without_validation(self, request: TrainRequest, checkpoint: PathLike) -> bool:
        """Whether the checkpoint holds that request's run, from a release that held nothing out."""
        return False

    # For cross-validation.

    def is_cheap_to_refit(self, outcome: Outcome, rows: int) -> bool:
        """Whether a few more fits on so many rows are a fair price for a score."""
        return True

    def with_tuned_settings(self, request: TrainRequest, outcome: Outcome) -> TrainRequest:
        """`request`, with whatever `fit` tuned for that `outcome`."""
        return replace(request, config=outcome.config)

    def refitter(self, outcome: Outcome) -> Refit:
        """Repeats the training of that `outcome` on other rows, without tuning again."""
        return lambda request: self.fit_untuned(self.with_tuned_settings(request, outcome)).model

    # For records and for searches of hyperparameters.

    def hyperparameters(self, config: TrainConfig, pretrained: bool = False) -> dict[str, float]:
        """Those that every record of this learner states, with their defaults."""
        return {}

    def hyperparameter_names(self, config: TrainConfig) -> list[str]:
        """All that it takes, including those that a record states only where they were given."""
        return list(self.search_space(config, False))

    def search_space(self, config: TrainConfig, pretrained: bool) -> SearchSpace:
        return {}

    def check_hyperparameter(self, name: str, value: float) -> None:
        check_positive(name, value, or_zero=True)

    def is_count(self, name: str, values: Range) -> bool:
        """Whether a search of that hyperparameter among `values` draws whole numbers."""
        return False

    # For sweeps.

    def shortened(self, config: TrainConfig, share: float) -> TrainConfig:
        """The config for that `share` of its usual schedule, unless `config` sets the length."""
        return config

    def with_steps_of(self, config: TrainConfig, selection: Selection) -> TrainConfig:
        """The config for as many steps as it would take on `selection`."""
        return config

    def training_cost(
        self, config: TrainConfig, rows: float, rows_per_step: int, held_out_rows: int
    ) -> float | None:
        """A run's cost, in units of ERM's training on one row. None if that is not known."""
        return None
