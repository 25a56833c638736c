"""What stays of a photo when it is tagged, renamed or moved: its pixels.

Campaigns store these digests, so they must not change.
"""

import hashlib
import io
from datetime import datetime
from typing import BinaryIO

from PIL import ExifTags, Image

from domi_jax.data.images.decoding import open_image
from domi_jax.data.images.metadata import without_metadata

DIGEST_LENGTH = 24
_JPEG, _SCAN, _END, _FIRST_TAG = b"\xff\xd8", 0xDA, b"\xff\xd9", 0xE0


def digest_of(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:DIGEST_LENGTH]


def photo_digest(file: BinaryIO) -> str:
    """A JPEG counts by its compressed pixels, since decoders differ in how they round."""
    content = file.read()
    if content.startswith(_JPEG):
        return digest_of(_compressed_pixels(content))
    with open_image(
        io.BytesIO(without_metadata(content) if content[1:4] == b"PNG" else content)
    ) as image:
        pixels = image.convert("RGBA") if image.mode in ("P", "PA") else image
        return digest_of(str(pixels.size).encode(), pixels.tobytes())


def _compressed_pixels(content: bytes) -> bytes:
    """The tables and the scans, without the tags in front of them and whatever follows them."""
    kept, at = [], len(_JPEG)
    while content[at : at + 1] == b"\xff" and at + 1 < len(content) and content[at + 1] != _SCAN:
        stop = at + 2 + int.from_bytes(content[at + 2 : at + 4])
        if content[at + 1] < _FIRST_TAG:
            kept.append(content[at:stop])
        at = stop
    return b"".join(kept) + content[at:].partition(_END)[0]


def time_taken(file: BinaryIO) -> float | None:
    """In seconds, if the camera has noted it."""
    try:
        with open_image(file) as image:
            tags = image.getexif() if "exif" in image.info else Image.Exif()
            text = tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        return (datetime.strptime(str(text), "%Y:%m:%d %H:%M:%S") - datetime.min).total_seconds()
    except Exception:  # a damaged block raises whatever its bytes lead to
        return None
