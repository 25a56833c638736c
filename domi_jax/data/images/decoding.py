"""One encoded image: a cheap check, and a full decode to a fixed shape."""

import os
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from domi_jax.core.errors import DomiError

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
class Header:
    height: int
    width: int
    grey: bool
    file_size: int


def inspect(file: BinaryIO, thorough: bool) -> Header:
    """The header. The image is decoded only if `thorough`, or if it may have been cut short."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(max(0, file_size - 8))
    tail = file.read()
    with _open(file) as image:
        width, height = image.size
        # Without the first test, Pillow decodes a whole PNG in search of EXIF.
        if (
            "exif" in image.info
            and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        ):
            width, height = height, width
        grey = Image.getmodebase(image.mode) == "L"
        if thorough or not _is_complete(image, file_size, tail):
            _pixels(image, (8, 8, 3))
    return Header(height, width, grey, file_size)


def decode(file: BinaryIO, shape: tuple[int, ...]) -> np.ndarray:
    """uint8 pixels of `shape` (height, width, and 1 or 3 channels), upright and opaque."""
    with _open(file) as image:
        return _pixels(image, shape)


def explain(error: Exception) -> str:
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


def _open(file: BinaryIO) -> Image.Image:
    image = Image.open(file, formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise DomiError(_TOO_LARGE)
    if image.mode == "F":
        raise DomiError("has floating-point pixels, and only 8 and 16 bits are read")
    return image


def _is_complete(image: Image.Image, file_size: int, tail: bytes) -> bool:
    if image.format in _ENDINGS:
        return tail.endswith(_ENDINGS[image.format])
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        starts = image.tag_v2.get(TiffImagePlugin.STRIPOFFSETS, ())
        lengths = image.tag_v2.get(TiffImagePlugin.STRIPBYTECOUNTS, ())
        return max(map(sum, zip(starts, lengths, strict=False)), default=np.inf) <= file_size
    return image.format == "WEBP"  # opening one already checks its length


def _pixels(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    height, width, channels = shape
    # A JPEG decodes several times faster at a reduced scale. Square, as it may yet be turned.
    image.draft(None, (2 * max(height, width),) * 2)
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values at 255.
        image = Image.fromarray(np.rint(np.asarray(image).clip(0, 65535) / 257).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)
