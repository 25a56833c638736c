"""`select` at scale.

python experiments/benchmarks/selection.py domains|fish|files
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import domi_jax as domi
from domi_jax.sampling import draw_schedule


def many_domains():
    """100 of 50,000 domains of 10 vectors each, with invDANN; compilation included."""
    random = np.random.default_rng(0)
    domain, y = np.repeat(np.arange(50_000), 10), random.integers(10, size=500_000)
    x = random.standard_normal((500_000, 64), np.float32)
    x += random.normal(size=(50_000, 64))[domain] + random.normal(size=(10, 64))[y]
    start = time.perf_counter()
    selection = domi.select(domi.DomainData(x, y, domain), 100)
    print(f"{time.perf_counter() - start:.1f} s; {selection.details}")


def fish_draws():
    """A new draw of 10 from 323 domains, against the ResNet-18 iteration that it feeds."""
    random, stamps, steps = np.random.default_rng(0), [], 3000
    features, batches = random.normal(size=(323, 64)), random.integers(1, 131, 323)
    start = time.perf_counter()
    draw_schedule(features, 10, batches, steps)
    draw = (time.perf_counter() - start) / steps
    data = domi.rotated("mnist", "sample", angles=range(10), train_per_domain=160).train

    def stamp(*_):
        stamps.append(time.perf_counter())

    domi.train(data, None, "fish", epochs=4, steps_per_epoch=10, validation="none", progress=stamp)
    iteration = np.median(np.diff(stamps)) / 10
    print(f"draw {draw * 1e3:.2f} ms, iteration {iteration * 1e3:.0f} ms: {draw / iteration:.2%}")


def image_files():
    """The whole `domi select` command on 32×32 PNG files in 1,000 domains, compilation cached."""
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        for count in (10_000, 100_000):
            for number in range(count):
                path = Path(scratch, f"{count}/{number % 1000}/{number // 1000 % 2}/{number}.png")
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(path)
        for count, note in ((10_000, ", warming up"), (10_000, ""), (100_000, "")):
            command = f"-m domi_jax select {count} --domains 20 --out out --overwrite".split()
            start = time.perf_counter()
            job = subprocess.Popen(
                [sys.executable, *command], cwd=scratch, stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(job.pid, 0)
            if status:
                sys.exit("domi select failed")
            seconds = time.perf_counter() - start
            print(f"{count:,} files{note}: {seconds:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    measurements = {"domains": many_domains, "fish": fish_draws, "files": image_files}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=measurements)
    measurements[parser.parse_args().what]()
