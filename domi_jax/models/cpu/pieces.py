"""A large map, cut into pieces of tiles that stay in a core's cache while they are transformed.

Maps are `[examples, height, width, channels]`. A tile's *window* is the tile with one pixel
around it, which is all that a 3×3 kernel reads for it.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np


def divisor_at_least(number: int, minimum: float) -> int:
    """The smallest divisor of `number` that reaches `minimum`, or else `number`."""
    return next((d for d in range(1, number) if d >= minimum and number % d == 0), number)


@dataclass(frozen=True)
class Pieces:
    """How a map is cut. A piece is either a band of one example, or a group of whole examples.

    Attributes:
        shape: of the map.
        tile: the height and width of a tile, in pixels.
        examples: in one piece.
        tile_rows: the rows of tiles in one piece.
    """

    shape: tuple[int, ...]
    tile: tuple[int, int]
    examples: int
    tile_rows: int

    @classmethod
    def of(cls, shape: tuple[int, ...], tile: tuple[int, int], min_tiles: float) -> "Pieces":
        """The smallest pieces that hold `min_tiles` tiles."""
        down, across = -(-shape[1] // tile[0]), -(-shape[2] // tile[1])
        examples = divisor_at_least(shape[0], min_tiles / (across * down))
        return cls(shape, tile, examples, tile_rows=divisor_at_least(down, min_tiles / across))

    @property
    def bands(self) -> int:
        """Into how many pieces the height of an example is cut."""
        return -(-self.shape[1] // (self.tile[0] * self.tile_rows))

    @property
    def tile_columns(self) -> int:
        return -(-self.shape[2] // self.tile[1])

    @property
    def indices(self) -> jax.Array:
        return jnp.arange(self.shape[0] // self.examples * self.bands, dtype=np.int32)

    def transform_windows(
        self, x: jax.Array, piece: jax.Array, rows: np.ndarray, columns: np.ndarray
    ) -> jax.Array:
        """`rows @ window @ columns.T` for a piece's windows, as `[entries, tiles, channels]`."""
        width, channels = x.shape[2:]
        margin = -(-len(columns) // width)
        pixels = self._transform_rows(x, piece, rows, margin).reshape(self.examples, -1, channels)
        # Along a row, a matmul would need the windows copied first, and a weighted sum does not.
        # Nothing is padded: the pixels that a window meets beyond its row's ends get the weight 0.
        first, count = margin * width - 1, len(rows) * self.tile_rows * width
        terms = []
        for j, weights in enumerate(columns.T):
            shifted = pixels[:, first + j : first + j + count]
            shifted = shifted.reshape(self.examples, len(rows), 1, self.tile_rows, width, channels)
            inside = np.isin(np.arange(0, width, self.tile[1]) + j - 1, range(width))
            weights = np.outer(weights, inside)[:, None, :, None].astype(x.dtype)
            terms.append(weights * jax.lax.slice_in_dim(shifted, 0, width, self.tile[1], 4))
        windows = jnp.moveaxis(sum(terms[1:], terms[0]), 0, 2)
        return windows.reshape(len(rows) * len(columns), -1, channels)

    def _transform_rows(
        self, x: jax.Array, piece: jax.Array, rows: np.ndarray, margin: int
    ) -> jax.Array:
        """`rows @ window` for each of a piece's rows of tiles, between `margin` lines of zeros."""
        height, band_height = self.shape[1], self.tile_rows * self.tile[0]
        span = min(height, band_height + 2)
        starts = np.clip(np.arange(self.bands, dtype=np.int32) * band_height - 1, 0, height - span)
        placed = _at_each_window(rows, height).reshape(
            len(rows), self.bands, self.tile_rows, height
        )
        banded = [placed[:, i, :, s : s + span].reshape(-1, span) for i, s in enumerate(starts)]
        matrices = jnp.asarray(np.pad(banded, [(0, 0), (margin, margin), (0, 0)]), x.dtype)

        group, band = jnp.divmod(piece, self.bands)
        corner = (group * self.examples, jnp.asarray(starts)[band], np.int32(0))
        flat = x.reshape(len(x), height, -1)
        lines = jax.lax.dynamic_slice(flat, corner, (self.examples, span, flat.shape[-1]))
        return jnp.broadcast_to(matrices[band], (self.examples, *matrices.shape[1:])) @ lines

    def assemble_tiles(
        self, entries: jax.Array, rows: np.ndarray, columns: np.ndarray
    ) -> jax.Array:
        """The piece whose tiles are `rows @ entries @ columns.T`."""
        y = rows.astype(entries.dtype) @ entries.reshape(rows.shape[1], -1)
        y = y.reshape(
            len(rows), -1, self.examples, self.tile_rows, self.tile_columns, 1, entries.shape[-1]
        )
        terms = [
            weights[:, None].astype(y.dtype) * term
            for weights, term in zip(columns.T, jnp.moveaxis(y, 0, 3), strict=True)
        ]
        return sum(terms[1:], terms[0])

    def join(self, pieces: jax.Array) -> jax.Array:
        """The map, from all of its pieces."""
        examples, height, width, _ = self.shape
        padded = pieces.reshape(examples, -1, self.tile_columns * self.tile[1], pieces.shape[-1])
        return padded[:, :height, :width]


def _at_each_window(matrix: np.ndarray, length: int) -> np.ndarray:
    """`[rows of matrix, tiles, length]`: `matrix` at each tile's window along an axis, else 0."""
    tile = len(matrix) - 2
    count = -(-length // tile)
    placed = np.zeros((len(matrix), count, count * tile + 2))
    for i in range(count):
        placed[:, i, i * tile : (i + 1) * tile + 2] = matrix
    return placed[:, :, 1 : length + 1]
