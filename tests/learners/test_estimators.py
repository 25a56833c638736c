"""`linear`, `trees` and a user's estimator, in `train` and in `compare`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import config_context, metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import domi_jax as domi
from domi_jax.cli.main import main
from domi_jax.core.fingerprints import fingerprint
from domi_jax.core.records import load_records


def noisy(seed=0, classes=2, rows=400, columns=4):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    value = x[:, 0] + random.normal(size=rows)
    y = np.digitize(value, [1, -0.5][: classes - 1]) if classes else value
    return domi.DomainData(x, y, np.arange(rows) % 10)


@pytest.mark.parametrize("learner", ["linear", "trees"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_built_in_models_are_saved_as_plain_arrays(learner, classes, tmp_path):
    data, test = noisy(0, classes), noisy(1, classes)
    result = domi.train(data, domi.select(data, 6, sampler="random"), learner, test=test)
    score = metrics.accuracy_score if classes else metrics.r2_score
    key = "test_accuracy" if classes else "test_r2"
    assert result.metrics[key] == pytest.approx(score(test.y, result.predict(test.x)))
    result.save(tmp_path / "model")
    loaded = domi.Result.load(tmp_path / "model")
    assert (loaded.metrics, loaded.baseline) == (result.metrics, result.baseline)
    for name, column in result.predictions(test.x).items():
        np.testing.assert_array_equal(loaded.predictions(test.x)[name], column)
    assert loaded.estimator is None


def test_trees_are_those_of_scikit_learn():
    data, test = noisy(0, 3), noisy(1, 3)
    settings = {"max_leaf_nodes": 15, "min_samples_leaf": 5, "l2_regularization": 1, "max_bins": 32}
    peer = HistGradientBoostingClassifier(learning_rate=0.2, max_iter=50, **settings)
    expected = peer.fit(data.x, data.y).predict_proba(test.x)
    np.testing.assert_allclose(
        domi.train(data, None, "trees").probabilities(test.x), expected, atol=1e-6
    )


def test_linear_sets_its_penalty_on_held_out_domains():
    # Each domain has one label and a place of its own, which predicts nothing about other domains.
    random, domain = np.random.default_rng(0), np.arange(600) % 30
    x = random.normal(size=(30, 100))[domain] + 0.1 * random.normal(size=(600, 100))
    result = domi.train(domi.DomainData(x, domain % 2, domain), None, "linear")
    by_rows = domi.train(domi.DomainData(x, domain % 2, domain * 0), None, "linear")
    assert by_rows.metrics["penalty"] < 1 < result.metrics["penalty"]


@pytest.mark.parametrize("classes", [2, 3])
def test_scores_and_guessing_are_those_of_scikit_learn(classes):
    data, test = noisy(0, classes), noisy(1, classes)
    result = domi.train(data, None, RandomForestClassifier(5), test=test)  # its odds have ties
    shares = np.tile(np.bincount(data.y) / len(data), (len(test), 1))
    for found, odds in ((result.metrics, result.probabilities(test)), (result.baseline, shares)):
        own = odds[np.arange(len(test)), test.y]
        assert found["test_log_loss"] == pytest.approx(-np.log(np.maximum(own, 1e-15)).mean())
        expected = metrics.average_precision_score(test.y, odds[:, 1] if classes == 2 else odds)
        assert found["test_average_precision"] == pytest.approx(expected)
        assert found["test_accuracy"] == np.mean(odds.argmax(1) == test.y)
    assert f"<td>{100 * result.baseline['test_accuracy']:.1f}</td>" in result._repr_html_()


def test_a_fitted_estimator_is_cloned_and_cannot_be_saved(tmp_path):
    data = noisy()
    forest = RandomForestClassifier(10, warm_start=True).fit(data.x, data.y)
    found = domi.compare(data, 3, samplers=["dpp"], learner=forest, seeds=1, features="raw")
    assert max(record.test for record in found.records) < 0.95  # the best possible is about 0.8
    assert "Guessing the commonest class scores" in " ".join(str(found).split())
    result = domi.train(data, None, forest)
    assert result.estimator is not forest
    np.testing.assert_array_equal(result.estimator.predict(data.x), result.predict(data))
    with pytest.raises(domi.DomiError, match=r"cannot store your RandomForest.*result\.estimator"):
        result.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["pandas", "polars", "file", "inputs"])
def test_an_estimator_that_selects_by_name_gets_the_frame(kind, tmp_path):
    rows = np.arange(200)
    ward = np.resize(["a", "b", "c"], 200)
    frame = pd.DataFrame({"ward": ward, "age": rows * 7 % 50, "domain": rows % 10}, index=-rows)
    frame["label"] = np.where(ward == "b", "ill", "well")
    frame.to_csv(tmp_path / "visits.csv", index=False)
    data = {
        "pandas": lambda: domi.load(frame),
        "polars": lambda: domi.load(pl.from_pandas(frame)),
        "file": lambda: domi.load(tmp_path / "visits.csv"),
        "inputs": lambda: domi.DomainData(frame[["ward", "age"]], frame.label, frame.domain),
    }[kind]()
    columns = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression())
    result = domi.train(data, domi.select(data, 3, sampler="random"), model, validation="auto")
    assert list(result.estimator.feature_names_in_) == ["ward", "age"]
    assert result.metrics["test_accuracy"] == 1
    predicted = result.predictions(frame[::-1]).to_frame()
    assert predicted.prediction.sort_index().equals(frame.label.sort_index().rename("prediction"))
    found = domi.compare(data, 3, samplers=["auto"], learner=model, seeds=1)
    assert {record.test for record in found.records} == {1}


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_gets_the_domains_as_groups(routing):
    seen = []

    class Watching(GroupKFold):
        def split(self, X, y=None, groups=None):
            seen.append(groups)
            return super().split(X, y, groups)

    search, data = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=Watching(2)), noisy()
    with config_context(enable_metadata_routing=routing):
        for learner in (search, make_pipeline(StandardScaler(), search)):
            domi.train(data, None, learner, score=False)
            np.testing.assert_array_equal(seen.pop(), data.domain_ids)


class OnlyCodes(ClassifierMixin, BaseEstimator):
    """Like XGBoost's classifier."""

    def fit(self, x, y):
        if np.unique(y).tolist() != list(range(len(set(y)))):
            raise ValueError("Invalid classes inferred from unique values of `y`")
        self.inner_ = LogisticRegression().fit(x, y)
        return self

    def predict(self, x):
        return self.inner_.predict(x)


@pytest.mark.parametrize(
    ("names", "learner"),
    [([0.1, 0.2], "trees"), ([0.1, 0.2], LogisticRegression()), (["no", "yes"], OnlyCodes())],
)
def test_any_classes_work(names, learner):
    data = noisy()
    named = domi.DomainData(data.x, np.array(names)[data.y], data.domain)
    expected = np.array(names)[domi.train(data, None, learner).predict(data)]
    np.testing.assert_array_equal(domi.train(named, None, learner).predict(data.x), expected)


def test_class_weights_reach_a_pipeline_or_are_refused_at_once():
    data, weights = noisy(), {"class_weights": {0: 1e6}}
    model = make_pipeline(StandardScaler(), LogisticRegression())
    assert not domi.train(data, None, model, **weights).predict(data).any()
    assert domi.train(data, None, model).predict(data).any()
    deaf, steps = make_pipeline(StandardScaler(), KNeighborsClassifier()), []
    with pytest.raises(domi.DomiError, match="class_weights needs an estimator whose fit takes"):
        domi.compare(data, 3, learner=deaf, progress=lambda *step: steps.append(step), **weights)
    assert not steps


def test_roc_auc_takes_a_decision_function():
    data, test = noisy(), noisy(1)
    result = domi.train(data, None, LinearSVC(), test=test, metric="roc_auc")
    expected = metrics.roc_auc_score(test.y, result.estimator.decision_function(test.x))
    assert result.metrics["test_roc_auc"] == pytest.approx(expected)
    assert "test_log_loss" not in result.metrics and list(result.predictions(test)) == [
        "prediction",
        "domain",
    ]
    with pytest.raises(domi.DomiError, match="needs predict_proba"):
        domi.train(data, None, LinearSVC(), metric="log_loss")


def test_searches_differ_by_their_ranges_and_repeat_by_their_seed():
    def search(high):
        ranges = {"C": stats.loguniform(1e-3, high)}
        return RandomizedSearchCV(LogisticRegression(), ranges, n_iter=2, cv=KFold(3, shuffle=True))

    assert fingerprint(search(1)) == fingerprint(search(1)) != fingerprint(search(10))
    given = search(1)
    first, second = (domi.train(noisy(), None, given).estimator.cv_results_ for _ in range(2))
    np.testing.assert_array_equal(first["split0_test_score"], second["split0_test_score"])
    assert given.cv.random_state is None


@pytest.mark.parametrize("learner", ["erm", "trees"])
def test_validation_auto_is_what_the_command_does(learner, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = noisy()
    np.savez("data.npz", x=data.x, y=data.y, domain=data.domain)
    (chosen := domi.select(data, 4, sampler="random")).save("chosen.json")
    for out, selection, more in (("all", None, ""), ("some", chosen, "--selection chosen.json")):
        assert (
            main(f"train data.npz --backbone {learner} --epochs 2 --out {out} {more}".split()) == 0
        )
        result = domi.train(data, selection, learner, validation="auto", epochs=2)
        assert load_records(out)[0].history[-1] == pytest.approx(result.history[-1], rel=1e-4)
        assert "Guessing" in capsys.readouterr().out
    assert main(["predict", "some", "data.npz", "--out", "new.csv"]) == 0
    assert pd.read_csv("new.csv").prediction.tolist() == result.predict(data).tolist()
    assert main(["report", "some"]) == 0


def test_whole_prices_are_refused_until_the_task_is_given(tmp_path, capsys):
    rows = np.arange(400)
    np.savez(tmp_path / "a.npz", x=rows[:, None] % 7, y=1000 + 50 * (rows % 60), domain=rows % 4)
    words = ["train", str(tmp_path / "a.npz"), "--backbone", "linear", "--out", str(tmp_path)]
    assert main(words) == 2
    assert "--task regression" in capsys.readouterr().err
    assert main([*words, "--task", "regression"]) == 0
