"""What a training run is: its data, and the settings that shape its program."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from domi_jax.backbones import BACKBONES, Backbone
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_choice, check_count, check_positive
from domi_jax.core.selection import Selection
from domi_jax.models.encoders import MODELS
from domi_jax.models.layers import Engine
from domi_jax.models.network import PRECISIONS, Network, Tree
from domi_jax.training.batching import Plan
from domi_jax.training.devices import Layout
from domi_jax.training.metrics import METRICS

CONVOLUTIONS = ("auto", "matmul", "native")


@dataclass(frozen=True)
class TrainConfig:
    """The fields are the arguments of `train`."""

    model: str
    epochs: int | None = None
    steps_per_epoch: int | None = None
    domains_per_step: int = 64
    metric: str = "accuracy"
    precision: str = "float32"
    convolutions: str = "auto"

    def __post_init__(self) -> None:
        check_choice("model", self.model, MODELS)
        check_choice("metric", self.metric, METRICS)
        check_choice("precision", self.precision, PRECISIONS)
        check_choice("convolutions", self.convolutions, CONVOLUTIONS)
        for option in ("epochs", "steps_per_epoch", "domains_per_step"):
            if getattr(self, option) is not None:
                check_count(option, getattr(self, option))

    def network(self, input_shape: tuple[int, ...], layout: Layout) -> Network:
        if len(input_shape) == 1 and self.model != "mlp":
            raise DomiError(f"the model {self.model} needs images; for vectors use mlp")
        automatic = "matmul" if layout.platform == "cpu" else "native"
        form = automatic if self.convolutions == "auto" else self.convolutions
        return Network(
            self.model, input_shape, Engine(form == "native", self.precision, layout.axis)
        )


@dataclass(frozen=True, eq=False)
class Run:
    """One training run. Runs with the same `shape` can be trained as one."""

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
        for role, data in self.held_out.items():
            if data.x.shape[1:] != self.data.x.shape[1:]:
                raise DomiError(
                    f"{role} examples have shape {data.x.shape[1:]}, but training examples "
                    f"{self.data.x.shape[1:]}"
                )
            if not set(data.class_names) & set(self.data.class_names):
                raise DomiError(
                    f"{role} shares no label with the training data: it has "
                    f"{data.class_names[:3]}, and training has {self.data.class_names[:3]}"
                )
        if self.pretrained is not None:
            check_pretrained_input(self.data.x.shape[1:])

    @property
    def held_out(self) -> dict[str, DomainData]:
        roles = {"validation": self.validation, "test": self.test}
        return {role: data for role, data in roles.items() if data is not None}

    @property
    def settings(self) -> dict[str, float]:
        return {**self.backbone.settings, **self.hyperparameters}

    @cached_property
    def plan(self) -> Plan:
        steps = self.config.steps_per_epoch or self.backbone.steps_per_epoch
        return Plan.of(self.selection, self.config.domains_per_step, steps, self.seed)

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
            self.config,
            self.input_shape,
            self.data.x.dtype,
            len(self.data.class_names),
            self.domains,
            self.plan.slots,
            self.plan.steps,
            self.selection.batch_rows.shape[1],
            tuple(self.held_out),
        )


def find_backbone(backbone: str | Backbone) -> Backbone:
    if isinstance(backbone, Backbone):
        return backbone
    check_choice("backbone", backbone, BACKBONES)
    return BACKBONES[backbone]


def check_hyperparameters(backbone: Backbone, hyperparameters: Mapping[str, float]) -> None:
    for name, value in hyperparameters.items():
        check_choice(f"{backbone.name} hyperparameter", name, backbone.settings)
        check_positive(name, value, or_zero=True)


def check_pretrained_input(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or shape[-1] not in (1, 3):
        raise DomiError(f"pretrained weights need grey or RGB images, not rows of shape {shape}")
