"""The exact k-DPP in JAX (Kulesza and Taskar 2012, algorithms 1, 7 and 8)."""

import math
from functools import partial

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from domi_jax.core.errors import check_count
from domi_jax.sampling.options import check_shape

INDEFINITE = 1e-3  # a negative eigenvalue beyond this share of the largest is no rounding error


def sample_kdpp(key: jax.Array, L: ArrayLike, k: int) -> jax.Array:
    """Draw `k` of the rows of `L`, a set Y with probability proportional to det(L_Y).

    Works under `jit` and `vmap`, with `k` static. Mapped over keys alone, it decomposes `L` once.

    Returns:
        `int32[k]`. All -1 if `k` exceeds the rank of `L` at its own precision, or if `L` is
        indefinite or not finite: traced code cannot raise. `choose` has no such limit on `k`.
    """
    matrix = jnp.asarray(L)
    check_shape(matrix.shape, "precomputed")
    check_count("k", k, low=0)
    if not 0 < k <= len(matrix):
        return jnp.full(k, -1, jnp.int32)
    return _sample(key, matrix, int(k))


@partial(jax.jit, static_argnums=2)
def _sample(key: jax.Array, L: jax.Array, k: int) -> jax.Array:
    L = L.astype(jnp.promote_types(L.dtype, "float32"))
    # The transpose is the same matrix in the column order that LAPACK wants, which saves a copy.
    values, vectors = jnp.linalg.eigh(L.T / L.diagonal().max(), symmetrize_input=False)
    noise = values[-1] * jnp.finfo(L.dtype).eps * (2 + len(L) ** 0.5)
    possible = (values[-k] > noise) & (values[0] > -INDEFINITE * values[-1])
    possible &= (L.diagonal().max() > 0) & jnp.isfinite(L).all()
    # Dividing by the k-th eigenvalue keeps the logarithms small, and so precise.
    log_values = jnp.log(jnp.maximum(values / values[-k], 0))
    vector_key, row_key = jax.random.split(key)
    basis = vectors.T[_pick_eigenvectors(vector_key, log_values, k)]
    return jnp.where(possible, _pick_rows(row_key, basis), -1).astype(jnp.int32)


def _pick_eigenvectors(key: jax.Array, log_values: jax.Array, k: int) -> jax.Array:
    """`k` indices, with probability proportional to the product of their eigenvalues."""

    def extend(polynomials: jax.Array, log_value: jax.Array) -> tuple[jax.Array, jax.Array]:
        # Entry l: the mass of the sets of l + 1 eigenvalues whose last is this one.
        ending_here = log_value + polynomials[:-1]
        return polynomials.at[1:].set(jnp.logaddexp(polynomials[1:], ending_here)), ending_here

    def pick(limit: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        masses, uniform = step
        masses = jnp.where(jnp.arange(len(masses)) < limit, masses, -jnp.inf)
        index = _categorical(jnp.exp(masses - masses.max()), uniform)
        return index, index

    empty = jnp.full(k + 1, -jnp.inf, log_values.dtype).at[0].set(0)
    _, masses = jax.lax.scan(extend, empty, log_values)
    uniforms = jax.random.uniform(key, (k, 2), log_values.dtype)
    return jax.lax.scan(pick, jnp.int32(len(log_values)), (masses.T, uniforms), reverse=True)[1]


def _pick_rows(key: jax.Array, basis: jax.Array) -> jax.Array:
    """The projection DPP of `[k, n]` orthonormal vectors, by the chain rule: O(nk²)."""
    chex.assert_rank(basis, 2)
    k = len(basis)
    dot = partial(jnp.dot, precision=jax.lax.Precision.HIGHEST)
    State = tuple[jax.Array, jax.Array, jax.Array]

    def pick(state: State, step: tuple[jax.Array, jax.Array]) -> tuple[State, jax.Array]:
        (used, residual, free), (count, uniform) = state, step
        row = _categorical(jnp.where(free, jnp.maximum(residual, 1e-30), 0), uniform)
        direction = basis[:, row]
        for _ in range(2):  # one pass of Gram-Schmidt loses orthogonality in float32
            direction -= dot(dot(used, direction), used)
        direction /= jnp.maximum(jnp.linalg.norm(direction), 1e-30)
        residual -= dot(direction, basis) ** 2
        return (used.at[count].set(direction), residual, free.at[row].set(False)), row

    start = jnp.zeros((k, k), basis.dtype), jnp.sum(basis**2, 0), jnp.ones(basis.shape[1], bool)
    uniforms = jax.random.uniform(key, (k, 2), basis.dtype)
    return jax.lax.scan(pick, start, (jnp.arange(k), uniforms))[1]


def _categorical(masses: jax.Array, uniforms: jax.Array) -> jax.Array:
    """An index in proportion to `masses`, from two uniforms: first a group, then a member.

    Two running sums of length √n are quicker than one of length n, to compile and to run.
    """
    side = math.isqrt(len(masses) - 1) + 1
    groups = jnp.pad(masses, (0, side**2 - len(masses))).reshape(side, side)

    def invert(masses: jax.Array, uniform: jax.Array) -> jax.Array:
        totals = jnp.where(jnp.tri(side, dtype=bool), masses, 0).sum(axis=1)
        totals = jnp.where(masses > 0, totals, -1)  # rounding must never select a mass of 0
        return jnp.argmax(totals >= uniform * totals.max()).astype(jnp.int32)

    group = invert(groups.sum(axis=1), uniforms[0])
    return group * side + invert(groups[group], uniforms[1])
