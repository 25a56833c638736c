"""Partial Cholesky factors of a kernel: for conditioning on rows, and for Nyström's S ≈ FᵀF.

F has a row for each *pivot*, and a column for each row of the kernel. S − FᵀF is the kernel given
that the pivots are chosen, and its diagonal is the *residual*.
"""

import itertools
import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from domi_jax.sampling import kdpp
from domi_jax.sampling.kernels import dot
from domi_jax.sampling.programs import Program, coarse_bucket, pad
from domi_jax.sampling.similarity import Similarity

EXPLAINED = 1e-10  # a row with less than this share of its diagonal left adds no direction
PIVOTS_AT_ONCE = 128
COLUMNS_AT_ONCE = 2048  # a block of the kernel that stays in the cache


def factor_shape(capacity: int, n: int) -> tuple[int, int]:
    """The padded shape of a factor of `capacity` rows: whole blocks, and few different shapes."""
    columns = coarse_bucket(n)
    return coarse_bucket(capacity, 16 if columns > COLUMNS_AT_ONCE else PIVOTS_AT_ONCE), columns


def _block_width(columns: int) -> int:
    return columns if columns <= COLUMNS_AT_ONCE else math.gcd(columns, COLUMNS_AT_ONCE)


def highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` highest scores, in no order. A score of 0 is never taken."""
    count = min(count, int(np.count_nonzero(scores)))
    return np.argpartition(-scores, count - 1)[:count]


class Factor(ABC):
    """A factor F of at most `capacity` rows. With `prior`, it factors what `prior` leaves over.

    Attributes:
        size: the number of its rows so far.
        height: the number of its rows with padding.
        residual: `[n]`. A subclass may let it lag behind the last rows, and so be too high.
    """

    def __init__(self, similarity: Similarity, capacity: int, prior: Self | None = None) -> None:
        self._similarity, self._capacity, self.size = similarity, capacity, 0
        self.height = factor_shape(capacity, len(similarity))[0]
        self.residual = (prior.current_residual() if prior else similarity.diagonal).copy()

    @classmethod
    def conditioned_on(cls, similarity: Similarity, given: np.ndarray) -> Self:
        """The factor whose pivots are the rows `given`."""
        factor = cls(similarity, len(given))
        # Rows that are least explained go first, and those explained in full add nothing.
        while factor.size < len(given) and (residual := factor.residual_of(given)).any():
            count = min(PIVOTS_AT_ONCE, int(np.count_nonzero(residual)))
            factor.extend(given[np.argsort(-residual, kind="stable")[:count]])
        return factor

    @classmethod
    def nystrom(
        cls,
        similarity: Similarity,
        given: np.ndarray,
        weights: np.ndarray,
        rank: int,
        rng: np.random.Generator,
    ) -> Self:
        """A factor of at most `rank` rows for the kernel conditioned on `given`: O(n·rank²).

        Pivots are drawn in proportion to their residual (randomly pivoted Cholesky). Uniform ones
        would miss the small, remote groups that a DPP cares most about.
        """
        prior = cls.conditioned_on(similarity, given) if len(given) else None
        factor = cls(similarity, rank, prior)
        while factor.size < rank and (odds := factor.residual * weights**2).any():
            # The largest values of odds / Exp(1) are a weighted draw without replacement.
            scores = odds / odds.max() / rng.standard_exponential(len(odds))
            if len(pivots := factor._best_pivots(scores, min(PIVOTS_AT_ONCE, rank - factor.size))):
                factor.extend(pivots)
        return factor

    @abstractmethod
    def extend(self, pivots: np.ndarray) -> None:
        """Append a row for each independent one of at most `PIVOTS_AT_ONCE` pivots."""

    @abstractmethod
    def apply_weights(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Turn F into F·diag(weights). Gives the dual kernel FFᵀ, and the trace that F misses."""

    @abstractmethod
    def draw(
        self, uniforms: np.ndarray, table: jax.Array, vectors: jax.Array, k: jax.Array
    ) -> jax.Array:
        """As `kdpp.draw`, for the eigenvectors `vectors`·F, which are never formed."""

    def current_residual(self) -> np.ndarray:
        """`residual`, brought up to date."""
        return self.residual

    def residual_of(self, rows: np.ndarray) -> np.ndarray:
        """The current residual of a few rows."""
        return self.residual[rows]

    def _best_pivots(self, scores: np.ndarray, count: int) -> np.ndarray:
        """The `count` rows with the highest `scores`, which are in proportion to `residual`."""
        return highest(scores, count)

    def _whitening(self, among_pivots: ArrayLike, pivots: np.ndarray) -> tuple[jax.Array, int]:
        """For the padded residual kernel of `pivots`: its inverse Cholesky factor, and its rank."""
        floor = EXPLAINED * self._similarity.diagonal[pivots].max() / 2
        whitening, rank = _inverse_cholesky(among_pivots, len(pivots), floor)
        return whitening, int(rank)

    def _clear_explained(self, pivots: np.ndarray) -> None:
        """Set to 0 the residuals that are mere rounding."""
        self.residual[pivots] = 0
        self.residual[self.residual < EXPLAINED * self._similarity.diagonal] = 0


class StoredFactor(Factor):
    """A factor that is held in memory: `rows` is F on the device, padded with zeros."""

    def __init__(self, similarity: Similarity, capacity: int, prior: Self | None = None) -> None:
        super().__init__(similarity, capacity, prior)
        self._prior = prior
        self.rows: jax.Array = _zeros(factor_shape(capacity, len(similarity)))

    def to_numpy(self) -> np.ndarray:
        """F without its padding: `[size, n]`."""
        return np.asarray(self.rows)[: self.size, : len(self.residual)]

    def extend(self, pivots: np.ndarray) -> None:
        similarity, residual = self._similarity, self.residual
        height, width = min(self.height, PIVOTS_AT_ONCE), _block_width(self.rows.shape[1])
        factors = [factor for factor in (self._prior, self) if factor and factor.size]
        pivot_columns = [_columns(factor.rows, pad(pivots, height)) for factor in factors]
        among_pivots: ArrayLike = pad(similarity.block(pivots, pivots), height, height)
        for columns in pivot_columns:
            transposed = np.asarray(columns).T
            among_pivots = _subtract_product(among_pivots, columns, transposed, len(transposed), 0)
        whitening, added = self._whitening(among_pivots, pivots)
        for start in range(0, len(residual) if added else 0, width):
            part = slice(start, start + width)
            block = similarity.tile(pivots, part, height, width)
            for factor, columns in zip(factors, pivot_columns, strict=True):
                block = _subtract_product(block, columns, factor.rows, factor.size, start)
            self.rows, explained = _append(self.rows, whitening, block, self.size, start)
            residual[part] -= np.asarray(explained)[: len(residual) - start]
        self.size += added
        self._clear_explained(pivots)

    def apply_weights(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        self.rows = _scale(self.rows, pad(weights, self.rows.shape[1]))
        lower = np.tril(np.asarray(_lower_dual(self.rows))[: self.size, : self.size])
        return lower + np.tril(lower, -1).T, float(self.residual @ weights**2)

    def draw(
        self, uniforms: np.ndarray, table: jax.Array, vectors: jax.Array, k: jax.Array
    ) -> jax.Array:
        return _draw(self.rows, uniforms, table, vectors, k)


_zeros = Program(lambda shape: jnp.zeros(shape), static_argnums=0)
_columns = Program(lambda rows, pivots: jax.lax.map(lambda pivot: rows[:, pivot], pivots))
_scale = Program(lambda rows, weights: rows * weights, donate_argnums=0)


@Program
def _subtract_product(
    block: jax.Array, left: jax.Array, rows: jax.Array, size: int, first_column: int
) -> jax.Array:
    """`block` − left·rows, over the first `size` rows and the columns from `first_column`."""
    step = min(len(rows), PIVOTS_AT_ONCE)

    def subtract(number: jax.Array, block: jax.Array) -> jax.Array:
        part = jax.lax.dynamic_slice(rows, (number * step, first_column), (step, block.shape[1]))
        return block - dot(jax.lax.dynamic_slice_in_dim(left, number * step, step, 1), part)

    return jax.lax.fori_loop(0, (size + step - 1) // step, subtract, block)


@Program
def _inverse_cholesky(matrix: jax.Array, used: int, floor: float) -> tuple[jax.Array, jax.Array]:
    """The inverse of a pivoted Cholesky factor that stops at `floor`, and its number of rows.

    Only the first `used` rows of `matrix` count. Eliminating in [matrix | I] gives the inverse.
    """
    LoopState = tuple[jax.Array, jax.Array, jax.Array, jax.Array]
    size = len(matrix)

    def eliminate(state: LoopState) -> LoopState:
        tableau, diagonal, inverse, count = state
        pivot = jnp.argmax(diagonal)
        row = tableau[pivot] / jnp.sqrt(diagonal[pivot])
        diagonal = (diagonal - row[:size] ** 2).at[pivot].set(0)
        tableau -= jnp.outer(row[:size], row)
        return tableau, diagonal, inverse.at[count].set(row[size:]), count + 1

    diagonal = jnp.where(jnp.arange(size) < used, matrix.diagonal(), 0)
    start = jnp.hstack([matrix, jnp.eye(size)]), diagonal, jnp.zeros_like(matrix), jnp.int32(0)
    return jax.lax.while_loop(lambda state: state[1].max() > floor, eliminate, start)[2:]


@partial(Program, donate_argnums=0)
def _append(
    rows: jax.Array, whitening: jax.Array, block: jax.Array, size: int, first_column: int
) -> tuple[jax.Array, jax.Array]:
    """Write whitening·block after the first `size` rows. Also gives its columns' squared norms."""
    # Near the end the window starts among the written rows, and adds zeros to them.
    first_row = jnp.minimum(size, len(rows) - len(block))
    new = dot(jnp.roll(whitening, size - first_row, axis=0), block)
    corner = first_row, first_column
    window = jax.lax.dynamic_slice(rows, corner, new.shape) + new
    return jax.lax.dynamic_update_slice(rows, window, corner), dot(jnp.ones(len(new)), new**2)


def add_lower(dual: jax.Array, part: jax.Array) -> jax.Array:
    """Adds the lower triangle of part·partᵀ, in strips that skip most of the upper one."""
    size = len(part)
    edges = range(0, size + 1, size // 4 if size > PIVOTS_AT_ONCE else size)
    for low, high in itertools.pairwise(edges):
        dual = dual.at[low:high, :high].add(dot(part[low:high], part[:high].T))
    return dual


@Program
def _lower_dual(rows: jax.Array) -> jax.Array:
    """The lower triangle of FFᵀ."""
    size, width = len(rows), _block_width(rows.shape[1])

    def add(number: jax.Array, dual: jax.Array) -> jax.Array:
        return add_lower(dual, jax.lax.dynamic_slice_in_dim(rows, number * width, width, axis=1))

    return jax.lax.fori_loop(0, rows.shape[1] // width, add, jnp.zeros((size, size)))


@Program
def _draw(
    factor: jax.Array, uniforms: jax.Array, table: jax.Array, vectors: jax.Array, k: jax.Array
) -> jax.Array:
    max_k = len(table)
    rotation = kdpp.pick_basis(uniforms[:max_k], table, vectors, k)
    width = _block_width(factor.shape[1])

    def lengths_from(start: jax.Array) -> jax.Array:
        basis = dot(rotation, jax.lax.dynamic_slice_in_dim(factor, start, width, axis=1))
        return dot(jnp.ones(len(basis)), basis**2)

    def vectors_of(rows: jax.Array) -> jax.Array:
        return dot(jax.lax.map(lambda row: factor[:, row], rows), rotation.T)

    lengths = jax.lax.map(lengths_from, jnp.arange(0, factor.shape[1], width)).ravel()
    return kdpp.pick_rows(uniforms[max_k:], vectors_of, lengths, k, max_k)
