"""Mixup across domains (Yan et al. 2020): train on blends of the rows of two domains."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import betaincinv

from domi_jax.backbones.base import (
    ADAM,
    FINE_TUNING_ADAM,
    Backbone,
    Batch,
    Parts,
    Phase,
    State,
    head,
)
from domi_jax.models.network import Tree

_QUANTILES = 1024
_LEAST_ALPHA = 1e-3  # Beta(0, 0) is undefined, and an α this small hardly mixes at all


def partners(key: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A partner domain for each domain, and a row of that partner for each row.

    The domains that have rows form a random ring, and each takes the next. Its rows take the
    partner's unmasked rows in order, from a random offset.
    """
    ring_key, row_key = jax.random.split(key)
    present, counts = mask.any(1), mask.sum(1)
    ring = jnp.argsort(jax.random.uniform(ring_key, present.shape) + ~present)
    domains = ring[(jnp.argsort(ring) + 1) % jnp.maximum(present.sum(), 1)]
    offset = jax.random.randint(row_key, (len(mask), 1), 0, 1 << 20)
    ranks = (jnp.arange(mask.shape[1]) + offset) % jnp.maximum(counts[domains, None], 1)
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
        share = shares.reshape(-1, *[1] * (batch.x.ndim - 1))
        mixed = batch._replace(x=share * batch.x + (1 - share) * batch.x[domains[:, None], rows])
        # `example_losses` finds these among the settings, for this step only.
        mix = {"shares": shares[:, None], "partner_y": batch.y[domains[:, None], rows]}
        if batch.offsets is not None:  # a blend shows the spurious values of both its rows
            theirs, share = batch.offsets[domains[:, None], rows], shares[:, None, None]
            mixed = mixed._replace(offsets=share * batch.offsets + (1 - share) * theirs)
        stepped, parts = super().step_in_parts(
            key, state._replace(settings=state.settings | mix), mixed
        )
        return stepped._replace(settings=state.settings), parts

    def example_losses(
        self, params: Tree, features: jax.Array, batch: Batch, settings: Tree
    ) -> jax.Array:
        outputs, shares = batch.shifted(head(params["classes"], features)), settings["shares"]
        losses = self.output_losses(outputs, batch.y, settings)
        partner_losses = self.output_losses(outputs, settings["partner_y"], settings)
        return batch.weighted(shares * losses + (1 - shares) * partner_losses)


MIXUP = Backbone(
    "mixup",
    phases=(Mixup,),
    epochs=(30,),
    settings={**ADAM, "alpha": 0.2},
    fine_tuning=FINE_TUNING_ADAM,
    search={"alpha": (0.1, 10.0)},
)
