"""The first step of `train`: set validation rows aside, fit the learner, and adapt the model."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from domi_jax.campaign.sample import label_sample
from domi_jax.core.batches import BATCH_SIZE, labelled_part, select_all_domains
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.labels import warn_of_unknown_classes
from domi_jax.core.progress import Progress, notices, silent, without_notices
from domi_jax.core.selection import Selection
from domi_jax.data.duplicates import splits_with_copies_marked
from domi_jax.learners.adapting.choosing import adapt_if_it_helps, check_can_adapt
from domi_jax.learners.base import Learner, TrainRequest
from domi_jax.learners.config import TrainConfig, Tuning, with_pretrained_weights
from domi_jax.learners.cross_validation import Fit
from domi_jax.learners.estimator import ArrayLearner
from domi_jax.learners.network.resume import validation_unit
from domi_jax.learners.targets import check_classes, check_held_out
from domi_jax.loading.new_rows import read_like
from domi_jax.scoring.holdout import FEWEST_DOMAINS, FEWEST_TO_SPARE_A_DOMAIN
from domi_jax.scoring.metrics import metric_for
from domi_jax.scoring.splits import TrainingSplits, training_splits, without_leaks
from domi_jax.training.fine_tuning import fine_tuned_or_frozen
from domi_jax.training.pooled_encoding import with_rounded_origins

_NO_TUNING = Tuning()
_START_IS_KEPT = (
    "No epoch beat the start on the validation rows, so this is the pretrained network, unchanged, "
    "under a linear model."
)


def fit_model(
    learner: Learner,
    data: DomainData | Splits,
    selection: Selection | None = None,
    *,
    config: TrainConfig,
    seed: int,
    tuning: Tuning = _NO_TUNING,
    batch_size: int = BATCH_SIZE,
    auto_validation: bool = True,
    random_labels: bool = False,
    progress: Progress = silent,
    checkpoint: PathLike | None = None,
) -> Fit:
    """Trains on data and options that are already checked. The arguments are those of `train`."""
    given = data if isinstance(data, Splits) else Splits(data, None, None, "")
    if tuning.pretrained is not None and given.train.x.ndim == 2 and given.train.photos is not None:
        fit_one = partial(
            fit_model,
            seed=seed,
            auto_validation=auto_validation,
            random_labels=random_labels,
            progress=progress,
            checkpoint=checkpoint,
        )
        return fine_tuned_or_frozen(
            fit_one,
            learner,
            given,
            selection,
            config=config,
            tuning=tuning,
            batch_size=batch_size,
            auto_validation=auto_validation,
        )
    given = splits_to_score_on(given, random_labels)
    if isinstance(learner, ArrayLearner):  # a network's checkpoint is tied to the inputs as read
        given = replace(given, train=with_rounded_origins(given.train))
    all_selected = selection or select_all_domains(given.train, batch_size, seed)

    def prepared(split: TrainingSplits) -> tuple[TrainingSplits, TrainRequest]:
        used = without_leaks(split, seed, learner.has_epochs)
        trained_on = used.selection or select_all_domains(used.splits.train, batch_size, seed)
        return used, _checked_request(learner, used.splits, trained_on, config, tuning, seed)

    split = TrainingSplits(given, selection)
    if auto_validation and given.validation is None and checkpoint and Path(checkpoint).exists():
        with without_notices():
            auto_validation = not learner.began_without_validation(prepared(split)[1], checkpoint)
    if auto_validation:
        unit = (validation_unit(checkpoint) or "domains") if learner.has_epochs else None
        # Only whole domains can tell whether fine-tuning helps on new ones.
        fewest = FEWEST_TO_SPARE_A_DOMAIN if tuning.pretrained is None else FEWEST_DOMAINS
        split = training_splits(given, selection, seed, unit, fewest)
    used, request = prepared(split)
    outcome = learner.fit(request, progress, checkpoint)
    fit = Fit(
        learner=learner,
        request=request,
        outcome=outcome,
        refit=learner.refitter(outcome),
        data=given.train,
        selection=labelled_part(all_selected, given.train),
        scorable=label_sample(given.train, random_labels).scorable,
        progress=progress,
        auto_validation=auto_validation,
        splits_used=used,
        remarks_on_splits=_remarks_on_leaks(given, used.splits),
        remarks=(_START_IS_KEPT,) if outcome.best_epoch == 0 else (),
    )
    fit = adapt_if_it_helps(fit, tune=True) if config.adapt else fit
    gave_up_rows = len(request.selection.indices) < len(fit.selection.indices)
    if not (given.validation is None and gave_up_rows and fit.is_cheap_to_refit):
        return fit
    whole = replace(split.splits, train=given.train, validation=None)
    with without_notices():  # the first training has given them
        used, whole_request = prepared(TrainingSplits(whole, split.selection and selection))
        if whole_request.test is None and request.test is not None:
            return fit  # all its test rows are copies of validation rows
        fit = replace(fit, remarks_on_splits=_remarks_on_leaks(given, used.splits))
        return _trained_again(fit, used, whole_request)


def _trained_again(fit: Fit, used: TrainingSplits, request: TrainRequest) -> Fit:
    """Once the validation rows have picked the epoch, the model can learn from them too."""
    assert fit.splits_used is not None
    model = fit.refit(replace(request, test=None))
    outcome = fit.outcome.with_model(model, request.held_out)
    splits = replace(used.splits, validation=fit.splits_used.splits.validation)
    return replace(
        fit,
        request=request,
        outcome=outcome,
        picking=fit.request,
        splits_used=used._replace(splits=splits),
    )


def splits_to_score_on(given: Splits, random_labels: bool) -> Splits:
    """With the copies marked, and without the rows that a campaign chose for validation or test."""

    def fair_part(data: DomainData | None, role: str) -> DomainData | None:
        if data is None or data.added is None:
            return data
        scorable = label_sample(data, random_labels).scorable
        if not scorable.any():
            raise DomiError(
                f"none of the {role} labels was drawn at random, so they cannot score a model; "
                "domi suggest --random asks for such rows"
            )
        is_fair = scorable | ~data.labelled
        return data if is_fair.all() else data.subset(is_fair)

    validation, test = fair_part(given.validation, "validation"), fair_part(given.test, "test")
    return splits_with_copies_marked(replace(given, validation=validation, test=test))


def _remarks_on_leaks(given: Splits, used: Splits) -> tuple[str, ...]:
    """For the user's own validation and test data, how many rows `without_leaks` took."""
    remarks = []
    for role in ("validation", "test"):
        if getattr(given, role) is None:
            continue
        total, kept = getattr(given, role).labelled.sum(), getattr(used, role)
        if kept is None:
            remarks.append(
                f"There is no {role} score: all {total:,} {role} rows are copies of training rows. "
                f"Give rows that are new as {keyword(role)}."
            )
        elif lost := total - kept.labelled.sum():
            remarks.append(
                f"The {role} score leaves out {lost:,} of the {total:,} rows, which are copies of "
                "training rows."
            )
    return tuple(remarks)


def _checked_request(
    learner: Learner,
    splits: Splits,
    selection: Selection,
    config: TrainConfig,
    tuning: Tuning,
    seed: int,
) -> TrainRequest:
    """Fills missing values from the training rows, and refuses all that is bound to fail."""
    check_classes(splits.train, selection.indices)
    if config.adapt:
        check_can_adapt(splits.train)
    data = splits.train.filled_from(selection.indices)
    validation = _encoded_like(data, splits.validation, "validation")
    test = _encoded_like(data, splits.test, "test")
    config, pretrained = with_pretrained_weights(config, tuning.pretrained)
    config = replace(config, metric=metric_for(data, config.metric))
    learner.check(config, data)
    request = TrainRequest(
        data,
        selection,
        config,
        seed,
        validation=validation,
        test=test,
        hyperparameters=tuning.hyperparameters or {},
        pretrained=pretrained,
    )
    if unlabelled := len(selection.indices) - len(request.selection.indices):
        message = "Training leaves out %s of the %s rows, which have no label."
        notices.warning(message, f"{unlabelled:,}", f"{len(selection.indices):,}")
    return request


def _encoded_like(
    training_data: DomainData, held_out: DomainData | None, role: str
) -> DomainData | None:
    if held_out is None:
        return None
    held_out = read_like(held_out, training_data, labels=True, role=role)
    warn_of_unknown_classes(role, held_out.class_names, training_data.class_names)
    check_held_out(role, held_out, training_data)
    return held_out
