"""`adapt=True` on speakers whose offsets hide the vowels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.svm import LinearSVC

import domi_jax as domi
from domi_jax.learners.adapting.centring import Centring
from domi_jax.learners.linear import Linear
from domi_jax.scoring.holdout import FOLDS
from domi_jax.sklearn import DomiClassifier


@pytest.fixture(scope="module")
def models(voices):
    return [domi.train(voices(10), None, "linear", adapt=adapt) for adapt in (False, True)]


def accuracy(model, frame):
    return np.mean(model.predict(frame) == frame.label)


@pytest.mark.parametrize("learner", ["linear", "trees", "erm", LinearSVC()], ids=str)
def test_every_learner_gains_and_its_score_knows(voices, learner, tmp_path):
    known, new = voices(8), voices(30, seed=1)
    model = domi.train(known, None, learner, adapt=True)
    # Without offsets the best rule gets 93%. They are larger than the vowels' distances.
    plain = np.mean(model.predict(new.drop(columns="domain")) == new.label)
    # The guard turns away speakers so far off that the plain model hears one vowel in all rows.
    adapted = model.assess(new).output.unadapted == 0
    assert plain < 0.65 and adapted.mean() > 0.5 and accuracy(model, new[adapted]) > 0.85
    assert model.score.mean > 0.75
    assert model.adaptation.form != "none" and model.adaptation.gain.mean > 0.15
    assert "The model adapts" in model.remarks[0]
    if isinstance(learner, str):
        model.save(tmp_path / "model")
        again = domi.Result.load(tmp_path / "model")
        pd.testing.assert_frame_equal(
            *(each.predictions(new, coverage=0.9, error=0.2).to_frame() for each in (again, model))
        )
        assert (again.adaptation.form, again.config.adapt) == (model.adaptation.form, True)


def test_the_score_allows_for_the_domains_that_the_guard_turns_away(voices):
    errors = []
    for seed in range(12):
        model = domi.train(voices(8, seed=seed), None, "linear", adapt=True)
        errors.append(model.score.mean - accuracy(model, voices(30, seed=100 + seed)))
    assert np.mean(errors) < 2 * np.std(errors, ddof=1) / np.sqrt(len(errors))


def test_numbers_gain_too():
    def sensors(count, seed):
        random, domain = np.random.default_rng(seed), np.repeat(np.arange(count), 50)
        y = random.normal(size=len(domain))
        return domi.DomainData((y + random.normal(0, 2, count)[domain])[:, None], y, domain)

    model, new = domi.train(sensors(8, 0), None, "linear", adapt=True), sensors(30, 1)
    assert domi.evaluate(model, new).mean > 0.7
    assert r2_score(new.y, model.predict(new.x)) < 0.4  # rows without a domain get the plain model


def test_centring_is_the_shrunk_mean_and_leaves_bits_alone():
    data = domi.DomainData([[1.0, 0], [3, 1], [8, 1], [12, 0]], None, ["a", "a", "b", "b"])
    centred = np.array([1, 3, 8, 12]) - np.repeat([(4 + 2 * 6) / 4, (20 + 2 * 6) / 4], 2)
    found = {form: Centring.of(form, data, np.arange(4))(data).x[:] for form in ("centred", "both")}
    np.testing.assert_allclose(found["centred"], np.c_[centred, data.x[:, 1]])
    np.testing.assert_allclose(found["both"], np.c_[data.x, centred])


def test_neither_order_nor_other_domains_change_a_prediction(models, voices):
    new = voices(6, seed=1)
    found, shuffled = models[1].probabilities(new), new.sample(frac=1, random_state=0)
    np.testing.assert_allclose(models[1].probabilities(shuffled), found[shuffled.index], atol=1e-9)
    np.testing.assert_allclose(models[1].probabilities(new[:40]), found[:40], atol=1e-9)


@pytest.mark.parametrize(
    ("cut", "said"),
    [
        (lambda new: new.drop(columns="domain"), "without a domain"),
        (lambda new: new.assign(domain=None), "without a domain"),
        (lambda new: new.groupby("domain").head(8), "too small"),
        (lambda new: new[new.label == "a"], "whose mix of rows is unlike"),
    ],
)
def test_it_says_where_it_uses_the_plain_model(models, voices, caplog, cut, said):
    new = cut(voices(10, rows=200, seed=1))
    np.testing.assert_array_equal(*(model.probabilities(new) for model in models))
    assert said in caplog.text


def test_chosen_rows_are_centred_by_their_whole_domain(voices):
    """Each speaker's labels are of just two vowels, whose own mean would mislead."""
    known, new = voices(12, rows=80), voices(30, rows=80, seed=1)
    pair = (known.index % 4 // 2) == (known.index // 80 % 2)
    known = known.assign(label=known.label.where(pair))
    model = domi.train(known, None, "linear", adapt=True, random_labels=True)
    assert accuracy(model, new) > 0.8 and model.score.mean > 0.8
    assert domi.evaluate(model, new.assign(label=new.label.where(new.label == "a"))).mean > 0.8


def test_the_suggestion_takes_no_fit_of_its_own(voices, monkeypatch):
    fits, learn = [], Linear.learn
    monkeypatch.setattr(Linear, "learn", lambda *given: fits.append(1) or learn(*given))
    assert "would probably help" in domi.train(voices(10), None, "linear").remarks[-1]
    assert len(fits) == 1 + FOLDS


def test_it_is_suggested_only_where_it_helps(models, voices):
    assert "adapt=True would probably help" in models[0].remarks[-1]
    alike = voices(10, offset=0)
    assert not domi.train(alike, None, "linear").remarks
    kept = domi.train(alike, None, "linear", adapt=True)
    assert kept.adaptation.form == "none" and "does not adapt" in kept.remarks[0]
    assert "in 3 domains" in domi.train(voices(2), None, "linear", adapt=True).remarks[-1]
    with pytest.raises(domi.DomiError, match="works on vectors"):
        domi.train(domi.DomainData(np.zeros((6, 4, 4, 1)), [0, 1] * 3, [0, 1, 2] * 2), adapt=True)


def test_the_labels_of_test_rows_steer_nothing(voices):
    known, test = voices(6), voices(6, seed=1)
    tests = test, test.assign(label=np.roll(test.label, 1))
    first, second = (domi.train(known, None, "linear", adapt=True, test=each) for each in tests)
    np.testing.assert_array_equal(first.sets(test), second.sets(test))
    assert first.test_accuracy == pytest.approx(accuracy(first, test))


def test_campaigns_comparisons_and_estimators_take_it(models, voices, tmp_path):
    known, new = voices(10), voices(20, seed=1)
    pd.concat([known, new.assign(label=None)]).to_csv(tmp_path / "all.csv", index=False)
    next_ = domi.suggest(tmp_path / "all.csv", rows=8, adapt=True, out=tmp_path / "campaign")
    assert next_.score.mean == domi.train(tmp_path / "campaign", None, "linear").score.mean > 0.8
    assert next_.score_here.mean > 0.8
    plain = domi.suggest(tmp_path / "all.csv", rows=8)
    assert max(plain.score.mean, plain.score_here.mean) < 0.8
    assert set(next_.forecasts) == {"new", "here"} and next_.forecasts != plain.forecasts

    found = domi.compare(new, 6, samplers=["kcenter"], learner="linear", seeds=2, adapt=True)
    assert np.mean([run.test for run in found.records if run.arm != "spread"]) > 0.75

    inputs = list(known.columns[2:])
    by_column = DomiClassifier(backbone="linear", adapt=True, domain_column="domain")
    by_column.fit(known.drop(columns="label"), known.label)
    by_groups = DomiClassifier(backbone="linear", adapt=True).fit(
        known[inputs], known.label, known.domain
    )
    expected = models[1].predict(new)
    np.testing.assert_array_equal(by_column.predict(new.drop(columns="label")), expected)
    np.testing.assert_array_equal(by_groups.predict(new[inputs], new.domain), expected)
