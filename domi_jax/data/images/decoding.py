"""One encoded image: a cheap check, and a full decode to a fixed shape."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, TypeVar

import numpy as np
from PIL import Image, TiffImagePlugin

from domi_jax.core.errors import DomiError
from domi_jax.data.images import depth, metadata

T = TypeVar("T")

MAX_PIXELS = 80_000_000
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif"),
    *(".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm"),
)
# Pillow's other plugins include ones that run external programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_ENDINGS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82", "GIF": b"\x00;"}
_QUARTER_TURNS = (5, 6, 7, 8)
_TOO_LARGE = f"has more than the {MAX_PIXELS:,} pixels allowed"


@dataclass(frozen=True, slots=True)
class ImageHeader:
    """What a check learns of an image. Its height and width are those of the upright image."""

    height: int
    width: int
    grey: bool
    file_size: int
    levels: depth.PixelLevels | None  # of an image with more than 8 bits


def inspect(file: BinaryIO, thorough: bool) -> ImageHeader:
    """Check an image. It is decoded only if `thorough`, or if it is deep or may be cut short."""
    file_size = file.seek(0, os.SEEK_END)
    return _retry_without_metadata(partial(_inspect, thorough=thorough, file_size=file_size), file)


def decode(file: BinaryIO, shape: tuple[int, ...], grey_range: tuple[float, float]) -> np.ndarray:
    """uint8 pixels of `shape` (height, width, and 1 or 3 channels), upright and opaque."""
    height, width, channels = shape
    image = decode_upright(file, 2 * max(height, width), grey_range)
    image = image.convert("L" if channels == 1 else "RGB")
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


def decode_upright(file: BinaryIO, side: int, grey_range: tuple[float, float]) -> Image.Image:
    """In its own proportions, with a short side of at least `side` if it has that."""
    return _retry_without_metadata(partial(_upright, side=side, grey_range=grey_range), file)


def describe_error(error: Exception) -> str:
    """What is wrong with an image, given what `inspect` or `decode` raised."""
    if isinstance(error, DomiError):
        return str(error)
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "is missing"
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    if isinstance(error, Image.UnidentifiedImageError):
        return f"is corrupt, or in none of the formats {', '.join(_FORMATS)}"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read ({error.strerror})"
    return "is corrupt or cut short"


def _retry_without_metadata(work: Callable[[BinaryIO], T], file: BinaryIO) -> T:
    try:
        return work(file)
    except (DomiError, Image.DecompressionBombError, MemoryError):
        raise
    except Exception:  # Pillow gives up on a whole file over one odd text chunk or profile
        file.seek(0)
        return work(io.BytesIO(metadata.without_metadata(file.read())))


def on_white(image: Image.Image) -> Image.Image:
    """With a white background behind any transparency."""
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def open_image(file: BinaryIO) -> Image.Image:
    """Open it without decoding it, if it is in a safe format and not too large."""
    image = Image.open(file, formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise DomiError(_TOO_LARGE)
    return image


def _inspect(file: BinaryIO, thorough: bool, file_size: int) -> ImageHeader:
    file.seek(max(0, file.seek(0, os.SEEK_END) - 8))
    tail, levels = file.read(), None
    with open_image(file) as image:
        width, height = image.size
        # Without the first test, Pillow decodes a whole PNG in search of EXIF.
        if "exif" in image.info and metadata.orientation(image) in _QUARTER_TURNS:
            width, height = height, width
        grey = Image.getmodebase(image.mode) == "L"
        if depth.is_deep(image):
            levels = depth.levels(depth.deep_values(image, partial(open_image, file)))
        elif thorough or not _is_complete(image, file_size, tail):
            _upright(file, 16, depth.FULL_RANGE).convert("RGB")
    return ImageHeader(height, width, grey, file_size, levels)


def _is_complete(image: Image.Image, file_size: int, tail: bytes) -> bool:
    """Whether the file shows, without being decoded, that it was not cut short."""
    if image.format in _ENDINGS:
        return tail.endswith(_ENDINGS[image.format])
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        starts = image.tag_v2.get(TiffImagePlugin.STRIPOFFSETS, ())
        lengths = image.tag_v2.get(TiffImagePlugin.STRIPBYTECOUNTS, ())
        return max(map(sum, zip(starts, lengths, strict=False)), default=np.inf) <= file_size
    return image.format == "WEBP"  # opening one already checks its length


def _upright(file: BinaryIO, side: int, grey_range: tuple[float, float]) -> Image.Image:
    """Opaque, in 8 bits, and not reduced to a short side of less than `side`."""
    image = stored = open_image(file)
    # A JPEG decodes several times faster at a reduced scale. Square, as it may yet be turned.
    stored.draft(None, (side, side))
    if depth.is_deep(stored):
        values = depth.deep_values(stored, partial(open_image, file))
        image = Image.fromarray(depth.as_bytes(values, grey_range))
        if stored.mode == "RGBA":
            image.putalpha(stored.getchannel("A"))
    stored.load()
    if (turn := metadata.TURNS.get(metadata.orientation(stored))) is not None:
        image = image.transpose(turn)
    return on_white(image)
