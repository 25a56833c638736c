"""What every way of choosing shares."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.fingerprints import name_of
from domi_jax.core.seeds import derive
from domi_jax.core.selection import Selection
from domi_jax.strategies.allowance import Allowance
from domi_jax.strategies.features.descriptions import FeaturesOfRows
from domi_jax.strategies.pool import Pool

Kept = tuple[np.ndarray, dict[str, Any]]
"""The sorted places of what level 2 keeps, and how it chose them."""


@dataclass(frozen=True)
class Picks:
    """Lists of domains in the order picked, and how it was done.

    Attributes:
        gains: those of a single list.
        reasons: by domain, why it was picked, in words.
    """

    lists: list[list[int]]
    details: dict[str, Any] = field(default_factory=dict)
    gains: list[float] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)


class Strategy:
    """A way of choosing domains. To make your own, override `rank`.

    Attributes:
        needs: what it looks at, of "rows", "labels", "target" and "weights". Options for
            anything else get a notice.
        varies: whether another seed may give other domains for the same rows.
    """

    needs: ClassVar[tuple[str, ...]] = ("rows", "labels", "target")
    varies: ClassVar[bool] = True

    def rank(self, pool: Pool) -> Iterable[int]:
        """Domains of `pool.candidates`, the best first. As many are taken as fit."""
        raise NotImplementedError

    @property
    def level2_sampler(self) -> Any:
        """The sampler of level 2, unless another is asked for."""
        return "proxy"

    def reads(self, lists: int, scheduled: bool) -> set[str]:
        """The options that level 1 reads, other than those of its features."""
        return set(self.needs) & {"labels", "target", "weights"}

    def pick(self, pool: Pool) -> Picks:
        seeds = [derive(pool.seed, "list", number) for number in range(1, pool.lists)]
        lists = [self._taken(replace(pool, seed=seed)) for seed in (pool.seed, *seeds)]
        used = pool.features.row_featurizer.name if "rows" in self.needs else None
        return Picks(lists, {"sampler": name_of(self), "features": used})

    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], at: int) -> list[list[int]]:
        """One list for each of several sizes, of which the one `at` matters most."""
        return [self.pick(replace(pool, allowance=size)).lists[0] for size in sizes]

    def _taken(self, pool: Pool) -> list[int]:
        if not pool.k:
            return pool.included
        answer = self.rank(pool)
        ranked = np.array(list(answer) if isinstance(answer, Iterable) else answer)
        whole = ranked.ndim == 1 and ranked.dtype.kind in "iu"
        if whole and np.isin(ranked, [*pool.included, *pool.candidates]).all():
            picks = pool.allowance.take(ranked)
            if len(ranked) >= pool.k and (np.ptp(pool.costs) or not pool.allowance.room(picks)):
                return picks
        raise DomiError(
            f"the strategy {name_of(self)} must rank at least {pool.k} different domains of "
            f"pool.candidates, by their positions, not {' '.join(repr(answer).split()):.80}"
        )


class Thinning:
    """A strategy that also serves at level 2.

    Attributes:
        needs_erm: it is given `of_rows`, the features of an ERM model of the chosen domains.
    """

    needs_erm: ClassVar[bool] = False

    def reads_to_thin(self, batches: bool, scheduled: bool) -> set[str]:
        raise NotImplementedError

    def keep_rows(
        self, pool: Pool, rows: np.ndarray, share: float, of_rows: FeaturesOfRows
    ) -> Kept:
        raise NotImplementedError

    def keep_batches(
        self, pool: Pool, chosen: Selection, share: float, of_rows: FeaturesOfRows
    ) -> Kept:
        """For a schedule, the batches that each step keeps."""
        raise NotImplementedError


class Scheduling:
    """A strategy that can draw anew for every step."""

    def schedule(self, pool: Pool, batches: np.ndarray, steps: int) -> Picks:
        """A list for each step, from domains that have so many `batches`."""
        raise NotImplementedError
