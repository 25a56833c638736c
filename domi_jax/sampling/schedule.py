"""A draw for every training step, with weights that follow the batches each domain has left."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from domi_jax.core.errors import DomiError, check_count
from domi_jax.core.seeds import generator
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import ArrayLike
from domi_jax.sampling.arguments import read_per_row
from domi_jax.sampling.programs import check_memory
from domi_jax.sampling.request import PreparedSampler, Request, Sampler
from domi_jax.sampling.samplers import find_sampler
from domi_jax.sampling.similarity import Similarity, as_similarity
from domi_jax.sampling.spectrum import BULK_K

# (rejections in a row before decomposing again, proposals drawn at once). Proposals that can be
# drawn in bulk are far cheaper, so more of them are tried.
IN_BULK, ONE_BY_ONE = (48, 768), (4, 8)


@one_blas_thread
def draw_schedule(
    features: ArrayLike | Similarity,
    k: int,
    batches: ArrayLike,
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
    _, prepare = find_sampler(sampler)
    similarity = as_similarity(features, kernel, bandwidth)
    full = read_per_row("batches", batches, len(similarity))
    if len(fractional := np.flatnonzero(full % 1)):
        raise DomiError(f"batches must be whole, but row {fractional[0]} has {full[fractional[0]]}")
    check_count("k", k)
    check_count("steps", steps, low=0)
    check_count("seed", seed, low=0)
    if k > np.count_nonzero(full):
        raise DomiError(f"k is {k}, but only {np.count_nonzero(full)} domains have any batches")
    check_memory(int(steps) * int(k), f"a schedule of {steps:,} steps of {k:,}", "lower either")
    rng = generator(seed, "schedule")
    request = Request(similarity.features, similarity, k, full, np.empty(0, np.int64), seed=seed)

    def prepare_for(left: np.ndarray) -> PreparedSampler:
        return prepare(replace(request, weights=np.sqrt(left / left.max())))

    def in_proportion(left: np.ndarray) -> np.ndarray:
        return np.argpartition(-left / rng.standard_exponential(len(left)), k - 1)[:k]

    def prepare_and_draw(left: np.ndarray) -> np.ndarray:
        return prepare_for(left).draw(rng, 1)[0]

    draw: Callable[[np.ndarray], np.ndarray] = prepare_and_draw
    if sampler == "random":
        draw = in_proportion
    elif sampler == "dpp":
        draw = _RejectionSampler(prepare_for, full, k, rng).draw
    schedule, left = np.empty((steps, k), np.int64), full.copy()
    for step in range(steps):
        if np.count_nonzero(left) < k:
            left = full.copy()
        schedule[step] = draw(left) if np.count_nonzero(left) > k else np.flatnonzero(left)
        left[schedule[step]] -= 1
    return schedule


class _RejectionSampler:
    """Exact draws under falling weights, from a decomposition made for earlier ones.

    A set drawn under the earlier weights and accepted with probability Π(now / earlier) is a
    draw under the present ones. Only a long run of rejections calls for a new decomposition, and
    since each trial is exact by itself, when that happens biases nothing.
    """

    def __init__(
        self,
        prepare: Callable[[np.ndarray], PreparedSampler],
        full: np.ndarray,
        k: int,
        rng: np.random.Generator,
    ) -> None:
        self._prepare, self._rng, self._k = prepare, rng, k
        self._full, self._prepared_when_full = full, prepare(full)
        self._start(full, self._prepared_when_full)

    def _start(self, left: np.ndarray, prepared: PreparedSampler) -> None:
        self._earlier, self._prepared = left, prepared
        self._proposals: np.ndarray = np.empty((0, self._k), np.int64)
        in_bulk = self._k <= BULK_K and prepared.details["path"] == "dense"
        self._patience, self._proposals_at_once = IN_BULK if in_bulk else ONE_BY_ONE

    def draw(self, left: np.ndarray) -> np.ndarray:
        """One step's domains, given the batches that each domain has `left`."""
        if (left > self._earlier).any():  # refilled
            self._start(self._full, self._prepared_when_full)
        while True:
            if len(self._proposals) < self._patience:
                self._proposals = self._prepared.draw(self._rng, self._proposals_at_once)
            trials = self._proposals[: self._patience]
            odds = (left[trials] / self._earlier[trials]).prod(axis=1)
            accepted = np.flatnonzero(self._rng.random(len(trials)) < odds)
            if len(accepted):
                self._proposals = self._proposals[accepted[0] + 1 :]
                return trials[accepted[0]]
            self._start(left.copy(), self._prepare(left))
