"""What a search lowers: a loss of a set of groups, where a group is a domain or a batch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from domi_jax.core.threads import parallel_map
from domi_jax.strategies.ridge import algebra
from domi_jax.strategies.ridge.lift import WIDTH

ROWS_AT_ONCE = 2048

CandidateGains = Callable[[np.ndarray, bool], np.ndarray]
"""From `(candidates, rough)` to the fall in loss that each would bring.

Rough gains are quicker to compute, and may be NaN.
"""


@dataclass(frozen=True, eq=False)
class LiftedGroups:
    """Lifted rows, one group after another. Group g has `sizes[g]` rows, which may be 0."""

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
    def compact(self) -> "LiftedGroups":
        """With the same sums, but no more rows in a group than columns: the R of its QR."""
        width = self.rows.shape[1]
        if self.sizes.max() <= width:
            return self
        groups = (self[group] for group in range(len(self.sizes)))
        reduced = [rows if len(rows) <= width else np.linalg.qr(rows, "r") for rows in groups]
        return LiftedGroups(np.concatenate(reduced), np.minimum(self.sizes, width))

    def padded(self, groups: np.ndarray) -> np.ndarray:
        """`[groups, rows, lifted row]`, where rows of zeros pad the smaller groups."""
        sizes = self.sizes[groups, None]
        offsets = np.arange(max(sizes.max(), 1))
        block = self.rows.take(self._starts[groups, None] + offsets, axis=0, mode="clip")
        block[offsets >= sizes] = 0
        return block


class Objective(Protocol):
    """It knows a set of groups by its `sums`, and the sums of disjoint sets add up."""

    def sums(self, groups: Iterable[int]) -> np.ndarray: ...

    def loss(self, sums: np.ndarray) -> float: ...

    def gains(self, sums: np.ndarray) -> CandidateGains: ...


@dataclass(frozen=True, eq=False)
class RidgeLoss:
    """The loss on `goal` of the ridge model that is fitted on a set of `groups`."""

    groups: LiftedGroups
    goal: algebra.Goal

    def sums(self, groups: Iterable[int]) -> np.ndarray:
        return self.groups.sums(groups)

    def loss(self, sums: np.ndarray) -> float:
        return algebra.loss(sums, self.goal)

    def gains(self, sums: np.ndarray) -> CandidateGains:
        return partial(self._gains, algebra.WhitenedFit.of(sums, self.goal))

    def _gains(self, fit: algebra.WhitenedFit, candidates: np.ndarray, rough: bool) -> np.ndarray:
        groups, gains = self.groups.compact, np.empty(len(candidates))
        fit = fit.in_float32() if rough else fit
        # A block holds groups of about one size, and few enough to stay in a core's cache.
        order = np.argsort(groups.sizes[candidates], kind="stable")
        sizes = np.maximum(groups.sizes[candidates[order]], 1)
        block_numbers = np.cumsum(sizes) // ROWS_AT_ONCE + np.log2(sizes).astype(int)
        blocks = np.split(candidates[order], np.flatnonzero(np.diff(block_numbers)) + 1)
        by_block = parallel_map(lambda block: algebra.gains(groups.padded(block), fit), blocks)
        gains[order] = np.concatenate(list(by_block))
        return gains
