"""One encoded image: a cheap check, and a full decode, even if its metadata is damaged."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from domi_jax.core.errors import DomiError
from domi_jax.data.images import depth

T = TypeVar("T")

MAX_PIXELS = 80_000_000
DEFAULT_SIZE = 224  # larger images are resized
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif"),
    *(".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm"),
)
# Pillow's other plugins include ones that run external programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_ENDINGS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82", "GIF": b"\x00;"}
_QUARTER_TURNS = (5, 6, 7, 8)
_TOO_LARGE = f"has more than the {MAX_PIXELS:,} pixels allowed"
_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_KEPT = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT", b"IEND")
_PNG_HEADER_BYTES = 1024  # more are metadata, which differs from file to file
_JPEG = b"\xff\xd8"
_JPEG_SCAN, _JPEG_FIRST_APPLICATION, _JPEG_EXIF, _JPEG_ADOBE = 0xDA, 0xE0, 0xE1, 0xEE
# Applications' data, comments and Huffman tables say nothing of an image's size or colours.
_JPEG_SKIPPED = {*range(_JPEG_FIRST_APPLICATION, _JPEG_ADOBE), 0xFE, 0xC4}
# By EXIF's orientation, what makes the image upright.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageHeader(NamedTuple):
    """What a check learns of an image.

    Its height and width are those of the upright image, unless it is too large to keep its size.
    """

    height: int
    width: int
    grey: bool
    file_size: int
    levels: depth.PixelLevels | None  # of an image with more than 8 bits


def inspect(file: BinaryIO, thorough: bool) -> ImageHeader:
    """Check an image. It is decoded only if `thorough`, or if it is deep or may be cut short."""
    header, may_be_turned = (b"", False) if thorough else _bare_header(file)
    # The photos of a camera share their bare header, so Pillow reads only that of the first.
    if header and (plain := _plain_image(header)):
        height, width, grey, ending = plain
        file_size, tail = _size_and_tail(file)
        if tail.endswith(ending) and (max(height, width) > DEFAULT_SIZE or not may_be_turned):
            return ImageHeader(height, width, grey, file_size, None)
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
        return work(io.BytesIO(without_metadata(file.read())))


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


def _bare_header(file: BinaryIO) -> tuple[bytes, bool]:
    """What Pillow needs to open a PNG or JPEG, or else b"", and whether that leaves out EXIF."""
    if (start := file.read(2)) != _JPEG:
        head = start + file.read(_PNG_HEADER_BYTES)
        pixels = head.find(b"IDAT") if head.startswith(_PNG) else -1
        return head[: pixels - 4] + bytes(4) + b"IDAT" if pixels > 0 else b"", False
    parts, has_exif = [start], False
    while len(head := file.read(4)) == 4 and head[0] == 0xFF:
        marker, length = head[1], max(int.from_bytes(head[2:]) - 2, 0)
        if marker in _JPEG_SKIPPED:
            has_exif |= marker == _JPEG_EXIF
            file.seek(length, os.SEEK_CUR)
            continue
        parts += head, file.read(length)
        if marker == _JPEG_SCAN:
            return b"".join(parts), has_exif
    return b"", False


@lru_cache(maxsize=256)
def _plain_image(header: bytes) -> tuple[int, int, bool, bytes] | None:
    """Its `_shape` and how its file must end; None if it is deep or Pillow finds a fault."""
    with suppress(Exception), open_image(io.BytesIO(header)) as image:
        return None if depth.is_deep(image) else (*_shape(image), _ENDINGS[str(image.format)])
    return None


def _shape(image: Image.Image) -> tuple[int, int, bool]:
    """Its upright height and width, and whether it is grey."""
    width, height = image.size
    # Without the first test, Pillow decodes a whole PNG in search of EXIF.
    if "exif" in image.info and _orientation(image) in _QUARTER_TURNS:
        width, height = height, width
    return height, width, Image.getmodebase(image.mode) == "L"


def _size_and_tail(file: BinaryIO) -> tuple[int, bytes]:
    size = file.seek(0, os.SEEK_END)
    return size, file.read(size - file.seek(max(0, size - 8)))


def _inspect(file: BinaryIO, thorough: bool, file_size: int) -> ImageHeader:
    tail, levels = _size_and_tail(file)[1], None
    with open_image(file) as image:
        shape = _shape(image)
        if depth.is_deep(image):
            levels = depth.levels(depth.deep_values(image, partial(open_image, file)))
        elif thorough or not _is_complete(image, file_size, tail):
            _upright(file, 16, depth.FULL_RANGE).convert("RGB")
    return ImageHeader(*shape, file_size, levels)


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
    if (turn := _TURNS.get(_orientation(stored))) is not None:
        image = image.transpose(turn)
    return on_white(image)


def _orientation(image: Image.Image) -> int:
    """EXIF's number for it. Pillow's `exif_transpose` also rewrites other tags, and can fail."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # a damaged block raises whatever its bytes lead to
        return 1


def without_metadata(content: bytes) -> bytes:
    """A PNG or JPEG without its text, profiles and makers' notes. The orientation stays."""
    return _bare_png(content) if content.startswith(_PNG) else _bare_jpeg(content)


def _bare_png(content: bytes) -> bytes:
    chunks, start = [_PNG], len(_PNG)
    while start < len(content):  # a chunk is its length, its type, its data and a checksum
        stop = start + 12 + int.from_bytes(content[start : start + 4])
        if content[start + 4 : start + 8] in _PNG_KEPT:
            chunks.append(content[start:stop])
        start = stop
    return b"".join(chunks)


def _bare_jpeg(content: bytes) -> bytes:
    segments, start = [content[:2]], 2
    # Up to the scan, which holds the pixels, a segment is 0xFF, a marker, its length and its data.
    while start + 1 < len(content) and content[start] == 0xFF and content[start + 1] != _JPEG_SCAN:
        stop = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        marker, is_exif = content[start + 1], content.startswith(b"Exif\0\0", start + 4)
        if marker < _JPEG_FIRST_APPLICATION or marker == _JPEG_ADOBE or is_exif:
            segments.append(content[start:stop])
        start = stop
    return b"".join(segments) + content[start:]
