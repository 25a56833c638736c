"""What a search lowers. An objective knows a set of groups by sums that add up."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from domi_jax.core.threads import parallel_map
from domi_jax.strategies.ridge import algebra
from domi_jax.strategies.ridge.lift import WIDTH

ROWS_AT_ONCE = 2048

Gains = Callable[[np.ndarray, bool], np.ndarray]
"""The fall in loss that each candidate would bring. Rough ones are quicker, and may be NaN."""


@dataclass(frozen=True, eq=False)
class Groups:
    """Lifted rows, one group after another. A group is a domain or a batch, and may be empty."""

    rows: np.ndarray
    sizes: np.ndarray

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def __getitem__(self, group: int) -> np.ndarray:
        return self.rows[self._starts[group] :][: self.sizes[group]]

    def sums(self, groups: Iterable[int]) -> np.ndarray:
        return algebra.sums_of(np.concatenate([self.rows[:0], *(self[group] for group in groups)]))

    @cached_property
    def totals(self) -> np.ndarray:
        """`[groups, WIDTH]`, the sum of φ. As φ ends in a 1, the last column counts the rows."""
        return np.array([self[g][:, :WIDTH].sum(0, np.float64) for g in range(len(self.sizes))])

    @cached_property
    def compact(self) -> "Groups":
        """With no more rows in a group than columns: the R of its rows has the same sums."""
        width = self.rows.shape[1]
        if self.sizes.max() <= width:
            return self
        groups = (self[group] for group in range(len(self.sizes)))
        cut = [rows if len(rows) <= width else np.linalg.qr(rows, "r") for rows in groups]
        return Groups(np.concatenate(cut), np.minimum(self.sizes, width))

    def padded(self, groups: np.ndarray) -> np.ndarray:
        """`[groups, height, row]`."""
        sizes = self.sizes[groups, None]
        within = np.arange(max(sizes.max(), 1))
        block = self.rows.take(self._starts[groups, None] + within, axis=0, mode="clip")
        block[within >= sizes] = 0
        return block


class Objective(Protocol):
    def sums(self, groups: Iterable[int]) -> np.ndarray: ...

    def loss(self, sums: np.ndarray) -> float: ...

    def gains(self, sums: np.ndarray) -> Gains: ...


@dataclass(frozen=True, eq=False)
class RidgeLoss:
    groups: Groups
    goal: algebra.Goal

    def sums(self, groups: Iterable[int]) -> np.ndarray:
        return self.groups.sums(groups)

    def loss(self, sums: np.ndarray) -> float:
        return algebra.loss(sums, self.goal)

    def gains(self, sums: np.ndarray) -> Gains:
        return partial(self._gains, algebra.Fit.of(sums, self.goal))

    def _gains(self, now: algebra.Fit, candidates: np.ndarray, rough: bool) -> np.ndarray:
        groups, gains = self.groups.compact, np.empty(len(candidates))
        now = now.rounded() if rough else now
        # Blocks of groups of about one size, few enough to stay in a core's cache.
        order = np.argsort(groups.sizes[candidates], kind="stable")
        sizes = np.maximum(groups.sizes[candidates[order]], 1)
        kinds = np.cumsum(sizes) // ROWS_AT_ONCE + np.log2(sizes).astype(int)
        blocks = np.split(candidates[order], np.flatnonzero(np.diff(kinds)) + 1)
        found = parallel_map(lambda block: algebra.gains(groups.padded(block), now), blocks)
        gains[order] = np.concatenate(list(found))
        return gains
