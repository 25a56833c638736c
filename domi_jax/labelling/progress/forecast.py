"""What twice the labels would probably gain, from what the last doubling of them gained.

That gain is the difference between a model of all labels and a model of a random half. Held-out
rows with labels show it directly, but they are few. So it is also worked out on many rows without
labels, by drawing their labels from the full model's own probabilities.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.sample import label_sample
from domi_jax.core.data import DomainData
from domi_jax.core.groups import ranks_within
from domi_jax.core.seeds import generator
from domi_jax.learners.cross_validation import FoldModel, HeldOut
from domi_jax.scoring.holdout import burst_ids
from domi_jax.scoring.interval import Interval, around
from domi_jax.scoring.jackknife import jackknife_gain
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.scoring.score import Score

LABEL_DRAWS = 10  # simulated labels for each unlabelled row
MIN_DOMAINS_TO_HALVE = 4  # with fewer whole domains, their rows are halved instead
WORTH_DOUBLING = 0.02  # two points, or 2% of an error
# What the next doubling gained on the development sets, as a share of what the last one gained: in
# the median, and at most in nine of ten rounds.
MEDIAN_SHARE, HIGH_SHARE = 0.6, 2.0
# The rule of three: a kind of row that n labels have all missed may still make up 3/n of the data.
# While the model has learnt nothing, far more may be hidden.
UNSEEN_ROWS, UNSEEN_ROWS_BEFORE_LEARNING = 3, 30


class LastDoubling(NamedTuple):
    """Its gain, as `observed` on held-out labels, and as `expected` from simulated ones."""

    observed: Interval
    expected: float


def measure_last_doubling(held_out: HeldOut, samples: Sequence[DomainData]) -> LastDoubling | None:
    """The mean gain over both halves of a random split. None if the labels are too few to halve.

    `samples` has for each fold some rows like those that the score is about, which the fold's
    model did not learn from. Their labels are not used.
    """
    assert held_out.score is not None
    metric = find_metric(held_out.score.metric)
    random = generator(held_out.fit.request.seed, "halves")
    halves = list(filter(held_out.can_train_on, _random_halves(held_out.data, random)))
    if not halves:
        return None
    full = held_out.weighted(held_out.predictions)
    groups = full.domains if held_out.domains_vary else full.rows
    full_on_samples = _predict_samples(held_out, held_out.models, samples)
    simulated_labels = _simulate_labels(full_on_samples, full, random)
    observed, expected = [], []
    for half in halves:
        models = list(held_out.models_trained_on(half))
        halved = held_out.weighted(held_out.predictions_of(models))
        observed.append(jackknife_gain(metric, full, halved, groups))
        halved_on_samples = _predict_samples(held_out, models, samples)
        for labels in simulated_labels:
            full_score = metric.value(replace(full_on_samples, truth=labels))
            halved_score = metric.value(replace(halved_on_samples, truth=labels))
            expected.append(metric.sign * (full_score - halved_score))
    mean = np.mean([gain.mean for gain in observed])
    margin = np.mean([gain.high - gain.mean for gain in observed])
    return LastDoubling(around(float(mean), float(margin), len(full)), float(np.mean(expected)))


def _random_halves(data: DomainData, random: np.random.Generator) -> list[np.ndarray]:
    """Two masks of the labelled rows. Neither a burst nor a domain labelled whole is split."""
    rows = np.flatnonzero(data.labelled)
    domain_ids = data.domain_ids[rows]
    in_whole_domain = label_sample(data).whole_domains[domain_ids]
    if len(np.unique(domain_ids[in_whole_domain])) < MIN_DOMAINS_TO_HALVE:
        in_whole_domain[:] = False
    _, bursts = np.unique(burst_ids(data)[rows], return_inverse=True)
    # Whole domains get negative numbers. They and the bursts are each dealt out in turn.
    unit_ids = np.where(in_whole_domain, -1 - domain_ids, bursts)
    units, unit_of_row = np.unique(unit_ids, return_inverse=True)
    order, in_first_half = random.permutation(len(units)), np.zeros(len(units), bool)
    in_first_half[order] = ranks_within((units[order] >= 0).astype(int)) % 2 == 0
    first_half = np.zeros(len(data), bool)
    first_half[rows] = in_first_half[unit_of_row]
    return [first_half, data.labelled & ~first_half]


def _predict_samples(
    held_out: HeldOut, models: Sequence[FoldModel], samples: Sequence[DomainData]
) -> ScoredPredictions:
    """Each fold's predictions for its sample. The `truth` is a placeholder, to be replaced."""
    any_labelled_row = held_out.folds[0].scored[0]
    parts = []
    for model, sample in zip(models, samples, strict=True):
        rows = np.full(len(sample), any_labelled_row)
        parts.append(
            ScoredPredictions.of(model.predict(sample), model.class_names, held_out.data, rows)
        )
    return ScoredPredictions.joined(parts)


def _simulate_labels(
    predictions: ScoredPredictions, held_out: ScoredPredictions, random: np.random.Generator
) -> np.ndarray:
    """`[LABEL_DRAWS, rows]`: classes drawn by their probabilities, or numbers plus known errors."""
    shape = LABEL_DRAWS, len(predictions)
    if not predictions.class_names:
        errors = held_out.truth - held_out.predicted
        return predictions.predicted + random.choice(errors - errors.mean(), shape)
    if predictions.probabilities is None:
        return np.broadcast_to(predictions.predicted, shape)
    bounds = predictions.probabilities.cumsum(axis=1)[:, :-1]
    return np.sum(bounds < random.random((*shape, 1)), axis=2)


def forecast_gain(last: LastDoubling, score: Score, label_count: int, doublings: float) -> Interval:
    """The gain from so many `doublings` of the `label_count` labels that matter to the score."""
    metric = find_metric(score.metric)
    scale = score.mean if metric.is_error else 1.0
    # A learning curve is also flat before it starts to rise.
    has_learnt = metric.sign * (score.mean - score.guessing) > WORTH_DOUBLING * scale
    unseen_rows = UNSEEN_ROWS if has_learnt else UNSEEN_ROWS_BEFORE_LEARNING
    gain_from_unseen = scale * min(1, unseen_rows / max(label_count, 1))
    gain = doublings * max(last.expected, last.observed.low, 0)
    return Interval(MEDIAN_SHARE * gain, 0.0, max(HIGH_SHARE * gain, gain_from_unseen))
