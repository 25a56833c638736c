"""How good a model of a campaign's labels is: on new domains, and on the rows at hand."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.seeds import generator
from domi_jax.core.types import Name
from domi_jax.labelling.options import ScoreOptions
from domi_jax.labelling.progress.forecast import ROWS_A_FOLD, SecondHalf, second_half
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
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.metrics import check_has_interval, metric_for
from domi_jax.scoring.score import Score
from domi_jax.training.fit_score import FitScore, score_fit
from domi_jax.training.fitting import fit_model

MOST_COMPARED = 2000  # rows of a target, and scored rows, when the nearest are sought


@dataclass(frozen=True, eq=False)
class CampaignScores:
    """Each figure is computed when it is first read.

    Attributes:
        target: rows from where the model will run, in the encoding of `data`.
        in_target: a mask of the rows of `data` that are the target's.
    """

    data: DomainData
    scoring: ScoreOptions
    target: DomainData | None = None
    in_target: np.ndarray | None = None
    progress: Progress = silent

    @cached_property
    def learner(self) -> Learner:
        return find_learner(self.scoring.learner, "learner")

    def check(self) -> None:
        """Refuses now what would fail only when the score is read."""
        learner, metric = self.learner, self._config.metric
        check_has_interval(metric or "accuracy")
        if self.scoring.adapt:
            check_can_adapt(self.data)
        if self._has_enough_labels:
            learner.check(TrainConfig(metric=metric_for(self.data, metric)), self.data)

    @cached_property
    def _config(self) -> TrainConfig:
        return TrainConfig(metric=self.scoring.metric, adapt=self.scoring.adapt)

    @property
    def _has_enough_labels(self) -> bool:
        data = self.data
        return data.y is not None and len(np.unique(data.y[data.labelled])) > 1

    @cached_property
    def class_counts(self) -> dict[Name, int]:
        data = self.data
        counts = np.bincount(data.class_ids[data.labelled]).tolist() if data.class_names else []
        return dict(zip(data.class_names, counts, strict=True))

    @cached_property
    def fit(self) -> Fit | None:
        """That of `train` with `validation="auto"`, so that the two give one score."""
        if not (self.scoring.score and self._has_enough_labels):
            return None
        with without_notices():  # they speak of a model that is not kept
            return fit_model(
                self.learner,
                self.data,
                config=self._config,
                seed=self.scoring.seed,
                random_labels=self.scoring.random_labels,
                progress=self.progress,
            )

    @cached_property
    def _fit_score(self) -> FitScore:
        return FitScore() if self.fit is None else score_fit(self.fit, progress=self.progress)

    @property
    def score(self) -> Score | None:
        return self.on_new_domains.score if self.on_new_domains else None

    @property
    def remarks(self) -> list[str]:
        """Why there is no score, or what it leaves out."""
        if not self.scoring.score:
            return ["The score was not asked for."]
        domains = len(np.unique(self.data.domain_ids[self.data.labelled]))
        if domains < FEWEST_DOMAINS:
            have = ("none has any", "only 1 has any", "only 2 have any")[domains]
            where = "yet" if self.score_here is None else "on new domains yet"
            return [
                f"There is no score {where}: it takes labels in at least {FEWEST_DOMAINS} "
                f"domains, and {have}."
            ]
        if self.fit is None:
            return ["There is no score yet: all labels so far are the same."]
        return self._fit_score.remarks

    @property
    def on_new_domains(self) -> HeldOut | None:
        return self._fit_score.on_new_domains

    @cached_property
    def here(self) -> HeldOut | None:
        """Held-out rows that stand for the target, or else for the unlabelled rows."""
        if self.fit is None:
            return None
        fit, fair, unlabelled = self.fit, self.fit.scorable, ~self.data.labelled
        found = None
        if self.target is None and unlabelled.any():
            basis = "held-out rows like those without a label"
            found = hold_out_like(fit, fair, unlabelled, basis, self.progress)
        elif self.target is not None:
            if (mask := self.in_target) is not None and (fair & mask).any():
                basis = "the target's own labelled rows, each held out in turn"
                wanted = mask & unlabelled if (mask & unlabelled).any() else mask
                found = hold_out_like(fit, fair & mask, wanted, basis, self.progress)
            found = found or self._nearest_to(self.target)
        return found if found is not None and _score_of(found) else None

    @property
    def score_here(self) -> Score | None:
        return self.here.score if self.here else None

    @property
    def goal(self) -> str | None:
        """The score that the advice follows, or None for both."""
        return self.scoring.goal or (None if self.target is None else "here")

    def where(self, goal: str) -> str:
        """What that goal's score speaks of."""
        here = "on the unlabelled rows" if self.target is None else "on the target"
        return "on new domains" if goal == "new" else here

    def _nearest_to(self, target: DomainData) -> HeldOut | None:
        """Rows of new domains, each counting for the target's rows that lie nearest (Loog 2012)."""
        from sklearn.metrics import pairwise_distances_argmin  # slow to import

        if (held_out := self.on_new_domains) is None:
            return None
        scored = self._sample(np.concatenate([f.scored for f in held_out.folds]), MOST_COMPARED)
        ours = flatten_rows(self.data.x[scored])
        theirs = flatten_rows(target.x[self._sample(np.arange(len(target)), MOST_COMPARED)])
        scale = shift_and_scale(np.vstack([ours, theirs]), self.data.encoding.embedding_numbers)[1]
        nearest = scored[pairwise_distances_argmin(theirs * scale, ours * scale)]
        weights = np.bincount(nearest, minlength=len(self.data)).astype(float)
        folds = [f._replace(scored=f.scored[weights[f.scored] > 0]) for f in held_out.folds]
        return replace(
            held_out,
            folds=[fold for fold in folds if len(fold.scored)],
            new_domains=False,
            basis="the held-out rows that are most like the target's, which is a rough guide",
            weights=weights,
        )

    @cached_property
    def every_label(self) -> HeldOut | None:
        """Each labelled row with a model of the others, if that is quick."""
        if (fit := self.fit) is None or not fit.is_cheap_to_refit:
            return None
        found = hold_out_every_label(fit, self.progress)
        return found if found is not None and _score_of(found) else None

    @cached_property
    def second_halves(self) -> dict[str, SecondHalf | None]:
        """By goal, for the scores that the advice follows and that there are."""
        goals = {
            "new": (self.on_new_domains, self._rows_of_new_domains),
            "here": (self.here, self._rows_here),
        }
        return {
            name: second_half(held_out, rows_for)
            for name, (held_out, rows_for) in goals.items()
            if self.goal in (name, None) and held_out is not None
        }

    def _rows_of_new_domains(self, fold: Fold) -> DomainData:
        assert self.on_new_domains is not None
        owners, trained = self.data.domain_ids, self.on_new_domains.training_rows(fold)
        return self._some(self.data, np.flatnonzero(~np.isin(owners, owners[trained])), fold)

    def _rows_here(self, fold: Fold) -> DomainData:
        if self.target is None:
            return self._some(self.data, np.flatnonzero(~self.data.labelled), fold)
        return self._some(self.target, np.arange(len(self.target)), fold)

    def _some(self, data: DomainData, rows: np.ndarray, fold: Fold) -> DomainData:
        return data.subset(self._sample(rows, ROWS_A_FOLD, int(fold.scored[0])))

    def _sample(self, rows: np.ndarray, count: int, turn: int = 0) -> np.ndarray:
        return np.sort(generator(self.scoring.seed, "sample", turn).permutation(rows)[:count])


def _score_of(held_out: HeldOut) -> Score | None:
    try:
        return held_out.score
    except DomiError:  # a part of the rows may be too few for the learner
        return None
