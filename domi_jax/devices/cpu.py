"""A CPU's cores as devices of their own.

XLA runs a program's loops one after another, and their steps on photos are too short to share
between threads. A device for each core keeps them all busy, each within its own cache.
"""

from functools import cache
from typing import Any

import jax
import psutil

from domi_jax.core.threads import cores

BYTES_PER_CORE = 3 * 2**30  # each repeats the optimiser's work, and holds the weights


def usable_cores() -> int:
    return max(1, min(cores(), psutil.virtual_memory().total // BYTES_PER_CORE))


@cache
def frugal_options() -> dict[str, Any]:
    """The compiler's usual order serves several threads, and takes half as much memory again."""
    options: dict[str, Any] = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    try:
        jax.jit(lambda x: x).lower(0).compile(options)
    except jax.errors.JaxRuntimeError:  # JAX 0.7 lacks the option, and is frugal as it is
        return {}
    return options
