"""The exact k-DPP, as traceable functions (Kulesza and Taskar 2012, algorithms 7 and 8).

A draw picks k eigenvectors, then the rows of their projection DPP. Rows come by rejection: propose
a row by its squared length in the eigenvectors, and accept it with the share of that length which
the rows so far leave unexplained. That takes k·ln k proposals in all, however many rows there are.

The chance of an acceptance is (k − rows so far) / k, whichever those rows are. So a draw that runs
out of proposals can be dropped and made afresh without bias, and a draw is a pure function of a
fixed number of uniforms.

`k` may be traced. Arrays then have a static length `most`, and only their first k entries count.
"""

import math
from collections.abc import Callable
from functools import partial

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from domi_jax.core.errors import check_count
from domi_jax.sampling.kernels import dot
from domi_jax.sampling.options import check_shape

INDEFINITE = 1e-3  # a negative eigenvalue beyond this share of the largest is no rounding error
MOST_PROPOSALS = 64  # at once
PATIENCE = 25  # `sample_kdpp` runs out of proposals with a probability below e⁻²⁵
COMPARISONS_AT_ONCE = 2**16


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
    L = jax.lax.stop_gradient(L).astype(jnp.promote_types(L.dtype, "float32"))
    values, vectors = eigenpairs(L / L.diagonal().max())
    noise = values[0] * jnp.finfo(L.dtype).eps * (2 + len(L) ** 0.5)
    possible = (values[k - 1] > noise) & (values[-1] > -INDEFINITE * values[0])
    possible &= (L.diagonal().max() > 0) & jnp.isfinite(L).all()
    table = log_polynomials(values, k, k)
    uniforms = jax.random.uniform(key, (uniforms_needed(k, PATIENCE),), L.dtype)
    return draw(uniforms, table, vectors, jnp.where(possible, k, 0))


def eigenpairs(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Descending eigenvalues, and their eigenvectors as rows."""
    # The transpose is the same matrix in the column order that LAPACK wants, which saves a copy.
    values, vectors = jnp.linalg.eigh(matrix.T, symmetrize_input=False)
    return values[::-1], vectors.T[::-1]


def log_polynomials(values: jax.Array, k: ArrayLike, most: int) -> jax.Array:
    """`[most, n]`: entry [l, j] is log e_{l+1} of the first j + 1 of the descending `values`."""

    def extend(polynomials: jax.Array, log: jax.Array) -> tuple[jax.Array, jax.Array]:
        grown = jnp.logaddexp(polynomials, log + jnp.pad(polynomials[:-1], (1, 0)))
        return grown, grown

    logs = jnp.log(jnp.maximum(values, 0))
    # Dividing by the k-th eigenvalue keeps the logarithms small, and so precise.
    return jax.lax.scan(extend, jnp.full(most, -jnp.inf, logs.dtype), logs - logs[k - 1])[1].T


def uniforms_needed(most: int, patience: float) -> int:
    """How many make a draw fail with a probability below e^−patience."""
    tries = _tries(most)
    return most + 2 * tries * math.ceil(most * (math.log(most) + patience) / tries)


def draw(uniforms: jax.Array, table: jax.Array, vectors: jax.Array, k: ArrayLike) -> jax.Array:
    """One draw, from the `log_polynomials` and the eigenvectors of a kernel. See `pick_rows`."""
    most = len(table)
    basis = pick_basis(uniforms[:most], table, vectors, k)
    lengths = dot(jnp.ones(most, basis.dtype), basis**2)
    return pick_rows(uniforms[most:], lambda rows: basis.T[rows], lengths, k, most)


def pick_basis(
    uniforms: jax.Array, table: jax.Array, vectors: jax.Array, k: ArrayLike
) -> jax.Array:
    """`[most, n]`: k of the rows of `vectors`, and zeros."""
    picks = pick_eigenvectors(uniforms[:, None], table, k)[:, 0]
    return jnp.where((jnp.arange(len(table)) < k)[:, None], vectors[picks], 0)


def pick_eigenvectors(uniforms: jax.Array, table: jax.Array, k: ArrayLike) -> jax.Array:
    """`[most, lists]` indices: sets of k, in proportion to the product of their eigenvalues."""
    falls = jnp.log(1 - uniforms)

    def pick(step: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # A row of the table is the log-CDF of the last eigenvector of a set of that size.
        (picks, last), size = state, k - 1 - step
        index = _search(table[size], table[size, last] + falls[size])
        return picks.at[size].set(index), index - 1

    picks = jnp.zeros(uniforms.shape, jnp.int32)
    return jax.lax.fori_loop(0, k, pick, (picks, picks[0] + table.shape[1] - 1))[0]


def pick_rows(
    uniforms: jax.Array,
    vectors_of: Callable[[jax.Array], jax.Array],
    lengths: jax.Array,
    k: ArrayLike,
    most: int,
) -> jax.Array:
    """`int32[most]`: the projection DPP of k orthonormal vectors. All -1 if `uniforms` run out.

    `vectors_of(rows)` gives those rows' `[len(rows), most]` entries in the vectors, and `lengths`
    is the sum of their squares for every row.
    """
    chex.assert_rank([uniforms, lengths], 1)
    turns, totals = uniforms.reshape(-1, 2, _tries(most)), jnp.cumsum(lengths)
    State = tuple[jax.Array, jax.Array, jax.Array, jax.Array]

    def try_some(state: State) -> State:
        turn, count, drawn, used = state  # `used`: an orthonormal basis of the rows so far
        rows = _search(totals, turns[turn, 0] * totals[-1])
        vectors = vectors_of(rows)
        # One projection loses orthogonality in float32.
        for _ in range(1 if vectors.dtype == jnp.float64 else 2):
            vectors -= dot(dot(vectors, used.T), used)
        bars = jnp.where(lengths[rows] > 0, bar(turns[turn, 1]) * lengths[rows], jnp.inf)
        count, places, mixtures = _accept(rows, dot(vectors, vectors.T), bars, count, k)
        used = used.at[places].set(dot(mixtures, vectors), mode="drop")
        return turn + 1, count, drawn.at[places].set(rows, mode="drop"), used

    def unfinished(state: State) -> jax.Array:
        return (state[0] < len(turns)) & (state[1] < k)

    zero, nothing = jnp.int32(0), jnp.full(most, -1, jnp.int32)
    start = zero, zero, nothing, jnp.zeros((most, most), lengths.dtype)
    _, count, drawn, _ = jax.lax.while_loop(unfinished, try_some, start)
    return jnp.where(count == k, drawn, -1)


def bar(uniforms: jax.Array) -> jax.Array:
    """The unexplained share that a proposal needs. What a taken row has left is mere rounding."""
    return jnp.maximum(uniforms, float(jnp.finfo(uniforms.dtype).eps) ** 0.75)


def _tries(most: int) -> int:
    return min(2 * most, MOST_PROPOSALS)


def _accept(
    rows: jax.Array, gram: jax.Array, bars: jax.Array, count: jax.Array, k: ArrayLike
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Judge proposals in turn, by a Cholesky factorisation of their Gram matrix that skips some.

    Returns the new count of rows, each proposal's place in the draw (past its end, if rejected),
    and the mixtures of the proposals that give the accepted ones' orthonormal directions.
    """
    size = len(rows)
    order = jnp.arange(size, dtype=jnp.int32)
    State = tuple[jax.Array, jax.Array, jax.Array, jax.Array, jax.Array]

    def first_passing(spare: jax.Array) -> jax.Array:
        return jnp.where(spare > 0, order, size).min()

    def take(state: State) -> State:
        at, spare, count, places, tableau = state
        row = tableau[at] / jnp.sqrt(tableau[at, at])
        tableau -= jnp.outer(jnp.where(order > at, row[:size], 0), row)
        spare = jnp.where(rows == rows[at], 0, spare - row[:size] ** 2)
        return (
            first_passing(spare),
            spare,
            count + 1,
            jnp.where(order == at, count, places),
            tableau,
        )

    def any_passes(state: State) -> jax.Array:
        return (state[0] < size) & (state[2] < k)

    spare, rejected = gram.diagonal() - bars, jnp.full(size, jnp.iinfo(jnp.int32).max, jnp.int32)
    tableau = jnp.hstack([gram, jnp.eye(size, dtype=gram.dtype)])
    start = first_passing(spare), spare, count, rejected, tableau
    *_, count, places, tableau = jax.lax.while_loop(any_passes, take, start)
    return count, places, tableau[:, size:] / jnp.sqrt(tableau.diagonal())[:, None]


def _search(totals: jax.Array, targets: jax.Array) -> jax.Array:
    """The first of the ascending `totals` that reaches each target."""
    if len(targets) > 1 and len(totals) * len(targets) <= COMPARISONS_AT_ONCE:
        return jnp.sum(totals[None, :-1] < targets[:, None], 1, jnp.int32)
    return jnp.searchsorted(totals[:-1], targets).astype(jnp.int32)
