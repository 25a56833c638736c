"""Describes groups of rows, domains or batches, by their mean features."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from domi_jax.core.groups import FeaturesOfRows, group_means
from domi_jax.core.rows import LazyRows
from domi_jax.sampling import median_distance, mmd_features
from domi_jax.strategies.features import find_features
from domi_jax.strategies.features.base import Featurizer, Setting, remembering, sample_rows
from domi_jax.strategies.features.plain import plain_for

ROWS_AT_ONCE = 8192
BANDWIDTH_ROWS = 1000


class DomainFeatures:
    """Computed when first needed, and then shared by every draw from the same data and seed.

    Attributes:
        kept: whatever else those draws want to make only once.
    """

    def __init__(self, setting: Setting, lender: "DomainFeatures | None" = None) -> None:
        """A `lender`, of other rows from the same domains, spares training a featurizer."""
        self._lender = lender
        self.setting, self._kind = setting, find_features(setting.options.features)
        self._means: dict[tuple[str, str], np.ndarray] = {}
        self.kept: dict[object, Any] = {}

    @cached_property
    def featurizer(self) -> Featurizer:
        if self._lender is not None and self._kind.learns_labels:
            return replace(self._lender.featurizer, x=self.setting.data.x)
        return self._kind.make(self.setting)

    @cached_property
    def row_featurizer(self) -> Featurizer:
        """For strategies that look at single rows, and so need the class."""
        if self._kind.keeps_class:
            return self.featurizer
        plain = plain_for(self.setting.data).make(self.setting)
        return remembering(plain) if isinstance(plain.x, LazyRows) else plain

    def means(self, distance: str = "mean", with_class: bool = False) -> np.ndarray:
        """`[domains, d]`. For "mmd", the distance between two rows estimates the domains' MMD."""
        featurizer = self.row_featurizer if with_class else self.featurizer
        data, options, seed, _, progress = self.setting
        if (key := (distance, featurizer.name)) not in self._means:
            rows = sample_rows(data, options.rows_per_domain, seed)
            of_rows: FeaturesOfRows = featurizer.of_rows
            if distance != "mean":
                of_rows = _kernel_embedding(of_rows, rows, seed)
            self._means[key] = group_means(of_rows, rows, data.domain_ids[rows], progress)
        return self._means[key]


def _kernel_embedding(of_rows: FeaturesOfRows, rows: np.ndarray, seed: int) -> FeaturesOfRows:
    bandwidth = median_distance(of_rows(rows[:BANDWIDTH_ROWS]))
    return lambda some: mmd_features(of_rows(some), bandwidth, seed=seed)
