"""A user's module, augmentation, backbone and sampler, in `train`, `compare` and a study."""

import re
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import domi_jax as domi
from domi_jax.backbones import Backbone, Phase

SETTINGS = {"learning_rate": 0.01}


class Encoder(nn.Module):
    width: int = 16
    dropout: float = 0.2

    @nn.compact
    def __call__(self, x, train=False):
        marker = self.param("marker", nn.initializers.constant(7.0), ())
        x = nn.Dense(self.width)(x.reshape(len(x), -1)) + 0 * marker
        x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.5)(x))
        return nn.Dropout(self.dropout, deterministic=not train)(x)


class Contrary(Phase):
    """It learns as ERM does, by plain SGD, and answers with the least likely class."""

    def optimiser(self, settings):
        return optax.sgd(10 * settings["learning_rate"])

    def predict(self, params, stats, x):
        features, logits = super().predict(params, stats, x)
        return features, -logits


CONTRARY = Backbone("contrary", (Contrary,), (4,), SETTINGS)


def jitter(key, x):
    return x + 0.1 * jax.random.normal(key, x.shape)


def first_ones(request, rng):
    return request.candidates[: request.k]


@pytest.fixture(scope="module")
def trained(blobs):
    return domi.train(
        blobs(), model=Encoder(), epochs=8, hyperparameters=SETTINGS, validation="none"
    )


def test_a_module_brings_its_initialisers_batch_norm_and_dropout(blobs, trained):
    test = blobs(seed=1)
    assert np.mean(trained.predict(test.x) == test.y) > 0.9
    assert trained.params["encoder"]["marker"] == 7
    statistics = trained.stats["collections"]["batch_stats"]["BatchNorm_0"]
    assert not np.allclose(statistics["var"], 1, atol=0.05)
    np.testing.assert_allclose(
        trained.features(test.x[:3]), trained.features(test.x)[:3], atol=1e-5
    )


@pytest.mark.slow
def test_dropout_draws_anew_at_every_step(blobs):
    def losses(dropout):
        frozen = {"hyperparameters": {"learning_rate": 0}, "batch_size": 48, "epochs": 3}
        result = domi.train(blobs(), model=Encoder(dropout=dropout), validation="none", **frozen)
        return [row["loss"] for row in result.history]

    assert np.ptp(losses(0.0)) < 1e-5 < 1e-3 < np.ptp(losses(0.5))


def test_such_a_model_is_loaded_given_the_module_again(blobs, trained, tmp_path):
    trained.save(path := tmp_path / "own.safetensors")
    again = domi.Result.load(path, model=Encoder())
    np.testing.assert_array_equal(again.probabilities(blobs().x), trained.probabilities(blobs().x))
    with pytest.raises(domi.DomiError, match=r"model=Encoder\(\.\.\.\)"):
        domi.Result.load(path)
    with pytest.raises(domi.DomiError, match="other layers"):
        domi.Result.load(path, model=Encoder(width=8))


def test_augment_changes_training_and_not_prediction(blobs):
    def blind(key, x):
        return jax.random.normal(key, x.shape)

    test = blobs(seed=1)
    seeing, unseeing = (
        domi.train(blobs(), augment=f, epochs=6, test=test, validation="none")
        for f in (jitter, blind)
    )
    assert seeing.history[-1]["loss"] < 0.5 < 1 < unseeing.history[-1]["loss"]
    assert len(set(unseeing.probabilities(np.tile(test.x[:1], (4, 1)))[:, 0])) == 1
    with pytest.raises(domi.DomiError, match="must keep a batch's shape"):
        domi.train(blobs(), augment=lambda key, x: x[:, :2], epochs=1)


def test_a_backbones_own_predict_is_used_everywhere(blobs, tmp_path):
    test = blobs(seed=1)
    result = domi.train(blobs(), None, CONTRARY, test=test, validation="none")
    assert result.history[-1]["loss"] < 0.5
    assert result.test_accuracy == np.mean(result.predict(test.x) == test.y) < 0.05
    result.save(path := tmp_path / "contrary.safetensors")
    with pytest.raises(domi.DomiError, match="backbone="):
        domi.Result.load(path)
    assert (
        domi.Result.load(path, backbone=CONTRARY).predict(test.x) == result.predict(test.x)
    ).all()


def test_the_manuals_own_parts(blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = blobs()
    names = {"data": data, "selection": None}
    page = (Path(__file__).parents[2] / "docs/library.md").read_text()
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)
    assert np.mean(names["labels"] == data.y) > 0.8
    # Alone, a row's best logits under the full penalty give its class a probability of 0.84.
    assert 0.7 < np.median(names["result"].probabilities(data.x).max(1)) < 0.95


def test_the_loss_may_still_be_one_number(blobs):
    class Doubled(Phase):
        def loss(self, *arguments):
            return 2 * super().loss(*arguments)

    frozen = {"epochs": 1, "validation": "none", "hyperparameters": {"learning_rate": 0}}
    plain, doubled = (
        domi.train(blobs(), None, backbone, **frozen).history[0]["loss"]
        for backbone in ("erm", Backbone("doubled", (Doubled,), (1,), SETTINGS))
    )
    assert doubled == pytest.approx(2 * plain)


def test_all_four_work_in_compare_and_in_a_study(blobs):
    parts = {"model": Encoder(), "augment": jitter, "features": "raw", "seeds": 2}
    found = domi.compare(
        blobs(), 3, samplers=[first_ones], learner=CONTRARY, controls=False, epochs=20, **parts
    )
    assert list(found.gains) == ["first_ones"]
    # Classes lie 4σ apart, so a trained model hardly ever finds the true one least likely. The
    # kept epoch is no guide: for a contrary model, validation prefers the least trained one.
    for record in found.records:
        assert record.history[-1]["test_accuracy"] < 0.1 and record.model == "Encoder"
    sizes = {"train_per_domain": 16, "validation_per_domain": 2, "test_per_domain": 20}
    study = domi.run_study(backbones=[CONTRARY], levels=[0, first_ones], epochs=3, **parts | sizes)
    assert {(record.backbone, record.arm) for record in study.records} == {
        ("contrary", "level0"),
        ("contrary", "first_ones"),
    }
    assert study.records[1].selection["lists"] == [[15, 16, 17, 18, 19]]
    assert "first_ones" in str(study)


def test_an_edited_backbone_does_not_reuse_old_scores(blobs, tmp_path):
    def scores(sign):
        names = {"Phase": Phase, "jnp": jnp, "__name__": "notebook"}
        exec(
            "class Mine(Phase):\n"
            "    def predict(self, *arguments):\n"
            "        features, logits = Phase.predict(self, *arguments)\n"
            f"        return features, {sign}logits\n",
            names,
        )
        learner = replace(CONTRARY, name="mine", phases=(names["Mine"],))
        options = {"features": "raw", "seeds": 1, "controls": False, "out": tmp_path}
        found = domi.compare(blobs(), 3, samplers=["greedy"], learner=learner, **options)
        return [record.test for record in found.records]

    assert min(scores("")) > 0.8 > 0.1 > max(scores("-"))
    assert min(scores("")) > 0.8
    assert len(list(tmp_path.glob("runs/*.json"))) == 4
