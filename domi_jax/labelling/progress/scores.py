"""How good a model of a campaign's labels is, for two goals.

The goal "new" is the score on new domains. The goal "here" is the score on the target, or without
one on the data's unlabelled rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.targets import part_key, target_path
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.seeds import generator
from domi_jax.core.types import FeaturesLike, Name
from domi_jax.data.duplicates import shared_rows
from domi_jax.labelling.options import ScoreOptions
from domi_jax.labelling.progress.forecast import LastDoubling, measure_last_doubling
from domi_jax.learners import find_learner
from domi_jax.learners.adapting.choosing import check_can_adapt
from domi_jax.learners.base import Learner
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.cross_validation import (
    Fit,
    Fold,
    HeldOut,
    hold_out_every_label,
    hold_out_like,
)
from domi_jax.learners.estimator import flatten_rows
from domi_jax.loading.new_rows import NewRows
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.metrics import check_has_interval, metric_for
from domi_jax.scoring.score import Score
from domi_jax.strategies.features import given_embeddings, read_target
from domi_jax.training.fit_score import FitScore, score_fit
from domi_jax.training.fitting import fit_model

MAX_NEIGHBOUR_ROWS = 2000  # on each side, when the scored rows nearest to a target's are sought
UNLABELLED_ROWS_PER_FOLD = 500  # on which the models of a forecast are compared


@dataclass(frozen=True, eq=False)
class CampaignScores:
    """Each model is trained, and each score is computed, when it is first read.

    Attributes:
        target: rows from where the model will run, in the encoding of `data`.
        in_target: a mask of the rows of `data` that are the target's, if it is a part of `data`.
    """

    data: DomainData
    options: ScoreOptions
    target: DomainData | None = None
    in_target: np.ndarray | None = None
    progress: Progress = silent

    @cached_property
    def learner(self) -> Learner:
        return find_learner(self.options.learner, "learner")

    def check(self) -> None:
        """Refuse now what would otherwise fail only when a score is read."""
        learner, metric = self.learner, self._config.metric
        check_has_interval(metric or "accuracy")
        if self.options.adapt:
            check_can_adapt(self.data)
        if self._has_two_labels:
            learner.check(TrainConfig(metric=metric_for(self.data, metric)), self.data)

    @cached_property
    def class_counts(self) -> dict[Name, int]:
        data = self.data
        counts = np.bincount(data.class_ids[data.labelled]).tolist() if data.class_names else []
        return dict(zip(data.class_names, counts, strict=True))

    @cached_property
    def fit(self) -> Fit | None:
        """The model of all labels. It is trained as `train` would, so that both give one score."""
        if not (self.options.score and self._has_two_labels):
            return None
        with without_notices():  # they would be about a model that the user never gets
            return fit_model(
                self.learner,
                self.data,
                config=self._config,
                seed=self.options.seed,
                random_labels=self.options.random_labels,
                progress=self.progress,
            )

    @property
    def score(self) -> Score | None:
        return self.held_out_new.score if self.held_out_new else None

    @property
    def score_here(self) -> Score | None:
        return self.held_out_here.score if self.held_out_here else None

    @property
    def by_goal(self) -> dict[str, Score]:
        """Those of the two scores that exist."""
        scores = {"new": self.score, "here": self.score_here}
        return {goal: score for goal, score in scores.items() if score is not None}

    @property
    def goal(self) -> str | None:
        """The goal that the advice follows, or None for both."""
        return self.options.goal or (None if self.target is None else "here")

    def goal_phrase(self, goal: str) -> str:
        if goal == "new":
            return "on new domains"
        return "on the unlabelled rows" if self.target is None else "on the target"

    @property
    def remarks(self) -> list[str]:
        """Why there is no score, or what it leaves out."""
        if not self.options.score:
            return ["The score was not asked for."]
        domain_count = len(np.unique(self.data.domain_ids[self.data.labelled]))
        if domain_count < FEWEST_DOMAINS:
            have = ("none has any", "only 1 has any", "only 2 have any")[domain_count]
            where = "yet" if self.score_here is None else "on new domains yet"
            return [
                f"There is no score {where}: it takes labels in at least {FEWEST_DOMAINS} "
                f"domains, and {have}."
            ]
        if self.fit is None:
            return ["There is no score yet: all labels so far are the same."]
        return self._fit_score.remarks

    @property
    def held_out_new(self) -> HeldOut | None:
        """Whole domains, each predicted by a model of the others."""
        return self._fit_score.on_new_domains

    @cached_property
    def held_out_here(self) -> HeldOut | None:
        """Held-out rows that represent the target, or without one the unlabelled rows."""
        if (fit := self.fit) is None:
            return None
        unlabelled, in_target, held_out = ~self.data.labelled, self.in_target, None
        if self.target is None:
            if unlabelled.any():
                basis = "held-out rows like those without a label"
                held_out = hold_out_like(fit, fit.scorable, unlabelled, basis)
            return _if_scored(held_out)
        if in_target is not None and (scorable := fit.scorable & in_target).any():
            basis = "the target's own labelled rows, each held out in turn"
            represented = in_target & unlabelled if (in_target & unlabelled).any() else in_target
            held_out = hold_out_like(fit, scorable, represented, basis)
        return _if_scored(held_out or self._held_out_nearest_to(self.target))

    @cached_property
    def held_out_every_label(self) -> HeldOut | None:
        """Every labelled row, predicted by a model of the others, if that is quick."""
        if self.fit is None or not self.fit.is_cheap_to_refit:
            return None
        return _if_scored(hold_out_every_label(self.fit))

    @cached_property
    def last_doublings(self) -> dict[str, LastDoubling | None]:
        """For each goal that the advice follows and that has a score."""
        doublings = {}
        for goal, held_out in {"new": self.held_out_new, "here": self.held_out_here}.items():
            if self.goal in (goal, None) and held_out is not None:
                samples = [self._sample_for_goal(goal, held_out, fold) for fold in held_out.folds]
                doublings[goal] = measure_last_doubling(held_out, samples)
        return doublings

    @cached_property
    def _config(self) -> TrainConfig:
        return TrainConfig(metric=self.options.metric, adapt=self.options.adapt)

    @cached_property
    def _fit_score(self) -> FitScore:
        return FitScore() if self.fit is None else score_fit(self.fit)

    @property
    def _has_two_labels(self) -> bool:
        data = self.data
        return data.y is not None and len(np.unique(data.y[data.labelled])) > 1

    def _held_out_nearest_to(self, target: DomainData) -> HeldOut | None:
        """Weight each held-out row by how many of the target's rows lie nearest (Loog 2012)."""
        from sklearn.metrics import pairwise_distances_argmin  # slow to import

        if (held_out := self.held_out_new) is None:
            return None
        scored_rows = np.concatenate([fold.scored for fold in held_out.folds])
        scored_rows = self._sample(scored_rows, MAX_NEIGHBOUR_ROWS)
        target_rows = self._sample(np.arange(len(target)), MAX_NEIGHBOUR_ROWS)
        scored_x = flatten_rows(self.data.x[scored_rows])
        target_x = flatten_rows(target.x[target_rows])
        embeddings = self.data.encoding.embedding_numbers
        _, scale = shift_and_scale(np.vstack([scored_x, target_x]), embeddings)
        nearest = scored_rows[pairwise_distances_argmin(target_x * scale, scored_x * scale)]
        weights = np.bincount(nearest, minlength=len(self.data)).astype(float)
        folds = [f._replace(scored=f.scored[weights[f.scored] > 0]) for f in held_out.folds]
        return replace(
            held_out,
            folds=[fold for fold in folds if len(fold.scored)],
            new_domains=False,
            basis="the held-out rows that are most like the target's, which is a rough guide",
            weights=weights,
        )

    def _sample_for_goal(self, goal: str, held_out: HeldOut, fold: Fold) -> DomainData:
        """Some rows like those that the goal is about."""
        data = self.data
        if goal == "new":  # of the domains that the fold's model did not learn from
            seen_domains = data.domain_ids[held_out.training_rows(fold)]
            rows = np.flatnonzero(~np.isin(data.domain_ids, seen_domains))
        elif self.target is None:
            rows = np.flatnonzero(~data.labelled)
        else:
            data, rows = self.target, np.arange(len(self.target))
        return data.subset(self._sample(rows, UNLABELLED_ROWS_PER_FOLD, salt=int(fold.scored[0])))

    def _sample(self, rows: np.ndarray, count: int, salt: int = 0) -> np.ndarray:
        return np.sort(generator(self.options.seed, "sample", salt).permutation(rows)[:count])


def campaign_scores(
    data: DomainData,
    campaign: LabelledCampaign | None,
    options: ScoreOptions,
    target: NewRows | None,
    features: FeaturesLike | None,
    progress: Progress,
) -> CampaignScores:
    """Read the target, and find its rows in `data`. A target of embeddings cannot be scored."""
    if target is None or given_embeddings(features, data) is not None:
        return CampaignScores(data, options, progress=progress)
    if campaign is not None and (path := target_path(target)) and part_key(path) in campaign.parts:
        in_target = campaign.part_mask(path)
        return CampaignScores(data, options, data.subset(in_target), in_target, progress)
    target_data = read_target(target, data, features=None)
    return CampaignScores(data, options, target_data, shared_rows(target_data, data), progress)


def _if_scored(held_out: HeldOut | None) -> HeldOut | None:
    try:
        return held_out if held_out is not None and held_out.score else None
    except DomiError:  # a fold's training rows may be too few for the learner
        return None
