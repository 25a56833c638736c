"""Groups of rows, such as domains, and means and ranks within them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from domi_jax.core.progress import Progress, silent

ROWS_AT_ONCE = 8192

FeaturesOfRows = Callable[[np.ndarray], np.ndarray]
"""Gives the features `[n, d]` of `n` row numbers."""


class RowGroups(NamedTuple):
    """Rows, grouped by something that the user named.

    Attributes:
        name: what was named, such as "sex, age".
        ids: each row's position among the `names`.
        names: of the groups, such as "sex = Female, age < 30".
    """

    name: str
    ids: np.ndarray
    names: list[str]

    def subset(self, rows: np.ndarray) -> "RowGroups":
        """The groups keep their numbers, so some may be left without rows."""
        return self._replace(ids=self.ids[rows])

    def crossed(self, other: "RowGroups") -> "RowGroups":
        """The combinations of the two that occur."""
        count = len(other.names)
        pairs, ids = np.unique(self.ids.astype(np.int64) * count + other.ids, return_inverse=True)
        names = [f"{self.names[pair // count]}, {other.names[pair % count]}" for pair in pairs]
        return RowGroups(f"{self.name}, {other.name}", ids.astype(np.int32), names)


def group_means(
    of_rows: FeaturesOfRows,
    rows: np.ndarray,
    groups: np.ndarray,
    progress: Progress = silent,
    dtype: DTypeLike = np.float32,
) -> np.ndarray:
    """The mean features of each group 0, 1, …, without holding those of all rows at once."""
    order = np.argsort(groups, kind="stable")
    rows, groups, counts = rows[order], groups[order], np.bincount(groups)
    means = np.empty(0, dtype)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        span = slice(start, start + ROWS_AT_ONCE)
        features = of_rows(rows[span])
        if start == 0:
            means = np.zeros((len(counts), features.shape[1]), dtype)
        present, group_starts = np.unique(groups[span], return_index=True)
        means[present] += (
            np.add.reduceat(features, group_starts, dtype=np.float64) / counts[present, None]
        )
        progress("features", start + len(features), len(rows))
    return means


def means_by(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's mean of `values [rows, ...]`, in float64. An empty group gets 0."""
    columns = values.reshape(len(values), -1).T
    sums = np.stack([np.bincount(groups, column) for column in columns], axis=1)
    means = sums / np.maximum(np.bincount(groups), 1)[:, None]
    return means.reshape(len(means), *values.shape[1:])


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """For each entry, how many earlier entries are in its group."""
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return ranks
