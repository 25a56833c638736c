"""How good a model of a campaign's labels is, for two goals.

The goal "new" is the score on new domains. The goal "here" is the score on the target, or without
one on the data's unlabelled rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.sample import LabelSample, label_sample
from domi_jax.campaign.targets import part_key, target_path
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.seeds import generator
from domi_jax.core.threads import one_blas_thread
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
from domi_jax.loading.new_rows import NewRows
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.metrics import check_has_interval, metric_for
from domi_jax.scoring.score import ClassScore, Score
from domi_jax.strategies.features import given_embeddings, read_target
from domi_jax.training.fit_score import FitScore, score_fit
from domi_jax.training.fitting import fit_model

MAX_UNREACHED_SHARE = 0.05  # of the rows that a score is about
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
    def sample(self) -> LabelSample:
        return label_sample(self.data, self.options.random_labels)

    @cached_property
    @one_blas_thread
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
        has_target_score = self.target is not None and self.score_here is not None
        return self.options.goal or ("here" if has_target_score else None)

    @property
    def recall_goal(self) -> str:
        """The goal whose score gives each class its one recall."""
        return "new" if self.score and (self.goal != "here" or not self.score_here) else "here"

    @property
    def recalls(self) -> dict[Name, ClassScore]:
        score = self.by_goal.get(self.recall_goal)
        return score.by_class if score else {}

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
        remarks, count = self._fit_score.remarks, self._unreached_rows_here
        has_rows_here = self.target is not None or self._rows_here.any()
        if self.score_here is not None or not has_rows_here or not (self.score or count):
            return remarks
        rows = f"the {count:,} rows that no label stands for" if count else "those rows"
        no_score_here = (
            f"There is no score {self.goal_phrase('here')} yet: it takes labels that were drawn at "
            f"random from {rows}."
        )
        return [*remarks, no_score_here]

    @property
    def held_out_new(self) -> HeldOut | None:
        """Whole domains, each predicted by a model of the others."""
        return self._fit_score.on_new_domains

    @cached_property
    def held_out_here(self) -> HeldOut | None:
        """Held-out rows that stand for the target, or without one for the unlabelled rows."""
        if self.fit is None or not self._rows_here.any() or self._unreached_rows_here:
            return None
        sample, basis = self.sample.like_unlabelled, "held-out rows like those without a label"
        if self.in_target is not None:
            sample = sample & self.in_target
            basis = "the target's own labelled rows, each held out in turn"
        held_out, weights = (
            hold_out_like(self.fit, sample, self._rows_here, basis),
            self.sample.weights,
        )
        if held_out is not None and weights[sample].any():
            # Rounds draw at different rates. A row of a whole domain counts as an average one.
            average = weights[sample & (weights > 0)].mean()
            held_out = replace(held_out, weights=np.where(weights > 0, weights / average, 1))
        return _if_scored(held_out)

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

    @cached_property
    def _rows_here(self) -> np.ndarray:
        """A mask of the rows of `data` that the goal "here" is about."""
        unlabelled, in_target = ~self.data.labelled, self.in_target
        if in_target is None:
            return unlabelled & (self.target is None)
        return in_target & unlabelled if (in_target & unlabelled).any() else in_target

    @cached_property
    def _unreached_rows_here(self) -> int:
        """How many of those rows no label stands for, if they are enough to change the score.

        Held-out domains stand for the domains that have no label, unless those were added later.
        """
        data, added = self.data, self.data.added
        if added is None or not added.draws:
            return 0
        in_labelled_domain = np.isin(data.domain_ids, data.domain_ids[data.labelled])
        came_later = ~np.isin(added.arrivals, added.arrivals[data.labelled])
        count = int(
            np.sum(self._rows_here & self.sample.unreached & (in_labelled_domain | came_later))
        )
        return count if count > MAX_UNREACHED_SHARE * self._rows_here.sum() else 0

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
        shuffled = generator(self.options.seed, "sample", int(fold.scored[0])).permutation(rows)
        return data.subset(np.sort(shuffled[:UNLABELLED_ROWS_PER_FOLD]))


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
