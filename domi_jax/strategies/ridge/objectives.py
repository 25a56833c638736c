"""What a search lowers. An objective knows a set of groups by sums that add up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from domi_jax.sampling.programs import aligned_zeros
from domi_jax.strategies.ridge import algebra
from domi_jax.strategies.ridge.lift import WIDTH

HEIGHTS = (4, 16, 32, 64, 128, 256)  # of padded groups; each compiles once
ROWS_AT_ONCE = 2048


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

    def padded(self, groups: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Places in `groups`, and their rows as `[n, height, row]`."""
        tallest = min(-(-self.sizes.max() // 8) * 8, self.rows.shape[1])
        heights = np.array([*(height for height in HEIGHTS if height < tallest), tallest])
        fitting = heights[np.searchsorted(heights[:-1], self.sizes[groups])]
        for height in np.unique(fitting):
            places, count = np.flatnonzero(fitting == height), min(ROWS_AT_ONCE // height, 128)
            for at in range(0, len(places), count):
                block = aligned_zeros((count, height, self.rows.shape[1]), np.float32)
                for own, group in zip(block, groups[places[at : at + count]], strict=False):
                    # The R of more rows than columns has the same sums.
                    rows = self[group]
                    rows = rows if len(rows) <= height else np.asarray(np.linalg.qr(rows, "r"))
                    own[: len(rows)] = rows
                yield places[at : at + count], block


class Objective(Protocol):
    def sums(self, groups: Iterable[int]) -> np.ndarray: ...

    def loss(self, sums: np.ndarray) -> float: ...

    def gains(self, sums: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The fall in loss that each candidate would bring."""


@dataclass(frozen=True, eq=False)
class RidgeLoss:
    groups: Groups
    goal: algebra.Goal

    def sums(self, groups: Iterable[int]) -> np.ndarray:
        return self.groups.sums(groups)

    def loss(self, sums: np.ndarray) -> float:
        return float(algebra.loss(sums, self.goal))

    def gains(self, sums: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        now, gains = algebra.fit(sums, self.goal), np.empty(len(candidates))
        for places, block in self.groups.padded(candidates):
            gains[places] = np.asarray(algebra.gains(block, now, self.goal))[: len(places)]
        return gains
