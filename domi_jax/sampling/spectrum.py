"""A kernel's eigendecomposition, made once, and the jitted programs that draw from it."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.jax_extras import call_with_cpu_hints
from domi_jax.sampling import kdpp, kdpp_small
from domi_jax.sampling.factor import Factor
from domi_jax.sampling.programs import (
    DOUBLING_UP_TO,
    Program,
    bucket,
    coarse_bucket,
    pad,
    to_device,
)

SMALL_K = 16  # up to here even a single draw is quicker in the layout of `kdpp_small.py`
PATIENCE = 5  # fewer than one draw in e⁵ runs out of proposals, and is made again
MOST_FAILURES = 20  # in a row, which only a broken decomposition gives
BULK_K = 24  # above this, matrix products on one draw beat elementwise work on many
BULK_LISTS = 256  # fewer lists do not repay compiling a program for their k
LISTS_AT_ONCE, MOST_BLOCKS = 1024, 32


def decompose(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Descending eigenvalues, none below 0, and their eigenvectors as rows."""
    n = len(matrix)
    values, vectors = map(np.asarray, _eigenpairs(_padded_for_solver(matrix, sign=-1)))
    return np.maximum(values[:n], 0), vectors[:n, :n]


def decompose_root(root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for rootᵀ·root, by an SVD. It resolves twice as many orders of magnitude."""
    n = len(root)
    _, singular_values, vectors = map(np.asarray, _svd(_padded_for_solver(root, sign=1)))
    return np.maximum(singular_values[-n:] ** 2, np.finfo(np.float64).tiny), vectors[-n:, :n]


def _padded_for_solver(matrix: np.ndarray, sign: int) -> np.ndarray:
    """Pad with a diagonal beyond the matrix's spectrum: zeros would mix with its null space."""
    n = len(matrix)
    # The solver compiles quickly, so it may see many sizes. LAPACK is slow on a multiple of a
    # large power of two, so a large size is an odd multiple of 16.
    size = bucket(n, 64) if n <= DOUBLING_UP_TO else (n + 15) // 32 * 32 + 16
    padded, extra = pad(matrix, size, size), np.arange(n, size)
    padded[extra, extra] = sign * (2 * np.sqrt(np.einsum("ij,ij", matrix, matrix)) or 1)
    return padded


class Spectrum:
    """The k-DPP of a kernel with descending eigenvalues `values`, of which k are above 0.

    The eigenvectors are the rows of `vectors`, or of `vectors @ factor` for a factored kernel,
    whose product is never formed.
    """

    def __init__(
        self, values: np.ndarray, vectors: np.ndarray, k: int, factor: Factor | None = None
    ) -> None:
        size = coarse_bucket(len(values)) if factor is None else factor.height
        max_k = SMALL_K if k <= SMALL_K else size if size <= DOUBLING_UP_TO else bucket(k, 64)
        self._table = _log_polynomials(pad(values, size), k, max_k=max_k)
        self._vectors, self._factor, self._k = to_device(pad(vectors, size, size)), factor, k
        self._device_k = to_device(np.array(k, np.int32))

    def draw(self, rng: np.random.Generator, lists: int) -> np.ndarray:
        """`[lists, k]` independent draws.

        Each of the three ways below gives `[draws, k]`, without any that ran out of proposals.
        """
        dense = self._factor is None
        in_bulk = dense and self._k <= BULK_K and lists >= BULK_LISTS
        draw_one = self._draw_one_small if dense and self._k <= SMALL_K else self._draw_one
        drawn, count, failures = np.empty((lists, self._k), np.int64), 0, 0
        while count < lists:
            missing = lists - count
            new = (self._draw_many(rng, missing) if in_bulk else draw_one(rng))[:missing]
            drawn[count : count + len(new)] = new
            count, failures = count + len(new), 0 if len(new) else failures + 1
            if failures == MOST_FAILURES:
                raise FloatingPointError("the kernel's eigendecomposition failed")
        return drawn

    def _draw_one(self, rng: np.random.Generator) -> np.ndarray:
        uniforms = rng.random(kdpp.uniforms_needed(len(self._table), PATIENCE))
        program = _draw if self._factor is None else self._factor.draw
        rows = np.asarray(program(uniforms, self._table, self._vectors, self._device_k))
        return rows[None, : self._k] if rows[0] >= 0 else np.empty((0, self._k), rows.dtype)

    def _draw_one_small(self, rng: np.random.Generator) -> np.ndarray:
        max_k = SMALL_K if 2 * self._k > SMALL_K else SMALL_K // 2
        uniforms = rng.random(kdpp_small.uniforms_needed(max_k))
        padded = _draw_small(
            uniforms, self._table, self._vectors, self._cumulative, self._device_k, max_k=max_k
        )
        rows = np.asarray(padded)[None, : self._k]
        return rows if rows[0, -1] >= 0 else rows[:0]

    def _draw_many(self, rng: np.random.Generator, wanted: int) -> np.ndarray:
        k, cumulative = self._k, self._cumulative

        def finished_draws(uniforms: np.ndarray) -> np.ndarray:
            rows = np.asarray(_draw_in_bulk(uniforms, self._table, self._vectors, cumulative, k))
            accepted = rows >= 0
            return rows[accepted & (accepted.sum(1) == k)[:, None]].reshape(-1, k)

        shape = kdpp_small.uniforms_needed(k), LISTS_AT_ONCE
        count = math.ceil(wanted / kdpp_small.SHARE_FINISHING / LISTS_AT_ONCE)
        blocks = (rng.random(shape) for _ in range(min(count, MOST_BLOCKS)))
        with ThreadPoolExecutor(2) as threads:  # one such program keeps only one core busy
            return np.concatenate(list(threads.map(finished_draws, blocks)))

    @cached_property
    def _cumulative(self) -> jax.Array:
        return _cumulative_squares(self._vectors)


_eigenpairs = Program(kdpp.eigenpairs)
_svd = Program(lambda matrix: jnp.linalg.svd(matrix))
_log_polynomials = Program(kdpp.log_polynomials, static_argnames="max_k")
_cumulative_squares = Program(lambda vectors: jnp.cumsum(vectors**2, axis=1))
_draw = Program(kdpp.draw)
_draw_in_bulk = Program(kdpp_small.draw_many, static_argnums=4)


@partial(Program, static_argnames="max_k")
def _draw_small(*arrays: jax.Array, max_k: int) -> jax.Array:
    """`kdpp_small.draw_one`, with hints that ask the CPU compiler for a single kernel.

    Launching each tiny operation by itself would cost ten times their arithmetic.
    """
    draw = partial(kdpp_small.draw_one, max_k=max_k)
    return call_with_cpu_hints(draw, *arrays, xla_cpu_small_call="true", inlineable="false")
