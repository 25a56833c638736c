"""Partial Cholesky factors of a kernel: for conditioning on rows, and for Nyström's S ≈ FᵀF."""

import itertools
import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.sampling import kdpp
from domi_jax.sampling.kernels import dot
from domi_jax.sampling.programs import Program, coarse_bucket, pad
from domi_jax.sampling.similarity import Similarity

EXPLAINED = 1e-10  # a row with less than this share of its diagonal left adds no direction
PIVOTS_AT_ONCE = 128
COLUMNS_AT_ONCE = 2048  # a block of the kernel that stays in the cache


def factor_shape(room: int, n: int) -> tuple[int, int]:
    """The padded shape of a factor of `room` rows: whole blocks, and few different ones."""
    columns = coarse_bucket(n)
    return coarse_bucket(room, 16 if columns > COLUMNS_AT_ONCE else PIVOTS_AT_ONCE), columns


def columns_at_once(columns: int) -> int:
    return columns if columns <= COLUMNS_AT_ONCE else math.gcd(columns, COLUMNS_AT_ONCE)


class Factor:
    """F, for which S − FᵀF is the kernel given that its pivots are chosen.

    With `after`, it is a factor of the kernel that `after` leaves over.

    Attributes:
        rows: F, padded, on the device. The first `size` rows are written; the others are 0.
        residual: `[n]`, the diagonal of the kernel that is left over.
    """

    def __init__(self, similarity: Similarity, room: int, after: "Factor | None" = None):
        self._similarity, self._after = similarity, after
        self.rows, self.size = _zeros(factor_shape(room, len(similarity))), 0
        self.residual: np.ndarray = (after.residual if after else similarity.diagonal).copy()

    def to_numpy(self) -> np.ndarray:
        """F without its padding: `[size, n]`."""
        return np.asarray(self.rows)[: self.size, : len(self.residual)]

    def extend(self, pivots: np.ndarray) -> None:
        """Append a row for each independent one of at most `PIVOTS_AT_ONCE` pivots."""
        similarity, residual = self._similarity, self.residual
        height, width = min(len(self.rows), PIVOTS_AT_ONCE), columns_at_once(self.rows.shape[1])
        factors = [factor for factor in (self._after, self) if factor and factor.size]
        known = [_columns(factor.rows, pad(pivots, height)) for factor in factors]
        corner = pad(similarity.block(pivots, pivots), height, height)
        for columns in known:
            corner = _less(corner, columns, np.asarray(columns).T, columns.shape[1], 0)
        whitening, count = whitening_of(similarity, corner, pivots)
        for at in range(0, len(residual) if count else 0, width):
            part = slice(at, at + width)
            block = similarity.tile(pivots, part, height, width)
            for factor, columns in zip(factors, known, strict=True):
                block = _less(block, columns, factor.rows, factor.size, at)
            self.rows, explained = _append(self.rows, whitening, block, self.size, at)
            residual[part] -= np.asarray(explained)[: len(residual) - at]
        self.size += count
        settle(residual, similarity, pivots)

    def weigh(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Turn F into F·diag(weights). Gives the dual kernel FFᵀ, and the trace left over."""
        self.rows = _scale(self.rows, pad(weights, self.rows.shape[1]))
        lower = np.tril(np.asarray(_lower_dual(self.rows))[: self.size, : self.size])
        return lower + np.tril(lower, -1).T, float(self.residual @ weights**2)

    @property
    def height(self) -> int:
        return len(self.rows)

    def draw(self, uniforms: Any, table: jax.Array, vectors: jax.Array, k: jax.Array) -> jax.Array:
        """As `kdpp.draw`, for the eigenvectors `vectors`·F, which are never formed."""
        return _draw(self.rows, uniforms, table, vectors, k)


def whitening_of(similarity: Similarity, corner: Any, pivots: np.ndarray) -> tuple[jax.Array, int]:
    floor = EXPLAINED * similarity.diagonal[pivots].max() / 2
    whitening, count = _whiten(corner, len(pivots), floor)
    return whitening, int(count)


def settle(residual: np.ndarray, similarity: Similarity, pivots: np.ndarray) -> None:
    residual[pivots] = 0
    residual[residual < EXPLAINED * similarity.diagonal] = 0


def condition(similarity: Similarity, given: np.ndarray, kind: Any = Factor) -> Any:
    """The factor whose pivots are the rows `given`."""
    factor = kind(similarity, len(given))
    # Rows that are least explained go first, and those explained in full add nothing.
    while factor.size < len(given) and len(left := given[factor.residual[given] > 0]):
        factor.extend(left[np.argsort(-factor.residual[left], kind="stable")[:PIVOTS_AT_ONCE]])
    return factor


def nystrom(
    similarity: Similarity,
    given: np.ndarray,
    weights: np.ndarray,
    rank: int,
    rng: np.random.Generator,
    kind: Any = Factor,
) -> Any:
    """A factor of at most `rank` rows for the kernel conditioned on `given`: O(n·rank²).

    Landmarks are drawn by what is still unexplained (randomly pivoted Cholesky). Uniform ones
    would miss the small, remote groups that a DPP cares most about.
    """
    factor = kind(similarity, rank, condition(similarity, given, kind) if len(given) else None)
    while factor.size < rank and (odds := factor.residual * weights**2).any():
        count = min(PIVOTS_AT_ONCE, rank - factor.size, int(np.count_nonzero(odds)))
        waits = rng.standard_exponential(len(odds))
        factor.extend(np.argpartition(-odds / odds.max() / waits, count - 1)[:count])
    return factor


_zeros = Program(lambda shape: jnp.zeros(shape), static_argnums=0)
_columns = Program(lambda rows, pivots: jax.lax.map(lambda at: rows[:, at], pivots))
_scale = Program(lambda rows, weights: rows * weights, donate_argnums=0)


@Program
def _less(block: jax.Array, known: jax.Array, rows: jax.Array, size: int, at: int) -> jax.Array:
    """`block` − known·rows, over the first `size` rows and the columns from `at`."""
    step = min(len(rows), PIVOTS_AT_ONCE)

    def subtract(number: jax.Array, block: jax.Array) -> jax.Array:
        part = jax.lax.dynamic_slice(rows, (number * step, at), (step, block.shape[1]))
        return block - dot(jax.lax.dynamic_slice_in_dim(known, number * step, step, 1), part)

    return jax.lax.fori_loop(0, (size + step - 1) // step, subtract, block)


@Program
def _whiten(corner: jax.Array, pivots: int, floor: float) -> tuple[jax.Array, jax.Array]:
    """The inverse of a pivoted Cholesky factor that stops at `floor`, and its number of rows."""
    State = tuple[jax.Array, jax.Array, jax.Array, jax.Array]
    size = len(corner)

    def eliminate(state: State) -> State:
        tableau, diagonal, inverse, count = state
        pivot = jnp.argmax(diagonal)
        row = tableau[pivot] / jnp.sqrt(diagonal[pivot])
        diagonal = (diagonal - row[:size] ** 2).at[pivot].set(0)
        tableau -= jnp.outer(row[:size], row)
        return tableau, diagonal, inverse.at[count].set(row[size:]), count + 1

    diagonal = jnp.where(jnp.arange(size) < pivots, corner.diagonal(), 0)
    start = jnp.hstack([corner, jnp.eye(size)]), diagonal, jnp.zeros_like(corner), jnp.int32(0)
    return jax.lax.while_loop(lambda state: state[1].max() > floor, eliminate, start)[2:]


@partial(Program, donate_argnums=0)
def _append(
    rows: jax.Array, whitening: jax.Array, block: jax.Array, size: int, at: int
) -> tuple[jax.Array, jax.Array]:
    """Write whitening·block after the first `size` rows. Also gives its columns' squares."""
    # Near the end the window starts among the written rows, and adds zeros to them.
    start = jnp.minimum(size, len(rows) - len(block))
    new = dot(jnp.roll(whitening, size - start, axis=0), block)
    window = jax.lax.dynamic_slice(rows, (start, at), new.shape) + new
    return jax.lax.dynamic_update_slice(rows, window, (start, at)), dot(jnp.ones(len(new)), new**2)


def add_lower(dual: jax.Array, part: jax.Array) -> jax.Array:
    """Adds the lower triangle of part·partᵀ, in strips that skip most of the upper one."""
    size = len(part)
    edges = range(0, size + 1, size // 4 if size > PIVOTS_AT_ONCE else size)
    for low, high in itertools.pairwise(edges):
        dual = dual.at[low:high, :high].add(dot(part[low:high], part[:high].T))
    return dual


@Program
def _lower_dual(rows: jax.Array) -> jax.Array:
    size, width = len(rows), columns_at_once(rows.shape[1])

    def add(number: jax.Array, dual: jax.Array) -> jax.Array:
        return add_lower(dual, jax.lax.dynamic_slice_in_dim(rows, number * width, width, axis=1))

    return jax.lax.fori_loop(0, rows.shape[1] // width, add, jnp.zeros((size, size)))


@Program
def _draw(
    factor: jax.Array, uniforms: jax.Array, table: jax.Array, vectors: jax.Array, k: jax.Array
) -> jax.Array:
    most = len(table)
    rotation = kdpp.pick_basis(uniforms[:most], table, vectors, k)
    width = columns_at_once(factor.shape[1])

    def lengths_from(at: jax.Array) -> jax.Array:
        basis = dot(rotation, jax.lax.dynamic_slice_in_dim(factor, at, width, axis=1))
        return dot(jnp.ones(len(basis)), basis**2)

    def vectors_of(rows: jax.Array) -> jax.Array:
        return dot(jax.lax.map(lambda row: factor[:, row], rows), rotation.T)

    lengths = jax.lax.map(lengths_from, jnp.arange(0, factor.shape[1], width)).ravel()
    return kdpp.pick_rows(uniforms[most:], vectors_of, lengths, k, most)
