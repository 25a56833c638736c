"""The DPP's most likely set, greedily: each row multiplies det(L_Y) the most. O(nk(d + k)).

That factor is q² times the row's residual in a Cholesky factorisation of the rows so far.
"""

import numpy as np

from domi_jax.sampling.factor import EXPLAINED, StoredFactor
from domi_jax.sampling.programs import check_memory
from domi_jax.sampling.request import Details, PreparedSampler, Request
from domi_jax.sampling.samplers.ordered import PickedRows, prepare_ordered


def prepare(request: Request) -> PreparedSampler:
    similarity, odds = request.similarity, request.weights**2
    n, given = len(similarity), len(request.included)
    work = f"greedy on {request.k + given:,} of {n:,} rows"
    check_memory((request.k + 2 * given) * n, work, "lower k, or use kcenter")
    included = StoredFactor.conditioned_on(similarity, request.included) if given else None
    start, floor = included.size if included else 0, EXPLAINED * similarity.diagonal
    past_rank = 0  # the most picks of a list that came after the kernel's rank was used up
    details: Details = {"path": "on-demand", "past_rank": past_rank}

    def order(first: int | None) -> np.ndarray:
        nonlocal past_rank
        picked = PickedRows(request)
        factor, size = np.empty((start + request.k, n)), start
        residual = (included.residual if included else similarity.diagonal).copy()
        if included:
            factor[:start] = included.to_numpy()
        for step in range(request.k):
            # Past the kernel's rank every gain is 0, and the tie goes to the farthest row.
            row = first if step == 0 and first is not None else picked.best_next(residual * odds)
            similarities, distances = similarity.row(row)
            picked.add(row, distances)
            if residual[row] > 0:
                new_row = np.dot(-factor[:size, row], factor[:size], out=factor[size])
                new_row += similarities
                new_row /= np.sqrt(residual[row])
                residual -= new_row**2
                residual[residual < floor] = 0
                size += 1
        details["past_rank"] = past_rank = max(past_rank, request.k - (size - start))
        return np.array(picked.rows)

    return prepare_ordered(request, order, details)
