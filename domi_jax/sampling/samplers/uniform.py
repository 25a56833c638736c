"""Uniformly random rows: the control that every other sampler is compared with."""

import numpy as np

from domi_jax.sampling.request import Plan, Request


def prepare(request: Request) -> Plan:
    def draw(rng: np.random.Generator, lists: int) -> np.ndarray:
        rows = request.candidates
        return np.stack([rng.choice(rows, request.k, replace=False) for _ in range(lists)])

    return Plan(draw, {"path": "none"})
