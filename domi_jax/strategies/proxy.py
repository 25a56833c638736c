"""`proxy`: the domains, batches or rows that teach a ridge model most about all the others."""

import numpy as np

from domi_jax.core.errors import keyword
from domi_jax.core.progress import notices
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.core.threads import one_blas_thread
from domi_jax.method.batches import BatchOptions, SingleExamples, fixed_batches
from domi_jax.method.domains import Picks
from domi_jax.strategies.base import BatchSelector
from domi_jax.strategies.pool import Pool
from domi_jax.strategies.ridge.level2 import best_batches, best_rows
from domi_jax.strategies.ridge.model import RidgeModel, has_enough_labels
from domi_jax.strategies.ridge.objectives import RidgeLoss
from domi_jax.strategies.searching import SearchStrategy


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
        picks = super().search(pool.with_allowed(labelled), model) if pool.lists == 1 else None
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
        return super().search(pool.with_included(first), pool.ridge_model(labels=False))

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
