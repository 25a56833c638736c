"""A CPU's cores as devices of their own.

XLA runs a program's loops one after another, and their steps on photos are too short to share
between threads. A device for each core keeps them all busy, each within its own cache.
"""

import os
from functools import cache
from typing import Any

import jax
import psutil

MOST_CORES = 8  # each repeats the optimiser's work, and holds the weights
BYTES_PER_CORE = 3 * 2**30


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else MOST_CORES
    affordable = psutil.virtual_memory().total // BYTES_PER_CORE
    return max(1, min(allowed, psutil.cpu_count(logical=False) or 1, affordable, MOST_CORES))


@cache
def frugal_options() -> dict[str, Any]:
    """The compiler's usual order serves several threads, and takes half as much memory again."""
    options: dict[str, Any] = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    try:
        jax.jit(lambda x: x).lower(0).compile(options)
    except jax.errors.JaxRuntimeError:  # JAX 0.7 lacks the option, and is frugal as it is
        return {}
    return options
