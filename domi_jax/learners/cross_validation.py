"""The one way to predict rows by a model that never saw their domain.

Every score of a model comes from here, so all calls agree on the same labels and seed.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domi_jax.core.batches import keep_rows
from domi_jax.core.data import ONE_DOMAIN, DomainData
from domi_jax.core.encoding import Encoding
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.core.types import Name
from domi_jax.learners.base import Learner, Model, Outcome, TrainRequest
from domi_jax.loading.new_rows import read_like
from domi_jax.scoring.holdout import (
    FEWEST_DOMAINS,
    FOLDS,
    HELD_OUT_ROWS,
    assign_folds,
    spread_over_domains,
)
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions, baseline_output
from domi_jax.scoring.score import Score

_IN_TURN = "the labelled domains, each held out in turn"


class Fit(NamedTuple):
    """A finished training. `data` and `selection` are as they were before validation took rows."""

    learner: Learner
    request: TrainRequest
    outcome: Outcome
    data: DomainData
    selection: Selection

    @property
    def scored_metric(self) -> str:
        """Its own, unless that is a minimum over domains, which has no honest interval."""
        metric = str(self.outcome.config.metric)
        return "accuracy" if find_metric(metric).is_minimum else metric


class Fold(NamedTuple):
    """`scored` rows, and the rows that their model may learn from; None for the final model."""

    scored: np.ndarray
    trained: np.ndarray | None = None


class FoldModel(NamedTuple):
    """`like` fills the gaps of new rows from those that it learnt from."""

    model: Model
    like: Encoding

    @property
    def class_names(self) -> list[Name]:
        return self.model.class_names

    def predict(self, rows: DomainData) -> ModelOutput:
        with without_notices():
            return self.model.predict(read_like(rows, self.like))

    def predict_at(self, data: DomainData, rows: np.ndarray) -> ModelOutput:
        with without_notices():
            return self.model.predict_at(data, rows, lambda some: read_like(some, self.like))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows of `data`, each with a model that did not learn from it.

    Attributes:
        new_domains: nor did that model learn from the row's domain.
        basis: which rows these are, in words.
        weights: per row of `data`, if the scored rows do not all count the same.
    """

    fit: Fit
    data: DomainData
    folds: list[Fold]
    new_domains: bool
    basis: str
    progress: Progress = silent
    weights: np.ndarray | None = field(default=None, kw_only=True)

    @cached_property
    def models(self) -> list[FoldModel]:
        return list(self.models_trained_on(None))

    def with_models(self, fit: Fit, models: list[FoldModel]) -> "HeldOut":
        """The same folds for another fit, whose models for them are there already."""
        other = replace(self, fit=fit)
        vars(other)["models"] = models
        return other

    def models_trained_on(self, known: np.ndarray | None) -> Iterator[FoldModel]:
        """Each fold's, had only the labels in the mask `known` been there. See `can_train_on`."""
        refits = known is not None or any(fold.trained is not None for fold in self.folds)
        progress = self.progress if refits else silent
        for number, fold in enumerate(self.folds):
            progress("scoring", number, len(self.folds))
            with without_notices():  # they would repeat for every fold
                model = self._model(fold, known)
            yield model
        progress("scoring", len(self.folds), len(self.folds))

    def can_train_on(self, known: np.ndarray) -> bool:
        """Whether every fold keeps some of the labels in that mask."""
        return all(known[self.training_rows(fold)].any() for fold in self.folds)

    @cached_property
    def predictions(self) -> ScoredPredictions:
        return self.predictions_of(self.models)

    def predictions_of(self, models: Iterable[FoldModel]) -> ScoredPredictions:
        parts = [
            ScoredPredictions.of(
                each.predict_at(self.data, fold.scored), each.class_names, self.data, fold.scored
            )
            for each, fold in zip(models, self.folds, strict=True)
        ]
        return self._joined(parts)

    @cached_property
    def domains_vary(self) -> bool:
        """Whether most rows' models saw nothing of their domain, so that domains are the units."""
        owners = self.data.domain_ids
        unseen = [
            ~np.isin(owners[fold.scored], self.fit.data.domain_ids[fold.trained])
            for fold in self.folds
            if fold.trained is not None
        ]
        return self.new_domains or (bool(unseen) and np.concatenate(unseen).mean() > 0.5)

    def weighted(self, answers: ScoredPredictions) -> ScoredPredictions:
        """With the weights that the score gives them."""
        return answers.with_domains_alike() if self.new_domains else answers

    def _joined(self, parts: list[ScoredPredictions]) -> ScoredPredictions:
        joined = ScoredPredictions.joined(parts)
        return (
            joined if self.weights is None else replace(joined, weights=self.weights[joined.rows])
        )

    def training_rows(self, fold: Fold) -> np.ndarray:
        if fold.trained is not None:
            return fold.trained
        # The final model's rows, in the numbers that they had before validation took some.
        data, rows = self.fit.data, self.fit.selection.indices
        learnt = data.in_domains(self.fit.request.selection.domains)[rows]
        return rows[learnt & data.labelled[rows]]

    @cached_property
    def baseline(self) -> ScoredPredictions:
        """Those of always giving the commonest class of the training rows, or their mean."""
        data, parts = self.fit.data, []
        for fold in self.folds:
            predicted = baseline_output(data, self.training_rows(fold), len(fold.scored))
            parts.append(ScoredPredictions.of(predicted, data.class_names, self.data, fold.scored))
        return self._joined(parts)

    @cached_property
    def score(self) -> Score | None:
        """None if these rows leave the metric undefined, as one class does for ROC-AUC."""
        metric = self.fit.scored_metric
        how = {"domains_vary": self.domains_vary, "weigh_domains": self.new_domains}
        score = Score.of(
            metric, self.predictions, self.baseline, self.data, basis=self.basis, **how
        )
        return None if math.isnan(score.mean) else score

    def _model(self, fold: Fold, known: np.ndarray | None) -> FoldModel:
        learner, training, outcome, data, selection = self.fit
        if fold.trained is None and known is None:
            return FoldModel(outcome.model, training.data.encoding)
        rows = self.training_rows(fold)
        rows = rows if known is None else rows[known[rows]]
        learner, config = learner.with_tuned_settings(outcome)
        kept, data = (
            keep_rows(selection, np.isin(np.arange(len(data)), rows)),
            data.filled_from(rows),
        )
        again = replace(
            training, data=data, selection=kept, config=config, validation=None, test=None
        )
        return FoldModel(learner.fit_untuned(again, silent).model, data.encoding)


def hold_out(fit: Fit, fair: np.ndarray, may_refit: bool, progress: Progress) -> HeldOut | None:
    """The best evidence that there is. `fair` is a mask of the rows that may be scored."""
    found = _of_new_domains(fit, fair, may_refit) or _of_given_domains(fit)
    found = found or _of_further_rows(fit, fair, may_refit)
    return found and replace(found, progress=progress)


def hold_out_own_domains(fit: Fit, fair: np.ndarray, progress: Progress) -> HeldOut | None:
    """Each selected domain in turn, so that no other domain's labels steer what is chosen by it."""
    selected = fair & fit.data.in_domains(fit.selection.domains)
    if _count(fit.data, selected) < FEWEST_DOMAINS:
        return None
    folds = _cross_validated(fit, selected, fit.data.domain_ids)
    return HeldOut(fit, fit.data, folds, True, _IN_TURN, progress)


def hold_out_like(
    fit: Fit, fair: np.ndarray, wanted: np.ndarray, basis: str, progress: Progress
) -> HeldOut | None:
    """`fair` rows that stand for the unlabelled rows in the mask `wanted`.

    Some of those lie in domains that have labels. As large a share of the scored rows is held out
    one by one, from just those domains. The others are held out with their whole domain.
    """
    data = fit.data
    begun = np.isin(data.domain_ids, data.domain_ids[data.labelled])
    share = float(begun[wanted].mean())
    rows = generator(fit.request.seed, "rows like those at hand").permutation(np.flatnonzero(fair))
    beside = rows[np.isin(data.domain_ids[rows], data.domain_ids[wanted])]
    if len(beside) < FOLDS and share < 1:
        beside = rows
    single = beside[: round(share * len(rows))]
    total = round(len(single) / share) if len(single) else len(rows)
    with_domain = rows[~np.isin(rows, single)][: total - len(single)]
    if _count(data, data.labelled) < FEWEST_DOMAINS and share < 0.5:
        return None
    folds = _cross_validated(fit, single, burst_ids(data))
    folds += _cross_validated(fit, with_domain, data.domain_ids)
    if sum(len(fold.scored) for fold in folds) < FOLDS:
        return None
    return HeldOut(fit, data, folds, False, basis, progress)


def hold_out_every_label(fit: Fit, progress: Progress) -> HeldOut | None:
    """Chosen rows too, each with a model of the other rows. That is no score, but a check."""
    folds = _cross_validated(fit, fit.data.labelled, burst_ids(fit.data))
    return HeldOut(fit, fit.data, folds, False, "all labelled rows", progress) if folds else None


def predict_every_row(
    fit: Fit, sample: np.ndarray, classes: list[Name], progress: Progress
) -> np.ndarray:
    """A table as in `ModelOutput.table`, in which the rows of `sample` err as all others do.

    Each domain is predicted by one model, which was given no label of it if it has any of those
    rows. Where too few domains have, bursts take their place.
    """
    data = fit.data
    groups = data.domain_ids if _count(data, sample) >= FOLDS else burst_ids(data)
    groups = np.unique(groups, return_inverse=True)[1]
    folds = _cross_validated(fit, sample, groups)
    table, turns = (
        np.zeros((len(data), len(classes) or 1)),
        np.arange(groups.max() + 1) % max(len(folds), 1),
    )
    for turn, fold in enumerate(folds):
        turns[groups[fold.scored]] = turn
    for turn, model in enumerate(
        HeldOut(fit, data, folds, False, "", progress).models_trained_on(None)
    ):
        rows = np.flatnonzero(turns[groups] == turn)
        table[rows] = model.predict_at(data, rows).table(model.class_names, classes)
    return table


def burst_ids(data: DomainData) -> np.ndarray:
    """Per row, a number that it shares only with the other frames of its burst."""
    return np.arange(len(data)) if data.sequences is None else data.sequences


def _of_new_domains(fit: Fit, fair: np.ndarray, may_refit: bool) -> HeldOut | None:
    """Domains that the selection leaves out cost nothing, so they come first."""
    data, validation = fit.data, fit.request.validation
    if _count(data, data.labelled) < FEWEST_DOMAINS:
        return None
    selected = fair & data.in_domains(fit.selection.domains)
    unseen = fair & ~data.in_domains(fit.request.selection.domains)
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
        return HeldOut(fit, data, folds, True, _IN_TURN)
    if np.sum(unseen) > 1:
        picked = fit.outcome.best_epoch is not None
        basis = "held-out domains, which also picked the epoch" if picked else "held-out domains"
        return HeldOut(fit, data, _final(fit, unseen), True, basis)
    return None


def _of_given_domains(fit: Fit) -> HeldOut | None:
    trained = fit.request.selection.domains
    for role, part in reversed(fit.request.held_out.items()):  # test rows have steered nothing
        new = part.labelled & ~part.in_domains([*fit.data.domain_names, ONE_DOMAIN])
        if np.sum(new) > 1 and len(trained) + _count(part, new) >= FEWEST_DOMAINS:
            basis = f"the new domains of the {role} data"
            return HeldOut(fit, part, [Fold(np.flatnonzero(new))], True, basis)
    return None


def _of_further_rows(fit: Fit, fair: np.ndarray, may_refit: bool) -> HeldOut | None:
    data = fit.data
    scored = fair & data.in_domains(fit.selection.domains)
    groups = burst_ids(data)
    if may_refit and len(np.unique(groups[scored])) > 1:
        folds = _cross_validated(fit, scored, groups)
        return HeldOut(
            fit, data, folds, False, "rows of the training domains, each held out in turn"
        )
    for role, part in reversed(fit.request.held_out.items()):
        # Validation rows that were set apart from a campaign's labels are as hard as those.
        is_fair = part.added is None or fair[data.labelled].all()
        if is_fair and part.in_domains(data.domain_names).all():
            folds = [Fold(np.flatnonzero(part.labelled))]
            return HeldOut(fit, part, folds, False, f"the {role} rows")
    return None


def _cross_validated(fit: Fit, scored: np.ndarray, groups: np.ndarray) -> list[Fold]:
    """No model learns from a row that shares its group with one that it is scored on.

    `scored` is a mask, or rows.
    """
    data, rows, kept = fit.data, np.arange(len(fit.data))[scored], fit.selection.indices
    if not len(rows):
        return []
    labels = data.class_ids if data.values is None else data.values
    numbers, folds = assign_folds(groups[rows], labels[rows], fit.request.seed), []
    for held in (rows[numbers == number] for number in np.unique(numbers)):
        trained = kept[data.labelled[kept] & ~np.isin(groups[kept], groups[held])]
        if len(trained):
            folds.append(Fold(held, trained))
    return folds


def _final(fit: Fit, scored: np.ndarray) -> list[Fold]:
    rows = np.flatnonzero(scored)
    if fit.data.x.ndim == 4:  # a network takes long over each image
        rows = spread_over_domains(fit.data, rows, HELD_OUT_ROWS, fit.request.seed)
    return [Fold(rows)] if len(rows) else []


def _count(data: DomainData, rows: np.ndarray) -> int:
    return len(np.unique(data.domain_ids[rows]))
