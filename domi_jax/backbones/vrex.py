"""VREx (Krueger et al. 2021): make the domains' risks equal."""

import jax

from domi_jax.backbones.base import ADAM, FINE_TUNING_ADAM, Backbone, Batch, masked_mean
from domi_jax.backbones.warm_up import WARM_UP, WARM_UP_SEARCH, WarmedUp
from domi_jax.models.network import Tree


class Vrex(WarmedUp):
    def penalty(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
        risks, present = self.risks(params, features, batch, settings), batch.mask.any(1)
        return masked_mean((risks - masked_mean(risks, present)) ** 2, present)


VREX = Backbone(
    "vrex",
    phases=(Vrex,),
    epochs=(30,),
    settings={**ADAM, "penalty_weight": 10.0, "warm_up": WARM_UP},
    fine_tuning=FINE_TUNING_ADAM,
    search=WARM_UP_SEARCH,
)
