from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib import xla_client

import domi_jax as domi
from domi_jax.devices import layout as devices
from domi_jax.devices.layout import Layout
from domi_jax.jax_extras import core_devices
from domi_jax.models.architectures import MODELS, ResNet
from domi_jax.models.layers import Engine
from domi_jax.models.network import Network

PHOTOS = Network("resnet18", (60, 57, 3))

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or jax.device_count() > 1, reason="needs a lone CPU device"
)


def with_cores(monkeypatch, count):
    monkeypatch.setattr(devices, "usable_cores", lambda: count)


@pytest.mark.slow
def test_photos_train_and_predict_on_two_cores_as_on_one(monkeypatch):
    # One block a stage has every kind of layer, and compiles in half the time.
    monkeypatch.setitem(MODELS, "shallow", partial(ResNet, depths=(1, 1, 1, 1)))
    monkeypatch.setattr("domi_jax.learners.config.MODELS", tuple(MODELS))
    random = np.random.default_rng(0)
    x = random.integers(256, size=(14, *PHOTOS.input_shape), dtype=np.uint8)
    data = domi.DomainData(x, np.arange(14) % 3, np.arange(14) // 7)
    tint = jnp.array([1, 0.9, 0.8])  # lives on JAX's own device
    used = []

    def outcome(count):
        with_cores(monkeypatch, count)
        options = {
            "model": "shallow",
            "epochs": 1,
            "batch_size": 7,
            "augment": lambda key, x: x * tint,
        }
        return domi.train(data, None, "coral", validation=data, **options)

    monkeypatch.setattr(devices, "core_devices", lambda n: used.append(n) or core_devices(n))
    alone = outcome(1)
    assert used == []
    shared = outcome(2)
    assert used == [2, 2]  # once to train, and once to predict the held-out rows
    assert len(core_devices(2)) == 2 and jax.device_count() == 1
    assert shared.history[0]["loss"] == pytest.approx(alone.history[0]["loss"], rel=1e-3)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), shared.stats, alone.stats
    )
    # Adam's first step is the gradient's sign, which rounding flips only where it is nearly zero.
    first = [result.params["encoder"]["conv1"]["kernel"] for result in (alone, shared)]
    assert np.isclose(*first, atol=1e-4).mean() > 0.98

    used.clear()
    on_two = alone.features(x[:5])
    with_cores(monkeypatch, 1)
    np.testing.assert_allclose(on_two, alone.features(x[:5]), rtol=1e-4, atol=1e-4)
    assert used == [2]


@pytest.mark.parametrize(
    ("count", "shares", "expected"), [(2, 8, 2), (6, 8, 4), (8, 3, 3), (4, 1, 1)]
)
def test_a_core_is_taken_only_if_it_shortens_the_shares(count, shares, expected, monkeypatch):
    with_cores(monkeypatch, count)
    assert len(Layout.one_run().on_cores_if_suited(PHOTOS, shares).devices) == expected


def test_other_work_keeps_its_one_device(monkeypatch):
    with_cores(monkeypatch, 2)
    for network in (
        Network("resnet18", (56, 56, 3)),
        Network("mlp", (5000,)),
        Network("resnet18", (96, 96, 3), Engine(native=True)),
    ):
        assert Layout.one_run().on_cores_if_suited(network, 8) == Layout.one_run()
    assert Layout.many_runs(2).on_cores_if_suited(PHOTOS, 8) == Layout.many_runs(2)


def test_a_jaxlib_without_the_call_leaves_one_device(monkeypatch):
    with_cores(monkeypatch, 2)
    monkeypatch.delattr(xla_client, "make_cpu_client")
    monkeypatch.setattr(devices, "core_devices", core_devices.__wrapped__)
    assert Layout.one_run().on_cores_if_suited(PHOTOS, 8).devices == tuple(jax.devices())
