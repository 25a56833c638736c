"""A trained network: its outputs, and its place in a model's file."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from domi_jax.backbones import Backbone, Phase
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.files import Json, PathLike
from domi_jax.core.rows import Inputs
from domi_jax.core.types import Name
from domi_jax.devices.layout import Layout
from domi_jax.learners.base import Model, StoredModel
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.files import restore_tree
from domi_jax.learners.network.feed import Feed, Scaling
from domi_jax.learners.network.programs import OutputName, Predictor
from domi_jax.learners.targets import LabelScale, check_finite, decode_logits
from domi_jax.models.network import Network, Tree
from domi_jax.scoring.predictions import ModelOutput


@dataclass(frozen=True, eq=False)
class TrainedNetwork(Model):
    """`params` and `stats` are in the model's standard shapes.

    `phase` is the backbone's last one, and `domains` is the width of its domain head.
    """

    config: TrainConfig
    input_shape: tuple[int, ...]
    params: Tree
    stats: Tree
    scaling: Scaling
    class_names: list[Name]
    label_scale: LabelScale | None
    phase: type[Phase]
    domains: int

    takes_any_image_size = True

    def embed(self, x: Inputs, rows: np.ndarray) -> np.ndarray:
        return self._outputs("features", x, rows)

    def _outputs(self, output: OutputName, x: Inputs, rows: np.ndarray) -> np.ndarray:
        """The "features" or "logits" of `x[rows]`, read as they are needed."""
        layout = Layout.one_run(jax.local_devices())
        shape = self._network_input_shape(x.shape[1:])
        network = self.config.network(shape, layout).on_one_device()
        layout = layout.on_cores_if_suited(network)
        phase = make_phase(self.phase, network, len(self.class_names), self.domains)
        params = self.params | {"encoder": network.pack(self.params["encoder"])}
        params, stats, scaling = layout.place([(params, self.stats, self.scaling)])
        predictor = Predictor(Feed(layout, [x], None), [rows], network.input_shape)
        return predictor(output, phase, params, stats, scaling)[0]

    def _network_input_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """A ResNet pools over space, so it takes any image size; the others take their own."""
        expected, shape = self.input_shape, self.config.enlarged(shape)
        if len(shape) == len(expected) == 3 and shape[-1] in (1, expected[-1]):
            shape = (*shape[:2], expected[-1])
            if self.config.model in ("resnet18", "resnet50"):
                return shape
        if shape != expected:
            raise DomiError(f"x has rows of shape {shape}, but the model was trained on {expected}")
        return shape

    def predict(self, data: DomainData) -> ModelOutput:
        logits = self._outputs("logits", data.x, np.arange(len(data)))
        return ModelOutput.of(decode_logits(check_finite(logits), self.label_scale))

    def stored(self) -> StoredModel:
        arrays = {"params": self.params, "stats": self.stats, "scaling": self.scaling._asdict()}
        description: dict[str, Json] = {
            "input_shape": self.input_shape,
            "label_scale": self.label_scale,
            "domains": self.domains,
            "own_predict": self.phase.overrides("predict"),
        }
        return StoredModel(arrays, description)

    @classmethod
    def restored(
        cls,
        tensors: dict[str, np.ndarray],
        description: Mapping[str, Any],
        config: TrainConfig,
        backbone: Backbone | None,
        path: PathLike,
    ) -> "TrainedNetwork":
        """The reverse of `stored`. A user's `backbone` is needed if it has its own `predict`."""
        if description["own_predict"] and backbone is None:
            raise DomiError(
                f"{path} predicts by the code of its backbone {description['backbone']!r}; load it "
                "with Result.load(path, backbone=...)"
            )
        arrays, shape = unflatten_dict(tensors, sep="/"), tuple(description["input_shape"])
        params, stats = arrays["params"], arrays.get("stats", {})
        if not isinstance(config.model, str):
            module_params, module_stats = _user_module_weights(config, shape, tensors, path)
            params, stats = params | module_params, stats | module_stats
        return cls(
            config=config,
            input_shape=shape,
            params=params,
            stats=stats,
            scaling=Scaling(**arrays["scaling"]),
            class_names=description["class_names"],
            label_scale=description["label_scale"] and LabelScale(*description["label_scale"]),
            phase=Phase if backbone is None else backbone.phases[-1],
            domains=description["domains"],
        )


def make_phase(phase: type[Phase], network: Network, classes: int, domains: int) -> Phase:
    """No classes means regression. ERM has no use for the domains, so one program serves all."""
    domains = 1 if phase is Phase else domains
    return phase(network, classes or 1, domains, regression=not classes)


def _user_module_weights(
    config: TrainConfig, shape: tuple[int, ...], tensors: dict[str, np.ndarray], path: PathLike
) -> tuple[Tree, Tree]:
    """The stored parameters and statistics of a user's module, if its layers match them."""
    shapes = config.network(shape, Layout.one_run(jax.local_devices())).shapes()
    template = {"params": {"encoder": shapes["params"]}, "stats": shapes["stats"]}
    count = sum(name.startswith(("params/encoder/", "stats/collections/")) for name in tensors)
    with suppress(DomiError):
        tree = restore_tree(template, tensors, path)
        matches = jax.tree.leaves(jax.tree.map(lambda a, b: a.shape == b.shape, tree, template))
        if all(matches) and len(matches) == count + 1:  # one more, for its noise seed
            return tree["params"], tree["stats"]
    raise DomiError(
        f"{path} holds the weights of a module with other layers than {config.model_name}"
    )
