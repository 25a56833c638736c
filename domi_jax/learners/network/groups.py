"""Trains many runs at once: those that share a program are vmapped and spread over the devices.

On a lone CPU, small runs take a core each instead.
"""

import math
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import islice

import jax

from domi_jax.core.errors import DivergedError, DomiError, keyword
from domi_jax.core.progress import Progress, notices, silent
from domi_jax.core.threads import cores
from domi_jax.devices.layout import Layout
from domi_jax.learners.base import Outcome
from domi_jax.learners.network.loop import TrainingLoop
from domi_jax.learners.network.memory import can_stack
from domi_jax.learners.network.run import NetworkRun

_SMALL_MODELS = ("mlp", "convnet")


def group_size(runs: Sequence[NetworkRun]) -> int:
    """How many of these runs, which share a program, to train at once on the local devices."""
    devices, platform = jax.local_device_count(), jax.default_backend()
    # One run fills a CPU. On a TPU, stacked convolutions become grouped ones, which gain nothing.
    if platform == "cpu" or (platform == "tpu" and runs[0].config.model != "mlp"):
        return _equal_size(len(runs), devices)

    def is_too_large(runs_per_device: int) -> bool:
        size = _equal_size(len(runs), devices * runs_per_device)
        groups = (runs[start : start + size] for start in range(0, len(runs), size))
        return not all(can_stack(group, Layout.many_runs(size)) for group in groups)

    stacked = range(2, -(-len(runs) // devices) + 1)
    return _equal_size(len(runs), devices * (1 + bisect_left(stacked, True, key=is_too_large)))


def _equal_size(runs: int, most: int) -> int:
    """Of the fewest groups with at most `most` runs. Groups of equal size share one program."""
    return math.ceil(runs / math.ceil(runs / most))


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
        alike = [runs[position] for position in positions]
        size = _equal_size(len(alike), at_once) if at_once else group_size(alike)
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
