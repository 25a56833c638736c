"""`train`: check the request, and hand one run to the loop."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from domi_jax.backbones import Backbone
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_count, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.labels import tell_unknown_classes
from domi_jax.core.options import keywords_of, sort_options
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.selection import PADDING, Selection
from domi_jax.data.new_inputs import read_like
from domi_jax.models.network import Tree
from domi_jax.models.pretrained import load_pretrained
from domi_jax.training.batching import BATCH_SIZE, all_domains
from domi_jax.training.config import Run, TrainConfig, Tuning, find_backbone
from domi_jax.training.devices import Layout
from domi_jax.training.labels import check_classes
from domi_jax.training.loop import fit_one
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
    backbone: str | Backbone = DEFAULT_BACKBONE,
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
    """Train a backbone on the selected rows of `data`, over all devices.

    Args:
        selection: from `select`, on the same data. None trains on everything.
        backbone: "erm", "dann", "matchdg", "fish", "mmd", "coral", or a `Backbone`.
        validation: picks the epoch, by `metric`. Without it the last epoch is kept.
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
        raise DomiError("training needs labels, and data has none")
    selection = _checked_selection(data, selection, batch_size, seed)
    check_classes(data, selection.indices)
    data = data.filled_from(selection.indices)
    validation, test = _held_out(validation, data, "validation"), _held_out(test, data, "test")
    algorithm, start = find_backbone(backbone), Tuning(**tuning)
    config, weights = starting_point(TrainConfig(**shaping), start.pretrained)
    settings = start.hyperparameters or {}
    run = Run(data, selection, algorithm, config, seed, validation, test, settings, weights)
    _say_what_goes_unused(run, selection)
    resume = None if checkpoint is None else ResumeFile(checkpoint, run)
    result = fit_one(run, Layout.one_run(), progress, resume)
    if validation is None:
        notices.warning("No validation data was given, so the last epoch's weights are kept.")
    return result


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


def _say_what_goes_unused(run: Run, asked: Selection) -> None:
    if unlabelled := np.count_nonzero(~run.data.labelled[asked.indices]):
        notices.warning(
            "Training leaves out %s of the %s rows, which have no label.",
            *(f"{unlabelled:,}", f"{len(asked.indices):,}"),
        )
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
