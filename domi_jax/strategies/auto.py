"""`auto`: the two ends of the main direction between domains, and the proxy's picks around them.

The ends serve when new domains lie beyond the known ones, and the proxy when they resemble them.
Where no direction dominates, the ends cost more than they bring, so all picks are the proxy's.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from domi_jax.core.errors import keyword
from domi_jax.core.progress import notices
from domi_jax.core.threads import one_blas_thread
from domi_jax.strategies.allowance import Allowance
from domi_jax.strategies.base import Picks
from domi_jax.strategies.direction import Direction, main_direction
from domi_jax.strategies.pool import Pool
from domi_jax.strategies.proxy import Proxy
from domi_jax.strategies.ridge.model import RidgeModel

LEAST_SHARES = {1: np.inf, 2: 0.8, 3: 2 / 3}  # by picks: the fewer, the more the ends cost
LEAST_SHARE = 0.5
OUTER_SHARE = 0.2  # of the domains on each side, within which an end is sought
STRAY_SHARE = 0.02  # more far domains than this, and than one, may be a group of their own


class Auto(Proxy):
    def least_share(self, picks: int) -> float:
        """Of the variance between domains, that a direction needs for its ends to be taken."""
        return LEAST_SHARES.get(picks, LEAST_SHARE)

    @one_blas_thread
    def pick(self, pool: Pool) -> Picks:
        model = self.model(pool)
        if pool.target_rows is not None or not pool.k:  # a target says where new domains lie
            return _explained(self.searched(pool, model), pool, model)
        direction = main_direction(pool, model)
        opened = self._opened(pool, model, direction)
        for stray in np.flatnonzero(pool.allowance.allowed & ~opened.allowed):
            notices.warning(
                "The domain %r lies far from all others and may be broken, so auto passes it "
                "over. To have it, name it in %s.",
                *(pool.names[stray], keyword("include")),
            )
        picks = _explained(self.searched(replace(pool, allowance=opened), model), pool, model)
        reason = (
            "it lies at one end of the main direction in which the domains differ, in case new "
            "ones lie beyond them"
        )
        ends = dict.fromkeys(opened.included[len(pool.included) :], reason)
        details = picks.details | {"main_direction": round(direction.share, 3)}
        return replace(picks, details=details, reasons=picks.reasons | ends)

    @one_blas_thread
    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], at: int) -> list[list[int]]:
        model = self.model(replace(pool, allowance=sizes[at]))
        direction = main_direction(pool, model)
        opened = [self._opened(replace(pool, allowance=size), model, direction) for size in sizes]
        return super().pick_sizes(pool, opened, at)

    def _opened(self, pool: Pool, model: RidgeModel, direction: Direction) -> Allowance:
        """The pool's allowance, with the ends included and stray domains ruled out."""
        allowance = pool.allowance
        if len(direction.far) <= max(1, STRAY_SHARE * len(direction.domains)):
            allowed = allowance.allowed.copy()
            allowed[np.setdiff1d(direction.far, pool.included).astype(int)] = False
            without = replace(allowance, allowed=allowed)
            if len(without.fitting(pool.included)) >= pool.k:
                allowance = without
        no_room = pool.k < (1 if pool.lists == 1 else 3)  # lists need a pick in which to differ
        if no_room or direction.share < self.least_share(len(pool.included) + pool.k):
            return allowance
        return replace(allowance, included=allowance.take(self._ends(pool, model, direction)))

    def _ends(self, pool: Pool, model: RidgeModel, direction: Direction) -> list[int]:
        """The outermost sound domain of each side, unless that is an included one."""
        # An end may not eat up the budget.
        wanted = pool.costs <= pool.allowance.left(pool.included) / min(pool.k, 3)
        wanted &= True if pool.weights is None else pool.weights > 0
        outer, ends = max(2, round(OUTER_SHARE * len(direction.domains))), []
        for side in (direction.domains[:outer], direction.domains[: -outer - 1 : -1]):
            for domain in side.tolist():
                if domain in pool.included:
                    break
                if wanted[domain] and model.makes_sense(domain):
                    ends.append(domain)
                    break
        if len(ends) < 2:
            return ends
        objective = self.objective(pool, model)
        gains = objective.gains(objective.sums(pool.included))(np.array(ends), False)
        return ends if gains[0] >= gains[1] else ends[::-1]


def _explained(picks: Picks, pool: Pool, model: RidgeModel) -> Picks:
    about = "all the domains" if pool.target_rows is None else "the target"
    taught = f"it teaches a simple model most about {about}, given the picks before it"
    reasons = {}
    for domain in (domain for own in picks.lists for domain in own):
        if domain in pool.included:
            reasons[domain] = "you included it"
        elif pool.lists > 1:
            reasons[domain] = f"it is in a list that teaches a simple model much about {about}"
        elif picks.details["proxy"]["labels"] or (model.targets and model.domains.sizes[domain]):
            reasons[domain] = taught
        else:
            reasons[domain] = f"its rows do most to cover {about}, given the picks before it"
    return replace(picks, reasons=reasons)
