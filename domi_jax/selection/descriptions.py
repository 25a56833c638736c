"""Describes groups of rows, domains or batches, by their mean features."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.progress import Progress, silent
from domi_jax.sampling import median_distance, mmd_features
from domi_jax.selection.config import SelectConfig
from domi_jax.selection.featurizers import Featurizer, make_featurizer, sample_rows
from domi_jax.training.devices import Layout

ROWS_AT_ONCE = 8192
BANDWIDTH_ROWS = 1000


def group_means(
    of_rows: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    groups: np.ndarray,
    progress: Progress = silent,
) -> np.ndarray:
    """The mean feature of each group 0, 1, …, accumulated in a stream."""
    order = np.argsort(groups, kind="stable")
    rows, groups, counts = rows[order], groups[order], np.bincount(groups)
    means = np.empty(0, np.float32)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        span = slice(start, start + ROWS_AT_ONCE)
        features = of_rows(rows[span])
        if start == 0:
            means = np.zeros((len(counts), features.shape[1]), np.float32)
        present, firsts = np.unique(groups[span], return_index=True)
        means[present] += (
            np.add.reduceat(features, firsts, dtype=np.float64) / counts[present, None]
        )
        progress("features", start + len(features), len(rows))
    return means


class DomainFeatures:
    """Computed when first needed, and then shared by every draw from the same data and seed."""

    def __init__(
        self, data: DomainData, config: SelectConfig, seed: int, layout: Layout, progress: Progress
    ) -> None:
        self._data, self._config, self._seed = data, config.suited_to(data), seed
        self._layout, self._progress = layout, progress
        self._means: dict[str, np.ndarray] = {}

    @cached_property
    def featurizer(self) -> Featurizer:
        return make_featurizer(self._data, self._config, self._seed, self._layout, self._progress)

    def means(self, distance: str = "mean") -> np.ndarray:
        """`[domains, d]`. For "mmd", the distance between two rows estimates the domains' MMD."""
        if distance not in self._means:
            rows = sample_rows(self._data, self._config.rows_per_domain, self._seed)
            of_rows = (
                self.featurizer.of_rows if distance == "mean" else self._kernel_embedding(rows)
            )
            domains = self._data.domain_ids[rows]
            self._means[distance] = group_means(of_rows, rows, domains, self._progress)
        return self._means[distance]

    def _kernel_embedding(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        of_rows = self.featurizer.of_rows
        bandwidth = median_distance(of_rows(rows[:BANDWIDTH_ROWS]))
        return lambda some: mmd_features(of_rows(some), bandwidth, seed=self._seed)
