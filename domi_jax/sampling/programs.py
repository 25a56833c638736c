"""How the samplers' jitted programs are run: in float64, and on few distinct shapes."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial, wraps
from typing import Any, Generic, TypeVar

import jax
import jax.experimental
import numpy as np
import psutil
from numpy.typing import DTypeLike

from domi_jax.core.errors import DomiError
from domi_jax.jax_extras import core_devices

SMALLEST_BUCKET = 16
DOUBLING_UP_TO = 256
COARSE_UP_TO = 4096
ALIGNMENT = 64  # bytes; the CPU device reads an array that starts on a multiple without a copy
ALWAYS_FITS = 2**26  # bytes; for less, the free memory is not even looked up

Output = TypeVar("Output")

_enable_x64 = vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"]  # JAX 0.7


@contextmanager
def float64() -> Iterator[None]:
    """Lets this thread compute in float64, and leaves the user's settings as they were.

    A TPU has no fast float64, so there the work goes to the host's CPU device. Arrays that are
    made inside must be used inside, or be turned into NumPy arrays.
    """
    with _enable_x64(True), _device_context()():
        yield


class Program(Generic[Output]):
    """A jitted function that runs in float64 and eagerly, even if its caller is being traced."""

    def __init__(self, function: Callable[..., Output], **jit_options: Any) -> None:
        @wraps(function)
        def with_default_promotion(*arguments: object, **keywords: object) -> Output:
            # The caller may have set stricter rules of promotion than these programs keep.
            with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
                return function(*arguments, **keywords)

        self.jitted = jax.jit(with_default_promotion, **jit_options)

    def __call__(self, *arguments: object, **keywords: object) -> Output:
        with _enable_x64(True), _device_context()(), jax.core.eval_context():
            return self.jitted(*arguments, **keywords)


def to_device(array: np.ndarray) -> jax.Array:
    """`array` on the programs' device. It must not be written to afterwards."""
    with float64(), jax.core.eval_context():
        return jax.device_put(array)


@cache
def _device_context() -> Callable[[], AbstractContextManager[object]]:
    """Makes a context in which programs run on the right device: beside a TPU, the host's CPU."""
    if jax.default_backend() != "tpu":
        return nullcontext
    try:
        return partial(jax.default_device, jax.local_devices(backend="cpu")[0])
    except RuntimeError as error:  # JAX_PLATFORMS=tpu starts no CPU backend
        if cpus := core_devices(1):
            return partial(jax.default_device, cpus[0])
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
    """`bucket` for programs that are slow to compile: from 256 to 4,096, up to a half more."""
    if not DOUBLING_UP_TO < size <= COARSE_UP_TO:
        return bucket(size, smallest)
    step = 1 << (int(size) - 1).bit_length() - 2
    return -(-int(size) // step) * step


def pad(array: np.ndarray, *lengths: int) -> np.ndarray:
    """A copy of `array` whose first axes have grown to `lengths`, filled with zeros."""
    padded = aligned_zeros((*lengths, *array.shape[len(lengths) :]), array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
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
