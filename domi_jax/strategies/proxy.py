"""`proxy`: the domains, batches or rows that teach a ridge model most about all the others."""

from collections.abc import Callable

import numpy as np

from domi_jax.core.errors import keyword
from domi_jax.core.progress import notices
from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.core.threads import one_blas_thread
from domi_jax.strategies.base import Kept, Picks, Thinning
from domi_jax.strategies.features.descriptions import FeaturesOfRows
from domi_jax.strategies.pool import Pool
from domi_jax.strategies.ridge import thinning
from domi_jax.strategies.ridge.model import RidgeModel, has_labels, lifted_target, model_of
from domi_jax.strategies.ridge.objectives import RidgeLoss
from domi_jax.strategies.searching import Searching


class Proxy(Searching, Thinning):
    needs = ("rows", "labels", "target", "weights")

    def model(self, pool: Pool) -> RidgeModel:
        labels = pool.may_read_labels and has_labels(pool.data, pool.allowance.allowed)
        if pool.may_read_labels and not (labels or pool.fold or pool.data.y is None):
            notices.warning("The domains have too few labels, so the proxy does without.")
        return model_of(pool, labels)

    def objective(self, pool: Pool, model: RidgeModel) -> RidgeLoss:
        return RidgeLoss(model.domains, model.goal_toward(lifted_target(pool, model)))

    def searched(self, pool: Pool, model: RidgeModel) -> Picks:
        """Labels say nothing of domains that have none, so those are chosen without, and last."""
        blank = pool.candidates[model.domains.sizes[pool.candidates] == 0]
        if not len(blank):
            return super().searched(pool, model)
        taught = pool.allowance.allowed & ~np.isin(np.arange(len(pool.names)), blank)
        picks = super().searched(pool.narrowed(allowed=taught), model) if pool.lists == 1 else None
        first = picks.lists[0] if picks else pool.allowance.take(np.flatnonzero(taught))
        if not len(pool.allowance.fitting(first)):
            notices.warning(
                "%d of the domains have no labels, so %s passes them over. %s weighs them all.",
                *(len(blank), self.name, keyword("labels", False)),
            )
            return picks or super().searched(pool, model)
        notices.warning(
            "No labelled domain is left, so %s chooses among the other %d without labels.",
            *(self.name, len(blank)),
        )
        return super().searched(pool.narrowed(included=first), model_of(pool, labels=False))

    def reads_to_thin(self, batches: bool, scheduled: bool) -> set[str]:
        return {"labels", "target", "features", "rows_per_domain"}

    def keep_rows(
        self, pool: Pool, rows: np.ndarray, share: float, of_rows: FeaturesOfRows
    ) -> Kept:
        return self._kept(thinning.keep_rows, pool, rows, share)

    def keep_batches(
        self, pool: Pool, chosen: Selection, share: float, of_rows: FeaturesOfRows
    ) -> Kept:
        return self._kept(thinning.keep_batches, pool, chosen.batch_rows, share)

    @one_blas_thread
    def _kept(
        self, keep: Callable[..., np.ndarray], pool: Pool, rows: np.ndarray, share: float
    ) -> Kept:
        model, rng = self.model(pool), generator(pool.seed, "proxy blocks")
        goal = self.objective(pool, model).goal
        return keep(model, goal, rows, share, rng), {"proxy": model.details}
