"""Images per second of ResNet-18 at 28×28, 5 domains × 16: ours, PyTorch's and plain Flax's.

    python experiments/benchmarks/training.py [erm dann matchdg fish mmd coral evaluation]

Ours is one call of `domi.train`. After each of its epochs every peer takes a turn, so that all
meet the same load. A figure is the median over turns; the first turn compiles and is apart.
"""

import argparse
import time
from collections import defaultdict
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytorch_peer
import torch
from plain_flax import PlainResNet18

import domi_jax as domi
from domi_jax.backbones import BACKBONES, Batch, Phase
from domi_jax.models.network import Network
from domi_jax.training.records import environment

DOMAINS, EXAMPLES, SHAPE = 5, 16, (28, 28, 1)
STEP = DOMAINS * EXAMPLES
EVALUATION_BATCH = 256


class PlainNetwork(Network):
    """Stock Flax layers on standard weights, under the same backbones."""

    def pack(self, params):
        return params

    def features(self, params, stats, x, mask):
        variables = {"params": params, "batch_stats": stats}
        flat, new = PlainResNet18().apply(
            variables, x.reshape(-1, *SHAPE), True, mutable="batch_stats"
        )
        return flat.reshape(*mask.shape, -1), new["batch_stats"]


def plain_turn(name, x, y):
    """One jitted step a call: on a CPU, XLA's own convolution is far slower inside a loop."""
    network, backbone = PlainNetwork("resnet18", SHAPE), BACKBONES[name]
    phases = [kind(network, 10, DOMAINS) for kind in backbone.phases]
    states = [jax.device_put(p.init(0, network.init(0), backbone.settings, None)) for p in phases]
    steps = [jax.jit(partial(Phase.step, p, None), donate_argnums=0) for p in phases]
    parts = (x / np.float32(255), y, np.ones(y.shape, bool), np.arange(DOMAINS))
    blend = jax.jit(optax.incremental_update)

    def turn(phase):
        for _ in range(2):
            state = states[phase]
            if name == "fish":
                before = jax.tree.map(jnp.copy, (state.params, state.stats))
                for i in range(DOMAINS):
                    state, _ = steps[phase](state, Batch(*(a[i : i + 1] for a in parts), 0.5))
                params, stats = blend((state.params, state.stats), before, 0.5)
                state = state._replace(params=params, stats=stats)
            else:
                state, _ = steps[phase](state, Batch(*parts, 0.5))
            states[phase] = jax.block_until_ready(state)
        return 2 * STEP

    return turn


def pytorch_turn(name, x, y, compiled):
    trainers = [pytorch_peer.Trainer(name, DOMAINS, compiled) for _ in BACKBONES[name].phases]
    x, y, steps = torch.tensor(x), torch.tensor(y).long(), 3 if name == "fish" else 8

    def turn(phase):
        for _ in range(steps):
            trainers[phase].step(x, y, phase)
        return steps * STEP

    return turn


class Race:
    def __init__(self):
        self.turns = defaultdict(list)  # name -> (phase, images, seconds)

    def take(self, name, turn, phase=0):
        start = time.perf_counter()
        images = turn(phase)
        self.turns[name].append((phase, images, time.perf_counter() - start))

    def outcome(self, name):
        """Images a second, and the seconds by which the first turns were longer."""
        per_image, compiling = [], 0.0
        for phase in {phase for phase, _, _ in self.turns[name]}:
            first, *rest = [turn[1:] for turn in self.turns[name] if turn[0] == phase]
            per_image += [seconds / images for images, seconds in rest]
            compiling += first[1] - np.median([seconds for _, seconds in rest])
        return 1 / np.median(per_image), max(compiling, 0)

    def row(self, work, operations, peak):
        found = {name: self.outcome(name) for name in self.turns}
        ours, best = found["ours"][0], max(found["eager"][0], found["compiled"][0])
        cells = [f"{found[name][0]:,.0f} ({found[name][1]:.0f} s)" for name in COLUMNS]
        ratios = [f"{ours / best:.1f}×", f"{ours / found['plain'][0]:.1f}×"]
        return f"| {' | '.join([work, *cells, *ratios, f'{ours * operations / peak:.0%}'])} |"


COLUMNS = ("ours", "eager", "compiled", "plain")


def race_training(name, data, turns):
    rows = np.arange(len(data)).reshape(DOMAINS, -1)[:, :EXAMPLES]
    x, y = data.x[rows], data.y[rows]
    peers = {
        "eager": pytorch_turn(name, x, y, compiled=False),
        "compiled": pytorch_turn(name, x, y, compiled=True),
        "plain": plain_turn(name, x, y),
    }
    backbone, race = BACKBONES[name], Race()
    epochs = 1 + -(-turns // len(backbone.phases))
    steps = backbone.steps_per_epoch or 60
    ends = np.cumsum(backbone.schedule(epochs)) * steps
    started = time.perf_counter()

    def after_epoch(task, done, total):
        nonlocal started
        phase = int(np.searchsorted(ends, done))
        race.turns["ours"].append((phase, steps * STEP, time.perf_counter() - started))
        for peer, turn in peers.items():
            race.take(peer, turn, phase)
        started = time.perf_counter()

    domi.train(
        data,
        None,
        name,
        epochs=epochs,
        steps_per_epoch=steps,
        validation="none",
        progress=after_epoch,
    )
    return race


def race_evaluation(data, turns):
    result = domi.train(data, epochs=1, steps_per_epoch=1, validation="none")
    images = torch.tensor(data.x[: 16 * EVALUATION_BATCH]).split(EVALUATION_BATCH)
    encoder = pytorch_peer.folded(pytorch_peer.resnet())
    variables = jax.device_put({"params": result.params["encoder"], "batch_stats": result.stats})
    plain = jax.jit(lambda variables, x: PlainResNet18().apply(variables, x / 255, False))

    @torch.inference_mode()
    def in_pytorch(model, phase):
        return sum(len(model(pytorch_peer.as_input(batch))) for batch in images)

    contenders = {
        "ours": lambda _: len(result.features(data.x)),
        "eager": partial(in_pytorch, encoder),
        "compiled": partial(in_pytorch, torch.compile(encoder, options={"freezing": True})),
        "plain": lambda _: sum(len(np.asarray(plain(variables, b.numpy()))) for b in images[:4]),
    }
    race = Race()
    for _ in range(turns + 1):
        for name, turn in contenders.items():
            race.take(name, turn)
    return race


def matmul_peak():
    """Operations a second of the best large float32 product in XLA, PyTorch or NumPy."""
    square, best = np.ones((2048, 2048), np.float32), np.inf
    for matrix in (jnp.asarray(square), torch.tensor(square), square):
        for _ in range(8):
            start = time.perf_counter()
            np.asarray(matrix @ matrix)
            best = min(best, time.perf_counter() - start)
    return 2 * 2048**3 / best


def forward_operations():
    """Per image, as our encoder computes it. Training takes three times as many."""
    network = Network("resnet18", SHAPE)
    variables, x = network.shapes(), jax.ShapeDtypeStruct((STEP, *SHAPE), jnp.float32)
    lowered = jax.jit(network.embed).lower(variables["params"], variables["stats"], x)
    return lowered.cost_analysis()["flops"] / STEP


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "work", nargs="*", default=["erm", "dann", "matchdg", "fish", "mmd", "coral", "evaluation"]
    )
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    lazy = domi.rotated("mnist", "sample", angles=range(15, 76, 15)).train
    data = domi.DomainData(lazy.x[:], lazy.y, lazy.domain)
    peak, operations = matmul_peak(), forward_operations()
    print(environment(), f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    print(f"Matmul peak: {peak / 1e9:.0f} GFLOP/s. Forward pass: {operations / 1e6:.0f} MFLOP.")
    print("| work | ours | PyTorch | torch.compile | plain Flax | / PyTorch | / Flax | of peak |")
    for work in options.work:
        if work == "evaluation":
            print(race_evaluation(data, options.turns).row(work, operations, peak), flush=True)
        else:
            race = race_training(work, data, options.turns)
            print(race.row(work, 3 * operations, peak), flush=True)


if __name__ == "__main__":
    main()
