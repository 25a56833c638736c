"""How long a network trains when `epochs` is not given: until its validation rows say it is done.

They judge by the squared error, which for classes is the Brier score. Accuracy moves in jumps on
few rows, and on new domains the log-loss rises while the predictions still improve.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from domi_jax.core.types import Name
from domi_jax.scoring.predictions import ScoredPredictions

LOSS = "validation_loss"
"""The key of `validation_loss` in a history."""
FEWEST_STEPS, MOST_STEPS = 10, 500  # in an epoch
MOST_EPOCHS = 500
_PATIENCE_EPOCHS, _PATIENCE_STEPS = 5, 150
_LEAST_GAIN = 0.002  # without it, a loss that creeps toward 0 would never end the training
# Fine-tuning starts from a good model, so it has no plateau to cross, and its epochs are costly.
_FINE_TUNING_PATIENCE, _FINE_TUNING_LEAST_GAIN = 3, 0.01


def epoch_steps(steps_of_a_pass: int) -> int:
    """One pass over the rows, unless that is too short to change much or too long to wait for."""
    return min(max(steps_of_a_pass, FEWEST_STEPS), MOST_STEPS)


def validation_loss(predictions: ScoredPredictions, class_weights: Mapping[Name, float]) -> float:
    """The squared error, as a share of that of the best constant guess."""
    weights = np.ones(len(predictions)) if predictions.weights is None else predictions.weights
    if predictions.probabilities is None:
        truth, predicted = predictions.truth[:, None], predictions.predicted[:, None]
    else:
        predicted = predictions.probabilities
        truth = predictions.truth[:, None] == np.arange(predicted.shape[1])
        by_class = np.array([class_weights.get(name, 1.0) for name in predictions.class_names])
        if (weighted := weights * by_class[predictions.truth]).any():
            weights = weighted
    error, spread = (
        np.average(np.sum((truth - guess) ** 2, axis=1), weights=weights)
        for guess in (predicted, np.average(truth, axis=0, weights=weights))
    )
    labels_vary = (truth != truth[0]).any() and spread > 0
    return float(error / spread if labels_vary else error)


def last_epoch(losses: Sequence[float], steps: int, warm_up: int, fine_tunes: bool = False) -> int:
    """The epoch after which to stop, unless the `losses` of the epochs so far improve once more.

    The first `warm_up` epochs do not count. The patience grows with the time that the last gain
    took, since a slow learner also has long plateaus.
    """
    lowest, last_gain = math.inf, warm_up + 1
    for epoch, loss in enumerate(losses[warm_up:], warm_up + 1):
        if loss < lowest - (_FINE_TUNING_LEAST_GAIN if fine_tunes else _LEAST_GAIN):
            lowest, last_gain = loss, epoch
    patience = max(_PATIENCE_EPOCHS, math.ceil(_PATIENCE_STEPS / steps), last_gain // 2)
    return min(last_gain + (_FINE_TUNING_PATIENCE if fine_tunes else patience), MOST_EPOCHS)
