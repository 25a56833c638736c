"""A network without `epochs` trains until its validation rows say that it is done."""

import logging

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import domi_jax as domi
from domi_jax.core.progress import silent
from domi_jax.core.selection import select_all_domains
from domi_jax.learners import find_learner
from domi_jax.learners.base import TrainRequest
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.network import stopping
from domi_jax.scoring.predictions import ScoredPredictions


def noisy(seed, domains=6, rows=100):
    random = np.random.default_rng(seed)
    x = random.normal(size=(domains * rows, 20))
    y = random.random(len(x)) < 1 / (1 + np.exp(-x @ np.linspace(-0.5, 0.5, 20)))
    return domi.DomainData(x, y, np.arange(len(x)) // rows)


def voices(seed, domains):
    """Each domain has one row of each class, and moves all columns by its pitch."""
    random, y = np.random.default_rng(seed), np.tile(np.arange(8), domains)
    pitch = 3 * np.repeat(random.normal(size=(domains, 1)), 8, axis=0)
    centres = np.random.default_rng(0).normal(size=(8, 4))
    x = np.c_[centres[y] + 0.2 * random.normal(size=(len(y), 4)) + pitch, pitch]
    return domi.DomainData(x, y, np.arange(len(y)) // 8)


def assert_same_weights(found, expected, tolerance=0):
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance), found.params, expected.params
    )


def test_tiny_domains_do_not_end_the_training_early():
    data, new = voices(1, 20), voices(2, 100)
    peer = LogisticRegression(C=100, max_iter=5000).fit(data.x, data.y).score(new.x, new.y)
    assert domi.train(data, None, "erm", test=new, score=False).test_accuracy > peer - 0.03


def test_noise_is_not_learnt():
    data, new = noisy(1, rows=300), noisy(2, rows=500)
    peer = LogisticRegression().fit(data.x, data.y).predict_proba(new.x)
    result = domi.train(data, None, "erm", score=False)
    assert log_loss(new.y, result.probabilities(new.x)) < 1.05 * log_loss(new.y, peer)
    losses = [row["validation_loss"] for row in result.history]
    assert result.best_epoch == np.argmin(losses) + 1 < len(losses) < 30


def test_a_small_network_learns_from_its_validation_domains_too(caplog):
    data, test = noisy(1), noisy(2)
    domi.train(data, None, "erm", seed=1)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        result = domi.train(noisy(3, domains=7), None, "erm", test=test)
    programs = [line for line in caplog.messages if "Compiling" in line and "Training" in line]
    assert len(programs) <= 2  # for six domains in a step, and for folds that have only five
    assert len(result.trained_on) == 7
    assert result.test_accuracy == np.mean(result.predict(test.x) == test.y)
    assert result.baseline.keys() >= {"validation_accuracy", "test_accuracy"}


@pytest.mark.parametrize("name", ["matchdg", "irm"])
@pytest.mark.parametrize("epochs", [None, 6])
def test_a_fold_repeats_the_phases_and_the_warm_up_of_the_model(name, epochs):
    data, learner = noisy(1, domains=3), find_learner(name)
    selection, config = select_all_domains(data, 16, 0), TrainConfig(epochs=epochs)
    first = learner.fit(TrainRequest(data, selection, config, 0, noisy(2)), silent, None)
    assert_same_weights(
        learner.refitter(first)(TrainRequest(data, selection, config, 0)), first.model, 1e-5
    )


def test_no_epoch_of_the_warm_up_is_kept():
    result = domi.train(noisy(1), None, "irm", hyperparameters={"warm_up": 0.7}, score=False)
    assert result.best_epoch > 21
    assert np.argmin([row["validation_loss"] for row in result.history]) < 21


def test_runs_in_a_group_end_where_they_would_alone():
    data, learner = noisy(1), find_learner("erm")
    requests = [
        TrainRequest(
            data,
            select_all_domains(data, 16, 0),
            TrainConfig(),
            0,
            noisy(2),
            noisy(3),
            {"learning_rate": rate},
            minimal_scoring=True,
        )
        for rate in (2e-4, 3e-3)
    ]
    together, alone = (dict(learner.fit_all(requests, size, silent)) for size in (2, 1))
    assert len(alone[0].history) > len(alone[1].history)
    for position, outcome in alone.items():
        assert len(together[position].history) == len(outcome.history)
        for role in ("test", "last"):
            found, expected = (o.predictions[role] for o in (together[position], outcome))
            np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=0.01)


def test_it_resumes_to_the_same_model_even_after_its_last_epoch(tmp_path):
    def interrupt(task, done, total):
        if done > 50:
            raise KeyboardInterrupt

    data, options = noisy(1), {"backbone": "erm", "score": False}
    whole = domi.train(data, **options)
    options["checkpoint"] = tmp_path / "resume"
    with pytest.raises(KeyboardInterrupt):
        domi.train(data, progress=interrupt, **options)
    for _ in range(2):
        resumed = domi.train(data, **options)
        assert resumed.history == whole.history
        assert_same_weights(resumed, whole)


def test_a_checkpoint_without_validation_does_not_switch_it_off(tmp_path, refusal):
    options = {"backbone": "erm", "epochs": 1, "checkpoint": tmp_path / "resume"}
    domi.train(noisy(1), validation="none", **options)
    assert "other data or settings" in refusal(domi.train, noisy(1), **options)


def test_explicit_epochs_are_passes_and_all_are_trained():
    history = domi.train(noisy(1), None, "erm", epochs=25, score=False).history
    assert [row["step"] for row in history] == [7 * epoch for epoch in range(1, 26)]


@pytest.mark.slow
def test_comparisons_train_as_long_as_train_does():
    data = voices(1, 20)
    ranking = domi.compare_learners(data, ["linear", "erm"], seeds=1, test_domains=[0, 1, 2, 3, 4])
    comparison = domi.compare(
        data, 12, samplers=["greedy"], learner="erm", features="raw", controls=False, seeds=1
    )
    for record in (*ranking.records, *comparison.records):
        if record.backbone == "erm":
            assert record.history[-1]["step"] >= 160
            assert "validation_loss" in record.history[-1]


def test_the_rule_waits_longer_for_a_slow_learner_and_ends_a_creeping_loss():
    assert stopping.last_epoch([0.5, 0.4, 0.6], steps=10, warm_up=0) == 2 + 15
    assert stopping.last_epoch([0.5, 0.4, 0.6], steps=500, warm_up=0) == 2 + 5
    assert stopping.last_epoch([0.5, 0.4, 0.6, 0.7], steps=500, warm_up=2) == 3 + 5
    assert stopping.last_epoch(list(np.linspace(1, 0.2, 100)), steps=10, warm_up=0) == 150
    assert stopping.last_epoch(list(0.1 ** np.arange(100)), steps=500, warm_up=0) == 4 + 5


def test_the_loss_is_1_for_guessing_and_follows_the_class_weights():
    data = domi.DomainData(np.zeros((10, 1)), ["rare"] + 9 * ["usual"], np.zeros(10, int))

    def loss(rare, weights):
        guesses = ScoredPredictions.of(np.tile([rare, 1 - rare], (10, 1)), data.class_names, data)
        return stopping.validation_loss(guesses, weights)

    assert loss(0.1, {}) == pytest.approx(1) == loss(0.5, {"rare": 9})
    assert loss(0.5, {}) == pytest.approx(0.25 / 0.09)
