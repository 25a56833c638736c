"""MatchDG (Mahajan et al. 2021): learn which examples match, then make their outputs agree."""

from collections.abc import Callable, Mapping

import jax
import numpy as np

from domi_jax.backbones.base import SGD, Backbone, Batch, Phase, head
from domi_jax.backbones.penalties import contrastive_loss, match_penalty
from domi_jax.models.network import Tree


class LearnMatches(Phase):
    matched = True

    def loss(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
        return contrastive_loss(features, batch.y, batch.mask, settings["temperature"])

    def refresh(
        self,
        epoch: int,
        epochs: int,
        settings: Mapping[str, float],
        embed: Callable[[], np.ndarray],
    ) -> np.ndarray | None:
        due = epoch == epochs or epoch % max(1, round(settings["rematch_every"])) == 0
        return embed() if due else None


class UseMatches(Phase):
    matched = True

    def loss(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> jax.Array:
        penalty = match_penalty(head(params["classes"], features), batch.mask)
        return super().loss(params, features, batch, settings) + settings["match_weight"] * penalty


MATCHDG = Backbone(
    "matchdg",
    (LearnMatches, UseMatches),
    (30, 25),
    {**SGD, "temperature": 0.05, "match_weight": 0.1, "rematch_every": 5},
)
