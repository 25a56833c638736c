"""What a strategy does: choose domains, and perhaps also batches."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.fingerprints import name_of
from domi_jax.core.seeds import derive
from domi_jax.core.selection import Selection
from domi_jax.method.batches import BatchOptions
from domi_jax.method.domains import Allowance, Picks
from domi_jax.method.erm import PendingSelection
from domi_jax.sampling import Sampler
from domi_jax.strategies.pool import Pool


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
    def level2_sampler(self) -> str | Sampler:
        """The sampler of level 2, unless another is asked for."""
        return "proxy"

    def level1_options(self, lists: int, scheduled: bool) -> set[str]:
        """The options that it reads to choose domains, other than those of its features."""
        return set(self.needs) & {"labels", "target", "weights"}

    def pick(self, pool: Pool) -> Picks:
        """`pool.lists` lists of domains."""
        seeds = [derive(pool.seed, "list", number) for number in range(1, pool.lists)]
        lists = [self._take_ranked(replace(pool, seed=seed)) for seed in (pool.seed, *seeds)]
        features = pool.features.row_featurizer.name if "rows" in self.needs else None
        return Picks(lists, {"sampler": name_of(self), "features": features})

    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], main: int) -> list[list[int]]:
        """One list for each of `sizes`, for the score curve. `sizes[main]` matters most."""
        return [self.pick(replace(pool, allowance=size)).lists[0] for size in sizes]

    def _take_ranked(self, pool: Pool) -> list[int]:
        """The included domains and those of `rank` that fit, once its answer is checked."""
        if not pool.k:
            return pool.included
        answer = self.rank(pool)
        ranked = np.array(list(answer) if isinstance(answer, Iterable) else answer)
        are_positions = ranked.ndim == 1 and ranked.dtype.kind in "iu"
        if are_positions and np.isin(ranked, [*pool.included, *pool.candidates]).all():
            picks = pool.allowance.take(ranked)
            # With unequal costs, a ranking of k domains may rightly leave some budget unspent.
            filled = np.ptp(pool.costs) or not pool.allowance.open_places(picks)
            if len(ranked) >= pool.k and filled:
                return picks
        raise DomiError(
            f"the strategy {name_of(self)} must rank at least {pool.k} different domains of "
            f"pool.candidates, by their positions, not {' '.join(repr(answer).split()):.80}"
        )


class BatchSelector:
    """A strategy that also serves at level 2.

    Attributes:
        needs_erm: it chooses on the features of an ERM model of the chosen domains.
    """

    needs_erm: ClassVar[bool] = False

    def level2_options(self, whole_batches: bool, scheduled: bool) -> set[str]:
        """The options that it reads to choose batches, or single examples."""
        raise NotImplementedError

    def select_batches(
        self, pool: Pool, domains: Picks, share: float, options: BatchOptions
    ) -> Selection | PendingSelection:
        """`share` of the batches, or of the examples, of `domains`; pending if it `needs_erm`."""
        raise NotImplementedError
