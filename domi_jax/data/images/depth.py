"""Images of more than 8 bits, such as scans and thermal frames, on one scale for a data set."""

import sys
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFile

FULL_RANGE = (0.0, 65535.0)
Levels = tuple[float, float, float, float]
"""The least value, the two between which all but a thousandth at each end lie, the greatest."""

_SWAPPED = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_deep(image: Image.Image) -> bool:
    """Ask before the image is loaded."""
    return image.mode[0] in "IF" or _colour_layout(image) is not None


def deep_values(image: Image.Image, reopen: Callable[[], Image.Image]) -> np.ndarray:
    """`[h, w]` or `[h, w, 3]` in float32."""
    layout = _colour_layout(image)
    if layout is None:
        return np.asarray(image).astype(np.float32)
    # Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
    high, other = np.asarray(image), reopen()
    assert isinstance(other, ImageFile.ImageFile)
    swapped = layout[:-1] + _SWAPPED[layout[-1]]
    other.tile = [
        tile._replace(
            args=swapped if isinstance(tile.args, str) else (swapped, *(tile.args or ())[1:])
        )
        for tile in other.tile
    ]
    return high.astype(np.float32) * 256 + np.asarray(other)


def levels(values: np.ndarray) -> Levels | None:
    known = values[np.isfinite(values)]
    if not len(known):
        return None
    low, high = np.quantile(known[:: len(known) // 65536 + 1], (0.001, 0.999), method="nearest")
    return float(known.min()), float(low), float(high), float(known.max())


def common_range(all_levels: list[Levels]) -> tuple[float, float]:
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


def _colour_layout(image: Image.Image) -> str | None:
    tiles = getattr(image, "tile", None)
    arguments = tiles[0].args if tiles and image.mode == "RGB" else None
    layout = arguments[0] if isinstance(arguments, tuple) and arguments else arguments
    return layout if layout in ("RGB;16B", "RGB;16L", "RGB;16N") else None
