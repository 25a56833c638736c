"""How much level 1 may take: a count of domains, or a budget."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

ROUNDING = 1e-9  # so that 0.1 + 0.2 fits in 0.3


@dataclass(frozen=True, eq=False)
class Allowance:
    """A count is a budget in which every domain costs 1.

    Attributes:
        costs: per domain.
        included: domains that are taken first, and paid for.
        allowed: per domain, whether it may be taken.
    """

    costs: np.ndarray
    limit: float
    included: Sequence[int]
    allowed: np.ndarray

    @property
    def takes_all(self) -> bool:
        return self.left(np.flatnonzero(self.allowed).tolist()) >= 0

    def left(self, picks: Sequence[int]) -> float:
        return self.limit * (1 + ROUNDING) - float(self.costs[list(picks)].sum())

    def fitting(self, picks: Sequence[int]) -> np.ndarray:
        """The domains that can still join `picks`."""
        fits = self.allowed & (self.costs <= self.left(picks))
        fits[list(picks)] = False
        return np.flatnonzero(fits)

    def room(self, picks: Sequence[int]) -> int:
        """About how many domains can still join `picks`; exactly so for a count."""
        costs = self.costs[self.fitting(picks)]
        if not len(costs) or costs.sum() <= self.left(picks):
            return len(costs)
        return max(1, round(self.left(picks) / costs.mean()))

    def take(self, ranked: Iterable[int], picks: Sequence[int] | None = None) -> list[int]:
        """`picks`, by default the included domains, and each of `ranked` that still fits."""
        taken = list(self.included if picks is None else picks)
        left, known = self.left(taken), set(taken)
        for domain in map(int, ranked):
            if self.allowed[domain] and self.costs[domain] <= left and domain not in known:
                taken.append(domain)
                left -= self.costs[domain]
        return taken
