"""MMD: align the domains' feature distributions, as DomainBed does."""

import jax

from domi_jax.backbones.base import (
    ADAM,
    FINE_TUNING_ADAM,
    TASK_SHARE,
    Backbone,
    Batch,
    Parts,
    Phase,
)
from domi_jax.backbones.penalties import mmd_penalty
from domi_jax.models.network import Tree


class Mmd(Phase):
    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        # At its full weight, it would drown a task that has shrunk.
        weight = settings["penalty_weight"] * settings.get(TASK_SHARE, 1)
        penalty = weight * mmd_penalty(features, batch.mask)
        return super().loss_parts(params, features, batch, settings) | {"penalty": penalty}


MMD = Backbone(
    "mmd",
    phases=(Mmd,),
    epochs=(30,),
    settings={**ADAM, "penalty_weight": 1.0},
    fine_tuning=FINE_TUNING_ADAM,
    search={"penalty_weight": (0.1, 10.0)},
)
