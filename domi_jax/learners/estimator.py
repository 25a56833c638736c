"""What the learners share that are fitted in one go on vectors: built-in ones, and a user's."""

import math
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
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.rows import Inputs, shift_and_scale, take_rows
from domi_jax.core.threads import parallel_map
from domi_jax.core.types import Frame, Name
from domi_jax.data.columns.recoding import frame_of
from domi_jax.learners.base import Learner, Model, Outcome, StoredModel, TrainRequest
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.learners.correction import weights_for
from domi_jax.learners.targets import class_weights
from domi_jax.scoring.metrics import metric_for, scores_for_role
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions

NamedArrays = Mapping[str, np.ndarray]
ROWS_AT_ONCE = 2048
ESTIMATOR_OPTIONS = ("metric", "class_weights", "adapt", "spurious")
"""The options of `TrainConfig` that are not only for networks."""


class Examples(NamedTuple):
    """Labelled rows, in the form that scikit-learn takes.

    Attributes:
        x: float32 `[n, d]`.
        y: positions in `classes`, all of which occur; or numbers, if there are no classes.
        weights: per row, or None.
        frame: gives the same rows as a data frame, or None if they came from no table.
        embedding_numbers: as in the `Encoding`.
        sequences, copies: as in the `DomainData`.
        offsets: `[n, classes]`, to add to the logits while learning. See `Correction`.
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
    offsets: np.ndarray | None = None

    @classmethod
    def of(cls, request: TrainRequest) -> "Examples":
        data, rows = request.data, request.selection.indices
        weights = None
        if request.config.class_weights is not None:
            weights = class_weights(request.config.class_weights, data, rows)[data.class_ids[rows]]
        y, classes, offsets = labels_to_learn(request, rows)
        if not (classes or request.config.spurious):  # `values` may be rounded to float32
            y = np.asarray(data.y)[rows].astype(float)
        copies = None if data.copies is None else data.copies[rows]
        return cls(
            x=flatten_rows(data.x[rows]),
            y=y,
            classes=classes,
            domains=data.domain_ids[rows],
            weights=request.correction.emphasised(rows, weights),
            frame=partial(frame_of, data, rows),
            embedding_numbers=data.encoding.embedding_numbers,
            sequences=None if data.sequences is None else data.sequences[rows],
            copies=copies if copies is not None and copies.max() >= 0 else None,
            offsets=offsets,
        )

    def without_offsets(self) -> "Examples":
        """With weights that do their work, for a learner that cannot add to its logits."""
        return self._replace(weights=weights_for(self.offsets, self.y, self.weights), offsets=None)

    @property
    def counts(self) -> np.ndarray:
        """`[n, classes]`, with each row's weight at its class."""
        one_hot = np.eye(len(self.classes))[self.y]
        return one_hot if self.weights is None else one_hot * self.weights[:, None]


def labels_to_learn(
    request: TrainRequest, rows: np.ndarray
) -> tuple[np.ndarray, list[Name], np.ndarray | None]:
    """The `y`, the `classes` and the `offsets` of `Examples` of those rows."""
    data, correction = request.data, request.correction
    if correction.values is not None:
        return correction.values[rows].astype(float), [], None
    present, y = np.unique(data.class_ids[rows], return_inverse=True)
    offsets = correction.offsets(rows)
    classes = [data.class_names[position] for position in present]
    return y, classes, None if offsets is None else offsets[:, present]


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
        ignored = [name for name in asked if name not in (*ESTIMATOR_OPTIONS, "hyperparameters")]
        if ignored:
            options = ", ".join(map(keyword, ignored))
            notices.warning("%s is no network, so it ignores %s.", self.name, options)
        if unknown := ", ".join(name for name in given if name not in known):
            message = "%s ignores %s; its hyperparameters are %s."
            notices.warning(message, self.name, unknown, ", ".join(names) or "none")
        config = TrainConfig(**{name: getattr(config, name) for name in ESTIMATOR_OPTIONS})
        return config, Tuning(hyperparameters=known or None)

    def check(self, config: TrainConfig, data: DomainData) -> None:
        if config.class_weights is not None:
            class_weights(config.class_weights, data, np.flatnonzero(data.labelled))

    def fit(
        self, request: TrainRequest, progress: Progress, checkpoint: PathLike | None
    ) -> Outcome:
        outcome = self._outcome(request, True, progress)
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
                outcome = self._outcome(replace(request, validation=validation), is_search, silent)
            except DivergedError as error:
                yield position, error
            else:
                yield position, outcome._replace(history=[])

    def learn_from(self, request: TrainRequest, tune: bool, progress: Progress) -> Outcome:
        """It has no predictions yet. Its history is one row, with the settings that it chose."""
        examples = Examples.of(request)
        model: Model
        if len(examples.classes) == 1:  # most classifiers refuse that
            model, chosen_settings = OneClassModel(examples.classes), dict[str, float]()
        else:
            model, chosen_settings = self.fit_examples(examples, request, tune)
        return Outcome(model, request.config, [chosen_settings], None, {})

    def _outcome(self, request: TrainRequest, tune: bool, progress: Progress) -> Outcome:
        outcome, predictions = self.learn_from(request, tune, progress), {}
        model = outcome.model
        for role, data in request.held_out.items():
            output = model.predict(data)
            if not np.isfinite(output.best).all():
                raise DivergedError(f"{self.name} predicted NaN or infinite values")
            predictions[role] = ScoredPredictions.of(output, model.class_names, data)
        config = replace(request.config, metric=metric_for(request.data, request.config.metric))
        return outcome._replace(config=config, predictions=predictions)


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
        """`[n, outputs]`: the number, or a logit for each class; for two, the second's will do."""

    def features(self, arrays: NamedArrays, x: np.ndarray) -> np.ndarray | None:
        """Those of a network that is part of the model, if one is."""
        return None

    def repeated(self, model: "ArrayModel", request: TrainRequest) -> Model:
        """The training of a finished `model` on other rows, with what was tuned for it."""
        if "penalty" in model.arrays:
            tuned = {"penalty": float(model.arrays["penalty"][0])}
            request = replace(request, hyperparameters={**request.hyperparameters, **tuned})
        return self.fit_untuned(request).model

    def fit_examples(
        self, examples: Examples, request: TrainRequest, tune: bool
    ) -> tuple[Model, dict[str, float]]:
        x, embedding_numbers = examples.x, examples.embedding_numbers
        # If fewer rows differ from a column's median, then so many have that median too.
        usual = np.median(x[: 2 * self.fewest_differing_rows - 1], axis=0)
        varying = np.count_nonzero(x != usual, axis=0) >= self.fewest_differing_rows
        if request.data.kind != "fingerprints":  # most of their bits are rare
            varying &= ~revealing_columns(x)
        varying[0] |= not varying.any()
        if embedding_numbers is not None:
            embedding_numbers = embedding_numbers[varying]
        x = x.compress(varying, axis=1)
        shift, scale = shift_and_scale(x, embedding_numbers)
        x -= shift
        x *= scale
        learnt = self.learn(examples._replace(x=x), request, tune)
        arrays = {"columns": np.flatnonzero(varying), "shift": shift, "scale": scale} | learnt
        chosen_settings = {"penalty": float(learnt["penalty"][0])} if "penalty" in learnt else {}
        return ArrayModel(self, arrays, examples.classes), chosen_settings


@dataclass(frozen=True, eq=False)
class ArrayModel(Model):
    learner: ArrayLearner
    arrays: NamedArrays
    class_names: list[Name]

    def predict(self, data: DomainData) -> ModelOutput:
        blocks = parallel_map(partial(self._output, data.x), _block_slices(data.x))
        return ModelOutput.of(np.concatenate(list(blocks)))

    def _output(self, x: Inputs, rows: slice) -> np.ndarray:
        """The numbers, or the probabilities."""
        scores = self.learner.scores(self.arrays, self._standardised(x[rows]))
        if not self.class_names:
            return scores[:, 0]
        if scores.shape[1] == 1:  # the first of two classes has the logit 0
            scores = np.pad(scores, ((0, 0), (1, 0)))
        return softmax(np.asfortranarray(scores), axis=1)  # NumPy is slow along a short last axis

    def embed(self, x: Inputs, rows: np.ndarray) -> np.ndarray:
        features = []
        for block in self.blocks(take_rows(x, rows)):
            if (of_block := self.learner.features(self.arrays, block)) is None:
                return super().embed(x, rows)
            features.append(of_block)
        return np.vstack(features)

    def blocks(self, x: Inputs) -> Iterator[np.ndarray]:
        """The rows, a few at a time, with the model's columns standardised."""
        return (self._standardised(x[rows]) for rows in _block_slices(x))

    def _standardised(self, block: np.ndarray) -> np.ndarray:
        block = flatten_rows(block)[:, self.arrays["columns"]]
        return (block - self.arrays["shift"]) * self.arrays["scale"]

    def stored(self) -> StoredModel:
        return StoredModel({"arrays": dict(self.arrays)}, {})


@dataclass(frozen=True, eq=False)
class OneClassModel(Model):
    class_names: list[Name]

    def predict(self, data: DomainData) -> ModelOutput:
        return ModelOutput.of(np.ones((len(data), 1)))


def flatten_rows(x: np.ndarray) -> np.ndarray:
    """float32 `[n, d]`, with 8-bit pixels from 0 to 1."""
    rows = x.reshape(len(x), -1).astype(np.float32)
    return rows / np.float32(255) if x.ndim == 4 and x.dtype == np.uint8 else rows


def _block_slices(x: Inputs) -> list[slice]:
    """Narrow rows come in longer blocks, since a learner has some work to do for each block."""
    step = ROWS_AT_ONCE * min(max(256 // math.prod(x.shape[1:]), 1), 8)
    return [slice(start, start + step) for start in range(0, len(x), step)]
