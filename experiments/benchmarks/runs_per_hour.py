"""Runs per hour at the `paper` settings: our sweep, against PyTorch doing one run at a time.

    python experiments/benchmarks/runs_per_hour.py [--data-dir DIR]

Both train CORAL on five random domains, and score validation and test after every epoch. It is
meant for a GPU, where both use TensorFloat-32; --small shows on a CPU that it works.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace

import jax
import numpy as np
import pytorch_peer
import torch

from domi_jax.devices.hardware import describe_devices
from domi_jax.study.paper.benchmarks import benchmarks_of
from domi_jax.study.paper.presets import PRESETS
from domi_jax.study.sweep.runner import Sweep


def pytorch_run(splits, epochs, device, compiled):
    data = splits.train
    angles = np.random.default_rng(0).choice(data.domain_names, 5, replace=False)
    rows = np.stack([np.flatnonzero(data.domain == angle) for angle in angles])
    x, y = (
        torch.tensor(data.x[rows], device=device),
        torch.tensor(data.y[rows], device=device).long(),
    )
    held_out = [torch.tensor(part.x[:], device=device) for part in (splits.validation, splits.test)]
    trainer = pytorch_peer.Trainer("coral", 5, compiled, device)
    for _ in range(epochs):
        for batch in torch.randperm(rows.shape[1], device=device).split(16):
            trainer.step(x[:, batch], y[:, batch])
        encoder = pytorch_peer.folded(trainer.encoder)
        with torch.inference_mode():
            for images in held_out:
                parts = [encoder(pytorch_peer.as_input(part)) for part in images.split(2048)]
                trainer.head(torch.cat(parts)).argmax(1).cpu()


def sweep_seconds(study):
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        Sweep(study, benchmarks_of(study), out).run()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--data-dir", default="sample", help="the default has smaller held-out sets"
    )
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--convolutions", default="auto", choices=("auto", "matmul", "native"))
    parser.add_argument("--small", action="store_true", help="one epoch of a few images, 2 runs")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.7")  # leaves room for PyTorch
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if (device == "cuda") != (jax.default_backend() == "gpu"):
        parser.error("only one of JAX and PyTorch sees the GPU")
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")

    paper, epochs, runs = PRESETS["paper"], *((1, 2) if options.small else (30, options.runs))
    protocol = replace(
        paper.protocol,
        sizes=(160, 4, 100) if options.small else (None, None, None),
        train=replace(
            paper.protocol.train,
            epochs=epochs,
            precision="tensorfloat32",
            convolutions=options.convolutions,
        ),
    )
    scope = {"datasets": ("mnist",), "backbones": ("coral",), "arms": ("level0",), "seeds": runs}
    study = replace(paper, protocol=protocol, source=options.data_dir, **scope)
    splits = benchmarks_of(study)("mnist", 0)
    print(f"{describe_devices()}; {splits.source}; {epochs} epochs")

    brief = replace(study, protocol=replace(protocol, train=replace(protocol.train, epochs=1)))
    print(f"ours, compiling and one epoch: {sweep_seconds(brief):.0f} s")
    ours, best = 3600 * runs / sweep_seconds(study), 0.0
    print(f"ours: {ours:.0f} runs an hour")
    for compiled in (False, True):
        pytorch_run(splits, 1, device, compiled)
        start = time.perf_counter()
        pytorch_run(splits, epochs, device, compiled)
        rate = 3600 / (time.perf_counter() - start)
        print(f"PyTorch{', compiled' if compiled else ''}: {rate:.0f} runs an hour")
        best = max(best, rate)
    print(f"ratio: {ours / best:.1f}×")


if __name__ == "__main__":
    main()
