"""Random changes to training photos, by name. They run inside the compiled step."""

import chex
import jax
import jax.numpy as jnp

MIN_CROP_AREA = 0.7  # as a share of the photo
MAX_CROP_RATIO = 4 / 3  # of the crop's sides, each as a share of the photo's
JITTER = 0.3  # the largest change of brightness, contrast, saturation and hue
GREY_SHARE = 0.1  # of the photos
_LUMA = (0.299, 0.587, 0.114)  # what red, green and blue add to a pixel's brightness
_CROP_TRIES = 10


def domainbed(key: jax.Array, x: jax.Array) -> jax.Array:
    """DomainBed's random crop, flip, colour jitter and greying, of pixels in [0, 1]."""
    chex.assert_rank(x, 4)
    return jax.vmap(_augment_photo)(jax.random.split(key, len(x)), x)


def _augment_photo(key: jax.Array, photo: jax.Array) -> jax.Array:
    crop_key, key = jax.random.split(key)
    flip, grey, *jitter = jax.random.uniform(key, (6,))
    photo = _cropped(crop_key, photo)
    photo = jnp.where(flip < 0.5, photo[:, ::-1], photo)
    brightness, contrast, saturation, hue = (JITTER * (2 * share - 1) for share in jitter)
    photo = _blend(photo, 0.0, 1 + brightness)
    photo = _blend(photo, _grey(photo).mean(), 1 + contrast)
    if photo.shape[-1] != 3:
        return photo
    photo = turn_hue(_blend(photo, _grey(photo), 1 + saturation), hue)
    return jnp.where(grey < GREY_SHARE, _grey(photo), photo)


def _cropped(key: jax.Array, photo: jax.Array) -> jax.Array:
    """The first of some random boxes that fits, stretched to the whole size."""
    area, ratio, position = jax.random.uniform(key, (3, _CROP_TRIES))
    area = MIN_CROP_AREA + (1 - MIN_CROP_AREA) * area
    ratio = MAX_CROP_RATIO ** (2 * ratio - 1)
    boxes = jnp.sqrt(jnp.stack([area / ratio, area * ratio], axis=1))
    sides = jnp.minimum(boxes[jnp.argmax((boxes <= 1).all(1))], 1)
    for axis, size in enumerate(photo.shape[:2]):
        start = position[axis] * (1 - sides[axis]) * size
        centres = jnp.clip(start + (jnp.arange(size) + 0.5) * sides[axis] - 0.5, 0, size - 1)
        # Bilinear weights as a matrix, since a product is quicker than a gather on every device.
        weights = jnp.maximum(1 - jnp.abs(centres[:, None] - jnp.arange(size)), 0)
        photo = jnp.moveaxis(jnp.tensordot(weights, photo, (1, axis)), 0, axis)
    return photo


def turn_hue(photo: jax.Array, turns: jax.Array) -> jax.Array:
    """Adds `turns` to the hue of RGB pixels, and keeps their saturation and value."""
    red, green, blue = jnp.split(photo, 3, axis=-1)
    value = photo.max(-1, keepdims=True)
    chroma = value - photo.min(-1, keepdims=True)
    hue_times_chroma = jnp.select(
        [value == red, value == green],
        [green - blue, blue - red + 2 * chroma],
        red - green + 4 * chroma,
    )
    sixths = (
        hue_times_chroma / jnp.maximum(chroma, 1e-12) + 6 * turns + jnp.array([5.0, 3.0, 1.0])
    ) % 6
    return value - chroma * jnp.clip(jnp.minimum(sixths, 4 - sixths), 0, 1)


def _grey(photo: jax.Array) -> jax.Array:
    if photo.shape[-1] != 3:
        return photo.mean(-1, keepdims=True)
    return (photo * jnp.array(_LUMA)).sum(-1, keepdims=True)


def _blend(photo: jax.Array, other: jax.Array | float, factor: jax.Array) -> jax.Array:
    return jnp.clip(other + factor * (photo - other), 0, 1)


AUGMENTATIONS = {"domainbed": domainbed}
