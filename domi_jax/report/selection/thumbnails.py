"""Small strips of a domain's images or molecules, and excerpts of its texts."""

import base64
import io
from collections.abc import Sequence

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.rows import MoleculeRows

IMAGES_PER_DOMAIN = 5
TEXTS_PER_DOMAIN = 3
_SIDE = 64
_MOLECULES_PER_DOMAIN, _MOLECULE_SIDE = 2, 200


def thumbnails(data: DomainData, row_lists: Sequence[np.ndarray], side: int = _SIDE) -> list[str]:
    """For each list of rows, its images side by side as a base64 JPEG. Only those are read."""
    if isinstance(data.x, MoleculeRows):
        drawing = data.x.drawing
        strips = (
            [drawing(row, _MOLECULE_SIDE) for row in rows[:_MOLECULES_PER_DOMAIN]]
            for rows in row_lists
        )
        return [_jpeg(np.hstack(strip) / 255) for strip in strips]
    assert data.photos is not None
    blocks = [np.stack([_shrunk(image, side) for image in data.photos[rows]]) for rows in row_lists]
    low, high = 0.0, 255.0
    if data.photos.dtype != np.uint8:
        # All domains share one scale, so that a nearly black camera is not stretched to look
        # normal. It comes from medians, so that one with wild values does not darken the others.
        low = min(0.0, float(np.median([block.min() for block in blocks])))
        high = max(1.0, float(np.median([block.max() for block in blocks])))
    return [_jpeg(np.hstack(list((block - low) / (high - low)))) for block in blocks]


def excerpts(data: DomainData, rows: np.ndarray, length: int = 200) -> list[str]:
    """The start of each row's text, on one line."""
    assert data.originals is not None
    columns = data.originals.texts.values()
    texts = (
        " | ".join(" ".join(column[row][: 4 * length].split()) for column in columns)
        for row in rows
    )
    return [text[:length] + "…" if len(text) > length else text for text in texts]


def _shrunk(image: np.ndarray, side: int) -> np.ndarray:
    """[side, side, 3] float32. Channels that are not colours show as the first one in grey."""
    from PIL import Image

    channels = [0, 1, 2] if image.shape[-1] in (3, 4) else [0, 0, 0]
    planes = (Image.fromarray(image[..., channel].astype(np.float32)) for channel in channels)
    return np.dstack(
        [np.asarray(plane.resize((side, side), Image.Resampling.BOX)) for plane in planes]
    )


def _jpeg(strip: np.ndarray) -> str:
    from PIL import Image

    buffer = io.BytesIO()
    pixels = (255 * strip.clip(0, 1)).round().astype(np.uint8)
    Image.fromarray(pixels).save(buffer, "JPEG", quality=85)
    return base64.b64encode(buffer.getvalue()).decode()
