"""`train`: read the data, hold some out, fit a learner, and keep the result."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from domi_jax.campaign.folder import CAMPAIGN_LEARNER, campaign_folder, remembered_settings
from domi_jax.core.batches import BATCH_SIZE
from domi_jax.core.data import DataLike, DomainData
from domi_jax.core.errors import DomiError, check_count, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.options import changed_options, options_among, split_options
from domi_jax.core.progress import Progress, notices, silent, without_notices
from domi_jax.core.selection import Selection
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.learners import DEFAULT_LEARNER, LearnerLike, find_learner
from domi_jax.learners.adapting.choosing import hint_to_adapt
from domi_jax.learners.config import AugmentLike, ClassWeights, ModelLike, TrainConfig, Tuning
from domi_jax.learners.network.resume import UnusableResumeError
from domi_jax.loading.new_rows import read_splits
from domi_jax.training.fitting import Fitted, Order, fit_and_score
from domi_jax.training.folder import ModelFolder
from domi_jax.training.records import record_of_training
from domi_jax.training.result import Result


class RareTrainKeywords(TypedDict, total=False):
    steps_per_epoch: int | None
    domains_per_step: int | None
    precision: str | None
    convolutions: str
    augment: AugmentLike | None
    optimiser: str | None
    enlarge_to: int | None


class _Keywords(RareTrainKeywords, LoadKeywords):
    pass


def train(
    data: DataLike,
    selection: Selection | PathLike | None = None,
    backbone: LearnerLike | None = None,
    *,
    seed: int | None = None,
    validation: DataLike | None = None,
    test: DataLike | None = None,
    model: ModelLike | None = None,
    epochs: int | None = None,
    metric: str | None = None,
    class_weights: ClassWeights | None = None,
    pretrained: PathLike | None = None,
    hyperparameters: Mapping[str, Any] | None = None,
    batch_size: int | None = None,
    average: bool = False,
    adapt: bool | None = None,
    score: bool = True,
    random_labels: bool | None = None,
    checkpoint: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[_Keywords],
) -> Result:
    """Train a model on the selected rows of `data`. A network uses all devices.

    Args:
        data: a `DomainData`, or a path or a data frame for `load`. A campaign's folder also
            gives the `backbone`, `metric`, `adapt`, `random_labels` and `seed` of its score.
        selection: from `select` on the same data, or its file. None trains on everything.
        backbone: "erm", which is the default, "dann", "matchdg", "fish", "mmd", "coral",
            "group_dro", "irm", "vrex", "mixup" or a `Backbone`, which train a network; "linear"
            or "trees"; or an estimator with scikit-learn's `fit` and `predict`.
        seed: by default 0.
        validation: picks a network's epoch, by `metric`. Without it the last epoch is kept. "auto"
            holds out whole domains, or of fewer than five a tenth of the rows.
        test: scored after every epoch, and steers nothing. Like `validation`, it is a
            `DomainData`, a path or a data frame, whose columns are matched by name.
        model: a name or a Flax module. By default "resnet18", or "mlp" for vectors.
        epochs, hyperparameters: by default the paper's.
        metric: of the score and the epoch. By default "accuracy", or "r2" for numbers.
        class_weights: "balanced", or weights by class name.
        pretrained: ResNet weights to start from, as a hub name or a safetensors file.
        batch_size: examples per domain and step. A selection brings its own.
        average: predict with the mean of a network's weights over training.
        adapt: read each row beside the other rows of its domain, if that helps on held-out
            domains. A prediction then depends on the rows that come with it.
        score: False skips the result's `score`, which may take five more fits.
        random_labels: the labelled rows were not chosen for being hard, so all may be scored.
        checkpoint: a file that is written after every epoch. The same call resumes from it.
        out: a folder for the model, its record, its page and the checkpoint.
        overwrite: replace a model, or another run, in that folder.
        **options: rarer ones, and those of `load`; see docs/library.md.

    Raises:
        DomiError: for an impossible request, before any training, or if the loss turns NaN.

    Example:
        >>> import numpy as np
        >>> import domi_jax as domi
        >>> x = np.random.default_rng(0).normal(size=(400, 2))
        >>> data = domi.DomainData(x, np.where(x[:, 0] > 0, "east", "west"), np.arange(400) % 8)
        >>> result = domi.train(data, domi.select(data, 3, sampler="auto"), "coral", epochs=20)
        >>> result.predict([[2.0, 0.0], [-2.0, 0.0]]).tolist()
        ['east', 'west']
    """
    named = options_among(locals(), TrainConfig, Tuning)
    how: Any = {"learner": backbone, "metric": metric, "random_labels": random_labels, "seed": seed}
    how = remembered_settings(data, *how, "adapt", adapt=adapt, **how)
    backbone = how.get("learner", CAMPAIGN_LEARNER if campaign_folder(data) else DEFAULT_LEARNER)
    seed, named["metric"] = how.get("seed", 0), how.get("metric")
    named["adapt"] = how.get("adapt", False)
    random_labels = bool(how.get("random_labels"))
    shaping, tuned, loading = split_options(named | options, TrainConfig, Tuning, LoadOptions)
    learner, config, tuning = find_learner(backbone), TrainConfig(**shaping), Tuning(**tuned)
    asked = [
        *changed_options(config),
        *changed_options(tuning),
        *(["batch_size"] if batch_size else []),
    ]
    config, tuning = learner.applicable_options(config, tuning, asked)
    check_count("seed", seed, low=0)
    assert seed is not None
    if batch_size is not None:
        check_count("batch_size", batch_size)
    folder = None if out is None else ModelFolder(Path(out).expanduser(), overwrite)
    if folder is not None:
        folder.check()

    place = f"{selection}: " if isinstance(selection, str | os.PathLike) else ""
    selection = Selection.load(selection) if isinstance(selection, str | os.PathLike) else selection
    word = validation if isinstance(validation, str) and validation in ("auto", "none") else None
    reading = LoadOptions(**loading)
    splits = read_splits(data, None if word else validation, test, reading, progress)
    splits = replace(splits, validation=None) if word == "none" else splits
    _check(splits.train, selection, batch_size, place)
    more = batch_size or BATCH_SIZE, word == "auto", score, random_labels
    order = Order(learner, splits, selection, config, seed, tuning, *more)
    if folder is None:
        result = _trained(order, progress, checkpoint).result
        for remark in result.remarks:
            notices.info("%s", remark)
        return result

    name = Path(data).resolve().stem if isinstance(data, str | os.PathLike) else "data"
    settings = {"batch_size": batch_size, "image_size": reading.image_size}
    with folder.claimed():
        started = time.perf_counter()
        try:
            fitted = _trained(order, progress, checkpoint or folder.checkpoint)
        except UnusableResumeError:
            if checkpoint or not overwrite:
                raise
            folder.checkpoint.unlink(missing_ok=True)
            fitted = _trained(order, progress, folder.checkpoint)
        record = record_of_training(name, order, fitted, settings, time.perf_counter() - started)
        folder.write(result := replace(fitted.result, record=record), data, reading)
    return result


def _trained(order: Order, progress: Progress, checkpoint: PathLike | None) -> Fitted:
    fitted = fit_and_score(order, progress, checkpoint)
    if order.score and not order.config.adapt:
        with without_notices():
            fitted.result.remarks.extend(hint_to_adapt(fitted.fit, order.fair))
    return fitted


def _check(data: DomainData, selection: object, batch_size: int | None, place: str) -> None:
    """`place` names the selection's file, if it came from one."""
    if data.y is None:
        raise DomiError(
            f"training needs labels, and data has none; {keyword('label_column')} names a table's, "
            f"and {keyword('label_sheets')} reads those of a campaign"
        )
    if selection is None:
        return
    if not isinstance(selection, Selection):
        raise DomiError(
            f"selection must come from select or Selection.load; got {type(selection).__name__}"
        )
    try:
        selection.check(data)
    except DomiError as error:
        raise DomiError(f"{place}{error}") from error
    if batch_size not in (None, selection.batch_rows.shape[1]):
        raise DomiError(
            f"the selection's batches hold {selection.batch_rows.shape[1]} rows, not "
            f"{batch_size}; give {keyword('batch_size')} to select"
        )
