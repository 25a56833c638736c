"""What backbones are made of. `Phase` as it stands is ERM; a backbone overrides what differs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import ClassVar, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from domi_jax.core.fingerprints import NOT_IN_FINGERPRINT
from domi_jax.core.search_space import SearchSpace
from domi_jax.models.network import Network, Tree, initialise

SGD = {"learning_rate": 0.01, "momentum": 0.9, "weight_decay": 5e-4}
ADAM = {"learning_rate": 1e-3}
# For fine-tuning: the usual rates would wipe out pretrained weights. Adam's is DomainBed's.
FINE_TUNING_ADAM, FINE_TUNING_SGD = {"learning_rate": 5e-5}, {"learning_rate": 5e-4}
OPTIMISERS = {"adam": (ADAM, FINE_TUNING_ADAM), "sgd": (SGD, FINE_TUNING_SGD)}
"""By name: the settings for training from scratch, and those that differ for fine-tuning."""
ADDED_DECAY = "added_weight_decay"
"""The name under which a step gets `weight_decay`, if the backbone has no such setting itself."""
TASK_SHARE = "task_share"
"""With `spurious`, a step's setting for how much of the task's loss the offsets leave."""

HIGHEST = jax.lax.Precision.HIGHEST

Parts = dict[str, jax.Array]
"""A loss as named terms, which add up to it."""


class Batch(NamedTuple):
    """What one training step sees: a few examples from each of several domains."""

    x: jax.Array  # [domains, examples, ...]
    y: jax.Array  # [domains, examples]: classes' positions, or standardised numbers
    mask: jax.Array  # [domains, examples], False for padding
    domain: jax.Array  # [domains], each below `Phase.domains`
    progress: jax.Array  # from 0 to 1 over the phase
    offsets: jax.Array | None = None  # [domains, examples, classes], if there is a `spurious`
    weights: jax.Array | None = None  # [domains, examples], likewise

    def shifted(self, logits: jax.Array) -> jax.Array:
        """The logits as the task's loss must see them, with what the spurious values tell."""
        return logits if self.offsets is None else logits + self.offsets

    def weighted(self, losses: jax.Array) -> jax.Array:
        return losses if self.weights is None else losses * self.weights


class State(NamedTuple):
    """What one training step hands to the next."""

    params: Tree  # "encoder", and one entry per head
    stats: Tree  # the encoder's statistics, and under "own" the backbone's own state
    optimiser: optax.OptState
    settings: dict[str, jax.Array]  # arrays, so that changing one compiles nothing


@dataclass(frozen=True)
class Phase:
    """One stretch of training with one objective, as pure functions of a `State`.

    Most backbones have a single phase. Equal phases share their compiled programs.
    """

    network: Network
    classes: int  # 1 for regression
    domains: int
    regression: bool = field(default=False, kw_only=True)

    matched: ClassVar[bool] = False
    """Whether `batch.x[:, b]` should be same-class matches across the domains."""

    reshuffled: ClassVar[bool] = False
    """Whether a domain's rows are dealt into new batches for every epoch."""

    def heads(self) -> dict[str, tuple[int, ...]]:
        """The layer widths of each head on the features. `classes` makes the predictions."""
        return {"classes": (self.classes,)}

    def optimiser(self, settings: Mapping[str, jax.Array]) -> optax.GradientTransformation:
        """Adam. A backbone that has a `momentum` setting and names no optimiser gets SGD."""
        if "momentum" not in settings:
            return optax.adam(settings["learning_rate"])
        return optax.chain(
            optax.add_decayed_weights(settings.get("weight_decay", 0.0)),
            optax.sgd(settings["learning_rate"], settings["momentum"]),
        )

    def own_state(self) -> Tree:
        """Arrays that are neither weights nor settings, as they start. See `next_state`."""
        return {}

    def next_state(
        self, own: Tree, params: Tree, features: jax.Array, batch: Batch, settings: Tree
    ) -> Tree:
        """The own state after seeing a batch. That step's loss finds it among its `settings`."""
        return own

    def init(
        self, seed: int, encoder: Tree, settings: Mapping[str, float], previous: State | None
    ) -> State:
        """The first state, from the run's initial encoder and the previous phase's last state."""
        params = {"encoder": self.network.pack(encoder["params"])}
        for offset, (name, widths) in enumerate(self.heads().items()):
            params[name] = initialise(_head_shapes(self.network.width, *widths), seed + offset)
        if "classes" in encoder and self.heads().get("classes") == (self.classes,):
            params["classes"] = encoder["classes"]  # fine-tuning starts from a fitted head
        arrays = {name: jnp.asarray(value, jnp.float32) for name, value in settings.items()}
        stats = encoder["stats"] | ({"own": own_state} if (own_state := self.own_state()) else {})
        return State(params, stats, self.optimiser(arrays).init(params), arrays)

    def example_losses(
        self, params: Tree, features: jax.Array, batch: Batch, settings: Tree
    ) -> jax.Array:
        """`[domains, examples]`: the weighted cross-entropy, or half the squared error."""
        outputs = batch.shifted(head(params["classes"], features))
        return batch.weighted(self.output_losses(outputs, batch.y, settings))

    def output_losses(self, outputs: jax.Array, y: jax.Array, settings: Tree) -> jax.Array:
        """The same, from the `shifted` outputs of the head `classes`."""
        if self.regression:
            return optax.l2_loss(outputs[..., 0], y)
        losses = optax.softmax_cross_entropy_with_integer_labels(outputs, y)
        return losses * settings["class_weights"][y] if "class_weights" in settings else losses

    def risks(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
        """`[domains]`: each one's mean loss, which is 0 for one without rows."""
        losses = self.example_losses(params, features, batch, settings)
        return jax.vmap(masked_mean)(losses, batch.mask)

    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        """The objective's terms, given the batch's features `[domains, examples, d]`."""
        losses = self.example_losses(params, features, batch, settings)
        return {"task": masked_mean(losses, batch.mask)}

    def loss(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
        """The objective. A backbone that overrides this reports no parts."""
        return total(self.loss_parts(params, features, batch, settings))

    def gradient_in_parts(self, state: State, batch: Batch) -> tuple[Parts, Tree, Tree]:
        """The loss's terms, the new statistics and the gradient."""
        chex.assert_equal_shape_prefix([batch.x, batch.y, batch.mask], 2)

        def objective(params: Tree) -> tuple[jax.Array, Tree]:
            features, stats = self.network.features(
                params["encoder"], state.stats, batch.x, batch.mask
            )
            settings = state.settings
            if "own" in stats:
                own_state = self.next_state(stats["own"], params, features, batch, settings)
                stats = stats | {"own": jax.lax.stop_gradient(own_state)}
                settings = settings | stats["own"]
            loss = self.loss if self.overrides("loss") else self.loss_parts
            parts = as_parts(loss(params, features, batch, settings))
            return total(parts), {"parts": parts, "stats": stats}

        _, outputs, gradient = self.network.gradient(objective, state.params)
        if ADDED_DECAY in state.settings:
            gradient = optax.tree.add_scale(gradient, state.settings[ADDED_DECAY], state.params)
        return outputs["parts"], outputs["stats"], gradient

    def step_in_parts(self, key: jax.Array, state: State, batch: Batch) -> tuple[State, Parts]:
        """The next state, and the loss's terms."""
        parts, stats, gradient = self.gradient_in_parts(state, batch)
        updates, optimiser_state = self.optimiser(state.settings).update(
            gradient, state.optimiser, state.params
        )
        params = optax.apply_updates(state.params, updates)
        return State(params, stats, optimiser_state, state.settings), parts

    def step(self, key: jax.Array, state: State, batch: Batch) -> tuple[State, jax.Array]:
        state, parts = self.step_in_parts(key, state, batch)
        return state, total(parts)

    @classmethod
    def overrides(cls, method: str) -> bool:
        """Whether this class has its own version of a method of `Phase`."""
        return getattr(cls, method) is not getattr(Phase, method)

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
        steps_per_epoch: fixed, or None for the mean number of kept batches in a domain.
        cost: the time that an example takes, as a multiple of ERM's. It serves estimates.
        fine_tuning: the settings whose defaults differ when it starts from pretrained weights.
        search: where `compare_learners` looks for its settings, beside those of the optimiser.
    """

    name: str
    phases: tuple[type[Phase], ...]
    epochs: tuple[int, ...]
    settings: Mapping[str, float]
    lists: int = 1
    steps_per_epoch: int | None = None
    cost: float = 1.0
    fine_tuning: Mapping[str, float] = field(default_factory=dict)
    search: SearchSpace = field(default_factory=dict, metadata=NOT_IN_FINGERPRINT)

    def with_optimiser(self, name: str | None) -> "Backbone":
        """With the settings of one of the `OPTIMISERS` in place of its own optimiser's."""
        if name is None or any(phase.overrides("optimiser") for phase in self.phases):
            return self
        from_scratch, fine_tuned = OPTIMISERS[name]
        settings, fine_tuning = (
            {key: value for key, value in given.items() if key not in ("learning_rate", "momentum")}
            for given in (self.settings, self.fine_tuning)
        )
        if "momentum" in self.settings:  # then `weight_decay` belongs to SGD too
            settings.pop("weight_decay", None)
        return replace(self, settings=from_scratch | settings, fine_tuning=fine_tuned | fine_tuning)

    def defaults(self, pretrained: bool) -> dict[str, float]:
        return {**self.settings, **(self.fine_tuning if pretrained else {})}

    def schedule(self, epochs: int | None) -> tuple[int, ...]:
        """Each phase's length when the last has `epochs`; the others keep their proportion."""
        scale = 1 if epochs is None else epochs / self.epochs[-1]
        return tuple(max(1, round(length * scale)) for length in self.epochs)


def as_parts(loss: jax.Array | Parts) -> Parts:
    """A loss that is one number becomes the single term "whole"."""
    return loss if isinstance(loss, dict) else {"whole": loss}


def total(parts: Parts) -> jax.Array:
    return jnp.asarray(sum(parts.values()))


def head(layers: Tree, x: jax.Array) -> jax.Array:
    """The output of `params[name]`, for a name in `Phase.heads`."""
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
