"""Winograd's tiled 3×3 convolution, on maps laid out as `[examples, height, width, channels]`.

A tile of t outputs along an axis takes t + 2 products in place of 3t. Each product mixes the
channels, so together they are one batch of matmuls. The gradients are written out, since those
that JAX derives would scatter.
"""

from functools import cache, partial
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.jax_extras import with_compiler_hints
from domi_jax.models.cpu.pieces import Pieces

LONGEST_TILE = 7  # its rounding error is 1e-5 in float32, and grows fast with the length
MOST_TAPS = 10_000_000  # numbers in the kernels of one convolution's products
# What a product's kernel costs, in rows multiplied. Training makes it anew at every step.
READING_ROWS, MAKING_ROWS = 20, 70
# Every piece reads all the taps, so it takes a tile for each so many numbers in a kernel.
TAPS_PER_TILE = 256
FEWEST_TILES_BACKWARD = 48  # there, every piece also adds to the taps' gradient


class Matrices(NamedTuple):
    """Along one axis, a tile is `out @ ((taps @ kernel) * (pixels @ window))`."""

    pixels: np.ndarray  # [t + 2, t + 2]
    taps: np.ndarray  # [t + 2, 3]
    out: np.ndarray  # [t, t + 2]


@cache
def matrices(length: int) -> Matrices:
    """Interpolation at points equally spaced in angle, which round less than small fractions."""
    angles = np.pi * np.arange(length + 2)[:, None] / (length + 2)

    def powers(terms: int) -> np.ndarray:
        return np.sin(angles) ** np.arange(terms) * np.cos(angles) ** np.arange(terms)[::-1]

    return Matrices(np.linalg.inv(powers(length + 2)).T, powers(3), powers(length).T)


def best_tile(shape: tuple[int, ...], kernel_rows: int) -> tuple[int, int]:
    """That with the fewest rows to multiply, where each product counts `kernel_rows` more."""
    examples, height, width, channels = shape

    def cost(tile: tuple[int, int]) -> tuple[bool, int]:
        products = (tile[0] + 2) * (tile[1] + 2)
        rows = examples * -(-height // tile[0]) * -(-width // tile[1])
        return products * channels**2 > MOST_TAPS, products * (rows + kernel_rows)

    lengths = range(1, LONGEST_TILE + 1)
    return min(product(lengths, lengths), key=cost)


def convolve(x: jax.Array, kernel: jax.Array, whole: bool = False) -> jax.Array:
    """With stride 1 and one pixel of padding. Threads can share a `whole` map, but not pieces."""
    return _convolve(np.inf if whole else x.shape[-1] ** 2 / TAPS_PER_TILE, x, kernel)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _convolve(least: float, x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _tiled(READING_ROWS, least, x, kernel)[0]


def _tiled(
    kernel_rows: int, least: float, x: jax.Array, kernel: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """The map, from pieces of at `least` so many tiles, and what its gradients need."""
    tile = best_tile(x.shape, kernel_rows)
    x, pieces = _written_out(x), Pieces.of(x.shape, tile, least)
    pixels, along, out = zip(*map(matrices, tile), strict=True)
    taps = (np.kron(*along).astype(x.dtype) @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])

    def one(piece: jax.Array) -> jax.Array:
        windows = pieces.spread(x, piece, *pixels)
        return pieces.collect(jnp.einsum("tnc,tcd->tnd", windows, taps), *out)

    return pieces.joined(jax.lax.map(one, pieces.numbers)), (x, taps)


def _backward(
    least: float, given: tuple[jax.Array, ...], gradient: jax.Array
) -> tuple[jax.Array, ...]:
    """The mirrored algorithm, so that both gradients share the taps and one set of windows."""
    (x, taps), gradient = given, _written_out(gradient)
    tile = best_tile(x.shape, MAKING_ROWS)
    pieces = Pieces.of(x.shape, tile, max(least, FEWEST_TILES_BACKWARD))
    pixels = [matrices(length).pixels[:, ::-1] for length in tile]
    out = [matrices(length).out[::-1] for length in tile]
    inner = [np.pad(matrix.T, [(0, 0), (1, 1)]) for matrix in out]

    def one(of_taps: jax.Array, piece: jax.Array) -> tuple[jax.Array, jax.Array]:
        windows = pieces.spread(gradient, piece, *pixels)
        of_taps += jnp.einsum("tnc,tnd->tcd", pieces.spread(x, piece, *inner), windows)
        return of_taps, pieces.collect(jnp.einsum("tnd,tcd->tnc", windows, taps), *out)

    of_taps, of_x = jax.lax.scan(one, jnp.zeros_like(taps), pieces.numbers)
    back = np.kron(*(matrices(length).taps.T for length in tile)).astype(x.dtype)
    of_kernel = back @ of_taps.reshape(len(taps), -1)
    return pieces.joined(of_x), of_kernel.reshape(3, 3, *taps.shape[1:])


_convolve.defvjp(partial(_tiled, MAKING_ROWS), _backward)


@jax.custom_jvp
def _written_out(x: jax.Array) -> jax.Array:
    """Fused into the flat lines that a piece reads, a batch norm would lose its vector code.

    On a CPU, `optimization_barrier` does not stop that fusion in JAX 0.10.
    """
    return with_compiler_hints(jax.jit(lambda x: x)(x), inlineable="false")


_written_out.defjvps(lambda change, *_: change)  # JAX 0.7 cannot transpose the mark
