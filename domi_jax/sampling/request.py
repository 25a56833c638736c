"""What a sampler is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domi_jax.core.files import Json
from domi_jax.core.types import ArrayLike
from domi_jax.sampling.similarity import Similarity

Details = dict[str, Json]
"""How something was chosen, as it is stored with a selection."""


@dataclass(frozen=True, eq=False)
class Request:
    """A checked request for `k` more rows, with k from 1 to the number of candidates.

    Attributes:
        features: `[n, d]`, as the caller gave them.
        similarity: their kernel; `block(rows, columns)` and `distances(rows, columns)` give
            parts of it.
        k: how many of `candidates` to pick.
        weights: `[n]`, the quality q: at most 1, and 0 for every row that is no candidate.
        included: the rows that are already chosen.
        rank: the rank that the caller asked a factored kernel to have, if any.
        seed: for any randomness that all draws share.
    """

    features: np.ndarray
    similarity: Similarity
    k: int
    weights: np.ndarray
    included: np.ndarray
    rank: int | None = None
    seed: int = 0

    @cached_property
    def candidates(self) -> np.ndarray:
        """The rows that may be picked, in ascending order."""
        return np.flatnonzero(self.weights)


Sampler = Callable[[Request, np.random.Generator], ArrayLike]
"""A user's own sampler: it returns `request.k` different rows of `request.candidates`."""


class PreparedSampler(NamedTuple):
    """A sampler whose costly work is done. `draw(rng, lists)` gives `[lists, k]` rows."""

    draw: Callable[[np.random.Generator, int], np.ndarray]
    details: Details
