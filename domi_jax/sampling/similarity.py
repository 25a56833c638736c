"""The kernel of a set of rows, in float64, whose entries are computed when they are asked for."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import jax
import numpy as np

from domi_jax.core.errors import check_choice
from domi_jax.core.types import ArrayLike
from domi_jax.sampling import arguments, kernels
from domi_jax.sampling.programs import (
    COARSE_UP_TO,
    Program,
    aligned_zeros,
    bucket,
    check_memory,
    coarse_bucket,
    pad,
    to_device,
)

Rows = np.ndarray | slice
ALL = slice(None)
MOST_STORED_ROWS = 512  # up to here the whole kernel is computed once, and stored


class Similarity:
    """The kernel S of a set of rows, scaled so that its diagonal has a mean of 1.

    Attributes:
        name: that of the kernel.
        features: `[n, d]`, checked, in the caller's own dtype.
        diagonal: `[n]`.
        bandwidth: in the units of the caller's features; None where the kernel has none.
    """

    def __init__(
        self, features: ArrayLike, kernel: str = "rbf", bandwidth: str | float = "median"
    ) -> None:
        check_choice("kernel", kernel, arguments.KERNELS)
        self.name = kernel
        self._given_bandwidth, self._times_median = arguments.read_bandwidth(bandwidth)
        self._radial = kernel in kernels.RADIAL
        self.features = features = arguments.read_features(features, kernel)
        # A power of two rescales without rounding, and keeps squares from overflowing.
        peak = max(abs(float(features.min())), abs(float(features.max())))
        self._unit = 2.0 ** (math.frexp(peak)[1] - 1)
        self._is_stored = kernel == "precomputed" or len(features) <= MOST_STORED_ROWS
        self.diagonal = np.ones(len(features))
        if kernel == "precomputed":
            arguments.check_kernel(features)
            self.diagonal = np.maximum(self._matrix.diagonal(), 0)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def bandwidth(self) -> float | None:
        return self.scaled_bandwidth * self._unit if self._radial else None

    def block(self, rows: Rows, columns: Rows = ALL) -> np.ndarray:
        """S[rows][:, columns], as a new array. Each is an array of row numbers or a slice."""
        if self._is_stored:
            return _submatrix(self._matrix, rows, columns)
        return self._in_tiles(self._kernel, rows, columns)

    def tile(self, rows: Rows, columns: Rows, height: int, width: int) -> np.ndarray | jax.Array:
        """`block` for a program: padded with finite numbers, and left where it was computed."""
        if self._is_stored:
            return pad(self.block(rows, columns), height, width)
        return self._kernel(self.points(rows, height), self.points(columns, width))

    def distances(self, rows: Rows, columns: Rows = ALL) -> np.ndarray:
        """The distances that the kernel is built on, or else √(Sᵢᵢ + Sⱼⱼ − 2Sᵢⱼ)."""
        if not self._radial:
            return self._induced_distances(self.block(rows, columns), rows, columns)
        if self._is_stored:
            return _submatrix(self._all_distances, rows, columns)
        return self._in_tiles(partial(_distances, self.name), rows, columns)

    def row(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """One row's similarities and distances to all rows, in one pass. Do not write to them."""
        one = slice(row, row + 1)
        if self._is_stored:
            return self._matrix[row], self.distances(one)[0]
        padded = _row(self.name, self.points(one), self.device_points, self.scaled_bandwidth)
        similarities = np.asarray(padded[0])[:, : len(self)]
        if self._radial:
            return similarities[0], np.asarray(padded[1])[0, : len(self)]
        return similarities[0], self._induced_distances(similarities, one, ALL)[0]

    @cached_property
    def distance_from_mean(self) -> np.ndarray:
        """Each row's squared distance from the mean of all rows."""
        if self.name == "precomputed":
            return self.diagonal - 2 * self._matrix.mean(axis=1) + self._matrix.mean()
        points = self._padded[: len(self)]
        mean = points.mean(axis=0)
        return np.einsum("nd,nd->n", points, points) - 2 * (points @ mean) + mean @ mean

    def median(self, seed: int = 0) -> float:
        """The median over pairs; if that is 0, over the pairs that differ; if none does, 1."""
        rows = arguments.subsample(len(self), arguments.MEDIAN_ROWS, seed)
        pairs = self.distances(rows, rows)[np.tri(len(rows), k=-1, dtype=bool)]
        if not pairs.any():
            # The subsample may have missed the few rows that differ.
            pairs = self.distances(rows[:1])[0]
        if not pairs.any():
            return 1.0
        return float(np.median(pairs) or np.median(pairs[pairs > 0])) * self._unit

    @cached_property
    def scaled_bandwidth(self) -> float:
        """The bandwidth in the units of `points`."""
        if not self._radial:
            return 1.0
        multiplier = self.median() if self._times_median else 1
        bandwidth = self._given_bandwidth * multiplier / self._unit
        return min(max(bandwidth, 1e-140), 1e140)  # its square must stay finite and above 0

    def points(self, rows: Rows, length: int = 0) -> np.ndarray:
        """Those features as the kernel uses them, centred or normalised, with zeros up to `length`.

        They are converted at each call, so that a pass over many rows needs no copy of them all.
        """
        return self._as_points(self.features[rows], length)

    def _as_points(self, features: np.ndarray, length: int) -> np.ndarray:
        n, d = features.shape
        columns = d + (self.name == "cosine")
        width = bucket(columns) if len(self) <= COARSE_UP_TO else columns
        padded = aligned_zeros((max(n, length), width))
        points = np.divide(features, self._unit, out=padded[:n, :d], dtype=np.float64)
        if self.name == "cosine":
            # Put the rows on the unit sphere, and give rows of zeros a direction of their own.
            # `distance_from_mean` is then the kernel's own distance.
            lengths = np.linalg.norm(points, axis=1)
            points /= np.where(lengths, lengths, 1)[:, None]
            padded[:n, d] = lengths == 0
        elif self._radial:
            points -= self._centre
        return padded

    @cached_property
    def _centre(self) -> np.ndarray:
        """The median, unlike the mean, stays among the rows when one of them is far away."""
        sample = self.features[arguments.subsample(len(self), 255)]
        return np.median(np.divide(sample, self._unit, dtype=np.float64), axis=0)

    @cached_property
    def _padded(self) -> np.ndarray:
        n, d = self.features.shape
        check_memory(n * d, f"a float64 copy of {n:,} × {d:,} features", "use fewer of either")
        return self.points(ALL, coarse_bucket(n))

    @cached_property
    def device_points(self) -> jax.Array:
        """The padded points, on the device."""
        return to_device(self._padded)

    @cached_property
    def _matrix(self) -> np.ndarray:
        if self.name != "precomputed":
            return self._in_tiles(self._kernel, ALL, ALL)
        n = len(self)
        check_memory(2 * n * n, f"a precomputed kernel of {n:,} rows", "pass features instead")
        matrix = np.divide(self.features, self._unit, dtype=np.float64, order="C")
        matrix += matrix.T
        matrix /= max(matrix.diagonal().mean(), 0) or 1
        return matrix

    @cached_property
    def _all_distances(self) -> np.ndarray:
        return self._in_tiles(partial(_distances, self.name), ALL, ALL)

    def _kernel(self, a: np.ndarray, b: np.ndarray) -> jax.Array:
        return _cross_kernel(self.name, a, b, self.scaled_bandwidth)

    def _induced_distances(self, block: np.ndarray, rows: Rows, columns: Rows) -> np.ndarray:
        diagonals = kernels.NORM_SHRINKAGE * (self.diagonal[rows, None] + self.diagonal[columns])
        return np.sqrt(np.maximum(diagonals - 2 * block, 0))

    def _in_tiles(self, program: Callable[..., jax.Array], rows: Rows, columns: Rows) -> np.ndarray:
        """A program of two point sets, run on tiles so that it compiles for very few shapes."""
        a, b = self.features[rows], self.features[columns]
        if a.ndim == 1 or b.ndim == 1:  # a single row number drops its axis, as in NumPy
            whole = self._in_tiles(program, _as_rows(rows), _as_rows(columns))
            return whole.reshape(a.shape[:-1] + b.shape[:-1])
        height, width = (64 if len(x) <= 64 else 256 if len(x) <= 2048 else 1024 for x in (a, b))
        whole = np.empty((len(a), len(b)))
        for left in range(0, len(b), width):
            others = self._as_points(b[left : left + width], width)
            for top in range(0, len(a), height):
                part = whole[top : top + height, left : left + width]
                tile = program(self._as_points(a[top : top + height], height), others)
                part[:] = np.asarray(tile)[: len(part), : part.shape[1]]
        return whole


def as_similarity(
    features: ArrayLike | Similarity, kernel: str, bandwidth: str | float
) -> Similarity:
    """A `Similarity` is returned as it is, since it has a kernel and a bandwidth already."""
    return features if isinstance(features, Similarity) else Similarity(features, kernel, bandwidth)


def _as_rows(rows: Rows) -> Rows:
    return rows if isinstance(rows, slice) else np.atleast_1d(rows)


def _submatrix(matrix: np.ndarray, rows: Rows, columns: Rows) -> np.ndarray:
    part = matrix[rows][..., columns]
    return part.copy() if np.may_share_memory(part, matrix) else part


_cross_kernel = Program(kernels.cross_kernel, static_argnums=0)
_distances = Program(kernels.distances, static_argnums=0)


@partial(Program, static_argnums=0)
def _row(name: str, row: jax.Array, points: jax.Array, bandwidth: float) -> list[jax.Array]:
    """The kernel and, if it is radial, its distances. XLA computes what they share once."""
    distances = [kernels.distances(name, row, points)] if name in kernels.RADIAL else []
    return [kernels.cross_kernel(name, row, points, bandwidth), *distances]


def median_distance(features: ArrayLike, seed: int = 0) -> float:
    """The median Euclidean distance between rows, from 2,048 seeded rows at most. Never 0."""
    rows = arguments.read_features(features)
    if len(rows) > arguments.MEDIAN_ROWS:
        sample = rows[arguments.subsample(len(rows), arguments.MEDIAN_ROWS, seed)]
        rows = sample if (sample != sample[0]).any() else rows  # spares a float64 copy of all
    return Similarity(rows).median(seed)
