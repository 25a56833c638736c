"""Winograd's tiled convolution, for large maps laid out as `[height, width, examples, channels]`.

Its gradients are written out, since those that JAX derives would scatter.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

TILE, WINDOW = 4, 6  # Winograd's F(4×4, 3×3): 36 products in place of 144
POINTS = (0, 1, -1, 2, -0.5)  # and ∞
WHOLE_BYTES = 2**24  # of windows; more are worked through one row of tiles at a time


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


_PIXELS, _TAPS, _OUT = (
    np.kron(matrix, matrix)
    for matrix in (np.linalg.inv(_evaluation(WINDOW)).T, _evaluation(3), _evaluation(TILE).T)
)


def _mix(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    """`[rows of matrix, all else, channels]`."""
    mixed = matrix.astype(x.dtype) @ x.reshape(matrix.shape[1], -1)
    return mixed.reshape(len(matrix), -1, x.shape[-1])


def _windows(band: jax.Array) -> jax.Array:
    """The transformed windows of a padded band of tiles."""
    height, width = (length - WINDOW + 1 for length in band.shape[:2])
    pixels = [
        jax.lax.slice(
            band, (i, j, 0, 0), (i + height, j + width, *band.shape[2:]), (TILE, TILE, 1, 1)
        )
        for i, j in np.ndindex(WINDOW, WINDOW)
    ]
    return _mix(_PIXELS, jnp.stack(pixels))


def _bands(x: jax.Array) -> tuple[int, int, int, Callable[[jax.Array], jax.Array]]:
    """How many bands there are, the rows and columns of tiles in one, and a band's windows."""
    rows, columns = (-(-length // TILE) for length in x.shape[:2])
    padded = jnp.pad(x, [*((1, 1 + -length % TILE) for length in x.shape[:2]), (0, 0), (0, 0)])
    tall = rows if x.size * x.dtype.itemsize * (WINDOW / TILE) ** 2 <= WHOLE_BYTES else 1

    def windows(band: jax.Array) -> jax.Array:
        return _windows(jax.lax.dynamic_slice_in_dim(padded, band * tall * TILE, tall * TILE + 2))

    return rows // tall, tall, columns, windows


@jax.custom_vjp
def tiled(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A 3×3 convolution with stride 1 and one pixel of padding."""
    height, width, examples, _ = x.shape
    (count, rows, columns, windows), taps = _bands(x), _mix(_TAPS, kernel)

    def one(band: jax.Array) -> jax.Array:
        y = _mix(_OUT, jnp.einsum("tnc,tcd->tnd", windows(band), taps))
        return y.reshape(TILE, TILE, rows, columns, examples, -1).transpose(2, 0, 3, 1, 4, 5)

    y = jax.lax.map(one, jnp.arange(count))
    return y.reshape(-1, columns * TILE, examples, kernel.shape[-1])[:height, :width]


def _tiled_backward(given: tuple[jax.Array, ...], gradient: jax.Array) -> tuple[jax.Array, ...]:
    x, kernel = given
    count, rows, columns, windows = _bands(x)
    padded = jnp.pad(gradient, [*((0, -length % TILE) for length in x.shape[:2]), (0, 0), (0, 0)])
    bands = padded.reshape(count, rows, TILE, columns, TILE, *gradient.shape[2:])

    def add(band: jax.Array, total: jax.Array) -> jax.Array:
        tiles = _mix(_OUT.T, bands[band].transpose(1, 3, 0, 2, 4, 5))
        return total + jnp.einsum("tnc,tnd->tcd", windows(band), tiles)

    taps = jax.lax.fori_loop(0, count, add, jnp.zeros((WINDOW**2, *kernel.shape[2:]), x.dtype))
    turned = kernel[::-1, ::-1].swapaxes(2, 3)
    return tiled(gradient, turned), _mix(_TAPS.T, taps).reshape(kernel.shape)


tiled.defvjp(lambda x, kernel: (tiled(x, kernel), (x, kernel)), _tiled_backward)
