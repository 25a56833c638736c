"""Greedy facility location: each pick most raises Σᵢ qᵢ² · maxⱼ Sᵢⱼ over the *other* rows i.

A row earns nothing for standing for itself. Otherwise an outlier, which gains a full 1 that way,
would beat every typical row as soon as the clusters were roughly covered.
"""

import numpy as np

from domi_jax.core.seeds import generator
from domi_jax.sampling.frontier import TIE, Frontier
from domi_jax.sampling.programs import check_memory
from domi_jax.sampling.request import Prepared, Request, prepare_ordered

FEWEST_ROWS, MOST_ROWS = 4096, 8192
ROWS_AT_ONCE = 128


def prepare(request: Request) -> Prepared:
    similarity = request.similarity
    rows, mass = _stand_ins(request)
    work = f"coverage on {request.k:,} of {len(similarity):,} rows"
    check_memory(len(rows) ** 2, work, "lower k, or use kcenter")
    served = similarity.block(rows, rows)  # [i, j]: how well row j stands for row i
    floor = min(float(served.min()), 0)
    np.fill_diagonal(served, floor)

    def gain(clients: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """What each row would add to the cover of `clients`, between two levels of cover."""
        total = np.zeros(len(rows))
        for at in range(0, len(clients), ROWS_AT_ONCE):
            part = clients[at : at + ROWS_AT_ONCE]
            raised = np.minimum(served[part], high[part, None]) - low[part, None]
            total += mass[part] @ np.maximum(raised, 0, out=raised)
        return total

    opening_cover = np.full(len(rows), floor)
    for at in range(0, len(request.included), ROWS_AT_ONCE):
        block = similarity.block(request.included[at : at + ROWS_AT_ONCE], rows)
        opening_cover = np.maximum(opening_cover, block.max(axis=0))
    opening_gains = gain(np.arange(len(rows)), opening_cover, np.full(len(rows), np.inf))

    def order(first: int | None) -> np.ndarray:
        frontier, cover, gains = Frontier(request), opening_cover, opening_gains.copy()
        scores = np.zeros(len(similarity))
        for step in range(request.k):
            # Once no row can help another, the tie goes to the farthest row.
            scores[rows] = np.where(gains > TIE * 1e-3 * mass.sum(), gains, 0)
            row = first if step == 0 and first is not None else frontier.best(scores)
            similarities, distances = similarity.row(row)
            frontier.add(row, distances)
            raised = np.where(rows == row, np.inf, np.maximum(cover, similarities[rows]))
            # Only the rows whose cover rose change any gain: about n/step of them.
            gains -= gain(np.flatnonzero(raised > cover), cover, raised)
            cover = raised
        return np.array(frontier.picked)

    sampled = len(rows) < len(request.candidates)
    details = {"path": "subsampled", "rows": len(rows)} if sampled else {"path": "dense"}
    return prepare_ordered(request, order, details)


def _stand_ins(request: Request) -> tuple[np.ndarray, np.ndarray]:
    """The candidates and their masses q², or a priority sample with unbiased masses."""
    rows, mass = request.candidates, request.weights[request.candidates] ** 2
    count = int(np.clip(4 * request.k, FEWEST_ROWS, MOST_ROWS))
    if len(rows) <= count:
        return rows, mass
    priority = mass / (1 - generator(request.seed, "coverage").random(len(rows)))
    ranked = np.argpartition(-priority, count)
    kept = np.sort(ranked[:count])
    return rows[kept], np.maximum(mass[kept], priority[ranked[count]])
