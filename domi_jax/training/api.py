"""`train`: check the request, and hand it to the loop or to an estimator."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from domi_jax.backbones import Backbone
from domi_jax.core.data import DomainData, Splits
from domi_jax.core.errors import DomiError, check_count, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.labels import doubt_about_classes, tell_unknown_classes
from domi_jax.core.options import changed, keywords_of, sort_options
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.selection import PADDING, Selection
from domi_jax.data.new_inputs import read_like
from domi_jax.devices import Layout
from domi_jax.learners import find_learner
from domi_jax.models.network import Tree
from domi_jax.models.pretrained import load_pretrained
from domi_jax.training.batching import BATCH_SIZE, all_domains
from domi_jax.training.config import (
    Run,
    TrainConfig,
    Tuning,
    check_held_out,
    labelled_part,
    tell_of_own_size,
)
from domi_jax.training.estimating import check_estimator, fit_estimator
from domi_jax.training.holdout import training_splits
from domi_jax.training.labels import check_classes
from domi_jax.training.loop import fit_one
from domi_jax.training.metrics import guessing
from domi_jax.training.result import Result
from domi_jax.training.resume import ResumeFile

DEFAULT_BACKBONE = "erm"


class RareTrainKeywords(TypedDict, total=False):
    steps_per_epoch: int | None
    domains_per_step: int | None
    precision: str | None
    convolutions: str
    augment: Callable[..., Any] | None


def train(
    data: DomainData,
    selection: Selection | None = None,
    backbone: Any = DEFAULT_BACKBONE,
    *,
    seed: int = 0,
    validation: Any = None,
    test: Any = None,
    model: Any = None,
    epochs: int | None = None,
    metric: str | None = None,
    class_weights: Any = None,
    pretrained: PathLike | None = None,
    hyperparameters: Mapping[str, float] | None = None,
    batch_size: int | None = None,
    checkpoint: PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[RareTrainKeywords],
) -> Result:
    """Train a model on the selected rows of `data`. A network uses all devices.

    Args:
        selection: from `select`, on the same data. None trains on everything.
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
        **options: rarer ones; see docs/library.md.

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
    shaping, tuning = sort_options(named | options, TrainConfig, Tuning)
    if not isinstance(data, DomainData):
        raise DomiError(f"data must be a DomainData, not {type(data).__name__}")
    if data.y is None:
        raise DomiError(
            f"training needs labels, and data has none; {keyword('label_column')} names a table's, "
            f"and {keyword('label_sheets')} reads those of a campaign"
        )
    learner, config, start = find_learner(backbone), TrainConfig(**shaping), Tuning(**tuning)
    if isinstance(validation, str) and validation == "auto":
        _checked_selection(data, selection, batch_size, seed)
        given = Splits(data, None, _held_out(test, data, "test"), "")
        splits, selection = training_splits(given, selection, seed)
        data, validation, test = splits.train, splits.validation, splits.test
    selection = _checked_selection(data, selection, batch_size, seed)
    check_classes(data, selection.indices)
    data = data.filled_from(selection.indices)
    validation, test = _held_out(validation, data, "validation"), _held_out(test, data, "test")
    held_out = {"validation": validation, "test": test}
    held_out = {role: part for role, part in held_out.items() if part is not None}
    rows = labelled_part(selection, data).indices
    if unlabelled := len(selection.indices) - len(rows):
        notices.warning(
            "Training leaves out %s of the %s rows, which have no label.",
            *(f"{unlabelled:,}", f"{len(selection.indices):,}"),
        )
    if isinstance(learner, Backbone):
        config, weights = starting_point(config, start.pretrained)
        if weights is not None:
            tell_of_own_size("pretrained", data.x.shape[1:])
        settings = start.hyperparameters or {}
        run = Run(data, selection, learner, config, seed, validation, test, settings, weights)
        _tell_of_short_epochs(run)
        resume = None if checkpoint is None else ResumeFile(checkpoint, run)
        result = fit_one(run, Layout.one_run(), progress, resume)
        if validation is None:
            notices.warning(
                "No validation data was given, so the last epoch's weights are kept. %s holds "
                "some out.",
                keyword("validation", "auto"),
            )
    else:
        asked = [*changed(config), *changed(start), *["batch_size"] * (batch_size is not None)]
        config = for_an_estimator(learner.name, config, asked)
        config = replace(config, metric=config.suited_to(data, BATCH_SIZE).metric)
        check_held_out(data, held_out)
        check_estimator(learner, config, data)
        result = fit_estimator(learner, data, rows, config, seed, held_out, tune=True)
    if doubt := doubt_about_classes(result.class_names):
        notices.warning("%s", doubt)
    scores = {role: guessing(data, rows, part).scores() for role, part in held_out.items()}
    baseline = {f"{role}_{name}": own[name] for role, own in scores.items() for name in own}
    return replace(result, baseline=baseline)


def for_an_estimator(name: str, config: TrainConfig, asked: Iterable[str]) -> TrainConfig:
    """`config` without what only a network reads. Such options among `asked` get a notice."""
    if unused := [keyword(own) for own in asked if own not in ("metric", "class_weights")]:
        notices.warning("%s is no network, so it ignores %s.", name, ", ".join(unused))
    return TrainConfig(metric=config.metric, class_weights=config.class_weights)


def starting_point(
    config: TrainConfig, pretrained: PathLike | None
) -> tuple[TrainConfig, Tree | None]:
    """`config` with the model of the pretrained variables, and those, if there are any."""
    if pretrained is None:
        return config, None
    stored, weights = load_pretrained(pretrained)
    if config.model not in (None, stored):
        raise DomiError(
            f"{pretrained} holds a {stored}, but the model asked for is {config.model_name}"
        )
    return replace(config, model=stored), weights


def _held_out(source: Any, data: DomainData, role: str) -> DomainData | None:
    if source is None:
        return None
    part = read_like(source, data, labels=True, role=role)
    tell_unknown_classes(role, part.class_names, data.class_names)
    return part


def _tell_of_short_epochs(run: Run) -> None:
    kept = run.selection
    if run.config.steps_per_epoch or run.backbone.steps_per_epoch or kept.schedule is not None:
        return
    seen = np.count_nonzero(kept.batch_rows[np.unique(run.order.epoch(0, 0))] != PADDING)
    if seen < len(kept.indices) / 2:
        notices.warning(
            "Every domain weighs the same in a step, so an epoch of %d steps visits %.0f%% of the "
            "rows, and other ones of the large domains each time. %s lengthens it.",
            *(run.order.steps, 100 * seen / len(kept.indices), keyword("steps_per_epoch")),
        )


def _checked_selection(
    data: DomainData, selection: Selection | None, batch_size: int | None, seed: int
) -> Selection:
    if batch_size is not None:
        check_count("batch_size", batch_size)
    check_count("seed", seed, low=0)
    if selection is None:
        return all_domains(data, batch_size or BATCH_SIZE, seed)
    if not isinstance(selection, Selection):
        raise DomiError(
            f"selection must come from select or Selection.load; got {type(selection).__name__}"
        )
    selection.check(data)
    if batch_size not in (None, selection.batch_rows.shape[1]):
        raise DomiError(
            f"the selection's batches hold {selection.batch_rows.shape[1]} rows, not "
            f"{batch_size}; give {keyword('batch_size')} to select"
        )
    return selection
