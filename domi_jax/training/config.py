"""What a training run is: its data, and the settings that shape its program."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from domi_jax.backbones import BACKBONES, Backbone, Phase
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_choice, check_count, check_positive, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.metrics import METRICS, metrics_for
from domi_jax.core.options import describe, option
from domi_jax.core.parts import Part, fingerprint, name_of
from domi_jax.core.progress import notices
from domi_jax.core.records import digest
from domi_jax.core.selection import Selection
from domi_jax.devices import Layout
from domi_jax.learners import Learner
from domi_jax.models.encoders import MODELS
from domi_jax.models.layers import Engine
from domi_jax.models.network import PRECISIONS, Network, Tree
from domi_jax.models.own_module import OwnNetwork
from domi_jax.training.batching import StepOrder, only_rows
from domi_jax.training.labels import LabelScale, class_weights

CONVOLUTIONS = ("auto", "matmul", "native")
MOST_DOMAINS_PER_STEP = 64
PIXELS_PER_STEP = 5 * 16 * 224 * 224  # about 1.6 GB of scratch memory for ResNet-18 on a CPU
_ALWAYS_DESCRIBED = (
    *("model", "epochs", "steps_per_epoch", "domains_per_step"),
    *("metric", "precision", "convolutions"),
)


@dataclass(frozen=True)
class TrainConfig:
    """The options of `train` that shape its program. `suited_to` settles those left at None."""

    model: Any = option(None, f"{', '.join(MODELS)}; by default resnet18, or mlp for vectors")
    epochs: int | None = option(None, "by default the paper's", int, "N")
    steps_per_epoch: int | None = option(None, "by default a domain's mean batches", int, "N")
    domains_per_step: int | None = option(None, "at most; 64, or fewer for large images", int, "N")
    metric: str | None = option(None, f"that picks the epoch: {', '.join(METRICS)}")
    precision: str | None = option(
        None, f"{', '.join(PRECISIONS)}; by default float32, or bfloat16 on a TPU"
    )
    convolutions: str = option("auto", ", ".join(CONVOLUTIONS))
    class_weights: Any = option(None, "balanced: each class weighs the same", metavar="balanced")
    augment: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        check_model(self.model)
        if self.metric is not None:
            check_choice("metric", self.metric, METRICS)
        if self.precision is not None:
            check_choice("precision", self.precision, PRECISIONS)
        check_choice("convolutions", self.convolutions, CONVOLUTIONS)
        for name in ("epochs", "steps_per_epoch", "domains_per_step"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if not isinstance(self.class_weights, Mapping | None):
            check_choice("class_weights", str(self.class_weights), ["balanced"])
        if self.augment is not None and not callable(self.augment):
            raise DomiError(f"augment must be a function (key, x) -> x, not {self.augment!r:.60}")

    def suited_to(self, data: DomainData, batch_size: int) -> "TrainConfig":
        fitting = PIXELS_PER_STEP // (batch_size * math.prod(data.x.shape[1:-1]))
        metrics = metrics_for(data.task)
        check_choice(f"{data.task} metric", self.metric or metrics[0], metrics)
        return replace(
            self,
            model=self.model or ("resnet18" if data.x.ndim == 4 else "mlp"),
            domains_per_step=self.domains_per_step or max(2, min(MOST_DOMAINS_PER_STEP, fitting)),
            metric=self.metric or metrics[0],
            precision=self.precision or usual_precision(),
        )

    @property
    def model_name(self) -> str:
        return (self.model or "none") if isinstance(self.model, str | None) else name_of(self.model)

    def describe(self) -> dict[str, Any]:
        return describe(self, _ALWAYS_DESCRIBED)

    def network(self, input_shape: tuple[int, ...], layout: Layout) -> Network:
        automatic = "matmul" if layout.platform == "cpu" else "native"
        form = automatic if self.convolutions == "auto" else self.convolutions
        engine = Engine(form == "native", self.precision or usual_precision(), layout.axis)
        if not isinstance(self.model, str):
            return OwnNetwork(Part.of(self.model), input_shape, engine)
        if len(input_shape) == 1 and self.model != "mlp":
            raise DomiError(f"the model {self.model} needs images; for vectors use mlp")
        return Network(self.model, input_shape, engine)


@dataclass(frozen=True)
class Tuning:
    """The options of `train` that leave its program as it is."""

    pretrained: PathLike | None = option(
        None, "a hub name or a safetensors file to start from", metavar="WEIGHTS"
    )
    hyperparameters: Mapping[str, float] | None = option(
        None, "such as learning_rate=0.001", float, "NAME=NUMBER", names=["--set"], many="pairs"
    )


@dataclass(frozen=True, eq=False)
class Run:
    """One training run, on the selection's labelled rows. Runs of one `shape` train as one."""

    data: DomainData
    selection: Selection
    backbone: Backbone
    config: TrainConfig
    seed: int
    validation: DomainData | None = None
    test: DomainData | None = None
    hyperparameters: Mapping[str, float] = field(default_factory=dict)
    pretrained: Tree | None = None

    def __post_init__(self) -> None:
        check_count("seed", self.seed, low=0)
        check_hyperparameters(self.backbone, self.hyperparameters)
        check_task(self.backbone, self.data)
        config = self.config.suited_to(self.data, self.selection.batch_rows.shape[1])
        object.__setattr__(self, "config", config)
        object.__setattr__(self, "selection", labelled_part(self.selection, self.data))
        check_held_out(self.data, self.held_out)
        if self.pretrained is not None:
            check_pretrained_input(self.data.x.shape[1:])

    @property
    def held_out(self) -> dict[str, DomainData]:
        roles = {"validation": self.validation, "test": self.test}
        return {role: data for role, data in roles.items() if data is not None}

    @property
    def settings(self) -> dict[str, float]:
        return {**self.backbone.defaults(self.pretrained is not None), **self.hyperparameters}

    @property
    def arrays(self) -> dict[str, Any]:
        """The settings as a step gets them."""
        if self.config.class_weights is None:
            return self.settings
        weights = class_weights(self.config.class_weights, self.data, self.selection.indices)
        return self.settings | {"class_weights": weights}

    @cached_property
    def label_scale(self) -> LabelScale | None:
        return LabelScale.of(self.data, self.selection.indices)

    @cached_property
    def order(self) -> StepOrder:
        assert self.config.domains_per_step is not None
        steps = self.config.steps_per_epoch or self.backbone.steps_per_epoch
        return StepOrder.of(self.selection, self.config.domains_per_step, steps, self.seed)

    @property
    def input_shape(self) -> tuple[int, ...]:
        shape = self.data.x.shape[1:]
        return shape if self.pretrained is None else (*shape[:2], 3)

    @property
    def domains(self) -> int:
        """The width of a domain head. The union of several lists varies by seed; all do not."""
        several = len(self.selection.lists) > 1
        return len(self.data.domain_names if several else self.selection.domains)

    @property
    def shape(self) -> tuple[object, ...]:
        return (
            self.backbone.phases,
            self.backbone.schedule(self.config.epochs),
            tuple(sorted(self.settings)),
            digest(self.config.describe()),
            self.input_shape,
            self.data.x.dtype,
            len(self.data.class_names),
            self.domains,
            self.order.slots,
            self.order.steps,
            self.selection.batch_rows.shape[1],
            tuple(self.held_out),
        )


def usual_precision() -> str:
    """A TPU multiplies in bfloat16, and takes six passes for one product in float32."""
    return "bfloat16" if jax.default_backend() == "tpu" else "float32"


def make_phase(kind: type[Phase], network: Network, classes: int, domains: int) -> Phase:
    """No classes means regression."""
    return (
        kind(network, classes, domains) if classes else kind(network, 1, domains, regression=True)
    )


def labelled_part(selection: Selection, data: DomainData) -> Selection:
    labelled = data.labelled[selection.indices]
    if not labelled.any():
        raise DomiError("training needs labels, and none of the selected rows has one")
    return selection if np.all(labelled) else only_rows(selection, data.labelled)


def own_code(learner: Learner) -> str | None:
    """The fingerprint of a learner that is not one of the built-in ones."""
    if not isinstance(learner, Backbone):
        return learner.code
    return None if BACKBONES.get(learner.name) is learner else fingerprint(learner)


def check_model(model: Any) -> None:
    if isinstance(model, str):
        check_choice("model", model, MODELS)
    elif not isinstance(model, nn.Module | None):
        raise DomiError(
            f"model must be one of {', '.join(MODELS)} or an instance of a flax.linen module, "
            f"not {model!r:.80}"
        )


def check_task(backbone: Backbone, data: DomainData) -> None:
    if data.task == "regression" and any(phase.matched for phase in backbone.phases):
        raise DomiError(
            f"{backbone.name} matches examples by class, so it is not defined for regression; "
            "choose another backbone"
        )


def check_held_out(trained: DomainData, held_out: Mapping[str, DomainData]) -> None:
    for role, data in held_out.items():
        if data.x.shape[1:] != trained.x.shape[1:]:
            raise DomiError(
                f"{role} examples have shape {data.x.shape[1:]}, but training examples "
                f"{trained.x.shape[1:]}"
            )
        if trained.task == "regression":
            data.relabelled(data.y, data.domain, "regression")  # refuses text
        elif not set(data.class_names) & set(trained.class_names):
            raise DomiError(
                f"{role} shares no label with the training data: it has "
                f"{data.class_names[:3]}, and training has {trained.class_names[:3]}"
            )


def check_hyperparameters(backbone: Backbone, hyperparameters: Mapping[str, float]) -> None:
    for name, value in hyperparameters.items():
        check_choice(f"{backbone.name} hyperparameter", name, backbone.settings)
        check_positive(name, value, or_zero=True)


def check_pretrained_input(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or shape[-1] not in (1, 3):
        raise DomiError(f"pretrained weights need grey or RGB images, not rows of shape {shape}")


def tell_of_own_size(option: str, shape: tuple[int, ...]) -> None:
    """For the options that give a pretrained ResNet the images as they were read."""
    if len(shape) == 3:
        notices.log(
            logging.WARNING if min(shape[:2]) < 224 else logging.INFO,
            "%s gives the ResNet these images as they were read, at %d×%d pixels. The same name "
            "as %s resizes and crops them as its weights expect, which often scores higher.",
            *(keyword(option), *shape[:2], keyword("encoder")),
        )
