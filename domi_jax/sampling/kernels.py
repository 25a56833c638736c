"""The kernels. Each is a function of two rows, mapped over all pairs of two point sets."""

from collections.abc import Callable
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from domi_jax.core.errors import check_choice
from domi_jax.sampling import options

RADIAL = ("rbf", "laplace", "manhattan")
ROWS_AT_ONCE = 64  # bounds the [rows, m, d] differences, should XLA not fuse them
# Shrinking the norms by more than a dot product's rounding puts equal rows at exactly 0.
SHRINK = 1 - 64 * float(np.finfo(np.float64).eps)

dot = partial(jnp.dot, precision=jax.lax.Precision.HIGHEST)


def cross_kernel(name: str, a: jax.Array, b: jax.Array, width: ArrayLike = 1.0) -> jax.Array:
    """The `[n, m]` similarities of `[n, d]` and `[m, d]` rows, for any kernel but "precomputed"."""
    chex.assert_rank([a, b, width], [2, 2, 0])
    if name == "rbf":
        return jnp.exp(squared_distances(a, b) * (-0.5 / width**2))
    if name in RADIAL:
        return jnp.exp(distances(name, a, b) * (-1 / width))
    return _all_pairs({"cosine": _cosine, "tanimoto": _tanimoto}[name], a, b)


def distances(name: str, a: jax.Array, b: jax.Array) -> jax.Array:
    """The `[n, m]` distances that a radial kernel is built on."""
    if name == "manhattan":
        return _in_slabs(lambda x, y: jnp.sum(jnp.abs(x - y)), a, b)
    return _root(squared_distances(a, b))


def squared_distances(a: jax.Array, b: jax.Array) -> jax.Array:
    """`[n, m]`. In float64 it is one matrix product, so centre the rows first."""
    if jnp.result_type(a, b) != jnp.float64 or len(a) == 1:
        # ‖a‖² + ‖b‖² − 2a·b cancels badly in float32, and for one row it reads b twice.
        return _in_slabs(lambda x, y: jnp.sum((x - y) ** 2), a, b)

    def pair(x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.maximum(SHRINK * (_square(x) + _square(y)) - 2 * dot(x, y), 0)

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
    if kernel in RADIAL:
        if rows.dtype == jnp.float64:
            rows -= jnp.median(jax.lax.stop_gradient(rows), axis=0)
        if times_median:
            width *= _median(distances(kernel, rows, rows))
    return cross_kernel(kernel, rows, rows, width)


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


Pair = Callable[[jax.Array, jax.Array], jax.Array]


def _all_pairs(pair: Pair, a: jax.Array, b: jax.Array) -> jax.Array:
    return jax.vmap(jax.vmap(pair, (None, 0)), (0, None))(a, b)


def _in_slabs(pair: Pair, a: jax.Array, b: jax.Array) -> jax.Array:
    if len(a) <= ROWS_AT_ONCE:
        return _all_pairs(pair, a, b)
    return jax.lax.map(lambda row: jax.vmap(pair, (None, 0))(row, b), a, batch_size=ROWS_AT_ONCE)


def _square(vector: jax.Array) -> jax.Array:
    return jnp.sum(vector * vector)


def _root(squared: jax.Array) -> jax.Array:
    # The inner `where` keeps sqrt's infinite slope at 0 out of the gradient.
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))


def _cosine(a: jax.Array, b: jax.Array) -> jax.Array:
    return _ratio(a, b, _root(_square(a)) * _root(_square(b)))


def _tanimoto(a: jax.Array, b: jax.Array) -> jax.Array:
    return _ratio(a, b, _square(a) + _square(b) - dot(a, b))


def _ratio(a: jax.Array, b: jax.Array, divisor: jax.Array) -> jax.Array:
    """a·b / divisor. A row of zeros is like another such row and unlike any other."""
    ratio = dot(a, b) / jnp.where(divisor == 0, 1, divisor)
    return jnp.where((_square(a) == 0) & (_square(b) == 0), 1, ratio)
