"""What backbones are made of. `Phase` as it stands is ERM; a backbone overrides what differs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from domi_jax.models.network import Network, Tree, initialise

SGD = {"learning_rate": 0.01, "momentum": 0.9, "weight_decay": 5e-4}
ADAM = {"learning_rate": 1e-3}

HIGHEST = jax.lax.Precision.HIGHEST


class Batch(NamedTuple):
    x: jax.Array  # [domains, examples, ...]
    y: jax.Array  # [domains, examples]
    mask: jax.Array  # [domains, examples], False for padding
    domain: jax.Array  # [domains], each below `Phase.domains`
    progress: jax.Array  # from 0 to 1 over the phase


class State(NamedTuple):
    params: Tree  # "encoder", and one entry per head
    stats: Tree
    optimiser: Tree
    settings: dict[str, jax.Array]  # arrays, so that changing one compiles nothing


@dataclass(frozen=True)
class Phase:
    """Pure functions of a `State`. Equal phases share their compiled programs."""

    network: Network
    classes: int
    domains: int

    matched: ClassVar[bool] = False
    """Whether `batch.x[:, b]` should be same-class matches across the domains."""

    def heads(self) -> dict[str, tuple[int, ...]]:
        """The layer widths of each head on the features. `classes` makes the predictions."""
        return {"classes": (self.classes,)}

    def optimiser(self, settings: Mapping[str, jax.Array]) -> optax.GradientTransformation:
        """SGD if the backbone has a `momentum` setting, and Adam otherwise."""
        if "momentum" not in settings:
            return optax.adam(settings["learning_rate"])
        return optax.chain(
            optax.add_decayed_weights(settings["weight_decay"]),
            optax.sgd(settings["learning_rate"], settings["momentum"]),
        )

    def init(
        self, seed: int, encoder: Tree, settings: Mapping[str, float], previous: State | None
    ) -> State:
        """The first state, from the run's initial encoder and the previous phase's last state."""
        params = {"encoder": self.network.pack(encoder["params"])}
        for offset, (name, widths) in enumerate(self.heads().items()):
            params[name] = initialise(_head_shapes(self.network.width, *widths), seed + offset)
        arrays = {name: jnp.float32(value) for name, value in settings.items()}
        return State(params, encoder["stats"], self.optimiser(arrays).init(params), arrays)

    def loss(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
        """The objective, given the batch's features `[domains, examples, d]`."""
        return cross_entropy(head(params["classes"], features), batch.y, batch.mask)

    def gradient(self, state: State, batch: Batch) -> tuple[jax.Array, Tree, Tree]:
        """The loss, the new batch-norm statistics and the gradient."""
        chex.assert_equal_shape_prefix([batch.x, batch.y, batch.mask], 2)

        def objective(params: Tree) -> tuple[jax.Array, Tree]:
            features, stats = self.network.features(
                params["encoder"], state.stats, batch.x, batch.mask
            )
            return self.loss(params, features, batch, state.settings), stats

        return self.network.gradient(objective, state.params)

    def step(self, key: jax.Array, state: State, batch: Batch) -> tuple[State, jax.Array]:
        loss, stats, gradient = self.gradient(state, batch)
        updates, moments = self.optimiser(state.settings).update(
            gradient, state.optimiser, state.params
        )
        return State(
            optax.apply_updates(state.params, updates), stats, moments, state.settings
        ), loss

    def predict(self, params: Tree, stats: Tree, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Features and logits of `x [n, ...]`, in evaluation mode."""
        features = self.network.embed(params["encoder"], stats, x)
        return features, head(params["classes"], features)

    def refresh(
        self,
        epoch: int,
        epochs: int,
        settings: Mapping[str, float],
        embed: Callable[[], np.ndarray],
    ) -> np.ndarray | None:
        """After an epoch: features of the training rows to match by from now on, or None."""
        return None


@dataclass(frozen=True)
class Backbone:
    """A training algorithm. Only the last phase is scored.

    Attributes:
        epochs: the default length of each phase.
        settings: the hyperparameters, with their defaults.
        lists: how many domain lists a selection for it should draw.
        steps_per_epoch: fixed, or None for one pass over the kept batches.
    """

    name: str
    phases: tuple[type[Phase], ...]
    epochs: tuple[int, ...]
    settings: Mapping[str, float]
    lists: int = 1
    steps_per_epoch: int | None = None

    def schedule(self, epochs: int | None) -> tuple[int, ...]:
        """Each phase's length when the last has `epochs`; the others keep their proportion."""
        scale = 1 if epochs is None else epochs / self.epochs[-1]
        return tuple(max(1, round(length * scale)) for length in self.epochs)


def head(layers: Tree, x: jax.Array) -> jax.Array:
    for depth in range(len(layers)):
        layer = layers[f"dense{depth}"]
        x = jnp.dot(jax.nn.relu(x) if depth else x, layer["kernel"], precision=HIGHEST)
        x += layer["bias"]
    return x


def masked_mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def cross_entropy(logits: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
    labels = jnp.broadcast_to(labels, mask.shape)
    return masked_mean(optax.softmax_cross_entropy_with_integer_labels(logits, labels), mask)


def _head_shapes(*widths: int) -> Tree:
    return {
        f"dense{depth}": {
            "kernel": jax.ShapeDtypeStruct(shape, jnp.float32),
            "bias": jax.ShapeDtypeStruct(shape[1:], jnp.float32),
        }
        for depth, shape in enumerate(pairwise(widths))
    }
