"""`train`: check the request, and hand one run to the loop."""

import math
from collections.abc import Mapping

from domi_jax.backbones import Backbone
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_count
from domi_jax.core.files import PathLike
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.selection import Selection
from domi_jax.models.network import Tree
from domi_jax.models.pretrained import load_pretrained
from domi_jax.training.batching import all_domains
from domi_jax.training.config import Run, TrainConfig, find_backbone
from domi_jax.training.devices import Layout
from domi_jax.training.loop import fit_one
from domi_jax.training.result import Result
from domi_jax.training.resume import ResumeFile

PIXELS_PER_STEP = 5 * 16 * 224 * 224  # about 7 GB of scratch memory for ResNet-18 on a CPU


def train(
    data: DomainData,
    selection: Selection | None = None,
    backbone: str | Backbone = "erm",
    *,
    seed: int = 0,
    validation: DomainData | None = None,
    test: DomainData | None = None,
    model: str | None = None,
    epochs: int | None = None,
    hyperparameters: Mapping[str, float] | None = None,
    pretrained: PathLike | None = None,
    metric: str = "accuracy",
    batch_size: int | None = None,
    domains_per_step: int | None = None,
    steps_per_epoch: int | None = None,
    precision: str = "float32",
    convolutions: str = "auto",
    checkpoint: PathLike | None = None,
    progress: Progress = silent,
) -> Result:
    """Train a backbone on the selected rows of `data`, over all devices.

    Args:
        selection: from `select`, on the same data. None trains on everything.
        backbone: "erm", "dann", "matchdg", "fish", "mmd", "coral", or a `Backbone`.
        validation: picks the epoch, by `metric`. Without it the last epoch is kept.
        test: scored after every epoch, and steers nothing.
        model: "resnet18" (the default for images), "resnet50", "convnet" or "mlp" (for vectors).
        epochs: of the scored phase; the default is the paper's. FISH's epoch is 30 iterations.
        hyperparameters: overrides of the backbone's settings, such as `{"penalty_weight": 0.1}`.
        pretrained: ResNet weights to start from: a safetensors file, or a hub name.
        metric: "accuracy", "macro_f1" or "worst_domain_accuracy".
        batch_size: examples per domain and step, 16 by default. A selection brings its own.
        domains_per_step: with more domains than this, steps take them in turns. The default
            is 64, or fewer for large images.
        steps_per_epoch: the default is one pass over the kept batches.
        precision: "float32", "tensorfloat32" or "bfloat16". Weights and penalties stay float32.
        convolutions: "matmul", "native", or "auto": the first on a CPU, the second elsewhere.
        checkpoint: a file that is written after every epoch. The same call resumes from it.

    Raises:
        DomiError: for an impossible request, before any training, or if the loss turns NaN.
    """
    for role, given in {"data": data, "validation": validation, "test": test}.items():
        if not isinstance(given, DomainData) and (given is not None or role == "data"):
            raise DomiError(f"{role} must be a DomainData, not {type(given).__name__}")
        if given is not None and given.y is None:
            raise DomiError(f"training needs labels, and {role} has none")
    selection = _checked_selection(data, selection, batch_size, seed)
    algorithm = find_backbone(backbone)
    model, weights = starting_point(data, model, pretrained)
    if domains_per_step is None:
        domains_per_step = default_domains_per_step(data, selection.batch_rows.shape[1])
    config = TrainConfig(
        model,
        epochs,
        steps_per_epoch,
        domains_per_step,
        metric,
        precision,
        convolutions,
    )
    run = Run(
        data, selection, algorithm, config, seed, validation, test, hyperparameters or {}, weights
    )
    resume = None if checkpoint is None else ResumeFile(checkpoint, run)
    result = fit_one(run, Layout.one_run(), progress, resume)
    if validation is None:
        notices.warning("No validation data was given, so the last epoch's weights are kept.")
    return result


def default_domains_per_step(data: DomainData, batch_size: int) -> int:
    fitting = PIXELS_PER_STEP // (batch_size * math.prod(data.x.shape[1:-1]))
    return max(2, min(TrainConfig.domains_per_step, fitting))


def starting_point(
    data: DomainData, model: str | None, pretrained: PathLike | None
) -> tuple[str, Tree | None]:
    """The model's name, and its pretrained variables if there are any."""
    if pretrained is None:
        return model or ("resnet18" if data.x.ndim == 4 else "mlp"), None
    stored, weights = load_pretrained(pretrained)
    if model not in (None, stored):
        raise DomiError(f"{pretrained} holds a {stored}, but the model asked for is {model}")
    return stored, weights


def _checked_selection(
    data: DomainData, selection: Selection | None, batch_size: int | None, seed: int
) -> Selection:
    if batch_size is not None:
        check_count("batch_size", batch_size)
    if selection is None:
        return all_domains(data, batch_size or 16, seed)
    if not isinstance(selection, Selection):
        raise DomiError(
            f"selection must come from select or Selection.load; got {type(selection).__name__}"
        )
    selection.check(data)
    if batch_size not in (None, selection.batch_rows.shape[1]):
        raise DomiError(
            f"the selection's batches hold {selection.batch_rows.shape[1]} rows, not "
            f"{batch_size}; give batch_size to select"
        )
    return selection
