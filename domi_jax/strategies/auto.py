"""`auto`: the two ends of the main direction between domains, and the proxy's picks around them.

The ends serve when new domains lie beyond the known ones, and the proxy when they resemble them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from domi_jax.core import geometry
from domi_jax.core.seeds import generator
from domi_jax.core.threads import one_blas_thread
from domi_jax.features.descriptions import group_means
from domi_jax.strategies.allowance import Allowance
from domi_jax.strategies.base import Picks
from domi_jax.strategies.pool import Pool
from domi_jax.strategies.proxy import Proxy
from domi_jax.strategies.ridge.model import RidgeModel

FEWEST_DOMAINS = 4  # among fewer, a broken one cannot be told from an end
FEWEST_ROWS, SMALLEST_SHARE = 5, 1 / 3  # of an end; the share is of a domain's mean rows
OUTER_SHARE = 0.2  # of the domains on each side, beyond which none counts as an end


class Line(NamedTuple):
    """Sound domains in order along the main direction, and its share of their means' variance."""

    domains: np.ndarray
    places: np.ndarray
    share: float


class Auto(Proxy):
    """The class attributes are what experiments/develop_auto.py varies.

    Attributes:
        least_share: of the variance, below which no direction counts as the main one.
        reach: the share of the line within which the proxy chooses each end.
        fewest_picks: with fewer, all are the proxy's.
    """

    least_share: ClassVar[float] = 0.0
    reach: ClassVar[float] = 0.0
    fewest_picks: ClassVar[int] = 2

    @one_blas_thread
    def pick(self, pool: Pool) -> Picks:
        model = self.model(pool)
        line = main_direction(pool, model)
        ends = self._ends(pool, model, line)
        picks = self.searched(pool.narrowed(included=[*pool.included, *ends]), model)
        reason = (
            "Lies at one end of the main direction in which the domains differ "
            f"({line.share:.0%} of their spread), in case new domains lie beyond yours."
        )
        return replace(picks, reasons=picks.reasons | dict.fromkeys(ends, reason))

    @one_blas_thread
    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], at: int) -> list[list[int]]:
        model, opened = self.model(replace(pool, allowance=sizes[at])), []
        line = main_direction(pool, model)
        for size in sizes:
            ends = self._ends(replace(pool, allowance=size), model, line)
            opened.append(replace(size, included=[*size.included, *ends]))
        return super().pick_sizes(pool, opened, at)

    def _ends(self, pool: Pool, model: RidgeModel, line: Line) -> list[int]:
        """Those to add. A target says where new domains lie, so it needs none."""
        too_few = not pool.k or len(pool.included) + pool.k < self.fewest_picks
        if pool.target_rows is not None or too_few or line.share <= self.least_share:
            return []
        # An end may not eat up the budget.
        wanted = pool.costs <= pool.allowance.left(pool.included) / min(pool.k, 3)
        wanted &= True if pool.weights is None else pool.weights > 0
        outer, ends = max(1, round(OUTER_SHARE * len(line.domains))), list[int]()
        objective, near = self.objective(pool, model), self.reach * np.ptp(line.places)
        for side in (slice(outer), slice(None, -outer - 1, -1)):
            found: dict[int, float] = {}
            for domain, place in zip(line.domains[side].tolist(), line.places[side], strict=True):
                if found and abs(place - next(iter(found.values()))) > near:
                    break
                if domain in pool.included or (wanted[domain] and model.makes_sense(domain)):
                    found[domain] = place
            if found and found.keys().isdisjoint(pool.included):
                gains = objective.gains(objective.sums([*pool.included, *ends]))
                ends.append(list(found)[np.argmax(gains(np.array(list(found)), False))])
        if pool.k < len(ends):
            gains = objective.gains(objective.sums(pool.included))
            ends = [ends[np.argmax(gains(np.array(ends), False))]]
        return pool.allowance.take(ends)[len(pool.included) :]


def main_direction(pool: Pool, model: RidgeModel) -> Line:
    """Tiny domains have noisy means, and far ones may be broken, so neither has a say in it."""
    owners = pool.data.domain_ids[model.rows]
    sizes = np.bincount(owners)
    sound = np.flatnonzero(sizes >= max(FEWEST_ROWS, SMALLEST_SHARE * sizes[sizes > 0].mean()))
    if len(sound) < FEWEST_DOMAINS:
        return Line(sound[:0], np.empty(0), 0.0)
    used = np.isin(owners, sound)
    means = group_means(
        lambda rows: model.lift.space(model.featurizer.of_rows(rows)),
        model.rows[used],
        np.searchsorted(sound, owners[used]),
    )
    space = geometry.Space.of(means, generator(0, "main direction"))
    far = geometry.isolation(space, FEWEST_DOMAINS) > 1
    places, shares = geometry.flat_map(space, np.flatnonzero(far))
    order = np.argsort(places[~far, 0], kind="stable")
    return Line(sound[~far][order], places[~far, 0][order], float(shares[0]) * places.any())
