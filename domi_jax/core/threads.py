"""Work on several threads, and global settings changed so that threads cannot undo each other."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack, contextmanager
from functools import cache, partial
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


class _OneBlasThread(threading.local, ContextDecorator):
    """Limits BLAS to one thread. Every public call that computes runs under it.

    BLAS's threads spin while they wait for each other. On small matrices, or beside another busy
    program, that makes them many times slower than one thread. `parallel_map` uses the cores.
    """

    def __init__(self) -> None:
        self._depth, self._limits = 0, ExitStack()

    def __enter__(self) -> None:
        self._nest(self._depth + 1)

    def __exit__(self, *error: object) -> None:
        self._nest(self._depth - 1)

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """For the user's own code, which keeps the threads that the user gave it."""
        depth = self._depth
        self._nest(0)
        try:
            yield
        finally:
            self._nest(depth)

    def _nest(self, depth: int) -> None:
        if not depth:
            self._limits.close()
        elif not self._depth:
            # Some builds of BLAS have one setting for the process, and others one for each thread.
            self._limits.enter_context(_process_limit)
            self._limits.enter_context(_blas_pools().limit(limits=1))
        self._depth = depth


class _ProcessLimit:
    """It holds from the first thread that enters until the last one leaves.

    It is set and undone on threads that end at once. So no lasting thread's own setting changes,
    and none becomes the one thread that threadpoolctl lets control OpenBLAS.
    """

    def __init__(self) -> None:
        self._lock, self._threads_inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._threads_inside:
                _on_a_new_thread(partial(self._set, _blas_pools()))
            self._threads_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._threads_inside -= 1
            if not self._threads_inside:
                _on_a_new_thread(self._limit.restore_original_limits)

    def _set(self, pools: ThreadpoolController) -> None:
        self._limit = pools.limit(limits=1)


def _on_a_new_thread(work: Callable[[], object]) -> None:
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


@contextmanager
def one_openmp_thread() -> Iterator[None]:
    """For scikit-learn's loops, whose threads spin too. The setting belongs to this thread."""
    with _openmp_pools().limit(limits=1):
        yield


@cache
def _blas_pools() -> ThreadpoolController:
    # SciPy has a BLAS of its own, and the controller sees only the libraries that are loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController().select(user_api="blas")


@cache
def _openmp_pools() -> ThreadpoolController:
    import sklearn.ensemble  # noqa: F401

    return ThreadpoolController().select(user_api="openmp")


_cached_cores = cache(cores)
_process_limit = _ProcessLimit()
one_blas_thread = _OneBlasThread()
