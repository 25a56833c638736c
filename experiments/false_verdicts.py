"""Counts compare's verdicts on made-up tables where no sampler is better than random on average.

    python experiments/false_verdicts.py [TABLES [SAMPLER]]

On one table, the domains that a sampler keeps choosing may still hold luckier rows than the rest.
So each verdict on accuracy is tried again on fresh test rows, with other seeds. One that was
chance alone is then as likely to be reversed as borne out.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.neighbors import NearestCentroid

import domi_jax as domi
from domi_jax.core.progress import silent
from domi_jax.study.compare.samplers import sampler_sweep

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


def gain_on_fresh_rows(data, fresh, options):
    sweep = sampler_sweep(data, None, silent, options | {"domains": 4, "seed": 1000, "seeds": 200})
    usual = sweep.benchmarks

    def with_fresh_test(*key):
        test = fresh()
        return replace(usual(*key), test=test, test_units=test.domain_ids)

    sweep.benchmarks = with_fresh_test
    (gain,) = domi.Comparison(sweep.run()).gains.values()
    return gain.mean


def count(tables, make, sampler, metric, own_test):
    signs, borne_out = {seeds: [] for seeds in SEEDS}, 0
    options = {"learner": NearestCentroid(), "features": "raw", "controls": False}
    options |= {"samplers": [sampler], "metric": metric}
    for random in map(np.random.default_rng, range(tables)):
        data, test = make(random), make(random) if own_test else None
        found = domi.compare(data, 4, test=test, seeds=max(SEEDS), **options)
        for seeds in SEEDS:
            first = domi.Comparison([record for record in found.records if record.seed < seeds])
            signs[seeds].append(first.gains[sampler].sign)
        if metric == "accuracy" and (sign := found.gains[sampler].sign):
            borne_out += sign * gain_on_fresh_rows(data, partial(make, random), options) > 0
    said = [
        f"{np.mean(np.abs(each)):.1%} with {seeds} seeds "
        f"({each.count(1)} better, {each.count(-1)} worse)"
        for seeds, each in signs.items()
    ]
    return ", ".join(said) + (
        f"; {borne_out} of the last are borne out" if metric == "accuracy" else ""
    )


if __name__ == "__main__":
    tables = int(sys.argv[1]) if sys.argv[1:] else 200
    for make, *case in CASES:
        if sys.argv[2:] in ([], case[:1]):
            print(make.__name__, *case, count(tables, make, *case), flush=True)
