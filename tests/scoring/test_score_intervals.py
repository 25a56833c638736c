"""A score's intervals and its odd domains, against the truth of made-up predictions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from domi_jax import DomainData
from domi_jax.scoring.jackknife import jackknife_interval
from domi_jax.scoring.metrics import METRICS
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.scoring.score import Score, class_scores


def answers(random, domains, right):
    truth = random.integers(0, 2, len(domains))
    predicted = np.where(right, truth, 1 - truth)
    return ScoredPredictions([0, 1], np.arange(len(domains)), domains, truth, predicted)


def score_of(predictions, name="accuracy", bursts=None):
    labels = predictions.truth
    data = DomainData(np.zeros((len(labels), 1)), labels, predictions.domains, predictions.task)
    data.sequences = bursts
    how = {"basis": "", "domains_vary": True, "weigh_domains": False}
    return Score.of(name, predictions, predictions, data, **how)


def assert_held(intervals, truth):
    held = [interval.low <= truth <= interval.high for interval in intervals]
    assert sum(held) >= binom.ppf(0.05, len(held), 0.9)


def test_rare_hard_domains():
    random, domains = np.random.default_rng(0), np.arange(2000) // 200
    skills = np.where(random.random((100, 10)) < 0.15, 0.5, 0.95)
    trials = [answers(random, domains, random.random(2000) < each[domains]) for each in skills]
    truth = 0.15 * 0.5 + 0.85 * 0.95
    assert_held([jackknife_interval(METRICS["accuracy"], each, domains) for each in trials], truth)
    assert_held([class_scores(each, domains_vary=True)[1] for each in trials], truth)


def test_the_frames_of_a_burst_count_as_one_in_each_domain_and_class():
    random, bursts = np.random.default_rng(0), np.arange(600) // 10
    once = answers(random, np.zeros(60, int), random.random(60) < 0.8)
    frames = replace(once.only(bursts), rows=np.arange(600))
    found, expected = score_of(frames, bursts=bursts), score_of(once)
    assert found.by_domain[0].low == pytest.approx(expected.by_domain[0].low)
    assert class_scores(replace(frames, bursts=bursts))[1].low == pytest.approx(
        class_scores(once)[1].low
    )
    assert found.by_class[1].count == 10 * expected.by_class[1].count


def test_errors_with_a_long_tail():
    random, rows = np.random.default_rng(0), np.arange(200)
    trials = [
        ScoredPredictions([], rows, rows % 10, random.lognormal(0, 1, 200), np.zeros(200))
        for _ in range(150)
    ]
    assert_held([METRICS["rmse"].row_interval(each) for each in trials], np.e)


def test_a_large_failing_domain_is_the_weakest_and_small_ones_are_not_named():
    random, domains = np.random.default_rng(0), np.r_[np.zeros(600, int), 1 + np.arange(2000) // 5]
    right = random.random(2600) < np.where(domains == 0, 0.58, 0.76)
    assert score_of(answers(random, domains, right)).weak_domains == [0]


@pytest.mark.parametrize("rate", [0.02, 0.4])
def test_only_domains_whose_labels_differ_from_the_predictions_are_named(rate):
    random, domains = np.random.default_rng(0), np.repeat(np.arange(102), [20] * 100 + [400] * 2)
    chances, named = rate * random.uniform(0.5, 1.5, len(domains)), []
    table = np.c_[1 - chances, chances]
    for _ in range(20):
        truth = (random.random(len(domains)) < chances + 0.2 * (domains == 101)) * 1
        rows = np.arange(len(domains))
        score = score_of(ScoredPredictions([0, 1], rows, domains, truth, table.argmax(1), table))
        first, *others = score.unexpected
        assert first[:4] == (101, 1, 400, True)
        assert first[4:] == pytest.approx((truth[-400:].mean(), chances[-400:].mean()))
        named.append(bool(others))
    assert sum(named) <= binom.ppf(0.99, 20, 0.05)


def test_a_stored_score_describes_no_single_row():
    domains, table = np.repeat([0, 1, 2, 3], [1, 30, 40, 40]), np.full((111, 2), 0.5)
    truth = np.where(domains == 2, 1, np.arange(111) % 2)
    score = score_of(ScoredPredictions([0, 1], np.arange(111), domains, truth, truth * 0, table))
    stored = Score.from_document(score.document())
    assert [np.isnan(each.mean) for each in stored.by_domain.values()] == [True, True, False, False]
    assert [(each.domain, each.observed) for each in stored.unexpected] == [(2, None)]
