"""Each thing's label is noise, so only a model that has seen a copy can do better than guessing."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier

import domi_jax as domi
from domi_jax.learners.estimator import Estimator
from domi_jax.learners.network.learner import NetworkLearner
from domi_jax.selection.curve import score_curve

NEAREST = KNeighborsClassifier(1)


def panel(domains=8, times=4, things=200, columns=6, seed=0, numbers=False):
    """Each thing occurs in so many different domains."""
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(things, columns)), random.normal(size=things)
    sites = random.permuted(np.tile(range(domains), (things, 1)), axis=1)[:, :times].ravel()
    at = np.repeat(range(things), times)
    return domi.DomainData(x[at], y[at] if numbers else y[at] > 0, sites)


def joined(*parts):
    arrays = zip(*((part.x, part.y, part.domain) for part in parts), strict=True)
    return domi.DomainData(*map(np.concatenate, arrays))


@pytest.fixture
def requests(monkeypatch):
    """All that estimators were trained on."""
    seen, outcome = [], Estimator._outcome
    monkeypatch.setattr(
        Estimator, "_outcome", lambda e, r, *more: seen.append(r) or outcome(e, r, *more)
    )
    return seen


def things_in(data, rows=slice(None)):
    return set(data.x[rows, 0].tolist())


@pytest.mark.parametrize(("domains", "times"), [(20, 4), (4, 4), (2, 2)])
def test_there_is_a_score_though_every_row_has_copies(domains, times, requests):
    model = domi.train(panel(domains, times), None, NEAREST)
    score = model.score or model.score_within
    assert (model.score is None) == (domains < 3)
    assert score.rows >= 200 and score.mean == pytest.approx(0.5, abs=4 * 0.5 / 200**0.5)
    assert f"{200 * times} of the {200 * times} labelled rows have copies" in str(model.remarks)
    final, *folds = requests
    assert len(final.selection.indices) == 200 * times
    # Each thing is kept from just one of the models.
    lacking = [200 - len(things_in(r.data, r.selection.indices)) for r in folds[: min(domains, 5)]]
    assert domains < 3 or sum(lacking) == 200


def test_domains_that_a_selection_leaves_out_score_only_new_things():
    data = panel(8, 8)
    model = domi.train(data, domi.select(data, 2, sampler="random"), NEAREST)
    assert model.score.basis == "domains that the selection leaves out"
    assert model.score.mean == pytest.approx(0.5, abs=4 * 0.5 / 200**0.5)


def test_copies_pick_no_settings():
    data = panel(things=60, columns=80, numbers=True)
    assert domi.train(data, None, "linear", score=False).history[0]["penalty"] >= 100
    x = np.random.default_rng(0).normal(size=(300, 3))
    y = (x[:, 0] > 0) ^ (np.arange(300) % 4 == 0)
    data = domi.DomainData(np.tile(x, (5, 1)), np.tile(y, 5), np.repeat(range(5), 300))
    search = GridSearchCV(NEAREST, {"n_neighbors": [1, 75]}, cv=GroupKFold())
    assert domi.train(data, None, search, score=False).estimator.best_params_["n_neighbors"] == 75


@pytest.mark.parametrize("domains", [4, 10])
def test_the_epoch_is_picked_on_new_things_at_the_cost_of_a_fifth_at_most(domains, monkeypatch):
    class StopError(Exception):
        pass

    def fit(self, request, *_):
        trained = things_in(request.data, request.selection.indices)
        assert len(trained) >= 0.79 * 200 and len(things_in(request.validation)) >= 20
        assert not trained & things_in(request.validation)
        raise StopError

    monkeypatch.setattr(NetworkLearner, "fit", fit)
    data = panel(domains, domains)
    for validation in ("auto", data):
        with pytest.raises(StopError):
            domi.train(data, None, "erm", validation=validation)


def test_a_test_set_loses_its_copies_and_changes_no_model():
    data, new = panel(), panel(times=1, seed=1)
    model = domi.train(data, None, NEAREST, test=joined(data, new), score=False)
    assert model.test_accuracy == pytest.approx(np.mean(model.predict(new.x) == new.y))
    assert model.estimator.n_samples_fit_ == 800
    assert "leaves out 800 of the 1,000 rows" in str(model.remarks)
    model = domi.train(data, None, NEAREST, test=data)
    assert model.test_accuracy is None and "no test score" in str(model.remarks) and model.score


@pytest.mark.parametrize("validation", ["rows", "domains"])
def test_the_comparisons_keep_copies_apart(validation, requests):
    data = panel(6, 6)
    found = domi.compare_learners(data, [NEAREST, "linear"], seeds=2, validation=validation)
    assert found.scores["KNeighborsClassifier"].mean < 0.7
    assert "1,200 of the 1,200 labelled rows have copies" in " ".join(str(found).split())
    for request in requests:
        assert not things_in(request.data) & things_in(request.validation)
    domi.compare(data, 2, samplers=["dpp"], features="raw", learner=NEAREST, seeds=2)
    for request in requests:
        assert not things_in(request.data) & things_in(request.test)


def test_the_score_curve_does_not_reward_recall():
    data = panel(12, 12, things=40, columns=60, numbers=True)
    assert score_curve(data, 3, sampler="proxy").everything < 0.2


def test_a_saved_model_knows_its_rows_in_a_file_with_dates_gaps_and_rare_categories(tmp_path):
    random, count = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(count), "D"),
            "clock": 1.7e9 + random.random(count),
            "weight": np.where(random.random(count) < 0.2, np.nan, random.normal(size=count)),
            "ward": ["rare", *random.choice(["east", "west"], count - 1)],
            "domain": np.arange(count) % 10,
            "label": random.choice(["ill", "well"], count),
        }
    )
    frame.to_csv(tmp_path / "all.csv", index=False)
    domi.train(frame[:300], None, "trees", score=False).save(model := tmp_path / "m.safetensors")
    for rows in (tmp_path / "all.csv", domi.load(frame)):
        assert domi.evaluate(model, rows).rows == pytest.approx(50, abs=4 * 5)
    with pytest.raises(domi.DomiError, match="learnt from these very rows"):
        domi.evaluate(model, frame[:300])
