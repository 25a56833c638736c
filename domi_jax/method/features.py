"""Level 1, steps 1 and 2: a featurizer, and the mean feature of each domain."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.groups import FeaturesOfRows, group_means, ranks_within
from domi_jax.core.options import option
from domi_jax.core.progress import Progress
from domi_jax.core.rows import Inputs, shift_and_scale
from domi_jax.core.seeds import generator
from domi_jax.core.types import FeaturesLike
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import ModelLike
from domi_jax.sampling import median_distance, mmd_features

FEWEST_STEPS_PER_EPOCH = 20  # of invDANN and of level 2's ERM, however few the rows are
BANDWIDTH_ROWS = 1000  # whose median distance is the bandwidth of the MMD


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureOptions:
    """The options of `select` that decide the features."""

    features: FeaturesLike | None = option(
        None, "invdann, raw, standardised, a .npy of embeddings, or an encoder of photos"
    )
    model: ModelLike | None = option(
        None, "of invDANN and of level 2's ERM", metavar="NAME", names=("--featurizer-model",)
    )
    rows_per_domain: int = option(200, "rows that describe a domain", int, "N")
    featurizer_epochs: int = option(10, "of invDANN", int, "N")

    def model_for(self, data: DomainData) -> ModelLike:
        return self.model or ("convnet" if data.x.ndim == 4 else "mlp")


@dataclass(frozen=True, eq=False)
class FeatureContext:
    """Everything that a featurizer may be made from."""

    data: DomainData
    options: FeatureOptions
    seed: int
    layout: Layout
    progress: Progress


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

    def scale_of(self, sample: np.ndarray) -> np.ndarray | float:
        """What these features are multiplied by before distances are taken."""
        return 1.0 if self.common_unit else shift_and_scale(sample, self.embedding_numbers)[1]

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.embed(self.x, rows)


class FeatureSource:
    """One way of making a featurizer: invDANN, or one of those in `strategies/features.py`.

    Attributes:
        used_options: the options that it reads, beside `features`.
        learns_labels: it is trained on the labels.
        keeps_class: a model could learn the labels from its features.
    """

    used_options: ClassVar[tuple[str, ...]] = ()
    learns_labels: ClassVar[bool] = False
    keeps_class: ClassVar[bool] = True

    def make(self, context: FeatureContext) -> Featurizer:
        raise NotImplementedError

    def default_options(self, data: DomainData) -> dict[str, str]:
        """The options of `select` that suit these features of `data`, unless others are given."""
        return {}


class DomainFeatures:
    """A featurizer and its domain means. Each is computed when first needed, and only once.

    A `lender` holds other rows of the same domains. If the source needs training, the lender's
    featurizer is used in place of a new one.
    """

    def __init__(
        self, context: FeatureContext, source: FeatureSource, lender: "DomainFeatures | None" = None
    ) -> None:
        self.context, self.source, self._lender = context, source, lender
        self._featurizer: Featurizer | None = None
        self._means: dict[tuple[str, str], np.ndarray] = {}

    def train_featurizer(self) -> Featurizer:
        if self._featurizer is None:
            if self._lender is not None and self.source.learns_labels:
                self._featurizer = replace(self._lender.train_featurizer(), x=self.context.data.x)
            else:
                self._featurizer = self.source.make(self.context)
        return self._featurizer

    def domain_means(self, featurizer: Featurizer, distance: str) -> np.ndarray:
        """`[domains, d]`. For "mmd", the distance between two rows estimates the domains' MMD."""
        if (key := (distance, featurizer.name)) not in self._means:
            data, seed = self.context.data, self.context.seed
            rows = sample_rows(data, self.context.options.rows_per_domain, seed)
            of_rows: FeaturesOfRows = featurizer.of_rows
            if distance != "mean":
                of_rows = _kernel_embedding(of_rows, rows, seed)
            domains = data.domain_ids[rows]
            self._means[key] = group_means(of_rows, rows, domains, self.context.progress)
        return self._means[key]


def sample_rows(data: DomainData, per_domain: int, seed: int) -> np.ndarray:
    """At most `per_domain` random rows of each domain, in random order."""
    rows = generator(seed, "described rows").permutation(len(data))
    return rows[ranks_within(data.domain_ids[rows]) < per_domain]


def _kernel_embedding(of_rows: FeaturesOfRows, sample: np.ndarray, seed: int) -> FeaturesOfRows:
    """Random Fourier features of the features, with a bandwidth from the rows `sample`."""
    bandwidth = median_distance(of_rows(sample[:BANDWIDTH_ROWS]))
    return lambda rows: mmd_features(of_rows(rows), bandwidth, seed=seed)
