"""Which of the given rows can speak for a finished model, and the models that predict them."""

from dataclasses import replace
from functools import partial

import numpy as np

from domi_jax.campaign.sample import label_sample
from domi_jax.core.batches import BATCH_SIZE, keep_rows
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted
from domi_jax.core.groups import means_by
from domi_jax.core.progress import Progress
from domi_jax.core.selection import select_all_domains
from domi_jax.data.duplicates import with_copies_marked
from domi_jax.learners import LEARNERS, find_learner
from domi_jax.learners.base import Learner, Outcome, TrainRequest
from domi_jax.learners.cross_validation import (
    Fit,
    Fold,
    HeldOut,
    hold_out_every_domain,
    hold_out_rows,
)
from domi_jax.learners.refitting import refitted, refitter_of
from domi_jax.scoring.holdout import FEWEST_DOMAINS, FOLDS, are_copies
from domi_jax.training.result import Result

FEWEST_ROWS = 20
_COSTLY_FOLDS = 2  # their trainings together cost as much as the model's own
_NEARLY_ALL = 0.9
_NOT_HELD_OUT = "as they are copies of other rows, or no model could do without them"


def held_out_rows(
    result: Result, data: DomainData, random_labels: bool, seed: int, progress: Progress
) -> tuple[HeldOut, list[str]]:
    """And words on the labelled rows that are left out.

    If the data holds the training rows, or as many others of their domains, the model is trained
    again without each domain. Otherwise it predicts the rows itself: those of new domains, or for
    lack of any, those of its own.
    """
    data, sample = with_copies_marked(data)[0], label_sample(data, random_labels)
    fair = sample.fair_rows()
    training = result.training(data)
    learnt = training.learnt if result.trained_on else data.labelled
    is_known, is_training_data = _known_rows(result, data, learnt)
    learner = _learner_to_refit(result) if is_training_data else None
    selection = select_all_domains(data, BATCH_SIZE, seed)
    request = TrainRequest(
        data,
        keep_rows(selection, is_known) if learner else selection,
        training.config if learner else replace(training.config, spurious=None),
        seed,
        hyperparameters=training.settings,
        last_epoch=result.best_epoch,
    )
    outcome = Outcome(result.model, training.config, [], result.best_epoch, {})
    fit = Fit.of(learner or find_learner("linear"), request, outcome, fair)
    held_out: HeldOut | None
    if learner is None:
        held_out, reason = _by_the_model_itself(fit, is_known, learnt)
    else:
        fit = replace(fit, refit=partial(refitted, result.model, learner), progress=progress)
        held_out, reason = _by_refitting(fit), _NOT_HELD_OUT
    scored = sum(len(fold.scored) for fold in held_out.folds) if held_out else 0
    if held_out is None or scored < FEWEST_ROWS:
        raise DomiError(_too_few(result, scored, is_training_data, learner, bool(learnt.any())))
    left_out = {"as the campaign chose them": np.sum(data.labelled & ~fair)}
    left_out[reason] = fair.sum() - scored
    return replace(held_out, weights=sample.score_weights if data.added else None), [
        f"Left out, {why}: {counted(rows, 'row')}." for why, rows in left_out.items() if rows
    ]


def _known_rows(result: Result, data: DomainData, learnt: np.ndarray) -> tuple[np.ndarray, bool]:
    """A mask of the rows of the model's own domains, and whether they can repeat its training."""
    is_known = data.in_domains(result.trained_on)
    if is_known.any():
        # Edited training rows are not recognised, so any that are about as many count as such.
        score = result.score or result.score_within
        are_many = score is None or 2 * np.sum(is_known & data.labelled) >= score.rows
        present = len(
            np.unique(data.domain_ids[is_known & (data.labelled if are_many else learnt)])
        )
        return is_known, 2 * present >= len(result.trained_on)
    # The training rows may have come back under other domains, or without any.
    shares = means_by(learnt[data.labelled], data.domain_ids[data.labelled])
    is_known = np.isin(data.domain_ids, np.flatnonzero(shares >= _NEARLY_ALL))
    return is_known, bool(learnt.sum() >= _NEARLY_ALL * data.labelled.sum())


def _learner_to_refit(result: Result) -> Learner | None:
    """A file holds neither a user's own backbone nor the weights that a network of photos began
    with."""
    if refitter := refitter_of(result.model):
        return refitter[0]
    is_repeatable = result.backbone in LEARNERS and result.encoding.kind != "images"
    return find_learner(result.backbone) if is_repeatable else None


def _by_refitting(fit: Fit) -> HeldOut | None:
    data, folds = fit.data, FOLDS if fit.is_cheap_to_refit else _COSTLY_FOLDS
    if len(np.unique(data.domain_ids[data.labelled])) >= FEWEST_DOMAINS:
        return hold_out_every_domain(fit, folds)
    return hold_out_rows(fit, fit.scorable, "rows of the training domains", folds)


def _by_the_model_itself(fit: Fit, is_known: np.ndarray, learnt: np.ndarray) -> tuple[HeldOut, str]:
    data = fit.data
    if data.copies is not None:
        learnt = learnt | are_copies(data.copies, data.copies[learnt])
    unseen, reason = fit.scorable & ~learnt, "as the model learnt from them, or may have"
    new = unseen & ~is_known & data.named_domains[data.domain_ids]
    if new.sum() < FEWEST_ROWS:
        folds = [Fold(np.flatnonzero(unseen))]
        return HeldOut(fit, data, folds, new_domains=False, basis="the given rows"), reason
    reason = "as the model learnt from their domains" if is_known.any() else reason
    folds = [Fold(np.flatnonzero(new))]
    return HeldOut(fit, data, folds, new_domains=True, basis="new domains"), reason


def _too_few(
    result: Result, scored: int, is_training_data: bool, learner: Learner | None, learnt: bool
) -> str:
    need = (
        f"it takes {FEWEST_ROWS} labelled rows that a model has not learnt from, and there are "
        f"{scored}"
    )
    if learner is not None or not learnt:
        return f"{need}; label more rows"
    if is_training_data:
        return (
            f"{need}. This {result.backbone} model cannot be trained again without some, so give "
            "labelled rows of other domains"
        )
    return f"{need}; give all of the training data, or labelled rows of other domains"
