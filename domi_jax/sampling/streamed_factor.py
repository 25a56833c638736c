"""A factor too large to hold. As F = W·S[pivots], only the small matrix W is kept.

Columns of F are computed again from the features whenever they are needed.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.threads import parallel_map
from domi_jax.sampling import kdpp
from domi_jax.sampling.arguments import subsample
from domi_jax.sampling.factor import EXPLAINED, PIVOTS_AT_ONCE, Factor, add_lower, highest
from domi_jax.sampling.kernels import cross_kernel, dot
from domi_jax.sampling.programs import Program, coarse_bucket, pad, to_device
from domi_jax.sampling.similarity import Similarity

LARGEST_STORED = 2**27  # numbers in a factor, which is 1 GiB
COLUMNS_AT_ONCE = 512  # with every pivot, a block that stays in a core's cache
COLUMNS_IN_A_PART = 16 * COLUMNS_AT_ONCE  # one call of a program keeps only one core busy
LARGEST_CONDITION_NUMBER = 1e3
ROWS_AT_ONCE = 2048  # of those whose residual is computed apart
LARGEST_SHARE_APART = 1 / 16  # for more of the rows, a pass over all of them is quicker


def should_stream(similarity: Similarity, rank: int, given: int) -> bool:
    """Whether a factor is too large to store, and its kernel cheap enough to compute again."""
    n, d = similarity.features.shape
    cheap = similarity.name not in ("precomputed", "manhattan") and 4 * d <= rank
    return cheap and given <= rank and rank * n > LARGEST_STORED


class _KernelProduct(NamedTuple):
    """The arrays from which a program computes mixing·kernel(pivots, points)."""

    mixing: jax.Array
    pivots: jax.Array
    bandwidth: float


class StreamedFactor(Factor):
    """It takes O(rank²) memory, a pass over the features for the dual kernel, and one a draw.

    Finding the pivots mostly takes no pass, as `residual` lags until it is of no use as a bound.
    """

    def __init__(self, similarity: Similarity, capacity: int, prior: Self | None = None) -> None:
        super().__init__(similarity, capacity, prior)
        self._rows_in_residual = 0  # how many of its rows have been subtracted from `residual`
        self._sample = subsample(len(similarity), PIVOTS_AT_ONCE)
        # The pivots and W begin with those of `prior`.
        self._pivots: np.ndarray = prior._pivots if prior else np.empty(0, int)
        self._mixing: np.ndarray = prior._mixing if prior else np.empty((0, 0))

    def extend(self, pivots: np.ndarray) -> None:
        similarity, count = self._similarity, len(pivots)
        pivot_columns = self._mixing @ similarity.block(self._pivots, pivots)
        among_pivots = similarity.block(pivots, pivots) - pivot_columns.T @ pivot_columns
        padded = pad(among_pivots, PIVOTS_AT_ONCE, PIVOTS_AT_ONCE)
        padded_whitening, added = self._whitening(padded, pivots)
        if added:
            whitening = np.asarray(padded_whitening)[:added, :count]
            new_rows = np.hstack([-whitening @ pivot_columns.T @ self._mixing, whitening])
            self._mixing = np.vstack([np.pad(self._mixing, ((0, 0), (0, count))), new_rows])
            self._pivots, self.size = np.concatenate([self._pivots, pivots]), self.size + added
            if self.size == self._capacity or self.residual_of(self._sample).any():
                return
        self.current_residual()  # to tell whether any row is left for a pivot
        self._clear_explained(pivots)

    def current_residual(self) -> np.ndarray:
        if new_rows := self.size - self._rows_in_residual:
            mixing = pad(self._mixing[-new_rows:], coarse_bucket(new_rows, PIVOTS_AT_ONCE))
            self.residual -= self._column_squares(mixing, np.ones(len(self.residual)))
            self._rows_in_residual = self.size
            self._clear_explained(self._pivots)
        return self.residual

    def residual_of(self, rows: np.ndarray) -> np.ndarray:
        residual = self.residual[rows]
        if new_rows := self.size - self._rows_in_residual:
            for start in range(0, len(rows), ROWS_AT_ONCE):
                part = slice(start, start + ROWS_AT_ONCE)
                block = self._similarity.block(self._pivots, rows[part])
                residual[part] -= np.sum((self._mixing[-new_rows:] @ block) ** 2, axis=0)
        is_rounding = residual < EXPLAINED * self._similarity.diagonal[rows]
        return np.where(is_rounding | np.isin(rows, self._pivots), 0, residual)

    def _best_pivots(self, scores: np.ndarray, count: int) -> np.ndarray:
        """A residual only falls, so a row whose lagging score is too low need not be looked at."""
        leaders = 4 * count
        while leaders <= LARGEST_SHARE_APART * len(scores):
            rows = highest(scores, leaders)
            current = scores[rows] * (self.residual_of(rows) / self.residual[rows])
            if np.count_nonzero(current >= scores[rows].min()) >= count:
                return rows[highest(current, count)]
            leaders *= 4
        lagging = np.where(self.residual, self.residual, 1)
        return highest(scores * (self.current_residual() / lagging), count)

    def apply_weights(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        self._weights = weights
        # W·(SSᵀ)·Wᵀ takes half the time of (WS)·(WS)ᵀ, but squares W's condition number.
        mix_last = self.size and np.linalg.cond(self._mixing) < LARGEST_CONDITION_NUMBER
        program = partial(_lower_dual, mix_first=not mix_last)
        mixing = self._mixing_without_prior()
        lower = np.tril(reduce(np.add, self._over_all_columns(program, mixing, weights)))
        dual, count = lower + np.tril(lower, -1).T, len(self._pivots)
        if mix_last:
            dual = mixing @ dual[:count, :count] @ mixing.T
        dual = dual[: self.size, : self.size]
        # `residual` may still hold what the last rows explain.
        missed = float(self.residual @ weights**2) - dual.diagonal()[self._rows_in_residual :].sum()
        return dual, missed if missed > EXPLAINED * dual.trace() else 0.0

    def draw(
        self, uniforms: np.ndarray, table: jax.Array, vectors: jax.Array, k: jax.Array
    ) -> jax.Array:
        max_k = len(table)
        rotation = np.asarray(_pick_basis(uniforms[:max_k], table, vectors, k))
        mixing = rotation @ self._mixing_without_prior()
        lengths = self._column_squares(mixing, self._weights)
        # Proposals do not depend on each other, so only their own points go to the device.
        turns, cumulative = kdpp.in_turns(uniforms[max_k:], max_k), np.cumsum(lengths)
        rows = np.searchsorted(cumulative[:-1], turns[:, 0] * cumulative[-1]).astype(np.int32)
        points = self._similarity.points(rows.ravel()).reshape(*rows.shape, -1)
        proposed = rows, points, self._weights[rows], lengths[rows], turns[:, 1]
        return _accept_rows(proposed, k, self._product(mixing), kernel=self._similarity.name)

    def _mixing_without_prior(self) -> np.ndarray:
        return pad(self._mixing[len(self._mixing) - self.size :], self.height)

    def _column_squares(self, mixing: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The squared norm of each column of mixing·S[pivots]·diag(weights)."""
        parts = self._over_all_columns(_column_squares, mixing, weights)
        return np.concatenate(list(parts))[: len(weights)]

    def _over_all_columns(
        self, program: Callable[..., jax.Array], mixing: np.ndarray, weights: np.ndarray
    ) -> Iterator[np.ndarray]:
        """The program's result for each part of the columns, which it gets in blocks."""
        similarity, product = self._similarity, self._product(mixing)

        def run_part(start: int) -> np.ndarray:
            part = slice(start, start + COLUMNS_IN_A_PART)
            q = pad(weights[part], COLUMNS_IN_A_PART).reshape(-1, COLUMNS_AT_ONCE)
            points = similarity.points(part, COLUMNS_IN_A_PART).reshape(*q.shape, -1)
            return np.asarray(program((points, q), product, kernel=similarity.name))

        return parallel_map(run_part, range(0, len(weights), COLUMNS_IN_A_PART))

    def _product(self, mixing: np.ndarray) -> _KernelProduct:
        length = -(-len(self._pivots) // PIVOTS_AT_ONCE) * PIVOTS_AT_ONCE
        pivots = self._similarity.points(self._pivots, length)
        mixing = pad(mixing, len(mixing), length)
        bandwidth = self._similarity.scaled_bandwidth
        return _KernelProduct(to_device(mixing), to_device(pivots), bandwidth)


_Block = tuple[jax.Array, jax.Array]
"""The points of some columns, and their weights."""

_pick_basis = Program(kdpp.pick_basis)


@partial(Program, static_argnames="kernel")
def _column_squares(blocks: _Block, product: _KernelProduct, *, kernel: str) -> jax.Array:
    def of_block(block: _Block) -> jax.Array:
        points, q = block
        columns = cross_kernel(kernel, product.pivots, points, product.bandwidth)
        return dot(jnp.ones(len(product.mixing)), dot(product.mixing, columns) ** 2) * q**2

    return jax.lax.map(of_block, blocks).ravel()


@partial(Program, static_argnames=("kernel", "mix_first"))
def _lower_dual(
    blocks: _Block, product: _KernelProduct, *, kernel: str, mix_first: bool
) -> jax.Array:
    """Those blocks' part of the lower triangle of (WS)·(WS)ᵀ if `mix_first`, and else of SSᵀ."""

    def add(dual: jax.Array, block: _Block) -> tuple[jax.Array, None]:
        points, q = block
        columns = cross_kernel(kernel, product.pivots, points, product.bandwidth) * q
        return add_lower(dual, dot(product.mixing, columns) if mix_first else columns), None

    size = len(product.mixing if mix_first else product.pivots)
    return jax.lax.scan(add, jnp.zeros((size, size)), blocks)[0]


@partial(Program, static_argnames="kernel")
def _accept_rows(
    proposed: tuple[jax.Array, ...], k: jax.Array, product: _KernelProduct, *, kernel: str
) -> jax.Array:
    """`proposed` holds, for each turn: rows, their points, weights and lengths, and uniforms."""

    def proposals_of(turn: jax.Array) -> kdpp.Proposals:
        rows, points, q, lengths, uniforms = (part[turn] for part in proposed)
        columns = cross_kernel(kernel, points, product.pivots, product.bandwidth)
        return kdpp.Proposals(rows, dot(columns, product.mixing.T) * q[:, None], lengths, uniforms)

    return kdpp.accept_rows(proposals_of, len(proposed[0]), k, len(product.mixing), jnp.float64)
