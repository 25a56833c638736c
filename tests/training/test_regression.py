"""Regression from end to end, and class weights."""

import numpy as np
import pytest
from sklearn import metrics

import domi_jax as domi


def measured(seed=0, rows=480):
    random = np.random.default_rng(seed)
    x, domain = random.normal(size=(rows, 4)), np.arange(rows) % 8
    y = 5000 + 300 * (x[:, 0] - x[:, 1]) + random.normal(0, 30, rows)
    return domi.DomainData(x + np.outer(domain, [0, 0, 0, 1]), y, domain)


@pytest.mark.parametrize("backbone", ["erm", "dann", "fish", "mmd", "coral"])
def test_backbones_regress_in_the_labels_units(backbone, tmp_path):
    test = measured(1)
    result = domi.train(measured(), None, backbone, epochs=15, validation=measured(2), test=test)
    predicted = result.predict(test.x)
    assert result.metrics["test_r2"] == pytest.approx(metrics.r2_score(test.y, predicted), abs=1e-4)
    for name, truth in {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
    }.items():
        assert result.metrics[f"test_{name}"] == pytest.approx(truth(test.y, predicted), rel=1e-3)
    assert result.metrics["test_r2"] > 0.8
    result.save(tmp_path / "model")
    np.testing.assert_array_equal(domi.Result.load(tmp_path / "model").predict(test.x), predicted)


def test_the_epoch_of_the_lowest_error_is_kept():
    result = domi.train(measured(), epochs=15, validation=measured(2), metric="rmse")
    assert result.metrics["validation_rmse"] == min(r["validation_rmse"] for r in result.history)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"backbone": "matchdg"}, "not defined for regression"),
        ({"metric": "accuracy"}, "unknown regression metric"),
        ({"class_weights": "balanced"}, "does not apply to regression"),
    ],
)
def test_what_needs_classes_refuses_numbers(options, words):
    with pytest.raises(domi.DomiError, match=words):
        domi.train(measured(), **options)


def test_both_featurizers_and_compare_take_numbers():
    data = measured()
    chosen = domi.select(data, 4, examples=0.5, featurizer_epochs=2)
    assert chosen.details["features"] == "invdann"
    assert len(chosen.indices) == pytest.approx(120, abs=20)
    found = domi.compare(
        data, 3, samplers=["greedy"], learner="linear", metric="rmse", seeds=3, features="raw"
    )
    assert all(20 < record.test < 45 for record in found.records)
    assert "RMSE" in str(found) and "RMSE" in found._repr_html_()


def test_class_weights_move_the_boundary_to_where_bayes_puts_it():
    random = np.random.default_rng(0)
    y = random.random(4000) < 0.1
    data = domi.DomainData(random.normal(size=(4000, 1)) + 2 * y[:, None], y, np.arange(4000) % 8)
    line = np.linspace(-1, 4, 501)[:, None]
    for weights, boundary in {None: 1 + np.log(9) / 2, "balanced": 1}.items():
        result = domi.train(
            data, epochs=15, class_weights=weights, batch_size=64, validation="none"
        )
        assert line[np.argmax(result.predict(line)), 0] == pytest.approx(boundary, abs=0.3)
