"""FISH (Shi et al. 2022): one inner step per domain, then a meta step toward the result."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import optax

from domi_jax.backbones.base import FINE_TUNING_SGD, SGD, Backbone, Batch, Parts, Phase, State
from domi_jax.models.network import Tree


class Fish(Phase):
    def step_in_parts(self, key: jax.Array, state: State, batch: Batch) -> tuple[State, Parts]:
        def inner_step(inner: State, one_domain: Batch) -> tuple[State, Parts]:
            alone = jax.tree.map(lambda array: array[None], one_domain)
            return Phase.step_in_parts(self, key, inner, alone._replace(progress=batch.progress))

        def meta_step(new: jax.Array, old: jax.Array) -> jax.Array:
            share = state.settings["meta_step"]
            is_integer = not jnp.issubdtype(new.dtype, jnp.floating)  # such as a module's counter
            return new if is_integer else (share * new + (1 - share) * old).astype(new.dtype)

        by_domain = batch._replace(progress=None)  # type: ignore[arg-type]
        inner, losses = jax.lax.scan(inner_step, state, by_domain)
        params, stats = jax.tree.map(
            meta_step, (inner.params, inner.stats), (state.params, state.stats)
        )
        return inner._replace(params=params, stats=stats), jax.tree.map(jnp.mean, losses)


# The paper's 5 × 300 iterations, evaluated every 30: one epoch here is one such stretch.
# Its inner steps are small, and each updates every weight, which doubles the cost.
FISH = Backbone(
    "fish",
    phases=(Fish,),
    epochs=(50,),
    settings={**SGD, "meta_step": 0.5},
    lists=30,
    steps_per_epoch=30,
    cost=2.0,
    fine_tuning=FINE_TUNING_SGD,
    search={"meta_step": (0.05, 1.0)},
)


class Amsgrad(Phase):
    """ERM by AMSGrad. As a later phase, it goes on from the earlier one's weights and moments."""

    def optimiser(self, settings: Mapping[str, jax.Array]) -> optax.GradientTransformation:
        return optax.amsgrad(settings["learning_rate"])

    def init(
        self, seed: int, encoder: Tree, settings: Mapping[str, float], previous: State | None
    ) -> State:
        return previous or super().init(seed, encoder, settings, previous)


class AmsgradFish(Amsgrad, Fish):
    """FISH, with AMSGrad for its inner steps."""


# Its authors' recipe for iWildCam, in epochs of 1,000 steps: ERM first, and then a meta step of
# 0.01, which they divide by the ten inner steps.
FISH_WILDS = Backbone(
    "fish-wilds",
    phases=(Amsgrad, AmsgradFish),
    epochs=(24, 10),
    settings={"learning_rate": 1e-4, "meta_step": 0.001},
    lists=FISH.lists,
    steps_per_epoch=1000,
    cost=1.3,
)
