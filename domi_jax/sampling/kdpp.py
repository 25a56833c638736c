"""The exact k-DPP, as traceable functions (Kulesza and Taskar 2012, algorithms 7 and 8).

A draw picks k eigenvectors, then the rows of their projection DPP. Rows come by rejection: propose
a row by its squared length in the eigenvectors, and accept it with the share of that length which
the rows so far leave unexplained. That takes k·ln k proposals in all, however many rows there are.

The chance of an acceptance is (k − rows so far) / k, whichever those rows are. So a draw that runs
out of proposals can be dropped and made afresh without bias, and a draw is a pure function of a
fixed number of uniforms.

`k` may be traced. Arrays then have a static length `max_k`, of which the first k entries count.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from domi_jax.core.errors import check_count
from domi_jax.sampling.arguments import check_shape
from domi_jax.sampling.kernels import dot

INDEFINITE = 1e-3  # a negative eigenvalue beyond this share of the largest is no rounding error
MOST_PROPOSALS = 64  # at once
PATIENCE = 25  # `sample_kdpp` runs out of proposals with a probability below e⁻²⁵
COMPARISONS_AT_ONCE = 2**16

_Array = TypeVar("_Array", jax.Array, np.ndarray)


class Proposals(NamedTuple):
    """Rows, their entries in the eigenvectors, their squared lengths, and uniforms to accept by."""

    rows: jax.Array
    vectors: jax.Array
    lengths: jax.Array
    uniforms: jax.Array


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


def log_polynomials(values: jax.Array, k: ArrayLike, max_k: int) -> jax.Array:
    """`[max_k, n]`: a draw's `table`, of the elementary symmetric polynomials e.

    Entry [l, j] is log e_{l+1} of the first j + 1 of the descending `values`.
    """

    def extend(polynomials: jax.Array, log: jax.Array) -> tuple[jax.Array, jax.Array]:
        extended = jnp.logaddexp(polynomials, log + jnp.pad(polynomials[:-1], (1, 0)))
        return extended, extended

    logs = jnp.log(jnp.maximum(values, 0))
    # Dividing by the k-th eigenvalue keeps the logarithms small, and so precise.
    return jax.lax.scan(extend, jnp.full(max_k, -jnp.inf, logs.dtype), logs - logs[k - 1])[1].T


def uniforms_needed(max_k: int, patience: float) -> int:
    """How many uniforms a draw needs, to fail with a probability below e^−patience."""
    per_turn = _proposals_per_turn(max_k)
    return max_k + 2 * per_turn * math.ceil(max_k * (math.log(max_k) + patience) / per_turn)


def draw(uniforms: jax.Array, table: jax.Array, vectors: jax.Array, k: ArrayLike) -> jax.Array:
    """One draw, from the `log_polynomials` and the eigenvectors of a kernel. See `pick_rows`."""
    max_k = len(table)
    basis = pick_basis(uniforms[:max_k], table, vectors, k)
    lengths = dot(jnp.ones(max_k, basis.dtype), basis**2)
    return pick_rows(uniforms[max_k:], lambda rows: basis.T[rows], lengths, k, max_k)


def pick_basis(
    uniforms: jax.Array, table: jax.Array, vectors: jax.Array, k: ArrayLike
) -> jax.Array:
    """`[max_k, n]`: k of the rows of `vectors`, and zeros."""
    picks = pick_eigenvectors(uniforms[:, None], table, k)[:, 0]
    return jnp.where((jnp.arange(len(table)) < k)[:, None], vectors[picks], 0)


def pick_eigenvectors(uniforms: jax.Array, table: jax.Array, k: ArrayLike) -> jax.Array:
    """`[max_k, lists]` indices: sets of k, in proportion to the product of their eigenvalues."""
    log_uniforms = jnp.log(1 - uniforms)

    def pick(step: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # A row of the table is the log-CDF of the last eigenvector of a set of that size.
        (picks, last), size = state, k - 1 - step
        index = _inverse_cdf(table[size], table[size, last] + log_uniforms[size])
        return picks.at[size].set(index), index - 1

    picks = jnp.zeros(uniforms.shape, jnp.int32)
    return jax.lax.fori_loop(0, k, pick, (picks, picks[0] + table.shape[1] - 1))[0]


def pick_rows(
    uniforms: jax.Array,
    vectors_of: Callable[[jax.Array], jax.Array],
    lengths: jax.Array,
    k: ArrayLike,
    max_k: int,
) -> jax.Array:
    """`int32[max_k]`: the projection DPP of k orthonormal vectors. All -1 if `uniforms` run out.

    `vectors_of(rows)` gives those rows' `[len(rows), max_k]` entries in the vectors, and `lengths`
    is the sum of their squares for every row.
    """
    chex.assert_rank([uniforms, lengths], 1)
    turns, cumulative = in_turns(uniforms, max_k), jnp.cumsum(lengths)

    def proposals_of(turn: jax.Array) -> Proposals:
        rows = _inverse_cdf(cumulative, turns[turn, 0] * cumulative[-1])
        return Proposals(rows, vectors_of(rows), lengths[rows], turns[turn, 1])

    return accept_rows(proposals_of, len(turns), k, max_k, lengths.dtype)


def in_turns(uniforms: _Array, max_k: int) -> _Array:
    """`[turns, 2, proposals]`: a proposal takes one uniform to be made, and one to be accepted."""
    return uniforms.reshape(-1, 2, _proposals_per_turn(max_k))


def accept_rows(
    proposals_of: Callable[[jax.Array], Proposals],
    turns: int,
    k: ArrayLike,
    max_k: int,
    dtype: DTypeLike,
) -> jax.Array:
    """The loop of `pick_rows`, for any way to make the proposals of a turn."""
    LoopState = tuple[jax.Array, jax.Array, jax.Array, jax.Array]

    def one_turn(state: LoopState) -> LoopState:
        turn, count, drawn, basis = state  # the basis is orthonormal, and spans the rows so far
        rows, vectors, lengths, uniforms = proposals_of(turn)
        # One projection loses orthogonality in float32.
        for _ in range(1 if vectors.dtype == jnp.float64 else 2):
            vectors -= dot(dot(vectors, basis.T), basis)
        thresholds = jnp.where(lengths > 0, acceptance_threshold(uniforms) * lengths, jnp.inf)
        count, places, mixtures = _accept(rows, dot(vectors, vectors.T), thresholds, count, k)
        basis = basis.at[places].set(dot(mixtures, vectors), mode="drop")
        return turn + 1, count, drawn.at[places].set(rows, mode="drop"), basis

    def unfinished(state: LoopState) -> jax.Array:
        turn, count, _, _ = state
        return (turn < turns) & (count < k)

    zero, no_rows = jnp.int32(0), jnp.full(max_k, -1, jnp.int32)
    start = zero, zero, no_rows, jnp.zeros((max_k, max_k), dtype)
    _, count, drawn, _ = jax.lax.while_loop(unfinished, one_turn, start)
    return jnp.where(count == k, drawn, -1)


def acceptance_threshold(uniforms: jax.Array) -> jax.Array:
    """The unexplained share that a proposal needs. It exceeds what rounding leaves a taken row."""
    return jnp.maximum(uniforms, float(jnp.finfo(uniforms.dtype).eps) ** 0.75)


def _proposals_per_turn(max_k: int) -> int:
    return min(2 * max_k, MOST_PROPOSALS)


def _accept(
    rows: jax.Array, gram: jax.Array, thresholds: jax.Array, count: jax.Array, k: ArrayLike
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Accept or reject proposals in order, by a Cholesky factorisation that skips the rejected.

    Returns the new count of rows, each proposal's place in the draw (past its end, if rejected),
    and the mixtures of the proposals that give the accepted ones' orthonormal directions.
    """
    size = len(rows)
    order = jnp.arange(size, dtype=jnp.int32)
    LoopState = tuple[jax.Array, jax.Array, jax.Array, jax.Array, jax.Array]

    def first_passing(margins: jax.Array) -> jax.Array:
        return jnp.where(margins > 0, order, size).min()

    def accept_next(state: LoopState) -> LoopState:
        proposal, margins, count, places, tableau = state
        row = tableau[proposal] / jnp.sqrt(tableau[proposal, proposal])
        tableau -= jnp.outer(jnp.where(order > proposal, row[:size], 0), row)
        margins = jnp.where(rows == rows[proposal], 0, margins - row[:size] ** 2)
        places = jnp.where(order == proposal, count, places)
        return first_passing(margins), margins, count + 1, places, tableau

    def any_passes(state: LoopState) -> jax.Array:
        proposal, _, count, _, _ = state
        return (proposal < size) & (count < k)

    # A proposal passes while its unexplained length exceeds its threshold by a margin above 0.
    margins = gram.diagonal() - thresholds
    rejected = jnp.full(size, jnp.iinfo(jnp.int32).max, jnp.int32)
    tableau = jnp.hstack([gram, jnp.eye(size, dtype=gram.dtype)])
    start = first_passing(margins), margins, count, rejected, tableau
    *_, count, places, tableau = jax.lax.while_loop(any_passes, accept_next, start)
    return count, places, tableau[:, size:] / jnp.sqrt(tableau.diagonal())[:, None]


def _inverse_cdf(cumulative: jax.Array, targets: jax.Array) -> jax.Array:
    """The first of the ascending `cumulative` that reaches each target."""
    if len(targets) > 1 and len(cumulative) * len(targets) <= COMPARISONS_AT_ONCE:
        return jnp.sum(cumulative[None, :-1] < targets[:, None], 1, jnp.int32)
    return jnp.searchsorted(cumulative[:-1], targets).astype(jnp.int32)
