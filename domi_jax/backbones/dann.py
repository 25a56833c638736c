"""DANN (Ganin et al. 2016): learn features from which an adversary cannot tell the domain."""

import jax
import jax.numpy as jnp

from domi_jax.backbones.base import (
    FINE_TUNING_SGD,
    SGD,
    Backbone,
    Batch,
    Parts,
    Phase,
    cross_entropy,
    head,
)
from domi_jax.models import reverse_gradient
from domi_jax.models.network import Tree

ADVERSARY_WIDTH = 128


def behind_reversal(features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
    """The features as an adversary sees them. The reversal's strength ramps up over training."""
    ramp = 2 / (1 + jnp.exp(-10 * batch.progress)) - 1
    return reverse_gradient(features, settings["adversary_weight"] * ramp)


class Dann(Phase):
    def heads(self) -> dict[str, tuple[int, ...]]:
        return {"classes": (self.classes,), "domains": (ADVERSARY_WIDTH, self.domains)}

    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        domain_logits = head(params["domains"], behind_reversal(features, batch, settings))
        adversary = cross_entropy(domain_logits, batch.domain[:, None], batch.mask)
        return super().loss_parts(params, features, batch, settings) | {"adversary": adversary}


DANN = Backbone(
    "dann",
    phases=(Dann,),
    epochs=(50,),
    settings={**SGD, "adversary_weight": 1.0},
    fine_tuning=FINE_TUNING_SGD,
    search={"adversary_weight": (0.01, 10.0)},
)
