"""Everyday calls with the libraries' default threads, against the same with one thread.

    python experiments/benchmarks/threads.py [CALL ...]      by default all

The data has 600 labelled rows of 256 features in 26 classes, and 5,400 rows without a label. Each
form has a process of its own, and the two take turns. A time is the median of three calls after a
first one. The busy program is an endless loop.
"""

import csv
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

TURNS = 3
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def calls_in(folder):
    import domi_jax as domi
    from domi_jax.labelling.app.session import Session

    logging.disable(logging.WARNING)
    random = np.random.default_rng(0)
    y, domain = random.integers(26, size=6000), np.arange(6000) // 50
    x = random.normal(size=(6000, 256)) + 0.3 * random.normal(size=(26, 256))[y]
    x += 0.3 * random.normal(size=(120, 256))[domain]
    pool = domi.DomainData(x, np.where(domain < 12, y, np.nan), domain)
    known, new = pool.subset(domain < 12), domi.DomainData(x, y, domain).subset(domain >= 12)
    narrow = domi.DomainData(x[:600, :16], y[:600] % 3, domain[:600])
    model = domi.train(known, None, "linear")

    np.savez(folder / "pool.npz", x=x, domain=domain)
    campaign = folder / "campaign"
    first = domi.suggest(folder / "pool.npz", rows=600, out=campaign)
    lines = list(csv.DictReader(Path(first.sheet).read_text("utf-8-sig").splitlines()))
    with Path(first.sheet).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(lines[0]))
        writer.writeheader()
        writer.writerows(
            line | {"label": f"c{y[row]}"} for line, row in zip(lines, first.indices, strict=True)
        )
    domi.suggest(campaign, rows=50, score=False)

    def page():
        session = Session(campaign)
        while session.state({}) and session.jobs.status()["jobs"]:
            time.sleep(0.02)

    return {
        "train linear": lambda: domi.train(known, None, "linear"),
        "train linear, adapting": lambda: domi.train(known, None, "linear", adapt=True),
        "train trees": lambda: domi.train(narrow, None, "trees"),
        "train auto": lambda: domi.train(narrow),
        "predict": lambda: model.predictions(new, coverage=0.9, error=0.2),
        "evaluate": lambda: domi.evaluate(model, new),
        "estimate": lambda: domi.estimate(campaign),
        "select dpp": lambda: domi.select(new, 10, features="raw"),
        "select auto": lambda: domi.select(new, 10, sampler="auto"),
        "choose": lambda: domi.choose(x[:1000], 100),
        "suggest": lambda: domi.suggest(pool, rows=100).score,
        "the page's suggestions": page,
    }


def serve():
    """Names its calls, and then times each one that is asked for."""
    with tempfile.TemporaryDirectory() as folder:
        calls = calls_in(Path(folder))
        print(*calls, sep="\t", flush=True)
        for name in sys.stdin:
            start = time.perf_counter()
            calls[name.strip()]()
            print(time.perf_counter() - start, flush=True)


def seconds(worker, name):
    print(name, file=worker.stdin, flush=True)
    taken = float(worker.stdout.readline())
    time.sleep(0.2)  # idle threads go on spinning for a moment
    return taken


@contextmanager
def busy_program():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as program:
        try:
            yield
        finally:
            program.kill()


def cell(workers, name):
    turns = [[seconds(worker, name) for worker in workers] for _ in range(TURNS)]
    usual, single = map(statistics.median, zip(*turns, strict=True))
    return f"{usual:.2f} s | {usual / single:.2f}"


def main(asked):
    usual = {name: value for name, value in os.environ.items() if name not in THREAD_VARIABLES}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        workers = [
            stack.enter_context(
                subprocess.Popen([sys.executable, __file__, "--serve"], env=variables, **pipes)
            )
            for variables in (usual, usual | dict.fromkeys(THREAD_VARIABLES, "1"))
        ]
        names, _ = (worker.stdout.readline().strip().split("\t") for worker in workers)
        print("| call | idle | over one thread's | beside a busy program | over one thread's |")
        for name in asked or names:
            for worker in workers:
                seconds(worker, name)
            idle = cell(workers, name)
            with busy_program():
                print(f"| {name} | {idle} | {cell(workers, name)} |", flush=True)


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main(sys.argv[1:])
