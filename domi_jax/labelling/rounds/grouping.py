"""Which of a round's rows a person can label at one go: the frames of a burst, or rows alike."""

import numpy as np

from domi_jax.campaign.identity.photos import time_taken
from domi_jax.core.data import DomainData
from domi_jax.core.rows import shift_and_scale
from domi_jax.core.threads import one_blas_thread
from domi_jax.data.images.rows import ImageRows

LARGEST_GROUP = 20
LONGEST_PAUSE = 60  # seconds between two frames of one burst
_SIDE = 16  # pixels that a photo without an encoder is compared by
_ROWS_AT_ONCE = 256


def bursts_in(data: DomainData, rows: np.ndarray) -> list[int]:
    """As the data names them, or else by the times that the camera has noted."""
    if data.sequences is not None:
        return np.unique(data.sequences[rows], return_inverse=True)[1].tolist()
    if not isinstance(data.photos, ImageRows):
        return list(range(len(rows)))
    times = np.array(list(data.photos.each(time_taken, rows)), float)
    order = np.lexsort((times, data.domain_ids[rows]))
    goes_on = (np.diff(times[order]) <= LONGEST_PAUSE) & (
        np.diff(data.domain_ids[rows][order]) == 0
    )
    bursts = np.empty(len(rows), int)
    bursts[order] = np.cumsum([0, *~goes_on])
    return bursts.tolist()


@one_blas_thread
def groups_in(data: DomainData, rows: np.ndarray) -> list[int]:
    """Rows are cut in two by 2-means, until each group is small. No label has a say."""
    points, groups, waiting = _points(data, rows), np.zeros(len(rows), int), [np.arange(len(rows))]
    number = 0
    while waiting:
        members = waiting.pop()
        if len(members) <= LARGEST_GROUP:
            groups[members], number = number, number + 1
        else:
            side = _two_means(points[members])
            waiting += [members[side], members[~side]]
    return groups.tolist()


def _points(data: DomainData, rows: np.ndarray) -> np.ndarray:
    parts = (data.x[rows[at : at + _ROWS_AT_ONCE]] for at in range(0, len(rows), _ROWS_AT_ONCE))
    if data.x.ndim == 4:
        down, across = (-(-side // _SIDE) for side in data.x.shape[1:3])
        thinned = np.concatenate([part[:, ::down, ::across] for part in parts])
        return thinned.reshape(len(rows), -1).astype(np.float32)
    points = np.concatenate(list(parts))
    return points * shift_and_scale(points, data.encoding.embedding_numbers)[1]


def _two_means(points: np.ndarray) -> np.ndarray:
    """A mask of one side, which has at least an eighth of the points."""
    points = points - points.mean(axis=0)
    direction = points[np.argmax(np.einsum("ij,ij->i", points, points))]
    for _ in range(5):  # toward the main direction
        direction = points.T @ (points @ direction)
        direction /= np.linalg.norm(direction) or 1
    order = np.argsort(along := points @ direction, kind="stable")
    sizes = np.arange(1, len(points))
    between = np.cumsum(along[order])[:-1] ** 2 / (sizes * (len(points) - sizes))
    between[np.minimum(sizes, len(points) - sizes) < len(points) // 8] = -1
    side = np.zeros(len(points), bool)
    side[order[: np.argmax(between) + 1]] = True
    return side
