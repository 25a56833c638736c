"""Sampling speed, beside DPPy in the same run.

    python experiments/benchmarks/sampling.py [draws] [scale] [million] [sizes] [schedule]

Needs the `benchmarks` extra. Contestants take turns, and the table shows their median times.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import jax
import numpy as np
from dppy.finite_dpps import FiniteDPP
from scipy.spatial.distance import cdist, pdist

from domi_jax.sampling import Chooser, choose, draw_schedule, sample_kdpp

DIMENSIONS = 64
TURNS = 9


def features(n: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((n, DIMENSIONS), np.float32)


def rbf(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.exp(-cdist(a, b, "sqeuclidean") / (2 * np.median(pdist(b)) ** 2))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(contestants: dict[str, tuple[Callable[[], object], int]]) -> None:
    """Print the time a draw for each `(work, draws that it makes)`. The first is the peer."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(TURNS):
        for name, (work, count) in contestants.items():
            time.sleep(0.15)  # lets the previous contestant's threads stop spinning
            times[name].append(seconds(work) / count)
    peer = np.median(next(iter(times.values())))
    for name, spent in times.items():
        print(f"  {name:34}{np.median(spent) * 1e6:14,.2f} µs{peer / np.median(spent):8.1f}×")


def compiled(L: np.ndarray, k: int, count: int) -> Callable[[], object]:
    arguments = jax.random.split(jax.random.key(0), count), jax.numpy.asarray(L)
    start = time.perf_counter()
    draw = jax.jit(jax.vmap(partial(sample_kdpp, k=k), (0, None))).lower(*arguments).compile()
    print(f"  (compiling sample_kdpp: {time.perf_counter() - start:.2f} s)")
    if draw(*arguments).min() < 0:
        raise RuntimeError("sample_kdpp found the kernel short of rank")
    return lambda: draw(*arguments).block_until_ready()


def repeated_draws(n: int, k: int, count: int) -> None:
    print(f"repeated draws of {k} from {n}, {count:,} a call")
    L, state = rbf(features(n), features(n)), np.random.RandomState(0)
    peer, chooser = FiniteDPP("likelihood", L=L), Chooser(L, k, kernel="precomputed")
    peer_draw = partial(peer.sample_exact_k_dpp, size=k, random_state=state)
    peer_draw()  # DPPy keeps its decomposition and polynomials too
    chooser.draw(0, count), chooser.draw(0)  # compiles
    race(
        {
            "DPPy": (lambda: [peer_draw() for _ in range(500)], 500),
            "Chooser.draw": (lambda: chooser.draw(0, count), count),
            "Chooser.draw, one a call": (lambda: [chooser.draw(s) for s in range(500)], 500),
            "vmap(sample_kdpp)": (compiled(L, k, count), count),
        }
    )


def one_draw(n: int, k: int) -> None:
    print(f"one draw of {k} from {n:,}, decomposition included")
    L = rbf(features(n), features(n))
    race(
        {
            "DPPy": (lambda: FiniteDPP("likelihood", L=L).sample_exact_k_dpp(k, random_state=0), 1),
            "choose, from the kernel": (lambda: choose(L, k, kernel="precomputed"), 1),
            "choose, from the features": (partial(choose, features(n), k), 1),
            "sample_kdpp": (compiled(L, k, 1), 1),
            "numpy.linalg.eigh alone": (lambda: np.linalg.eigh(L), 1),
        }
    )


def draws() -> None:
    repeated_draws(61, 5, 20_000)
    repeated_draws(323, 10, 5_000)
    one_draw(1000, 300)


def dppy_on_nystrom(rows: np.ndarray, k: int) -> None:
    """DPPy has no kernel approximation to hand a rank to, so it gets a plain one of rank 512."""
    landmarks = rows[:512].astype(np.float64)
    width = 2 * np.median(pdist(landmarks)) ** 2
    squared = (landmarks**2).sum(1)[:, None] + (rows**2).sum(1) - 2 * landmarks @ rows.T
    root = np.linalg.cholesky(rbf(landmarks, landmarks))
    factor = np.linalg.inv(root) @ np.exp(-squared / width)
    FiniteDPP("likelihood", L_gram_factor=factor).sample_exact_k_dpp(k, random_state=0)


def time_and_memory(n: int, sampler: str) -> tuple[float, float]:
    work = dppy_on_nystrom if sampler == "DPPy" else partial(choose, sampler=sampler)
    spent = seconds(partial(work, features(n), 100))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return spent, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def in_fresh_processes(n: int, names: list[str]) -> None:
    print(f"choose, 100 of {n:,} × {DIMENSIONS}: a fresh process's first call, and its peak memory")
    for name in names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            spent, peak = pool.submit(time_and_memory, n, name).result()
        print(f"  {name:10}{spent:7.2f} s{peak:6.2f} GB", flush=True)


def scale() -> None:
    in_fresh_processes(100_000, ["dpp", "greedy", "kcenter", "coverage", "DPPy"])


def million() -> None:
    in_fresh_processes(1_000_000, ["dpp", "greedy", "kcenter", "coverage"])


def thirty_sizes() -> float:
    ns = np.linspace(8, 255, 30).astype(int)
    return seconds(lambda: [choose(features(n), n // (2 + n % 7) + 1) for n in ns])


def sizes() -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        spent = pool.submit(thirty_sizes).result()
    print(f"choose on 30 sizes from 8 to 255 rows, in a fresh process: {spent:.1f} s")


def schedule() -> None:
    print("a schedule of 10 from 323 for 3,000 steps, kernel and decompositions included")
    unequal = np.clip(np.random.default_rng(0).lognormal(3, 1.1, 323), 1, 130).astype(int)
    for batches in unequal, np.full(323, 3):
        for sampler in "dpp", "random", "greedy":
            draw_schedule(features(323), 10, batches, 100, sampler=sampler)  # compiles
            spent = seconds(
                partial(draw_schedule, features(323), 10, batches, 3000, sampler=sampler)
            )
            span = f"{batches.min()} to {batches.max()} batches a domain"
            print(f"  {span:28}{sampler:8}{spent / 3000 * 1e3:7.3f} ms a step")
    rows = features(125)
    choose(rows, 62)
    spent = seconds(lambda: [choose(rows, 62, seed=seed) for seed in range(61)])
    print(f"choose, 62 of 125: {spent / 61 * 1e3:.1f} ms a call")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (draws, scale, million, sizes, schedule)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
