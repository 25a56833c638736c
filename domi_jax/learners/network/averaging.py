"""`average=True`: predict with the mean of the weights over the steps, as ERM++ does."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.backbones import Batch, State
from domi_jax.models.network import Network, Tree

WARM_UP = 0.25  # of the schedule; weights from before it are too far from the rest


class Averaged(NamedTuple):
    """It stands in a state's `optimiser`, around the `moments` that the backbone keeps there.

    Attributes:
        params: the mean of the `steps` since the warm-up, and until then the latest weights.
        stats: batch norm's statistics for those, since a mean of statistics would not fit them.
    """

    moments: Tree
    params: Tree
    stats: Tree
    steps: jax.Array

    @classmethod
    def begun(cls, state: State) -> State:
        start = cls(state.optimiser, state.params, state.stats, np.zeros((), np.float32))  # type: ignore[arg-type]
        return state._replace(optimiser=start)

    def including(self, state: State, batch: Batch, network: Network) -> State:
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
    kept = state.optimiser if isinstance(state.optimiser, Averaged) else state
    return kept.params, kept.stats
