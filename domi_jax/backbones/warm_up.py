"""What IRM and VREx share: a penalty that takes its full weight only after a warm-up."""

import jax
import jax.numpy as jnp

from domi_jax.backbones.base import Batch, Parts, Phase, State, masked_mean
from domi_jax.models.network import Tree

WARM_UP = 0.1  # of the schedule; DomainBed takes 500 of its 5,000 steps
WARM_UP_SEARCH = {"penalty_weight": (0.1, 1e5), "warm_up": (0.0, 0.5)}


class WarmedUp(Phase):
    """The domains' mean risk, and a `penalty` whose weight is at most 1 during the `warm_up`."""

    def penalty(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
        raise NotImplementedError

    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        full_weight = settings["penalty_weight"]
        is_warm = batch.progress >= settings["warm_up"]
        weight = jnp.where(is_warm, full_weight, jnp.minimum(full_weight, 1))
        return {
            "task": masked_mean(self.risks(params, features, batch, settings), batch.mask.any(1)),
            "penalty": weight * self.penalty(params, features, batch, settings),
        }

    def own_state(self) -> Tree:
        return {"warm": jnp.zeros(())}

    def next_state(
        self, own: Tree, params: Tree, features: jax.Array, batch: Batch, settings: Tree
    ) -> Tree:
        return {"warm": jnp.asarray(batch.progress >= settings["warm_up"], jnp.float32)}

    def step_in_parts(self, key: jax.Array, state: State, batch: Batch) -> tuple[State, Parts]:
        """The optimiser starts afresh where the weight jumps, or Adam would take huge steps."""
        settings = state.settings
        warm_up_ends = (batch.progress >= settings["warm_up"]) & (state.stats["own"]["warm"] == 0)
        jumps = warm_up_ends & (settings["penalty_weight"] > 1)
        fresh = self.optimiser(settings).init(state.params)
        moments = jax.tree.map(lambda new, old: jnp.where(jumps, new, old), fresh, state.optimiser)
        return super().step_in_parts(key, state._replace(optimiser=moments), batch)
