"""What a strategy chooses from."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.groups import ranks_within
from domi_jax.core.progress import Progress, silent
from domi_jax.core.rows import Inputs
from domi_jax.core.seeds import generator
from domi_jax.sampling.options import subsample
from domi_jax.strategies.allowance import Allowance
from domi_jax.strategies.features.descriptions import DomainFeatures

MOST_ROWS = 2**19
MOST_TARGET_ROWS = 2**14
ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Pool:
    """The domains on offer, each known by its position in `names`.

    A strategy of your own reads `candidates`, `included`, `k`, `names`, `vectors`, `labels`,
    `target`, `weights`, `costs` and `rng`. The rest serves the built-in ones.

    Attributes:
        weights: per domain, the caller's own, or None.
        by_size: whether tiny domains are to be held back.
    """

    data: DomainData
    features: DomainFeatures
    allowance: Allowance
    seed: int
    lists: int = 1
    weights: np.ndarray | None = None
    by_size: bool = False
    may_read_labels: bool = True
    target_rows: Inputs | None = None
    progress: Progress = silent
    fold: "Fold | None" = field(default=None, repr=False)

    @property
    def names(self) -> list[Any]:
        return self.data.domain_names

    @property
    def included(self) -> list[int]:
        return list(self.allowance.included)

    @property
    def candidates(self) -> np.ndarray:
        """The domains that may join the included ones."""
        return self.allowance.fitting(self.included)

    @property
    def k(self) -> int:
        """How many more are wanted; under a budget, about how many will fit."""
        return self.allowance.room(self.included)

    @property
    def costs(self) -> np.ndarray:
        return self.allowance.costs

    @cached_property
    def rng(self) -> np.random.Generator:
        return generator(self.seed, "strategy")

    def vectors(self, domain: int) -> np.ndarray:
        """`[rows, d]`: the features of the rows that stand for a domain."""
        return self.features.row_featurizer.of_rows(self._rows_of(domain))

    def labels(self, domain: int) -> np.ndarray | None:
        """Of the same rows, with NaN or "" in the gaps. None if there are none to be read."""
        known = self.may_read_labels and self.data.y is not None
        return np.asarray(self.data.y)[self._rows_of(domain)] if known else None

    @property
    def target(self) -> np.ndarray | None:
        """`[rows, d]`: the features of the target's rows."""
        parts = list(self.target_parts())
        return np.vstack(parts) if parts else None

    def target_parts(self) -> Iterator[np.ndarray]:
        if self.target_rows is not None:
            rows = subsample(len(self.target_rows), MOST_TARGET_ROWS)
            for part in np.array_split(rows, -(-len(rows) // ROWS_AT_ONCE)):
                yield self.features.row_featurizer.embed(self.target_rows, part)

    @cached_property
    def rows(self) -> np.ndarray:
        """Those that stand for the allowed domains."""
        if self.fold:
            return self.fold.rows
        _, options, seed, *_ = self.features.setting
        return described_rows(self.data, self.allowance.allowed, options.rows_per_domain, seed)

    @property
    def qualities(self) -> np.ndarray | None:
        """The weights for a determinant. By size, q² = size / mean size, at most 1.

        The noise in a domain's mean adds about 1/size to its squared distance from the others,
        which a determinant rewards; q² takes that back. The cap keeps bulk from being rewarded.
        """
        sizes = self.data.domain_sizes
        return np.sqrt(np.minimum(sizes / sizes.mean(), 1)) if self.by_size else self.weights

    def narrowed(self, **changes: Any) -> "Pool":
        """With other `included` or `allowed` domains."""
        return replace(self, allowance=replace(self.allowance, **changes))

    def _rows_of(self, domain: int) -> np.ndarray:
        if not self.allowance.allowed[domain]:
            raise DomiError(f"a strategy may not read the excluded domain {self.names[domain]!r}")
        return self._by_domain[domain]

    @cached_property
    def _by_domain(self) -> list[np.ndarray]:
        owners = self.data.domain_ids[self.rows]
        ends = np.cumsum(np.bincount(owners, minlength=len(self.names)))
        return np.split(self.rows[np.argsort(owners, kind="stable")], ends)


@dataclass(frozen=True, eq=False)
class Fold:
    """Some of the domains, from which `count` are chosen to be scored on the others."""

    rows: np.ndarray
    seed: int
    count: int
    kept: dict[object, Any] = field(default_factory=dict)


def described_rows(
    data: DomainData, domains: np.ndarray, per_domain: int, seed: int, most: int = MOST_ROWS
) -> np.ndarray:
    """Random rows of the domains in a mask, labelled ones first; fewer of each, above `most`."""
    rows = generator(seed, "described rows").permutation(len(data))
    rows = rows[domains[data.domain_ids[rows]]]
    rows = rows[np.argsort(~data.labelled[rows], kind="stable")]
    ranks = ranks_within(data.domain_ids[rows])
    affordable = max(np.searchsorted(np.cumsum(np.bincount(ranks)), most, side="right"), 1)
    return rows[ranks < min(per_domain, affordable)]
