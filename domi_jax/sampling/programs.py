"""How the samplers' jitted programs are run: in float64, and on few distinct shapes."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import jax
import jax.experimental
import numpy as np

SMALLEST_BUCKET = 16
DOUBLING_UP_TO = 256


@contextmanager
def float64() -> Iterator[None]:
    """Lets this thread compute in float64, and leaves the user's settings as they were.

    A TPU has no fast float64, so there the work goes to the host's CPU device. Arrays that are
    made inside must be used inside, or be turned into NumPy arrays.
    """
    home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental  # before JAX 0.8
    on_tpu = jax.default_backend() == "tpu"
    device = jax.default_device(jax.local_devices(backend="cpu")[0]) if on_tpu else nullcontext()
    with home.enable_x64(True), device:
        yield


def bucket(size: int, smallest: int = SMALLEST_BUCKET) -> int:
    """The padded length for `size`: a power of two up to 256, then at most an eighth more."""
    power = 1 << max(int(size) - 1, 0).bit_length()
    step = power if power <= DOUBLING_UP_TO else power // 16
    return max(-(-int(size) // step) * step, smallest)


def pad(array: np.ndarray, *lengths: int, fill: Any = 0) -> np.ndarray:
    """A copy of `array` whose first axes have grown to `lengths`."""
    padded = np.full((*lengths, *array.shape[len(lengths) :]), fill, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
