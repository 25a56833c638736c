"""Mixup across domains (Yan et al. 2020): train on blends of the rows of two domains."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import betaincinv

from domi_jax.backbones.base import ADAM, GENTLE_ADAM, Backbone, Batch, Parts, Phase, State, head
from domi_jax.models.network import Tree

_QUANTILES = 1024
_LEAST_ALPHA = 1e-3  # Beta(0, 0) is undefined; this mixes as good as nothing


def partners(key: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each domain another that has rows, if there is one, and for each row one of its rows."""
    ring_key, row_key = jax.random.split(key)
    present, counts = mask.any(1), mask.sum(1)
    ring = jnp.argsort(jax.random.uniform(ring_key, present.shape) + ~present)
    domains = ring[(jnp.argsort(ring) + 1) % jnp.maximum(present.sum(), 1)]
    turn = jax.random.randint(row_key, (len(mask), 1), 0, 1 << 20)
    ranks = (jnp.arange(mask.shape[1]) + turn) % jnp.maximum(counts[domains, None], 1)
    return domains, jnp.take_along_axis(jnp.argsort(~mask, axis=1)[domains], ranks, axis=1)


class Mixup(Phase):
    def init(
        self, seed: int, encoder: Tree, settings: Mapping[str, float], previous: State | None
    ) -> State:
        """Shares are drawn from quantiles of Beta(α, α), as JAX's sampler is slow to compile."""
        alpha = max(settings["alpha"], _LEAST_ALPHA)
        quantiles = betaincinv(alpha, alpha, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
        return super().init(seed, encoder, {**settings, "quantiles": quantiles}, previous)

    def step_in_parts(self, key: jax.Array, state: State, batch: Batch) -> tuple[State, Parts]:
        share_key, partner_key = jax.random.split(key)
        shares = jax.random.choice(share_key, state.settings["quantiles"], batch.domain.shape)
        domains, rows = partners(partner_key, batch.mask)
        own = shares.reshape(-1, *[1] * (batch.x.ndim - 1))
        mixed = batch._replace(x=own * batch.x + (1 - own) * batch.x[domains[:, None], rows])
        mix = {"shares": shares[:, None], "partner_y": batch.y[domains[:, None], rows]}
        new, parts = super().step_in_parts(
            key, state._replace(settings=state.settings | mix), mixed
        )
        return new._replace(settings=state.settings), parts

    def example_losses(
        self, params: Tree, features: jax.Array, batch: Batch, settings: Tree
    ) -> jax.Array:
        outputs, shares = head(params["classes"], features), settings["shares"]
        own, other = (
            self.output_losses(outputs, y, settings) for y in (batch.y, settings["partner_y"])
        )
        return shares * own + (1 - shares) * other


MIXUP = Backbone(
    "mixup",
    (Mixup,),
    (30,),
    {**ADAM, "alpha": 0.2},
    fine_tuning=GENTLE_ADAM,
    search={"alpha": (0.1, 10.0)},
)
