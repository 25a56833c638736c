"""Farthest-first traversal, within a factor 2 of the smallest covering radius: O(nkd)."""

import numpy as np

from domi_jax.sampling.frontier import Frontier
from domi_jax.sampling.request import Prepared, Request, prepare_ordered


def prepare(request: Request) -> Prepared:
    def order(first: int | None) -> np.ndarray:
        frontier = Frontier(request)
        if first is not None:
            frontier.add(first)
        while len(frontier.picked) < request.k:
            frontier.add(frontier.best())
        return np.array(frontier.picked)

    return prepare_ordered(request, order, {"path": "on-demand"})
