"""Work on several threads, and global settings changed so that threads cannot undo each other."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager
from functools import cache
from typing import TypeVar

import psutil
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")
MAX_CORES = 8

global_settings_lock = threading.RLock()
"""Held for as long as another library's global setting is changed."""


@contextmanager
def ignoring_warnings(message: str = "", module: str = "") -> Iterator[None]:
    """Hide a library's warnings whose text matches `message`, or whose origin matches `module`."""
    with global_settings_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message, module=module)
        yield


def cores() -> int:
    """The number of physical cores that this process may use, up to `MAX_CORES`."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else MAX_CORES
    return min(allowed, psutil.cpu_count(logical=False) or 1, MAX_CORES)


def parallel_map(function: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
    """`map` on all cores, for work that releases the GIL."""
    if len(items) < 2 or (workers := _cached_cores()) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(function, items)


class _OneBlasThread(ContextDecorator):
    """Limits BLAS to one thread, since its idle threads spin and starve all other work.

    The limit holds from the first thread that enters until the last one leaves.
    """

    def __init__(self) -> None:
        self._lock, self._threads_inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._threads_inside:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._threads_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._threads_inside -= 1
            if not self._threads_inside:
                self._limit.restore_original_limits()


@cache
def _thread_pools() -> ThreadpoolController:
    # SciPy has a BLAS of its own, and the controller sees only the libraries that are loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


_cached_cores = cache(cores)
one_blas_thread = _OneBlasThread()
