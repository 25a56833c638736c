import numpy as np
import pytest

from domi_jax.scoring.domain_marks import marks_domain

DOMAINS = np.repeat(np.arange(20), 50)


def test_an_input_that_follows_from_the_domain_or_gives_it_away_marks_it_fully():
    random = np.random.default_rng(0)
    scanner = np.where(DOMAINS < 7, "old", "new")
    latitude = random.normal(size=20)[DOMAINS]
    ward = 3 * DOMAINS + random.integers(3, size=len(DOMAINS))
    empty_in_some = np.where(DOMAINS < 5, np.nan, 1.0)
    for values in (scanner, scanner.astype(object), latitude, ward, empty_in_some):
        assert marks_domain(values, DOMAINS) == pytest.approx(1)


@pytest.mark.parametrize("domains", [DOMAINS, np.arange(1000) // 2, np.arange(1000) % 2])
def test_many_values_or_many_domains_are_no_mark(domains):
    random = np.random.default_rng(0)
    inputs = [random.integers(count, size=1000) for count in (1, 2, 50, 500, 10**5, 10**9)]
    inputs += [random.normal(size=1000), np.full(1000, np.nan)]
    assert max(marks_domain(values, domains) for values in inputs) < 0.12


def test_for_a_yes_or_no_it_is_the_share_of_the_variance_between_the_domains():
    domains = np.repeat([0, 1], 50_000)
    values = np.random.default_rng(0).random(len(domains)) < np.array([0.2, 0.8])[domains]
    assert marks_domain(values, domains) == pytest.approx(0.3**2 / 0.25, abs=0.01)


def test_a_spread_marks_a_domain_as_a_level_does():
    domains = DOMAINS % 2
    values = np.random.default_rng(0).normal(size=1000) * np.array([1, 100])[domains]
    assert marks_domain(values, domains) > 0.7
