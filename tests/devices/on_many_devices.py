"""Run by test_several_devices.py with four CPU devices. Prints the relative errors as JSON."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

import domi_jax as domi
from domi_jax.backbones import BACKBONES, Batch
from domi_jax.core.selection import select_all_domains
from domi_jax.data.spurious import with_spurious
from domi_jax.devices.layout import Layout
from domi_jax.learners.config import TrainConfig
from domi_jax.learners.network.groups import fit_all
from domi_jax.learners.network.loop import fit_one
from domi_jax.learners.network.run import NetworkRun
from domi_jax.method.invdann import INVDANN

MODEL = sys.argv[1]
random = np.random.default_rng(0)
# Five examples divide by neither 3 nor 4, and on 4 devices one gets nothing but padding.
BATCH = Batch(
    x=random.random((3, 5, 8, 8, 1), np.float32),
    y=np.tile([0, 1, 2, 0, 1], (3, 1)),
    mask=np.arange(5) < np.array([[5], [3], [4]]),
    domain=np.arange(3),
    progress=np.float32(0.3),
)


def difference(found, expected):
    found, expected = (
        np.concatenate([np.ravel(a) for a in jax.tree.leaves(t)]) for t in (found, expected)
    )
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def largest(differences):
    """Unlike `max`, this passes a NaN on."""
    return float(np.max(list(differences)))


def one_step(backbone, kind, devices):
    """Per device: the loss, the statistics, and the gradient as plain SGD's change of weights."""
    layout = Layout.one_run(jax.devices()[:devices])
    network = TrainConfig(MODEL).network((8, 8, 1), layout)
    phase = kind(network, 3, 3)
    sgd = {"learning_rate": 0.01, "momentum": 0.0, "weight_decay": 0.0}
    state = phase.init(0, network.init(0), {**backbone.settings, **sgd}, None)

    def step(_, state, batch):
        after, loss = phase.step(jax.random.key(0), state, batch)
        return loss, after.stats, jax.tree.map(lambda a, b: a - b, after.params, state.params)

    return layout.fetch(layout.map(step)(*layout.stack([(state, BATCH)])), devices)


errors = {}
for name in sys.argv[2:]:
    backbone = INVDANN if name == "invdann" else BACKBONES[name]
    for kind in backbone.phases:
        (expected,) = one_step(backbone, kind, 1)
        for devices in (3, 4) if backbone.name == "coral" else (4,):
            errors[f"{backbone.name} {kind.__name__} on {devices}"] = largest(
                difference(part, truth)
                for seat in one_step(backbone, kind, devices)
                for part, truth in zip(seat, expected, strict=True)
                if jax.tree.leaves(truth)  # the MLP has no statistics
            )

if MODEL != "mlp":
    print(json.dumps(errors))
    sys.exit()

data = domi.DomainData(random.normal(size=(90, 4)), np.arange(90) % 3, np.arange(90) // 30)
data = with_spurious(data, np.where(random.random(90) < 0.8, data.class_ids, 0))
config = TrainConfig("mlp", epochs=2, average=True, spurious=data.spurious.names)
runs = [
    NetworkRun(data, select_all_domains(data, 7, s), config, s, data, backbone=BACKBONES["dann"])
    for s in range(6)
]
alone = [fit_one(run, Layout.one_run(jax.devices()[:1])) for run in runs]


def outcome(result):
    return result.model.params, [row["validation_accuracy"] for row in result.history]


errors["a whole run"] = difference(outcome(fit_one(runs[0], Layout.one_run())), outcome(alone[0]))
errors["spread runs"] = largest(
    difference(outcome(r), outcome(alone[i])) for i, r in fit_all(runs, 6)
)
with ThreadPoolExecutor(3) as threads:
    at_once = threads.map(lambda run: fit_one(run, Layout.one_run()), runs)
    errors["threads"] = largest(map(difference, map(outcome, at_once), map(outcome, alone)))
print(json.dumps(errors))
