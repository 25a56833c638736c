"""`average=True`: predict with the mean of the weights over the steps, as ERM++ does."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from domi_jax.backbones import Batch, State
from domi_jax.models.network import Network, Tree

WARM_UP = 0.25  # of the schedule; weights from before it are too far from the rest


class Averaged(NamedTuple):
    """The running mean. It is kept in a state's `optimiser`, and wraps the backbone's `moments`.

    Attributes:
        params: the mean of the `steps` since the warm-up, and until then the latest weights.
        stats: batch norm's statistics for those, since a mean of statistics would not fit them.
    """

    moments: optax.OptState
    params: Tree
    stats: Tree
    steps: jax.Array | np.ndarray

    @classmethod
    def start(cls, state: State) -> State:
        """`state`, with an average that holds no step yet."""
        average = cls(state.optimiser, state.params, state.stats, np.zeros((), np.float32))
        return state._replace(optimiser=average)

    def updated(self, state: State, batch: Batch, network: Network) -> State:
        """`state`, which a step on `batch` has just given, with the mean brought up to date."""
        steps = self.steps + (batch.progress >= WARM_UP)
        share = 1 / jnp.maximum(steps, 1)
        params = jax.tree.map(
            lambda mean, new: mean + share * (new - mean), self.params, state.params
        )
        _, stats = network.features(params["encoder"], self.stats, batch.x, batch.mask)
        stats |= {"own": state.stats["own"]} if "own" in stats else {}
        return state._replace(optimiser=Averaged(state.optimiser, params, stats, steps))


def weights_of(state: State) -> tuple[Tree, Tree]:
    """The parameters and statistics that predict."""
    holder = state.optimiser if isinstance(state.optimiser, Averaged) else state
    return holder.params, holder.stats
