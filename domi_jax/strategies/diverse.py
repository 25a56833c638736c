"""The paper's way: domains whose mean features differ, by a sampler of `domi_jax.sampling`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from domi_jax.core.groups import FeaturesOfRows, group_means
from domi_jax.core.options import option
from domi_jax.core.seeds import derive, generator
from domi_jax.core.selection import PADDING, Selection
from domi_jax.sampling import Chooser, Sampler, draw_schedule
from domi_jax.sampling.kernels import RADIAL
from domi_jax.sampling.similarity import Similarity
from domi_jax.strategies import diverse_batches
from domi_jax.strategies.allowance import Allowance
from domi_jax.strategies.base import Kept, Picks, Scheduling, Strategy, Thinning
from domi_jax.strategies.pool import Pool

MOST_GAINS = 4096  # picks; their kernel is factored in full


def _number_or_text(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


@dataclass(frozen=True, eq=False, kw_only=True)
class DiverseOptions:
    distance: str = option("mean", "between domains: mean or mmd")
    kernel: str | None = option(
        None, "rbf, laplace, cosine, tanimoto or manhattan; by default the one that suits"
    )
    bandwidth: str | float = option(
        "median", "a number, or a multiple such as 0.5*median", _number_or_text
    )
    rank: int | None = option(None, "factor the kernel at this rank", int, "N")
    scope: str = option("domain", "of level 2's kernel: domain or global")


@dataclass(frozen=True, eq=False)
class Diverse(Strategy, Thinning, Scheduling):
    """`sampler` is the name of one, or a user's function."""

    sampler: str | Sampler
    options: DiverseOptions

    needs: ClassVar[tuple[str, ...]] = ("means", "weights")
    needs_erm = True

    @property
    def varies(self) -> bool:  # type: ignore[override]
        return callable(self.sampler) or self.sampler in ("dpp", "random")

    @property
    def level2_sampler(self) -> Any:
        return self.sampler

    def reads(self, lists: int, scheduled: bool) -> set[str]:
        reads = {"distance", "kernel"} | (set() if scheduled else {"weights"})
        if self._kernel in RADIAL:
            reads.add("bandwidth")
        if self.varies and not scheduled:
            reads.add("rank")
        return reads

    def pick(self, pool: Pool) -> Picks:
        means, details, drawing = self._described(pool)
        picks = drawing.draw(means, pool.allowance, pool.qualities, pool.seed, pool.lists)
        return replace(picks, details=details | picks.details)

    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], at: int) -> list[list[int]]:
        """The sampler is shown the allowed domains alone, since they may be few of many."""
        own, weights = np.flatnonzero(pool.allowance.allowed), pool.qualities
        means, weights = self._described(pool)[0][own], None if weights is None else weights[own]
        included, lists = np.searchsorted(own, pool.included).tolist(), []
        dense = replace(self, options=DiverseOptions(kernel=self._kernel, bandwidth=self._width))
        for size in sizes:
            among = Allowance(size.costs[own], size.limit, included, size.allowed[own])
            lists.append(own[dense.draw(means, among, weights, pool.seed).lists[0]].tolist())
        return lists

    def schedule(self, pool: Pool, batches: np.ndarray, steps: int) -> Picks:
        means, details, drawing = self._described(pool)
        how: dict[str, Any] = {"kernel": drawing._kernel, "bandwidth": self._width}
        seed = derive(pool.seed, "domains")
        drawn = draw_schedule(means, pool.k, batches, steps, seed, sampler=self.sampler, **how)
        return Picks(drawn.tolist(), details)

    def draw(
        self,
        means: np.ndarray,
        allowance: Allowance,
        weights: np.ndarray | None,
        seed: int,
        lists: int = 1,
    ) -> Picks:
        details: dict[str, Any] = {}
        rounds = itertools.count()

        def draw(given: list[int]) -> np.ndarray:
            """For about as many domains as still fit."""
            chooser = Chooser(
                means,
                len(given) + allowance.room(given),
                self.sampler,
                weights=weights,
                include=given,
                exclude=np.setdiff1d(np.arange(len(means)), [*allowance.fitting(given), *given]),
                kernel=self._kernel,
                bandwidth=self._width,
                rank=self.options.rank,
                seed=seed,
            )
            again = [number] if (number := next(rounds)) else []
            drawn = chooser.draw(derive(seed, "domains", *again), lists)
            details.update(chooser.details | details)
            return drawn

        taken = [allowance.take(own) for own in draw(list(allowance.included))]
        if lists > 1:
            return Picks(taken, details)
        (picks,) = taken
        while len(allowance.fitting(picks)):
            picks = allowance.take(draw(picks)[0], picks)
        if "kernel" not in details or len(picks) > MOST_GAINS:
            return Picks([picks], details)
        among = Similarity(means[picks], self._kernel, details["bandwidth"] or "median")
        root = np.linalg.cholesky(among.block(slice(None)) + 1e-9 * np.eye(len(picks)))
        return Picks([picks], details, (root.diagonal() ** 2).round(6).tolist())

    def reads_to_thin(self, batches: bool, scheduled: bool) -> set[str]:
        return {"scope"} if batches and not scheduled else set()

    def keep_rows(
        self, pool: Pool, rows: np.ndarray, share: float, of_rows: FeaturesOfRows
    ) -> Kept:
        """Within each class of each domain."""
        data, largest = pool.data, diverse_batches.LARGEST_BLOCK_OF_ROWS
        cells = data.domain_ids[rows] * np.int64(data.strata.max() + 2) + data.strata[rows] + 1
        how = share, self.sampler, pool.seed, largest
        return diverse_batches.within_groups(of_rows(rows), cells, *how)

    def keep_batches(
        self, pool: Pool, chosen: Selection, share: float, of_rows: FeaturesOfRows
    ) -> Kept:
        batch, place = np.nonzero(chosen.batch_rows != PADDING)
        means, seed = group_means(of_rows, chosen.batch_rows[batch, place], batch), pool.seed
        if chosen.schedule is not None:
            share_of = partial(diverse_batches.share_of, share=share, sampler=self.sampler)
            steps = enumerate(chosen.schedule)
            kept = [own[share_of(means[own], seed=derive(seed, "step", n))] for n, own in steps]
            return np.array(kept), {}
        whole = self.options.scope == "global"
        keep = diverse_batches.across_domains if whole else diverse_batches.within_groups
        return keep(means, chosen.batch_domains, share, self.sampler, seed)

    @property
    def _kernel(self) -> str:
        return self.options.kernel or "rbf"

    @property
    def _width(self) -> str | float:
        return self.options.bandwidth

    def _described(self, pool: Pool) -> tuple[np.ndarray, dict[str, Any], "Diverse"]:
        """The means, their name and who draws. Where all domains fit, no features are made."""
        if "means" in self.needs and not pool.allowance.takes_all:
            means = pool.features.means(self.options.distance)
            return means, {"features": pool.features.featurizer.name}, self
        return np.zeros((len(pool.names), 1)), {}, Random("random", DiverseOptions())


class Random(Diverse):
    needs = ()
    needs_erm = False

    def reads(self, lists: int, scheduled: bool) -> set[str]:
        return set()

    def pick_sizes(self, pool: Pool, sizes: Sequence[Allowance], at: int) -> list[list[int]]:
        shuffled = generator(pool.seed, "domains").permutation(len(pool.names))
        return [size.take(shuffled) for size in sizes]
