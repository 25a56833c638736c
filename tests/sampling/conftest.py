"""Independent answers: kernels from SciPy, and probabilities by enumeration."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp
from scipy.stats import chisquare, norm


class Truth:
    @staticmethod
    def rbf(rows, bandwidth=None):
        distances = pdist(np.asarray(rows, float).reshape(len(rows), -1))
        return np.exp(-(squareform(distances) ** 2) / 2 / (bandwidth or np.median(distances)) ** 2)

    @staticmethod
    def kdpp(L, k, include=(), exclude=()):
        masses = {
            rows: np.linalg.det(L[np.ix_(rows, rows)])
            for rows in combinations(range(len(L)), k)
            if set(include) <= set(rows) and not set(exclude) & set(rows)
        }
        total = sum(masses.values())
        return {rows: mass / total for rows, mass in masses.items()}

    @staticmethod
    def fit(draws, probabilities):
        """The chi-square p-value of drawn sets, the rare ones pooled."""
        counts = Counter(map(tuple, np.sort(draws).tolist()))
        assert set(counts) <= set(probabilities)
        seen = np.array([counts[rows] for rows in probabilities])
        expected = np.array(list(probabilities.values())) * len(draws)
        order = np.argsort(expected)
        rare = max(np.sum(expected < 5), np.searchsorted(np.cumsum(expected[order]), 5) + 1)
        cells = np.r_[0, rare : len(order)]
        return chisquare(*(np.add.reduceat(x[order], cells) for x in (seen, expected))).pvalue

    @staticmethod
    def inclusion(L, k):
        """P(i ∈ Y) = Σⱼ Vᵢⱼ² λⱼ e_{k−1}(λ without j) / e_k(λ)."""
        values, vectors = np.linalg.eigh(L)

        def polynomials(values):
            table = np.full((len(values) + 1, k + 1), -np.inf)
            table[:, 0] = 0
            for i, value in enumerate(values):
                table[i + 1, 1:] = np.logaddexp(table[i, 1:], np.log(value) + table[i, :-1])
            return table

        before, after = polynomials(values), polynomials(values[::-1])[::-1]
        others = logsumexp(before[:-1, :k] + after[1:, k - 1 :: -1], axis=1)
        return vectors**2 @ (values * np.exp(others - before[-1, -1]))

    @staticmethod
    def check_inclusion(draws, expected):
        """Row by row, and in ten groups of like probability, which shows a small common bias."""
        assert all(len(set(rows)) == draws.shape[1] for rows in draws.tolist())
        errors = np.bincount(draws.ravel(), minlength=len(expected)) - len(draws) * expected
        variances = len(draws) * expected * (1 - expected)
        assert 0.75 < np.sum(errors**2) / variances.sum() < 1.25
        for group in np.array_split(np.argsort(expected), 10):
            assert abs(errors[group].sum()) < norm.isf(1e-4) * variances[group].sum() ** 0.5


@pytest.fixture(scope="session")
def truth():
    return Truth


@pytest.fixture(scope="session")
def large_kernel():
    """1,000 rows, well conditioned, with unequal qualities so that the marginals differ."""
    rng = np.random.default_rng(0)
    q = rng.uniform(0.4, 1.6, 1000)
    return np.outer(q, q) * (Truth.rbf(rng.normal(size=(1000, 6)), 0.7) + 0.1 * np.eye(1000))


@pytest.fixture
def points():
    return np.random.default_rng(1).normal(size=(8, 3))
