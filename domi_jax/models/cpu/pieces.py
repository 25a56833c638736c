"""A large map, cut into pieces of tiles that stay in a core's cache while they are transformed.

Maps are `[examples, height, width, channels]`. A tile's window is the tile and a pixel around it.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np


def divisor(number: int, least: float) -> int:
    """The smallest that reaches `least`, or else `number`."""
    return next((d for d in range(1, number) if d >= least and number % d == 0), number)


@dataclass(frozen=True)
class Pieces:
    """Each has `band` rows of tiles, of `group` examples. Only whole examples are grouped."""

    shape: tuple[int, ...]
    tile: tuple[int, int]
    group: int
    band: int

    @classmethod
    def of(cls, shape: tuple[int, ...], tile: tuple[int, int], least: float) -> "Pieces":
        """The smallest that hold `least` tiles."""
        down, across = -(-shape[1] // tile[0]), -(-shape[2] // tile[1])
        group, band = divisor(shape[0], least / (across * down)), divisor(down, least / across)
        return cls(shape, tile, group, band)

    @property
    def bands(self) -> int:
        return -(-self.shape[1] // (self.tile[0] * self.band))

    @property
    def across(self) -> int:
        return -(-self.shape[2] // self.tile[1])

    @property
    def numbers(self) -> jax.Array:
        return jnp.arange(self.shape[0] // self.group * self.bands, dtype=np.int32)

    def spread(
        self, x: jax.Array, piece: jax.Array, rows: np.ndarray, columns: np.ndarray
    ) -> jax.Array:
        """`rows @ window @ columns.T` for a piece's windows, as `[entries, tiles, channels]`."""
        width, channels = x.shape[2:]
        margin = -(-len(columns) // width)
        pixels = self._down(x, piece, rows, margin).reshape(self.group, -1, channels)
        # Along a row, a matmul would need the windows copied first, and a weighted sum does not.
        # In place of padding, what a window meets beyond the ends of its row has no weight.
        first, count = margin * width - 1, len(rows) * self.band * width
        terms = []
        for j, weights in enumerate(columns.T):
            shifted = pixels[:, first + j : first + j + count]
            shifted = shifted.reshape(self.group, len(rows), 1, self.band, width, channels)
            inside = np.isin(np.arange(0, width, self.tile[1]) + j - 1, range(width))
            weights = np.outer(weights, inside)[:, None, :, None].astype(x.dtype)
            terms.append(weights * jax.lax.slice_in_dim(shifted, 0, width, self.tile[1], 4))
        windows = jnp.moveaxis(sum(terms[1:], terms[0]), 0, 2)
        return windows.reshape(len(rows) * len(columns), -1, channels)

    def _down(self, x: jax.Array, piece: jax.Array, rows: np.ndarray, margin: int) -> jax.Array:
        """`rows` times each of a piece's rows of tiles, between `margin` lines of zeros."""
        height, tall = self.shape[1], self.band * self.tile[0]
        span = min(height, tall + 2)
        starts = np.clip(np.arange(self.bands, dtype=np.int32) * tall - 1, 0, height - span)
        whole = _laid_along(rows, height).reshape(len(rows), self.bands, self.band, height)
        banded = [whole[:, i, :, s : s + span].reshape(-1, span) for i, s in enumerate(starts)]
        matrices = jnp.asarray(np.pad(banded, [(0, 0), (margin, margin), (0, 0)]), x.dtype)

        group, band = jnp.divmod(piece, self.bands)
        corner = (group * self.group, jnp.asarray(starts)[band], np.int32(0))
        flat = x.reshape(len(x), height, -1)
        lines = jax.lax.dynamic_slice(flat, corner, (self.group, span, flat.shape[-1]))
        return jnp.broadcast_to(matrices[band], (self.group, *matrices.shape[1:])) @ lines

    def collect(self, entries: jax.Array, rows: np.ndarray, columns: np.ndarray) -> jax.Array:
        """The piece whose tiles are `rows @ entries @ columns.T`."""
        y = rows.astype(entries.dtype) @ entries.reshape(rows.shape[1], -1)
        y = y.reshape(len(rows), -1, self.group, self.band, self.across, 1, entries.shape[-1])
        terms = [
            weights[:, None].astype(y.dtype) * term
            for weights, term in zip(columns.T, jnp.moveaxis(y, 0, 3), strict=True)
        ]
        return sum(terms[1:], terms[0])

    def joined(self, pieces: jax.Array) -> jax.Array:
        examples, height, width, _ = self.shape
        padded = pieces.reshape(examples, -1, self.across * self.tile[1], pieces.shape[-1])
        return padded[:, :height, :width]


def _laid_along(matrix: np.ndarray, length: int) -> np.ndarray:
    """`[rows of matrix, tiles, length]`: the matrix at each tile's window, less the padding."""
    tile = len(matrix) - 2
    count = -(-length // tile)
    whole = np.zeros((len(matrix), count, count * tile + 2))
    for i in range(count):
        whole[:, i, i * tile : (i + 1) * tile + 2] = matrix
    return whole[:, :, 1 : length + 1]
