"""Whether a new domain's mean lies far from the mean of every known domain."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from domi_jax.core.groups import means_by

MOST_KNOWN_DOMAINS = 128
# A new domain may lie further away by so many times the squared distance that sampling gives.
_NOISE_ALLOWANCE = 4.0


@dataclass(frozen=True, eq=False)
class KnownDomains:
    """Model files store these fields.

    Attributes:
        means, sizes: each domain's mean `[domains, d]`, and the number of rows behind it.
        spread: `[1]`, the mean squared distance of a row from its domain's mean.
    """

    means: np.ndarray
    sizes: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, domains: np.ndarray) -> Self:
        """From rows `[n, d]`, and their domains numbered from 0."""
        means, sizes = means_by(values, domains), np.bincount(domains)
        if len(values) >= 2 * len(sizes):
            centres, fitted_means = means[domains], len(sizes)
        else:  # too few rows share a domain to show the spread within one
            centres, fitted_means = values.mean(0), 1
        spread = np.sum((values - centres) ** 2) / max(len(values) - fitted_means, 1)
        largest = np.argsort(-sizes, kind="stable")[:MOST_KNOWN_DOMAINS]
        return cls(means[largest].astype(np.float32), sizes[largest], np.array([spread]))

    def remoteness(self, means: np.ndarray, sizes: np.ndarray, tolerance: float) -> np.ndarray:
        """For new domains of these `means` and `sizes`, their distance over the allowed distance.

        A domain may be `tolerance` times as far from the nearest known one as nearly all known
        ones are from theirs, and further by what its few rows explain.
        """
        noise = self._sampling_noise(sizes)
        squares = cdist(means, self.means, "sqeuclidean") - noise
        nearest = np.arange(len(means)), squares.argmin(1)
        allowed = tolerance**2 * self._usual_square + (_NOISE_ALLOWANCE - 1) * noise[nearest]
        return np.sqrt(np.maximum(squares[nearest], 0) / np.maximum(allowed, 1e-12))

    def _sampling_noise(self, sizes: np.ndarray) -> np.ndarray:
        """`[len(sizes), known domains]`: the squared distance that two equal domains would show."""
        return self.spread * (1 / sizes[:, None] + 1 / self.sizes)

    @cached_property
    def _usual_square(self) -> float:
        """The squared distance within which 95% of the known domains have a neighbour."""
        squares = cdist(self.means, self.means, "sqeuclidean") - self._sampling_noise(self.sizes)
        np.fill_diagonal(squares, np.inf)
        return max(float(np.quantile(squares.min(1), 0.95, method="higher")), 0.0)
