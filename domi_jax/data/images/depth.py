"""Deep images: those of more than 8 bits, such as scans and thermal frames.

All deep images of a data set are brought to 8 bits on one scale, its grey range.
"""

import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile

from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError

FULL_RANGE = (0.0, 65535.0)
_DEEP = re.compile(r"RGBA?;16[BLN]|LA;16B")
_SWAPPED = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class PixelLevels(NamedTuple):
    """Of one image's pixels: the extremes, and between them the quantiles 0.001 and 0.999."""

    least: float
    low: float
    high: float
    most: float


def is_deep(image: Image.Image) -> bool:
    """Call this before the image is loaded: loading cuts some kinds to 8 bits."""
    return image.mode[0] in "IF" or deep_layout(image) is not None


def deep_values(image: Image.Image, reopen: Callable[[], Image.Image]) -> np.ndarray:
    """`[h, w]` or `[h, w, 3]` in float32. What is fully transparent is NaN."""
    layout = deep_layout(image)
    if layout is None:
        return np.asarray(image).astype(np.float32)
    if layout.startswith("ppm"):
        return _ppm_values(reopen())
    # Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
    high, reopened = np.asarray(image), reopen()
    assert isinstance(reopened, ImageFile.ImageFile)
    grey = layout == "LA;16B"  # read as RGBA, its four bytes come unchanged
    swapped = "RGBA" if grey else layout[:-1] + _SWAPPED[layout[-1]]
    reopened.tile = [
        tile._replace(
            args=swapped if isinstance(tile.args, str) else (swapped, *(tile.args or ())[1:])
        )
        for tile in reopened.tile
    ]
    low = np.asarray(reopened)
    values = high[..., :3].astype(np.float32) * 256 + (low[..., 1:2] if grey else low[..., :3])
    if high.shape[-1] == 4:
        values[high[..., 3] == 0] = np.nan
    return values[..., 0] if grey else values


def _ppm_values(image: Any) -> np.ndarray:
    """Read a colour PPM's values from its file, on the scale of 16 bits."""
    (tile,), count = image.tile, image.height * image.width * 3
    image.fp.seek(tile.offset)
    content = image.fp.read()
    plain = tile.codec_name == "ppm_plain"
    values = (
        np.array(content.split()[:count], int) if plain else np.frombuffer(content, ">u2", count)
    )
    return values.reshape(image.height, image.width, 3) * np.float32(FULL_RANGE[1] / tile.args[-1])


def levels(values: np.ndarray) -> PixelLevels | None:
    finite = values[np.isfinite(values)]
    if not len(finite):
        return None
    low, high = np.quantile(finite[:: len(finite) // 65536 + 1], (0.001, 0.999), method="nearest")
    return PixelLevels(float(finite.min()), float(low), float(high), float(finite.max()))


def common_range(all_levels: list[PixelLevels]) -> tuple[float, float]:
    """The values that become 0 and 255. A few dead or hot pixels do not flatten the rest."""
    table = np.array(all_levels)
    (least, low), (high, most) = table[:, :2].min(axis=0), table[:, 2:].max(axis=0)
    if high > low:
        least, most = max(least, 2 * low - high), min(most, 2 * high - low)
    if most == least or (least >= 0 and most <= FULL_RANGE[1] < 2 * (most - least)):
        return FULL_RANGE
    return float(least), float(most)


def as_bytes(values: np.ndarray, grey_range: tuple[float, float]) -> np.ndarray:
    low, high = grey_range
    scaled = (np.nan_to_num(values, nan=low).clip(low, high) - low) / ((high - low) / 255)
    return np.rint(scaled).astype(np.uint8)


def deep_layout(image: Image.Image) -> str | None:
    """Pillow's name for the byte layout of a deep image that it would cut to 8 bits; else None."""
    tiles = getattr(image, "tile", None)
    arguments = tiles[0].args if tiles and image.mode in ("RGB", "RGBA") else None
    if tiles and isinstance(arguments, tuple) and tiles[0].codec_name.startswith("ppm"):
        return tiles[0].codec_name if arguments[-1] > 255 else None
    layout = arguments[0] if isinstance(arguments, tuple) and arguments else arguments
    return layout if isinstance(layout, str) and _DEEP.fullmatch(layout) else None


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
