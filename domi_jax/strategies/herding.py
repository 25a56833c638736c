"""`herding`: the domains whose rows, taken together, look most like the target's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from domi_jax.strategies.pool import Pool
from domi_jax.strategies.ridge.model import RidgeModel, lifted_target, model_of
from domi_jax.strategies.ridge.objectives import Gains, Groups, Objective
from domi_jax.strategies.searching import Searching


class Herding(Searching):
    needs = ("rows", "target", "weights")

    def model(self, pool: Pool) -> RidgeModel:
        return model_of(pool, labels=False)

    def objective(self, pool: Pool, model: RidgeModel) -> Objective:
        """Without a target, it aims at all the source rows."""
        if (target := lifted_target(pool, model)) is not None:
            return MeanDistance(model.domains, target.mean(0, np.float64))
        totals = model.domains.totals.sum(0)
        return MeanDistance(model.domains, totals / totals[-1])


@dataclass(frozen=True, eq=False)
class MeanDistance:
    """The squared distance from the chosen rows' mean φ to `aim`, over that of no rows."""

    groups: Groups
    aim: np.ndarray

    def sums(self, groups: Iterable[int]) -> np.ndarray:
        return self.groups.totals[list(groups)].sum(0)

    def loss(self, sums: np.ndarray) -> float:
        return float(self._losses(sums))

    def gains(self, sums: np.ndarray) -> Gains:
        now, totals = self._losses(sums), self.groups.totals
        return lambda candidates, rough: now - self._losses(sums + totals[candidates])

    def _losses(self, sums: np.ndarray) -> np.ndarray:
        means, aim = sums[..., :-1] / np.maximum(sums[..., -1:], 1), self.aim[:-1]
        return np.sum((means - aim) ** 2, axis=-1) / (aim @ aim or 1)
