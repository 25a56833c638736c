"""Level 1, steps 1 and 2: invDANN, and the mean of its features in each domain.

invDANN is DANN with the roles of class and domain swapped. Its head predicts the domain, while an
adversary behind a gradient reversal predicts the class. So its features learn to carry the domain
and to hide the class. Other features may stand in for them: see `strategies/features.py`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import jax
import numpy as np
import optax

from domi_jax.backbones.base import ADAM, Backbone, Batch, Parts, Phase, cross_entropy, head
from domi_jax.backbones.dann import ADVERSARY_WIDTH, behind_reversal
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.groups import FeaturesOfRows, group_means, ranks_within
from domi_jax.core.options import option
from domi_jax.core.progress import Progress
from domi_jax.core.rows import Inputs
from domi_jax.core.seeds import derive, generator
from domi_jax.core.selection import batched_selection
from domi_jax.core.types import FeaturesLike
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import ModelLike, TrainConfig
from domi_jax.learners.network.loop import fit_one
from domi_jax.learners.network.run import NetworkRun
from domi_jax.models.network import Tree
from domi_jax.sampling import median_distance, mmd_features

INVDANN_DOMAINS = 256  # it trains on at most so many, which bounds the width of its domain head
# A step takes 16 domains × 8 rows: on a small subset, many small steps beat a few large ones.
INVDANN_DOMAINS_PER_STEP = 16
INVDANN_BATCH_SIZE = 8
FEWEST_STEPS_PER_EPOCH = 20  # of invDANN and of level 2's ERM, however few the rows are
BANDWIDTH_ROWS = 1000  # whose median distance is the bandwidth of the MMD


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureOptions:
    """The options of `select` that decide the features."""

    features: FeaturesLike | None = option(
        None,
        "invdann, raw, standardised, a .npy of embeddings, or encoders of photos",
        many="one or more",
    )
    model: ModelLike | None = option(
        None, "of invDANN and of level 2's ERM", metavar="NAME", names=("--featurizer-model",)
    )
    rows_per_domain: int = option(200, "rows that describe a domain", int, "N")
    featurizer_epochs: int = option(10, "of invDANN", int, "N")

    def model_for(self, data: DomainData) -> ModelLike:
        return self.model or ("convnet" if data.x.ndim == 4 else "mlp")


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


@dataclass(frozen=True)
class Featurizer:
    """Turns rows into feature vectors.

    Attributes:
        x: the inputs of the data.
        embed: `embed(inputs, rows)` gives the features of rows of `x`, or of other inputs like it.
        keeps_columns: the features are the data's own columns, perhaps rescaled.
        common_unit: the features share one unit, so they are compared without standardising.
        embedding_numbers: as in an `Encoding`, if some of the features are an encoder's embeddings.
    """

    name: str
    x: Inputs
    embed: Callable[[Inputs, np.ndarray], np.ndarray]
    keeps_columns: bool = False
    common_unit: bool = False
    embedding_numbers: np.ndarray | None = None

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.embed(self.x, rows)


@dataclass(eq=False, repr=False)
class DomainFeatures:
    """A featurizer and its domain means. Each is computed when first needed, and only once."""

    data: DomainData
    options: FeatureOptions
    seed: int
    layout: Layout
    progress: Progress

    def __post_init__(self) -> None:
        self._featurizer: Featurizer | None = None
        self._means: dict[tuple[str, str], np.ndarray] = {}

    def train_featurizer(self) -> Featurizer:
        if self._featurizer is None:
            self._featurizer = self._new_featurizer()
        return self._featurizer

    def _new_featurizer(self) -> Featurizer:
        if self.data.y is None:
            raise DomiError(
                f"invDANN needs labels; use {keyword('features', 'raw')}, or pretrained weights"
            )
        run = invdann_run(self.data, self.options, self.seed)
        model = fit_one(run, self.layout, self.progress).model
        return Featurizer("invdann", self.data.x, model.embed)

    def domain_means(self, featurizer: Featurizer, distance: str) -> np.ndarray:
        """`[domains, d]`. For "mmd", the distance between two rows estimates the domains' MMD."""
        if (key := (distance, featurizer.name)) not in self._means:
            rows = sample_rows(self.data, self.options.rows_per_domain, self.seed)
            of_rows: FeaturesOfRows = featurizer.of_rows
            if distance != "mean":
                of_rows = _kernel_embedding(of_rows, rows, self.seed)
            self._means[key] = group_means(of_rows, rows, self.data.domain_ids[rows], self.progress)
        return self._means[key]


def sample_rows(data: DomainData, per_domain: int, seed: int) -> np.ndarray:
    """At most `per_domain` random rows of each domain, in random order."""
    rows = generator(seed, "described rows").permutation(len(data))
    return rows[ranks_within(data.domain_ids[rows]) < per_domain]


def _kernel_embedding(of_rows: FeaturesOfRows, sample: np.ndarray, seed: int) -> FeaturesOfRows:
    """Random Fourier features of the features, with a bandwidth from the rows `sample`."""
    bandwidth = median_distance(of_rows(sample[:BANDWIDTH_ROWS]))
    return lambda rows: mmd_features(of_rows(rows), bandwidth, seed=seed)
