"""The formulas against scikit-learn's, and the intervals against known truths."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import domi_jax as domi
from domi_jax.scoring.holdout import assign_folds
from domi_jax.scoring.jackknife import jackknife_interval
from domi_jax.scoring.metrics import METRICS, find_metric
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.scoring.score import class_scores


def answers_of(output, y, domain=None, task=None):
    data = domi.DomainData(
        np.zeros((len(y), 1)), y, 0 * np.arange(len(y)) if domain is None else domain, task
    )
    return ScoredPredictions.of(output, data.class_names, data)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 5])
def test_scores_of_classes_match_scikit_learn(classes, weighted):
    random = np.random.default_rng(classes)
    y = random.choice(classes, 300, p=random.dirichlet(np.full(classes, 3)))
    shares = random.integers(1, 6, (300, classes)) + 2.0 * np.eye(classes)[y]  # with ties
    shares /= shares.sum(1, keepdims=True)
    best, weights = shares.argmax(1), random.lognormal(size=300) if weighted else None
    answers, how = replace(answers_of(shares, y), weights=weights), {"sample_weight": weights}
    ranked = (y, shares[:, 1]) if classes == 2 else (np.eye(classes)[y], shares)
    expected = {
        "accuracy": metrics.accuracy_score(y, best, **how),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, best, **how),
        "macro_f1": metrics.f1_score(y, best, average="macro", **how),
        "roc_auc": metrics.roc_auc_score(*ranked, **how),
        "average_precision": metrics.average_precision_score(*ranked, **how),
        "log_loss": metrics.log_loss(y, shares, **how),
        "recall:1": metrics.recall_score(y == 1, best == 1, **how),
        "precision:0": metrics.precision_score(y == 0, best == 0, **how),
    }
    assert {name: find_metric(name).of(answers) for name in expected} == pytest.approx(expected)
    ours = [[each.precision.mean, each.mean, each.f1] for each in class_scores(answers).values()]
    theirs = metrics.precision_recall_fscore_support(y, best, average=None, **how)[:3]
    np.testing.assert_allclose(np.transpose(ours), theirs)


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_of_numbers_match_scikit_learn(weighted):
    y, noise, weights = np.random.default_rng(0).lognormal(size=(3, 200))
    answers = replace(answers_of(y + noise, y), weights=weights if weighted else None)
    theirs = {
        "r2": metrics.r2_score,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
    }
    for name, score in theirs.items():
        assert METRICS[name].of(answers) == pytest.approx(
            score(y, y + noise, sample_weight=answers.weights)
        )


def test_roc_auc_pairs_only_rows_of_one_model():
    """Each model ranks its own rows perfectly, on a scale of its own."""
    y, shares = np.array([0, 1, 0, 1]), np.array([0.1, 0.2, 0.8, 0.9])
    answers = answers_of(np.c_[1 - shares, shares], y)
    assert METRICS["roc_auc"].of(answers) == 0.75
    assert METRICS["roc_auc"].of(replace(answers, models=np.array([0, 0, 1, 1]))) == 1


@pytest.mark.parametrize(
    "name", ["balanced_accuracy", "macro_f1", "roc_auc", "average_precision", "recall:1"]
)
def test_four_positives_leave_a_perfect_score_uncertain(name):
    y = (np.arange(600) < 4).astype(int)
    found = jackknife_interval(
        find_metric(name), answers_of(np.eye(2)[y], y, np.arange(600) % 10), np.arange(600) % 10
    )
    # A model that finds 60% of the positives finds four of four in 13% of trials, and scores 0.8.
    assert found.mean == found.high == 1 and found.low < 0.8


def test_accuracy_among_rows_has_wilsons_interval():
    y = np.arange(50) % 2
    found = METRICS["accuracy"].row_interval(answers_of(np.eye(2)[y ^ (np.arange(50) < 7)], y))
    assert (found.low, found.high) == pytest.approx(
        stats.binomtest(43, 50).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize("tails", [1000, 5])
def test_r2_from_twenty_rows_holds_the_truth(tails):
    random, trials, held = np.random.default_rng(0), 400, 0
    for _ in range(trials):
        signal, noise = stats.t(tails).rvs((2, 20), random)
        answers = answers_of(
            0.22**0.5 * signal, 0.22**0.5 * signal + 0.78**0.5 * noise, task="regression"
        )
        found = jackknife_interval(METRICS["r2"], answers, np.arange(20) % 5)
        held += found.low <= 0.22 <= found.high < 1
    assert held >= stats.binom.ppf(0.001, trials, 0.95)


def test_folds_keep_groups_together_and_spread_the_labels():
    groups = np.repeat(np.arange(20), 3)
    folds = assign_folds(groups, groups < 5, seed=0)
    assert (folds.reshape(20, 3) == folds[::3, None]).all()
    assert sorted(folds[:15:3]) == [0, 1, 2, 3, 4] and set(np.bincount(folds)) == {12}
