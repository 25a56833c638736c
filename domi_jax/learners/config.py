"""The options of `train`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from domi_jax.core.array_trees import Tree
from domi_jax.core.batches import usual_domains_per_step
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, check_choice, check_count, keyword
from domi_jax.core.files import PathLike
from domi_jax.core.fingerprints import Fingerprinted, name_of
from domi_jax.core.options import describe_options, option
from domi_jax.data.options import MAX_IMAGE_SIZE
from domi_jax.encoders.hub import ModelFiles
from domi_jax.learners.choices import AUGMENTATIONS, MODELS, OPTIMISERS, PRECISIONS
from domi_jax.scoring.metrics import METRIC_NAMES, check_metric, metric_for

if TYPE_CHECKING:  # JAX is slow to import, so only the functions for networks do so
    import flax.linen as nn
    import jax

    from domi_jax.devices.layout import Layout
    from domi_jax.models.network import Network

CONVOLUTIONS = ("auto", "matmul", "native")
# A record states these even at their defaults. They are hashed, so the list must stay as it is.
_ALWAYS_DESCRIBED = (
    "model",
    "epochs",
    "steps_per_epoch",
    "domains_per_step",
    "metric",
    "precision",
    "convolutions",
)

ModelLike: TypeAlias = Union[str, "nn.Module"]
AugmentLike = str | Callable[["jax.Array", "jax.Array"], "jax.Array"]
ClassWeights = str | Mapping[Any, float]
Hyperparameters = Mapping[str, Any]
"""By name. Those of a user's estimator may be of any type."""


@dataclass(frozen=True)
class TrainConfig:
    """The options of `train` that its compiled programs depend on. See `suited_to` for defaults."""

    model: ModelLike | None = option(
        None, f"{', '.join(MODELS)}; by default resnet18, or mlp for vectors"
    )
    epochs: int | None = option(None, "by default until held-out rows stop improving", int, "N")
    steps_per_epoch: int | None = option(None, "by default about one pass over the rows", int, "N")
    domains_per_step: int | None = option(None, "at most; 64, or fewer for large images", int, "N")
    metric: str | None = option(None, ", ".join(METRIC_NAMES))
    precision: str | None = option(
        None, f"{', '.join(PRECISIONS)}; by default float32, or bfloat16 on a TPU"
    )
    convolutions: str = option("auto", ", ".join(CONVOLUTIONS))
    class_weights: ClassWeights | None = option(
        None, "balanced: each class weighs the same", metavar="balanced"
    )
    augment: AugmentLike | None = option(
        None, "domainbed: random crops, flips and colours for photos", metavar="NAME"
    )
    enlarge_to: int | None = option(
        None, "the least side of an image; by default that of pretrained weights", int, "PIXELS"
    )
    adapt: bool = option(False, "read each row beside the other rows of its domain, if that helps")
    average: bool = option(False, "predict with the mean of the weights over training")
    optimiser: str | None = option(None, f"{' or '.join(OPTIMISERS)}; by default the paper's")
    spurious: tuple[str, ...] | None = None
    """The names of what the model gives up. The data has their values, as its `spurious`."""

    def __post_init__(self) -> None:
        if self.spurious and self.class_weights == "balanced":  # the correction balances them
            object.__setattr__(self, "class_weights", None)
        check_model(self.model)
        check_choice("adapt", self.adapt, (False, True))
        check_choice("average", self.average, (False, True))
        if self.optimiser is not None:
            check_choice("optimiser", self.optimiser, OPTIMISERS)
        if self.metric is not None:
            check_metric(self.metric)
        if self.precision is not None:
            check_choice("precision", self.precision, PRECISIONS)
        check_choice("convolutions", self.convolutions, CONVOLUTIONS)
        for name in ("epochs", "steps_per_epoch", "domains_per_step"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.enlarge_to is not None:
            check_count("enlarge_to", self.enlarge_to, high=MAX_IMAGE_SIZE)
        if not isinstance(self.class_weights, Mapping | None):
            check_choice("class_weights", str(self.class_weights), ["balanced"])
        if isinstance(self.augment, str):
            check_choice("augment", self.augment, AUGMENTATIONS)
        elif self.augment is not None and not callable(self.augment):
            raise DomiError(
                f"augment must be a name or a function (key, x) -> x, not {self.augment!r:.60}"
            )

    @property
    def augmentation(self) -> Fingerprinted | None:
        from domi_jax.models.augmentation import AUGMENTATIONS

        function = AUGMENTATIONS[self.augment] if isinstance(self.augment, str) else self.augment
        return None if function is None else Fingerprinted.of(function)

    def check_augment(self, data: DomainData) -> None:
        if not isinstance(self.augment, str):
            return
        asked = keyword("augment", self.augment)
        if data.x.ndim != 4:
            raise DomiError(f"{asked} changes photos, but the rows are vectors")
        low, high = data.encoding.pixel_range or (0, 1)
        if low < 0 or high > 1:
            raise DomiError(
                f"{asked} needs 8-bit pixels or ones from 0 to 1, not from {low:g} to {high:g}"
            )

    def suited_to(self, data: DomainData, batch_size: int) -> "TrainConfig":
        """With the options that are left at None filled in, for a network of that data."""
        shape = self.enlarged(data.x.shape[1:])
        return replace(
            self,
            model=self.model or ("resnet18" if data.x.ndim == 4 else "mlp"),
            domains_per_step=self.domains_per_step or usual_domains_per_step(shape, batch_size),
            metric=metric_for(data, self.metric),
            precision=self.precision or usual_precision(),
            enlarge_to=None if shape == data.x.shape[1:] else self.enlarge_to,
        )

    def enlarged(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape in which the network gets rows of `shape`."""
        return (*(max(side, self.enlarge_to or 0) for side in shape[:-1]), shape[-1])

    @property
    def model_name(self) -> str:
        return (self.model or "none") if isinstance(self.model, str | None) else name_of(self.model)

    def describe(self) -> dict[str, Any]:
        names = {"spurious": list(self.spurious)} if self.spurious else {}  # however many
        return describe_options(self, _ALWAYS_DESCRIBED) | names

    def network(self, input_shape: tuple[int, ...], layout: "Layout") -> "Network":
        from domi_jax.models.layers import Engine
        from domi_jax.models.network import Network
        from domi_jax.models.user_module import UserNetwork

        convolutions = self.convolutions
        if convolutions == "auto":
            convolutions = "matmul" if layout.platform == "cpu" else "native"
        engine = Engine(convolutions == "native", self.precision or usual_precision(), layout.axis)
        assert self.model is not None
        if not isinstance(self.model, str):
            return UserNetwork(Fingerprinted.of(self.model), input_shape, engine)
        if len(input_shape) == 1 and self.model != "mlp":
            raise DomiError(f"the model {self.model} needs images; for vectors use mlp")
        return Network(self.model, input_shape, engine)


@dataclass(frozen=True)
class Tuning:
    """The options of `train` that its compiled programs do not depend on."""

    pretrained: PathLike | None = option(
        None, "a ResNet to fine-tune: a hub name or a safetensors file", metavar="WEIGHTS"
    )
    hyperparameters: Hyperparameters | None = option(
        None, "such as learning_rate=0.001", float, "NAME=NUMBER", names=["--set"], many="pairs"
    )


def usual_precision() -> str:
    """A TPU multiplies in bfloat16, and takes six passes for one product in float32."""
    import jax

    return "bfloat16" if jax.default_backend() == "tpu" else "float32"


def check_model(model: object) -> None:
    if isinstance(model, str):
        check_choice("model", model, MODELS)
    elif model is not None:
        import flax.linen as nn

        if not isinstance(model, nn.Module):
            raise DomiError(
                f"model must be one of {', '.join(MODELS)} or an instance of a flax.linen module, "
                f"not {model!r:.80}"
            )


def with_pretrained_weights(
    config: TrainConfig, pretrained: PathLike | None
) -> tuple[TrainConfig, Tree | None]:
    """`config` with the model and the image size of the pretrained weights, and those weights."""
    if pretrained is None:
        return config, None
    from domi_jax.encoders.resnet_weights import load_resnet, resnet_preprocessing

    files = ModelFiles.of(pretrained)
    architecture, weights = load_resnet(files)
    if config.model not in (None, architecture):
        raise DomiError(
            f"{pretrained} holds a {architecture}, but the model asked for is {config.model_name}"
        )
    side = config.enlarge_to or min(resnet_preprocessing(files)["input_size"][1:])
    return replace(config, model=architecture, enlarge_to=side), weights
