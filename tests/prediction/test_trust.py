"""Sets, intervals and accepted rows: their statistics on made-up records, and a model's own."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

import domi_jax as domi
from domi_jax.prediction.trust.acceptance import NewRowCounts, unseen_bad_share
from domi_jax.prediction.trust.calibration import Calibration
from domi_jax.prediction.trust.held_out import HeldOutRows
from domi_jax.scoring.predictions import ModelOutput


def rows_of(domains, *arrays):
    return HeldOutRows(domains, np.arange(len(domains)), np.ones(len(domains)), *arrays)


@pytest.mark.parametrize("errors", [np.arange(1.0, 41), np.arange(40.0, 0, -1)])
def test_intervals_cover_both_the_rows_and_the_domains(errors):
    """Each domain has one size of error, and the first has most of the rows."""
    domains = np.repeat(np.arange(40), [2000] + [10] * 39)
    truth = errors[domains] * (-1) ** np.arange(len(domains))
    calibration = Calibration.of_numbers(rows_of(domains, np.zeros(len(truth)), truth))
    ((low, high),) = calibration.intervals(np.zeros(1), None, 0.8)
    assert low == -high and np.mean(np.abs(truth) <= high) >= 0.8
    # For 40 independent errors, conformal prediction takes the ⌈0.8 × 41⌉ = 33rd.
    assert 33 <= high < 42 and np.isnan(calibration.cutoff(0.9999))


def made_up(random, domains, rows=60, rare=0.5, flipped=0.0):
    """Two classes. Every domain is easier or harder than the model believes.

    `rows`, and the share of `flipped` labels, may differ by domain.
    """
    owners = np.repeat(np.arange(domains), rows)
    truth = (random.random(len(owners)) < rare).astype(int)
    ease = random.normal(3, 1, domains)[owners]
    second = expit(
        (2 * truth - 1) * ease + random.normal(0, 2.5, len(owners)) + np.log(rare / (1 - rare))
    )
    truth ^= random.random(len(owners)) < np.broadcast_to(flipped, domains)[owners]
    table = np.c_[1 - second, second]
    of_truth = table[np.arange(len(table)), truth]
    return rows_of(owners, table.argmax(1), truth, table.max(1), of_truth), ModelOutput.of(table)


def tidy(random, domains):
    return made_up(random, domains)


def with_rare_bad_domains(random, domains):
    return made_up(random, domains, flipped=0.7 * (random.random(domains) < 0.15))


def with_hard_large_domains(random, domains):
    is_large = np.arange(domains) % 10 == 0
    return made_up(random, domains, np.where(is_large, 400, 10), flipped=0.2 * is_large)


@pytest.mark.parametrize(
    ("world", "labelled", "least_share"),
    [(tidy, 25, 0.5), (with_rare_bad_domains, 5, 0), (with_hard_large_domains, 60, 0)],
)
def test_the_promises_are_kept_for_the_rows_of_new_domains(world, labelled, least_share):
    random, trials, held, broken, shares = np.random.default_rng(0), 40, [], 0, []
    for _ in range(trials):
        calibration = Calibration.of_classes(world(random, labelled)[0])
        new, output = world(random, 20)
        held.append(calibration.sets(output, 0.9)[np.arange(len(new)), new.truth].mean())
        sure = calibration.accepted(output, NewRowCounts.of(new.domains), 0.12, {})
        broken += new.wrong[sure].sum() > 0.12 * sure.sum()
        shares.append(sure.mean())
    assert 0.87 < np.mean(held) < 0.95
    assert broken <= binom.ppf(0.95, trials, 0.1) and np.mean(shares) >= least_share


def test_the_share_of_unseen_bad_domains_is_the_least_that_is_safe_at_any_rate():
    rates = np.linspace(0, 1, 1001)
    for labelled, new in [(5, 10), (20, 10), (20, 40), (3, 1), (100, 10)]:
        count = round(unseen_bad_share(labelled, new) * new)
        risks = [max((1 - rates) ** labelled * binom.sf(c, new, rates)) for c in (count, count - 1)]
        assert risks[0] <= 0.1 < risks[1]


def test_a_bound_on_misses_saves_a_rare_class():
    random, missed = np.random.default_rng(0), {False: [], True: []}
    for _ in range(15):
        calibration = Calibration.of_classes(made_up(random, 30, 150, 0.04)[0])
        new, output = made_up(random, 20, 200, 0.04)
        for bound, found in missed.items():
            how = NewRowCounts(20, 4000), 0.1, {1: 0.2} if bound else {}
            sure = calibration.accepted(output, *how)
            found.append((np.mean((sure & new.wrong)[new.truth == 1]), sure.mean()))
    (free, _), (bounded, shares) = np.transpose(missed[False]), np.transpose(missed[True])
    assert free.mean() > 0.4 and np.mean(bounded <= 0.2) >= 0.9 and shares.mean() > 0.5


@pytest.fixture(scope="module")
def model(voices):
    return domi.train(voices(30, offset=0.3), None, "linear")


def test_a_models_sets_confidence_and_review_agree_with_the_truth(model, voices):
    new = voices(100, seed=1, offset=0.3)
    sets, table = model.sets(new, 0.97), model.predictions(new, coverage=0.97, error=0.1).to_frame()
    assert 0.95 < sets[new.label.to_numpy()[:, None] == model.class_names].mean() < 0.99
    assert table.set.tolist() == [" | ".join(np.array(model.class_names)[row]) for row in sets]
    right = table.prediction == new.label
    assert table.confidence.notna().mean() > 0.99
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


@pytest.fixture(scope="module")
def visits():
    def make(seed, rows=1500):
        random = np.random.default_rng(seed)
        x, ward = random.normal(size=(rows, 2)), random.choice(["east", "west"], rows)
        site = 100 * seed + np.arange(rows) % 30
        label = np.where(x[:, 0] + 0.2 * random.normal(size=rows) > 0.55, "ill", "well")
        columns = {
            "fever": x[:, 0],
            "pulse": x[:, 1],
            "ward": ward,
            "town": [f"t{s}" for s in site],
        }
        return pd.DataFrame(columns | {"domain": site, "label": label})

    return make


def test_unfamiliar_rows_get_no_promise_that_rests_on_familiar_ones(visits):
    """Every site has a town of its own, so an unknown town is nothing new."""
    model, new = domi.train(visits(0), None, "linear"), visits(1).drop(columns="label")
    new.loc[0, ["fever", "pulse", "ward", "town"]] = None
    new.loc[1, "fever"], new.loc[2, "pulse"], new.loc[3, "ward"] = np.nan, 50, "roof"
    new.loc[new.domain == 110, "pulse"] += 2.5
    new.loc[new.domain == 111, "fever"] -= 30
    columns = model.predictions(new, error=0.1, coverage=0.9)
    table = columns.to_frame()
    reasons = ["no input", "missing value", "far off", "unknown category"]
    assert table.unfamiliar[:4].tolist() == reasons
    assert columns.unlike == {110: "its inputs", 111: "its inputs (far off)"}
    strange = table[table.unfamiliar != ""]
    assert len(strange) == 104 and strange.review.all() and strange.confidence.isna().all()
    assert (
        set(strange.set[strange.unfamiliar != "unlike domain"]) == {"ill | well"}
        and table.review.mean() < 0.3
    )


def prices(seed, noisy_input=False):
    random, domain = np.random.default_rng(seed), np.arange(2000) % 40
    x, noise = random.normal(size=(2000, 3)), random.normal(size=2000)
    if noisy_input:
        return domi.DomainData(x, x[:, 0] + noise * np.exp(0.7 * x[:, 1]), domain + 100 * seed)
    return domi.DomainData(x, 1e5 * np.exp(0.8 * x[:, 0] + 0.25 * noise), domain + 100 * seed)


def test_intervals_for_prices_are_positive_and_cover_the_cheap_and_the_dear():
    model, new = domi.train(prices(0), None, "linear"), prices(1)
    low, high = model.intervals(new).T
    held, order = (low <= new.y) & (new.y <= high), np.argsort(new.y)
    assert model.predict(new).min() < 0 <= low.min() and 0.87 < held.mean() < 0.94
    assert held[order[-200:]].mean() > 0.75 and held[order[:200]].mean() > 0.8


def test_a_few_domains_show_that_the_errors_of_prices_grow_with_them(tmp_path):
    def houses(seed, domains):
        random, site = np.random.default_rng(seed), np.repeat(np.arange(domains), 15)
        x = random.normal(size=(len(site), 1))
        logs = x[:, 0] + random.normal(0, 0.2, domains)[site] + random.normal(0, 0.3, len(site))
        return domi.DomainData(x, np.exp(logs), site)

    new, held = houses(0, 100), []
    for seed in range(1, 7):
        domi.train(houses(seed, 6), None, "linear").save(tmp_path / "model")
        low, high = domi.Result.load(tmp_path / "model").intervals(new).T
        held.append(((low <= new.y) & (new.y <= high))[np.argsort(new.y)])
    assert np.mean(held) > 0.87 and np.mean(held, 0)[-150:].mean() > 0.75


def test_test_rows_do_not_cost_two_domains_their_calibration():
    x, site = np.random.default_rng(0).normal(size=(480, 2)), np.arange(480) % 8
    data = domi.DomainData(x[:, :1], x.sum(1) > 0, site)
    known, test = data.subset(site < 2), data.subset(site >= 2)
    with_test, without = (domi.train(known, None, "linear", test=each) for each in (test, None))
    np.testing.assert_array_equal(with_test.sets(known), without.sets(known))


def test_the_width_follows_an_input_that_only_changes_the_noise():
    model, new = domi.train(prices(0, True), None, "linear"), prices(1, True)
    low, high = model.intervals(new).T
    for rows in new.x[:, 1] > 1, new.x[:, 1] < -1:
        assert 0.83 < np.mean(((low <= new.y) & (new.y <= high))[rows]) < 0.97
    far = new.x[:1] + np.array([50, 0, 0])
    ((low, high),) = model.intervals(far)
    assert low < np.quantile(new.y, 0.1) and high > model.predict(far)[0]


def test_an_adapted_model_keeps_the_error_where_the_classes_shares_differ():
    def sites(random, count, first, mix):
        site, shares = np.repeat(np.arange(count), 80), random.dirichlet([mix] * 3, count)
        y = (random.random(len(site))[:, None] > shares.cumsum(1)[site]).sum(1).clip(0, 2)
        x = 2.5 * np.eye(3, 5)[y] + random.normal(size=(len(site), 5))
        return domi.DomainData(x + 1.2 * random.normal(size=(count, 5))[site], y, site + first)

    random = np.random.default_rng(0)
    model = domi.train(sites(random, 40, 0, mix=1e6), None, "linear", adapt=True)
    new = sites(random, 200, 100, mix=0.7)
    assessed = model.assess(new)
    sure = assessed.accepted(0.1) & (assessed.output.unadapted == 0)
    assert sure.sum() > 500 and np.mean(assessed.output.best[sure] != new.y[sure]) <= 0.1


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
    with pytest.raises(domi.DomiError, match=r"ask for coverage=0.99\d at most"):
        model.sets(new, 0.9999)
    two = domi.train(voices(2, 200, noise=0.1), None, "linear")
    assert not two.accepted(new, 0.3).any() and "too few domains" in caplog.text
    assert np.isnan(two.predictions(new)["confidence"]).all()
    with pytest.raises(domi.DomiError, match="takes 3 held-out ones"):
        two.sets(new)
    assert two.sets(voices(2, 20, noise=0.1)).any(1).all()
