"""A draw for every training step, with weights that follow the batches each domain has left."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError, check_count
from domi_jax.core.seeds import generator
from domi_jax.sampling import options, samplers
from domi_jax.sampling.programs import check_memory
from domi_jax.sampling.request import Prepared, Request, Sampler
from domi_jax.sampling.similarity import as_similarity
from domi_jax.sampling.spectrum import BULK_K

# Rejections in a row before decomposing again, and proposals drawn at once, by their cost.
BULK, SINGLY = (48, 768), (4, 8)


def draw_schedule(
    features: Any,
    k: int,
    batches: Any,
    steps: int,
    seed: int = 0,
    *,
    sampler: str | Sampler = "dpp",
    kernel: str = "rbf",
    bandwidth: str | float = "median",
) -> np.ndarray:
    """`[steps, k]`: the `k` different domains of each step.

    A drawn domain uses up one of its `batches`. When fewer than `k` domains have any left, all
    are refilled. `dpp` draws a set Y in proportion to det(S_Y) × the product of its batches left;
    `random` draws domains one by one in proportion to their batches left; any other sampler gets
    the weights q = √(batches left).
    """
    _, prepare = samplers.find(sampler)
    similarity = as_similarity(features, kernel, bandwidth)
    full = options.read_per_row("batches", batches, len(similarity))
    if len(broken := np.flatnonzero(full % 1)):
        raise DomiError(f"batches must be whole, but row {broken[0]} has {full[broken[0]]}")
    check_count("k", k)
    check_count("steps", steps, low=0)
    check_count("seed", seed, low=0)
    if k > np.count_nonzero(full):
        raise DomiError(f"k is {k}, but only {np.count_nonzero(full)} domains have any batches")
    check_memory(int(steps) * int(k), f"a schedule of {steps:,} steps of {k:,}", "lower either")
    rng = generator(seed, "schedule")
    request = Request(similarity.features, similarity, k, full, np.empty(0, np.int64), seed=seed)

    def weighted(left: np.ndarray) -> Prepared:
        return prepare(replace(request, weights=np.sqrt(left / left.max())))

    def in_proportion(left: np.ndarray) -> np.ndarray:
        return np.argpartition(-left / rng.standard_exponential(len(left)), k - 1)[:k]

    def afresh(left: np.ndarray) -> np.ndarray:
        return weighted(left).draw(rng, 1)[0]

    draw: Callable[[np.ndarray], np.ndarray] = in_proportion if sampler == "random" else afresh
    if sampler == "dpp":
        draw = _Thinning(weighted, full, k, rng).draw
    schedule, left = np.empty((steps, k), np.int64), full.copy()
    for step in range(steps):
        if np.count_nonzero(left) < k:
            left = full.copy()
        schedule[step] = draw(left) if np.count_nonzero(left) > k else np.flatnonzero(left)
        left[schedule[step]] -= 1
    return schedule


class _Thinning:
    """Exact draws under falling weights, from a decomposition made for earlier ones.

    A set drawn under the earlier weights and accepted with probability Π(now / earlier) is a
    draw under the present ones. Only a long run of rejections calls for a new decomposition, and
    since each trial is exact by itself, when that happens biases nothing.
    """

    def __init__(
        self,
        prepare: Callable[[np.ndarray], Prepared],
        full: np.ndarray,
        k: int,
        rng: np.random.Generator,
    ):
        self._prepare, self._rng, self._k = prepare, rng, k
        self._stock: np.ndarray
        self._patience: int
        self._order: int
        self._opening = full, prepare(full)
        self._start(*self._opening)

    def draw(self, left: np.ndarray) -> np.ndarray:
        if (left > self._earlier).any():  # refilled
            self._start(*self._opening)
        while True:
            if len(self._stock) < self._patience:
                self._stock = self._prepared.draw(self._rng, self._order)
            trials = self._stock[: self._patience]
            odds = (left[trials] / self._earlier[trials]).prod(axis=1)
            accepted = np.flatnonzero(self._rng.random(len(trials)) < odds)
            if len(accepted):
                self._stock = self._stock[accepted[0] + 1 :]
                return trials[accepted[0]]
            self._start(left.copy(), self._prepare(left))

    def _start(self, left: np.ndarray, prepared: Prepared) -> None:
        self._earlier, self._prepared = left, prepared
        self._stock = np.empty((0, self._k), np.int64)
        in_bulk = self._k <= BULK_K and prepared.details["path"] == "dense"
        self._patience, self._order = BULK if in_bulk else SINGLY
