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

from domi_jax.jax_extras import call_with_cpu_hints
from domi_jax.models.cpu.pieces import Pieces

MAX_TILE_LENGTH = 7  # its rounding error is 1e-5 in float32, and grows fast with the length
MAX_TRANSFORMED_WEIGHTS = 10_000_000  # in the kernels of all products of one convolution
# What a product's kernel costs, counted in matmul rows. Evaluation only reads it, while training
# also transforms it anew at every step.
KERNEL_COST_IN_EVALUATION, KERNEL_COST_IN_TRAINING = 20, 70
# Every piece reads all the kernels. To be worth that, it holds a tile for each so many weights.
WEIGHTS_PER_TILE = 256
MIN_TILES_BACKWARD = 48  # in the backward pass, every piece also adds to the kernels' gradient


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


def best_tile(shape: tuple[int, ...], kernel_cost: int) -> tuple[int, int]:
    """The tile with the fewest matmul rows, where each product's kernel adds `kernel_cost`."""
    examples, height, width, channels = shape

    def cost(tile: tuple[int, int]) -> tuple[bool, int]:
        products = (tile[0] + 2) * (tile[1] + 2)
        rows = examples * -(-height // tile[0]) * -(-width // tile[1])
        return products * channels**2 > MAX_TRANSFORMED_WEIGHTS, products * (rows + kernel_cost)

    lengths = range(1, MAX_TILE_LENGTH + 1)
    return min(product(lengths, lengths), key=cost)


def convolve(x: jax.Array, kernel: jax.Array, in_one_piece: bool = False) -> jax.Array:
    """With stride 1 and one pixel of padding.

    Pieces fit the cache, but XLA spreads the work over threads only for a map `in_one_piece`.
    """
    min_tiles = np.inf if in_one_piece else x.shape[-1] ** 2 / WEIGHTS_PER_TILE
    return _convolve(min_tiles, x, kernel)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _convolve(min_tiles: float, x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _tiled(KERNEL_COST_IN_EVALUATION, min_tiles, x, kernel)[0]


def _tiled(
    kernel_cost: int, min_tiles: float, x: jax.Array, kernel: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """The output, computed in pieces of `min_tiles` tiles, and what the backward pass needs."""
    tile = best_tile(x.shape, kernel_cost)
    x, pieces = _materialised(x), Pieces.of(x.shape, tile, min_tiles)
    rows, columns = map(matrices, tile)
    transform = np.kron(rows.taps, columns.taps).astype(x.dtype)
    taps = (transform @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])

    def convolve_piece(piece: jax.Array) -> jax.Array:
        windows = pieces.transform_windows(x, piece, rows.pixels, columns.pixels)
        products = jnp.einsum("tnc,tcd->tnd", windows, taps)
        return pieces.assemble_tiles(products, rows.out, columns.out)

    return pieces.join(jax.lax.map(convolve_piece, pieces.indices)), (x, taps)


def _backward(
    min_tiles: float, saved: tuple[jax.Array, ...], gradient: jax.Array
) -> tuple[jax.Array, ...]:
    """The mirrored algorithm, so that both gradients share the taps and one set of windows."""
    x, taps = saved
    gradient = _materialised(gradient)
    tile = best_tile(x.shape, KERNEL_COST_IN_TRAINING)
    pieces = Pieces.of(x.shape, tile, max(min_tiles, MIN_TILES_BACKWARD))
    rows, columns = (_mirrored(matrices(length)) for length in tile)
    # The transposed output matrices take a tile of `x`, and none of the pixels around it.
    x_rows, x_columns = (np.pad(axis.out.T, [(0, 0), (1, 1)]) for axis in (rows, columns))

    def add_piece(taps_gradient: jax.Array, piece: jax.Array) -> tuple[jax.Array, jax.Array]:
        windows = pieces.transform_windows(gradient, piece, rows.pixels, columns.pixels)
        tiles = pieces.transform_windows(x, piece, x_rows, x_columns)
        taps_gradient += jnp.einsum("tnc,tnd->tcd", tiles, windows)
        products = jnp.einsum("tnd,tcd->tnc", windows, taps)
        return taps_gradient, pieces.assemble_tiles(products, rows.out, columns.out)

    taps_gradient, x_gradient = jax.lax.scan(add_piece, jnp.zeros_like(taps), pieces.indices)
    transposed = np.kron(rows.taps.T, columns.taps.T).astype(x.dtype)
    kernel_gradient = transposed @ taps_gradient.reshape(len(taps), -1)
    return pieces.join(x_gradient), kernel_gradient.reshape(3, 3, *taps.shape[1:])


def _mirrored(axis: Matrices) -> Matrices:
    return Matrices(axis.pixels[:, ::-1], axis.taps, axis.out[::-1])


_convolve.defvjp(partial(_tiled, KERNEL_COST_IN_TRAINING), _backward)


@jax.custom_jvp
def _materialised(x: jax.Array) -> jax.Array:
    """`x`, which XLA must write to memory and cannot fuse into what reads it.

    Fused into the flat lines that a piece reads, a batch norm would lose its vector code. On a
    CPU, `optimization_barrier` does not stop that fusion in JAX 0.10.
    """
    return call_with_cpu_hints(lambda x: x, x, inlineable="false")


_materialised.defjvps(lambda tangent, *_: tangent)  # JAX 0.7 cannot transpose the hint
