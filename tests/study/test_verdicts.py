"""False verdicts, where no sampler can be better. experiments/false_verdicts.py counts more."""

import numpy as np
import pytest
from scipy.stats import binom

import domi_jax as domi
from domi_jax.scoring.paired import crossed_estimate, mean_estimate, minimum_estimate


def most_false_verdicts(studies):
    """What intervals that err in exactly 5% of studies exceed only once in a thousand times."""
    most = binom.ppf(0.999, studies, 0.05)
    assert binom.cdf(most, studies, 0.25) < 0.02, "too few studies to catch a false rate of 25%"
    return most


def test_a_sampler_that_only_takes_more_rows_stays_unresolved(tables, without_networks):
    options = {"samplers": ["coverage"], "seeds": 8, "controls": False, **without_networks}
    gains = [domi.compare(tables("unequal", n), 4, **options).gains["coverage"] for n in range(80)]
    assert sum(gain.verdict != "unresolved" for gain in gains) <= most_false_verdicts(len(gains))
    # The trap is really there: with all its rows it wins, and at equal rows it does not.
    assert mean_estimate(gain.as_chosen for gain in gains).sign == 1
    assert mean_estimate(gain.as_chosen - gain.mean for gain in gains).sign == 1


@pytest.mark.parametrize(("domains", "seeds", "tested"), [(5, 10, 5), (20, 40, 20), (20, 40, 4)])
def test_the_worst_domain_s_interval_is_valid_and_still_sees_a_gain(domains, seeds, tested):
    random, studies, false, found = np.random.default_rng(domains + seeds), 400, 0, 0
    for _ in range(studies):
        # Domains differ by 10 points, and each arm by 3 on each domain, and 2 in each run.
        levels = random.normal(0, 10, (domains, 1)) + random.normal(0, 3, (domains, 2))
        runs = levels + random.normal(0, 2, (seeds, domains, 2))
        held = [random.permutation(domains)[:tested] for _ in range(seeds)]
        null, better = (
            minimum_estimate({s: {d: own[s, d] for d in held[s]} for s in range(seeds)})
            for own in (runs, runs + np.array([30, 0]))
        )
        false, found = false + (null.sign != 0), found + (better.sign == 1)
    assert false <= most_false_verdicts(studies)
    assert found >= 0.9 * studies  # 30 is 7 standard deviations of one domain's gain


def test_compare_uses_that_interval(tables, without_networks):
    options = {
        "samplers": ["dpp"],
        "metric": "worst_domain_accuracy",
        "controls": False,
        **without_networks,
    }
    found = domi.compare(tables("planted", 0), 4, test=tables("planted", 1), **options)
    random, chosen = ([r for r in found.records if r.arm == arm] for arm in ("random", "dpp"))
    assert all(min(r.comparison["own"].values()) == r.test for r in found.records)
    scores = {
        a.seed: {
            u: (100 * own, 100 * b.comparison["own"][u]) for u, own in a.comparison["own"].items()
        }
        for a, b in zip(chosen, random, strict=True)
    }
    gain = found.gains["dpp"]
    expected = minimum_estimate(scores)
    assert (gain.low, gain.high) == pytest.approx((expected.low, expected.high))


def test_a_planted_gain_resolves(tables, without_networks):
    def sound(request, rng):
        return np.argsort(-np.asarray(request.features)[:, 0])[: request.k]

    def broken(request, rng):
        return np.argsort(np.asarray(request.features)[:, 0])[: request.k]

    found = domi.compare(
        tables("planted", 0), 4, samplers=[sound, broken], seeds=60, **without_networks
    )
    assert [found.gains[name].verdict for name in ("sound", "broken")] == ["better", "worse"]
    assert "choose by sound" in str(found)


@pytest.mark.parametrize(("seeds", "tries"), [(10, 4), (60, 1)])
def test_intervals_allow_for_reused_test_domains_and_for_several_tries(seeds, tries):
    random, crossed, by_seed, studies = np.random.default_rng(seeds + tries), 0, 0, 400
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
    assert crossed <= most_false_verdicts(studies)
    assert by_seed > crossed
