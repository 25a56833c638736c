"""Brings examples to the devices: once if they fit, and block by block if they do not."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.rows import Inputs, standardising
from domi_jax.devices import Layout, memory_per_device
from domi_jax.encoders.resnet_weights import IMAGENET_MEAN, IMAGENET_STD

RESIDENT_BYTES = 1 << 29
BLOCK_BYTES = 1 << 26


class Scaling(NamedTuple):
    """The network sees `(x - shift) * scale`, with images in [0, 1] whatever their type."""

    shift: Any
    scale: Any

    @classmethod
    def of(
        cls, x: Inputs, pretrained: bool = False, vector_of: np.ndarray | None = None
    ) -> "Scaling":
        """Vectors are standardised by a spread of all rows, so selections do not differ in it."""
        if pretrained:
            return cls(IMAGENET_MEAN, 1 / IMAGENET_STD)
        if x.ndim == 4:
            return cls(np.zeros(x.shape[-1], np.float32), np.ones(x.shape[-1], np.float32))
        return cls(*standardising(x, vector_of))

    def apply(
        self, x: jax.Array, images: bool, augment: Callable[[jax.Array], jax.Array] | None = None
    ) -> jax.Array:
        """Grey images broadcast to as many channels as `shift` has."""
        x = x / 255 if images and x.dtype == jnp.uint8 else x
        return ((x if augment is None else augment(x)) - self.shift) * self.scale


def row_bytes(x: Inputs) -> int:
    return math.prod(x.shape[1:]) * x.dtype.itemsize


def block_length(x: Inputs, rows_per_step: int, longest: int) -> int:
    """How many steps one call takes. It depends on shapes alone, so selections share a program."""
    return int(np.clip(BLOCK_BYTES // (rows_per_step * row_bytes(x)), 1, longest))


class Feed:
    """The examples of each run. `used` lists, sorted, the rows that will be asked for again."""

    def __init__(
        self, layout: Layout, inputs: Sequence[Inputs], used: Sequence[np.ndarray] | None
    ) -> None:
        self._layout, self._inputs, self._used = layout, inputs, used or []
        self._pool = None
        if used is not None:
            # A power of two, so that selections of similar size share the gather's program.
            length = 1 << (max(map(len, used)) - 1).bit_length()
            cpu = layout.platform == "cpu"
            budget = RESIDENT_BYTES // len(layout.devices) if cpu else memory_per_device() // 6
            if length * row_bytes(inputs[0]) * layout.runs_per_device <= budget:
                pools = [pad_to(x[rows], length) for x, rows in zip(inputs, used, strict=True)]
                # Flat rows leave a TPU no other layout to copy the pool into for a gather.
                self._pool = layout.place([pool.reshape(length, -1) for pool in pools])

    def blocks(self, rows: Sequence[np.ndarray], length: int) -> Iterator[tuple[slice, Any]]:
        """Each stretch of `length` steps of the seats' `rows [steps, ...]`, with its examples."""
        steps = len(rows[0])
        spans = [slice(start, min(start + length, steps)) for start in range(0, steps, length)]
        if self._pool is not None:
            for span in spans:
                yield span, self._gather([seat_rows[span] for seat_rows in rows], length)
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self._read, [seat_rows[spans[0]] for seat_rows in rows], length)
            for span, following in zip(spans, [*spans[1:], None], strict=True):
                block = ahead.result()
                if following is not None:
                    ahead = reader.submit(
                        self._read, [seat_rows[following] for seat_rows in rows], length
                    )
                yield span, block

    def _gather(self, rows: list[np.ndarray], length: int) -> Any:
        places = [
            pad_to(np.searchsorted(self._used[seat % len(self._used)], seat_rows), length)
            for seat, seat_rows in enumerate(rows)
        ]
        return self._layout.map(Gather(self._inputs[0].shape[1:]))(
            self._pool, self._layout.stack(places)
        )

    def _read(self, rows: list[np.ndarray], length: int) -> Any:
        blocks = []
        for seat, seat_rows in enumerate(rows):
            x = self._inputs[seat % len(self._inputs)]
            block = np.zeros((length, *seat_rows.shape[1:], *x.shape[1:]), x.dtype)
            block[: len(seat_rows)][seat_rows >= 0] = x[seat_rows[seat_rows >= 0]]
            blocks.append(block)
        return self._layout.stack(blocks)


def pad_to(array: np.ndarray, length: int, value: int = 0) -> np.ndarray:
    widths = [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, constant_values=value)


@dataclass(frozen=True)
class Gather:
    """Takes flat rows from a pool, and gives them their `shape`."""

    shape: tuple[int, ...]

    def __call__(self, shared: jax.Array, pool: jax.Array, places: jax.Array) -> jax.Array:
        return pool[places].reshape(*places.shape, *self.shape)
