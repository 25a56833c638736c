"""`Result.score`: one figure for new domains, whichever call gives it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import domi_jax as domi
from domi_jax.cli.main import main


def sites(sizes, noise=1.0, seed=0):
    """`noise` may differ by domain."""
    random, domain = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x = random.normal(size=(len(domain), 3))
    y = x[:, 0] + np.broadcast_to(noise, len(sizes))[domain] * random.normal(size=len(x)) > 0
    return domi.DomainData(x, y.astype(int), domain)


class Witness(BaseEstimator):
    """Column 0 is the domain. It is right on just those that it has never seen."""

    def fit(self, x, y):
        self.seen_, self.rows_ = set(x[:, 0]), len(x)
        return self

    def predict(self, x):
        return np.where(np.isin(x[:, 0], list(self.seen_)), 1 - x[:, 1], x[:, 1]).astype(int)


@pytest.mark.parametrize("chosen", [None, 3, 11])
def test_no_row_is_scored_by_a_model_of_its_domain_and_every_label_is_used(chosen):
    domain, y = np.arange(240) // 20, np.arange(240) % 2
    data = domi.DomainData(np.c_[domain, y], y, domain)
    selection = chosen and domi.select(data, chosen, sampler="random")
    result = domi.train(data, selection, Witness(), validation="auto")
    assert result.score.mean == 1 and result.estimator.rows_ == 20 * (chosen or 12)
    assert result.score.domains == (9 if chosen == 3 else 12)


@pytest.mark.parametrize("learner", ["linear", "trees", "erm"])
def test_train_suggest_and_the_file_agree(learner, tmp_path):
    whole = sites([40] * 10)
    shown = whole.domain < 4
    shown[
        domi.suggest(
            whole.relabelled(np.where(shown, whole.y, None), whole.domain), rows=60
        ).indices
    ] = True
    data = whole.relabelled(np.where(shown, whole.y, None), whole.domain)
    result = domi.train(data, None, learner, validation="auto", seed=3)
    assert (
        result.score.document()
        == domi.suggest(data, rows=5, learner=learner, seed=3).score.document()
    )
    assert result.score.rows == 160 + 15  # the whole domains, and a quarter of the single rows
    result.save(tmp_path / "model")
    assert domi.Result.load(tmp_path / "model").score.document() == result.score.document()


def test_labels_that_are_known_to_be_random_are_all_scored():
    whole = sites([40] * 10)
    data = whole.relabelled(np.where(np.arange(400) % 2, whole.y, None), whole.domain)
    assert domi.train(data, None, "linear", random_labels=True).score.rows == 200
    assert "random_labels=True" in domi.train(data, None, "linear").remarks[0]


def test_three_huge_easy_domains_do_not_speak_for_small_ones():
    noise = [0.01] * 3 + [2.0] * 15
    result = domi.train(sites([3000] * 3 + [20] * 15, noise), None, "linear")
    new = domi.evaluate(result, sites([200] * 15, 2.0, seed=1))
    assert result.score.low < new.mean < result.score.high < 0.9
    assert result.score.over_rows.mean > 0.95


def test_a_score_from_half_of_the_labels_is_not_given():
    whole = sites([200, 200, 200])
    assert domi.train(whole, None, "linear").score is not None
    # The third domain is only begun, so it is not scored: each fold has 202 of 402 labels.
    begun = domi.DomainData(
        whole.x, np.where(np.arange(600) < 402, whole.y, np.nan), whole.domain_ids
    )
    result = domi.train(begun, None, "linear")
    assert result.score is None and result.score_within.rows == 400
    assert "learns from only 50%" in result.remarks[0]


def test_roc_auc_is_not_biased_by_the_domains_base_rates():
    def table(domains, seed):
        random, domain = np.random.default_rng(seed), np.arange(200 * domains) % domains
        y = random.random(len(domain)) < np.resize([0.05, 0.2, 0.5, 0.8, 0.95], domains)[domain]
        return domi.DomainData(random.normal(size=(len(y), 1)) + 0.4 * y[:, None], y, domain)

    score = domi.train(table(5, 0), None, LogisticRegression(), metric="roc_auc").score
    # The truth is Φ(0.4/√2) = 0.61, and the standard error of 1,000 such rows is about 0.025.
    assert score.mean == pytest.approx(0.611, abs=0.075) and score.guessing == pytest.approx(0.5)
    assert score.low < 0.611 < score.high


@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize("shape", ["ovo", "ovr"])
def test_a_decision_function_by_pairs_of_classes(shape, classes):
    y = np.arange(120) % classes
    x = 5 * np.eye(classes)[y] + np.random.default_rng(0).normal(0, 0.3, (120, classes))
    data, learner = domi.DomainData(x, y, np.arange(120) // 24), SVC(decision_function_shape=shape)
    assert domi.train(data, None, learner, metric="roc_auc").score.mean == 1


def test_a_large_network_validates_on_whole_domains_and_says_what_that_cost(monkeypatch):
    monkeypatch.setattr("domi_jax.learners.network.learner.MOST_ROWS_TO_REFIT", 100)
    data = sites([30] * 10)
    result = domi.train(data, validation="auto", epochs=3)
    assert (
        len(result.trained_on) == 8
        and "2 whole domains, which cost 60 of the 300" in result.remarks[0]
    )
    plain = domi.train(data, validation="none", epochs=3)
    assert len(plain.trained_on) == 10 and plain.best_epoch is None and plain.score is None


def test_validation_takes_no_domain_that_holds_a_class_alone():
    data = sites([30] * 6)
    for rare in range(6):
        own = data.relabelled(np.where(data.domain == rare, 2, data.y), data.domain)
        assert domi.train(own, validation="auto", epochs=1, score=False).class_names == [0, 1, 2]


def test_a_network_is_scored_on_the_new_domains_of_its_test_set():
    data = sites([30] * 8)
    test = data.subset(data.domain >= 4)
    result = domi.train(data.subset(data.domain < 5), epochs=3, test=test, validation="none")
    new = data.subset(data.domain >= 5)
    assert result.score.mean == pytest.approx(metrics.accuracy_score(new.y, result.predict(new.x)))


@pytest.mark.parametrize("learner", ["linear", "erm"])
def test_two_domains_say_nothing_about_new_ones(learner, tmp_path, capsys):
    data = sites([80, 80])
    np.savez(tmp_path / "two.npz", x=data.x, y=data.y, domain=data.domain)
    assert (
        main(["train", f"{tmp_path}/two.npz", "--backbone", learner, "--out", f"{tmp_path}/m"]) == 0
    )
    said, model = " ".join(capsys.readouterr().out.split()), domi.Result.load(tmp_path / "m")
    assert said.startswith("On further rows of the same domains") and "nothing about new" in said
    assert model.score is None and model.score_within.low < 0.75 < model.score_within.high


def test_train_takes_a_frame_or_a_path_and_prints_r2_as_a_number(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, noise = np.random.default_rng(0).normal(size=(2, 202)).round(3)
    frame = pd.DataFrame({"site": [*np.arange(200) % 8, 98, 99], "dose": x, "label": x + noise})
    frame.to_csv("a.csv", index=False)
    score = domi.train(frame, None, "linear", domain_column="site").score
    assert domi.train("a.csv", None, "linear", domain_column="site").score.mean == pytest.approx(
        score.mean
    )
    assert (
        main(
            [
                "train",
                "a.csv",
                "--domain-column",
                "site",
                "--backbone",
                "linear",
                "--validation",
                "none",
                "--out",
                "m",
            ]
        )
        == 0
    )
    said = " ".join(capsys.readouterr().out.split())
    assert said.startswith(
        f"On new domains, expect the R² of the linear model to be about {score.mean:.2f} ("
    )
    assert "Not ranked, for too few rows or an undefined score: 3 domains" in said
    assert f"about {score.mean:.2f} (" in Path("m/report.html").read_text()


def test_trees_in_a_new_form_are_refused(monkeypatch):
    fit = HistGradientBoostingClassifier.fit

    def without_its_trees(model, x, y, **more):
        fit(model, x, y, **more)
        scores = model.decision_function(x)
        model.decision_function = lambda rows: scores[: len(rows)]
        del model._predictors
        return model

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", without_its_trees)
    with pytest.raises(domi.DomiError, match="keeps its trees in a new form"):
        domi.train(sites([30] * 3), None, "trees")
