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
        chunk = _resample(_pack_neighbours(images[rows]), cos[rows], sin[rows])
        rotated[start : start + _CHUNK] = np.asarray(chunk)[: len(images) - start]
    return rotated


@jax.jit
@jax.vmap
def _pack_neighbours(image: jax.Array) -> jax.Array:
    """Each pixel's 2×2 neighbourhood in one word, inside a black border: one gather, not four.

    It is compiled on its own, or XLA would fuse it into the gather and undo the saving.
    """
    chex.assert_shape(image, (len(image), len(image)))
    chex.assert_type(image, jnp.uint8)
    wide = jnp.pad(image, (1, 2)).astype(jnp.uint32)
    return wide[:-1, :-1] | wide[:-1, 1:] << 8 | wide[1:, :-1] << 16 | wide[1:, 1:] << 24


@jax.jit
@jax.vmap
def _resample(packed: jax.Array, cos: jax.Array, sin: jax.Array) -> jax.Array:
    side = len(packed) - 2
    offsets = jnp.arange(side, dtype=jnp.float32) - (side - 1) / 2
    down, across, centre = offsets[:, None], offsets[None, :], (side + 1) / 2
    y = jnp.clip(centre + cos * down + sin * across, 0, side + 1)
    x = jnp.clip(centre - sin * down + cos * across, 0, side + 1)
    index = y.astype(jnp.int32) * (side + 2) + x.astype(jnp.int32)
    words = packed.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    # Signed integers convert to floats faster than unsigned ones.
    a, b, c, d = ((words >> bit & 255).astype(jnp.int32).astype(x.dtype) for bit in (0, 8, 16, 24))
    rightward, downward = x - jnp.floor(x), y - jnp.floor(y)
    top, bottom = a + (b - a) * rightward, c + (d - c) * rightward
    return (top + (bottom - top) * downward + 0.5).astype(jnp.uint8)
