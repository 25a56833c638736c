"""GroupDRO (Sagawa et al. 2020): give more and more weight to the domains whose loss is high."""

import jax
import jax.numpy as jnp

from domi_jax.backbones.base import (
    ADAM,
    FINE_TUNING_ADAM,
    Backbone,
    Batch,
    Parts,
    Phase,
    masked_mean,
)
from domi_jax.models.network import Tree


class GroupDro(Phase):
    """Every step raises each domain's weight by its latest risk, even if the step lacks it.

    With many domains, steps take them in turns. If only those of the step were raised, a weight
    would measure how often its domain had come up.
    """

    def own_state(self) -> Tree:
        zeros = jnp.zeros(self.domains)
        return {"log_weights": zeros, "latest_risks": zeros, "seen": zeros}

    def next_state(
        self, own: Tree, params: Tree, features: jax.Array, batch: Batch, settings: Tree
    ) -> Tree:
        # A domain without rows gets an index out of bounds, which `mode="drop"` ignores.
        indices = jnp.where(batch.mask.any(1), batch.domain, self.domains)
        risks = self.risks(params, features, batch, settings)
        latest = own["latest_risks"].at[indices].set(risks, mode="drop")
        seen = own["seen"].at[indices].set(1, mode="drop")
        # Only differences count. Centring gives a domain that is yet unseen the mean rise.
        rise = settings["eta"] * seen * (latest - masked_mean(latest, seen > 0))
        return {"log_weights": own["log_weights"] + rise, "latest_risks": latest, "seen": seen}

    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        weights = jax.nn.softmax(settings["log_weights"][batch.domain], where=batch.mask.any(1))
        return {"task": (weights * self.risks(params, features, batch, settings)).sum()}


GROUP_DRO = Backbone(
    "group_dro",
    phases=(GroupDro,),
    epochs=(30,),
    settings={**ADAM, "eta": 0.01},
    fine_tuning=FINE_TUNING_ADAM,
    search={"eta": (0.001, 0.1)},
)
