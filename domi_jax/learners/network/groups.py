"""Trains many runs at once: those that share a program are vmapped and spread over the devices.

On a lone CPU, small runs take a core each instead.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import islice

import jax

from domi_jax.core.errors import DivergedError, DomiError, keyword
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.threads import cores
from domi_jax.devices.hardware import memory_per_device
from domi_jax.devices.layout import Layout
from domi_jax.learners.base import Outcome
from domi_jax.learners.network.feed import BLOCK_BYTES, row_bytes
from domi_jax.learners.network.loop import TrainingLoop
from domi_jax.learners.network.run import NetworkRun

# Generous guesses at a step's scratch bytes per input pixel.
_BYTES_PER_PIXEL = {"resnet18": 2000, "resnet50": 6000, "convnet": 150, "mlp": 16}
_SMALL_MODELS = ("mlp", "convnet")
_WEIGHT_COPIES = 6  # weights, gradient, two moments, FISH's copy, and room for an update


def capacity(run: NetworkRun) -> int:
    """How many runs like this one to train at once on the local devices."""
    devices = jax.local_device_count()
    if jax.default_backend() == "cpu":
        return devices  # one run fills a CPU; more only spill its caches
    if jax.default_backend() == "tpu" and run.config.model != "mlp":
        return devices  # stacked convolutions become grouped ones, which gain nothing there
    shapes = run.network(Layout.many_runs(1)).shapes()
    weight_bytes = 4 * sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(shapes))
    rows_per_step = max(run.step_order.slots * run.batch_size, 256)
    per_pixel = _BYTES_PER_PIXEL.get(run.config.model_name, max(_BYTES_PER_PIXEL.values()))
    step_bytes = rows_per_step * math.prod(run.input_shape[:2]) * per_pixel
    rows = len(run.selection.indices) + sum(map(len, run.held_out.values()))
    data_bytes = min(2 * rows * row_bytes(run.data.x), memory_per_device() // 2) + BLOCK_BYTES
    run_bytes = _WEIGHT_COPIES * weight_bytes + step_bytes + data_bytes
    return devices * max(1, int(0.7 * memory_per_device() // run_bytes))


def fit_all(
    runs: Sequence[NetworkRun], at_once: int | None = None, progress: Progress = silent
) -> Iterator[tuple[int, Outcome | DivergedError]]:
    """Yields each run's position and outcome, as its group finishes."""
    threads = min(small_runs_at_once(), len(runs))
    if at_once is None and threads > 1 and all(run.config.model in _SMALL_MODELS for run in runs):
        yield from _fit_in_threads(runs, threads)
        return
    by_program = defaultdict(list)
    for position, run in enumerate(runs):
        by_program[run.program_key].append(position)
    for positions in by_program.values():
        groups = -(-len(positions) // (at_once or capacity(runs[positions[0]])))
        size = -(-len(positions) // groups)  # groups of equal size share one program
        for start in range(0, len(positions), size):
            yield from _fit_group(runs, positions[start : start + size], size, progress)


def small_runs_at_once() -> int:
    """One for each core of a lone CPU, since their steps are too short to share between cores."""
    return cores() if jax.default_backend() == "cpu" and jax.local_device_count() == 1 else 1


def _fit_in_threads(
    runs: Sequence[NetworkRun], threads: int
) -> Iterator[tuple[int, Outcome | DivergedError]]:
    stopped = threading.Event()

    def cancel_if_stopped(task: str, done: int, total: int) -> None:
        """It stands in for `progress`, which the loop calls after every block of steps."""
        if stopped.is_set():
            raise CancelledError

    def fit_at(position: int) -> tuple[int, Outcome | DivergedError]:
        return next(_fit_group(runs, [position], 1, cancel_if_stopped))

    pool = ThreadPoolExecutor(threads)
    try:
        # Only a few are submitted ahead, so the work ends soon if the caller stops iterating.
        jobs = (pool.submit(copy_context().run, fit_at, position) for position in range(len(runs)))
        pending = set(islice(jobs, 2 * threads))
        while pending:
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            pending.update(islice(jobs, len(done)))
            yield from (job.result() for job in done)
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def _fit_group(
    runs: Sequence[NetworkRun], positions: list[int], seats: int, progress: Progress
) -> Iterator[tuple[int, Outcome | DivergedError]]:
    """A group that runs out of device memory is halved and tried again."""
    group, outcomes = [runs[position] for position in positions], None
    try:
        outcomes = TrainingLoop(group, Layout.many_runs(seats), progress).fit()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        if seats == 1:
            raise DomiError(
                f"one run does not fit in the device's memory; lower {keyword('batch_size')}, "
                f"{keyword('domains_per_step')} or {keyword('image_size')}"
            ) from error
    if outcomes is not None:
        yield from zip(positions, outcomes, strict=True)
        return
    # The retry comes after the `except` block, which frees the arrays that the traceback held.
    half = -(-seats // 2)
    notices.warning("%d runs at once ran out of device memory; trying %d.", seats, half)
    for part in filter(None, (positions[:half], positions[half:])):
        yield from _fit_group(runs, part, half, progress)
