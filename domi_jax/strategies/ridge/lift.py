"""The *lift* φ of a row: Nyström features of one of the samplers' kernels, followed by a 1.

A linear model of φ is then close to a kernel model of the rows, with an intercept.
"""

from dataclasses import dataclass
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.threads import parallel_map
from domi_jax.sampling import median_distance
from domi_jax.sampling.kernels import cross_kernel, dot
from domi_jax.sampling.programs import Program, bucket, pad
from domi_jax.sampling.spectrum import decompose

WIDTH = 256  # of φ
COMPONENTS = 64  # principal axes that wider features are projected onto
POWER_ITERATIONS = 4
ROWS_AT_ONCE = 1024
TILE = 512  # the side of the squares in which a kernel matrix is computed
NEGLIGIBLE = 1e-9  # of the largest eigenvalue


@dataclass(frozen=True, eq=False)
class Projection:
    """From features x to the points that the kernel compares: `((x − shift) · scale) @ axes`."""

    shift: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0
    axes: np.ndarray | None = None

    @classmethod
    def principal(
        cls, sample: np.ndarray, scale: np.ndarray | float, rng: np.random.Generator
    ) -> "Projection":
        """Onto at most `COMPONENTS` principal axes of `sample`, found by subspace iteration."""
        centred = cls(sample.mean(0, np.float64).astype(np.float32), scale)
        if sample.shape[1] <= COMPONENTS:
            return centred
        points = centred(sample)
        points /= np.abs(points).max() or 1
        basis = rng.standard_normal((points.shape[1], COMPONENTS + 16), np.float32)
        for _ in range(POWER_ITERATIONS):
            basis = np.linalg.qr(points.T @ (points @ basis))[0]
        rotation = np.linalg.svd(points @ basis, full_matrices=False)[2][:COMPONENTS]
        return cls(centred.shift, scale, basis @ rotation.T)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        points = (x - self.shift) * self.scale
        return points if self.axes is None else points @ self.axes


@dataclass(frozen=True, eq=False)
class Lift:
    """φ(a) = [kernel(a, landmarks) @ whitening | 1], so that φ(a)·φ(b) ≈ kernel(a, b) + 1."""

    projection: Projection
    kernel: str
    bandwidth: float
    landmarks: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(
        cls, sample: np.ndarray, projection: Projection, kernel: str, times_median: float = 1.0
    ) -> "Lift":
        """From rows in random order. The bandwidth is `times_median` their median distance."""
        points = projection(sample[: 4 * WIDTH])
        bandwidth = 1.0 if kernel == "tanimoto" else times_median * median_distance(points)
        distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])[: WIDTH - 1]
        count = len(distinct)
        landmarks = pad(points[distinct], WIDTH, bucket(points.shape[1], COMPONENTS))
        padded_kernel = np.asarray(_kernel_program(kernel, landmarks, landmarks, bandwidth))
        values, vectors = decompose(padded_kernel[:count, :count])
        significant = values > NEGLIGIBLE * values[0]
        whitening = pad(vectors[significant].T / np.sqrt(values[significant]), WIDTH, WIDTH)
        return cls(projection, kernel, bandwidth, landmarks, whitening)

    def similarities(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The kernel itself, in float32, between two sets of projected points."""
        matrix, width = np.empty((len(a), len(b)), np.float32), self.landmarks.shape[1]

        def fill_tile(corner: tuple[int, int]) -> None:
            rows, columns = (slice(start, start + TILE) for start in corner)
            padded_a, padded_b = pad(a[rows], TILE, width), pad(b[columns], TILE, width)
            tile = _kernel_program(self.kernel, padded_a, padded_b, self.bandwidth)
            matrix[rows, columns] = np.asarray(tile)[: len(a[rows]), : len(b[columns])]

        corners = list(product(range(0, len(a), TILE), range(0, len(b), TILE)))
        list(parallel_map(fill_tile, corners))
        return matrix

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """φ of the features `x`, as `float32[rows, WIDTH]`."""
        lifted = np.empty((len(x), WIDTH), np.float32)

        def fill_from(start: int) -> None:
            rows = slice(start, start + ROWS_AT_ONCE)
            points = pad(self.projection(x[rows]), ROWS_AT_ONCE, self.landmarks.shape[1])
            part = _lift_program(
                self.kernel, points, self.landmarks, self.bandwidth, self.whitening
            )
            lifted[rows] = np.asarray(part)[: len(x) - start]

        list(parallel_map(fill_from, range(0, len(x), ROWS_AT_ONCE)))
        return lifted


def _kernel(name: str, a: jax.Array, b: jax.Array, bandwidth: float) -> jax.Array:
    return cross_kernel(name, a.astype(jnp.float64), b.astype(jnp.float64), bandwidth)


def _lift(
    name: str, points: jax.Array, landmarks: jax.Array, bandwidth: float, whitening: jax.Array
) -> jax.Array:
    features = dot(_kernel(name, points, landmarks, bandwidth), whitening)
    return features.at[:, -1].set(1).astype(jnp.float32)


_kernel_program = Program(_kernel, static_argnums=0)
_lift_program = Program(_lift, static_argnums=0)
