"""The one way to predict rows by a model that never saw their domain, nor a copy of them.

Every score of a model comes from here, so all calls agree on the same labels and seed.
"""

import copy
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domi_jax.core.batches import keep_rows
from domi_jax.core.data import ONE_DOMAIN, DomainData
from domi_jax.core.encoding import Encoding
from domi_jax.core.names import distinct_and_ids
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import Name
from domi_jax.data.duplicates import copy_numbers
from domi_jax.learners.base import Adaptation, Learner, Model, Outcome, Refit, TrainRequest
from domi_jax.loading.new_rows import read_like
from domi_jax.scoring.holdout import (
    FEWEST_DOMAINS,
    FOLDS,
    HELD_OUT_ROWS,
    are_copies,
    assign_folds,
    burst_and_copy_ids,
    burst_ids,
    folds_without_copies,
    keep_apart,
    spread_over_domains,
)
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.predictions import ModelOutput, ScoredPredictions, baseline_predictions
from domi_jax.scoring.score import Score
from domi_jax.scoring.splits import TrainingSplits

_EACH_DOMAIN_IN_TURN = "the labelled domains, each held out in turn"


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """A finished training, with all that it takes to repeat it on parts of the rows.

    Attributes:
        refit: trains the same kind of model, with the same tuned settings, on other rows.
        data, selection: as they were before any rows were set aside for validation. The
            `copies` of the data are marked.
        scorable: a mask of the rows of `data` whose labels are a fair sample.
        progress: hears of every further training.
        auto_validation: `train` was free to hold rows out.
        picking: the request whose validation rows picked the epoch, if the model was then trained
            again with those rows. The validation scores are those of that first training.
        splits_used: what `train` set aside, for its record. None for the fits of a sweep.
        remarks_on_splits: which validation and test rows were left out, and why.
        adaptation, remarks: if adapting was tried, what came of it, and the same in words.
        adapting_folds: each selected domain in turn, with the models that chose how to adapt.
    """

    learner: Learner
    request: TrainRequest
    outcome: Outcome
    refit: Refit
    data: DomainData
    selection: Selection
    scorable: np.ndarray
    progress: Progress = silent
    auto_validation: bool = True
    picking: TrainRequest | None = None
    splits_used: TrainingSplits | None = None
    remarks_on_splits: tuple[str, ...] = ()
    adaptation: Adaptation | None = None
    remarks: tuple[str, ...] = ()
    adapting_folds: "HeldOut | None" = None

    @classmethod
    def of(
        cls, learner: Learner, request: TrainRequest, outcome: Outcome, scorable: np.ndarray
    ) -> "Fit":
        """For a request from which no rows were set aside."""
        return cls(
            learner=learner,
            request=request,
            outcome=outcome,
            refit=learner.refitter(outcome),
            data=request.data,
            selection=request.selection,
            scorable=scorable,
        )

    @property
    def scored_metric(self) -> str:
        """The model's metric, unless that is a minimum over domains, which has no interval."""
        metric = str(self.outcome.config.metric)
        return "accuracy" if find_metric(metric).is_minimum else metric

    @property
    def is_cheap_to_refit(self) -> bool:
        return self.learner.is_cheap_to_refit(self.outcome, len(self.selection.indices))

    @property
    def scorable_in_selected_domains(self) -> np.ndarray:
        return self.scorable & self.data.in_domains(self.selection.domains)


class Fold(NamedTuple):
    """The `scored` rows, and the rows that their model is `trained` on.

    `trained` is None if the final model predicts them, so that nothing is trained again.
    """

    scored: np.ndarray
    trained: np.ndarray | None = None


class FoldModel(NamedTuple):
    """A fold's model. Its `encoding` fills missing values from its own training rows."""

    model: Model
    encoding: Encoding

    @property
    def class_names(self) -> list[Name]:
        return self.model.class_names

    def predict(self, data: DomainData) -> ModelOutput:
        with without_notices():
            return self.model.predict(self._encoded(data))

    def predict_at(self, data: DomainData, rows: np.ndarray) -> ModelOutput:
        with without_notices():
            return self.model.predict_at(data, rows, self._encoded)

    def _encoded(self, data: DomainData) -> DomainData:
        return read_like(data, self.encoding)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows of `data`, each with a model that did not learn from it.

    Attributes:
        new_domains: that model did not learn from the row's domain either.
        basis: which rows these are, in words.
        weights: per row of `data`, if the scored rows do not all count the same.
    """

    fit: Fit
    data: DomainData
    folds: list[Fold]
    new_domains: bool = field(kw_only=True)
    basis: str = field(kw_only=True)
    weights: np.ndarray | None = field(default=None, kw_only=True)

    @cached_property
    def models(self) -> list[FoldModel]:
        return list(self.models_trained_on(None))

    def with_models(self, fit: Fit, models: list[FoldModel]) -> "HeldOut":
        """The same folds for another fit, whose fold models are already trained."""
        other = replace(self, fit=fit)
        vars(other)["models"] = models  # fills the cached property
        return other

    def models_trained_on(self, labels: np.ndarray | None) -> Iterator[FoldModel]:
        """Each fold's model, from only the rows in the mask `labels`. See `can_train_on`."""
        refits = labels is not None or any(fold.trained is not None for fold in self.folds)
        progress = self.fit.progress if refits else silent
        for number, fold in enumerate(self.folds):
            progress("scoring", number, len(self.folds))
            with without_notices():  # they would repeat for every fold
                model = self._fold_model(fold, labels)
            yield model
        progress("scoring", len(self.folds), len(self.folds))

    def can_train_on(self, labels: np.ndarray) -> bool:
        """Whether every fold has some training rows in the mask `labels`."""
        return all(labels[self.training_rows(fold)].any() for fold in self.folds)

    def training_rows(self, fold: Fold) -> np.ndarray:
        """The rows of `fit.data` that the fold's model learns from."""
        if fold.trained is not None:
            return fold.trained
        data, rows = self.fit.data, self.fit.selection.indices
        in_training_domain = data.in_domains(self.fit.request.selection.domains)[rows]
        rows = rows[in_training_domain & data.labelled[rows]]
        if data.copies is None or self.data.copies is None:
            return rows
        return rows[~are_copies(data.copies[rows], self.data.copies[fold.scored])]

    @cached_property
    def predictions(self) -> ScoredPredictions:
        return self.predictions_of(self.models)

    @one_blas_thread
    def predictions_of(self, models: Iterable[FoldModel]) -> ScoredPredictions:
        """Each fold's scored rows, predicted by the matching one of `models`."""
        by_fold = []
        for model, fold in zip(models, self.folds, strict=True):
            output = model.predict_at(self.data, fold.scored)
            by_fold.append(ScoredPredictions.of(output, model.class_names, self.data, fold.scored))
        return self._joined(by_fold)

    @cached_property
    def baseline(self) -> ScoredPredictions:
        """Always predicting the commonest class of a fold's training rows, or their mean."""
        by_fold = [
            baseline_predictions(self.fit.data, self.training_rows(fold), self.data, fold.scored)
            for fold in self.folds
        ]
        return self._joined(by_fold)

    @cached_property
    def domains_vary(self) -> bool:
        """Whether most rows' models saw nothing of their domain.

        An interval then takes domains for its independent units, and not rows.
        """
        domain_is_new = [
            ~np.isin(self.data.domain_ids[fold.scored], self.fit.data.domain_ids[fold.trained])
            for fold in self.folds
            if fold.trained is not None
        ]
        return self.new_domains or (
            bool(domain_is_new) and np.concatenate(domain_is_new).mean() > 0.5
        )

    def weighted(self, predictions: ScoredPredictions) -> ScoredPredictions:
        """With the weights that the score gives the rows."""
        return predictions.with_domains_alike() if self.new_domains else predictions

    @cached_property
    def score(self) -> Score | None:
        """None if these rows leave the metric undefined, as a single class does for ROC-AUC."""
        score = Score.of(
            self.fit.scored_metric,
            self.predictions,
            self.baseline,
            self.data,
            basis=self.basis,
            domains_vary=self.domains_vary,
            weigh_domains=self.new_domains,
        )
        return None if math.isnan(score.mean) else score

    def _joined(self, by_fold: list[ScoredPredictions]) -> ScoredPredictions:
        joined = ScoredPredictions.joined(by_fold)
        if self.weights is None:
            return joined
        return replace(joined, weights=self.weights[joined.rows])

    def _fold_model(self, fold: Fold, labels: np.ndarray | None) -> FoldModel:
        fit = self.fit
        if fold.trained is None and labels is None:
            return FoldModel(fit.outcome.model, fit.request.data.encoding)
        rows = self.training_rows(fold)
        if labels is not None:
            rows = rows[labels[rows]]
        request = replace(
            fit.request,
            data=fit.data.filled_from(rows),
            selection=keep_rows(fit.selection, np.isin(np.arange(len(fit.data)), rows)),
            validation=None,
            test=None,
        )
        return FoldModel(fit.refit(request), request.data.encoding)


def hold_out(fit: Fit, may_refit: bool) -> HeldOut | None:
    """The best rows to score a model on: those of new domains, or else further rows of its own."""
    return (
        _domains_of_the_data(fit, may_refit)
        or _domains_of_test_or_validation(fit)
        or hold_out_rows_of_training_domains(fit, may_refit)
    )


def hold_out_selected_domains(fit: Fit) -> HeldOut | None:
    """Each selected domain in turn, for a choice that no other domain's labels may steer."""
    scored = fit.scorable_in_selected_domains
    if _domain_count(fit.data, scored) < FEWEST_DOMAINS:
        return None
    folds = _folds(fit, scored, fit.data.domain_ids)
    if _scored_domains(fit.data, folds) < FEWEST_DOMAINS:
        return None
    return HeldOut(fit, fit.data, folds, new_domains=True, basis=_EACH_DOMAIN_IN_TURN)


def hold_out_every_domain(fit: Fit, count: int = FOLDS) -> HeldOut | None:
    """Each selected domain in turn, and all others by the final model."""
    selected = fit.scorable_in_selected_domains
    folds = _folds(fit, selected, fit.data.domain_ids, count=count)
    folds += _folds_of_unseen_domains(fit, fit.scorable & ~selected, may_refit=True)
    if not folds:
        return None
    return HeldOut(fit, fit.data, folds, new_domains=True, basis=_EACH_DOMAIN_IN_TURN)


def hold_out_like(
    fit: Fit, scorable: np.ndarray, unlabelled: np.ndarray, basis: str
) -> HeldOut | None:
    """Rows in the mask `scorable`, held out so that they stand for those in the mask `unlabelled`.

    Some share of the unlabelled rows lies in domains that have labels. The same share of the scored
    rows is taken from those domains and held out singly. The rest is held out with its domain.
    """
    data = fit.data
    domain_has_labels = np.isin(data.domain_ids, data.domain_ids[data.labelled])
    share = float(domain_has_labels[unlabelled].mean())
    random = generator(fit.request.seed, "rows like those at hand")
    rows = random.permutation(np.flatnonzero(scorable))
    candidates = rows[np.isin(data.domain_ids[rows], data.domain_ids[unlabelled])]
    if len(candidates) < FOLDS and share < 1:
        candidates = rows
    singly = candidates[: round(share * len(rows))]
    total = round(len(singly) / share) if len(singly) else len(rows)
    with_domain = rows[~np.isin(rows, singly)][: total - len(singly)]
    if _domain_count(data, data.labelled) < FEWEST_DOMAINS and share < 0.5:
        return None
    groups = _bursts_to_keep_whole(data, singly, unlabelled, random)
    folds = _folds(fit, singly, groups, with_copies=True) + _folds(
        fit, with_domain, data.domain_ids
    )
    if sum(len(fold.scored) for fold in folds) < FOLDS:
        return None
    return HeldOut(fit, data, folds, new_domains=False, basis=basis)


def _bursts_to_keep_whole(
    data: DomainData, scored: np.ndarray, unlabelled: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Per row, a number that it shares with the frames and copies that are held out with it.

    If frames were drawn singly, many unlabelled ones have a labelled twin, and the model really is
    better on those. So the same share of the `scored` rows is parted from its twins.
    """
    if data.copies is not None:  # so far, only the labelled rows were compared
        data = copy.copy(data)
        data.copies = copy_numbers(data)
    bursts = np.unique(burst_and_copy_ids(data), return_inverse=True)[1]
    labels = np.bincount(bursts, data.labelled)[bursts]
    with_twins = np.sum(labels[scored] > 1)
    if not with_twins:
        return bursts
    labelled_twins = labels[unlabelled] - data.labelled[unlabelled]
    share = np.mean(labelled_twins > 0) * len(scored) / with_twins
    is_parted = (random.random(bursts.max() + 1) < share)[bursts]
    return np.where(is_parted, len(data) + np.arange(len(data)), bursts)


def hold_out_every_label(fit: Fit) -> HeldOut | None:
    """All labelled rows, even those chosen for being hard: to check labels, not for a score."""
    return hold_out_rows(fit, fit.data.labelled, "all labelled rows")


def hold_out_rows(fit: Fit, scored: np.ndarray, basis: str, count: int = FOLDS) -> HeldOut | None:
    """The rows in the mask `scored`, each held out with its burst and its copies."""
    folds = _folds(fit, scored, burst_and_copy_ids(fit.data), count=count)
    return HeldOut(fit, fit.data, folds, new_domains=False, basis=basis) if folds else None


def predict_every_row(
    fit: Fit, data: DomainData, is_fitted: np.ndarray, sample: np.ndarray, classes: list[Name]
) -> np.ndarray:
    """A `ModelOutput.table` of all rows, in which those of the mask `sample` err like the others.

    One model predicts each domain. If the domain has rows of the sample, that model learnt from
    none of its labels. Where too few domains have such rows, bursts take their place. A
    model does learn from copies in other domains, since rows outside the sample have such too.

    Args:
        is_fitted: a mask of the rows of `data` that make up `fit.data`. They hold the sample.
    """
    groups = data.domain_ids if _domain_count(data, sample) >= FOLDS else burst_ids(data)
    groups = distinct_and_ids(groups)[1]
    folds = _folds(fit, sample[is_fitted], groups[is_fitted], with_copies=True)
    fold_of_group = np.arange(groups.max() + 1) % max(len(folds), 1)
    for number, fold in enumerate(folds):
        fold_of_group[groups[is_fitted][fold.scored]] = number
    held_out = HeldOut(fit, fit.data, folds, new_domains=False, basis="")
    table = np.zeros((len(data), len(classes) or 1))
    for number, model in enumerate(held_out.models_trained_on(None)):
        rows = np.flatnonzero(fold_of_group[groups] == number)
        table[rows] = model.predict_at(data, rows).table(model.class_names, classes)
    return table


def _domains_of_the_data(fit: Fit, may_refit: bool) -> HeldOut | None:
    """Domains that the selection leaves out need no further training, so they come first."""
    data, validation = fit.data, fit.request.validation
    if _domain_count(data, data.labelled) < FEWEST_DOMAINS:
        return None
    picked_an_epoch = fit.outcome.best_epoch is not None
    selected = fit.scorable_in_selected_domains
    left_out = fit.scorable & ~selected
    if validation is not None and picked_an_epoch:
        not_validated = left_out & ~data.in_domains(validation.domain_names)
        if _domain_count(data, not_validated) >= FEWEST_DOMAINS:
            left_out = not_validated
    not_trained_on = fit.scorable & ~data.in_domains(fit.request.selection.domains)

    folds = _folds_of_unseen_domains(fit, left_out, may_refit)
    if _scored_domains(data, folds) >= FEWEST_DOMAINS:
        basis = "domains that the selection leaves out"
    elif may_refit and len(fit.selection.domains) > 1 and np.sum(selected) > 1:
        folds, basis = _folds(fit, selected, data.domain_ids) + folds, _EACH_DOMAIN_IN_TURN
    else:
        folds = _folds_of_unseen_domains(fit, not_trained_on, may_refit)
        basis = "held-out domains" + (", which also picked the epoch" if picked_an_epoch else "")
    if sum(len(fold.scored) for fold in folds) < 2:
        return None
    return HeldOut(fit, data, folds, new_domains=True, basis=basis)


def _domains_of_test_or_validation(fit: Fit) -> HeldOut | None:
    """The test data comes first, since it has steered nothing."""
    training_domains = len(fit.request.selection.domains)
    for role, data in reversed(fit.request.held_out.items()):
        new = data.labelled & ~data.in_domains([*fit.data.domain_names, ONE_DOMAIN])
        if np.sum(new) > 1 and training_domains + _domain_count(data, new) >= FEWEST_DOMAINS:
            basis = f"the new domains of the {role} data"
            return HeldOut(fit, data, [Fold(np.flatnonzero(new))], new_domains=True, basis=basis)
    return None


def hold_out_rows_of_training_domains(fit: Fit, may_refit: bool) -> HeldOut | None:
    scored = fit.scorable_in_selected_domains
    if may_refit and len(np.unique(burst_and_copy_ids(fit.data)[scored])) > 1:
        return hold_out_rows(fit, scored, "rows of the training domains, each held out in turn")
    for role, data in reversed(fit.request.held_out.items()):
        # Validation rows that were taken from a campaign's labels are as biased as those are.
        is_fair_sample = data.added is None or fit.scorable[fit.data.labelled].all()
        if is_fair_sample and data.in_domains(fit.data.domain_names).all():
            folds = [Fold(np.flatnonzero(data.labelled))]
            return HeldOut(fit, data, folds, new_domains=False, basis=f"the {role} rows")
    return None


def _folds(
    fit: Fit, scored: np.ndarray, groups: np.ndarray, with_copies: bool = False, count: int = FOLDS
) -> list[Fold]:
    """Folds of `scored`, a mask or row numbers.

    No model learns from a group that it scores, nor unless `with_copies` from a scored row's copy.
    """
    data, selected = fit.data, fit.selection.indices
    rows = np.arange(len(data))[scored]
    if not len(rows):
        return []
    labels = data.class_ids if data.values is None else data.values
    seed, trainable = fit.request.seed, selected[data.labelled[selected]]
    fold_of_row = assign_folds(groups[rows], labels[rows], seed, count)
    copies = None if with_copies else data.copies
    folds = folds_without_copies(groups, copies, fold_of_row, rows, trainable, seed)
    return list(map(Fold._make, folds))


def _folds_of_unseen_domains(fit: Fit, scored: np.ndarray, may_refit: bool) -> list[Fold]:
    """The final model predicts those rows in the mask `scored` of which it has learnt no copy.

    If that is less than half of them, further models that lack some of its rows take its place.
    """
    rows, request = np.flatnonzero(scored), fit.request
    _, rows = keep_apart(request.data, request.selection.indices, fit.data, rows, seed=None)
    if may_refit and 2 * len(rows) < scored.sum():
        domains = fit.data.domain_ids
        others = keep_rows(fit.selection, ~np.isin(domains, domains[scored]))
        return _folds(replace(fit, selection=others), scored, burst_and_copy_ids(fit.data))
    if fit.data.x.ndim == 4:  # a network takes long over each image
        rows = spread_over_domains(fit.data, rows, HELD_OUT_ROWS, fit.request.seed)
    return [Fold(rows)] if len(rows) else []


def _scored_domains(data: DomainData, folds: list[Fold]) -> int:
    return _domain_count(data, np.concatenate([fold.scored for fold in folds])) if folds else 0


def _domain_count(data: DomainData, rows: np.ndarray) -> int:
    return len(np.unique(data.domain_ids[rows]))
