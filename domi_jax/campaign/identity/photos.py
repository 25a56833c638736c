"""A digest of a photo's pixels, which stays the same when it is tagged, renamed or moved.

Campaigns store these digests, so they must not change.
"""

import io
from typing import BinaryIO

from domi_jax.core.row_hashes import hex_digest
from domi_jax.data.images.decoding import open_image, without_metadata

JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_START_OF_SCAN, _FIRST_METADATA_MARKER = 0xDA, 0xE0


def photo_digest(file: BinaryIO) -> str:
    """A JPEG is hashed in its compressed form, since decoders differ in how they round."""
    content = file.read()
    if content.startswith(JPEG_START):
        return hex_digest(_jpeg_without_metadata(content))
    if content[1:4] == b"PNG":
        content = without_metadata(content)
    with open_image(io.BytesIO(content)) as image:
        pixels = image.convert("RGBA") if image.mode in ("P", "PA") else image
        return hex_digest(str(pixels.size).encode() + pixels.tobytes())


def _jpeg_without_metadata(content: bytes) -> bytes:
    """Its tables and scans, without the tags in front of them or anything after the image."""
    tables, start = [], len(JPEG_START)
    while start + 1 < len(content) and content[start] == 0xFF:
        if (marker := content[start + 1]) == _START_OF_SCAN:
            break
        stop = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        if marker < _FIRST_METADATA_MARKER:
            tables.append(content[start:stop])
        start = stop
    return b"".join(tables) + content[start:].partition(_JPEG_END)[0]
