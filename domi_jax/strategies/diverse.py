"""The paper's strategy, which runs `method/domi.py`, and its control, which draws at random."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from domi_jax.core.seeds import generator
from domi_jax.core.selection import Selection
from domi_jax.method import domi
from domi_jax.method.batches import BatchOptions, fixed_batches
from domi_jax.method.domains import (
    Allowance,
    DiverseOptions,
    DomainSampler,
    ListSampler,
    Picks,
    ScheduleSampler,
)
from domi_jax.method.erm import PendingSelection
from domi_jax.sampling import Sampler
from domi_jax.sampling.kernels import RADIAL
from domi_jax.sampling.similarity import Similarity
from domi_jax.strategies.base import BatchSelector, Strategy
from domi_jax.strategies.pool import Pool


@dataclass(frozen=True, eq=False)
class Diverse(Strategy, BatchSelector):
    """DOMI. `sampler` is "dpp", another of `domi_jax.sampling.SAMPLERS`, or a user's function."""

    sampler: str | Sampler
    options: DiverseOptions

    needs: ClassVar[tuple[str, ...]] = ("means", "weights")
    needs_erm = True

    @property
    def varies(self) -> bool:  # type: ignore[override]
        return callable(self.sampler) or self.sampler in ("dpp", "random")

    @property
    def level2_sampler(self) -> str | Sampler:
        return self.sampler

    def level1_options(self, lists: int, scheduled: bool) -> set[str]:
        options = {"distance", "kernel"} | (set() if scheduled else {"weights"})
        if self.options.kernel_name in RADIAL:
            options.add("bandwidth")
        if self.varies and not scheduled:
            options.add("rank")
        return options

    def level2_options(self, whole_batches: bool, scheduled: bool) -> set[str]:
        return {"scope"} if whole_batches and not scheduled else set()

    def pick(self, pool: Pool) -> Picks:
        dpp = ListSampler(self.sampler, pool.qualities, pool.lists, self.options.rank)
        return self._draw_domains(pool, dpp)

    def schedule(self, pool: Pool, batches: np.ndarray, steps: int) -> Picks:
        """A new list for each of `steps` steps. A domain has `batches[domain]` batches."""
        return self._draw_domains(pool, ScheduleSampler(self.sampler, batches, steps))

    def _draw_domains(self, pool: Pool, dpp: DomainSampler) -> Picks:
        if "means" in self.needs and not pool.allowance.takes_all:
            return domi.level1(pool.features, pool.allowance, dpp, self.options, pool.seed)
        # A random draw needs no features, and neither does one that takes every domain.
        uniform = replace(dpp, sampler="random")
        return uniform.draw(_blank_kernel(len(pool.names)), pool.allowance, pool.seed)

    def select_batches(
        self, pool: Pool, domains: Picks, share: float, options: BatchOptions
    ) -> Selection | PendingSelection:
        return domi.level2(pool.data, domains, share, self.sampler, options, pool.seed)

    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], main: int) -> list[list[int]]:
        """The kernel holds only the allowed domains, since they may be few of many."""
        allowed, qualities = np.flatnonzero(pool.allowance.allowed), pool.qualities
        means = pool.features.means(self.options.distance)[allowed]
        L = Similarity(means, self.options.kernel_name, self.options.bandwidth)
        dpp = ListSampler(self.sampler, None if qualities is None else qualities[allowed])
        included, lists = np.searchsorted(allowed, pool.included).tolist(), []
        for size in sizes:
            allowance = Allowance(size.costs[allowed], size.limit, included, size.allowed[allowed])
            lists.append(allowed[dpp.draw(L, allowance, pool.seed).lists[0]].tolist())
        return lists


class Random(Diverse):
    """The paper's level 0, and the control of level 2. It trains no featurizer."""

    needs = ()
    needs_erm = False

    def level1_options(self, lists: int, scheduled: bool) -> set[str]:
        return set()

    def select_batches(
        self, pool: Pool, domains: Picks, share: float, options: BatchOptions
    ) -> Selection:
        """As many from each group of batches as DOMI would keep."""
        batches, draws = fixed_batches(pool.data, domains, options, pool.seed), []
        for group in batches.groups():
            L = _blank_kernel(len(group.members))
            draws.append(batches.draw(L, domi.share_of(share, len(L)), "random", group))
        return batches.keep_drawn(draws)

    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], main: int) -> list[list[int]]:
        shuffled = generator(pool.seed, "domains").permutation(len(pool.names))
        return [size.take(shuffled) for size in sizes]


def _blank_kernel(size: int) -> Similarity:
    """Of items that are all alike, for a draw that never looks at its kernel."""
    return Similarity(np.zeros((size, 1)))
