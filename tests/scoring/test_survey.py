"""The intervals of counts and means, against the truth of made-up surveys in awkward situations."""

import numpy as np
import pytest
from scipy.stats import binom

from domi_jax.core.groups import ranks_within
from domi_jax.scoring.error_model import SurveyRows
from domi_jax.scoring.sample_size import MarginForecast
from domi_jax.scoring.survey import estimate_despite_gaps, estimate_totals

ROWS = 2000
DOMAINS = np.arange(ROWS) // 100


def drawn(random, labels, chances=0.05, predicted=None):
    """A survey by a model that knows nothing, unless its predictions are given."""
    known = random.random(ROWS) < chances
    if predicted is None:
        predicted = np.ones((ROWS, 1)) if labels.dtype == float else np.tile([0.9, 0.1], (ROWS, 1))
    weights = known * (1 / np.asarray(chances) - 1)
    return SurveyRows(predicted, labels, known, weights, DOMAINS, np.arange(ROWS))


def assert_holds(make_rows, trials=80):
    """Overall, and in the first domain. For classes it is the second that counts."""
    random, held = np.random.default_rng(0), []
    for _ in range(trials):
        rows = make_rows(random)
        totals, truth = (
            estimate_totals(rows, rows.labels.dtype != float),
            rows.by_scope(rows.labels),
        )
        assert np.isfinite(totals.high).all()
        held.append((totals.low[:2, -1] <= truth[:2]) & (truth[:2] <= totals.high[:2, -1]))
    assert np.sum(held, 0).min() >= binom.ppf(0.05, trials, 0.9)


@pytest.mark.parametrize(
    "labels",
    [
        lambda random: (random.random(ROWS) < np.where(DOMAINS == 0, 0.4, 0.01)) * 1,
        lambda random: (random.random(ROWS) < np.where(DOMAINS == 0, 0.05, 0.5)) * 1,
        lambda random: random.lognormal(0, 2, ROWS),
        lambda random: random.normal(size=ROWS) + 1.2 * (DOMAINS == 0),
    ],
    ids=["a hot domain", "a cold domain", "a long tail", "a shifted domain"],
)
def test_intervals_hold_overall_and_in_the_odd_domain(labels):
    assert_holds(lambda random: drawn(random, labels(random)))


def test_rows_count_by_their_chances():
    is_late = np.arange(ROWS) % 2 == 0

    def rows(random):
        labels = np.where(is_late, random.normal(2, 3, ROWS), random.normal(0, 0.3, ROWS))
        return drawn(random, labels, np.where(is_late, 0.04, 0.4))

    assert_holds(rows)


def test_rows_that_were_found_after_the_draw_are_not_counted_twice():
    def rows(random):
        survey = drawn(random, (random.random(ROWS) < 0.2) * 1, 0.15)
        found = ~survey.known & (survey.labels == 1) & (random.random(ROWS) < 0.7)
        return survey._replace(known=survey.known | found, weights=survey.weights - found)

    assert_holds(rows, trials=40)


def test_rows_like_the_skipped_ones_may_be_of_any_class():
    def rows(random):
        survey = drawn(random, (random.random(ROWS) < 0.3) * 1, 0.1)
        skipped = survey.known & (survey.labels == 1) & (random.random(ROWS) < 0.8)
        return survey._replace(
            known=survey.known & ~skipped, unrepresented=skipped, skipped=skipped
        )

    assert_holds(rows, trials=30)


def test_rows_that_nothing_stands_for_may_be_anything():
    random, is_new = np.random.default_rng(0), DOMAINS == 0
    chances = np.where(is_new, 1e-12, 0.1)
    classes = drawn(random, np.arange(ROWS) % 2, chances)._replace(unrepresented=is_new)
    mean, low, high = estimate_totals(classes, True)
    assert np.isnan(mean[1]).all() and (low[1] == 0).all() and (high[1] == 100).all()
    assert (high[0] - low[0] > 300).all() and np.isfinite(mean[2:]).all()
    numbers = classes._replace(predicted=np.ones((ROWS, 1)), labels=random.normal(size=ROWS))
    mean, low, high = estimate_totals(numbers, False)
    assert np.isnan(mean[:2]).all() and np.isinf(high[:2]).all() and np.isfinite(low[2:]).all()


@pytest.mark.parametrize(("unusual", "has_figure"), [(0, False), (2, False), (3, True)])
def test_a_mean_needs_labels_that_differ(unusual, has_figure):
    rows = drawn(np.random.default_rng(0), np.zeros(ROWS))
    rows.labels[np.flatnonzero(rows.known)[:unusual]] = 500.0
    totals = estimate_totals(rows, False)
    assert np.isfinite(totals).all() == np.isfinite(totals).any() == has_figure
    assert not has_figure or totals.low.min() == 0


def test_a_mean_is_that_of_the_rows_that_can_have_a_number():
    random = np.random.default_rng(0)
    size = random.normal(size=ROWS)
    gaps = size > 0.5
    rows = drawn(random, size + random.normal(0, 0.1, ROWS), 0.2, size[:, None])
    counts, sums, means = estimate_despite_gaps(rows, gaps & rows.known)
    for totals, truth in zip(
        (counts, sums, means),
        (gaps.sum(), rows.labels[~gaps].sum(), rows.labels[~gaps].mean()),
        strict=True,
    ):
        assert totals.low[0, 0] < truth < totals.high[0, 0]
    assert means.high[0, 0] < rows.labels.mean() - 0.3


@pytest.mark.parametrize("each_domain", [False, True])
@pytest.mark.parametrize("of_classes", [False, True])
def test_the_advised_labels_reach_the_precision(of_classes, each_domain):
    def widest(rows):
        means = estimate_totals(rows, of_classes).per(rows.sizes)
        return np.max((means.high - means.low)[slice(1, None) if each_domain else 0]) / 2

    random, reached = np.random.default_rng(0), []
    for _ in range(7):
        labels = random.normal(size=ROWS) + random.normal(0, 0.4, 20)[DOMAINS]
        rows = drawn(random, (labels > 0.5) * 1 if of_classes else labels, 0.08)
        means, wanted = estimate_totals(rows, of_classes).per(rows.sizes), widest(rows) / 3
        forecast = MarginForecast.of(rows, means, of_classes)
        assert forecast.labels_for(3.1 * wanted, each_domain) == 0
        order = random.permutation(np.flatnonzero(~rows.known))
        if each_domain:
            order = order[np.argsort(ranks_within(DOMAINS[order]), kind="stable")]
        known = rows.known.copy()
        known[order[: forecast.labels_for(wanted, each_domain)]] = True
        reached.append(widest(rows._replace(known=known, weights=known * 1.0)) / wanted)
    assert 0.7 < np.median(reached) < 1.15
