"""The kernels. Each is a function of two rows, mapped over all pairs of two point sets."""

from collections.abc import Callable
from functools import lru_cache, partial

import chex
import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.errors import check_choice, check_count, check_positive
from domi_jax.core.seeds import generator
from domi_jax.core.types import ArrayLike
from domi_jax.sampling import arguments

RADIAL = ("rbf", "laplace", "manhattan")
ROWS_AT_ONCE = 64  # bounds the [rows, m, d] differences, should XLA not fuse them
# Shrinking the norms by more than a dot product's rounding puts equal rows at exactly 0.
NORM_SHRINKAGE = 1 - 64 * float(np.finfo(np.float64).eps)

dot = partial(jnp.dot, precision=jax.lax.Precision.HIGHEST)


def cross_kernel(
    name: str, a: jax.Array, b: jax.Array, bandwidth: float | jax.Array = 1.0
) -> jax.Array:
    """The `[n, m]` similarities of `[n, d]` and `[m, d]` rows, for any kernel but "precomputed"."""
    chex.assert_rank([a, b, bandwidth], [2, 2, 0])
    if name == "rbf":
        return jnp.exp(squared_distances(a, b) * (-0.5 / bandwidth**2))
    if name in RADIAL:
        return jnp.exp(distances(name, a, b) * (-1 / bandwidth))
    return _all_pairs({"cosine": _cosine, "tanimoto": _tanimoto}[name], a, b)


def distances(name: str, a: jax.Array, b: jax.Array) -> jax.Array:
    """The `[n, m]` distances that a radial kernel is built on."""
    if name == "manhattan":
        return _all_pairs_in_blocks(lambda x, y: jnp.sum(jnp.abs(x - y)), a, b)
    return _safe_sqrt(squared_distances(a, b))


def squared_distances(a: jax.Array, b: jax.Array) -> jax.Array:
    """`[n, m]`. In float64 it is one matrix product, so centre the rows first."""
    if jnp.result_type(a, b) != jnp.float64 or len(a) == 1:
        # ‖a‖² + ‖b‖² − 2a·b cancels badly in float32, and for one row it reads b twice.
        return _all_pairs_in_blocks(lambda x, y: jnp.sum((x - y) ** 2), a, b)

    def pair(x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.maximum(
            NORM_SHRINKAGE * (_squared_norm(x) + _squared_norm(y)) - 2 * dot(x, y), 0
        )

    return _all_pairs(pair, a, b)


def kernel_matrix(
    features: ArrayLike, kernel: str = "rbf", bandwidth: str | float | jax.Array = "median"
) -> jax.Array:
    """The `[n, n]` similarities of `[n, d]` features. Works under `jit`, `vmap` and `grad`.

    Args:
        features: one row per item, or the matrix itself for `kernel="precomputed"`. Values are
            checked only outside a trace.
        kernel: one of `KERNELS`; static.
        bandwidth: "median", a multiple such as "0.5*median", or a number, which may be traced.
    """
    check_choice("kernel", kernel, arguments.KERNELS)
    value: float | jax.Array
    if isinstance(bandwidth, jax.core.Tracer):
        value, times_median = bandwidth, False
    else:
        value, times_median = arguments.read_bandwidth(np.asarray(bandwidth).tolist())
    if isinstance(features, jax.core.Tracer):
        arguments.check_shape(features.shape, kernel)
    else:
        features = arguments.read_features(features, kernel)
        if kernel == "precomputed":
            arguments.check_kernel(features)
    return _kernel_matrix(features, value, kernel, times_median)


@partial(jax.jit, static_argnums=(2, 3))
def _kernel_matrix(
    features: jax.Array, bandwidth: jax.Array, kernel: str, times_median: bool
) -> jax.Array:
    rows = features.reshape(len(features), -1).astype(jnp.promote_types(features.dtype, "float32"))
    chex.assert_rank(bandwidth, 0)
    if kernel == "precomputed":
        return rows
    if kernel in RADIAL:
        if rows.dtype == jnp.float64:
            rows -= jnp.median(jax.lax.stop_gradient(rows), axis=0)
        if times_median:
            bandwidth *= _median_over_pairs(distances(kernel, rows, rows))
    return cross_kernel(kernel, rows, rows, bandwidth)


def _median_over_pairs(distances: jax.Array) -> jax.Array:
    """The median over pairs; if that is 0, over the pairs that differ; if none does, 1."""
    rows = arguments.subsample(len(distances), arguments.MEDIAN_ROWS)
    if len(rows) == 1:
        return jnp.ones((), distances.dtype)
    first, second = np.triu_indices(len(rows), 1)
    pairs = jnp.sort(distances[rows[first], rows[second]])
    zeros = jnp.sum(pairs == 0)
    # The sum of the first and the last index of the pairs that count.
    ends = jnp.where(zeros > len(pairs) // 2, zeros, 0) + len(pairs) - 1
    median = (pairs[ends // 2] + pairs[jnp.minimum((ends + 1) // 2, len(pairs) - 1)]) / 2
    return jnp.where(median == 0, 1, median)


def mmd_features(
    rows: ArrayLike, bandwidth: float, dimension: int = 512, seed: int = 0
) -> np.ndarray:
    """Map `[n, d]` rows to `float32[n, dimension]`, so that z(a)·z(b) ≈ exp(−‖a−b‖²/2σ²).

    These are random Fourier features (Rahimi and Recht 2007). The distance between two domains'
    means of them estimates their MMD. The map depends only on `seed`, `d`, `dimension` and
    `bandwidth` (σ), so rows can arrive in pieces.
    """
    check_positive("bandwidth", bandwidth)
    check_count("dimension", dimension)
    points = arguments.read_features(rows)
    frequencies, phases = _waves(points.shape[1], dimension, seed)
    turns = points @ (frequencies / bandwidth) + phases
    # Drop whole turns in float64, so that the far quicker float32 cosine loses no precision.
    turns -= np.rint(turns)
    return np.cos(turns.astype(np.float32) * np.float32(2 * np.pi)) * (2 / dimension) ** 0.5


@lru_cache(maxsize=2)
def _waves(d: int, dimension: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies and phases, in turns. A sine and a cosine share one, which lowers the noise."""
    rng = generator(seed, "fourier features")
    pair, is_second = np.divmod(np.arange(dimension), 2)
    frequencies = rng.standard_normal((d, pair[-1] + 1)) / (2 * np.pi)
    return frequencies[:, pair], rng.random(pair[-1] + 1)[pair] + is_second / 4


PairFunction = Callable[[jax.Array, jax.Array], jax.Array]


def _all_pairs(pair: PairFunction, a: jax.Array, b: jax.Array) -> jax.Array:
    return jax.vmap(jax.vmap(pair, (None, 0)), (0, None))(a, b)


def _all_pairs_in_blocks(pair: PairFunction, a: jax.Array, b: jax.Array) -> jax.Array:
    """`_all_pairs`, for a few rows of `a` at a time."""
    if len(a) <= ROWS_AT_ONCE:
        return _all_pairs(pair, a, b)
    return jax.lax.map(lambda row: jax.vmap(pair, (None, 0))(row, b), a, batch_size=ROWS_AT_ONCE)


def _squared_norm(vector: jax.Array) -> jax.Array:
    return jnp.sum(vector * vector)


def _safe_sqrt(squared: jax.Array) -> jax.Array:
    # The inner `where` keeps sqrt's infinite slope at 0 out of the gradient.
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))


def _cosine(a: jax.Array, b: jax.Array) -> jax.Array:
    return _ratio(a, b, _safe_sqrt(_squared_norm(a)) * _safe_sqrt(_squared_norm(b)))


def _tanimoto(a: jax.Array, b: jax.Array) -> jax.Array:
    return _ratio(a, b, _squared_norm(a) + _squared_norm(b) - dot(a, b))


def _ratio(a: jax.Array, b: jax.Array, divisor: jax.Array) -> jax.Array:
    """a·b / divisor. A row of zeros is like another such row and unlike any other."""
    ratio = dot(a, b) / jnp.where(divisor == 0, 1, divisor)
    return jnp.where((_squared_norm(a) == 0) & (_squared_norm(b) == 0), 1, ratio)
