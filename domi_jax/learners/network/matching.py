"""Turns ordinary steps into steps of same-class matches across domains."""

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.selection import PADDING

EXACT_UP_TO = 1024
_QUERIES_AT_ONCE = 1024
_SAMPLE = 64


def match(
    rows: np.ndarray,
    data: DomainData,
    kept: np.ndarray,
    representation: np.ndarray | None,
    random: np.random.Generator,
) -> np.ndarray:
    """Matched rows `[steps, domains, examples]`; -1 where a domain lacks the class.

    In each column of `rows` one example, of a random domain, stays as the anchor. Every other
    domain gives the `kept` row of the anchor's class that is nearest by cosine in
    `representation [len(kept), d]`, or a random one while there is no representation. Among
    more than `EXACT_UP_TO` rows it finds a near one, so that the cost grows linearly.
    """
    anchor_slot = np.argmax(random.random(rows.shape) + (rows != PADDING), axis=1, keepdims=True)
    anchors = np.broadcast_to(np.take_along_axis(rows, anchor_slot, axis=1), rows.shape)
    classes = np.int64(len(data.class_names))
    wanted = data.domain_ids[rows.max(axis=2, keepdims=True)] * classes + data.class_ids[anchors]

    cells = data.domain_ids[kept] * classes + data.class_ids[kept]
    by_cell = np.argsort(cells, kind="stable")
    first, stop = (np.searchsorted(cells[by_cell], wanted, side) for side in ("left", "right"))  # type: ignore[call-overload]
    found = (stop > first) & (anchors != PADDING)
    first, stop = first[found], stop[found]
    if representation is None:
        picks = random.integers(first, stop)
    else:
        unit = representation / (np.linalg.norm(representation, axis=1, keepdims=True) + 1e-12)
        picks = _nearest(unit, np.searchsorted(kept, anchors[found]), by_cell, first, stop)

    matched = np.full(rows.shape, PADDING)
    matched[found] = kept[by_cell[picks]]
    np.put_along_axis(matched, anchor_slot, anchors[:, :1], axis=1)
    return matched


def _nearest(
    unit: np.ndarray, queries: np.ndarray, by_cell: np.ndarray, first: np.ndarray, stop: np.ndarray
) -> np.ndarray:
    """For each query, the position in `by_cell[first:stop]` of its nearest row, plus `first`."""
    picks = np.empty(len(queries), np.int64)
    order = np.argsort(first, kind="stable")
    for asking in np.split(order, np.flatnonzero(np.diff(first[order])) + 1):
        start = first[asking[0]]
        picks[asking] = start + _search(unit, queries[asking], by_cell[start : stop[asking[0]]])
    return picks


def _search(unit: np.ndarray, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Positions in `candidates`, which are halved along their widest direction until few remain."""
    points = unit[candidates]
    if len(candidates) <= EXACT_UP_TO:
        parts = np.array_split(queries, len(queries) // _QUERIES_AT_ONCE + 1)
        return np.concatenate([np.argmax(unit[part] @ points.T, axis=1) for part in parts])
    sample = points[:: len(points) // _SAMPLE]
    sample = sample - sample.mean(axis=0)
    direction = np.linalg.eigh(sample @ sample.T)[1][:, -1] @ sample
    heights = points @ direction
    lower, upper = np.array_split(np.argsort(heights, kind="stable"), 2)
    above = unit[queries] @ direction >= heights[upper[0]]
    picks = np.empty(len(queries), np.int64)
    for half, asking in ((lower, ~above), (upper, above)):
        if asking.any():
            picks[asking] = half[_search(unit, queries[asking], candidates[half])]
    return picks
