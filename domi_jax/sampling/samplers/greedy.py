"""The DPP's most likely set, greedily: each row multiplies det(L_Y) the most. O(nk(d + k))."""

from typing import Any

import numpy as np

from domi_jax.sampling.factor import EXPLAINED, condition
from domi_jax.sampling.frontier import Frontier
from domi_jax.sampling.programs import check_memory
from domi_jax.sampling.request import Prepared, Request, prepare_ordered


def prepare(request: Request) -> Prepared:
    similarity, odds = request.similarity, request.weights**2
    details: dict[str, Any] = {"path": "on-demand", "past_rank": 0}
    n, given = len(similarity), len(request.included)
    work = f"greedy on {request.k + given:,} of {n:,} rows"
    check_memory((request.k + 2 * given) * n, work, "lower k, or use kcenter")
    opening = condition(similarity, request.included) if given else None
    start, floor = opening.size if opening else 0, EXPLAINED * similarity.diagonal

    def order(first: int | None) -> np.ndarray:
        frontier = Frontier(request)
        factor, size = np.empty((start + request.k, n)), start
        residual = (opening.residual if opening else similarity.diagonal).copy()
        if opening:
            factor[:start] = opening.to_numpy()
        for step in range(request.k):
            # Past the kernel's rank every gain is 0, and the tie goes to the farthest row.
            row = first if step == 0 and first is not None else frontier.best(residual * odds)
            similarities, distances = similarity.row(row)
            frontier.add(row, distances)
            if residual[row] > 0:
                new = np.dot(-factor[:size, row], factor[:size], out=factor[size])
                new += similarities
                new /= np.sqrt(residual[row])
                residual -= new**2
                residual[residual < floor] = 0
                size += 1
        details["past_rank"] = max(details["past_rank"], request.k - (size - start))
        return np.array(frontier.picked)

    return prepare_ordered(request, order, details)
