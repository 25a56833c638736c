"""Pixel arrays on the scale that training had: 0 to 1, or 0 to 255."""

import numpy as np

from domi_jax.core.encoding import Encoding
from domi_jax.core.progress import notices
from domi_jax.core.rows import LazyRows

_UNIT = 1.5  # a little over 1, as resizing overshoots
BYTES = 32  # a data set whose brightest pixel is above this is on the scale of bytes


def on_training_scale(
    x: np.ndarray | LazyRows, own: Encoding, trained: Encoding, role: str
) -> np.ndarray | LazyRows:
    """`x`, converted if it is plainly on the other scale, with a notice for any other misfit."""
    if own.pixel_range is None or trained.pixel_range is None:
        return x
    (low, high), (least, most) = own.pixel_range, trained.pixel_range
    if x.dtype == np.uint8 and most > _UNIT and least >= 0:
        # A network divides uint8 by 255, which it did not do to the training images.
        x = np.asarray(x).astype(np.float32)
        low, high = float(x.min()), float(x.max())
    factor = 1.0
    if low >= 0 and least > 1 - _UNIT and x.dtype != np.uint8:
        whole = not (np.asarray(x[:64]) % 1).any()
        if most <= _UNIT < high <= 255 and (whole or high > BYTES):
            factor = 1 / 255
        elif high <= _UNIT and BYTES < most <= 255 and not whole:
            factor = 255
    seen = f"{role} has pixels from {low:g} to {high:g}, and training had {least:g} to {most:g}"
    if factor != 1:
        notices.warning(
            "%s, so they are %s by 255.", seen, "divided" if factor < 1 else "multiplied"
        )
        return np.asarray(x) / np.float32(255) if factor < 1 else np.asarray(x) * np.float32(255)
    span = most - least
    beyond = high > most + 2 * span or low < least - span / 2
    not_centred = least < -span / 10 and low >= 0 and high <= _UNIT
    if beyond or not_centred or (most > BYTES and 0 < high <= most / 64):
        notices.warning("%s. Put them on one scale, or the results mean little.", seen)
    return x
