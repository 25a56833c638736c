"""Sets, intervals and accepted rows: their statistics on made-up records, and a model's own."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

import domi_jax as domi
from domi_jax.prediction.trust import acceptance
from domi_jax.prediction.trust.calibration import Calibration
from domi_jax.prediction.trust.stored import Trust
from domi_jax.prediction.trust.uncertainty import AssessedPredictions
from domi_jax.scoring.predictions import ModelOutput


def test_every_domain_counts_the_same_in_a_quantile():
    """Domain k errs by k in all its rows, and the first is the largest by far."""
    domains = np.repeat(np.arange(40), [5000] + [10] * 39)
    record = Calibration(domains, np.zeros(len(domains)), domains + 1.0)
    five = ModelOutput(np.array([5.0]))
    # For 40 independent errors, conformal prediction takes the ⌈0.8 × 41⌉ = 33rd.
    np.testing.assert_array_equal(record.intervals(five, 0.8), [[5 - 33, 5 + 33]])
    assert np.isinf(record.intervals(five, 0.9999)).all()


def made_up(random, domains, rows=60, rare=0.5):
    """Two classes. Every domain is easier or harder than the model believes."""
    owners = np.repeat(np.arange(domains), rows)
    truth = (random.random(len(owners)) < rare).astype(int)
    ease = random.normal(3, 1, domains)[owners]
    second = expit(
        (2 * truth - 1) * ease + random.normal(0, 2.5, len(owners)) + np.log(rare / (1 - rare))
    )
    table = np.c_[1 - second, second]
    of_truth = table[np.arange(len(table)), truth]
    record = Calibration(owners, table.argmax(1), None, truth, table.max(1), of_truth)
    return record, ModelOutput.of(table)


def test_the_promises_are_kept_on_new_domains():
    random, trials, held, broken, shares = np.random.default_rng(0), 200, [], 0, []
    for _ in range(trials):
        record, (new, output) = made_up(random, 12)[0], made_up(random, 8)
        held.append(record.sets(output, 0.95)[np.arange(480), new.truth].mean())
        sure = acceptance.accepted(record, output, acceptance.NewDataSize(8, 480), 0.08, {})
        broken += new.wrong[sure].sum() > 0.08 * sure.sum()
        shares.append(sure.mean())
    assert 0.95 * 12 / 13 < np.mean(held) < 0.97  # the floor that theory gives
    assert broken <= binom.ppf(0.99, trials, 0.1) and np.mean(shares) > 0.25


def test_a_bound_on_misses_saves_a_rare_class():
    random, missed = np.random.default_rng(0), {False: [], True: []}
    for _ in range(30):
        record, (new, output) = made_up(random, 20, 200, 0.04)[0], made_up(random, 20, 200, 0.04)
        for bound, found in missed.items():
            how = acceptance.NewDataSize(20, 4000), 0.1, {1: 0.2} if bound else {}
            sure = acceptance.accepted(record, output, *how)
            found.append((np.mean((sure & new.wrong)[new.truth == 1]), sure.mean()))
    (free, _), (bounded, shares) = np.transpose(missed[False]), np.transpose(missed[True])
    assert free.mean() > 0.4 and np.mean(bounded <= 0.2) >= 0.9 and shares.mean() > 0.5


@pytest.fixture(scope="module")
def model(voices):
    return domi.train(voices(30, offset=0.3), None, "linear")


def test_a_models_sets_confidence_and_review_agree_with_the_truth(model, voices, caplog):
    new = voices(100, seed=1, offset=0.3)
    sets, table = model.sets(new, 0.97), model.predictions(new, coverage=0.97, error=0.1).to_frame()
    assert 0.95 < sets[new.label.to_numpy()[:, None] == model.class_names].mean() < 0.99
    assert "30 held-out domains. That is too few domains to guarantee 97%" in caplog.text
    assert table.set.tolist() == [" | ".join(np.array(model.class_names)[row]) for row in sets]
    right = table.prediction == new.label
    for _, half in right.groupby(table.confidence > table.confidence.median()):
        assert table.confidence[half.index].mean() == pytest.approx(half.mean(), abs=0.04)
    assert (table.review != model.accepted(new, 0.1)).all()
    assert right[~table.review].mean() > 0.9 and table.review.mean() < 0.4
    assert list(new.join(table))[len(new.columns)] == "prediction"
    assert model.predictions(new)["domain"].tolist() == new.domain.tolist()


def test_sets_of_over_eight_classes_are_written_for_an_own_estimator():
    y = np.arange(200) % 10
    data = domi.DomainData(np.eye(10)[y], y, np.arange(200) // 40)
    model = domi.train(data, None, KNeighborsClassifier(1))
    assert model.predictions(data, coverage=0.9)["set"].tolist() == list(map(str, y))


def test_unlike_domains_are_named_and_never_accepted(model, voices):
    new = voices(40, seed=1, offset=0.3)
    far = voices(1, seed=2, offset=0).assign(domain="far", low_band=lambda f: f.low_band + 30)
    one_class = voices(1, 200, seed=3, offset=0).assign(domain="only u").query("label == 'u'")
    every = pd.concat([new, far, one_class])
    unlike = model.unlike(every)
    assert "its inputs" in unlike["far"] and "% are 'u'" in unlike["only u"] and len(unlike) <= 6
    assert not model.accepted(every, 0.2)[every.domain == "far"].any()
    assert model.probabilities(far).max(1).min() > 0.999


def test_a_class_that_swamps_a_domain_is_named_even_where_the_known_ones_differ_widely():
    shares = np.array([[26, 27, 17, 30], [42, 2, 46, 10], [8, 1, 58, 33], [8, 0, 54, 38]])
    predicted = np.concatenate([np.repeat(range(4), 2 * line) for line in shares])
    record = Calibration(np.repeat(range(4), 200), predicted)
    best = np.concatenate([np.repeat(range(4), n) for n in ([45, 0, 425, 30], [75, 25, 300, 100])])
    new = domi.DomainData(np.zeros((1000, 1)), None, np.repeat(["meteor", "flood"], 500))
    found = AssessedPredictions(
        new, ModelOutput(best), ["hurt", "gifts", "other", "sympathy"], Trust(record)
    )
    assert found.unlike == {"meteor": "its predictions (85% are 'other')"}


def test_intervals_hold_on_new_domains_where_rows_alone_would_fail():
    """Each domain has a level of its own, which trees can learn only for their training domains."""

    def assays(count, seed):
        random, domain = np.random.default_rng(seed), np.repeat(np.arange(count), 10)
        x = random.normal(size=(count, 3))[domain] + random.normal(0, 0.01, (len(domain), 3))
        return domi.DomainData(x, random.normal(size=count)[domain] + x[:, 0], domain)

    held, learner = [], DecisionTreeRegressor()
    for seed in range(30):
        new = assays(100, 100 + seed)
        low, high = domi.train(assays(30, seed), None, learner).intervals(new).T
        held.append(np.mean((low <= new.y) & (new.y <= high)))
    assert 0.87 < np.mean(held) < 0.95


def test_what_cannot_be_promised_is_refused_or_said(model, voices, caplog):
    new = voices(3, seed=1)
    for call, said in [
        (lambda: model.sets(new, 90), "coverage must be a share between 0 and 1"),
        (lambda: model.intervals(new), "use sets"),
        (lambda: model.accepted(new, 0.1, {"i": 0.1}), "none of the model's classes"),
        (lambda: model.predictions("no file", misses={"a": 0.1}), "misses needs error"),
        (lambda: domi.train(new, None, "linear", score=False).sets(new), "train it again"),
    ]:
        with pytest.raises(domi.DomiError, match=said):
            call()
    alone = domi.train(voices(1, 200, noise=0.1), None, "linear")
    assert not alone.accepted(new, 0.3).any() and "too few domains" in caplog.text
    assert alone.sets(new).any(1).all() and "calibrated on its own domains" in caplog.text
