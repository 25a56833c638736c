"""The DPP's most likely set, greedily: each row multiplies det(L_Y) the most. O(nk(d + k))."""

from typing import Any

import numpy as np

from domi_jax.sampling.factor import EXPLAINED, condition
from domi_jax.sampling.frontier import Frontier
from domi_jax.sampling.request import Plan, Request, ordered_plan


def prepare(request: Request) -> Plan:
    similarity, odds = request.similarity, request.weights**2
    details: dict[str, Any] = {"path": "on-demand", "past_rank": 0}

    def order(first: int | None) -> np.ndarray:
        frontier = Frontier(request)
        (factor, residual), size = condition(similarity, request.included, room=request.k)
        start = size
        for step in range(request.k):
            # Past the kernel's rank every gain is 0, and the tie goes to the farthest row.
            row = first if step == 0 and first is not None else frontier.best(residual * odds)
            similarities, distances = similarity.row(row)
            frontier.add(row, distances)
            if residual[row] > 0:
                unexplained = similarities - factor[:size, row] @ factor[:size]
                factor[size] = unexplained / np.sqrt(residual[row])
                residual -= factor[size] ** 2
                residual[residual < EXPLAINED * similarity.diagonal] = 0
                size += 1
        details["past_rank"] = max(details["past_rank"], request.k - (size - start))
        return np.array(frontier.picked)

    return ordered_plan(request, order, details)
