"""Uniformly random rows: the control that every other sampler is compared with."""

import numpy as np

from domi_jax.sampling.request import Prepared, Request


def prepare(request: Request) -> Prepared:
    def draw(rng: np.random.Generator, lists: int) -> np.ndarray:
        rows = request.candidates
        return np.stack([rng.choice(rows, request.k, replace=False) for _ in range(lists)])

    return Prepared(draw, {"path": "none"})
