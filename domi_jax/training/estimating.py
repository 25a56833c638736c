"""Fits a learner that is no network."""

from functools import partial
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DivergedError
from domi_jax.core.metrics import METRICS, Guesses
from domi_jax.data.recoding import frame_of
from domi_jax.learners.base import Estimator, Examples
from domi_jax.training.config import TrainConfig
from domi_jax.training.feed import Scaling, flat
from domi_jax.training.labels import LabelScale, class_weights
from domi_jax.training.metrics import Answers
from domi_jax.training.result import Result


def check_estimator(learner: Estimator, config: TrainConfig, data: DomainData) -> None:
    """Refuses now what would fail only after a fit."""
    learner.check(METRICS[str(config.metric)].needs, config.class_weights is not None)
    if config.class_weights is not None:
        class_weights(config.class_weights, data, np.flatnonzero(data.labelled))


def examples_of(data: DomainData, rows: np.ndarray, asked_weights: Any = None) -> Examples:
    assert data.y is not None
    y, weights = data.class_ids[rows], None
    if asked_weights is not None:
        weights = class_weights(asked_weights, data, rows)[y]
    present, y = np.unique(y, return_inverse=True)
    classes = [data.class_names[at] for at in present] if data.class_names else []
    y, frame = y if classes else data.y[rows].astype(float), partial(frame_of, data, rows)
    x, vector_of = flat(data.x[rows]), data.encoding.vector_of
    sequences = None if data.sequences is None else data.sequences[rows]
    return Examples(x, y, classes, data.domain_ids[rows], weights, frame, vector_of, sequences)


def fit_estimator(
    learner: Estimator,
    data: DomainData,
    rows: np.ndarray,
    config: TrainConfig,
    seed: int,
    held_out: dict[str, DomainData],
    tune: bool,
) -> Result:
    """On the labelled `rows` of `data`, with images flattened."""
    examples = examples_of(data, rows, config.class_weights)
    classes = examples.classes
    # Most classifiers refuse a single class.
    fitted = None if len(classes) == 1 else learner.fit(examples, seed, tune)
    answers, row = {}, dict(fitted.about if fitted else {})
    for role, part in held_out.items():
        guesses = Guesses.of(np.ones((len(part), 1)))
        if fitted is not None:
            guesses = fitted.guess(flat(part.x[:]), partial(frame_of, part))
        if not np.isfinite(guesses.best).all():
            raise DivergedError(f"{learner.name} predicted NaN or infinite values")
        answers[role] = Answers.of(guesses, classes, part)
        # A comparison reads one metric, and reads it from the answers.
        scores = answers[role].scores() if tune else {}
        row |= {f"{role}_{name}": score for name, score in scores.items()}
    return Result(
        learner.name,
        config,
        data.x.shape[1:],
        classes,
        best_epoch=None,
        history=[row],
        params={},
        stats={},
        scaling=Scaling(np.float32(0), np.float32(1)),
        label_scale=None if classes else LabelScale(0.0, 1.0),
        class_scores={
            role: own.by_class(held_out[role].class_names)
            for role, own in answers.items()
            if classes
        },
        answers=answers,
        encoding=data.encoding,
        fitted=fitted,
    )
