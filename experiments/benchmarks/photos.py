"""Images per second at the sizes of photos: ours, and PyTorch's, eager and compiled.

    python experiments/benchmarks/photos.py [features] [training] [two_domains] [select]

Contenders take turns. A figure is the median over the turns after the first, which compiles.
`select` downloads the weights of timm/resnet18.a1_in1k.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytorch_peer
import torch
from PIL import Image
from training import DOMAINS, EXAMPLES, Race

import domi_jax as domi

TURNS = 3
BATCHES = (2, 4, 8, 16, 32, 64)
WEIGHTS = "timm/resnet18.a1_in1k"
FILES, CAMERAS, PHOTO = 2000, 40, (2000, 1500)


def images(rows, side, domains=DOMAINS):
    random = np.random.default_rng(0)
    x = random.integers(256, size=(rows, side, side, 3), dtype=np.uint8)
    return domi.DomainData(x, random.integers(10, size=rows), np.arange(rows) % domains)


def show(work, race):
    ours, eager, compiled = (race.outcome(name)[0] for name in ("ours", "eager", "compiled"))
    ratio = ours / max(eager, compiled)
    print(f"| {work} | {ours:.1f} | {eager:.1f} | {compiled:.1f} | {ratio:.2f}× |", flush=True)


@torch.inference_mode()
def embed(model, batches, phase=0):
    return sum(len(model(pytorch_peer.as_input(batch))) for batch in batches)


def best_batch(encoder, x):
    race = Race()
    for batch in BATCHES * 3:
        race.take(batch, partial(embed, encoder, x[: BATCHES[-1]].split(batch)))
    return max(BATCHES, key=lambda batch: race.outcome(batch)[0])


def race_features(model, side, rows):
    data, race = images(rows, side), Race()
    result = domi.train(images(DOMAINS, 8), model=model, epochs=1, batch_size=1)  # any size will do
    encoder = pytorch_peer.folded(pytorch_peer.resnet(model, 3))
    compiled = torch.compile(encoder, dynamic=False, options={"freezing": True})
    x = torch.tensor(data.x[: rows // 4])
    batches = x.split(batch := best_batch(encoder, x))
    for _ in range(TURNS + 1):
        race.take("ours", lambda _: len(result.features(data.x)))
        race.take("eager", partial(embed, encoder, batches))
        race.take("compiled", partial(embed, compiled, batches))
    show(f"{model} features, {side} pixels; PyTorch in batches of {batch}", race)


def features():
    for model in ("resnet18", "resnet50"):
        race_features(model, 224, 512)
        race_features(model, 96, 1024)


def race_training(side, steps, domains=DOMAINS):
    step = domains * EXAMPLES
    data, race = images(steps * step, side, domains), Race()
    x, y = (
        torch.tensor(a[:step].reshape(domains, EXAMPLES, *a.shape[1:])) for a in (data.x, data.y)
    )
    peers = {
        name: pytorch_peer.Trainer("erm", domains, name == "compiled", channels=3)
        for name in ("eager", "compiled")
    }

    def turn(trainer, phase):
        return step * len([trainer.step(x, y) for _ in range(steps // 4)])

    def after_epoch(task, done, total):
        nonlocal started
        if done % steps == 0:
            race.turns["ours"].append((0, steps * step, time.perf_counter() - started))
            for name, trainer in peers.items():
                race.take(name, partial(turn, trainer))
            started = time.perf_counter()

    started = time.perf_counter()
    domi.train(data, epochs=TURNS + 1, validation="none", progress=after_epoch)
    show(f"resnet18 training, {side} pixels, {domains} domains a step", race)


def training():
    race_training(224, 5)
    race_training(96, 16)


def two_domains():
    """A small step, in which the work on the weights counts for most."""
    race_training(224, 8, domains=2)
    race_features("resnet18", 224, 256)


def write_photos(folder):
    """Shapes and grain, which compress as a photo does. Each camera repeats one file."""
    random = np.random.default_rng(0)
    for camera in range(CAMERAS):
        shapes = Image.fromarray(random.integers(256, size=(30, 40, 3), dtype=np.uint8))
        grain = random.integers(-8, 9, size=(*PHOTO[::-1], 1))
        pixels = np.clip(np.asarray(shapes.resize(PHOTO)) + grain, 0, 255).astype(np.uint8)
        paths = [folder / f"{camera}/{n % 2}/{n}.jpg" for n in range(FILES // CAMERAS)]
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(paths[0], quality=90)
        for path in paths[1:]:
            os.link(paths[0], path)


class Photos(torch.utils.data.Dataset):
    def __init__(self, folder):
        self.paths = sorted(folder.glob("*/*/*.jpg"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        with Image.open(self.paths[row]) as image:
            return np.array(image.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))


def select():
    """The whole command, with its curve and its page, against the loop alone."""
    with tempfile.TemporaryDirectory() as scratch:
        write_photos(folder := Path(scratch, "photos"))
        command = (
            f"-m domi_jax select {folder} --domains 5 --features {WEIGHTS} --out {scratch}/out"
        )
        start = time.perf_counter()
        subprocess.run([sys.executable, *command.split()], check=True, stdout=subprocess.DEVNULL)
        ours = time.perf_counter() - start
        encoder = pytorch_peer.folded(pytorch_peer.resnet("resnet18", 3))
        start = time.perf_counter()
        embed(encoder, torch.utils.data.DataLoader(Photos(folder), 8, num_workers=os.cpu_count()))
        theirs, size = time.perf_counter() - start, Photos(folder).paths[0].stat().st_size
    print(f"{FILES:,} JPEGs of {size / 1e6:.1f} MB: domi select {ours:.0f} s, ", end="")
    print(f"PyTorch {theirs:.0f} s, {theirs / ours:.2f}×")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (features, training, two_domains, select)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    print("| work | ours | PyTorch | torch.compile | / PyTorch |")
    for name in sys.argv[1:] or parts:
        parts[name]()
