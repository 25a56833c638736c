"""The second step of `train`: score the model on held-out rows, and say what the score means."""

from dataclasses import dataclass, field

import numpy as np

from domi_jax.campaign.sample import label_sample
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted
from domi_jax.learners.cross_validation import (
    Fit,
    HeldOut,
    hold_out,
    hold_out_rows_of_training_domains,
)
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.metrics import find_metric

# If the folds' models learn from no more than this share of the labels, their score is not the
# model's. If three or more domains are all scored, the share is at least two thirds.
_LOW_SHARE_OF_LABELS = 0.6


@dataclass(frozen=True, eq=False)
class FitScore:
    """The rows that give a model its score, and remarks on it.

    Attributes:
        held_out: its `score` is the model's. None if there is no score.
        remarks: why there is no score on new domains, or what it leaves out.
    """

    held_out: HeldOut | None = None
    remarks: list[str] = field(default_factory=list)

    @property
    def on_new_domains(self) -> HeldOut | None:
        return self.held_out if self.held_out and self.held_out.new_domains else None


def score_fit(fit: Fit) -> FitScore:
    held_out, reason = _rows_to_score(fit), None
    if held_out and (share := _share_of_other_domains(held_out)) <= _LOW_SHARE_OF_LABELS:
        held_out = hold_out_rows_of_training_domains(fit, may_refit=True)
        reason = (
            "There is no score on new domains: the domains that can be scored hold most of the "
            f"labels, so a model without them learns from only {share:.0%}. It takes random labels "
            "in more domains."
        )
    try:
        score = None if held_out is None else held_out.score
    except DomiError as error:  # a part of the rows may be too few for the learner
        failure = f"There is no score, since a fit without some rows failed: {error}."
        return FitScore(remarks=[failure, *fit.remarks])
    remarks = _remarks_on_unscored_labels(fit) + _remarks_on_copies(fit)
    if held_out is None or score is None or not held_out.new_domains:
        remarks.insert(0, reason or _why_no_score(fit, held_out))
    return FitScore(None if score is None else held_out, [*remarks, *fit.remarks])


def _rows_to_score(fit: Fit) -> HeldOut | None:
    """If adapting has already held out the right domains, its folds are used again."""
    if fit.adapting_folds is None:
        may_refit = fit.is_cheap_to_refit and (fit.auto_validation or not fit.learner.has_epochs)
        return hold_out(fit, may_refit)
    if fit.data.in_domains(fit.selection.domains)[fit.scorable].all():
        return fit.adapting_folds
    return hold_out(fit, may_refit=True)


def remarks_on_validation(fit: Fit) -> list[str]:
    """Which held-out rows were left out, and how many rows were set aside to pick the epoch."""
    labelled, trained_on = fit.selection, (fit.picking or fit.request).selection
    rows = len(labelled.indices) - len(trained_on.indices)
    if (fit.picking or fit.request).validation is None or not rows:
        return list(fit.remarks_on_splits)
    if not fit.auto_validation:
        lost = f"Training gave up {counted(rows, 'row')}, so that validation has new ones."
        return [*fit.remarks_on_splits, lost]
    domains = len(labelled.domains) - len(trained_on.domains)
    picked_on = counted(domains, "whole domain") if domains else "rows of the training domains"
    if fit.picking is not None:
        again = f"The epoch was picked on {picked_on}. The model was then trained on all the rows."
        return [*fit.remarks_on_splits, again]
    return [
        *fit.remarks_on_splits,
        f"The epoch was picked on {picked_on}, which cost {rows:,} of the "
        f"{len(labelled.indices):,} labelled rows. {keyword('validation', 'none')} trains on all "
        "of them.",
    ]


def _remarks_on_copies(fit: Fit) -> list[str]:
    if (copies := fit.data.copies) is None:
        return []
    sizes = np.bincount(copies[copies >= 0])
    if not (sizes > 1).any():  # they are copies of validation or test rows
        return []
    return [
        f"{sizes[sizes > 1].sum():,} of the {fit.data.labelled.sum():,} labelled rows have copies: "
        f"they repeat {counted(int(np.sum(sizes > 1)), 'input')}. Only rows of which a model "
        "learnt no copy are scored, so the score is for new inputs."
    ]


def _share_of_other_domains(held_out: HeldOut) -> float:
    """The share of the training rows that lies outside the domains which a fold scores."""
    data, folds = held_out.data, held_out.folds
    if not held_out.new_domains or any(fold.trained is None for fold in folds):
        return 1.0
    trained = data.domain_ids[held_out.fit.selection.indices]
    scored = [np.unique(data.domain_ids[fold.scored]) for fold in folds]
    shares = [1 - np.isin(trained, domains).mean() for domains in scored]
    return float(np.average(shares, weights=list(map(len, scored))))


def _remarks_on_unscored_labels(fit: Fit) -> list[str]:
    data = fit.data
    if not (count := int(data.labelled.sum() - fit.scorable.sum())):
        return []
    start = f"The score leaves out {counted(count, 'label')}"
    if label_sample(data).has_gaps:
        return [
            f"{start}. Some are of a round with many empty lines, which may be the hard rows: fill "
            "those in, or answer '?'."
        ]
    if data.added is not None and data.added.rounds[data.labelled & ~fit.scorable].all():
        return [f"{start} of rows that were not drawn at random. The model still learns from them."]
    return [
        f"{start} in partly labelled domains, which may have been chosen for being hard. If all "
        f"were drawn at random, say {keyword('random_labels', True)}."
    ]


def _why_no_score(fit: Fit, held_out: HeldOut | None) -> str:
    domains = len(np.unique(fit.data.domain_ids[fit.data.labelled]))
    if domains < FEWEST_DOMAINS:
        have = "only 1 has any" if domains == 1 else f"only {domains} have any"
        reason = f"it takes labels in at least {FEWEST_DOMAINS} domains, and {have}"
    elif held_out is not None and held_out.score is None:
        metric = find_metric(str(fit.outcome.config.metric)).label
        reason = f"the labels of the held-out domains leave the {metric} undefined"
    elif fit.scorable.sum() < 2:
        reason = "too few of the labels were drawn at random"
    elif fit.request.validation is None:
        reason = f"no domain was held out. {keyword('validation', 'auto')} holds some out"
    else:
        reason = (
            f"no whole domain was held out. Give labelled rows of other domains as "
            f"{keyword('test')}, or train {keyword('backbone', 'linear')}, which needs none"
        )
    return f"There is no score on new domains: {reason}."
