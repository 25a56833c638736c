"""A decomposition that is made once, and the jitted programs that make it and draw from it."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.jax_extras import with_compiler_hints
from domi_jax.sampling import kdpp, small
from domi_jax.sampling.factor import Factor
from domi_jax.sampling.programs import DOUBLING_UP_TO, Program, bucket, coarse_bucket, pad, put
from domi_jax.sampling.streamed import StreamedFactor

SMALL_K = 16  # up to here even a single draw is quicker in `small.py`'s layout
PATIENCE = 5  # fewer than one draw in e⁵ runs out of proposals, and is made again
MOST_FAILURES = 20  # in a row, which only a broken decomposition gives
BULK_K = 24  # above this, matrix products on one draw beat elementwise work on many
BULK_LISTS = 256  # fewer are not worth a compilation for their k
LISTS_AT_ONCE, MOST_BLOCKS = 1024, 32


def decompose(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Descending eigenvalues, none below 0, and their eigenvectors as rows."""
    n = len(matrix)
    values, vectors = map(np.asarray, _eigenpairs(_set_apart(matrix, -1)))
    return np.maximum(values[:n], 0), vectors[:n, :n]


def decompose_root(root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for rootᵀ·root, over twice as many orders of magnitude, and all above 0."""
    n = len(root)
    _, roots, vectors = map(np.asarray, _singular(_set_apart(root, 1)))
    return np.maximum(roots[-n:] ** 2, np.finfo(np.float64).tiny), vectors[-n:, :n]


def _set_apart(matrix: np.ndarray, sign: int) -> np.ndarray:
    """Pad with a diagonal beyond the matrix's spectrum: zeros would mix with its null space."""
    n = len(matrix)
    # This program compiles quickly, and LAPACK is slow on a multiple of a large power of two.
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
        self,
        values: np.ndarray,
        vectors: np.ndarray,
        k: int,
        factor: Factor | StreamedFactor | None = None,
    ):
        size = coarse_bucket(len(values)) if factor is None else factor.height
        most = SMALL_K if k <= SMALL_K else size if size <= DOUBLING_UP_TO else bucket(k, 64)
        self._table = _polynomials(pad(values, size), k, most=most)
        self._vectors, self._factor, self._k = put(pad(vectors, size, size)), factor, k
        self._traced_k = put(np.array(k, np.int32))

    def draw(self, rng: np.random.Generator, lists: int) -> np.ndarray:
        """`[lists, k]` independent draws."""
        dense = self._factor is None
        bulk = dense and self._k <= BULK_K and lists >= BULK_LISTS
        one = self._small if dense and self._k <= SMALL_K else self._large
        drawn, count, failures = np.empty((lists, self._k), np.int64), 0, 0
        while count < lists:
            some = (self._many(rng, lists - count) if bulk else one(rng))[: lists - count]
            drawn[count : count + len(some)] = some
            count, failures = count + len(some), 0 if len(some) else failures + 1
            if failures == MOST_FAILURES:
                raise FloatingPointError("the kernel's eigendecomposition failed")
        return drawn

    def _large(self, rng: np.random.Generator) -> np.ndarray:
        uniforms = rng.random(kdpp.uniforms_needed(len(self._table), PATIENCE))
        program = _draw if self._factor is None else self._factor.draw
        rows = np.asarray(program(uniforms, self._table, self._vectors, self._traced_k))
        return rows[None, : self._k] if rows[0] >= 0 else np.empty((0, self._k), rows.dtype)

    def _small(self, rng: np.random.Generator) -> np.ndarray:
        most = SMALL_K if 2 * self._k > SMALL_K else SMALL_K // 2
        uniforms = rng.random(small.uniforms_needed(most))
        arrays = self._table, self._vectors, self._totals, self._traced_k
        rows = np.asarray(_draw_small(uniforms, *arrays, most))[None, : self._k]
        return rows if rows[0, -1] >= 0 else rows[:0]

    def _many(self, rng: np.random.Generator, wanted: int) -> np.ndarray:
        k, arrays = self._k, (self._table, self._vectors, self._totals)

        def finished(uniforms: np.ndarray) -> np.ndarray:
            rows = np.asarray(_draw_many(uniforms, *arrays, k))
            accepted = rows >= 0
            return rows[accepted & (accepted.sum(1) == k)[:, None]].reshape(-1, k)

        shape = small.uniforms_needed(k), LISTS_AT_ONCE
        count = math.ceil(wanted / small.FINISHING / LISTS_AT_ONCE)
        blocks = (rng.random(shape) for _ in range(min(count, MOST_BLOCKS)))
        # One such program keeps only one core busy.
        with ThreadPoolExecutor(2) as lanes:
            return np.concatenate(list(lanes.map(finished, blocks)))

    @cached_property
    def _totals(self) -> jax.Array:
        return _running_squares(self._vectors)


_eigenpairs = Program(kdpp.eigenpairs)
_singular = Program(lambda matrix: jnp.linalg.svd(matrix))
_polynomials = Program(kdpp.log_polynomials, static_argnames="most")
_running_squares = Program(lambda vectors: jnp.cumsum(vectors**2, axis=1))
_draw = Program(kdpp.draw)
_draw_many = Program(small.draw_many, static_argnums=4)


@partial(Program, static_argnums=5)
def _draw_small(*arguments: Any) -> jax.Array:
    # Launching each tiny operation by itself would cost ten times their arithmetic. These hints
    # ask the CPU compiler for a single kernel.
    rows = jax.jit(small.draw_one, static_argnums=5)(*arguments)
    return with_compiler_hints(rows, xla_cpu_small_call="true", inlineable="false")
