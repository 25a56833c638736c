from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pytest

import domi_jax as domi
from domi_jax.backbones import BACKBONES, Backbone, Phase
from domi_jax.core.errors import DivergedError
from domi_jax.core.selection import select_all_domains
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.network import feed, groups
from domi_jax.learners.network.loop import fit_one
from domi_jax.learners.network.run import NetworkRun


def assert_same_weights(found, expected, tolerance=0):
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance, rtol=0),
        (found.model.params, found.model.stats),
        (expected.model.params, expected.model.stats),
    )


def assert_learns(blobs, backbone, **selection_options):
    data, test = blobs(), blobs(seed=1)
    lists = BACKBONES[backbone].lists
    selection = domi.select(data, 4, features="raw", lists=lists, **selection_options)
    short = {"epochs": 3, "steps_per_epoch": 20}
    result = domi.train(data, selection, backbone, test=test, **short)
    assert result.test_accuracy > 0.9
    assert np.mean(result.predict(test.x) == test.y) == result.test_accuracy


@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_backbone_learns(blobs, backbone):
    """A backbone cannot see how its batches were chosen, so one selection serves.

    Single examples are the hardest case, since they leave padding in the batches.
    """
    assert_learns(blobs, backbone, sampler="random", examples=0.5)


@pytest.mark.parametrize(
    "level", [{"sampler": "random"}, {}, {"batches": 0.7}, {"examples": 0.5}], ids=str
)
def test_a_network_learns_from_the_selection_of_every_level(blobs, level):
    assert_learns(blobs, "erm", **level)


def test_validation_picks_the_epoch_and_the_test_set_steers_nothing(blobs):
    data, honest = blobs(), blobs(seed=1)
    # Wrong labels make the curve peak early, so the best epoch is not the last.
    validation = domi.DomainData(honest.x, np.where(honest.y == "ant", "bee", "ant"), honest.domain)
    first, second = (
        domi.train(data, epochs=8, validation=validation, test=test)
        for test in (honest, validation)
    )
    curve = [row["validation_accuracy"] for row in first.history]
    assert first.best_epoch == second.best_epoch == np.argmax(curve) + 1 < 8
    assert_same_weights(first, second)
    assert np.mean(first.predict(validation.x) == validation.y) == max(curve)
    assert first.test_accuracy == first.history[first.best_epoch - 1]["test_accuracy"]
    assert first.maximal_accuracy == max(row["test_accuracy"] for row in first.history)


def test_features_of_many_blocks_come_back_in_order(blobs):
    data = blobs()
    result = domi.train(data, epochs=1, validation="none")
    rows = np.random.default_rng(0).integers(len(data), size=40_000)
    np.testing.assert_allclose(
        result.features(data.x[rows]), result.features(data.x)[rows], atol=1e-5
    )


def test_of_several_perfect_epochs_the_last_is_kept(blobs):
    data = blobs()
    easy = domi.DomainData(np.eye(3, dtype=np.float32)[data.class_ids], data.y, data.domain)
    result = domi.train(easy, epochs=4, steps_per_epoch=20, validation=easy)
    assert [row["validation_accuracy"] for row in result.history[-2:]] == [1, 1]
    assert result.best_epoch == 4


def test_without_validation_the_last_epoch_is_kept_and_it_says_so(blobs, caplog):
    assert domi.train(blobs(), epochs=1, validation="none").best_epoch is None
    assert "last epoch" in caplog.text


def test_streamed_data_trains_as_resident_data_does(blobs, monkeypatch):
    data = blobs(per_domain=70)
    resident = domi.train(data, epochs=2, validation=data)
    monkeypatch.setattr(feed, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(feed, "BLOCK_BYTES", 2 * 8 * 16 * 6 * 4)  # two steps a block
    streamed = domi.train(data, epochs=2, validation=data)
    assert_same_weights(streamed, resident, 1e-6)
    assert streamed.history == [pytest.approx(row) for row in resident.history]


@pytest.mark.parametrize("backbone", ["matchdg", "fish"])
def test_a_vmapped_group_gives_what_its_runs_give_alone(blobs, backbone):
    config, runs = TrainConfig("mlp", epochs=2, steps_per_epoch=4), []
    for seed in range(3):
        data, held_out = blobs(seed=seed), blobs(per_domain=20 + 50 * seed, seed=9)
        chosen = domi.select(data, 4, sampler="random", seed=seed)
        rate = {"learning_rate": 0.01 / (seed + 1)}
        runs.append(
            NetworkRun(
                data, chosen, config, seed, held_out, None, rate, backbone=BACKBONES[backbone]
            )
        )
    together = dict(groups.fit_all(runs, at_once=3))
    for position, run in enumerate(runs):
        alone = fit_one(run, Layout.one_run())
        assert_same_weights(together[position], alone, 1e-4)
        assert together[position].history == [pytest.approx(r, abs=1e-4) for r in alone.history]


def test_a_diverged_run_leaves_its_group_alone(blobs):
    data, config = blobs(), TrainConfig("mlp", epochs=3)
    runs = [
        NetworkRun(
            data,
            select_all_domains(data, 16, 0),
            config,
            0,
            hyperparameters=given,
            backbone=BACKBONES["dann"],
        )
        for given in ({"learning_rate": 1e9}, {})
    ]
    outcomes = dict(groups.fit_all(runs, at_once=2))
    assert isinstance(outcomes[0], DivergedError)
    assert_same_weights(outcomes[1], fit_one(runs[1], Layout.one_run()), 1e-5)
    with pytest.raises(domi.DomiError, match=r"dann diverged.*NaN.*epoch"):
        domi.train(data, backbone="dann", epochs=3, hyperparameters={"learning_rate": 1e9})


def test_a_users_backbone_is_traced_once_for_all_seeds_selections_and_settings(blobs):
    traces = []

    @dataclass(frozen=True)
    class Shrunk(Phase):
        def loss(self, params, features, batch, settings):
            traces.append("step")
            penalty = settings["weight"] * (features**2).mean()
            return super().loss(params, features, batch, settings) + penalty

        def predict(self, params, stats, x):
            traces.append("predict")
            return super().predict(params, stats, x)

    backbone = Backbone("shrunk", (Shrunk,), (2,), {"learning_rate": 1e-3, "weight": 0.1})
    counts = []
    for seed, share in enumerate((1, 0.3, 0.7)):
        data = blobs(per_domain=48 + 40 * seed, seed=seed)
        selection = domi.select(data, 4, batches=share, sampler="random", seed=seed)
        weight = {"weight": seed / 10}
        domi.train(data, selection, backbone, seed=seed, validation=data, hyperparameters=weight)
        counts.append(len(traces))
    assert traces.count("step") == 1
    assert counts[0] == counts[1] == counts[2]


@pytest.mark.parametrize("stop_after", [1, 2, 3])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, stop_after):
    random = np.random.default_rng(0)
    # Images of 2×2 pixels leave dead taps, which the file must hold in their standard shapes.
    data = domi.DomainData(random.random((96, 2, 2, 1)), np.arange(96) % 3, np.arange(96) // 32)
    options = {"backbone": "matchdg", "model": "convnet", "epochs": 2, "validation": data}
    steps_seen = []

    def interrupt(task, done, total):
        if done > stop_after * total / 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        domi.train(data, **options, checkpoint=tmp_path / "resume", progress=interrupt)
    with pytest.raises(domi.DomiError, match="other data or settings"):
        domi.train(data, **options, checkpoint=tmp_path / "resume", seed=1)
    resumed = domi.train(
        data, **options, checkpoint=tmp_path / "resume", progress=lambda *a: steps_seen.append(a)
    )
    whole = domi.train(data, **options)
    assert len(steps_seen) == 4 - stop_after
    assert resumed.history == whole.history
    assert_same_weights(resumed, whole)
    assert resumed.params["encoder"]["Conv_0"]["kernel"].shape == (7, 7, 1, 32)


def test_a_saved_result_predicts_the_same(blobs, tmp_path):
    data = blobs()
    result = domi.train(data, backbone="dann", epochs=2, validation=data)
    result.save(tmp_path / "model.safetensors")
    loaded = domi.Result.load(tmp_path / "model.safetensors")
    assert_same_weights(loaded, result)
    assert (loaded.history, loaded.best_epoch) == (result.history, result.best_epoch)
    np.testing.assert_array_equal(loaded.predict(data.x), result.predict(data.x))
    with pytest.raises(domi.DomiError, match=r"shape \(5,\).*training data's are \(6,\)"):
        loaded.predict(data.x[:, :5])
    (tmp_path / "cut").write_bytes((tmp_path / "model.safetensors").read_bytes()[:999])
    with pytest.raises(domi.DomiError, match="cannot read"):
        domi.Result.load(tmp_path / "cut")


def test_a_model_file_of_format_version_1_still_predicts(blobs):
    result, data = domi.Result.load(Path(__file__).with_name("model-v1.safetensors")), blobs(seed=1)
    assert np.mean(result.predict(data.x) == data.y) == result.test_accuracy > 0.9


def test_large_images_get_fewer_domains_a_step():
    shapes = [(6,), (28, 28, 1), (224, 224, 3), (2048, 2048, 3)]
    datasets = [domi.DomainData(np.zeros((1, *shape), np.uint8), [0], [0]) for shape in shapes]
    assert [TrainConfig().suited_to(data, 16).domains_per_step for data in datasets] == [
        64,
        64,
        5,
        2,
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "corral"}, "unknown backbone 'corral'; choose from erm, dann"),
        ({"model": "vgg"}, "unknown model 'vgg'; choose from resnet18"),
        ({"model": "convnet"}, "needs images"),
        ({"epochs": 0}, "epochs must be a whole number of at least 1"),
        ({"seed": -1}, "seed must be"),
        ({"hyperparameters": {"lr": 1}}, "'lr'; choose from learning_rate"),
        ({"hyperparameters": {"learning_rate": float("nan")}}, "learning_rate must be a finite"),
        ({"validation": domi.DomainData(np.eye(6), None, range(6))}, "validation has none"),
        ({"test": domi.DomainData(np.eye(6), range(6), range(6))}, "test shares no label"),
        ({"selection": [1, 2]}, "selection must come from select"),
    ],
)
def test_impossible_requests_are_refused(blobs, options, message):
    with pytest.raises(domi.DomiError, match=message):
        domi.train(blobs(), **options)


def test_a_selection_is_refused_on_changed_data(blobs):
    with pytest.raises(domi.DomiError, match="different data"):
        domi.train(blobs(seed=1), domi.select(blobs(), 3, sampler="random"))
