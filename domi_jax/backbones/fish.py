"""FISH (Shi et al. 2022): one inner step per domain, then a meta step toward the result."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import optax

from domi_jax.backbones.base import GENTLE_SGD, SGD, Backbone, Batch, Parts, Phase, State
from domi_jax.models.network import Tree


class Fish(Phase):
    def step_in_parts(self, key: jax.Array, state: State, batch: Batch) -> tuple[State, Parts]:
        def inner_step(copy: State, one: tuple[jax.Array, ...]) -> tuple[State, Parts]:
            x, y, mask, domain = (part[None] for part in one)
            return Phase.step_in_parts(self, key, copy, Batch(x, y, mask, domain, batch.progress))

        def blend(new: jax.Array, old: jax.Array) -> jax.Array:
            share = state.settings["meta_step"]
            whole = not jnp.issubdtype(new.dtype, jnp.floating)  # such as a module's counter
            return new if whole else (share * new + (1 - share) * old).astype(new.dtype)

        copy, losses = jax.lax.scan(inner_step, state, batch[:4])
        params, stats = jax.tree.map(blend, (copy.params, copy.stats), (state.params, state.stats))
        return copy._replace(params=params, stats=stats), jax.tree.map(jnp.mean, losses)


# The paper's 5 × 300 iterations, evaluated every 30: one epoch here is one such stretch.
# Its inner steps are small, and each updates every weight, which doubles the cost.
FISH = Backbone(
    "fish",
    (Fish,),
    (50,),
    {**SGD, "meta_step": 0.5},
    lists=30,
    steps_per_epoch=30,
    cost=2.0,
    fine_tuning=GENTLE_SGD,
    search={"meta_step": (0.05, 1.0)},
)


class Amsgrad(Phase):
    """ERM. A later phase of this kind goes on from the earlier one's weights and moments."""

    def optimiser(self, settings: Mapping[str, jax.Array]) -> optax.GradientTransformation:
        return optax.amsgrad(settings["learning_rate"])

    def init(
        self, seed: int, encoder: Tree, settings: Mapping[str, float], previous: State | None
    ) -> State:
        return previous or super().init(seed, encoder, settings, previous)


class AmsgradFish(Amsgrad, Fish):
    pass


# Its authors' recipe for iWildCam, in epochs of 1,000 steps: ERM first, and then a meta step of
# 0.01, which they divide by the ten inner steps.
FISH_WILDS = Backbone(
    "fish-wilds",
    (Amsgrad, AmsgradFish),
    (24, 10),
    {"learning_rate": 1e-4, "meta_step": 0.001},
    lists=FISH.lists,
    steps_per_epoch=1000,
    cost=1.3,
)
