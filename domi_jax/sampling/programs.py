"""How the samplers' jitted programs are run: in float64, and on few distinct shapes."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial, wraps
from typing import Any

import jax
import jax.experimental
import numpy as np
import psutil

from domi_jax.core.errors import DomiError
from domi_jax.jax_extras import core_devices

SMALLEST_BUCKET = 16
DOUBLING_UP_TO = 256
COARSE_UP_TO = 4096
ALIGNMENT = 64  # bytes; the CPU device reads an array that starts on a multiple without a copy
ALWAYS_FITS = 2**26  # bytes

_enable_x64 = vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"]  # JAX 0.7


@contextmanager
def float64() -> Iterator[None]:
    """Lets this thread compute in float64, and leaves the user's settings as they were.

    A TPU has no fast float64, so there the work goes to the host's CPU device. Arrays that are
    made inside must be used inside, or be turned into NumPy arrays.
    """
    with _enable_x64(True), _device()():
        yield


class Program:
    """A jitted function that runs in float64 and at once, even if its caller is being traced."""

    def __init__(self, function: Callable[..., Any], **jit_options: Any):
        @wraps(function)
        def by_numpys_rules(*arguments: Any, **named: Any) -> Any:
            with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
                return function(*arguments, **named)

        self.jitted = jax.jit(by_numpys_rules, **jit_options)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        with _enable_x64(True), _device()(), jax.core.eval_context():
            return self.jitted(*arguments, **named)


def put(array: np.ndarray) -> jax.Array:
    """`array` on the programs' device. It must not be written to afterwards."""
    with float64(), jax.core.eval_context():
        return jax.device_put(array)


@cache
def _device() -> Callable[[], AbstractContextManager[Any]]:
    if jax.default_backend() != "tpu":
        return nullcontext
    try:
        return partial(jax.default_device, jax.local_devices(backend="cpu")[0])
    except RuntimeError as error:  # JAX_PLATFORMS=tpu starts no CPU backend
        if own := core_devices(1):
            return partial(jax.default_device, own[0])
        raise DomiError(
            "choosing computes in float64 on the CPU, which JAX_PLATFORMS leaves out; set "
            "JAX_PLATFORMS=tpu,cpu"
        ) from error


def bucket(size: int, smallest: int = SMALLEST_BUCKET) -> int:
    """The padded length for `size`: a power of two up to 256, then at most an eighth more."""
    power = 1 << max(int(size) - 1, 0).bit_length()
    step = power if power <= DOUBLING_UP_TO else power // 16
    return max(-(-int(size) // step) * step, smallest)


def coarse_bucket(size: int, smallest: int = 64) -> int:
    """For programs that are slow to compile: from 256 to 4,096, up to a half more."""
    if not DOUBLING_UP_TO < size <= COARSE_UP_TO:
        return bucket(size, smallest)
    step = 1 << (int(size) - 1).bit_length() - 2
    return -(-int(size) // step) * step


def pad(array: np.ndarray, *lengths: int, fill: Any = 0) -> np.ndarray:
    """A copy of `array` whose first axes have grown to `lengths`."""
    padded = aligned_zeros((*lengths, *array.shape[len(lengths) :]), array.dtype)
    if fill != 0:
        padded[...] = fill
    padded[tuple(map(slice, array.shape))] = array
    return padded


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def check_memory(numbers: int, work: str, remedy: str) -> None:
    """Refuse `work` that holds more float64 or int64 `numbers` than the free memory can."""
    needed = 8 * int(numbers)
    if needed > ALWAYS_FITS and needed > (free := psutil.virtual_memory().available):
        raise DomiError(
            f"{work} needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free; "
            f"{remedy}"
        )
