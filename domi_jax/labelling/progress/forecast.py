"""What twice the labels would probably bring, from what the second half of them brought.

That is measured in two ways. Held-out rows with labels show it directly, but they are few. So it is
also worked out on many rows without labels: where a model of half the labels differs from that of
all, the latter's own probabilities say what the difference is worth.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.scorable import whole_domains
from domi_jax.core.data import DomainData
from domi_jax.core.groups import ranks_within
from domi_jax.core.seeds import generator
from domi_jax.learners.cross_validation import Fold, FoldModel, HeldOut, burst_ids
from domi_jax.scoring.interval import Interval, around
from domi_jax.scoring.jackknife import jackknife_gain
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.scoring.score import Score

ROWS_A_FOLD = 500
DRAWS = 10  # of a made-up label for each of those rows
FEWEST_TO_HALVE = 4  # whole domains. Of fewer, the rows are halved.
WORTH_DOUBLING = 0.02  # two points, or of an error 2%
# What the next doubling brought on the development sets, as a share of the last one's gain: in the
# median, and at most in nine of ten rounds.
USUAL_SHARE, LARGEST_SHARE = 0.6, 2.0
# Rows of a kind that n labels have all missed may still make up 3/n of the data.
UNSEEN, UNSEEN_BEFORE_LEARNING = 3, 30

RowsFor = Callable[[Fold], DomainData]
"""Rows like those that the score speaks of, which that fold's model did not learn from."""


class SecondHalf(NamedTuple):
    """Its gain, as `observed` on held-out labels, and as the model itself has `expected` it."""

    observed: Interval
    expected: float


def second_half(held_out: HeldOut, rows_for: RowsFor) -> SecondHalf | None:
    """The mean over both ways of taking away a random half. None if there are too few labels."""
    assert held_out.score is not None
    metric, data = find_metric(held_out.score.metric), held_out.data
    random = generator(held_out.fit.request.seed, "halves")
    halves = list(filter(held_out.can_train_on, _halves(data, random)))
    if not halves:
        return None
    answers = held_out.weighted(held_out.predictions)
    groups = answers.domains if held_out.domains_vary else answers.rows
    others = list(map(rows_for, held_out.folds))
    of_all = _without_labels(held_out, held_out.models, others)
    made_up = _made_up_labels(of_all, answers, random)
    observed, expected = [], []
    for half in halves:
        models = list(held_out.models_trained_on(half))
        before = held_out.weighted(held_out.predictions_of(models))
        observed.append(jackknife_gain(metric, answers, before, groups))
        of_half = _without_labels(held_out, models, others)
        for labels in made_up:
            now, then = (metric.value(replace(each, truth=labels)) for each in (of_all, of_half))
            expected.append(metric.sign * (now - then))
    mean = np.mean([gain.mean for gain in observed])
    margin = np.mean([gain.high - gain.mean for gain in observed])
    return SecondHalf(around(float(mean), float(margin), len(answers)), float(np.mean(expected)))


def _halves(data: DomainData, random: np.random.Generator) -> list[np.ndarray]:
    """Masks of the labels. Domains that were labelled whole stay whole, and so do bursts."""
    rows = np.flatnonzero(data.labelled)
    owners = data.domain_ids[rows]
    whole = whole_domains(data)[owners]
    singles = np.unique(burst_ids(data)[rows], return_inverse=True)[1]
    if len(np.unique(owners[whole])) < FEWEST_TO_HALVE:
        whole[:] = False
    units, unit_of = np.unique(np.where(whole, -1 - owners, singles), return_inverse=True)
    order = random.permutation(len(units))
    first = np.zeros(len(units), bool)
    first[order] = ranks_within((units[order] >= 0).astype(int)) % 2 == 0
    half = np.zeros(len(data), bool)
    half[rows] = first[unit_of]
    return [half, data.labelled & ~half]


def _without_labels(
    held_out: HeldOut, models: Sequence[FoldModel], others: Sequence[DomainData]
) -> ScoredPredictions:
    """Each model's answers for its rows. One labelled row stands in for their unknown truth."""
    stand_in = held_out.folds[0].scored[0]
    parts = [
        ScoredPredictions.of(
            model.predict(rows), model.class_names, held_out.data, np.full(len(rows), stand_in)
        )
        for model, rows in zip(models, others, strict=True)
    ]
    return ScoredPredictions.joined(parts)


def _made_up_labels(
    answers: ScoredPredictions, known: ScoredPredictions, random: np.random.Generator
) -> np.ndarray:
    """`[DRAWS, rows]`: drawn from the probabilities, or the numbers plus the `known` errors."""
    shape = DRAWS, len(answers)
    if not answers.class_names:
        errors = known.truth - known.predicted
        return answers.predicted + random.choice(errors - errors.mean(), shape)
    if answers.probabilities is None:
        return np.broadcast_to(answers.predicted, shape)
    bounds = answers.probabilities.cumsum(axis=1)[:, :-1]
    return np.sum(bounds < random.random((*shape, 1)), axis=2)


def forecast(half: SecondHalf, score: Score, labels: int, doublings: float = 1) -> Interval:
    """The gain from so many `doublings` of the `labels` that matter to the score."""
    metric = find_metric(score.metric)
    scale = score.mean if metric.is_error else 1.0
    # A curve is also flat before it starts to rise.
    has_learnt = metric.sign * (score.mean - score.guessing) > WORTH_DOUBLING * scale
    unseen = scale * min(1, (UNSEEN if has_learnt else UNSEEN_BEFORE_LEARNING) / max(labels, 1))
    gain = doublings * max(half.expected, half.observed.low, 0)
    return Interval(USUAL_SHARE * gain, 0.0, max(LARGEST_SHARE * gain, unseen))
