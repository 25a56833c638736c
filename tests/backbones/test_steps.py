from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from domi_jax.backbones import BACKBONES, Batch, Phase
from domi_jax.models.network import Network

RANDOM = np.random.default_rng(0)
BATCH = Batch(
    x=RANDOM.random((3, 6, 8, 8, 1), np.float32),
    y=RANDOM.integers(4, size=(3, 6)),
    mask=np.ones((3, 6), bool),
    domain=np.arange(3),
    progress=np.float32(0.1),
)
NETWORK = Network("convnet", (8, 8, 1))


def start(name, **settings):
    phase = BACKBONES[name].phases[0](NETWORK, 4, 3)
    return phase, phase.init(0, NETWORK.init(0), {**BACKBONES[name].settings, **settings}, None)


def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), found, expected)


def test_fish_matches_hand_rolled_steps():
    phase, state = start("fish", meta_step=0.3)

    @jax.jit
    @partial(jax.grad, has_aux=True)
    def gradient(params, stats, x, y):
        features, stats = NETWORK.features(
            params["encoder"], stats, x[None], jnp.ones((1, 6), bool)
        )
        layer = params["classes"]["dense0"]
        log_p = jax.nn.log_softmax(features[0] @ layer["kernel"] + layer["bias"])
        return -log_p[jnp.arange(6), y].mean(), stats

    weights = state.params, state.stats
    velocity = jax.tree.map(np.zeros_like, state.params)
    step = jax.jit(phase.step)
    for _ in range(2):  # the second shows that the momentum carries over
        params, stats = weights
        for x, y in zip(BATCH.x, BATCH.y, strict=True):
            slope, stats = jax.device_get(gradient(params, stats, x, y))
            velocity = jax.tree.map(lambda v, g, p: 0.9 * v + g + 5e-4 * p, velocity, slope, params)
            params = jax.tree.map(lambda p, v: p - 0.01 * v, params, velocity)
        weights = jax.tree.map(lambda old, new: old + 0.3 * (new - old), weights, (params, stats))
        state, _ = step(jax.random.key(0), state, BATCH)
        assert_close((state.params, state.stats), weights)


def test_dann_reverses_the_domain_gradient_by_the_ramp():
    phase, state = start("dann")
    features = RANDOM.normal(size=(3, 6, 128)).astype(np.float32)

    def domain_loss(features):
        first, second = state.params["domains"].values()
        hidden = jax.nn.relu(features @ first["kernel"] + first["bias"])
        log_p = jax.nn.log_softmax(hidden @ second["kernel"] + second["bias"])
        return -log_p[jnp.arange(3), :, jnp.arange(3)].mean()

    arguments = state.params, features, BATCH, state.settings
    of_classes = jax.jit(jax.grad(Phase(NETWORK, 4, 3).loss, 1))(*arguments)
    ramp = 2 / (1 + np.exp(-1)) - 1
    expected = of_classes - ramp * jax.jit(jax.grad(domain_loss))(features)
    assert_close(jax.jit(jax.grad(phase.loss, 1))(*arguments), expected)


@pytest.mark.parametrize(("epochs", "lengths"), [(None, (30, 25)), (5, (6, 5)), (1, (1, 1))])
def test_matchdg_phases_keep_their_proportion(epochs, lengths):
    assert BACKBONES["matchdg"].schedule(epochs) == lengths


def test_matchdg_rematches_every_few_epochs_and_at_the_end():
    phase, _ = start("matchdg")
    due = [e for e in range(1, 13) if phase.refresh(e, 12, {"rematch_every": 5}, lambda: True)]
    assert due == [5, 10, 12]
