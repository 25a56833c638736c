"""Pixel arrays on the scale that training had: 0 to 1, or 0 to 255."""

import numpy as np

from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.core.rows import LazyRows

_UNIT_SCALE_MAX = 1.5  # pixels up to this are on the scale 0 to 1: resizing overshoots a little
BYTE_SCALE_MIN = 32  # a data set whose brightest pixel is above this is on the scale of bytes
_MAX_OUTLIER_SHARE = 0.01  # the share of pixels that may lie far outside the range of training
_SAMPLE_SIZE = 64


def on_training_scale(
    x: np.ndarray | LazyRows, given: Encoding, trained: Encoding, role: str
) -> np.ndarray | LazyRows:
    """`x`, converted if it is plainly on the other scale. Any other misfit is refused."""
    if given.pixel_range is None or trained.pixel_range is None:
        return x
    (low, high), (least, most) = given.pixel_range, trained.pixel_range
    were_bytes = x.dtype == np.uint8
    if were_bytes and most > _UNIT_SCALE_MAX and least >= 0:
        # A network divides uint8 by 255, which it did not do to the training images.
        x = np.asarray(x).astype(np.float32)
        low, high = float(x.min()), float(x.max())
    factor = 1.0
    if low >= 0 and least > 1 - _UNIT_SCALE_MAX and x.dtype != np.uint8:
        whole_numbers = not (np.asarray(x[:_SAMPLE_SIZE]) % 1).any()
        if most <= _UNIT_SCALE_MAX < high <= 255 and (whole_numbers or high > BYTE_SCALE_MIN):
            factor = 1 / 255
        elif high <= _UNIT_SCALE_MAX and BYTE_SCALE_MIN < most <= 255 and not whole_numbers:
            factor = 255
    comparison = (
        f"{role} has pixels from {low:g} to {high:g}, and training had {least:g} to {most:g}"
    )
    if factor != 1:
        notices.warning(
            "%s, so they are %s by 255.", comparison, "divided" if factor < 1 else "multiplied"
        )
        return np.asarray(x) / np.float32(255) if factor < 1 else np.asarray(x) * np.float32(255)
    span = most - least
    lowest, highest = least - span / 2, most + 2 * span
    far_outside = (high > highest or low < lowest) and _many_outside(x, lowest, highest)
    not_centred = least < -span / 10 and low >= 0 and high <= _UNIT_SCALE_MAX
    faint = most > BYTE_SCALE_MIN and 0 < high <= most / 64 and not (were_bytes and most <= 255)
    if far_outside or not_centred or faint:
        raise DomiError(f"{comparison}; scale them as the training images were")
    return x


def _many_outside(x: np.ndarray | LazyRows, lowest: float, highest: float) -> bool:
    sample = np.asarray(x[:: len(x) // _SAMPLE_SIZE + 1])
    sample = sample / 255 if sample.dtype == np.uint8 else sample
    return bool(np.mean((sample < lowest) | (sample > highest)) > _MAX_OUTLIER_SHARE)


def is_clipped_away(values: tuple[float, float], grey_range: tuple[float, float]) -> bool:
    """Whether most of a range of deep pixels lies well outside that which becomes 0 to 255."""
    (low, high), (least, most) = values, grey_range
    margin = (most - least) / 4
    return min(high, most + margin) - max(low, least - margin) < (high - low) / 2


def check_grey_range(given: Encoding, trained: Encoding, role: str) -> None:
    if not given.grey_range or not trained.grey_range:
        return
    if is_clipped_away(given.grey_range, trained.grey_range):
        (low, high), (least, most) = given.grey_range, trained.grey_range
        raise DomiError(
            f"{role} has values from {low:g} to {high:g}, and the training images had {least:g} to "
            f"{most:g}; scale them as those were"
        )
