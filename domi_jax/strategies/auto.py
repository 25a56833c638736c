"""`auto`: the two ends of the main direction between domains, and then the proxy's picks.

The ends help when new domains lie beyond the known ones, and the proxy when they resemble them.
Where no direction dominates, the ends cost more than they bring, so the proxy makes all picks.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from domi_jax.core.errors import keyword
from domi_jax.core.progress import notices
from domi_jax.core.threads import one_blas_thread
from domi_jax.data.differences import contrasts
from domi_jax.method.domains import Allowance, Picks
from domi_jax.strategies.direction import Direction, main_direction
from domi_jax.strategies.pool import Pool
from domi_jax.strategies.proxy import Proxy
from domi_jax.strategies.ridge.model import RidgeModel

# The share of the variance between domains that a direction must explain for its ends to be taken.
# It is higher for few picks, where the two ends leave the proxy little to choose.
LEAST_SHARE = 0.5
LEAST_SHARE_BY_PICKS = {1: np.inf, 2: 0.8, 3: 2 / 3}
# Outliers are ruled out if there is one, or at most this share. More may be a real group.
OUTLIER_SHARE = 0.02


class Auto(Proxy):
    def least_share(self, picks: int) -> float:
        """The share of the variance that a direction must explain, for so many picks."""
        return LEAST_SHARE_BY_PICKS.get(picks, LEAST_SHARE)

    @one_blas_thread
    def pick(self, pool: Pool) -> Picks:
        model = self.model(pool)
        # A target says where new domains lie, so there is no need to guard against the ends.
        if pool.target_inputs is not None or not pool.k:
            return _with_reasons(self.search(pool, model), pool, model)
        direction = main_direction(pool, model)
        with_ends = self._allowance_with_ends(pool, model, direction)
        for outlier in np.flatnonzero(pool.allowance.allowed & ~with_ends.allowed):
            notices.warning(
                "The domain %r lies far from all others and may be broken, so auto passes it "
                "over. To have it, name it in %s.",
                pool.names[outlier],
                keyword("include"),
            )
        picks = _with_reasons(self.search(replace(pool, allowance=with_ends), model), pool, model)
        ends = {
            end: _reason_for_end(pool, direction, end)
            for end in with_ends.included[len(pool.included) :]
        }
        details = picks.details | {"main_direction": round(direction.share, 3)}
        return replace(picks, details=details, reasons=picks.reasons | ends)

    @one_blas_thread
    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], main: int) -> list[list[int]]:
        model = self.model(replace(pool, allowance=sizes[main]))
        direction = main_direction(pool, model)
        with_ends = [
            self._allowance_with_ends(replace(pool, allowance=size), model, direction)
            for size in sizes
        ]
        return super().pick_sizes(pool, with_ends, main)

    def _allowance_with_ends(
        self, pool: Pool, model: RidgeModel, direction: Direction
    ) -> Allowance:
        """The pool's allowance, with the ends included and the outliers ruled out."""
        allowance = pool.allowance
        if len(direction.outliers) <= max(1, OUTLIER_SHARE * len(direction.domains)):
            allowed = allowance.allowed.copy()
            allowed[np.setdiff1d(direction.outliers, pool.included).astype(int)] = False
            without_outliers = replace(allowance, allowed=allowed)
            if len(without_outliers.fitting(pool.included)) >= pool.k:
                allowance = without_outliers
        # Several lists share both ends, so they need a third pick in which to differ.
        too_few_picks = pool.k < (1 if pool.lists == 1 else 3)
        if too_few_picks or direction.share < self.least_share(pool.allowance.size):
            return allowance
        return replace(allowance, included=allowance.take(self._ends(pool, model, direction)))

    def _ends(self, pool: Pool, model: RidgeModel, direction: Direction) -> list[int]:
        """The outermost usable domain of each side, the one of higher marginal gain first.

        A side gives no end if an included domain lies further out than any usable one.
        """
        # An end may take no more than a third of the budget, or its even share of a smaller one.
        usable = pool.costs <= pool.allowance.remaining(pool.included) / min(pool.k, 3)
        usable &= True if pool.weights is None else pool.weights > 0
        ends = []
        for side in direction.sides:
            for domain in side.tolist():
                if domain in pool.included:
                    break
                if usable[domain] and model.is_predictable(domain):
                    ends.append(domain)
                    break
        if len(ends) < 2:
            return ends
        objective = self.objective(pool, model)
        gains = objective.gains(objective.sums(pool.included))(np.array(ends), False)
        return ends if gains[0] >= gains[1] else ends[::-1]


def _reason_for_end(pool: Pool, direction: Direction, end: int) -> str:
    other_side = next(side for side in direction.sides if end not in side)
    traits = contrasts(pool.data, [end], other_side, pool.features.seed)
    which = f"the end with {' and '.join(traits)}" if traits else "though no single input shows it"
    return f"it lies at one end of the domains' range, {which}, in case new ones lie beyond"


def _with_reasons(picks: Picks, pool: Pool, model: RidgeModel) -> Picks:
    """With the reason for each of the proxy's picks, in words."""
    subject = "all the domains" if pool.target_inputs is None else "the target"

    def reason(domain: int) -> str:
        if domain in pool.included:
            return "you included it"
        if pool.lists > 1:
            return f"it is in a list that teaches a simple model much about {subject}"
        if model.responses and model.domains.sizes[domain]:
            return f"it teaches a simple model most about {subject}, given the picks before it"
        return f"its rows do most to cover {subject}, given the picks before it"

    reasons = {domain: reason(domain) for domains in picks.lists for domain in domains}
    return replace(picks, reasons=reasons)
