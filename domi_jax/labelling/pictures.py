"""A row's photo or molecule for people to see: uncropped, and in its own proportions."""

import base64
import io
from collections.abc import Sequence
from functools import partial
from typing import BinaryIO

import numpy as np
from PIL import Image

from domi_jax.campaign.identity.description import JPEG_START
from domi_jax.core.data import DomainData
from domi_jax.core.rows import MoleculeRows
from domi_jax.data.images.decoding import decode_upright
from domi_jax.data.images.depth import FULL_RANGE
from domi_jax.data.images.rows import ImageRows
from domi_jax.report.selection.thumbnails import thumbnails

GRID_SIZE, FULL_SIZE = 400, 8192  # the longer side, in pixels
_MOLECULE_SIDE = 800


def picture_of_file(file: BinaryIO, side: int, grey_range: Sequence[float] | None = None) -> bytes:
    """A JPEG or a PNG, no larger than `side`. At `FULL_SIZE`, a JPEG file is passed on as it is."""
    content = file.read()
    if side == FULL_SIZE and content.startswith(JPEG_START):
        return content
    low, high = grey_range or FULL_RANGE
    return _image_bytes(decode_upright(io.BytesIO(content), side // 2, (low, high)), side)


def picture_of_row(data: DomainData, row: int, side: int) -> bytes:
    if isinstance(data.x, MoleculeRows):
        return _image_bytes(Image.fromarray(data.x.drawing(row, min(side, _MOLECULE_SIDE))), side)
    photos = data.photos
    assert photos is not None
    if isinstance(photos, ImageRows):
        read = partial(picture_of_file, side=side, grey_range=photos.encoding().grey_range)
        return next(photos.each(read, np.array([row])))
    height, width = photos.shape[1:3]
    # Photos in an array may be on any scale, which `thumbnails` knows. It draws them square.
    square = base64.b64decode(thumbnails(data, [np.array([row])], max(height, width))[0])
    return _image_bytes(Image.open(io.BytesIO(square)).resize((width, height)), side)


def media_type(picture: bytes) -> str:
    return "image/jpeg" if picture.startswith(JPEG_START) else "image/png"


def _image_bytes(image: Image.Image, side: int) -> bytes:
    image, buffer = image.convert("RGB"), io.BytesIO()
    image.thumbnail((side, side))
    # A PNG of more than a million pixels takes too long to write.
    lossless = side == FULL_SIZE and image.width * image.height <= 2**20
    image.save(buffer, "PNG" if lossless else "JPEG", quality=92 if side == FULL_SIZE else 85)
    return buffer.getvalue()
