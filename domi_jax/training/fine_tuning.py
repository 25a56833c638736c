"""`pretrained` on photos that an encoder has read, as a campaign's are.

The network trains on the photos themselves. It replaces the model on the frozen encoder's vectors
only if held-out domains show a clear gain.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from domi_jax.core.batches import BATCH_SIZE
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import keyword
from domi_jax.core.formatting import counted
from domi_jax.core.progress import without_notices
from domi_jax.core.selection import Selection, select_all_domains
from domi_jax.data.embedding import without_encoder
from domi_jax.data.images.rows import ImageRows
from domi_jax.learners import find_learner
from domi_jax.learners.base import Learner
from domi_jax.learners.config import TrainConfig, Tuning, with_pretrained_weights
from domi_jax.learners.cross_validation import Fit
from domi_jax.loading.new_rows import read_like
from domi_jax.report.score import format_score
from domi_jax.scoring.holdout import FEWEST_DOMAINS, burst_ids
from domi_jax.scoring.jackknife import jackknife_gain
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.predictions import ScoredPredictions

PHOTOS_PER_STEP = 32  # few labels then still make several steps of a pass


class FitModel(Protocol):
    """`fit_model`, with its other arguments bound."""

    def __call__(
        self,
        learner: Learner,
        data: Splits,
        selection: Selection | None,
        *,
        config: TrainConfig,
        tuning: Tuning,
        batch_size: int,
    ) -> Fit: ...


def fine_tuned_or_frozen(
    fit_model: FitModel,
    learner: Learner,
    given: Splits,
    selection: Selection | None,
    *,
    config: TrainConfig,
    tuning: Tuning,
    batch_size: int,
    auto_validation: bool,
) -> Fit:
    """Without any validation rows, the caller wants the network whatever it scores."""

    def fit_frozen() -> Fit:
        auto = find_learner("auto")
        options, _ = auto.applicable_options(config, Tuning())
        return fit_model(
            auto, given, selection, config=options, tuning=Tuning(), batch_size=batch_size
        )

    def kept(frozen: Fit, reason: str) -> Fit:
        remark = (
            f"The model on the frozen encoder is kept, since {reason} "
            f"{keyword('validation', 'none')} fine-tunes regardless."
        )
        return replace(frozen, remarks=(remark, *frozen.remarks))

    side = with_pretrained_weights(config, tuning.pretrained)[0].enlarge_to
    assert side is not None
    sizes = np.unique(given.train.domain_ids[given.train.labelled], return_counts=True)[1]
    if auto_validation and given.validation is None and len(sizes) < FEWEST_DOMAINS:
        reason = f"it takes labels in {FEWEST_DOMAINS} domains to tell whether fine-tuning helps."
        return kept(fit_frozen(), reason)

    photos = replace(
        given,
        train=_as_photos(given.train, side),
        validation=given.validation and _as_photos(given.validation, side),
        test=given.test and _as_photos(given.test, side),
    )
    rows = batch_size if selection is None else selection.batch_rows.shape[1]
    if selection is None and batch_size == BATCH_SIZE:  # padding costs as much as a photo
        rows = min(batch_size, int(np.ceil(np.median(sizes))))
    per_step = config.domains_per_step or max(2, PHOTOS_PER_STEP // rows)
    options = replace(config, adapt=False, domains_per_step=per_step)
    tuned = fit_model(learner, photos, selection, config=options, tuning=tuning, batch_size=rows)
    if (validation := tuned.request.validation) is None:
        return tuned

    with without_notices():  # the network's training has given them
        frozen = fit_frozen()
        before = _predictions_of_frozen(frozen, tuned, validation)
    metric, after = find_metric(tuned.scored_metric), tuned.outcome.predictions["validation"]
    fair_after, fair_before = map(tuned.request.for_picking, (after, before))
    gain = jackknife_gain(metric, fair_after, fair_before, burst_ids(validation)[after.rows])
    is_new = not validation.in_domains(tuned.request.selection.domains).any()
    domains = counted(len(np.unique(after.domains)), "held-out domain")
    scores = (
        f"On {len(after):,} photos of {domains if is_new else 'the training domains'}, the "
        f"{metric.label} was {format_score(metric, metric.of(after))} with fine-tuning, and "
        f"{format_score(metric, metric.of(before))} without."
    )
    # The best of several epochs often leads by chance, and the frozen model has more labels.
    if gain.low > 0:
        remark = f"The network beat the frozen encoder. {scores}"
        return replace(tuned, remarks=(remark, *tuned.remarks))
    return kept(frozen, f"fine-tuning brought no clear gain. {scores}")


def _as_photos(data: DomainData, side: int) -> DomainData:
    """Files are read at the size for the network."""
    data = without_encoder(data)
    if not isinstance(data.x, ImageRows):
        return data
    encoding = replace(data.encoding, shape=(side, side, 3))
    return data.with_inputs(data.x.encoded_as(encoding, resize=True), encoding)


def _predictions_of_frozen(frozen: Fit, tuned: Fit, validation: DomainData) -> ScoredPredictions:
    """For the `validation` photos, by a model that learns from the same rows as the network."""

    def embedded(photos: DomainData) -> DomainData:
        return read_like(photos, frozen.data, labels=True, cache=frozen.data.cache)

    trained_on = embedded(tuned.request.data.subset(tuned.request.selection.indices))
    selection = select_all_domains(trained_on, BATCH_SIZE, frozen.request.seed)
    model = frozen.refit(
        replace(frozen.request, data=trained_on, selection=selection, validation=None, test=None)
    )
    return ScoredPredictions.of(model.predict(embedded(validation)), model.class_names, validation)
