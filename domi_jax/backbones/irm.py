"""IRM (Arjovsky et al. 2019): learn features on which one classifier is best in every domain."""

import jax
import jax.numpy as jnp

from domi_jax.backbones.base import ADAM, FINE_TUNING_ADAM, Backbone, Batch, head, masked_mean
from domi_jax.backbones.warm_up import WARM_UP, WARM_UP_SEARCH, WarmedUp
from domi_jax.models.network import Tree


class Irm(WarmedUp):
    # A network that could learn which half a row falls in would drive the penalty below zero.
    reshuffled = True

    def penalty(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
        """The squared slope of each domain's risk in a scale on the outputs.

        The product of the slopes on two halves of the rows estimates it without bias.
        """
        outputs = head(params["classes"], features)
        _, slopes = jax.jvp(
            lambda scale: self.output_losses(batch.shifted(scale * outputs), batch.y, settings),
            (1.0,),
            (1.0,),
        )
        half = jnp.cumsum(batch.mask, axis=1) % 2
        first, second = (jax.vmap(masked_mean)(slopes, batch.mask & (half == h)) for h in (0, 1))
        return masked_mean(first * second, batch.mask.sum(1) > 1)


IRM = Backbone(
    "irm",
    phases=(Irm,),
    epochs=(30,),
    # The penalty is estimated from two halves of 16 rows. At a weight of 10 or more, such as
    # DomainBed's 100, the noise of that estimate drowns the task's gradient.
    settings={**ADAM, "penalty_weight": 1.0, "warm_up": WARM_UP},
    fine_tuning=FINE_TUNING_ADAM,
    search=WARM_UP_SEARCH,
)
