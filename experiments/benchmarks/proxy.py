"""The time and the memory that the proxy takes, each size in a process of its own.

python experiments/benchmarks/proxy.py
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import domi_jax as domi

FEATURES, CLASSES = 64, 10
SIZES = [  # k, domains, rows of each
    (10, 300, 100),
    (10, 3_000, 100),
    (100, 1_000, 50),
    (100, 10_000, 50),
]


def measure(k: int, domains: int, rows: int) -> tuple[float, float, float]:
    """Seconds for the first call and for a second one, and the process's peak in GB."""
    rng, domain = np.random.default_rng(0), np.repeat(np.arange(domains), rows)
    y = rng.integers(CLASSES, size=len(domain))
    x = rng.standard_normal((len(domain), FEATURES), np.float32)
    x += 0.5 * rng.standard_normal((CLASSES, FEATURES), np.float32)[y]
    x += 0.5 * rng.standard_normal((domains, FEATURES), np.float32)[domain]
    data, seconds = domi.DomainData(x, y, domain), []
    for seed in range(2):
        start = time.perf_counter()
        domi.select(data, k, sampler="proxy", seed=seed)
        seconds.append(time.perf_counter() - start)
    return *seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    print(f"{FEATURES} features, {CLASSES} classes")
    for size in SIZES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            first, second, peak = pool.submit(measure, *size).result()
        print(
            "{} of {:,} domains × {} rows: ".format(*size)
            + f"{first:.1f} s, then {second:.1f} s once compiled; {peak:.1f} GB",
            flush=True,
        )
