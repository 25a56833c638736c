"""A factor too large to hold. As F = W·S[pivots], only the small matrix W is kept.

Columns of F are computed again from the features whenever they are needed.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.threads import parallel_map
from domi_jax.sampling import kdpp
from domi_jax.sampling.factor import EXPLAINED, PIVOTS_AT_ONCE, Factor, add_lower
from domi_jax.sampling.kernels import cross_kernel, dot
from domi_jax.sampling.programs import Program, pad, to_device
from domi_jax.sampling.similarity import Similarity

LARGEST_STORED = 2**27  # numbers in a factor, which is 1 GiB
COLUMNS_AT_ONCE = 512  # with every pivot, a block that stays in a core's cache
PARALLEL_PARTS = 16
LARGEST_CONDITION_NUMBER = 1e3


def should_stream(similarity: Similarity, rank: int, given: int) -> bool:
    """Whether a factor is too large to store, and its kernel cheap enough to compute again."""
    n, d = similarity.features.shape
    cheap = similarity.name not in ("precomputed", "manhattan") and 4 * d <= rank
    return cheap and given <= rank and rank * n > LARGEST_STORED


class _KernelProduct(NamedTuple):
    """The arrays from which a program computes mixing·kernel(pivots, points)."""

    mixing: jax.Array
    pivots: jax.Array
    points: jax.Array
    bandwidth: float


class StreamedFactor(Factor):
    """It takes O(rank²) memory, and a pass over the features for each block of pivots."""

    def __init__(self, similarity: Similarity, capacity: int, prior: Self | None = None) -> None:
        super().__init__(similarity, capacity, prior)
        self._rows_in_residual = 0  # how many of its rows have been subtracted from `residual`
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
            if self.size == self._capacity:
                return  # no more pivots will be drawn, so spare the pass that updates `residual`
        self.current_residual()
        self._clear_explained(pivots)

    def current_residual(self) -> np.ndarray:
        if new_rows := self.size - self._rows_in_residual:
            squares = self._column_squares(pad(self._mixing[-new_rows:], PIVOTS_AT_ONCE))
            self.residual -= squares[: len(self.residual)]
            self._rows_in_residual = self.size
            self._clear_explained(self._pivots)
        return self.residual

    def apply_weights(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        self._weights = to_device(pad(weights, len(self._similarity.device_points)))
        # W·(SSᵀ)·Wᵀ takes half the time of (WS)·(WS)ᵀ, but squares W's condition number.
        mix_last = self.size and np.linalg.cond(self._mixing) < LARGEST_CONDITION_NUMBER
        program = partial(_lower_dual, self._weights, mix_first=not mix_last)
        mixing = self._mixing_without_prior()
        lower = np.tril(np.sum(self._over_all_columns(program, mixing), axis=0))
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
        lengths = self._column_squares(mixing) * np.asarray(self._weights) ** 2
        product, kernel = self._product(mixing), self._similarity.name
        return _pick_rows(uniforms[max_k:], lengths, self._weights, k, product, kernel=kernel)

    def _mixing_without_prior(self) -> np.ndarray:
        return pad(self._mixing[len(self._mixing) - self.size :], self.height)

    def _column_squares(self, mixing: np.ndarray) -> np.ndarray:
        """The squared norm of each column of mixing·S[pivots], with padding."""
        return np.concatenate(self._over_all_columns(_column_squares, mixing))

    def _over_all_columns(
        self, program: Callable[..., jax.Array], mixing: np.ndarray
    ) -> list[np.ndarray]:
        """The program's result for each part of the columns. One call keeps only one core busy."""
        product, columns = self._product(mixing), len(self._similarity.device_points)
        per_part = -(-columns // PARALLEL_PARTS)
        blocks = per_part // np.gcd(per_part, COLUMNS_AT_ONCE)
        width = per_part // blocks

        def run_part(number: int) -> np.ndarray:
            starts = number * per_part + np.arange(blocks) * width
            return np.asarray(program(starts, product, kernel=self._similarity.name, width=width))

        first = run_part(0)  # alone, since it compiles the program
        return [first, *parallel_map(run_part, range(1, columns // per_part))]

    def _product(self, mixing: np.ndarray) -> _KernelProduct:
        points, blocks = self._similarity.device_points, -(-len(self._pivots) // PIVOTS_AT_ONCE)
        pivots = pad(np.asarray(points)[self._pivots], blocks * PIVOTS_AT_ONCE)
        mixing = pad(mixing, len(mixing), len(pivots))
        bandwidth = self._similarity.scaled_bandwidth
        return _KernelProduct(to_device(mixing), to_device(pivots), points, bandwidth)


_pick_basis = Program(kdpp.pick_basis)


@partial(Program, static_argnames=("kernel", "width"))
def _column_squares(
    starts: jax.Array, product: _KernelProduct, *, kernel: str, width: int
) -> jax.Array:
    """For the blocks of `width` columns that begin at `starts`."""

    def of_block(start: jax.Array) -> jax.Array:
        points = jax.lax.dynamic_slice_in_dim(product.points, start, width)
        block = cross_kernel(kernel, product.pivots, points, product.bandwidth)
        return dot(jnp.ones(len(product.mixing)), dot(product.mixing, block) ** 2)

    return jax.lax.map(of_block, starts).ravel()


@partial(Program, static_argnames=("kernel", "width", "mix_first"))
def _lower_dual(
    weights: jax.Array,
    starts: jax.Array,
    product: _KernelProduct,
    *,
    kernel: str,
    width: int,
    mix_first: bool,
) -> jax.Array:
    """Those blocks' part of the lower triangle of (WS)·(WS)ᵀ if `mix_first`, and else of SSᵀ."""

    def add(dual: jax.Array, start: jax.Array) -> tuple[jax.Array, None]:
        points = jax.lax.dynamic_slice_in_dim(product.points, start, width)
        q = jax.lax.dynamic_slice_in_dim(weights, start, width)
        block = cross_kernel(kernel, product.pivots, points, product.bandwidth) * q
        return add_lower(dual, dot(product.mixing, block) if mix_first else block), None

    size = len(product.mixing if mix_first else product.pivots)
    return jax.lax.scan(add, jnp.zeros((size, size)), starts)[0]


@partial(Program, static_argnames="kernel")
def _pick_rows(
    uniforms: jax.Array,
    lengths: jax.Array,
    weights: jax.Array,
    k: jax.Array,
    product: _KernelProduct,
    *,
    kernel: str,
) -> jax.Array:
    def vectors_of(rows: jax.Array) -> jax.Array:
        block = cross_kernel(kernel, product.points[rows], product.pivots, product.bandwidth)
        return dot(block, product.mixing.T) * weights[rows, None]

    return kdpp.pick_rows(uniforms, vectors_of, lengths, k, len(product.mixing))
