"""False verdicts, counted on tables where no sampler can be better. `pytest -s` prints them."""

import numpy as np
import pytest

import domi_jax as domi
from domi_jax.core.statistics import crossed_estimate, mean_estimate


@pytest.mark.parametrize(
    ("kind", "sampler", "count"), [("unequal", "coverage", 40), ("coin flips", "greedy", 200)]
)
def test_useless_samplers_stay_unresolved(tables, quick, kind, sampler, count):
    false, as_chosen = {10: 0, 60: 0}, []
    for table in range(count):
        found = domi.compare(
            tables(kind, table), 4, samplers=[sampler], seeds=60, controls=False, **quick
        )
        for seeds in false:
            first = domi.Comparison([record for record in found.records if record.seed < seeds])
            false[seeds] += first.gains[sampler].verdict != "unresolved"
        as_chosen.append(found.gains[sampler].as_chosen)
    print(f"\n{kind}: false verdicts in {count} tables, by seeds: {false}")
    assert max(false.values()) <= 0.06 * count
    if kind == "unequal":  # the trap is really there
        assert np.mean(as_chosen) > 1.5


def test_a_planted_gain_resolves(tables, quick):
    def sound(request, rng):
        return np.argsort(-np.asarray(request.features)[:, 0])[: request.k]

    def broken(request, rng):
        return np.argsort(np.asarray(request.features)[:, 0])[: request.k]

    found = domi.compare(tables("planted", 0), 4, samplers=[sound, broken], seeds=60, **quick)
    assert [found.gains[name].verdict for name in ("sound", "broken")] == ["better", "worse"]
    assert "choose by sound" in str(found)


@pytest.mark.parametrize("seeds", [10, 60])
@pytest.mark.parametrize("tries", [1, 4])
def test_intervals_allow_for_reused_test_domains_and_for_several_tries(seeds, tries):
    random, crossed, by_seed, studies = np.random.default_rng(seeds + tries), 0, 0, 1000
    for _ in range(studies):
        resolved = np.zeros(2, bool)
        for peculiar in random.normal(size=(tries, 20)):  # what an arm gains on each domain
            units = {}
            for seed, luck in enumerate(random.normal(size=seeds)):
                tested = random.permutation(20)[:4]
                gains = peculiar[tested] + luck + 2 * random.normal(size=4)
                units[seed] = {str(d): (30, gain) for d, gain in zip(tested, gains, strict=True)}
            means = {seed: sum(g for _, g in own.values()) / 4 for seed, own in units.items()}
            estimates = crossed_estimate(means, units, tries), mean_estimate(means.values())
            resolved |= [estimate.sign != 0 for estimate in estimates]
        crossed, by_seed = crossed + resolved[0], by_seed + resolved[1]
    print(
        f"\n{seeds} seeds, {tries} tries: {crossed / studies:.1%}; by seed {by_seed / studies:.1%}"
    )
    assert crossed / studies <= 0.06
    assert by_seed > crossed
