from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

import domi_jax as domi
from domi_jax.core.selection import select_all_domains
from domi_jax.learners import find_learner
from domi_jax.learners.auto import dense, plan
from domi_jax.learners.auto.kinds import KINDS, Size, thinned
from domi_jax.learners.auto.learner import kinds_in
from domi_jax.learners.auto.weighing import HeldOutOutputs
from domi_jax.learners.base import TrainRequest
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.cross_validation import Fit, hold_out
from domi_jax.learners.estimator import Examples
from domi_jax.learners.forests import leaves_reached
from domi_jax.sklearn import DomiClassifier
from domi_jax.training.default_learner import default_learner


def noisy(rows, seed):
    """A table whose label needs a line and a product, and the true chance of each row."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 6))
    chance = expit(1.5 * x[:, 0] + 2 * x[:, 1] * x[:, 2])
    table = pd.DataFrame(x, columns=list("abcdef")).mask(random.random(x.shape) < [0] * 5 + [0.1])
    labels = np.where(random.random(rows) < chance, "yes", "no")
    return table.assign(label=labels, domain=np.arange(rows) % 10), chance


@pytest.fixture(scope="module")
def trained():
    """The default model of such a table, and how often each kind was fitted for it."""
    fits, candidates = Counter(), plan.Plan.candidates
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan.Plan, "candidates", lambda *a: fits.update([a[1]]) or candidates(*a))
        return domi.train(noisy(600, 0)[0]), fits


def examples_of(x, y, classes=(), weights=None):
    return Examples(x, y, list(classes), np.zeros(len(x)), weights, None, None, None, None)


def test_the_default_nears_the_best_possible_model_and_is_calibrated(trained):
    model, (new, chance) = trained[0], noisy(4000, 1)
    said = model.probabilities(new)[:, 1]
    expected_accuracy = np.mean(np.where(said > 0.5, chance, 1 - chance))
    assert model.backbone == "auto"
    assert expected_accuracy > np.maximum(chance, 1 - chance).mean() - 0.04  # a line is 0.09 short
    assert abs(np.maximum(said, 1 - said).mean() - expected_accuracy) < 0.035
    assert model.score.low < expected_accuracy < model.score.high
    assert model.sets(new)[np.arange(len(new)), (new.label == "yes") * 1].mean() > 0.88


def test_the_score_costs_no_further_fit_and_two_lines_say_what_was_chosen(trained):
    model, fits = trained
    assert fits == dict.fromkeys(KINDS, 6)
    blend, reason = model.remarks
    assert all(kind.phrase in blend for kind in KINDS.values()) and "held-out domains" in reason
    assert model.metrics["share_linear"] < model.metrics["share_mlp"]


def test_its_file_gives_the_same_answers_and_holds_no_row(trained, tmp_path):
    (model, _), (table, _) = trained, noisy(600, 0)
    model.save(tmp_path / "model")
    loaded = domi.Result.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.probabilities(table), model.probabilities(table))
    assert loaded.features(table).shape == (600, 128) and loaded.remarks == model.remarks
    assert not any(600 in array.shape for array in loaded.model.arrays.values())
    (x,) = loaded.model.blocks(domi.load(table).x)
    for kind in ("extra_trees", "boosted_trees"):
        (leaves,) = leaves_reached(kinds_in(loaded.model.arrays)[kind], x)
        assert np.unique(leaves, return_counts=True)[1].min() >= 5


def test_a_fold_s_own_labels_do_not_weigh_its_blend(quick_auto):
    data = domi.load(noisy(200, 0)[0])
    request = TrainRequest(data, select_all_domains(data, 16, 0), TrainConfig(), 0)
    outcome, weighed = find_learner("auto").fit_untuned(request), []
    held_out = hold_out(Fit.of(find_learner("auto"), request, outcome, data.labelled), True)
    weighing = HeldOutOutputs.weighing
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HeldOutOutputs, "weighing", lambda o: weighed.append(o.rows) or weighing(o))
        assert len(held_out.models) == 5
    for fold, rows in zip(held_out.folds, weighed, strict=True):
        np.testing.assert_array_equal(np.sort(np.r_[fold.scored, rows]), np.arange(200))


def test_copies_in_other_domains_do_not_make_it_sure(quick_auto):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(100, 30)), random.integers(2, size=100)
    model = domi.train(domi.DomainData(np.tile(x, (3, 1)), np.tile(y, 3), np.arange(300) % 7))
    assert model.score.low < 0.5
    assert model.probabilities(random.normal(size=(500, 30))).max(1).mean() < 0.65


def test_a_class_of_a_single_domain_is_still_predicted(quick_auto):
    y = np.r_[np.arange(280) % 2, np.full(40, 2)]
    x = 4 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(320, 3))
    model = domi.train(domi.DomainData(x, y, np.arange(320) // 40), score=False)
    assert model.probabilities(4 * np.eye(3)).diagonal().min() > 0.9


def test_weighing_recovers_the_true_logits():
    random = np.random.default_rng(0)
    logits = random.normal(size=(6000, 3)) * 2
    y = (random.random((6000, 1)) > softmax(logits, 1).cumsum(1)).sum(1)
    noise = random.normal(size=logits.shape)
    outputs = {"good": np.stack([logits + 2 * noise, 5 * logits]), "idle": noise[None]}
    known = np.ones(logits.shape, bool)
    held_out = HeldOutOutputs(np.arange(6000), y, np.ones(6000), [0, 1, 2], outputs, known, False)
    recipe = held_out.weighing().recipe
    assert recipe.candidates["good"] == 1 and recipe.weights["idle"] < 0.01
    assert recipe.weights["good"] == pytest.approx(1 / 5, rel=0.05)


def test_a_skewed_label_is_learnt_by_its_logarithm_and_predicted_by_its_mean(quick_auto):
    random = np.random.default_rng(0)
    x = random.normal(size=(3400, 4))
    mean = np.exp(1 + x @ [0.6, 0.5, 0.4, 0])
    y = mean * np.exp(0.5 * random.normal(size=len(x)) - 0.5**2 / 2)
    model = domi.train(domi.DomainData(x[:400], y[:400], np.arange(400) % 8))
    assert "logarithm" in model.remarks[1]
    predicted = model.predict(x[400:])
    assert 1 - np.mean((predicted - mean[400:]) ** 2) / mean[400:].var() > 0.9
    assert predicted.mean() == pytest.approx(mean[400:].mean(), rel=0.08)  # a median is 12% lower
    assert np.isfinite(model.predict(1e4 * x[:50])).all()


@pytest.mark.parametrize("shape", [(40, 6), (10, 30)])
def test_ridge_is_scikit_learn_s(shape):
    random = np.random.default_rng(0)
    x, y = random.normal(1, 2, shape).astype(np.float32), random.normal(size=shape[0])
    weights = random.uniform(0.5, 2, len(y)).astype(np.float32)
    ((slopes, bias),) = dense._ridge_layers(x.copy(), examples_of(x, y, (), weights), (0.5,))
    length = weights @ ((x - np.average(x, 0, weights)) ** 2).sum(1) / len(x)
    expected = Ridge(0.5 * length).fit(x, y, weights)
    np.testing.assert_allclose(x @ slopes[:, 0] + bias, expected.predict(x), atol=1e-4)


def test_the_mlp_s_gradients_are_the_slopes_of_its_loss(monkeypatch):
    monkeypatch.setattr(dense, "_DROPOUT", 0.0)
    random, sizes = np.random.default_rng(0), [(3, 4), 4, (4, 5), 5, (5, 2), 2]
    parameters, direction = ([random.normal(size=size) for size in sizes] for _ in range(2))
    x, targets = random.normal(size=(7, 3)), np.eye(2)[np.arange(7) % 2]

    def loss(step):
        a, b, c, d, e, f = (p + step * v for p, v in zip(parameters, direction, strict=True))
        logits = np.maximum(np.maximum(x @ a + b, 0) @ c + d, 0) @ e + f
        return -np.sum(targets * np.log(softmax(logits, 1))) / len(x)

    gradients = dense._gradients(parameters, x, targets, random)
    slope = sum(np.sum(g * v) for g, v in zip(gradients, direction, strict=True))
    assert slope == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-5)


def test_extra_trees_are_copied_exactly():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 4)).astype(np.float32)
    y, kind = x[:, 0] * x[:, 1], KINDS["extra_trees"]
    (arrays,) = kind.candidates(examples_of(x, y), Size(300, 4, 4, 1), np.random.default_rng(1))
    seed = np.random.default_rng(1).integers(2**31)
    forest = ExtraTreesRegressor(60, min_samples_leaf=5, random_state=seed).fit(x, y)
    np.testing.assert_allclose(kind.outputs(arrays, -x)[:, 0], forest.predict(-x), atol=1e-6)


def test_boosted_trees_with_weights_split_where_the_classes_part():
    x = np.random.default_rng(0).normal(5, 3, size=(1000, 2)).astype(np.float32)
    y, weights = (x[:, 1] > np.median(x[:, 1])) * 1, np.resize(np.float32([1, 2]), 1000)
    kind = KINDS["boosted_trees"]
    *_, arrays = kind.candidates(examples_of(x, y, "ab", weights), Size(1000, 2, 2, 2), None)
    np.testing.assert_array_equal(kind.outputs(arrays, x).argmax(1), y)


def test_thinning_keeps_a_rare_class_and_the_shares():
    classes = np.repeat([0, 1, 2], [9000, 990, 10])
    rows, weights = thinned(classes, 500, np.random.default_rng(0))
    assert np.bincount(classes[rows]).tolist() == [245, 245, 10]
    np.testing.assert_allclose(np.bincount(classes[rows], weights) / 500, [0.9, 0.099, 0.001], 1e-5)


def test_class_weights_move_the_probabilities_as_they_should(quick_auto):
    random = np.random.default_rng(0)
    data = domi.DomainData(random.normal(size=(400, 2)), np.arange(400) < 40, np.arange(400) % 8)
    for weights, share in ((None, 0.1), ("balanced", 0.5), ({True: 3}, 0.25), ({True: 0}, 0)):
        model = domi.train(data, class_weights=weights, score=False)
        assert model.probabilities(data)[:, 1].mean() == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize(
    ("y", "domains"),
    [
        (["a", "b"], [0, 1]),
        (["a", "a", "a", "b", "b", "c"], [0] * 6),
        (["a"] * 3 + ["b"] * 3, [0, 1, 1, 2, 2, 2]),
        ([0.5, 1.5, 1.7, 2.6, 90.1], [0, 0, 1, 1, 1]),
    ],
)
def test_a_handful_of_rows_gives_a_model(y, domains, tmp_path):
    task = "classification" if isinstance(y[0], str) else "regression"
    data = domi.DomainData(np.c_[np.arange(len(y)), np.ones(len(y))], y, domains, task)
    model = domi.train(data, out=tmp_path)
    outputs = model.probabilities(data) if model.class_names else model.predict(data)
    assert np.isfinite(outputs).all() and domi.Result.load(tmp_path).backbone == "auto"


def test_of_sparse_data_that_is_too_large_it_reads_the_common_columns(quick_auto, monkeypatch):
    monkeypatch.setattr(plan, "_MOST_CELLS", 6000)
    monkeypatch.setattr(plan, "_FEWEST_COLUMNS", 30)
    random = np.random.default_rng(0)
    x = random.random((600, 900)) < np.where(np.arange(900) % 100 == 99, 0.5, 0.005)
    data = domi.DomainData(sparse.csr_array(x * 1.0), x[:, 899], np.arange(600) % 5)
    model = domi.train(data)
    assert model.score.mean == 1 and len(model.model.arrays["columns"]) <= 30
    assert "a sample of the rows" in model.remarks[1]


@pytest.mark.slow
def test_it_works_with_a_selection_adapting_and_both_comparisons(quick_auto, voices):
    data, new = domi.load(voices(10, rows=20)), voices(10, seed=1)
    selection = domi.select(data, 7, sampler="random")
    plain, adapted = (domi.train(data, selection, adapt=adapt) for adapt in (False, True))
    assert plain.trained_on == selection.domains and adapted.backbone == "auto"
    accuracies = [np.mean(model.predict(new) == new.label) for model in (plain, adapted)]
    assert accuracies[1] > accuracies[0] + 0.1
    ranking = domi.compare_learners(data, ["linear", "auto"], seeds=1)
    assert ranking.scores["auto"].mean > 0.4
    options = {"samplers": ["dpp"], "features": "raw", "seeds": 2, "controls": False}
    comparison = domi.compare(data, domains=3, learner="auto", **options)
    assert {record.backbone for record in comparison.records} == {"auto"}


def test_it_is_the_default_unless_something_asks_for_another(quick_auto, blobs):
    data, photos = blobs(4, 12), domi.DomainData(np.zeros((2, 4, 4, 1)), [0, 1], [0, 1])
    assert default_learner(["metric", "class_weights", "adapt"], True, data) == "auto"
    for option in ("epochs", "model", "pretrained", "batch_size", "average", "checkpoint"):
        assert default_learner([option], True) == default_learner([option], False) == "erm"
    for on_campaign, learner in ((False, "erm"), (True, "linear")):
        assert default_learner([], on_campaign, photos) == learner
        assert default_learner(["hyperparameters"], on_campaign) == learner
    assert (
        default_learner([], False, data, domi.select(data, 2, sampler="random", lists=2)) == "erm"
    )
    assert DomiClassifier().fit(data.x, data.y).result_.backbone == "auto"
    assert DomiClassifier(epochs=1).fit(data.x, data.y).result_.backbone == "erm"
