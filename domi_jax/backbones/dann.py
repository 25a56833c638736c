"""DANN (Ganin et al. 2016), and invDANN, which swaps the roles of class and domain."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import optax

from domi_jax.backbones.base import (
    ADAM,
    GENTLE_SGD,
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


def _reversed(features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
    ramp = 2 / (1 + jnp.exp(-10 * batch.progress)) - 1
    return reverse_gradient(features, settings["adversary_weight"] * ramp)


class Dann(Phase):
    def heads(self) -> dict[str, tuple[int, ...]]:
        return {"classes": (self.classes,), "domains": (ADVERSARY_WIDTH, self.domains)}

    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        guesses = head(params["domains"], _reversed(features, batch, settings))
        adversary = cross_entropy(guesses, batch.domain[:, None], batch.mask)
        return super().loss_parts(params, features, batch, settings) | {"adversary": adversary}


class InverseDann(Phase):
    def optimiser(self, settings: Mapping[str, jax.Array]) -> optax.GradientTransformation:
        """The adversary learns fast and forgets fast.

        One that lags is beaten by features that keep the class and merely move it about, and
        those predict the class better than features trained with no adversary at all.
        """
        rate = settings["learning_rate"]
        own = optax.adam(rate, b1=0.5)
        adversary = optax.adamw(10 * rate, b1=0.5, weight_decay=5.0)
        parts = {"encoder": own, "domains": own, "classes": adversary}
        return optax.partition(parts, {name: name for name in parts})  # type: ignore[arg-type]

    def heads(self) -> dict[str, tuple[int, ...]]:
        return {"classes": (ADVERSARY_WIDTH, self.classes), "domains": (self.domains,)}

    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        hidden = _reversed(features, batch, settings)
        adversary = super().loss_parts(params, hidden, batch, settings)["task"]
        domains = cross_entropy(
            head(params["domains"], features), batch.domain[:, None], batch.mask
        )
        return {"task": domains, "adversary": adversary}


DANN = Backbone(
    "dann",
    (Dann,),
    (50,),
    {**SGD, "adversary_weight": 1.0},
    fine_tuning=GENTLE_SGD,
    search={"adversary_weight": (0.01, 10.0)},
)
INVDANN = Backbone("invdann", (InverseDann,), (10,), {**ADAM, "adversary_weight": 1.0})
