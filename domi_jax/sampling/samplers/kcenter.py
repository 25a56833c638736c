"""Farthest-first traversal, within a factor 2 of the smallest covering radius: O(nkd)."""

import numpy as np

from domi_jax.sampling.request import PreparedSampler, Request
from domi_jax.sampling.samplers.ordered import PickedRows, prepare_ordered


def prepare(request: Request) -> PreparedSampler:
    def order(first: int | None) -> np.ndarray:
        picked = PickedRows(request)
        if first is not None:
            picked.add(first)
        while len(picked.rows) < request.k:
            picked.add(picked.best_next())
        return np.array(picked.rows)

    return prepare_ordered(request, order, {"path": "on-demand"})
