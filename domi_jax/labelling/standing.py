"""How good a model of a campaign's labels is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.progress import Progress, without_notices
from domi_jax.labelling.stages import Stage, stages_of
from domi_jax.learners.base import Learner
from domi_jax.learners.config import TrainConfig
from domi_jax.scoring.folds import FEWEST_DOMAINS
from domi_jax.scoring.metrics import check_has_interval, metric_for
from domi_jax.scoring.score import Score
from domi_jax.training.fitting import Order, fit_and_score


class Standing(NamedTuple):
    """`remarks` say why there is no score, or what it leaves out."""

    learner: str
    score: Score | None
    stages: Sequence[Stage]
    remarks: Sequence[str]


def check_scoring(data: DomainData, learner: Learner, config: TrainConfig) -> None:
    """Refuses now what would fail only when the score is read."""
    check_has_interval(config.metric or "accuracy")
    if _why_no_score(data) is None:
        learner.check(TrainConfig(metric=metric_for(data, config.metric)), data)


def standing_of(
    data: DomainData,
    learner: Learner,
    config: TrainConfig,
    seed: int,
    random_labels: bool,
    progress: Progress,
) -> Standing:
    """Its score is that of `train` on the same labels, with `validation="auto"`."""
    if cause := _why_no_score(data):
        return Standing(learner.name, None, (), [f"There is no score yet: {cause}."])
    order = Order(
        learner, Splits(data, None, None, ""), None, config, seed, random_labels=random_labels
    )
    with without_notices():  # they speak of a model that is not kept
        fitted = fit_and_score(order, progress)
    stages = () if fitted.held_out is None else stages_of(fitted.held_out)
    return Standing(learner.name, fitted.result.score, stages, fitted.about_the_score)


def _why_no_score(data: DomainData) -> str | None:
    domains = len(np.unique(data.domain_ids[data.labelled]))
    if domains < FEWEST_DOMAINS:
        have = ("none has any", "only 1 has any", "only 2 have any")[domains]
        return f"it takes labels in at least {FEWEST_DOMAINS} domains, and {have}"
    assert data.y is not None
    return None if len(np.unique(data.y[data.labelled])) > 1 else "all labels so far are the same"
