"""Each penalty reaches the objective and changes what is learnt, and matching really matches."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

import domi_jax as domi
from domi_jax.backbones import BACKBONES, Batch, Phase, coral_penalty, mmd_penalty
from domi_jax.backbones.penalties import contrastive_loss, match_penalty
from domi_jax.models.network import Network
from domi_jax.scoring.paired import mean_estimate

NETWORK = Network("mlp", (5,))
RANDOM = np.random.default_rng(0)
FEATURES = (RANDOM.normal(size=(3, 6, NETWORK.width)) + np.arange(3)[:, None, None]).astype("f")
BATCH = Batch(None, RANDOM.integers(4, size=(3, 6)), np.ones((3, 6), bool), np.arange(3), 0.5)
WEIGHTS = {"coral": "penalty_weight", "mmd": "penalty_weight", "matchdg": "match_weight"}


def start(name, number, **settings):
    phase = BACKBONES[name].phases[number](NETWORK, 4, 3)
    return phase, phase.init(0, NETWORK.init(0), {**BACKBONES[name].settings, **settings}, None)


@pytest.mark.parametrize("name", WEIGHTS)
def test_the_objective_is_the_cross_entropy_plus_the_weighted_penalty(name):
    phase, state = start(name, -1, **{WEIGHTS[name]: 0.7})
    layer = state.params["classes"]["dense0"]
    logits = FEATURES @ np.asarray(layer["kernel"]) + np.asarray(layer["bias"])
    task = -np.take_along_axis(log_softmax(logits, axis=-1), BATCH.y[..., None], -1).mean()
    measure, of = {
        "coral": (coral_penalty, FEATURES),
        "mmd": (mmd_penalty, FEATURES),
        "matchdg": (match_penalty, logits),
    }[name]
    penalty = 0.7 * float(jax.jit(measure)(of, BATCH.mask))
    arguments = state.params, FEATURES, BATCH, state.settings
    assert penalty > 0.05
    assert jax.jit(phase.loss)(*arguments) == pytest.approx(task + penalty, rel=1e-4)


def test_matchdg_first_learns_by_contrast():
    phase, state = start("matchdg", 0)
    expected = float(jax.jit(contrastive_loss)(FEATURES, BATCH.y, BATCH.mask, 0.05))
    assert expected > 0.05
    found = jax.jit(phase.loss)(state.params, FEATURES, BATCH, state.settings)
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", WEIGHTS)
def test_training_lowers_the_penalty_by_its_weight(blobs, name):
    def last_penalty(weight, seed):
        options = {"epochs": 8, "seed": seed, "hyperparameters": {WEIGHTS[name]: weight}}
        row = domi.train(blobs(), None, name, validation="none", **options).history[-1]
        assert row["loss"] == pytest.approx(row["loss_task"] + row["loss_penalty"])
        return row["loss_penalty"] / weight

    # How far it can fall depends on the penalty: MMD's estimate has a floor from each row's
    # likeness to itself. So the claim is only that it falls, by a 95% interval over seeds.
    falls = [np.log(last_penalty(1e-6, seed) / last_penalty(10.0, seed)) for seed in range(4)]
    assert mean_estimate(falls).sign == 1


@pytest.mark.parametrize("number", [0, 1])
def test_both_phases_of_matchdg_are_given_matches(blobs, number):
    class Watching(BACKBONES["matchdg"].phases[number]):
        def loss_parts(self, params, features, batch, settings):
            differ = (batch.y[:, None] != batch.y) & batch.mask[:, None] & batch.mask
            return Phase.loss_parts(self, params, features, batch, settings) | {
                "mismatches": differ.mean()
            }

    watching = replace(BACKBONES["matchdg"], phases=(Watching,), epochs=(2,))
    history = domi.train(blobs(), None, watching, epochs=2, validation="none").history
    assert [row["loss_mismatches"] for row in history] == [0, 0]


def test_matchdg_matches_by_what_its_first_phase_learnt(blobs):
    class Forgetting(BACKBONES["matchdg"].phases[0]):
        def refresh(self, *arguments):
            return None

    def first_penalty(backbone):
        history = domi.train(blobs(), None, backbone, epochs=8, validation="none").history
        return np.mean([row["loss_penalty"] for row in history if row["phase"] == 2][:2])

    whole = BACKBONES["matchdg"]
    at_random = replace(whole, phases=(Forgetting, whole.phases[1]))
    assert first_penalty(whole) < 0.9 * first_penalty(at_random)
