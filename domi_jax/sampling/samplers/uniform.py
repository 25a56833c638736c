"""Uniformly random rows: the control that every other sampler is compared with."""

import numpy as np

from domi_jax.sampling.request import PreparedSampler, Request


def prepare(request: Request) -> PreparedSampler:
    def draw(rng: np.random.Generator, lists: int) -> np.ndarray:
        rows = request.candidates
        return np.stack([rng.choice(rows, request.k, replace=False) for _ in range(lists)])

    return PreparedSampler(draw, {"path": "none"})
