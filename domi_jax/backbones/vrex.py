"""VREx (Krueger et al. 2021): make the domains' risks equal."""

import jax

from domi_jax.backbones.base import ADAM, GENTLE_ADAM, Backbone, Batch, masked_mean
from domi_jax.backbones.warm_up import SEARCH, WARM_UP, WarmedUp
from domi_jax.models.network import Tree


class Vrex(WarmedUp):
    def penalty(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
        risks, present = self.risks(params, features, batch, settings), batch.mask.any(1)
        return masked_mean((risks - masked_mean(risks, present)) ** 2, present)


VREX = Backbone(
    "vrex",
    (Vrex,),
    (30,),
    {**ADAM, "penalty_weight": 10.0, "warm_up": WARM_UP},
    fine_tuning=GENTLE_ADAM,
    search=SEARCH,
)
