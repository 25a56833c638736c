"""Pixel arrays on the scale that training had: 0 to 1, or 0 to 255."""

import numpy as np

from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.core.rows import LazyRows

_UNIT = 1.5  # a little over 1, as resizing overshoots
BYTES = 32  # a data set whose brightest pixel is above this is on the scale of bytes
_OUTLIERS = 0.01  # the share of pixels that may lie far outside the range of training
_IMAGES_TRIED = 64


def on_training_scale(
    x: np.ndarray | LazyRows, own: Encoding, trained: Encoding, role: str
) -> np.ndarray | LazyRows:
    """`x`, converted if it is plainly on the other scale. Any other misfit is refused."""
    if own.pixel_range is None or trained.pixel_range is None:
        return x
    (low, high), (least, most) = own.pixel_range, trained.pixel_range
    were_bytes = x.dtype == np.uint8
    if were_bytes and most > _UNIT and least >= 0:
        # A network divides uint8 by 255, which it did not do to the training images.
        x = np.asarray(x).astype(np.float32)
        low, high = float(x.min()), float(x.max())
    factor = 1.0
    if low >= 0 and least > 1 - _UNIT and x.dtype != np.uint8:
        whole = not (np.asarray(x[:_IMAGES_TRIED]) % 1).any()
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
    lowest, highest = least - span / 2, most + 2 * span
    beyond = (high > highest or low < lowest) and _share_outside(x, lowest, highest) > _OUTLIERS
    not_centred = least < -span / 10 and low >= 0 and high <= _UNIT
    faint = most > BYTES and 0 < high <= most / 64 and not (were_bytes and most <= 255)
    if beyond or not_centred or faint:
        raise DomiError(f"{seen}; scale them as the training images were")
    return x


def _share_outside(x: np.ndarray | LazyRows, lowest: float, highest: float) -> float:
    some = np.asarray(x[:: len(x) // _IMAGES_TRIED + 1])
    some = some / 255 if some.dtype == np.uint8 else some
    return float(np.mean((some < lowest) | (some > highest)))


def is_clipped_away(values: tuple[float, float], grey_range: tuple[float, float]) -> bool:
    """Whether most of a range of deep pixels lies well outside that which becomes 0 to 255."""
    (low, high), (least, most) = values, grey_range
    margin = (most - least) / 4
    return min(high, most + margin) - max(low, least - margin) < (high - low) / 2


def check_grey_range(own: Encoding, trained: Encoding, role: str) -> None:
    if (
        own.grey_range
        and trained.grey_range
        and is_clipped_away(own.grey_range, trained.grey_range)
    ):
        raise DomiError(
            "{} has values from {:g} to {:g}, and the training images had {:g} to {:g}; scale them "
            "as those were".format(role, *own.grey_range, *trained.grey_range)
        )
