"""Whether a new domain's mean lies far from that of every known domain."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from domi_jax.core.groups import means_by

MOST_KNOWN = 128  # domains
_NOISE = 4.0  # times the squared distance that sampling alone gives, on average


@dataclass(frozen=True, eq=False)
class KnownDomains:
    """`means` `[domains, d]` of `sizes` rows each, whose squared distance from it is `spread`."""

    means: np.ndarray
    sizes: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, domains: np.ndarray) -> Self:
        """From rows `[n, d]`, and their domains numbered from 0."""
        means, sizes = means_by(values, domains), np.bincount(domains)
        within = len(values) >= 2 * len(sizes)  # else too few rows share a domain to tell
        squares = np.sum((values - (means[domains] if within else values.mean(0))) ** 2)
        spread = squares / max(len(values) - (len(sizes) if within else 1), 1)
        largest = np.argsort(-sizes, kind="stable")[:MOST_KNOWN]
        return cls(means[largest].astype(np.float32), sizes[largest], np.array([spread]))

    def remoteness(self, means: np.ndarray, sizes: np.ndarray, further: float) -> np.ndarray:
        """Above 1 for a new domain that is `further` times as far from the nearest known one as
        nearly all known ones are, beyond what its few rows explain."""
        noise = self.spread * (1 / sizes[:, None] + 1 / self.sizes)
        squares = cdist(means, self.means, "sqeuclidean") - noise
        nearest = np.arange(len(means)), squares.argmin(1)
        allowed = further**2 * self._usual + (_NOISE - 1) * noise[nearest]
        return np.sqrt(np.maximum(squares[nearest], 0) / np.maximum(allowed, 1e-12))

    @cached_property
    def _usual(self) -> float:
        noise = self.spread * (1 / self.sizes[:, None] + 1 / self.sizes)
        squares = cdist(self.means, self.means, "sqeuclidean") - noise
        np.fill_diagonal(squares, np.inf)
        return max(float(np.quantile(squares.min(1), 0.95, method="higher")), 0.0)
