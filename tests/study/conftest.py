import numpy as np
import pytest

import domi_jax as domi


class NearestMean:
    """A learner that costs next to nothing, so that thousands of runs fit in a test."""

    def fit(self, x, y):
        self.classes = np.unique(y)
        self.means = np.array([x[y == name].mean(0) for name in self.classes])
        return self

    def predict(self, x):
        return self.classes[np.argmin(((x[:, None] - self.means) ** 2).sum(-1), axis=1)]


@pytest.fixture(scope="session")
def without_networks():
    """The options of a comparison that trains no network."""
    return {"learner": NearestMean(), "features": "raw"}


@pytest.fixture(scope="session")
def tables():
    """Makes tables on which the truth about every sampler is known."""

    def make(kind, seed):
        random = np.random.default_rng(seed)
        sizes = np.full(20, 30)
        if kind == "unequal":  # all domains are alike, and more rows are better
            sizes = np.clip(random.lognormal(2.7, 1, 30), 4, 150).astype(int)
        domain = np.repeat(np.arange(len(sizes)), sizes)
        y = random.integers(2, size=len(domain))
        x = random.normal(size=(len(y), 20))
        if kind == "unequal":
            x += 0.45 * y[:, None]
        elif kind == "coin flips":
            x = x[:, :4] + 2 * random.normal(size=(len(sizes), 4))[domain]
        else:  # "planted": every other domain is noisy, and column 0 gives it away
            x = x * np.where(domain % 2, 1, 8)[:, None] + 0.6 * y[:, None]
            x[:, 0] = 0.1 * (domain % 2)
        return domi.DomainData(x, y, domain)

    return make
