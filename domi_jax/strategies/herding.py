"""`herding`: the domains whose rows, taken together, look most like the target's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from domi_jax.strategies.pool import Pool
from domi_jax.strategies.proxy import SearchStrategy
from domi_jax.strategies.ridge.model import RidgeModel
from domi_jax.strategies.ridge.objectives import CandidateGains, LiftedGroups, Objective


class Herding(SearchStrategy):
    needs = ("rows", "target", "weights")

    def model(self, pool: Pool) -> RidgeModel:
        return pool.ridge_model(labels=False)

    def objective(self, pool: Pool, model: RidgeModel) -> Objective:
        """Without a target, the rows of all domains take its place."""
        if (target := pool.lifted_target(model)) is not None:
            return MeanDistance(model.domains, target.mean(0, np.float64))
        totals = model.domains.totals.sum(0)
        return MeanDistance(model.domains, totals / totals[-1])


@dataclass(frozen=True, eq=False)
class MeanDistance:
    """The squared distance from the chosen rows' mean φ to `target_mean`; 1 for no rows.

    A set of groups is known by the sum of φ over its rows, whose last entry counts the rows.
    """

    groups: LiftedGroups
    target_mean: np.ndarray

    def sums(self, groups: Iterable[int]) -> np.ndarray:
        return self.groups.totals[list(groups)].sum(0)

    def loss(self, sums: np.ndarray) -> float:
        return float(self._losses(sums))

    def gains(self, sums: np.ndarray) -> CandidateGains:
        current, totals = self._losses(sums), self.groups.totals
        return lambda candidates, rough: current - self._losses(sums + totals[candidates])

    def _losses(self, sums: np.ndarray) -> np.ndarray:
        means, target = sums[..., :-1] / np.maximum(sums[..., -1:], 1), self.target_mean[:-1]
        return np.sum((means - target) ** 2, axis=-1) / (target @ target or 1)
