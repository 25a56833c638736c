"""A kernel on the host, in float64, that computes its entries only when they are asked for."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from domi_jax.core.errors import check_choice
from domi_jax.sampling import options

Rows = np.ndarray | slice
ALL = slice(None)
# Shrinking the norms by more than a dot product's rounding puts equal rows at exactly 0.
SHRINK = 1 - 64 * np.finfo(np.float64).eps


class Similarity:
    """The kernel S of a set of rows, scaled so that its diagonal has a mean of 1.

    Attributes:
        points: `[n, d]`, the features as the kernel uses them (centred or normalised), or the
            precomputed matrix.
        diagonal: `[n]`.
        bandwidth: in the units of the caller's features; None where the kernel has none.
    """

    def __init__(self, features: Any, kernel: str = "rbf", bandwidth: str | float = "median"):
        check_choice("kernel", kernel, options.KERNELS)
        self.name = kernel
        self._asked = options.read_bandwidth(bandwidth)
        self._radial = kernel in ("rbf", "laplace", "manhattan")
        features = options.read_features(features, kernel)
        # A power of two rescales without rounding, and keeps squares from overflowing.
        peak = max(abs(float(features.min())), abs(float(features.max())))
        self._unit = 2.0 ** (math.frexp(peak)[1] - 1)
        self.points = np.divide(features, self._unit, dtype=np.float64, order="C")
        self.diagonal = np.ones(len(features))
        if kernel == "precomputed":
            options.check_kernel(features)
            self.points += self.points.T
            self.points /= max(self.points.diagonal().mean(), 0) or 1
            self.diagonal = np.maximum(self.points.diagonal(), 0)
        elif kernel == "cosine":
            lengths = np.linalg.norm(self.points, axis=1, keepdims=True)
            self.points = np.hstack([self.points / np.where(lengths, lengths, 1), lengths == 0])
        elif self._radial:
            # The median, unlike the mean, stays among the rows when one of them is far away.
            self.points -= np.median(self.points[options.subsample(len(self), 255)], axis=0)
        self._squares = np.einsum("nd,nd->n", self.points, self.points)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def bandwidth(self) -> float | None:
        return self._width * self._unit if self._radial else None

    def block(self, rows: Rows, columns: Rows = ALL) -> np.ndarray:
        """S[rows][:, columns], as a new array. Each is an array of row numbers or a slice."""
        if self.name == "precomputed":
            block = self.points[rows][:, columns]
            return block.copy() if np.may_share_memory(block, self.points) else block
        if self.name == "rbf":
            block = self._squared_distances(rows, columns)
            block *= -0.5 / self._width**2
            return np.exp(block, out=block)
        if self._radial:
            return np.exp(self.distances(rows, columns) / -self._width)
        products = self.points[rows] @ self.points[columns].T
        if self.name == "cosine":
            return products
        union = self._squares[rows, None] + self._squares[columns] - products
        return np.divide(products, union, out=np.ones_like(union), where=union > 0)

    def distances(self, rows: Rows, columns: Rows = ALL) -> np.ndarray:
        """The distances that the kernel is built on, or else √(Sᵢᵢ + Sⱼⱼ − 2Sᵢⱼ)."""
        if self.name == "manhattan":
            return cdist(self.points[rows], self.points[columns], "cityblock")
        if self._radial:
            return np.sqrt(self._squared_distances(rows, columns))
        selves = SHRINK * (self.diagonal[rows, None] + self.diagonal[columns])
        return np.sqrt(np.maximum(selves - 2 * self.block(rows, columns), 0))

    def row(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """One row's similarities and distances to all rows, in one pass over the features."""
        one = slice(row, row + 1)
        distances = self.distances(one)[0]
        if not self._radial:
            return (self.diagonal[row] + self.diagonal - distances**2) / 2, distances
        scaled = distances / self._width
        return np.exp(-(scaled**2) / 2 if self.name == "rbf" else -scaled), distances

    @cached_property
    def remoteness(self) -> np.ndarray:
        """Each row's squared distance from the mean of all rows."""
        if self.name == "precomputed":
            return self.diagonal - 2 * self.points.mean(axis=1) + self.points.mean()
        mean = self.points.mean(axis=0)
        return self._squares - 2 * (self.points @ mean) + mean @ mean

    def median(self, seed: int = 0) -> float:
        """The median over pairs; if that is 0, over the pairs that differ; if none does, 1."""
        rows = options.subsample(len(self), options.MEDIAN_ROWS, seed)
        pairs = self.distances(rows, rows)[np.tri(len(rows), k=-1, dtype=bool)]
        if not pairs.any():
            # The subsample may have missed the few rows that differ.
            pairs = self.distances(rows[:1])[0]
        if not pairs.any():
            return 1.0
        return float(np.median(pairs) or np.median(pairs[pairs > 0])) * self._unit

    @cached_property
    def _width(self) -> float:
        value, times_median = self._asked
        width = value * (self.median() if times_median else 1) / self._unit
        return min(max(width, 1e-140), 1e140)  # its square must stay finite and above 0

    def _squared_distances(self, rows: Rows, columns: Rows) -> np.ndarray:
        squared = (-2 * self.points[rows]) @ self.points[columns].T
        squared += SHRINK * self._squares[rows, None]
        squared += SHRINK * self._squares[columns]
        return np.maximum(squared, 0, out=squared)


def median_distance(features: Any, seed: int = 0) -> float:
    """The median Euclidean distance between rows, from 2,048 seeded rows at most. Never 0."""
    rows = options.read_features(features)
    if len(rows) > options.MEDIAN_ROWS:
        sample = rows[options.subsample(len(rows), options.MEDIAN_ROWS, seed)]
        rows = sample if (sample != sample[0]).any() else rows  # spares a float64 copy of all
    return Similarity(rows).median(seed)
