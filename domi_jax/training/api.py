"""`train`: read the data, hold some out, fit a learner, and keep the result."""

import os
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

import jax

from domi_jax.campaign.folder import campaign_folder, remembered_settings
from domi_jax.core.batches import BATCH_SIZE
from domi_jax.core.data import DataLike, DomainData, Splits
from domi_jax.core.errors import DomiError, check_count, keyword
from domi_jax.core.files import PathLike, check_no_overwrite, remove_file, user_path
from domi_jax.core.locks import locked_folder
from domi_jax.core.options import changed_options, options_among, split_options
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.selection import Selection
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import NamedInputs
from domi_jax.data.options import LoadKeywords, LoadOptions
from domi_jax.data.stored_options import note_source
from domi_jax.learners import AVERAGE_SUFFIX, DEFAULT_BACKBONE, LearnerLike, find_learner
from domi_jax.learners.adapting.choosing import hint_to_adapt
from domi_jax.learners.config import (
    AugmentLike,
    ClassWeights,
    Hyperparameters,
    ModelLike,
    TrainConfig,
    Tuning,
)
from domi_jax.learners.cross_validation import Fit
from domi_jax.learners.network.resume import UnusableResumeError
from domi_jax.loading.new_rows import read_splits
from domi_jax.report.explanation.explanation import PAGE as EXPLANATION_PAGE
from domi_jax.report.folder import write_runs_page
from domi_jax.report.trade import trade_sentence
from domi_jax.training.default_learner import default_learner
from domi_jax.training.fit_score import FitScore, score_fit
from domi_jax.training.fitting import fit_model
from domi_jax.training.records import RECORD_FILE, record_of_training
from domi_jax.training.result import MODEL_FILE, Result
from domi_jax.training.shortcut import Shortcut
from domi_jax.training.trade import measure_trade

RESUME_FILE = "resume.safetensors"
_CAMPAIGN_SETTINGS = ("learner", "metric", "adapt", "random_labels", "seed")


class RareTrainKeywords(TypedDict, total=False):
    """The options of `TrainConfig` that `train` and the comparisons take among `**options`."""

    steps_per_epoch: int | None
    domains_per_step: int | None
    precision: str | None
    convolutions: str
    augment: AugmentLike | None
    optimiser: str | None
    enlarge_to: int | None


class _TrainKeywords(RareTrainKeywords, LoadKeywords):
    pass


@one_blas_thread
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
    hyperparameters: Hyperparameters | None = None,
    batch_size: int | None = None,
    average: bool = False,
    adapt: bool | None = None,
    spurious: NamedInputs | None = None,
    score: bool = True,
    random_labels: bool | None = None,
    checkpoint: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[_TrainKeywords],
) -> Result:
    """Train a model on the selected rows of `data`. A network uses all devices.

    Args:
        data: a `DomainData`, or a path or a data frame for `load`. A campaign's folder also
            gives the `backbone`, `metric`, `adapt`, `random_labels` and `seed` of its score.
        selection: from `select` on the same data, or its file. None trains on everything.
        backbone: "auto", "linear" or "trees"; "erm", "dann", "matchdg", "fish", "mmd", "coral",
            "group_dro", "irm", "vrex", "mixup" or a `Backbone`, which train a network; or an
            estimator with scikit-learn's `fit` and `predict`. By default "auto", or "erm" for
            raw images and where an option, such as `epochs`, asks for a network.
        seed: by default 0.
        validation: tells a network when it is done. The default, "auto", holds out whole domains,
            or of fewer than five a tenth of the rows. With "none" the last epoch is kept.
        test: scored after every epoch, and steers nothing. Like `validation`, it is a
            `DomainData`, a path or a data frame, whose columns are matched by name.
        model: a name or a Flax module. By default "resnet18", or "mlp" for vectors.
        epochs: by default as many as the validation rows gain from.
        hyperparameters: by default the paper's. The `settings` of `compare_learners` also hold
            other options, which apply unless they are given here.
        metric: of the score and the epoch. By default "accuracy", or "r2" for numbers.
        class_weights: "balanced", or weights by class name.
        pretrained: ResNet weights to start from, as a hub name or a safetensors file.
        batch_size: examples per domain and step. A selection brings its own.
        average: predict with the mean of a network's weights over training.
        adapt: read each row beside the other rows of its domain, if that helps on held-out
            domains. A prediction then depends on the rows that come with it.
        spurious: a column, several, or a value for each row. The model earns nothing from them,
            nor from what gives them away, and new rows need not have them. The classes then count
            alike, unless `class_weights` says otherwise. The result's `trade` shows the price.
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
    keywords: dict[str, Any] = options_among(locals(), TrainConfig, Tuning) | options
    if isinstance(backbone, str) and backbone.endswith(AVERAGE_SUFFIX):
        backbone, keywords["average"] = backbone.removesuffix(AVERAGE_SUFFIX), True
    keywords |= {"validation": validation, "batch_size": batch_size}
    keywords = _with_options_of_a_search(keywords, backbone)
    del keywords["spurious"]  # the config gets its names once the data is read
    validation, batch_size = keywords.pop("validation"), keywords.pop("batch_size")
    given = remembered_settings(
        data,
        *_CAMPAIGN_SETTINGS,
        learner=backbone,
        metric=keywords["metric"],
        adapt=keywords["adapt"],
        random_labels=random_labels,
        seed=seed,
    )
    keywords |= {"metric": given.get("metric"), "adapt": given.get("adapt", False)}
    config_options, tuning_options, load_options = split_options(
        keywords, TrainConfig, Tuning, LoadOptions
    )
    config, tuning = TrainConfig(**config_options), Tuning(**tuning_options)
    asked = [*changed_options(config), *changed_options(tuning)]
    asked += ["batch_size"] if batch_size else []
    folder = None if out is None else user_path(out)
    checkpoint = checkpoint and user_path(checkpoint)
    resumes = folder is not None and (folder / RESUME_FILE).exists() and not overwrite
    unnamed = partial(
        default_learner,
        [*asked, "checkpoint"] if checkpoint or resumes else asked,
        on_campaign=bool(campaign_folder(data)),
    )
    # A campaign's learner gives way to weights that only a network can start from.
    named = given.get("learner")
    if backbone is None and pretrained and named and not find_learner(named).has_epochs:
        named = None
    learner = find_learner(unnamed() if named is None else named)
    config, tuning = learner.applicable_options(config, tuning, asked)
    check_count("seed", given.get("seed", 0), low=0)
    if batch_size is not None:
        check_count("batch_size", batch_size)
    if folder is not None:
        _check_folder(folder, overwrite)

    selection_file = selection if isinstance(selection, str | os.PathLike) else None
    selection = Selection.load(selection) if isinstance(selection, str | os.PathLike) else selection
    mode = validation if isinstance(validation, str) and validation in ("auto", "none") else None
    reading = LoadOptions(**load_options)
    held_out = (None if mode else validation, test)
    splits = read_splits(data, *(held_out if spurious is None else (None, None)), reading, progress)
    if mode == "none":
        splits = replace(splits, validation=None)
    _check_labels(splits.train)
    if selection is not None:
        _check_selection(selection, splits.train, batch_size, selection_file)
    if named is None:
        learner = find_learner(unnamed(data=splits.train, selection=selection))
    shortcut, auto_validation = None, validation is None or mode == "auto"
    if spurious is not None:
        shortcut = Shortcut.of(splits, spurious, *held_out, reading, progress, learner.has_epochs)
        splits, auto_validation = shortcut.given_up, auto_validation or bool(shortcut.remarks)

    def fit_on(splits: Splits, config: TrainConfig, checkpoint: PathLike | None = None) -> Fit:
        return fit_model(
            learner,
            splits,
            selection,
            config=config,
            seed=given.get("seed", 0),
            tuning=tuning,
            batch_size=batch_size or BATCH_SIZE,
            auto_validation=auto_validation,
            random_labels=bool(given.get("random_labels")),
            progress=progress,
            checkpoint=checkpoint,
        )

    def fit_and_score(checkpoint: PathLike | None) -> tuple[Fit, Result]:
        names = shortcut.names if shortcut else None
        fit = fit_on(splits, replace(config, spurious=names), checkpoint)
        if shortcut is not None:
            fit = replace(fit, remarks_on_splits=(*fit.remarks_on_splits, *shortcut.remarks))
        if not score:
            return fit, Result.of(fit, FitScore(remarks=list(fit.remarks)))
        scored = score_fit(fit)
        result = Result.of(fit, scored)
        if shortcut is not None:
            trade = measure_trade(scored, partial(fit_on, shortcut.kept, config))
            result = replace(result, trade=trade)
        elif not config.adapt:
            result.remarks.extend(hint_to_adapt(scored.on_new_domains))
        return fit, result

    if folder is None:
        _, result = fit_and_score(checkpoint)
        trade = [trade_sentence(result.trade)] if result.trade else []
        for remark in (*trade, *result.remarks):
            notices.info("%s", remark)
        return result

    settings = tuple((tuning.hyperparameters or {}).items())
    as_given = changed_options(config) | {
        "pretrained": pretrained,
        "hyperparameters": tuple((k, v) for k, v in settings if isinstance(v, int | float)),
        "selection": selection_file,
        "validation": validation,
        "test": test,
        "batch_size": batch_size,
        "seed": seed,
        "random_labels": random_labels or None,
    }
    is_first_process = jax.process_index() == 0  # of several, only that one locks and writes
    with locked_folder(folder, "train") if is_first_process else nullcontext():
        _check_folder(folder, overwrite)
        started = time.perf_counter()
        try:
            fit, result = fit_and_score(checkpoint or folder / RESUME_FILE)
        except UnusableResumeError:
            if checkpoint or not overwrite:
                raise
            remove_file(folder / RESUME_FILE)
            fit, result = fit_and_score(folder / RESUME_FILE)
        record = record_of_training(
            fit,
            result,
            dataset=Path(data).resolve().stem if isinstance(data, str | os.PathLike) else "data",
            tuning=tuning,
            batch_size=batch_size,
            image_size=reading.image_size,
            has_own_test=splits.test is not None,
            seconds=time.perf_counter() - started,
        )
        result = replace(result, record=record)
        if is_first_process:
            result.save(folder / MODEL_FILE)
            record.save(folder / RECORD_FILE)
            note_source(folder, data, reading, as_given | {"spurious": result.config.spurious})
            remove_file(folder / RESUME_FILE)
            remove_file(folder / EXPLANATION_PAGE)  # it was of the model before
            write_runs_page(folder)
    return result


def _with_options_of_a_search(
    keywords: dict[str, Any], backbone: LearnerLike | None
) -> dict[str, Any]:
    """Moves the options among the `hyperparameters` to the keywords that are still unset."""
    if not isinstance(settings := keywords["hyperparameters"], Mapping):
        return keywords
    learner = find_learner(DEFAULT_BACKBONE if backbone is None else backbone)
    names = {"validation", "batch_size", "pretrained", *(f.name for f in fields(TrainConfig))}
    names.remove("spurious")
    names -= {*learner.hyperparameter_names(TrainConfig())}  # an estimator may have a `metric`
    defaults = {"average": False}
    unset = {name for name in names if keywords.get(name) is defaults.get(name)}
    options = {name: value for name, value in settings.items() if name in unset}
    rest = {name: value for name, value in settings.items() if name not in names}
    return keywords | options | {"hyperparameters": rest or None}


def _check_folder(folder: Path, overwrite: bool) -> None:
    """Refuses to replace a model, unless a checkpoint shows that a run was allowed to.

    Only that same run can resume from the checkpoint, so no other gets through this way.
    """
    may_replace = overwrite or (folder / RESUME_FILE).exists()
    check_no_overwrite(folder, [MODEL_FILE, RECORD_FILE], may_replace)


def _check_labels(data: DomainData) -> None:
    if data.y is None:
        raise DomiError(
            f"training needs labels, and data has none; {keyword('label_column')} names a table's, "
            f"and {keyword('label_sheets')} reads those of a campaign"
        )


def _check_selection(
    selection: object, data: DomainData, batch_size: int | None, file: PathLike | None
) -> None:
    if not isinstance(selection, Selection):
        raise DomiError(
            f"selection must come from select or Selection.load; got {type(selection).__name__}"
        )
    try:
        selection.check(data)
    except DomiError as error:
        raise DomiError(str(error) if file is None else f"{file}: {error}") from error
    if batch_size not in (None, selection.batch_rows.shape[1]):
        raise DomiError(
            f"the selection's batches hold {selection.batch_rows.shape[1]} rows, not "
            f"{batch_size}; give {keyword('batch_size')} to select"
        )
