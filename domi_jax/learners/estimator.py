"""What the learners share that are fitted in one go on vectors: `linear`, `trees` and a user's."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import softmax

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.pooling import revealing_columns
from domi_jax.core.progress import Progress, notices
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.types import Frame, Name
from domi_jax.data.columns.recoding import frame_of
from domi_jax.learners.base import Learner, Model, Outcome, StoredModel, TrainRequest
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.learners.targets import class_weights
from domi_jax.scoring.metrics import metric_for, scores_for_role
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions

NamedArrays = Mapping[str, np.ndarray]
ROWS_AT_ONCE = 2048
_OPTIONS_READ = ("metric", "class_weights", "adapt")


class Examples(NamedTuple):
    """Labelled rows, in the form that scikit-learn takes.

    Attributes:
        x: float32 `[n, d]`.
        y: positions in `classes`, all of which occur; or numbers, if there are no classes.
        weights: per row, or None.
        frame: gives the same rows as a data frame, or None if they came from no table.
        embedding_numbers: as in the `Encoding`.
        sequences, copies: as in the `DomainData`.
    """

    x: np.ndarray
    y: np.ndarray
    classes: list[Name]
    domains: np.ndarray
    weights: np.ndarray | None
    frame: Callable[[], Frame | None]
    embedding_numbers: np.ndarray | None
    sequences: np.ndarray | None
    copies: np.ndarray | None

    @classmethod
    def of(cls, request: TrainRequest) -> "Examples":
        data, rows = request.data, request.selection.indices
        assert data.y is not None
        weights = None
        if request.config.class_weights is not None:
            weights = class_weights(request.config.class_weights, data, rows)[data.class_ids[rows]]
        if data.class_names:
            present, y = np.unique(data.class_ids[rows], return_inverse=True)
            classes = [data.class_names[position] for position in present]
        else:
            y, classes = data.y[rows].astype(float), []
        copies = None if data.copies is None else data.copies[rows]
        return cls(
            x=flatten_rows(data.x[rows]),
            y=y,
            classes=classes,
            domains=data.domain_ids[rows],
            weights=weights,
            frame=partial(frame_of, data, rows),
            embedding_numbers=data.encoding.embedding_numbers,
            sequences=None if data.sequences is None else data.sequences[rows],
            copies=copies if copies is not None and copies.max() >= 0 else None,
        )


class Estimator(Learner):
    """A learner that is no network."""

    @abstractmethod
    def fit_examples(
        self, examples: Examples, request: TrainRequest, tune: bool
    ) -> tuple[Model, dict[str, float]]:
        """The model, and the settings that it chose. `tune` lets it compare some first."""

    def applicable_options(
        self, config: TrainConfig, tuning: Tuning, asked: Sequence[str] = ()
    ) -> tuple[TrainConfig, Tuning]:
        given, names = tuning.hyperparameters or {}, self.hyperparameter_names(config)
        known = {name: value for name, value in given.items() if name in names}
        for name, value in known.items():
            self.check_hyperparameter(name, value)
        ignored = [name for name in asked if name not in (*_OPTIONS_READ, "hyperparameters")]
        if ignored:
            options = ", ".join(map(keyword, ignored))
            notices.warning("%s is no network, so it ignores %s.", self.name, options)
        if unknown := ", ".join(name for name in given if name not in known):
            message = "%s ignores %s; its hyperparameters are %s."
            notices.warning(message, self.name, unknown, ", ".join(names) or "none")
        config = TrainConfig(**{name: getattr(config, name) for name in _OPTIONS_READ})
        return config, Tuning(hyperparameters=known or None)

    def check(self, config: TrainConfig, data: DomainData) -> None:
        if config.class_weights is not None:
            class_weights(config.class_weights, data, np.flatnonzero(data.labelled))

    def fit(
        self, request: TrainRequest, progress: Progress, checkpoint: PathLike | None
    ) -> Outcome:
        outcome = self._outcome(request, tune=True)
        for role, predictions in outcome.predictions.items():
            outcome.history[0] |= scores_for_role(role, predictions, outcome.config.metric)
        return outcome

    def fit_all(
        self, requests: Sequence[TrainRequest], at_once: int | None, progress: Progress
    ) -> Iterator[tuple[int, Outcome | DivergedError]]:
        for position, request in enumerate(requests):
            # There is no epoch to pick, so only a search has any use for validation rows.
            # It also tunes as `train` does, since it advises on what to give `train`.
            is_search = request.minimal_scoring
            validation = request.validation if is_search else None
            try:
                outcome = self._outcome(replace(request, validation=validation), tune=is_search)
            except DivergedError as error:
                yield position, error
            else:
                yield position, outcome._replace(history=[])

    def _outcome(self, request: TrainRequest, tune: bool) -> Outcome:
        """Its history is a single row, with the settings that it chose."""
        examples = Examples.of(request)
        model: Model
        if len(examples.classes) == 1:  # most classifiers refuse that
            model, chosen_settings = _OneClassModel(examples.classes), dict[str, float]()
        else:
            model, chosen_settings = self.fit_examples(examples, request, tune)
        predictions = {}
        for role, data in request.held_out.items():
            output = model.predict(data)
            if not np.isfinite(output.best).all():
                raise DivergedError(f"{self.name} predicted NaN or infinite values")
            predictions[role] = ScoredPredictions.of(output, model.class_names, data)
        config = replace(request.config, metric=metric_for(request.data, request.config.metric))
        return Outcome(model, config, [chosen_settings], None, predictions)


class ArrayLearner(Estimator):
    """A built-in estimator. Its model is plain arrays, so a file can hold it without any code.

    Attributes:
        fewest_differing_rows: a column in which fewer rows differ from the median is left out.
    """

    fewest_differing_rows: ClassVar[int] = 1

    @abstractmethod
    def learn(self, examples: Examples, request: TrainRequest, tune: bool) -> dict[str, np.ndarray]:
        """The model's arrays. The columns are standardised, and there are at least two classes."""

    @abstractmethod
    def scores(self, arrays: NamedArrays, x: np.ndarray) -> np.ndarray:
        """`[n, outputs]`: the number, or a logit for each class; for two, only the second's."""

    def fit_examples(
        self, examples: Examples, request: TrainRequest, tune: bool
    ) -> tuple[Model, dict[str, float]]:
        x, embedding_numbers = examples.x, examples.embedding_numbers
        varying = np.count_nonzero(x != np.median(x, axis=0), axis=0) >= self.fewest_differing_rows
        if request.data.kind != "fingerprints":  # most of their bits are rare
            varying &= ~revealing_columns(x)
        varying[0] |= not varying.any()
        if embedding_numbers is not None:
            embedding_numbers = embedding_numbers[varying]
        shift, scale = shift_and_scale(x[:, varying], embedding_numbers)
        learnt = self.learn(examples._replace(x=(x[:, varying] - shift) * scale), request, tune)
        arrays = {"columns": np.flatnonzero(varying), "shift": shift, "scale": scale} | learnt
        chosen_settings = {"penalty": float(learnt["penalty"][0])} if "penalty" in learnt else {}
        return ArrayModel(self, arrays, examples.classes), chosen_settings


@dataclass(frozen=True, eq=False)
class ArrayModel(Model):
    learner: ArrayLearner
    arrays: NamedArrays
    class_names: list[Name]

    def predict(self, data: DomainData) -> ModelOutput:
        starts = range(0, len(data), ROWS_AT_ONCE)
        scores = np.vstack([self._scores(data.x[start : start + ROWS_AT_ONCE]) for start in starts])
        if not self.class_names:
            return ModelOutput(scores[:, 0])
        if scores.shape[1] == 1:  # the first of two classes has the logit 0
            scores = np.pad(scores, ((0, 0), (1, 0)))
        return ModelOutput.of(softmax(scores, axis=1))

    def _scores(self, x: np.ndarray) -> np.ndarray:
        arrays = self.arrays
        standardised = (flatten_rows(x)[:, arrays["columns"]] - arrays["shift"]) * arrays["scale"]
        return self.learner.scores(arrays, standardised)

    def stored(self) -> StoredModel:
        return StoredModel({"arrays": dict(self.arrays)}, {})


@dataclass(frozen=True, eq=False)
class _OneClassModel(Model):
    class_names: list[Name]

    def predict(self, data: DomainData) -> ModelOutput:
        return ModelOutput.of(np.ones((len(data), 1)))


def flatten_rows(x: np.ndarray) -> np.ndarray:
    """float32 `[n, d]`, with 8-bit pixels from 0 to 1."""
    has_pixels = x.ndim == 4 and x.dtype == np.uint8
    return x.reshape(len(x), -1).astype(np.float32) / np.float32(255 if has_pixels else 1)
