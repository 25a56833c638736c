"""What strategies share that try out candidates against an objective."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from domi_jax.core.seeds import generator
from domi_jax.core.threads import one_blas_thread
from domi_jax.strategies.allowance import Allowance
from domi_jax.strategies.base import Picks, Strategy
from domi_jax.strategies.diverse import Diverse, DiverseOptions
from domi_jax.strategies.pool import Pool
from domi_jax.strategies.ridge.model import RidgeModel
from domi_jax.strategies.ridge.objectives import Objective
from domi_jax.strategies.ridge.search import Search, gains_in_order

FEWEST_DRAWS = 200  # of which several lists are the best
DRAWS_PER_LIST = 10
TRIES_PER_FOLD = 4_000  # candidates, over all its picks


@dataclass(frozen=True, eq=False)
class Searching(Strategy):
    """`options` are those of the k-DPP that proposes several lists."""

    name: str
    options: DiverseOptions

    varies = False

    def model(self, pool: Pool) -> RidgeModel:
        raise NotImplementedError

    def objective(self, pool: Pool, model: RidgeModel) -> Objective:
        raise NotImplementedError

    def reads(self, lists: int, scheduled: bool) -> set[str]:
        return super().reads(lists, scheduled) | ({"bandwidth", "rank"} if lists > 1 else set())

    @one_blas_thread
    def pick(self, pool: Pool) -> Picks:
        return self.searched(pool, self.model(pool))

    def searched(self, pool: Pool, model: RidgeModel) -> Picks:
        objective = self.objective(pool, model)
        details = {"features": model.featurizer.name, "sampler": self.name, "proxy": model.details}
        if pool.lists == 1:
            picks = self._search(pool, model, objective).run(pool.progress)
            return Picks([picks], details, gains_in_order(objective, picks))
        totals, draws = model.domains.totals, max(FEWEST_DRAWS, DRAWS_PER_LIST * pool.lists)
        options = DiverseOptions(bandwidth=self.options.bandwidth, rank=self.options.rank)
        weights = (model.domains.sizes > 0) * (1.0 if pool.qualities is None else pool.qualities)
        means = totals / np.maximum(totals[:, -1:], 1)
        drawn = Diverse("dpp", options).draw(means, pool.allowance, weights, pool.seed, draws)
        distinct = list({frozenset(own): own for own in drawn.lists}.values())
        distinct.sort(key=lambda own: objective.loss(objective.sums(own)))
        best = [distinct[number % len(distinct)] for number in range(pool.lists)]
        return Picks(best, details | {"draws": draws})

    @one_blas_thread
    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], at: int) -> list[list[int]]:
        """The picks at the size `at`, cut short for smaller sizes and extended for larger ones."""
        pool = replace(pool, allowance=sizes[at])
        model, shortlist = self.model(pool), max(TRIES_PER_FOLD // (pool.k or 1), 32)
        search = self._search(pool, model, self.objective(pool, model), shortlist)
        picks = search.run()[len(pool.included) :]
        lists = [search.extend(size.take(picks), size) for size in sizes[: at + 1]]
        for size in sizes[at + 1 :]:
            lists.append(search.extend(size.take(lists[-1]), size))
        return lists

    def _search(
        self, pool: Pool, model: RidgeModel, objective: Objective, shortlist: int | None = None
    ) -> Search:
        """Domains without a row to learn from come last."""
        given, rng = pool.weights, generator(pool.seed, "shortlists")
        weights = 1.0 if given is None else (given / (given.max() or 1)) ** 2
        return Search(
            objective, pool.allowance, (model.domains.sizes > 0) * weights, rng, shortlist
        )
