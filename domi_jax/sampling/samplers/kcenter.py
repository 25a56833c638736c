"""Farthest-first traversal, within a factor 2 of the smallest covering radius: O(nkd)."""

import numpy as np

from domi_jax.sampling.frontier import Frontier
from domi_jax.sampling.request import Plan, Request, ordered_plan


def prepare(request: Request) -> Plan:
    def order(first: int | None) -> np.ndarray:
        frontier = Frontier(request)
        if first is not None:
            frontier.add(first)
        while len(frontier.picked) < request.k:
            frontier.add(frontier.best())
        return np.array(frontier.picked)

    return ordered_plan(request, order, {"path": "on-demand"})
