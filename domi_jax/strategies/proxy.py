"""`proxy`: the domains, batches or rows that teach a ridge model most about all the others.

`auto` and `herding` share its search for the domains that lower an objective.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from domi_jax.core.errors import keyword
from domi_jax.core.progress import notices
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.core.threads import one_blas_thread
from domi_jax.method.batches import BatchOptions, SingleExamples, fixed_batches
from domi_jax.method.domains import Allowance, DiverseOptions, ListSampler, Picks
from domi_jax.sampling.request import Details
from domi_jax.sampling.similarity import Similarity
from domi_jax.strategies.base import BatchSelector, Strategy
from domi_jax.strategies.pool import Pool
from domi_jax.strategies.ridge.level2 import best_batches, best_rows
from domi_jax.strategies.ridge.model import RidgeModel, has_enough_labels
from domi_jax.strategies.ridge.objectives import Objective, RidgeLoss
from domi_jax.strategies.ridge.search import ForwardSearch, marginal_gains

# Several lists are the best of many draws from a k-DPP.
FEWEST_DRAWS = 200
DRAWS_PER_LIST = 10
# On the score curve, a fold scores about so many candidates over all its picks.
TRIES_PER_FOLD = 4_000
SHORTEST_SHORTLIST_IN_FOLD = 32


@dataclass(frozen=True, eq=False)
class SearchStrategy(Strategy):
    """A subclass gives the `model` and the `objective`.

    `options` are those of the k-DPP that proposes the lists, if several are wanted.
    """

    name: str
    options: DiverseOptions

    varies = False

    def model(self, pool: Pool) -> RidgeModel:
        raise NotImplementedError

    def objective(self, pool: Pool, model: RidgeModel) -> Objective:
        raise NotImplementedError

    def level1_options(self, lists: int, scheduled: bool) -> set[str]:
        of_dpp = {"bandwidth", "rank"} if lists > 1 else set()
        return super().level1_options(lists, scheduled) | of_dpp

    @one_blas_thread
    def pick(self, pool: Pool) -> Picks:
        return self.search(pool, self.model(pool))

    def search(self, pool: Pool, model: RidgeModel) -> Picks:
        """One list by forward selection, or the best several of many that a k-DPP proposes."""
        objective = self.objective(pool, model)
        details: Details = {
            "features": model.featurizer.name,
            "sampler": self.name,
            "proxy": model.details,
        }
        if pool.lists == 1:
            picks = _forward_search(pool, model, objective).run(pool.progress)
            return Picks([picks], details, marginal_gains(objective, picks))
        draws = max(FEWEST_DRAWS, DRAWS_PER_LIST * pool.lists)
        proposed = self._propose_lists(pool, model, draws)
        distinct = list({frozenset(picks): picks for picks in proposed}.values())
        distinct.sort(key=lambda picks: objective.loss(objective.sums(picks)))
        best = [distinct[number % len(distinct)] for number in range(pool.lists)]
        return Picks(best, details | {"draws": draws})

    def _propose_lists(self, pool: Pool, model: RidgeModel, draws: int) -> list[list[int]]:
        """Draws from the k-DPP of the domains' mean lifted rows."""
        totals, has_rows = model.domains.totals, model.domains.sizes > 0
        L = Similarity(totals / np.maximum(totals[:, -1:], 1), bandwidth=self.options.bandwidth)
        weights = has_rows * (1.0 if pool.qualities is None else pool.qualities)
        dpp = ListSampler("dpp", weights, lists=draws, rank=self.options.rank)
        return dpp.draw(L, pool.allowance, pool.seed).lists

    @one_blas_thread
    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], main: int) -> list[list[int]]:
        """The picks for `sizes[main]`, cut short for smaller sizes and extended for larger ones."""
        pool = replace(pool, allowance=sizes[main])
        model = self.model(pool)
        shortlist = max(TRIES_PER_FOLD // (pool.k or 1), SHORTEST_SHORTLIST_IN_FOLD)
        search = _forward_search(pool, model, self.objective(pool, model), shortlist)
        picks = search.run()[len(pool.included) :]
        lists = [search.extend(size.take(picks), size) for size in sizes[: main + 1]]
        for size in sizes[main + 1 :]:
            lists.append(search.extend(size.take(lists[-1]), size))
        return lists


class Proxy(SearchStrategy, BatchSelector):
    needs = ("rows", "labels", "target", "weights")

    def model(self, pool: Pool) -> RidgeModel:
        labels = pool.may_read_labels and has_enough_labels(pool.data, pool.allowance.allowed)
        if pool.may_read_labels and not (labels or pool.fold or pool.data.y is None):
            notices.warning("The domains have too few labels, so the proxy does without.")
        return pool.ridge_model(labels)

    def objective(self, pool: Pool, model: RidgeModel) -> RidgeLoss:
        return RidgeLoss(model.domains, model.goal_toward(pool.lifted_target(model)))

    def search(self, pool: Pool, model: RidgeModel) -> Picks:
        """Unlabelled domains come last, and are chosen by a model that uses no labels."""
        unlabelled = pool.candidates[model.domains.sizes[pool.candidates] == 0]
        if not len(unlabelled):
            return super().search(pool, model)
        labelled = pool.allowance.allowed & ~np.isin(np.arange(len(pool.names)), unlabelled)
        labelled_pool = replace(pool, allowance=replace(pool.allowance, allowed=labelled))
        picks = super().search(labelled_pool, model) if pool.lists == 1 else None
        first = picks.lists[0] if picks else pool.allowance.take(np.flatnonzero(labelled))
        if not len(pool.allowance.fitting(first)):
            notices.warning(
                "%d of the domains have no labels, so %s passes them over. %s weighs them all.",
                len(unlabelled),
                self.name,
                keyword("labels", False),
            )
            return picks or super().search(pool, model)
        notices.warning(
            "No labelled domain is left, so %s chooses among the other %d without labels.",
            self.name,
            len(unlabelled),
        )
        after_first = replace(pool, allowance=replace(pool.allowance, included=first))
        return super().search(after_first, pool.ridge_model(labels=False))

    def level2_options(self, whole_batches: bool, scheduled: bool) -> set[str]:
        return {"labels", "target", "features", "rows_per_domain"}

    @one_blas_thread
    def select_batches(
        self, pool: Pool, domains: Picks, share: float, options: BatchOptions
    ) -> Selection:
        batches = fixed_batches(pool.data, domains, options, pool.seed)
        model, rng = self.model(pool), generator(pool.seed, "proxy blocks")
        goal = self.objective(pool, model).goal
        if isinstance(batches, SingleExamples):
            kept = best_rows(model, goal, batches.rows, share, rng)
        else:
            kept = best_batches(model, goal, batches.selection.batch_rows, share, rng)
        return batches.keep(kept, {"proxy": model.details})


def _forward_search(
    pool: Pool, model: RidgeModel, objective: Objective, shortlist: int | None = None
) -> ForwardSearch:
    """A domain without a row to learn from gets the weight 0, and so comes last."""
    weights = 1.0 if pool.weights is None else (pool.weights / (pool.weights.max() or 1)) ** 2
    has_rows, rng = model.domains.sizes > 0, generator(pool.seed, "shortlists")
    return ForwardSearch(objective, pool.allowance, has_rows * weights, rng, shortlist)
