"""The time and the memory that the proxy takes, each size in a process of its own.

    python experiments/benchmarks/proxy.py [SAMPLER] [sizes] [busy]

`busy` repeats the smallest size while other processes keep every core busy. To time another
checkout, put it on PYTHONPATH.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import domi_jax as domi

FEATURES, CLASSES = 64, 10
CALLS, LONG = 4, 10  # calls longer than so many seconds are made only twice
SIZES = [  # k, domains, rows of each
    (10, 300, 100),
    (10, 3_000, 100),
    (100, 1_000, 50),
    (100, 10_000, 50),
]


def measure(sampler: str, k: int, domains: int, rows: int) -> str:
    rng, domain = np.random.default_rng(0), np.repeat(np.arange(domains), rows)
    y = rng.integers(CLASSES, size=len(domain))
    x = rng.standard_normal((len(domain), FEATURES), np.float32)
    x += 0.5 * rng.standard_normal((CLASSES, FEATURES), np.float32)[y]
    x += 0.5 * rng.standard_normal((domains, FEATURES), np.float32)[domain]
    data, seconds = domi.DomainData(x, y, domain), []
    select, used = domi.select, []
    for seed in range(CALLS):
        start, before = time.perf_counter(), time.process_time()
        select(data, k, sampler=sampler, seed=seed)
        seconds.append(time.perf_counter() - start)
        used.append(time.process_time() - before)
        if seconds[0] > LONG and seed:
            break
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (
        f"{k} of {domains:,} domains × {rows} rows: {seconds[0]:.2f} s at first, then "
        f"{np.median(seconds[1:]):.2f} s and {np.median(used[1:]):.2f} s of CPU; {peak:.1f} GB"
    )


def in_a_fresh_process(sampler: str, size: tuple[int, int, int]) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(pool.submit(measure, sampler, *size).result(), flush=True)


def spin() -> None:
    while True:
        pass


if __name__ == "__main__":
    sampler = next((word for word in sys.argv[1:] if word not in ("sizes", "busy")), "proxy")
    print(f"{sampler}: {FEATURES} features, {CLASSES} classes")
    for size in SIZES if "sizes" in sys.argv else SIZES[:1]:
        in_a_fresh_process(sampler, size)
    if "busy" in sys.argv:
        for _ in range(multiprocessing.cpu_count()):
            multiprocessing.Process(target=spin, daemon=True).start()
        print("with every core busy")
        in_a_fresh_process(sampler, SIZES[0])
