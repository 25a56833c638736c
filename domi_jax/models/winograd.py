"""Winograd's tiled 3×3 convolution, on maps laid out as `[examples, height, width, channels]`.

A tile of t outputs along an axis takes t + 2 products in place of 3t. Each product mixes the
channels, so together they are one batch of matmuls. The gradients are written out, since those
that JAX derives would scatter.
"""

from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

LONGEST_TILE = 7  # its rounding error is 1e-5 in float32, and grows fast with the length
MOST_TAPS = 10_000_000
# What a product's kernel costs, in rows multiplied. Training makes it anew at every step.
READING_ROWS, MAKING_ROWS = 20, 70


class Matrices(NamedTuple):
    """Along one axis, a tile is `out @ ((taps @ kernel) * (pixels @ window))`."""

    pixels: np.ndarray  # [t + 2, t + 2]
    taps: np.ndarray  # [t + 2, 3]
    out: np.ndarray  # [t, t + 2]


@cache
def matrices(tile: int) -> Matrices:
    """Interpolation at points equally spaced in angle, ∞ among them, which rounds least."""
    angles = np.pi * np.arange(tile + 2)[:, None] / (tile + 2)

    def powers(terms: int) -> np.ndarray:
        return np.sin(angles) ** np.arange(terms) * np.cos(angles) ** np.arange(terms)[::-1]

    return Matrices(np.linalg.inv(powers(tile + 2)).T, powers(3), powers(tile).T)


def best_tiles(shape: tuple[int, ...], kernel_rows: int) -> tuple[int, int]:
    """Those with the fewest rows to multiply, where each product counts `kernel_rows` more."""
    examples, height, width, channels = shape

    def cost(tiles: tuple[int, int]) -> tuple[bool, int]:
        products = (tiles[0] + 2) * (tiles[1] + 2)
        rows = examples * -(-height // tiles[0]) * -(-width // tiles[1])
        return products * channels**2 > MOST_TAPS, products * (rows + kernel_rows)

    return min(product(range(1, LONGEST_TILE + 1), repeat=2), key=cost)


@dataclass(frozen=True)
class Pieces:
    """A map cut into pieces that stay in a core's cache: `group` examples by `band` tiles down."""

    shape: tuple[int, ...]
    tiles: tuple[int, int]
    group: int
    band: int

    @classmethod
    def of(cls, shape: tuple[int, ...], tiles: tuple[int, int], wanted: int) -> "Pieces":
        """The smallest that hold `wanted` tiles."""
        down, across = -(-shape[1] // tiles[0]), -(-shape[2] // tiles[1])
        band = divisor(down, wanted / across)
        return cls(shape, tiles, divisor(shape[0], wanted / across / down), band)

    @property
    def bands(self) -> int:
        return -(-self.shape[1] // (self.tiles[0] * self.band))

    @property
    def across(self) -> int:
        return -(-self.shape[2] // self.tiles[1])

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(self.shape[0] // self.group * self.bands, dtype=np.int32)

    def spread(
        self, x: jax.Array, piece: jax.Array, rows: np.ndarray, columns: np.ndarray
    ) -> jax.Array:
        """A piece's windows under the two matrices, as `[products, tiles, channels]`."""
        _, height, width, channels = x.shape
        span = min(height, self.band * self.tiles[0] + 2)
        starts = np.clip(np.arange(self.bands) * self.band * self.tiles[0] - 1, 0, height - span)
        whole = _laid_along(rows, height).reshape(len(rows), self.bands, self.band, height)
        own = np.stack([whole[:, i, :, s : s + span].reshape(-1, span) for i, s in enumerate(starts)])
        margin = -(-len(columns) // width)
        own = np.pad(own, [(0, 0), (margin, margin), (0, 0)]).astype(x.dtype)

        group, band = jax.lax.div(piece, np.int32(self.bands)), jax.lax.rem(piece, np.int32(self.bands))
        corner = (group * self.group, jnp.asarray(starts, np.int32)[band], np.int32(0))
        lines = jax.lax.dynamic_slice(x.reshape(len(x), height, -1), corner, (self.group, span, width * channels), allow_negative_indices=False)
        along = jnp.broadcast_to(jnp.asarray(own)[band], (self.group, *own.shape[1:]))
        pixels = (along @ lines).reshape(self.group, -1, channels)

        # Along a row, a matmul would need the windows copied first; a weighted sum does not. In
        # place of padding, what a window meets beyond the row's ends has no weight.
        first, count = margin * width - 1, len(rows) * self.band * width
        terms = []
        for j, weights in enumerate(columns.T):
            shifted = pixels[:, first + j : first + j + count]
            shifted = shifted.reshape(self.group, len(rows), 1, self.band, width, channels)
            inside = np.isin(np.arange(0, width, self.tiles[1]) + j - 1, range(width))
            weights = np.outer(weights, inside)[:, None, :, None].astype(x.dtype)
            terms.append(weights * jax.lax.slice_in_dim(shifted, 0, width, self.tiles[1], 4))
        windows = jnp.moveaxis(sum(terms[1:], terms[0]), 0, 2)
        return windows.reshape(len(rows) * len(columns), -1, channels)

    def collect(self, products: jax.Array, rows: np.ndarray, columns: np.ndarray) -> jax.Array:
        """The piece whose tiles are the products under the two matrices."""
        y = rows.astype(products.dtype) @ products.reshape(rows.shape[1], -1)
        y = y.reshape(len(rows), -1, self.group, self.band, self.across, 1, products.shape[-1])
        terms = [
            weights[:, None].astype(y.dtype) * term
            for weights, term in zip(columns.T, y.transpose(1, 2, 3, 0, 4, 5, 6), strict=True)
        ]
        return sum(terms[1:], terms[0])

    def joined(self, pieces: jax.Array) -> jax.Array:
        examples, height, width, _ = self.shape
        padded = pieces.reshape(examples, -1, self.across * self.tiles[1], pieces.shape[-1])
        return padded[:, :height, :width]


def divisor(number: int, least: float) -> int:
    """The smallest that reaches `least`, or else `number`."""
    return next((d for d in range(1, number) if d >= least and number % d == 0), number)


def _laid_along(matrix: np.ndarray, length: int) -> np.ndarray:
    """`[rows of matrix, tiles, length]`: the matrix at each tile's window, less the padding."""
    tile = len(matrix) - 2
    count = -(-length // tile)
    whole = np.zeros((len(matrix), count, count * tile + 2))
    for i in range(count):
        whole[:, i, i * tile : (i + 1) * tile + 2] = matrix
    return whole[:, :, 1 : length + 1]


FORWARD, BACKWARD = 256, 48
@jax.custom_vjp
def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """With stride 1 and one pixel of padding."""
    return _tiled(x, kernel, best_tiles(x.shape, READING_ROWS))[0]


def _tiled(x: jax.Array, kernel: jax.Array, tiles: tuple[int, int]) -> tuple[jax.Array, jax.Array]:
    """The map, and the products' kernels."""
    pieces = Pieces.of(x.shape, tiles, x.shape[-1] ** 2 / FORWARD)
    x = jax.lax.optimization_barrier(x)
    pixels, along, out = zip(*map(matrices, tiles), strict=True)
    taps = (np.kron(*along).astype(x.dtype) @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])

    def one(piece: jax.Array) -> jax.Array:
        windows = pieces.spread(x, piece, *pixels)
        return pieces.collect(jnp.einsum("tnc,tcd->tnd", windows, taps), *out)

    return pieces.joined(jax.lax.map(one, pieces.numbers)), taps


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    y, taps = _tiled(x, kernel, best_tiles(x.shape, MAKING_ROWS))
    return y, (x, taps)


def _backward(given: tuple[jax.Array, ...], gradient: jax.Array) -> tuple[jax.Array, ...]:
    """The mirrored algorithm, so that both gradients share the taps and one set of windows."""
    x, taps = given
    tiles = best_tiles(x.shape, MAKING_ROWS)
    pieces = Pieces.of(x.shape, tiles, max(BACKWARD, x.shape[-1] ** 2 / FORWARD))
    pixels = [matrices(tile).pixels[:, ::-1] for tile in tiles]
    out = [matrices(tile).out[::-1] for tile in tiles]
    inner = [np.pad(matrix.T, [(0, 0), (1, 1)]) for matrix in out]

    def one(of_taps: jax.Array, piece: jax.Array) -> tuple[jax.Array, jax.Array]:
        windows = pieces.spread(gradient, piece, *pixels)
        of_taps += jnp.einsum("tnc,tnd->tcd", pieces.spread(x, piece, *inner), windows)
        return of_taps, pieces.collect(jnp.einsum("tnd,tcd->tnc", windows, taps), *out)

    of_taps, of_x = jax.lax.scan(one, jnp.zeros_like(taps), pieces.numbers)
    back = np.kron(*(matrices(tile).taps.T for tile in tiles)).astype(x.dtype)
    of_kernel = back @ of_taps.reshape(len(taps), -1)
    return pieces.joined(of_x), of_kernel.reshape(3, 3, *taps.shape[1:])


convolve.defvjp(_forward, _backward)
