"""The first step of `train`: set validation rows aside, fit the learner, and adapt the model."""

from dataclasses import replace
from functools import partial

from domi_jax.campaign.sample import label_sample
from domi_jax.core.batches import BATCH_SIZE, labelled_part
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import keyword
from domi_jax.core.files import PathLike
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.selection import Selection
from domi_jax.learners.adapting.choosing import adapt_if_it_helps
from domi_jax.learners.base import Learner
from domi_jax.learners.config import TrainConfig, Tuning
from domi_jax.learners.cross_validation import Fit
from domi_jax.learners.estimator import ArrayLearner
from domi_jax.scoring.splits import TrainingSplits
from domi_jax.training.fine_tuning import fine_tuned_or_frozen
from domi_jax.training.pooled_encoding import with_rounded_origins
from domi_jax.training.requests import RequestMaker, splits_to_score_on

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
    maker = RequestMaker(learner, config, tuning, seed, batch_size)
    whole = TrainingSplits(given, selection)
    auto_validation = auto_validation and not maker.resumes_without_validation(whole, checkpoint)
    split = maker.with_validation(whole, checkpoint) if auto_validation else whole
    used, request = maker.request(split)
    outcome = learner.fit(request, progress, checkpoint)
    fit = Fit(
        learner=learner,
        request=request,
        outcome=outcome,
        refit=learner.refitter(outcome),
        data=given.train,
        selection=labelled_part(maker.selection_of(whole), given.train),
        scorable=label_sample(given.train, random_labels).scorable,
        progress=progress,
        auto_validation=auto_validation,
        splits_used=used,
        remarks_on_splits=_remarks_on_leaks(given, used.splits),
        remarks=(_START_IS_KEPT,) if outcome.best_epoch == 0 else (),
    )
    fit = adapt_if_it_helps(fit, tune=True) if config.adapt else fit
    return _with_validation_rows_learnt(fit, maker, whole, split)


def _with_validation_rows_learnt(
    fit: Fit, maker: RequestMaker, whole: TrainingSplits, split: TrainingSplits
) -> Fit:
    """Once the rows that `split` set aside have picked the epoch, a small model learns them too."""
    given = whole.splits
    gave_up_rows = len(fit.request.selection.indices) < len(fit.selection.indices)
    if not (given.validation is None and gave_up_rows and fit.is_cheap_to_refit):
        return fit
    rejoined = replace(split.splits, train=given.train, validation=None)
    with without_notices():  # the first training has given them
        used, request = maker.request(TrainingSplits(rejoined, split.selection and whole.selection))
        if request.test is None and fit.request.test is not None:
            return fit  # all its test rows are copies of validation rows
        model = fit.refit(replace(request, test=None))
        outcome = fit.outcome.with_model(model, request.held_out)
    assert fit.splits_used is not None
    splits = replace(used.splits, validation=fit.splits_used.splits.validation)
    return replace(
        fit,
        request=request,
        outcome=outcome,
        picking=fit.request,
        splits_used=used._replace(splits=splits),
        remarks_on_splits=_remarks_on_leaks(given, used.splits),
    )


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
