"""Runs a second of a search with the MLP on 384 features, against PyTorch.

    python experiments/benchmarks/small_runs.py [ROUNDS]

Six domains of 500 rows are each the test in turn, with 20 settings. A run takes 400 steps of 80
rows, is scored 20 times on its validation rows, tests its best and its last weights, and writes a
record. Ours is one call of `compare_learners`, with its report. PyTorch has fused Adam, and either
one process on all cores or a process of one thread for each. The sides take turns, each in new
processes and after a warm-up. `torch.compile` is tried too, if there is a C++ compiler.
"""

import json
import multiprocessing
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

from domi_jax.core.threads import cores

DOMAINS, ROWS, WIDTH, CLASSES = 6, 500, 384, 10
SETTINGS, EPOCHS, STEPS, BATCH = 20, 20, 20, 16
RUNS = DOMAINS * SETTINGS


@cache
def arrays():
    random = np.random.default_rng(0)
    domain, y = np.repeat(range(DOMAINS), ROWS), random.integers(CLASSES, size=DOMAINS * ROWS)
    x = random.normal(size=(len(y), WIDTH)) + 0.15 * random.normal(size=(CLASSES, WIDTH))[y]
    return (x + 0.3 * random.normal(size=(DOMAINS, WIDTH))[domain]).astype("f"), y, domain


def ours():
    import domi_jax as domi

    def search(tries):
        with tempfile.TemporaryDirectory() as out:
            options = {"search": tries, "seeds": 1, "epochs": EPOCHS, "steps_per_epoch": STEPS}
            return domi.compare_learners(domi.DomainData(*arrays()), ["erm"], out=out, **options)

    search(2)
    start = time.perf_counter()
    found = search(SETTINGS)
    assert len(found.records) == RUNS
    return time.perf_counter() - start, found.scores["erm"].mean


@cache
def torch_fold(fold):
    import torch

    x, y, domain = arrays()
    trained = (domain != fold) & (np.arange(len(y)) % 5 > 0)
    x = (x - x[trained].mean(0)) / x[trained].std(0)
    parts = trained, (domain != fold) & ~trained, domain == fold
    return [(torch.from_numpy(x[rows]), torch.from_numpy(y[rows])) for rows in parts]


@cache
def torch_loss(compiled):
    import torch

    def loss(model, x, y):
        return torch.nn.functional.cross_entropy(model(x), y)

    return torch.compile(loss) if compiled else loss


def torch_run(threads, compiled, out, number):
    import torch
    from torch import nn

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(number)
    (x, y), validation, test = torch_fold(number % DOMAINS)
    rate, decay = 10 ** np.random.default_rng(number // DOMAINS).uniform([-3.7, -6], [-2.3, -2])
    layers = nn.Linear(WIDTH, 256), nn.ReLU(True), nn.Linear(256, 128), nn.ReLU(True)
    model = nn.Sequential(*layers, nn.Linear(128, CLASSES))
    adam = torch.optim.Adam(model.parameters(), rate, weight_decay=decay, fused=True)

    @torch.inference_mode()
    def accuracy(x, y):
        return (model(x).argmax(1) == y).float().mean().item()

    size, history = len(x) // (DOMAINS - 1), []
    starts = size * torch.arange(DOMAINS - 1)[:, None]
    for _ in range(EPOCHS):
        for rows in (torch.randint(size, (STEPS, DOMAINS - 1, BATCH)) + starts).flatten(1):
            adam.zero_grad()
            torch_loss(compiled)(model, x.index_select(0, rows), y[rows]).backward()
            adam.step()
        history.append(accuracy(*validation))
        if history[-1] > max(history[:-1], default=-1):
            best = {name: value.clone() for name, value in model.state_dict().items()}
    last = accuracy(*test)
    model.load_state_dict(best)
    record = {"history": history, "last": last, "test": accuracy(*test)}
    Path(out, f"{number}.json").write_text(json.dumps(record))
    return max(history), record["test"]


def processes(count):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def pytorch(count, compiled=False):
    with tempfile.TemporaryDirectory() as out, processes(count) as pool:
        run = partial(torch_run, cores() // count, compiled, out)
        list(pool.map(run, range(2 * DOMAINS)))
        start = time.perf_counter()
        scores = list(pool.map(run, range(RUNS)))
        seconds = time.perf_counter() - start
    return seconds, statistics.fmean(max(scores[fold::DOMAINS])[1] for fold in range(DOMAINS))


def in_a_process():
    with processes(1) as pool:
        return pool.submit(ours).result()


def main(rounds):
    sides = {
        "compare_learners": in_a_process,
        "PyTorch, a process a core": partial(pytorch, cores()),
        "PyTorch, one process": partial(pytorch, 1),
    }
    if shutil.which("c++"):
        sides["PyTorch, a process a core, compiled"] = partial(pytorch, cores(), True)
    rates = {name: [] for name in sides}
    for number in range(rounds):
        # After the first round, only PyTorch's quickest form goes on.
        peers = list(sides)[1:]
        quickest = [max(peers, key=lambda name: rates[name][0])] if number else peers
        for name in ["compare_learners", *quickest]:
            seconds, accuracy = sides[name]()
            rates[name].append(RUNS / seconds)
            print(
                f"{name}: {RUNS / seconds:.2f} runs a second, accuracy {accuracy:.3f}", flush=True
            )
    own, *theirs = map(statistics.median, rates.values())
    print(f"In the median: {own:.2f} against {max(theirs):.2f}, or {own / max(theirs):.2f} times")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
