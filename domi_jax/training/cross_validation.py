"""The one way to predict rows by a model that never saw their domain.

Every score of a model comes from here, so all calls agree on the same labels and seed.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domi_jax.core.batches import only_rows
from domi_jax.core.data import ONE_DOMAIN, DomainData
from domi_jax.core.errors import DivergedError
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.selection import Selection
from domi_jax.data.new_inputs import read_like
from domi_jax.learners.base import Learner, Model, Outcome, Training
from domi_jax.scoring.answers import Answers, guess
from domi_jax.scoring.folds import FEWEST_DOMAINS, deal
from domi_jax.scoring.holdout import HELD_OUT_ROWS, spread_over_domains
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.score import Score


class Fit(NamedTuple):
    """A finished training. `data` and `selection` are as they were before validation took rows."""

    learner: Learner
    training: Training
    outcome: Outcome
    data: DomainData
    selection: Selection


class Fold(NamedTuple):
    """`scored` rows, and the rows that their model may learn from; None for the final model."""

    scored: np.ndarray
    trained: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows of `data`, each with a model that did not learn from it.

    Attributes:
        new_domains: nor did that model learn from the row's domain.
        basis: which rows these are, in words.
    """

    fit: Fit
    data: DomainData
    folds: list[Fold]
    new_domains: bool
    basis: str
    progress: Progress = silent

    @cached_property
    def answers(self) -> Answers:
        return self.answers_from(None)

    def answers_from(self, known: np.ndarray | None) -> Answers:
        """Had only the labels in the mask `known` been there. Each fold must keep some."""
        parts = []
        refits = known is not None or any(fold.trained is not None for fold in self.folds)
        progress = self.progress if refits else silent
        with without_notices():  # they would repeat for every fold
            for number, fold in enumerate(self.folds):
                progress("scoring", number, len(self.folds))
                model, like = self._model(fold, known)
                predicted = model.predict(read_like(self.data.subset(fold.scored), like))
                parts.append(Answers.of(predicted, model.class_names, self.data, fold.scored))
        progress("scoring", len(self.folds), len(self.folds))
        return Answers.joined(parts)

    def training_rows(self, fold: Fold) -> np.ndarray:
        if fold.trained is not None:
            return fold.trained
        # The final model's rows, in the numbers that they had before validation took some.
        data, rows = self.fit.data, self.fit.selection.indices
        learnt = data.in_domains(self.fit.training.selection.domains)[rows]
        return rows[learnt & data.labelled[rows]]

    @cached_property
    def guessed(self) -> Answers:
        """Those of always giving the commonest class of the training rows, or their mean."""
        data, parts = self.fit.data, []
        for fold in self.folds:
            predicted = guess(data, self.training_rows(fold), len(fold.scored))
            parts.append(Answers.of(predicted, data.class_names, self.data, fold.scored))
        return Answers.joined(parts)

    @cached_property
    def score(self) -> Score | None:
        """None if these rows leave the metric undefined, as one class does for ROC-AUC."""
        metric = str(self.fit.outcome.config.metric)
        metric = "accuracy" if find_metric(metric).is_minimum else metric
        how = dict.fromkeys(("domains_vary", "weigh_domains"), self.new_domains)
        score = Score.of(metric, self.answers, self.guessed, self.data, basis=self.basis, **how)
        return None if math.isnan(score.mean) else score

    def _model(self, fold: Fold, known: np.ndarray | None) -> tuple[Model, DomainData]:
        """Also the data whose encoding it has."""
        learner, training, outcome, data, selection = self.fit
        if fold.trained is None and known is None:
            return outcome.model, training.data
        rows = self.training_rows(fold)
        rows = rows if known is None else rows[known[rows]]
        learner, config = learner.settled(outcome)
        kept, data = (
            only_rows(selection, np.isin(np.arange(len(data)), rows)),
            data.filled_from(rows),
        )
        again = replace(
            training, data=data, selection=kept, config=config, validation=None, test=None
        )
        ((_, refit),) = learner.fit_all([again], None, silent)
        if isinstance(refit, DivergedError):
            raise refit
        return refit.model, data


def hold_out(fit: Fit, fair: np.ndarray, may_refit: bool, progress: Progress) -> HeldOut | None:
    """The best evidence that there is. `fair` is a mask of the rows that may be scored."""
    found = _of_new_domains(fit, fair, may_refit) or _of_given_domains(fit)
    found = found or _of_further_rows(fit, fair, may_refit)
    return found and replace(found, progress=progress)


def _of_new_domains(fit: Fit, fair: np.ndarray, may_refit: bool) -> HeldOut | None:
    """Domains that the selection leaves out cost nothing, so they come first."""
    data, validation = fit.data, fit.training.validation
    if _count(data, data.labelled) < FEWEST_DOMAINS:
        return None
    selected = fair & data.in_domains(fit.selection.domains)
    unseen = fair & ~data.in_domains(fit.training.selection.domains)
    left_out = fair & ~selected
    if validation is not None and fit.outcome.best_epoch is not None:
        untouched = left_out & ~data.in_domains(validation.domain_names)
        left_out = untouched if _count(data, untouched) >= FEWEST_DOMAINS else left_out
    if _count(data, left_out) >= FEWEST_DOMAINS:
        return HeldOut(
            fit, data, _final(fit, left_out), True, "domains that the selection leaves out"
        )
    if may_refit and len(fit.selection.domains) > 1 and np.sum(selected) > 1:
        folds = _cross_validated(fit, selected, data.domain_ids) + _final(fit, left_out)
        return HeldOut(fit, data, folds, True, "the labelled domains, each held out in turn")
    if np.sum(unseen) > 1:
        picked = fit.outcome.best_epoch is not None
        basis = "held-out domains, which also picked the epoch" if picked else "held-out domains"
        return HeldOut(fit, data, _final(fit, unseen), True, basis)
    return None


def _of_given_domains(fit: Fit) -> HeldOut | None:
    trained = fit.training.selection.domains
    for role, part in reversed(fit.training.held_out.items()):  # test rows have steered nothing
        new = part.labelled & ~part.in_domains([*fit.data.domain_names, ONE_DOMAIN])
        if np.sum(new) > 1 and len(trained) + _count(part, new) >= FEWEST_DOMAINS:
            basis = f"the new domains of the {role} data"
            return HeldOut(fit, part, [Fold(np.flatnonzero(new))], True, basis)
    return None


def _of_further_rows(fit: Fit, fair: np.ndarray, may_refit: bool) -> HeldOut | None:
    data = fit.data
    scored = fair & data.in_domains(fit.selection.domains)
    groups = np.arange(len(data)) if data.sequences is None else data.sequences
    if may_refit and len(np.unique(groups[scored])) > 1:
        folds = _cross_validated(fit, scored, groups)
        return HeldOut(
            fit, data, folds, False, "rows of the training domains, each held out in turn"
        )
    for role, part in reversed(fit.training.held_out.items()):
        # Validation rows that were set apart from a campaign's labels are as hard as those.
        is_fair = part.added is None or fair[data.labelled].all()
        if is_fair and part.in_domains(data.domain_names).all():
            folds = [Fold(np.flatnonzero(part.labelled))]
            return HeldOut(fit, part, folds, False, f"the {role} rows")
    return None


def _cross_validated(fit: Fit, scored: np.ndarray, groups: np.ndarray) -> list[Fold]:
    """No model learns from a row that shares its group with one that it is scored on."""
    data, rows, kept = fit.data, np.flatnonzero(scored), fit.selection.indices
    labels = data.class_ids if data.values is None else data.values
    numbers, folds = deal(groups[rows], labels[rows], fit.training.seed), []
    for held in (rows[numbers == number] for number in np.unique(numbers)):
        trained = kept[data.labelled[kept] & ~np.isin(groups[kept], groups[held])]
        if len(trained):
            folds.append(Fold(held, trained))
    return folds


def _final(fit: Fit, scored: np.ndarray) -> list[Fold]:
    rows = np.flatnonzero(scored)
    if fit.data.x.ndim == 4:  # a network takes long over each image
        rows = spread_over_domains(fit.data, rows, HELD_OUT_ROWS, fit.training.seed)
    return [Fold(rows)] if len(rows) else []


def _count(data: DomainData, rows: np.ndarray) -> int:
    return len(np.unique(data.domain_ids[rows]))
