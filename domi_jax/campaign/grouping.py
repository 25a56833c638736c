"""Which of a round's rows the app shows together: the frames of a burst, or similar rows."""

from datetime import datetime
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from domi_jax.core.data import DomainData
from domi_jax.core.row_hashes import row_blocks
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.threads import one_blas_thread
from domi_jax.data.images.decoding import open_image
from domi_jax.data.images.rows import ImageRows

MAX_GROUP_SIZE = 20
MAX_BURST_PAUSE = 60  # seconds between two frames of one burst
_COMPARED_SIDE = 16  # photos without an encoder are compared at so many pixels a side
_POWER_ITERATIONS = 5


def burst_numbers(data: DomainData, rows: np.ndarray) -> list[int]:
    """For each of `rows`, its burst: as the data names it, or else by the camera's clock."""
    if data.sequences is not None:
        return np.unique(data.sequences[rows], return_inverse=True)[1].tolist()
    if not isinstance(data.photos, ImageRows):
        return list(range(len(rows)))
    times = np.array(list(data.photos.each(_time_taken, rows)), float)
    domains = data.domain_ids[rows]
    order = np.lexsort((times, domains))
    continues_burst = (np.diff(times[order]) <= MAX_BURST_PAUSE) & (np.diff(domains[order]) == 0)
    bursts = np.empty(len(rows), int)
    bursts[order] = np.cumsum([0, *~continues_burst])
    return bursts.tolist()


def _time_taken(file: BinaryIO) -> float | None:
    """A photo's EXIF time in seconds, if it has one."""
    try:
        with open_image(file) as image:
            tags = image.getexif() if "exif" in image.info else Image.Exif()
            text = tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        return (datetime.strptime(str(text), "%Y:%m:%d %H:%M:%S") - datetime.min).total_seconds()
    except Exception:  # damaged EXIF data raises errors of many types
        return None


@one_blas_thread
def group_numbers(data: DomainData, rows: np.ndarray, is_shuffled: np.ndarray) -> list[int]:
    """For each of `rows`, its group. Groups are halved by their inputs until each is small.

    The shuffled rows are grouped as they come, so that each finished group is a random sample.
    """
    points, groups = comparable_points((data, rows)), np.zeros(len(rows), int)
    groups[is_shuffled] = np.arange(is_shuffled.sum()) // MAX_GROUP_SIZE
    pending, group_count = [np.flatnonzero(~is_shuffled)], groups.max() + is_shuffled.any()
    while pending:
        members = pending.pop()
        if len(members) <= MAX_GROUP_SIZE:
            groups[members] = group_count
            group_count += 1
        else:
            side = _split_in_two(points[members])
            pending += [members[side], members[~side]]
    return groups.tolist()


def comparable_points(*parts: tuple[DomainData, np.ndarray]) -> np.ndarray:
    """`[rows, d]` for those rows of like data: small copies of photos, or standardised vectors."""
    data = parts[0][0]
    blocks = (block for each, rows in parts for block in row_blocks(each.x, rows))
    if data.x.ndim == 4:
        down, across = (-(-side // _COMPARED_SIDE) for side in data.x.shape[1:3])
        thumbnails = np.concatenate([block[:, ::down, ::across] for block in blocks])
        return thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    points = np.concatenate(list(blocks))
    _, scale = shift_and_scale(points, data.encoding.embedding_numbers)
    return points * scale


def _split_in_two(points: np.ndarray) -> np.ndarray:
    """A mask of one side of the best 2-means cut along the first principal direction.

    Each side gets at least an eighth of the points.
    """
    points = points - points.mean(axis=0)
    direction = points[np.argmax(np.einsum("ij,ij->i", points, points))]
    for _ in range(_POWER_ITERATIONS):
        direction = points.T @ (points @ direction)
        direction /= np.linalg.norm(direction) or 1
    projections = points @ direction
    order, sizes = np.argsort(projections, kind="stable"), np.arange(1, len(points))
    variance_between = np.cumsum(projections[order])[:-1] ** 2 / (sizes * (len(points) - sizes))
    variance_between[np.minimum(sizes, len(points) - sizes) < len(points) // 8] = -1
    side = np.zeros(len(points), bool)
    side[order[: np.argmax(variance_between) + 1]] = True
    return side
