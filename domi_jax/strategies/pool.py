"""`Pool`: the domains that a strategy chooses from, and all that it may know of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.groups import ranks_within
from domi_jax.core.progress import Progress
from domi_jax.core.rows import Inputs
from domi_jax.core.seeds import generator
from domi_jax.core.types import Name
from domi_jax.method.domains import Allowance
from domi_jax.sampling.arguments import subsample
from domi_jax.strategies.features import SharedFeatures
from domi_jax.strategies.ridge.model import RidgeModel

MOST_ROWS = 2**19
MOST_TARGET_ROWS = 2**14
ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class CurveFold:
    """One fold of the score curve: `count` of its domains are chosen, and scored on the others.

    It has its own `rows`, `seed` and ridge models, so that no model sees a held-out domain.
    """

    rows: np.ndarray
    seed: int
    count: int
    ridge_models: dict[tuple[bool, int], RidgeModel] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Pool:
    """The domains on offer, each known by its position in `names`.

    A strategy of your own reads `candidates`, `included`, `k`, `names`, `vectors`, `labels`,
    `target`, `weights`, `costs` and `rng`. The rest serves the built-in ones.

    Attributes:
        lists: how many lists of domains are wanted.
        weights: per domain, the caller's own, or None.
        by_size: whether tiny domains get a lower weight; see `qualities`.
    """

    data: DomainData
    features: SharedFeatures
    allowance: Allowance
    seed: int
    lists: int
    weights: np.ndarray | None
    by_size: bool
    may_read_labels: bool
    target_inputs: Inputs | None
    progress: Progress
    fold: CurveFold | None = field(default=None, repr=False)

    @property
    def names(self) -> list[Name]:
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
        return self.allowance.open_places(self.included)

    @property
    def costs(self) -> np.ndarray:
        return self.allowance.costs

    @cached_property
    def rng(self) -> np.random.Generator:
        return generator(self.seed, "strategy")

    def vectors(self, domain: int) -> np.ndarray:
        """`[rows, d]`: the features of a sample of a domain's rows."""
        return self.features.row_featurizer.of_rows(self._rows_of(domain))

    def labels(self, domain: int) -> np.ndarray | None:
        """Of the same rows, with NaN or "" for a missing one. None if no labels may be read."""
        readable = self.may_read_labels and self.data.y is not None
        return np.asarray(self.data.y)[self._rows_of(domain)] if readable else None

    @property
    def target(self) -> np.ndarray | None:
        """`[rows, d]`: the features of a sample of the target's rows."""
        parts = list(self._target_parts())
        return np.vstack(parts) if parts else None

    @cached_property
    def rows(self) -> np.ndarray:
        """The sample of rows that represents the allowed domains."""
        if self.fold:
            return self.fold.rows
        per_domain, seed = self.features.options.rows_per_domain, self.features.seed
        return representative_rows(self.data, self.allowance.allowed, per_domain, seed)

    @property
    def qualities(self) -> np.ndarray | None:
        """The weights q of a DPP's kernel. By size, q² = size / mean size, and at most 1.

        The noise in a domain's mean adds about 1/size to its squared distance from the others,
        which a determinant rewards; q² takes that back. The cap keeps size itself from counting.
        """
        sizes = self.data.domain_sizes
        return np.sqrt(np.minimum(sizes / sizes.mean(), 1)) if self.by_size else self.weights

    def ridge_model(self, labels: bool) -> RidgeModel:
        """The proxy's model of the allowed domains. Pools that share their features share it."""
        if self.fold:
            models, seed, count = self.fold.ridge_models, self.fold.seed, self.fold.count
        else:
            shared = self.features
            models, seed, count = shared.ridge_models, shared.seed, self.allowance.size
        if (labels, count) not in models:
            featurizer = self.features.row_featurizer
            models[labels, count] = RidgeModel.of(
                self.data, self.rows, featurizer, labels, count, seed, self.progress
            )
        return models[labels, count]

    def lifted_target(self, model: RidgeModel) -> np.ndarray | None:
        """`target`, mapped by the model's lift φ."""
        parts = [model.lift(part) for part in self._target_parts()]
        return np.vstack(parts) if parts else None

    def _target_parts(self) -> Iterator[np.ndarray]:
        if self.target_inputs is not None:
            rows = subsample(len(self.target_inputs), MOST_TARGET_ROWS)
            for part in np.array_split(rows, -(-len(rows) // ROWS_AT_ONCE)):
                yield self.features.row_featurizer.embed(self.target_inputs, part)

    def _rows_of(self, domain: int) -> np.ndarray:
        if not self.allowance.allowed[domain]:
            raise DomiError(f"a strategy may not read the excluded domain {self.names[domain]!r}")
        return self._rows_by_domain[domain]

    @cached_property
    def _rows_by_domain(self) -> list[np.ndarray]:
        owners = self.data.domain_ids[self.rows]
        ends = np.cumsum(np.bincount(owners, minlength=len(self.names)))
        return np.split(self.rows[np.argsort(owners, kind="stable")], ends)


def representative_rows(
    data: DomainData, domains: np.ndarray, per_domain: int, seed: int, most: int = MOST_ROWS
) -> np.ndarray:
    """Up to `per_domain` random rows of each domain in the mask `domains`, labelled ones first.

    If that makes more than `most` rows in all, every domain gives fewer.
    """
    rows = generator(seed, "described rows").permutation(len(data))
    rows = rows[domains[data.domain_ids[rows]]]
    rows = rows[np.argsort(~data.labelled[rows], kind="stable")]
    ranks = ranks_within(data.domain_ids[rows])
    affordable = max(np.searchsorted(np.cumsum(np.bincount(ranks)), most, side="right"), 1)
    return rows[ranks < min(per_domain, affordable)]
