"""Deep CORAL (Sun and Saenko 2016): align the domains' feature means and covariances."""

import jax

from domi_jax.backbones.base import ADAM, FINE_TUNING_ADAM, Backbone, Batch, Parts, Phase
from domi_jax.backbones.penalties import coral_penalty
from domi_jax.models.network import Tree


class Coral(Phase):
    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        penalty = settings["penalty_weight"] * coral_penalty(features, batch.mask)
        return super().loss_parts(params, features, batch, settings) | {"penalty": penalty}


CORAL = Backbone(
    "coral",
    phases=(Coral,),
    epochs=(30,),
    settings={**ADAM, "penalty_weight": 1.0},
    fine_tuning=FINE_TUNING_ADAM,
    search={"penalty_weight": (0.1, 10.0)},
)
