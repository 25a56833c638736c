"""Describes groups of rows, domains or batches, by their mean features."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from domi_jax.core.data import DomainData, LazyRows
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.sampling import median_distance, mmd_features
from domi_jax.selection.config import SelectConfig
from domi_jax.selection.featurizers import (
    Featurizer,
    make_featurizer,
    plain_featurizer,
    remembering,
    sample_rows,
)
from domi_jax.selection.proxy.model import Proxy, described_rows, has_labels
from domi_jax.training.devices import Layout
from domi_jax.training.feed import Inputs

ROWS_AT_ONCE = 8192
BANDWIDTH_ROWS = 1000

OfRows = Callable[[np.ndarray], np.ndarray]


def group_means(
    of_rows: OfRows,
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
        self._means: dict[tuple[str, str], np.ndarray] = {}
        self._proxies: dict[tuple[bool, int], Proxy] = {}
        self._target: tuple[object, Inputs | None] = None, None

    @cached_property
    def featurizer(self) -> Featurizer:
        return make_featurizer(self._data, self._config, self._seed, self._layout, self._progress)

    @cached_property
    def row_featurizer(self) -> Featurizer:
        """For the proxy, which needs the class that invDANN forgets."""
        choice = self._config.features
        if choice is None or (isinstance(choice, str) and choice == "invdann"):
            plain = plain_featurizer(self._data)
            return remembering(plain) if isinstance(self._data.x, LazyRows) else plain
        return self.featurizer

    def means(self, distance: str = "mean", aimed: bool = False) -> np.ndarray:
        """`[domains, d]`. For "mmd", the distance between two rows estimates the domains' MMD."""
        featurizer = self.row_featurizer if aimed else self.featurizer
        if (key := (distance, featurizer.name)) not in self._means:
            rows = sample_rows(self._data, self._config.rows_per_domain, self._seed)
            of_rows: OfRows = featurizer.of_rows
            if distance != "mean":
                of_rows = self._kernel_embedding(of_rows, rows)
            domains = self._data.domain_ids[rows]
            self._means[key] = group_means(of_rows, rows, domains, self._progress)
        return self._means[key]

    def target(self, config: SelectConfig) -> Inputs | None:
        if config.target is not None and config.target is not self._target[0]:
            rows = config.target_for(self._data)
            self._target = config.target, rows.x if rows else None
        return None if config.target is None else self._target[1]

    def proxy(self, config: SelectConfig, labels: bool) -> Proxy:
        """Of the domains that are not excluded."""
        data, allowed = self._data, config.allowance(self._data).allowed
        if (key := (labels, config.count(data))) not in self._proxies:
            if labels and not has_labels(data, allowed):
                labels = False
                if data.y is not None:
                    notices.warning("The domains have too few labels, so the proxy does without.")
            rows = described_rows(data, allowed, config.rows_per_domain, self._seed)
            self._proxies[key] = Proxy.of(
                data, rows, self.row_featurizer, labels, key[1], self._seed, self._progress
            )
        return self._proxies[key]

    def _kernel_embedding(self, of_rows: OfRows, rows: np.ndarray) -> OfRows:
        bandwidth = median_distance(of_rows(rows[:BANDWIDTH_ROWS]))
        return lambda some: mmd_features(of_rows(some), bandwidth, seed=self._seed)
