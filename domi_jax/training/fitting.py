"""From checked data to a `Result`: hold rows out, fit the learner, and score it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from domi_jax.campaign.scorable import scorable_rows
from domi_jax.core.batches import BATCH_SIZE, labelled_part, select_all_domains
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.formatting import counted
from domi_jax.core.labels import remark_if_classes_look_measured, warn_of_unknown_classes
from domi_jax.core.progress import Progress, notices
from domi_jax.core.selection import Selection
from domi_jax.learners.adapting.choosing import adapt_if_it_helps, check_can_adapt
from domi_jax.learners.base import Learner, Outcome, TrainRequest
from domi_jax.learners.config import TrainConfig, Tuning, with_pretrained_weights
from domi_jax.learners.cross_validation import Fit, HeldOut, hold_out
from domi_jax.learners.network.resume import validated_on
from domi_jax.learners.targets import check_classes, check_held_out
from domi_jax.loading.new_rows import read_like
from domi_jax.prediction.trust.stored import Trust
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.metrics import all_scores, find_metric, metric_for
from domi_jax.scoring.predictions import ScoredPredictions, baseline_predictions
from domi_jax.scoring.score import class_scores
from domi_jax.scoring.splits import training_splits
from domi_jax.training.result import Result

_FEW_LABELS_LEFT = 0.6  # of three equal domains, each fold still has two thirds


@dataclass(frozen=True, eq=False)
class Order:
    """What `train` was asked for. `automatic` has it find its own validation rows."""

    learner: Learner
    splits: Splits
    selection: Selection | None
    config: TrainConfig
    seed: int
    tuning: Tuning = field(default_factory=Tuning)
    batch_size: int = BATCH_SIZE
    automatic: bool = True
    score: bool = True
    random_labels: bool = False

    @cached_property
    def fair(self) -> np.ndarray:
        """A mask of the rows that may be scored."""
        data = self.splits.train
        return data.labelled if self.random_labels else scorable_rows(data)


class Fitted(NamedTuple):
    """`splits` and `selection` are as they were trained on."""

    result: Result
    splits: Splits
    selection: Selection | None
    outcome: Outcome
    held_out: HeldOut | None
    about_the_score: list[str]
    fit: Fit


def fit_and_score(order: Order, progress: Progress, checkpoint: PathLike | None = None) -> Fitted:
    learner, splits, chosen, whole = (
        order.learner,
        order.splits,
        order.selection,
        order.splits.train,
    )
    everything = chosen or select_all_domains(whole, order.batch_size, order.seed)
    if order.automatic:
        spare = validated_on(checkpoint) if learner.has_epochs else None
        splits, chosen = training_splits(splits, chosen, order.seed, spare)
    kept = chosen or select_all_domains(splits.train, order.batch_size, order.seed)
    training = _training(order, splits, kept)
    fit = Fit(
        learner,
        training,
        learner.fit(training, progress, checkpoint),
        whole,
        labelled_part(everything, whole),
    )
    adapting = adapt_if_it_helps(fit, order.fair, True, progress) if order.config.adapt else None
    fit = adapting.fit if adapting else fit
    result = replace(_result(fit), adaptation=adapting and adapting.adaptation)
    held_out, said = None, list[str]()
    if order.score:
        evidence = _evidence(order, fit, adapting and adapting.held_out, progress)
        result, held_out, said = _scored(order, fit, result, evidence)
        if result.score or result.score_within:
            result = replace(result, trust=Trust.of(fit, _without_test(order, evidence, progress)))
    said += [adapting.remark] if adapting else []
    result = replace(result, remarks=said + _cost_of_validation(fit))
    return Fitted(result, splits, chosen, fit.outcome, held_out, said, fit)


def _training(order: Order, splits: Splits, kept: Selection) -> TrainRequest:
    """With all gaps filled from the training rows, and all that can be refused before a fit."""
    check_classes(splits.train, kept.indices)
    if order.config.adapt:
        check_can_adapt(splits.train)
    data = splits.train.filled_from(kept.indices)
    validation = _held_out(splits.validation, data, "validation")
    test = _held_out(splits.test, data, "test")
    config, weights = with_pretrained_weights(order.config, order.tuning.pretrained)
    config = replace(config, metric=metric_for(data, config.metric))
    order.learner.check(config, data)
    settings = order.tuning.hyperparameters or {}
    training = TrainRequest(data, kept, config, order.seed, validation, test, settings, weights)
    if unlabelled := len(kept.indices) - len(training.selection.indices):
        said = "Training leaves out %s of the %s rows, which have no label."
        notices.warning(said, f"{unlabelled:,}", f"{len(kept.indices):,}")
    return training


def _held_out(source: DomainData | None, data: DomainData, role: str) -> DomainData | None:
    if source is None:
        return None
    part = read_like(source, data, labels=True, role=role)
    warn_of_unknown_classes(role, part.class_names, data.class_names)
    check_held_out(role, part, data)
    return part


def _result(fit: Fit) -> Result:
    training, (model, config, history, best_epoch, answers) = fit.request, fit.outcome
    if doubt := remark_if_classes_look_measured(model.class_names):
        notices.warning("%s", doubt)
    by_class, baseline = {}, dict[str, float]()
    for role, part in training.held_out.items():
        if model.class_names:
            by_class[role] = _class_lines(answers[role])
        guessed = baseline_predictions(training.data, training.selection.indices, part)
        baseline |= _named(role, all_scores(guessed, config.metric))
    described = history, by_class, baseline, training.data.encoding, training.selection.domains
    return Result(fit.learner.name, config, best_epoch, model, *described)


def _evidence(
    order: Order, fit: Fit, own_domains: HeldOut | None, progress: Progress
) -> HeldOut | None:
    """`own_domains` are the selected ones, if adapting has held them out already."""
    if own_domains is not None and fit.data.in_domains(fit.selection.domains)[order.fair].all():
        return own_domains
    quick = fit.learner.is_cheap_to_refit(fit.outcome, len(fit.selection.indices))
    may_refit = quick and (order.automatic or not order.learner.has_epochs)
    return hold_out(fit, order.fair, may_refit or own_domains is not None, progress)


def _without_test(order: Order, held_out: HeldOut | None, progress: Progress) -> HeldOut | None:
    """The user's test rows steer nothing, so they do not calibrate the model either."""
    if held_out is None or held_out.data is not held_out.fit.request.test:
        return held_out
    fit = held_out.fit._replace(request=replace(held_out.fit.request, test=None))
    return hold_out(fit, order.fair, False, progress)


def _scored(
    order: Order, fit: Fit, result: Result, held_out: HeldOut | None
) -> tuple[Result, HeldOut | None, list[str]]:
    data, learner, fair = fit.data, order.learner, order.fair
    try:
        score = None if held_out is None else held_out.score
    except DomiError as error:  # a part of the rows may be too few for it
        return result, None, [f"There is no score, since a fit without some rows failed: {error}."]
    remarks = []
    if chosen := int(data.labelled.sum() - fair.sum()):
        remarks.append(_left_out(data, fair, chosen))
    if held_out is None or score is None or not held_out.new_domains:
        remarks.insert(0, _why_no_score(fit, fair, held_out))
    if held_out is None or score is None:
        return result, None, remarks
    if order.automatic and not learner.has_epochs and fit.request.validation is None:
        # Its validation rows are those of the cross-validation.
        result.history[0] |= _named("validation", all_scores(held_out.predictions, score.metric))
        result.baseline.update(_named("validation", all_scores(held_out.baseline, score.metric)))
        if result.class_names:
            result.class_scores["validation"] = _class_lines(held_out.predictions)
    if held_out.new_domains:
        return replace(result, score=score), held_out, [*remarks, *_why_too_low(held_out)]
    return replace(result, score_within=score), None, remarks


def _why_too_low(held_out: HeldOut) -> list[str]:
    """Where the scored domains hold most of the labels, as a target's do."""
    folds, data = held_out.folds, held_out.data
    if any(fold.trained is None for fold in folds):
        return []
    kept = [len(held_out.training_rows(fold)) for fold in folds]
    domains = [len(np.unique(data.domain_ids[fold.scored])) for fold in folds]
    share = np.average(kept, weights=domains) / len(held_out.fit.selection.indices)
    if share > _FEW_LABELS_LEFT:
        return []
    return [
        f"The score is probably too low. The scored domains hold most of the labels, so the models "
        f"that were tested on them learnt from only {share:.0%} of all."
    ]


def _left_out(data: DomainData, fair: np.ndarray, count: int) -> str:
    said = f"The score leaves out {counted(count, 'label')}"
    if data.added is not None and data.added.rounds[data.labelled & ~fair].all():
        return f"{said} of rows that were not drawn at random. The model still learns from them."
    return (
        f"{said} in partly labelled domains, which may have been chosen for being hard. If all "
        f"were drawn at random, say {keyword('random_labels', True)}."
    )


def _why_no_score(fit: Fit, fair: np.ndarray, held_out: HeldOut | None) -> str:
    labelled = len(set(fit.data.domain_ids[fit.data.labelled].tolist()))
    if labelled < FEWEST_DOMAINS:
        have = "only 1 has any" if labelled == 1 else f"only {labelled} have any"
        cause = f"it takes labels in at least {FEWEST_DOMAINS} domains, and {have}"
    elif held_out is not None and held_out.score is None:
        metric = find_metric(str(fit.outcome.config.metric)).label
        cause = f"the labels of the held-out domains leave the {metric} undefined"
    elif fair.sum() < 2:
        cause = "too few of the labels were drawn at random"
    elif fit.request.validation is None:
        cause = f"no domain was held out. {keyword('validation', 'auto')} holds some out"
    else:
        cause = (
            f"no whole domain was held out. Give labelled rows of other domains as "
            f"{keyword('test')}, or train {keyword('backbone', 'linear')}, which needs none"
        )
    return f"There is no score on new domains: {cause}."


def _cost_of_validation(fit: Fit) -> list[str]:
    offered, validation = len(fit.selection.indices), fit.request.validation
    if validation is None or not (cost := offered - len(fit.request.selection.indices)):
        return []
    domains = len(fit.selection.domains) - len(fit.request.selection.domains)
    held = counted(domains, "whole domain") if domains else "rows of the training domains"
    return [
        f"The epoch was picked on {held}, which cost {cost:,} of the {offered:,} labelled rows. "
        f"{keyword('validation', 'none')} trains on all of them."
    ]


def _named(role: str, scores: dict[str, float]) -> dict[str, float]:
    return {f"{role}_{name}": score for name, score in scores.items()}


def _class_lines(answers: ScoredPredictions) -> list[dict[str, Any]]:
    return [
        {
            "class": name,
            "rows": each.count,
            "precision": each.precision.mean if each.precision.count else 0.0,
            "recall": each.mean,
            "f1": each.f1,
        }
        for name, each in class_scores(answers).items()
    ]
