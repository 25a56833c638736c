"""Bilinear rotation of square grey images, on the device."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

_CHUNK = 1024


def rotate(images: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """uint8 `[n, s, s]`, each turned anticlockwise about its centre by its angle, on black."""
    radians = np.deg2rad(degrees)
    cos, sin = np.cos(radians).astype(np.float32), np.sin(radians).astype(np.float32)
    rotated = np.empty_like(images)
    for start in range(0, len(images), _CHUNK):
        # The last chunk repeats its last row, so that one shape is ever compiled.
        rows = np.minimum(np.arange(start, start + _CHUNK), len(images) - 1)
        chunk = _rotate_chunk(images[rows], cos[rows], sin[rows])
        rotated[start : start + _CHUNK] = np.asarray(chunk)[: len(images) - start]
    return rotated


@jax.jit
@jax.vmap
def _rotate_chunk(image: jax.Array, cos: jax.Array, sin: jax.Array) -> jax.Array:
    side = len(image)
    chex.assert_shape(image, (side, side))
    chex.assert_type(image, jnp.uint8)
    # The gather is the cost, so each pixel's 2×2 neighbourhood is packed into one word.
    wide = jnp.pad(image, (1, 2)).astype(jnp.uint32)
    packed = wide[:-1, :-1] | wide[:-1, 1:] << 8 | wide[1:, :-1] << 16 | wide[1:, 1:] << 24

    offsets = jnp.arange(side, dtype=jnp.float32) - (side - 1) / 2
    down, across, centre = offsets[:, None], offsets[None, :], (side + 1) / 2
    y = jnp.clip(centre + cos * down + sin * across, 0, side + 1)
    x = jnp.clip(centre - sin * down + cos * across, 0, side + 1)
    row, column = y.astype(jnp.int32), x.astype(jnp.int32)
    words = packed.ravel().at[row * (side + 2) + column].get(mode="promise_in_bounds")

    a, b, c, d = ((words >> shift & 255).astype(jnp.float32) for shift in (0, 8, 16, 24))
    top, bottom = a + (b - a) * (x - column), c + (d - c) * (x - column)
    return (top + (bottom - top) * (y - row) + 0.5).astype(jnp.uint8)
