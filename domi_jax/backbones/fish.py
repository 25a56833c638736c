"""FISH (Shi et al. 2022): one inner step per domain, then a meta step toward the result."""

import jax
import optax

from domi_jax.backbones.base import SGD, Backbone, Batch, Phase, State


class Fish(Phase):
    def step(self, key: jax.Array, state: State, batch: Batch) -> tuple[State, jax.Array]:
        def inner_step(copy: State, one: tuple[jax.Array, ...]) -> tuple[State, jax.Array]:
            x, y, mask, domain = (part[None] for part in one)
            return Phase.step(self, key, copy, Batch(x, y, mask, domain, batch.progress))

        copy, losses = jax.lax.scan(inner_step, state, batch[:4])
        params, stats = optax.incremental_update(  # type: ignore[misc]
            (copy.params, copy.stats), (state.params, state.stats), state.settings["meta_step"]
        )
        return copy._replace(params=params, stats=stats), losses.mean()


# The paper's 5 × 300 iterations, evaluated every 30: one epoch here is one such stretch.
FISH = Backbone("fish", (Fish,), (50,), {**SGD, "meta_step": 0.5}, lists=30, steps_per_epoch=30)
