"""Level 1, step 1: invDANN, which is DANN with the roles of class and domain swapped.

Its head predicts the domain, while an adversary behind a gradient reversal predicts the class. So
its features learn to carry the domain and to hide the class.
"""

from collections.abc import Mapping

import jax
import numpy as np
import optax

from domi_jax.backbones.base import ADAM, Backbone, Batch, Parts, Phase, cross_entropy, head
from domi_jax.backbones.dann import ADVERSARY_WIDTH, behind_reversal
from domi_jax.core.batches import batched_selection
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.seeds import derive, generator
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.network.loop import fit_one
from domi_jax.learners.network.run import NetworkRun
from domi_jax.method.features import (
    FEWEST_STEPS_PER_EPOCH,
    FeatureContext,
    FeatureOptions,
    FeatureSource,
    Featurizer,
    sample_rows,
)
from domi_jax.models.network import Tree

INVDANN_DOMAINS = 256  # it trains on at most so many, which bounds the width of its domain head
# A step takes 16 domains × 8 rows: on a small subset, many small steps beat a few large ones.
INVDANN_DOMAINS_PER_STEP = 16
INVDANN_BATCH_SIZE = 8


class InverseDann(Phase):
    def heads(self) -> dict[str, tuple[int, ...]]:
        return {"classes": (ADVERSARY_WIDTH, self.classes), "domains": (self.domains,)}

    def loss_parts(self, params: Tree, features: jax.Array, batch: Batch, settings: Tree) -> Parts:
        reversed_features = behind_reversal(features, batch, settings)
        class_loss = super().loss_parts(params, reversed_features, batch, settings)["task"]
        domain_logits = head(params["domains"], features)
        domain_loss = cross_entropy(domain_logits, batch.domain[:, None], batch.mask)
        return {"task": domain_loss, "adversary": class_loss}

    def optimiser(self, settings: Mapping[str, jax.Array]) -> optax.GradientTransformation:
        """Adam, with ten times the learning rate and a strong weight decay for the adversary.

        A slow adversary is fooled by features that keep the class and only move it about. Such
        features predict the class even better than those trained with no adversary at all.
        """
        rate = settings["learning_rate"]
        adam = optax.adam(rate, b1=0.5)
        adversary = optax.adamw(10 * rate, b1=0.5, weight_decay=5.0)
        parts = {"encoder": adam, "domains": adam, "classes": adversary}
        return optax.partition(parts, {name: name for name in parts})  # type: ignore[arg-type]


INVDANN = Backbone(
    "invdann", phases=(InverseDann,), epochs=(10,), settings={**ADAM, "adversary_weight": 1.0}
)


def invdann_run(data: DomainData, options: FeatureOptions, seed: int) -> NetworkRun:
    """The training of invDANN on a random subset of the domains and of their rows."""
    if data.task == "regression":
        # Behind the reversal a squared error could grow without bound, so the adversary
        # predicts the label's decile.
        deciles = np.where(data.labelled, data.strata, np.nan)
        data = data.relabelled(deciles, data.domain, "classification")
    shuffled = generator(seed, "invdann domains").permutation(len(data.domain_names))
    domains = shuffled[:INVDANN_DOMAINS]
    rows = sample_rows(data, options.rows_per_domain, seed)
    subset = batched_selection(data, domains[None], rows, INVDANN_BATCH_SIZE)
    steps_per_pass = -(-len(subset.batch_rows) // min(len(domains), INVDANN_DOMAINS_PER_STEP))
    config = TrainConfig(
        model=options.model_for(data),
        epochs=options.featurizer_epochs,
        steps_per_epoch=max(steps_per_pass, FEWEST_STEPS_PER_EPOCH),
        domains_per_step=INVDANN_DOMAINS_PER_STEP,
    )
    return NetworkRun(data, subset, config, derive(seed, "invdann"), backbone=INVDANN)


class InvDannFeatures(FeatureSource):
    used_options = ("model", "featurizer_epochs")
    learns_labels, keeps_class = True, False

    def make(self, context: FeatureContext) -> Featurizer:
        if context.data.y is None:
            raise DomiError(
                f"invDANN needs labels; use {keyword('features', 'raw')}, or pretrained weights"
            )
        run = invdann_run(context.data, context.options, context.seed)
        model = fit_one(run, context.layout, context.progress).model
        return Featurizer("invdann", context.data.x, model.embed)
