"""How the score grew from round to round."""

from typing import NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.learners.cross_validation import HeldOut
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.jackknife import jackknife_interval
from domi_jax.scoring.metrics import find_metric

MOST_STAGES = 6


class Stage(NamedTuple):
    """A model of the `labels` up to a `round`."""

    round: int
    labels: int
    score: Interval


def stages_of(held_out: HeldOut) -> list[Stage]:
    """The latest rounds, all scored on the same rows. The last has every label."""
    data, score = held_out.data, held_out.score
    assert score is not None
    metric, rounds = find_metric(score.metric), _rounds(data)
    *earlier, last = np.unique(rounds[data.labelled])[-MOST_STAGES:].tolist()
    stages = []
    for number in earlier:
        known = data.labelled & (rounds <= number)
        if held_out.can_train_on(known):
            answers = held_out.weighted(held_out.predictions_of(held_out.models_trained_on(known)))
            before = jackknife_interval(metric, answers, answers.domains)
            stages.append(Stage(number, int(known.sum()), before))
    return [*stages, Stage(last, int(data.labelled.sum()), score)]


def _rounds(data: DomainData) -> np.ndarray:
    """Per row, when its label came. The data's own were there before the first round."""
    if data.added is None:
        return np.zeros(len(data), int)
    return np.where(data.without_added_labels().labelled, 0, data.added.rounds)
