"""`train`: read the data, hold some out, fit a learner, and keep the result."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from domi_jax.core.batches import BATCH_SIZE, all_domains
from domi_jax.core.data import DataLike, DomainData, Splits
from domi_jax.core.errors import DomiError, check_count, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.labels import doubt_about_classes, tell_unknown_classes
from domi_jax.core.options import changed, keywords_of, sort_options
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.selection import Selection
from domi_jax.data.new_inputs import read_like
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.data.splits import read_splits
from domi_jax.learners import DEFAULT_LEARNER, LearnerLike, find_learner
from domi_jax.learners.base import Learner, Outcome, Training
from domi_jax.learners.config import ClassWeights, ModelLike, TrainConfig, Tuning, starting_point
from domi_jax.learners.network.resume import UnusableResumeError
from domi_jax.learners.targets import check_classes, check_held_out
from domi_jax.report.subject import subject_of
from domi_jax.scoring.answers import guessing
from domi_jax.scoring.holdout import training_splits
from domi_jax.scoring.metrics import metric_for
from domi_jax.training.folder import ModelFolder
from domi_jax.training.records import record_of_training
from domi_jax.training.result import Result


class RareTrainKeywords(TypedDict, total=False):
    steps_per_epoch: int | None
    domains_per_step: int | None
    precision: str | None
    convolutions: str
    augment: Callable[..., Any] | None


class _Keywords(RareTrainKeywords, LoadKeywords):
    pass


def train(
    data: DataLike,
    selection: Selection | PathLike | None = None,
    backbone: LearnerLike = DEFAULT_LEARNER,
    *,
    seed: int = 0,
    validation: DataLike | None = None,
    test: DataLike | None = None,
    model: ModelLike | None = None,
    epochs: int | None = None,
    metric: str | None = None,
    class_weights: ClassWeights | None = None,
    pretrained: PathLike | None = None,
    hyperparameters: Mapping[str, float] | None = None,
    batch_size: int | None = None,
    checkpoint: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[_Keywords],
) -> Result:
    """Train a model on the selected rows of `data`. A network uses all devices.

    Args:
        data: a `DomainData`, or a path or a data frame for `load`.
        selection: from `select` on the same data, or its file. None trains on everything.
        backbone: "erm", "dann", "matchdg", "fish", "mmd", "coral" or a `Backbone`, which train a
            network; "linear" or "trees"; or an estimator with scikit-learn's `fit` and `predict`.
        validation: picks a network's epoch, by `metric`. Without it the last epoch is kept. "auto"
            holds out domains that the selection leaves out, or else a tenth of the rows.
        test: scored after every epoch, and steers nothing. Like `validation`, it is a
            `DomainData`, a path or a data frame, whose columns are matched by name.
        model: a name or a Flax module. By default "resnet18", or "mlp" for vectors.
        epochs, hyperparameters: by default the paper's.
        metric: by default "accuracy", or "r2" for numbers.
        class_weights: "balanced", or weights by class name.
        pretrained: ResNet weights to start from, as a hub name or a safetensors file.
        batch_size: examples per domain and step. A selection brings its own.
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
    named = keywords_of(locals(), TrainConfig, Tuning)
    shaping, tuned, loading = sort_options(named | options, TrainConfig, Tuning, LoadOptions)
    learner, config, tuning = find_learner(backbone), TrainConfig(**shaping), Tuning(**tuned)
    asked = [*changed(config), *changed(tuning), *(["batch_size"] if batch_size else [])]
    config, tuning = learner.options_read(config, tuning, asked)
    check_count("seed", seed, low=0)
    if batch_size is not None:
        check_count("batch_size", batch_size)
    folder = None if out is None else ModelFolder(Path(out).expanduser(), overwrite)
    if folder is not None:
        folder.check()

    automatic = isinstance(validation, str) and validation == "auto"
    reading = LoadOptions(**loading)
    splits = read_splits(data, None if automatic else validation, test, reading, progress)
    whole = _labelled(splits.train)
    chosen = _checked_selection(whole, selection, batch_size)
    if automatic:
        splits, chosen = training_splits(splits, chosen, seed)
    kept = chosen or all_domains(splits.train, batch_size or BATCH_SIZE, seed)
    training = _training(learner, splits, kept, config, tuning, seed)

    with nullcontext() if folder is None else folder.claimed():
        started = time.perf_counter()
        outcome = _fit(learner, training, progress, checkpoint, folder)
        result = _result(learner, training, outcome)
        if folder is None:
            return result
        settings: dict[str, Any] = {
            "seed": seed,
            "batch_size": batch_size,
            "image_size": reading.image_size,
        }
        settings |= {"pretrained": tuning.pretrained and os.fspath(tuning.pretrained)}
        defaults = learner.hyperparameters(tuning.pretrained is not None)
        settings |= {"hyperparameters": defaults | dict(training.hyperparameters) or None}
        settings = {name: value for name, value in settings.items() if value is not None}
        name = Path(data).resolve().stem if isinstance(data, str | os.PathLike) else "data"
        seconds = time.perf_counter() - started
        record = record_of_training(name, splits, chosen, result, outcome, settings, seconds)
        result = replace(result, record=replace(record, subject=subject_of(whole)))
        folder.write(result)
    return result


def _labelled(data: DomainData) -> DomainData:
    if data.y is None:
        raise DomiError(
            f"training needs labels, and data has none; {keyword('label_column')} names a table's, "
            f"and {keyword('label_sheets')} reads those of a campaign"
        )
    return data


def _checked_selection(
    data: DomainData, given: Selection | PathLike | None, batch_size: int | None
) -> Selection | None:
    if isinstance(given, str | os.PathLike):
        selection = Selection.load(given)
        try:
            return _checked_selection(data, selection, batch_size)
        except DomiError as error:
            raise DomiError(f"{given}: {error}") from error
    if given is None:
        return None
    if not isinstance(given, Selection):
        raise DomiError(
            f"selection must come from select or Selection.load; got {type(given).__name__}"
        )
    given.check(data)
    if batch_size not in (None, given.batch_rows.shape[1]):
        raise DomiError(
            f"the selection's batches hold {given.batch_rows.shape[1]} rows, not "
            f"{batch_size}; give {keyword('batch_size')} to select"
        )
    return given


def _training(
    learner: Learner,
    splits: Splits,
    kept: Selection,
    config: TrainConfig,
    tuning: Tuning,
    seed: int,
) -> Training:
    """With all gaps filled from the training rows, and all that can be refused before a fit."""
    check_classes(splits.train, kept.indices)
    data = splits.train.filled_from(kept.indices)
    validation = _held_out(splits.validation, data, "validation")
    test = _held_out(splits.test, data, "test")
    config, weights = starting_point(config, tuning.pretrained)
    config = replace(config, metric=metric_for(data.task, config.metric))
    learner.check(config, data)
    settings = tuning.hyperparameters or {}
    training = Training(data, kept, config, seed, validation, test, settings, weights)
    if unlabelled := len(kept.indices) - len(training.selection.indices):
        said = "Training leaves out %s of the %s rows, which have no label."
        notices.warning(said, f"{unlabelled:,}", f"{len(kept.indices):,}")
    return training


def _held_out(source: DomainData | None, data: DomainData, role: str) -> DomainData | None:
    if source is None:
        return None
    part = read_like(source, data, labels=True, role=role)
    tell_unknown_classes(role, part.class_names, data.class_names)
    check_held_out(role, part, data)
    return part


def _fit(
    learner: Learner,
    training: Training,
    progress: Progress,
    checkpoint: PathLike | None,
    folder: ModelFolder | None,
) -> Outcome:
    if checkpoint is not None or folder is None:
        return learner.fit(training, progress, checkpoint)
    try:
        return learner.fit(training, progress, folder.checkpoint)
    except UnusableResumeError:
        if not folder.overwrite:
            raise
        folder.checkpoint.unlink(missing_ok=True)
        return learner.fit(training, progress, folder.checkpoint)


def _result(learner: Learner, training: Training, outcome: Outcome) -> Result:
    model, config, history, best_epoch, answers = outcome
    if doubt := doubt_about_classes(model.class_names):
        notices.warning("%s", doubt)
    class_scores, baseline = {}, dict[str, float]()
    for role, part in training.held_out.items():
        if model.class_names:
            class_scores[role] = answers[role].by_class(part.class_names)
        guessed = guessing(training.data, training.selection.indices, part).scores()
        baseline |= {f"{role}_{name}": score for name, score in guessed.items()}
    described = history, class_scores, baseline, training.data.encoding
    return Result(learner.name, config, best_epoch, model, *described)
