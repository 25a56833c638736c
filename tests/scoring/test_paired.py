import numpy as np
import pytest
from scipy import stats

from domi_jax.scoring.interval import Interval, around
from domi_jax.scoring.paired import (
    mean_estimate,
    paired_differences,
    pooled_estimate,
    spread_differences,
)

TRIALS = 2000  # a coverage of 95% is then measured with a standard error of 0.5 points
TABLE_1 = [20, 20, 5, 20, 20]


def by_seed(values):
    return dict(enumerate(values))


def holds(estimate, truth):
    return abs(estimate.mean - truth) <= estimate.margin


def test_a_gain_has_the_interval_of_a_paired_t_test():
    arm, baseline = np.random.default_rng(0).normal(size=(2, 9))
    pairs = paired_differences(by_seed(arm), by_seed(baseline[:7]) | {99: 0.0})
    estimate = mean_estimate(pairs.values())
    assert estimate.count == 7
    expected = stats.ttest_rel(arm[:7], baseline[:7]).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))
    one_of_five = mean_estimate(pairs.values(), comparisons=5)
    expected = stats.ttest_rel(arm[:7], baseline[:7]).confidence_interval(0.99)
    assert (one_of_five.low, one_of_five.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("mean", "margin", "sign"),
    [(2, 1, 1), (-2, 1, -1), (2, 3, 0), (2, 2, 0), (0, 0, 0), (50, None, 0)],
)
def test_an_interval_that_holds_zero_is_unresolved(mean, margin, sign):
    assert around(mean, np.inf if margin is None else margin, 5).sign == sign


def test_one_seed_gives_no_interval():
    assert mean_estimate([3.0]) == Interval(3.0)
    assert pooled_estimate([{0: 1.0}, {0: 2.0, 1: 4.0}]) == Interval(2.0, count=3)


def test_with_equal_seeds_the_pool_is_the_t_interval_of_per_seed_means():
    gains = np.random.default_rng(1).normal(size=(4, 8)) * [[1], [2], [5], [0.1]]
    expected = stats.ttest_1samp(gains.mean(axis=0), 0).confidence_interval()
    pooled = pooled_estimate(map(by_seed, gains))
    assert (pooled.low, pooled.high) == pytest.approx(tuple(expected))


def test_with_disjoint_seeds_the_pool_is_welchs_interval():
    rng = np.random.default_rng(2)
    few, many = 5 * rng.normal(size=5), rng.normal(size=20)
    welch = stats.ttest_ind(few, -many, equal_var=False).confidence_interval()
    estimate = pooled_estimate([by_seed(few), dict(enumerate(many, start=100))])
    assert (estimate.low, estimate.high) == pytest.approx((welch.low / 2, welch.high / 2))


def test_backbones_weigh_equally_whatever_their_seeds():
    assert pooled_estimate([by_seed([1.0] * 20), by_seed([5.0] * 5)]) == around(3.0, 0.0, 25)


SCENARIOS = {
    # seeds per backbone, correlation within a seed, each backbone's sd, share diverged, skewed
    "independent": (TABLE_1, 0.0, [1, 1, 1, 1, 1], 0, False),
    "correlated": (TABLE_1, 0.5, [1, 1, 1, 1, 1], 0, False),
    "nearly identical": (TABLE_1, 0.95, [1, 1, 1, 1, 1], 0, False),
    "noisy FISH": (TABLE_1, 0.5, [1, 1, 3, 1, 1], 0, False),
    "steady FISH": (TABLE_1, 0.5, [1, 1, 0.2, 1, 1], 0, False),
    "diverged runs": (TABLE_1, 0.5, [1, 2, 1, 1, 2], 0.15, False),
    "skewed": (TABLE_1, 0.5, [1, 1, 1, 1, 1], 0, True),
    "three seeds": ([3, 3], 0.5, [1, 2], 0, False),
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_intervals_cover_the_true_gain_of_simulated_runs(scenario):
    counts, correlation, scales, diverged, skewed = SCENARIOS[scenario]
    rng = np.random.default_rng(0)
    truths = np.arange(len(counts), dtype=float)
    shape = (TRIALS, len(counts) + 1, max(counts))
    noise = (8 - rng.gamma(8, size=shape)) / np.sqrt(8) if skewed else rng.normal(size=shape)
    noise = np.sqrt(correlation) * noise[:, :1] + np.sqrt(1 - correlation) * noise[:, 1:]
    hits = []
    for gains in truths[:, None] + np.array(scales)[:, None] * noise:
        columns = [
            {seed: row[seed] for seed in range(count) if seed < 2 or rng.random() >= diverged}
            for row, count in zip(gains.tolist(), counts, strict=True)
        ]
        errors = [v - truth for c, truth in zip(columns, truths, strict=True) for v in c.values()]
        hits.append(
            [
                holds(pooled_estimate(columns), truths.mean()),
                holds(mean_estimate(columns[0].values()), truths[0]),
                holds(mean_estimate(errors), 0),
            ]
        )
    pooled, single, as_if_independent = np.mean(hits, axis=0)
    print(f"\n{scenario}: {pooled=:.1%} {single=:.1%} {as_if_independent=:.1%}")
    assert 0.93 <= pooled <= 0.98
    assert 0.935 <= single <= 0.965
    if correlation and counts == TABLE_1:
        assert as_if_independent < 0.85, "the simulation must be able to catch a wrong interval"


def test_the_change_in_spread_is_the_difference_of_standard_deviations():
    arm, baseline = np.random.default_rng(3).normal(size=(2, 12)) * [[1], [4]]
    estimate = mean_estimate(spread_differences(by_seed(arm), by_seed(baseline)).values())
    assert estimate.mean == pytest.approx(arm.std(ddof=1) - baseline.std(ddof=1))
    assert estimate.sign == -1
    assert spread_differences(by_seed(arm[:3]), by_seed(baseline)) == {}


def test_the_interval_for_spread_covers_the_true_change():
    rng = np.random.default_rng(4)
    hits = []
    for shared, own, other in rng.normal(size=(600, 3, 20)):
        values = spread_differences(by_seed(shared + own), by_seed(1.5 * (shared + other)))
        hits.append(holds(mean_estimate(values.values()), -0.5 * np.sqrt(2)))
    print(f"\nspread: {np.mean(hits):.1%}")
    assert 0.92 <= np.mean(hits) <= 0.98
