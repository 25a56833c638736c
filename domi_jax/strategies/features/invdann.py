"""The paper's features: invDANN learns the domain, and to forget the class."""

import numpy as np

from domi_jax.backbones.dann import INVDANN
from domi_jax.core.batches import batched_selection
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.seeds import derive, generator
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.network.loop import fit_one
from domi_jax.learners.network.run import NetworkRun
from domi_jax.strategies.features.base import (
    FeatureOptions,
    Features,
    Featurizer,
    Setting,
    sample_rows,
)

INVDANN_DOMAINS = 256
# A step of 16 domains × 8 rows: many small steps teach a small subset more than few large ones.
INVDANN_DOMAINS_PER_STEP = 16
INVDANN_BATCH_SIZE = 8
FEWEST_STEPS_PER_EPOCH = 20


def invdann_run(data: DomainData, config: FeatureOptions, seed: int) -> NetworkRun:
    """Its domain head has at most `INVDANN_DOMAINS` outputs, however many domains there are."""
    if data.task == "regression":
        # Behind the reversal a squared error has no bound, so the adversary tells tenths apart.
        strata = np.where(data.labelled, data.strata, np.nan)
        data = data.relabelled(strata, data.domain, "classification")
    shuffled = generator(seed, "invdann domains").permutation(len(data.domain_names))
    domains = shuffled[:INVDANN_DOMAINS]
    rows = sample_rows(data, config.rows_per_domain, seed)
    subset = batched_selection(data, domains[None], rows, INVDANN_BATCH_SIZE)
    one_pass = -(-len(subset.batch_rows) // min(len(domains), INVDANN_DOMAINS_PER_STEP))
    training = TrainConfig(
        config.model_for(data),
        config.featurizer_epochs,
        max(one_pass, FEWEST_STEPS_PER_EPOCH),
        INVDANN_DOMAINS_PER_STEP,
    )
    return NetworkRun(data, subset, training, derive(seed, "invdann"), backbone=INVDANN)


class InvDann(Features):
    reads = ("model", "featurizer_epochs")
    learns_labels, keeps_class = True, False

    def make(self, setting: Setting) -> Featurizer:
        data, options, seed, layout, progress = setting
        if data.y is None:
            raise DomiError(
                f"invDANN needs labels; use {keyword('features', 'raw')}, or pretrained weights"
            )
        model = fit_one(invdann_run(data, options, seed), layout, progress).model
        return Featurizer("invdann", data.x, model.embed)
