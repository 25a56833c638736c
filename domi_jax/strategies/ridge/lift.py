"""The lift φ of a row: Nyström features of one of the samplers' kernels, and a 1."""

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

WIDTH = 256
COMPONENTS = 64
ROWS_AT_ONCE = 1024
TILE = 512
NEGLIGIBLE = 1e-9  # of the largest eigenvalue
POWER_ITERATIONS = 4


@dataclass(frozen=True, eq=False)
class Space:
    """Where the kernel measures: `((x − shift) · scale) @ axes`."""

    shift: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0
    axes: np.ndarray | None = None

    @classmethod
    def principal(
        cls, sample: np.ndarray, scale: np.ndarray | float, rng: np.random.Generator
    ) -> "Space":
        """At most `COMPONENTS` leading axes, by subspace iteration."""
        centred = cls(sample.mean(0, np.float64).astype(np.float32), scale)
        if sample.shape[1] <= COMPONENTS:
            return centred
        points = centred(sample)
        points /= np.abs(points).max() or 1
        basis = rng.standard_normal((points.shape[1], COMPONENTS + 16), np.float32)
        for _ in range(POWER_ITERATIONS):
            basis = np.linalg.qr(points.T @ (points @ basis))[0]
        turn = np.linalg.svd(points @ basis, full_matrices=False)[2][:COMPONENTS]
        return cls(centred.shift, scale, basis @ turn.T)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        points = (x - self.shift) * self.scale
        return points if self.axes is None else points @ self.axes


@dataclass(frozen=True, eq=False)
class Lift:
    """φ(a)·φ(b) ≈ kernel(a, b) + 1."""

    space: Space
    kernel: str
    bandwidth: float
    landmarks: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray, space: Space, kernel: str, reach: float = 1.0) -> "Lift":
        """From rows in random order. The bandwidth is `reach` times their median distance."""
        points = space(sample[: 4 * WIDTH])
        bandwidth = 1.0 if kernel == "tanimoto" else reach * median_distance(points)
        distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])[: WIDTH - 1]
        count = len(distinct)
        landmarks = pad(points[distinct], WIDTH, bucket(points.shape[1], COMPONENTS))
        among = np.asarray(_kernel(kernel, landmarks, landmarks, bandwidth))[:count, :count]
        values, vectors = decompose(among)
        kept = values > NEGLIGIBLE * values[0]
        whitening = pad(vectors[kept].T / np.sqrt(values[kept]), WIDTH, WIDTH)
        return cls(space, kernel, bandwidth, landmarks, whitening)

    def similarities(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The kernel itself, in float32, between two sets of points of `space`."""
        found, width = np.empty((len(a), len(b)), np.float32), self.landmarks.shape[1]

        def fill(corner: tuple[int, int]) -> None:
            down, across = (slice(at, at + TILE) for at in corner)
            tile = _kernel(
                self.kernel, pad(a[down], TILE, width), pad(b[across], TILE, width), self.bandwidth
            )
            found[down, across] = np.asarray(tile)[: len(a[down]), : len(b[across])]

        list(parallel_map(fill, list(product(range(0, len(a), TILE), range(0, len(b), TILE)))))
        return found

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """`float32[rows, WIDTH]`."""
        lifted = np.empty((len(x), WIDTH), np.float32)

        def fill(at: int) -> None:
            part = slice(at, at + ROWS_AT_ONCE)
            points = pad(self.space(x[part]), ROWS_AT_ONCE, self.landmarks.shape[1])
            found = _lifted(self.kernel, points, self.landmarks, self.bandwidth, self.whitening)
            lifted[part] = np.asarray(found)[: len(x) - at]

        list(parallel_map(fill, range(0, len(x), ROWS_AT_ONCE)))
        return lifted


def _similarities(name: str, a: jax.Array, b: jax.Array, bandwidth: float) -> jax.Array:
    return cross_kernel(name, a.astype(jnp.float64), b.astype(jnp.float64), bandwidth)


def _features(
    name: str, points: jax.Array, landmarks: jax.Array, bandwidth: float, whitening: jax.Array
) -> jax.Array:
    features = dot(_similarities(name, points, landmarks, bandwidth), whitening)
    return features.at[:, -1].set(1).astype(jnp.float32)


_kernel = Program(_similarities, static_argnums=0)
_lifted = Program(_features, static_argnums=0)
