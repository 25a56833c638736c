import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import domi_jax as domi
from domi_jax.campaign.sample.standing import reserved_rows
from domi_jax.labelling.rounds.next_labels import TIE_BREAK, greedy_cover
from domi_jax.study.sweep.replays import with_labels_of


@pytest.fixture(scope="module")
def clusters():
    """Twelve domains of 20 rows, three each in four clusters that lie far apart."""
    random, domain = np.random.default_rng(0), np.arange(240) // 20
    x = 20 * np.eye(4)[domain // 3] + random.normal(size=(240, 4))
    return domi.DomainData(x, random.normal(size=240), domain)


def partly(data, domains):
    return with_labels_of(data, np.isin(data.domain_ids, domains))


def test_the_lazy_cover_is_the_plain_greedy_one():
    random = np.random.default_rng(0)
    similar, nearest, weights = random.random((40, 60)), random.random(60), random.random(60)
    picks, best = [], nearest
    for _ in range(15):
        gains = (np.maximum(similar, best) + TIE_BREAK * similar) @ weights
        gains[picks] = -np.inf
        picks.append(gains.argmax())
        best = np.maximum(best, similar[picks[-1]])
    assert greedy_cover(similar, nearest, weights, 15) == picks


@pytest.mark.parametrize("size", ["domains", "rows"])
def test_it_goes_where_there_are_no_labels(clusters, size):
    first = domi.suggest(partly(clusters, []), **{size: 4})
    assert sorted(np.array(first.domains) // 3) == [0, 1, 2, 3] and first.score is None
    later = domi.suggest(partly(clusters, [0, 3]), **{size: 2})
    assert sorted(np.array(later.domains) // 3) == [2, 3] and later.score is None
    assert len(later.indices) == (40 if size == "domains" else 2)
    aimed = domi.suggest(partly(clusters, []), **{size: 1}, target=clusters.x[60:80], exclude=[3])
    assert aimed.domains[0] in (4, 5)


def test_rows_within_new_domains(clusters):
    found = domi.suggest(partly(clusters, [0, 3]), domains=3, rows=3)
    assert sorted(clusters.domain[found.indices]) == sorted(found.domains)
    assert len(found.domains) == 3 and not {0, 3} & set(found.domains)


def test_a_budget_pays_for_new_domains_only(clusters):
    data = with_labels_of(clusters, np.arange(240) == 0)
    costs = dict.fromkeys(range(1, 12), 5.0) | dict.fromkeys([9, 10, 11], 100.0)
    found = domi.suggest(data, budget=40, domain_cost=costs, row_cost=2)
    spent = sum(costs.get(name, 0) for name in found.domains) + 2 * len(found.indices)
    assert 38 < spent == found.cost <= 40
    assert {name // 3 for name in found.domains} >= {1, 2} and max(found.domains) < 9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "say how much to label"),
        ({"rows": 5, "budget": 5}, "say how much to label"),
        ({"domains": 3, "rows": 2}, "rows must be a whole number of at least 3"),
        ({"rows": 5, "row_cost": 2}, "need a budget"),
        ({"budget": 3, "domain_cost": 5, "exclude": [0, 1, 2]}, "buys no label"),
        ({"rows": 5, "metric": "accuracy"}, "unknown regression metric"),
        ({"rows": 5, "metric": "worst_domain_accuracy"}, "no honest interval"),
        ({"rows": 5, "exclude": ["nowhere"]}, "nowhere"),
    ],
)
def test_impossible_requests(clusters, options, cause):
    with pytest.raises(domi.DomiError, match=cause):
        domi.suggest(partly(clusters, [0, 1, 2]), **options)


def with_unseen_domains(accuracy, domains, rows):
    """If a kind of domain that one sample in ten lacks were guessed, between two equal classes.

    Guessing is measured on shuffled labels, so it has the noise of so many tosses of a coin.
    """
    unseen = 1 - 0.1 ** (1 / domains)
    return pytest.approx(accuracy + unseen * (0.5 - accuracy), abs=3 * unseen * 0.5 / rows**0.5)


def test_the_score_is_that_of_leaving_one_domain_out():
    random, domain = np.random.default_rng(0), np.arange(300) % 6
    x = random.normal(size=(300, 3)).astype(np.float32)
    y, seen = (x[:, 0] + random.normal(size=300) > 0).astype(int), domain < 5
    data = partly(domi.DomainData(x, y, domain), range(5))
    score = domi.suggest(data, rows=1, learner=LogisticRegression()).score
    how = {"groups": domain[seen], "cv": LeaveOneGroupOut()}
    right = cross_val_predict(LogisticRegression(), x[seen], y[seen], **how) == y[seen]
    by_domain = [right[domain[seen] == own].mean() for own in range(5)]
    margin = stats.t.ppf(0.975, 4) * np.sqrt(np.var(by_domain, ddof=1) * (1 / 5 + 1 / 4))
    np.testing.assert_allclose([score.mean, score.high], [right.mean(), right.mean() + margin])
    assert score.low < right.mean() - margin
    assert score.low == with_unseen_domains(right.mean(), domains=5, rows=250)


def test_chosen_rows_do_not_sway_the_score(blobs):
    """Only the random quarter is scored, so the others may be as hard as they like."""
    whole = blobs()
    asked = domi.suggest(partly(whole, []), rows=120).indices
    aside = reserved_rows(whole)
    assert aside[asked].sum() == 30
    labels = np.where(np.isin(np.arange(len(whole)), asked), np.where(aside, "ant", "bee"), "")
    always_ant = DummyClassifier(strategy="constant", constant="ant")
    score = domi.suggest(whole.relabelled(labels, whole.domain), rows=1, learner=always_ant).score
    assert (score.rows, score.mean) == (30, 1)


@pytest.mark.parametrize("learner", ["linear", "erm"])
def test_a_perfect_score_is_not_certain(learner):
    y = np.arange(80) % 2
    data = partly(domi.DomainData(10.0 * np.eye(2)[y], y, np.arange(80) // 20), range(3))
    score = domi.suggest(data, rows=1, learner=learner).score
    assert (score.mean, score.high) == (1, 1)
    assert score.low == with_unseen_domains(1, domains=3, rows=60)


def test_an_input_is_asked_for_once_unless_repeats_are_wanted():
    compounds = ["CCO", "OCC", "C" * 8, "C" * 9, "c1ccccc1"]  # the first two are one
    frame = pd.DataFrame({"domain": np.repeat(list("ABCD"), 5), "smiles": compounds * 4})
    found = domi.suggest(frame, rows=10)
    assert sorted(frame.smiles[found.indices].replace("OCC", "CCO")) == sorted(
        [*compounds[2:], "CCO"]
    )
    assert "the same input" in " ".join(repr(found).split())
    assert len(domi.suggest(frame, rows=10, repeats=True).indices) == 10
    begun = frame.assign(label=["active", *[""] * 19])
    assert set(frame.smiles[domi.suggest(begun, rows=10).indices]) == set(compounds[2:])


def test_a_budget_is_spent_or_the_cause_is_named(clusters):
    for budget in range(6, 120, 17):
        found = domi.suggest(partly(clusters, []), budget=budget, domain_cost=5)
        assert found.cost == 5 * len(found.domains) + len(found.indices) <= budget
        assert (found.cost < budget) == ("is not spent" in " ".join(repr(found).split()))
        assert budget - found.cost < 5 + 1
