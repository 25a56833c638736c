"""Counts compare's false verdicts on made-up tables where no sampler can be better than random.

python experiments/false_verdicts.py [TABLES [SAMPLER]]
"""

import sys

import numpy as np
from sklearn.neighbors import NearestCentroid

import domi_jax as domi

SEEDS = (10, 60)


def coin_flips(random):
    """The domains differ, and the labels are random."""
    domain = np.repeat(np.arange(20), 30)
    x = random.normal(size=(len(domain), 4)) + 2 * random.normal(size=(20, 4))[domain]
    return domi.DomainData(x, random.integers(2, size=len(domain)), domain)


def unequal(random):
    """The domains differ only in size, and more rows are better."""
    domain = np.repeat(np.arange(30), np.clip(random.lognormal(2.7, 1, 30), 4, 150).astype(int))
    y = random.integers(2, size=len(domain))
    return domi.DomainData(random.normal(size=(len(y), 20)) + 0.45 * y[:, None], y, domain)


CASES = [  # tables, sampler, metric, whether the test set is the user's own
    (coin_flips, "greedy", "accuracy", False),
    (unequal, "coverage", "accuracy", False),
    (coin_flips, "greedy", "worst_domain_accuracy", False),
    (coin_flips, "greedy", "worst_domain_accuracy", True),
]


def count(tables, make, sampler, metric, own_test):
    false = dict.fromkeys(SEEDS, 0)
    options = {"learner": NearestCentroid(), "features": "raw", "controls": False}
    for random in map(np.random.default_rng, range(tables)):
        data, test = make(random), make(random) if own_test else None
        found = domi.compare(
            data, 4, samplers=[sampler], metric=metric, test=test, seeds=max(SEEDS), **options
        )
        for seeds in SEEDS:
            first = domi.Comparison([record for record in found.records if record.seed < seeds])
            false[seeds] += first.gains[sampler].verdict != "unresolved"
    return ", ".join(f"{number / tables:.1%} with {seeds} seeds" for seeds, number in false.items())


if __name__ == "__main__":
    tables = int(sys.argv[1]) if sys.argv[1:] else 200
    for make, *case in CASES:
        if sys.argv[2:] in ([], case[:1]):
            print(make.__name__, *case, count(tables, make, *case), flush=True)
