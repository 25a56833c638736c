"""For MatchDG: turns ordinary steps into steps of same-class matches across domains."""

import numpy as np

from domi_jax.core.batches import PADDING
from domi_jax.core.data import DomainData

EXACT_UP_TO = 1024  # candidates
_QUERIES_AT_ONCE = 1024
_POINTS_FOR_A_SPLIT = 64


def match(
    rows: np.ndarray,
    data: DomainData,
    training_rows: np.ndarray,
    representation: np.ndarray | None,
    random: np.random.Generator,
) -> np.ndarray:
    """Matched rows `[steps, domains, examples]`, with `PADDING` where a domain lacks the class.

    In each column of `rows`, the example of one random domain stays as the anchor. Every other
    domain gives its training row of the anchor's class that is nearest by cosine in
    `representation [len(training_rows), d]`, or a random one while there is no representation.
    Among more than `EXACT_UP_TO` rows it finds only a near one, so that the cost grows linearly.
    """
    anchor_slot = np.argmax(random.random(rows.shape) + (rows != PADDING), axis=1, keepdims=True)
    anchors = np.broadcast_to(np.take_along_axis(rows, anchor_slot, axis=1), rows.shape)

    # A cell is a pair of a domain and a class. Sorted by cell, its rows are `by_cell[start:stop]`.
    classes = np.int64(len(data.class_names))
    wanted = data.domain_ids[rows.max(axis=2, keepdims=True)] * classes + data.class_ids[anchors]
    cells = data.domain_ids[training_rows] * classes + data.class_ids[training_rows]
    by_cell = np.argsort(cells, kind="stable")
    start = np.searchsorted(cells[by_cell], wanted, "left")
    stop = np.searchsorted(cells[by_cell], wanted, "right")
    has_match = (stop > start) & (anchors != PADDING)
    start, stop = start[has_match], stop[has_match]
    if representation is None:
        picks = random.integers(start, stop)
    else:
        vectors = representation / (np.linalg.norm(representation, axis=1, keepdims=True) + 1e-12)
        queries = np.searchsorted(training_rows, anchors[has_match])
        picks = _nearest_in_cells(vectors, queries, by_cell, start, stop)

    matched = np.full(rows.shape, PADDING)
    matched[has_match] = training_rows[by_cell[picks]]
    np.put_along_axis(matched, anchor_slot, anchors[:, :1], axis=1)
    return matched


def _nearest_in_cells(
    vectors: np.ndarray,
    queries: np.ndarray,
    by_cell: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
) -> np.ndarray:
    """For each query, the position in `by_cell` of its nearest row between its start and stop."""
    picks = np.empty(len(queries), np.int64)
    order = np.argsort(start, kind="stable")
    for same_cell in np.split(order, np.flatnonzero(np.diff(start[order])) + 1):
        offset = start[same_cell[0]]
        candidates = by_cell[offset : stop[same_cell[0]]]
        picks[same_cell] = offset + _nearest(vectors, queries[same_cell], candidates)
    return picks


def _nearest(vectors: np.ndarray, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Positions in `candidates`, which are halved along their widest direction until few remain."""
    points = vectors[candidates]
    if len(candidates) <= EXACT_UP_TO:
        parts = np.array_split(queries, len(queries) // _QUERIES_AT_ONCE + 1)
        return np.concatenate([np.argmax(vectors[part] @ points.T, axis=1) for part in parts])
    sample = points[:: len(points) // _POINTS_FOR_A_SPLIT]
    sample = sample - sample.mean(axis=0)
    direction = np.linalg.eigh(sample @ sample.T)[1][:, -1] @ sample
    heights = points @ direction
    lower, upper = np.array_split(np.argsort(heights, kind="stable"), 2)
    is_above = vectors[queries] @ direction >= heights[upper[0]]
    picks = np.empty(len(queries), np.int64)
    for half, in_half in ((lower, ~is_above), (upper, is_above)):
        if in_half.any():
            picks[in_half] = half[_nearest(vectors, queries[in_half], candidates[half])]
    return picks
