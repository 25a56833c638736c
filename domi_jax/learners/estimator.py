"""What the learners share that are fitted in one go, on vectors."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.progress import Progress, notices
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.types import Name
from domi_jax.data.columns.recoding import frame_of
from domi_jax.learners.base import Learner, Model, Outcome, StoredModel, TrainRequest
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.learners.targets import class_weights
from domi_jax.scoring.metrics import all_scores, metric_for
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions

Arrays = Mapping[str, np.ndarray]
ROWS_AT_ONCE = 2048


class Examples(NamedTuple):
    """Labelled rows.

    Attributes:
        x: float32 `[n, d]`.
        y: positions in `classes`, all of which occur; or numbers, if there are no classes.
        weights: per row, or None.
        frame: gives the same rows as a data frame, or None.
        embedding_numbers: as in the `Encoding`.
        sequences: as in the `DomainData`.
    """

    x: np.ndarray
    y: np.ndarray
    classes: list[Name]
    domains: np.ndarray
    weights: np.ndarray | None
    frame: Callable[[], Any]
    embedding_numbers: np.ndarray | None = None
    sequences: np.ndarray | None = None


class Estimator(Learner):
    """`settings` are the hyperparameters that were given."""

    settings: Mapping[str, Any] = MappingProxyType({})

    @abstractmethod
    def model_of(self, examples: Examples, seed: int, tune: bool) -> tuple[Model, dict[str, float]]:
        """Also what it settled for itself. `tune` lets it try settings on held-out domains."""

    def with_settings(self, hyperparameters: Mapping[str, Any]) -> Self:
        other = copy.copy(self)
        other.settings = {**self.settings, **hyperparameters}
        return other

    def applicable_options(
        self, config: TrainConfig, tuning: Tuning, asked: Sequence[str] = ()
    ) -> tuple[TrainConfig, Tuning]:
        read = {name: getattr(config, name) for name in ("metric", "class_weights", "adapt")}
        given, accepted = tuning.hyperparameters or {}, self.hyperparameter_names(config)
        own = {name: value for name, value in given.items() if name in accepted}
        for name, value in own.items():
            self.check_hyperparameter(name, value)
        if unused := [keyword(name) for name in asked if name not in (*read, "hyperparameters")]:
            notices.warning("%s is no network, so it ignores %s.", self.name, ", ".join(unused))
        if unknown := ", ".join(name for name in given if name not in own):
            has = ", ".join(accepted) or "none"
            notices.warning("%s ignores %s; its hyperparameters are %s.", self.name, unknown, has)
        return TrainConfig(**read), Tuning(hyperparameters=own or None)

    def check(self, config: TrainConfig, data: DomainData) -> None:
        if config.class_weights is not None:
            class_weights(config.class_weights, data, np.flatnonzero(data.labelled))

    def fit(
        self, request: TrainRequest, progress: Progress, checkpoint: PathLike | None
    ) -> Outcome:
        outcome = self._outcome(request, tune=True)
        for role, answers in outcome.predictions.items():
            scores = all_scores(answers, outcome.config.metric)
            outcome.history[0] |= {f"{role}_{name}": score for name, score in scores.items()}
        return outcome

    def fit_all(
        self, requests: Sequence[TrainRequest], at_once: int | None, progress: Progress
    ) -> Iterator[tuple[int, Outcome | DivergedError]]:
        for position, request in enumerate(requests):
            try:
                validation = request.validation if request.minimal_scoring else None
                outcome = self._outcome(replace(request, validation=validation), tune=False)
            except DivergedError as error:
                yield position, error
            else:
                yield position, outcome._replace(history=[])

    def _outcome(self, request: TrainRequest, tune: bool) -> Outcome:
        data, config = request.data, request.config
        examples = _examples_of(data, request.selection.indices, config.class_weights)
        model: Model
        if len(examples.classes) == 1:  # most classifiers refuse that
            model, settled = _OneClass(examples.classes), dict[str, float]()
        else:
            learner = self.with_settings(request.hyperparameters)
            model, settled = learner.model_of(examples, request.seed, tune)
        answers = {}
        for role, part in request.held_out.items():
            predicted = model.predict(part)
            if not np.isfinite(predicted.best).all():
                raise DivergedError(f"{self.name} predicted NaN or infinite values")
            answers[role] = ScoredPredictions.of(predicted, model.class_names, part)
        config = replace(config, metric=metric_for(data, config.metric))
        return Outcome(model, config, [settled], None, answers)


class BuiltIn(Estimator):
    """Its model is plain arrays, which give a score for each class, or the number.

    Attributes:
        fewest: rows that must differ in a column for it to be of use.
    """

    fewest: ClassVar[int] = 1

    @abstractmethod
    def learn(self, examples: Examples, seed: int, tune: bool) -> dict[str, np.ndarray]:
        """From standardised columns, and at least two classes."""

    @abstractmethod
    def scores(self, arrays: Arrays, x: np.ndarray) -> np.ndarray:
        """`[n, outputs]`. For two classes, one output: the log-odds of the second."""

    def model_of(self, examples: Examples, seed: int, tune: bool) -> tuple[Model, dict[str, float]]:
        x = examples.x
        varying = np.count_nonzero(x != np.median(x, axis=0), axis=0) >= self.fewest
        varying[0] |= not varying.any()
        embedding_numbers = (
            None if examples.embedding_numbers is None else examples.embedding_numbers[varying]
        )
        shift, scale = shift_and_scale(x[:, varying], embedding_numbers)
        learnt = self.learn(examples._replace(x=(x[:, varying] - shift) * scale), seed, tune)
        inputs = {"columns": np.flatnonzero(varying), "shift": shift, "scale": scale}
        settled = {"penalty": float(learnt["penalty"][0])} if "penalty" in learnt else {}
        return ArrayModel(self, inputs | learnt, examples.classes), settled


@dataclass(frozen=True, eq=False)
class ArrayModel(Model):
    learner: BuiltIn
    arrays: Arrays
    class_names: list[Name]

    def predict(self, data: DomainData) -> ModelOutput:
        arrays = self.arrays
        parts = (
            flatten_rows(data.x[at : at + ROWS_AT_ONCE]) for at in range(0, len(data), ROWS_AT_ONCE)
        )
        standard = ((x[:, arrays["columns"]] - arrays["shift"]) * arrays["scale"] for x in parts)
        scores = np.vstack([self.learner.scores(arrays, x) for x in standard])
        if not self.class_names:
            return ModelOutput(scores[:, 0])
        if scores.shape[1] == 1:
            scores = np.pad(scores, ((0, 0), (1, 0)))
        return ModelOutput.of(softmax(scores, axis=1))

    def stored(self) -> StoredModel:
        return StoredModel({"arrays": dict(self.arrays)}, {})


@dataclass(frozen=True, eq=False)
class _OneClass(Model):
    class_names: list[Name]

    def predict(self, data: DomainData) -> ModelOutput:
        return ModelOutput.of(np.ones((len(data), 1)))


def flatten_rows(x: np.ndarray) -> np.ndarray:
    """float32 `[n, d]`, with 8-bit pixels from 0 to 1."""
    pixels = x.ndim == 4 and x.dtype == np.uint8
    return x.reshape(len(x), -1).astype(np.float32) / np.float32(255 if pixels else 1)


def _examples_of(data: DomainData, rows: np.ndarray, asked_weights: Any) -> Examples:
    assert data.y is not None
    y, weights = data.class_ids[rows], None
    if asked_weights is not None:
        weights = class_weights(asked_weights, data, rows)[y]
    present, y = np.unique(y, return_inverse=True)
    classes = [data.class_names[at] for at in present] if data.class_names else []
    y, frame = y if classes else data.y[rows].astype(float), partial(frame_of, data, rows)
    x, embedding_numbers = flatten_rows(data.x[rows]), data.encoding.embedding_numbers
    sequences = None if data.sequences is None else data.sequences[rows]
    return Examples(
        x, y, classes, data.domain_ids[rows], weights, frame, embedding_numbers, sequences
    )
