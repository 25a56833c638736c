"""MatchDG (Mahajan et al. 2021): learn which examples match, then make their outputs agree."""

from collections.abc import Callable, Mapping

import jax
import numpy as np

from domi_jax.backbones.base import FINE_TUNING_SGD, SGD, Backbone, Batch, Parts, Phase, head
from domi_jax.backbones.penalties import contrastive_loss, match_penalty
from domi_jax.models.network import Tree


class LearnMatches(Phase):
    """Phase 1: a contrastive loss on the matches, which are inferred again every few epochs."""

    matched = True

    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        return {
            "contrast": contrastive_loss(features, batch.y, batch.mask, settings["temperature"])
        }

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
    """Phase 2: a fresh network learns the classes, and to give matches the same logits."""

    matched = True

    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        logits = head(params["classes"], features)
        penalty = settings["match_weight"] * match_penalty(logits, batch.mask)
        return super().loss_parts(params, features, batch, settings) | {"penalty": penalty}


MATCHDG = Backbone(
    "matchdg",
    phases=(LearnMatches, UseMatches),
    epochs=(30, 25),
    settings={**SGD, "temperature": 0.05, "match_weight": 0.1, "rematch_every": 5},
    fine_tuning=FINE_TUNING_SGD,
    search={"match_weight": (0.01, 1.0)},
)
