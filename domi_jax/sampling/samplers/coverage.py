"""Greedy facility location: each pick most raises Σᵢ qᵢ² · maxⱼ Sᵢⱼ over the *other* rows i.

A row's *cover* is its similarity to the nearest pick. A pick earns nothing for covering itself.
Otherwise an outlier, which gains a full 1 that way, would beat every typical row as soon as the
clusters were roughly covered.
"""

import numpy as np

from domi_jax.core.seeds import generator
from domi_jax.sampling.programs import check_memory
from domi_jax.sampling.request import Details, PreparedSampler, Request
from domi_jax.sampling.samplers.ordered import TIE, PickedRows, prepare_ordered

SMALLEST_SAMPLE, LARGEST_SAMPLE = 4096, 8192  # of rows, which grows with k
ROWS_AT_ONCE = 128


def prepare(request: Request) -> PreparedSampler:
    similarity = request.similarity
    rows, mass = _weighted_sample(request)
    work = f"coverage on {request.k:,} of {len(similarity):,} rows"
    check_memory(len(rows) ** 2, work, "lower k, or use kcenter")
    cover_by = similarity.block(rows, rows)  # [i, j]: the cover that row j would give row i
    no_cover = min(float(cover_by.min()), 0)
    np.fill_diagonal(cover_by, no_cover)

    def gains_between(covered: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """What each row would add to the cover of the rows `covered`, above `low`, up to `high`."""
        total = np.zeros(len(rows))
        for start in range(0, len(covered), ROWS_AT_ONCE):
            part = covered[start : start + ROWS_AT_ONCE]
            rise = np.minimum(cover_by[part], high[part, None]) - low[part, None]
            total += mass[part] @ np.maximum(rise, 0, out=rise)
        return total

    initial_cover = np.full(len(rows), no_cover)
    for start in range(0, len(request.included), ROWS_AT_ONCE):
        block = similarity.block(request.included[start : start + ROWS_AT_ONCE], rows)
        initial_cover = np.maximum(initial_cover, block.max(axis=0))
    initial_gains = gains_between(np.arange(len(rows)), initial_cover, np.full(len(rows), np.inf))

    def order(first: int | None) -> np.ndarray:
        picked, cover, gains = PickedRows(request), initial_cover, initial_gains.copy()
        scores = np.zeros(len(similarity))
        for step in range(request.k):
            # Once no row can help another, the tie goes to the farthest row.
            scores[rows] = np.where(gains > TIE * 1e-3 * mass.sum(), gains, 0)
            row = first if step == 0 and first is not None else picked.best_next(scores)
            similarities, distances = similarity.row(row)
            picked.add(row, distances)
            new_cover = np.where(rows == row, np.inf, np.maximum(cover, similarities[rows]))
            # Only the rows whose cover rose change any gain: about n/step of them.
            gains -= gains_between(np.flatnonzero(new_cover > cover), cover, new_cover)
            cover = new_cover
        return np.array(picked.rows)

    sampled = len(rows) < len(request.candidates)
    details: Details = {"path": "subsampled", "rows": len(rows)} if sampled else {"path": "dense"}
    return prepare_ordered(request, order, details)


def _weighted_sample(request: Request) -> tuple[np.ndarray, np.ndarray]:
    """The candidates and their masses q². Of too many, a priority sample with unbiased masses."""
    rows, mass = request.candidates, request.weights[request.candidates] ** 2
    count = int(np.clip(4 * request.k, SMALLEST_SAMPLE, LARGEST_SAMPLE))
    if len(rows) <= count:
        return rows, mass
    priority = mass / (1 - generator(request.seed, "coverage").random(len(rows)))
    ranked = np.argpartition(-priority, count)
    sample = np.sort(ranked[:count])
    return rows[sample], np.maximum(mass[sample], priority[ranked[count]])
