"""GroupDRO (Sagawa et al. 2020): give more and more weight to the domains whose loss is high."""

import jax
import jax.numpy as jnp

from domi_jax.backbones.base import ADAM, GENTLE_ADAM, Backbone, Batch, Parts, Phase, masked_mean
from domi_jax.models.network import Tree


class GroupDro(Phase):
    """Where domains take turns, each one's latest risk moves its weight in every step.

    Were only the domains of a step raised, a weight would tell how often its domain had come up.
    """

    def own_state(self) -> dict[str, Tree]:
        zeros = jnp.zeros(self.domains)
        return {"log_weights": zeros, "latest_risks": zeros, "seen": zeros}

    def next_state(
        self, own: Tree, params: Tree, features: jax.Array, batch: Batch, settings: Tree
    ) -> Tree:
        places = jnp.where(batch.mask.any(1), batch.domain, self.domains)  # empty ones drop out
        risks = self.risks(params, features, batch, settings)
        latest = own["latest_risks"].at[places].set(risks, mode="drop")
        seen = own["seen"].at[places].set(1, mode="drop")
        # Only differences count. Centring keeps a domain that is yet to come level with the rest.
        rise = settings["eta"] * seen * (latest - masked_mean(latest, seen > 0))
        return {"log_weights": own["log_weights"] + rise, "latest_risks": latest, "seen": seen}

    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        weights = jax.nn.softmax(settings["log_weights"][batch.domain], where=batch.mask.any(1))
        return {"task": (weights * self.risks(params, features, batch, settings)).sum()}


GROUP_DRO = Backbone(
    "group_dro",
    (GroupDro,),
    (30,),
    {**ADAM, "eta": 0.01},
    fine_tuning=GENTLE_ADAM,
    search={"eta": (0.001, 0.1)},
)
