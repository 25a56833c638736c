"""Dense kernel matrices in JAX, built by mapping a function of two rows over all pairs."""

from collections.abc import Callable
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from domi_jax.core.errors import check_choice
from domi_jax.sampling import options

ROWS_AT_ONCE = 64  # bounds the [rows, n, d] differences, should XLA not fuse them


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
    check_choice("kernel", kernel, options.KERNELS)
    if isinstance(bandwidth, jax.core.Tracer):
        width = options.Bandwidth(bandwidth, False)
    else:
        width = options.read_bandwidth(np.asarray(bandwidth).tolist())
    if isinstance(features, jax.core.Tracer):
        options.check_shape(features.shape, kernel)
    else:
        features = options.read_features(features, kernel)
        if kernel == "precomputed":
            options.check_kernel(features)
    return _build(features, width.value, kernel, width.times_median)


@partial(jax.jit, static_argnums=(2, 3))
def _build(features: jax.Array, width: jax.Array, kernel: str, times_median: bool) -> jax.Array:
    rows = features.reshape(len(features), -1).astype(jnp.promote_types(features.dtype, "float32"))
    chex.assert_rank(width, 0)
    if kernel == "precomputed":
        return rows
    if kernel in _SIMILARITIES:
        return _pairwise(_SIMILARITIES[kernel], rows)
    distances = _pairwise(_manhattan if kernel == "manhattan" else _euclidean, rows)
    scaled = distances / (width * _median(distances) if times_median else width)
    return jnp.exp(-(scaled**2) / 2 if kernel == "rbf" else -scaled)


def _pairwise(pair: Callable[[jax.Array, jax.Array], jax.Array], rows: jax.Array) -> jax.Array:
    def against_all(row: jax.Array) -> jax.Array:
        return jax.vmap(pair, (None, 0))(row, rows)

    return jax.lax.map(against_all, rows, batch_size=min(ROWS_AT_ONCE, len(rows)))


def _median(distances: jax.Array) -> jax.Array:
    """The median over pairs; if that is 0, over the pairs that differ; if none does, 1."""
    rows = options.subsample(len(distances), options.MEDIAN_ROWS)
    if len(rows) == 1:
        return jnp.ones((), distances.dtype)
    first, second = np.triu_indices(len(rows), 1)
    pairs = jnp.sort(distances[rows[first], rows[second]])
    zeros = jnp.sum(pairs == 0)
    ends = jnp.where(zeros > len(pairs) // 2, zeros, 0) + len(pairs) - 1
    median = (pairs[ends // 2] + pairs[jnp.minimum((ends + 1) // 2, len(pairs) - 1)]) / 2
    return jnp.where(median == 0, 1, median)


def _norm(vector: jax.Array) -> jax.Array:
    squared = jnp.sum(vector**2)
    # The inner `where` keeps sqrt's infinite slope at 0 out of the gradient.
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))


def _euclidean(a: jax.Array, b: jax.Array) -> jax.Array:
    # Differences, not ‖a‖² + ‖b‖² − 2a·b, which cancels badly in float32.
    return _norm(a - b)


def _manhattan(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum(jnp.abs(a - b))


def _cosine(a: jax.Array, b: jax.Array) -> jax.Array:
    return _ratio(a, b, _norm(a) * _norm(b))


def _tanimoto(a: jax.Array, b: jax.Array) -> jax.Array:
    return _ratio(a, b, jnp.sum(a * a + b * b - a * b))


def _ratio(a: jax.Array, b: jax.Array, divisor: jax.Array) -> jax.Array:
    """a·b / divisor. A row of zeros is like another such row and unlike any other."""
    ratio = jnp.sum(a * b) / jnp.where(divisor == 0, 1, divisor)
    return jnp.where(jnp.any(a != 0) | jnp.any(b != 0), ratio, 1)


_SIMILARITIES = {"cosine": _cosine, "tanimoto": _tanimoto}
