"""Level 1, step 4: how many domains may be taken, and drawing them from their kernel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from domi_jax.core.options import number_or_text, option
from domi_jax.core.seeds import derive
from domi_jax.sampling import Chooser, Sampler, draw_schedule
from domi_jax.sampling.request import Details
from domi_jax.sampling.similarity import ALL, Similarity

ROUNDING = 1e-9  # a budget's slack, so that costs of 0.1 and 0.2 fit in 0.3
MOST_PICKS_WITH_GAINS = 4096  # marginal gains need a Cholesky factor of all the picks' kernel


@dataclass(frozen=True, eq=False, kw_only=True)
class DiverseOptions:
    """The options of `select` that decide the kernels."""

    distance: str = option("mean", "between domains: mean or mmd")
    kernel: str | None = option(
        None, "rbf, laplace, cosine, tanimoto or manhattan; by default the one that suits"
    )
    bandwidth: str | float = option(
        "median", "a number, or a multiple such as 0.5*median", number_or_text
    )
    rank: int | None = option(None, "factor the kernel at this rank", int, "N")
    scope: str = option("domain", "of level 2's kernel: domain or global")

    @property
    def kernel_name(self) -> str:
        return self.kernel or "rbf"


@dataclass(frozen=True, eq=False)
class Allowance:
    """How much may be taken: a budget. A count of domains is a budget in which each costs 1.

    Attributes:
        costs: per domain.
        limit: the most that the picks may cost together.
        included: domains that are taken first, and paid for.
        allowed: per domain, whether it may be taken.
    """

    costs: np.ndarray
    limit: float
    included: Sequence[int]
    allowed: np.ndarray

    @property
    def takes_all(self) -> bool:
        """Whether all the allowed domains fit, so that there is nothing to choose."""
        return self.remaining(np.flatnonzero(self.allowed).tolist()) >= 0

    def remaining(self, picks: Sequence[int]) -> float:
        """What is left of the limit once `picks` are paid for."""
        return self.limit * (1 + ROUNDING) - float(self.costs[list(picks)].sum())

    def fitting(self, picks: Sequence[int]) -> np.ndarray:
        """The domains that can still join `picks`."""
        fits = self.allowed & (self.costs <= self.remaining(picks))
        fits[list(picks)] = False
        return np.flatnonzero(fits)

    def open_places(self, picks: Sequence[int]) -> int:
        """How many more domains can join `picks`: exact for a count, an estimate for a budget."""
        costs = self.costs[self.fitting(picks)]
        if not len(costs) or costs.sum() <= self.remaining(picks):
            return len(costs)
        return max(1, round(self.remaining(picks) / costs.mean()))

    @property
    def size(self) -> int:
        """How many domains are taken in all: exact for a count, an estimate for a budget."""
        return len(self.included) + self.open_places(self.included)

    def take(self, ranked: Iterable[int], picks: Sequence[int] | None = None) -> list[int]:
        """`picks`, by default the included domains, and then each of `ranked` that still fits."""
        taken = list(self.included if picks is None else picks)
        remaining, earlier = self.remaining(taken), set(taken)
        for domain in map(int, ranked):
            if self.allowed[domain] and self.costs[domain] <= remaining and domain not in earlier:
                taken.append(domain)
                remaining -= self.costs[domain]
        return taken


@dataclass(frozen=True)
class Picks:
    """The outcome of level 1. A domain is its position in the data's `domain_names`.

    Attributes:
        lists: lists of domains, each in the order picked.
        details: how they were picked, for `Selection.details`.
        gains: the marginal gain of each pick, if there is a single list.
        reasons: by domain, why it was picked, in words.
        scheduled: each list is for one training step, and names a batch of each of its domains.
    """

    lists: list[list[int]]
    details: Details = field(default_factory=dict)
    gains: list[float] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)
    scheduled: bool = False


@dataclass(frozen=True, eq=False)
class ListSampler:
    """Draws `lists` lists of domains. `sampler`, `weights` and `rank` are those of `choose`."""

    sampler: str | Sampler
    weights: np.ndarray | None = None
    lists: int = 1
    rank: int | None = None

    def draw(self, L: Similarity, allowance: Allowance, seed: int) -> Picks:
        chooser = self._chooser(L, allowance, allowance.included, seed)
        drawn = chooser.draw(derive(seed, "domains"), self.lists)
        lists, details = [allowance.take(domains) for domains in drawn], chooser.details
        if self.lists > 1:
            return Picks(lists, details)
        # Under a budget the size of a draw is an estimate, so draw again while a domain fits.
        picks, redraws = lists[0], 0
        while len(allowance.fitting(picks)):
            redraws += 1
            chooser = self._chooser(L, allowance, picks, seed)
            picks = allowance.take(chooser.draw(derive(seed, "domains", redraws))[0], picks)
            details = details | {k: v for k, v in chooser.details.items() if k not in details}
        if "kernel" not in details or len(picks) > MOST_PICKS_WITH_GAINS:
            return Picks([picks], details)
        return Picks([picks], details, _marginal_gains(L, picks))

    def _chooser(
        self, L: Similarity, allowance: Allowance, picks: Sequence[int], seed: int
    ) -> Chooser:
        """For `picks` and about as many more domains as still fit."""
        return Chooser(
            L,
            len(picks) + allowance.open_places(picks),
            self.sampler,
            weights=self.weights,
            include=list(picks),
            exclude=np.setdiff1d(np.arange(len(L)), [*allowance.fitting(picks), *picks]),
            rank=self.rank,
            seed=seed,
        )


@dataclass(frozen=True, eq=False)
class ScheduleSampler:
    """Draws a new list for each of `steps` training steps, as the paper does for iWildCam.

    A domain has `batches[domain]` batches, and its odds follow those that it has left.
    """

    sampler: str | Sampler
    batches: np.ndarray
    steps: int

    def draw(self, L: Similarity, allowance: Allowance, seed: int) -> Picks:
        draw_seed = derive(seed, "domains")
        drawn = draw_schedule(
            L, allowance.size, self.batches, self.steps, draw_seed, sampler=self.sampler
        )
        return Picks(drawn.tolist(), scheduled=True)


DomainSampler = ListSampler | ScheduleSampler


def _marginal_gains(L: Similarity, picks: list[int]) -> list[float]:
    """For each pick, the share of its kernel variance that earlier picks leave unexplained."""
    among_picks = Similarity(L.features[picks], L.name, L.bandwidth or "median").block(ALL)
    cholesky = np.linalg.cholesky(among_picks + 1e-9 * np.eye(len(picks)))
    return (cholesky.diagonal() ** 2).round(6).tolist()
