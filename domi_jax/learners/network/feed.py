"""Brings examples to the devices: once if they fit, and block by block if they do not."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.rows import Inputs, shift_and_scale
from domi_jax.devices.hardware import memory_per_device
from domi_jax.devices.layout import Layout
from domi_jax.encoders.resnet_weights import IMAGENET_MEAN, IMAGENET_STD

RESIDENT_BYTES = 1 << 29
BLOCK_BYTES = 1 << 26
ALIGNMENT = 64


class Scaling(NamedTuple):
    """The network sees `(x - shift) * scale`, with images in [0, 1] whatever their type."""

    shift: Any
    scale: Any

    @classmethod
    def of(
        cls, x: Inputs, pretrained: bool = False, embedding_numbers: np.ndarray | None = None
    ) -> "Scaling":
        """Vectors are standardised by a spread of all rows, so selections do not differ in it."""
        if pretrained:
            return cls(IMAGENET_MEAN, 1 / IMAGENET_STD)
        if x.ndim == 4:
            return cls(np.zeros(x.shape[-1], np.float32), np.ones(x.shape[-1], np.float32))
        return cls(*shift_and_scale(x, embedding_numbers))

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
    """The examples of each run. `used` lists, sorted, the rows that will be asked for again.

    Room is kept for at least `room` of those.
    """

    def __init__(
        self,
        layout: Layout,
        inputs: Sequence[Inputs],
        used: Sequence[np.ndarray] | None,
        room: int = 0,
    ) -> None:
        self._layout, self._inputs, self._used = layout, inputs, used or []
        self._pool = None
        lone_cpu = layout.platform == "cpu" and layout.seats == 1
        self._at_hand = lone_cpu and isinstance(x := inputs[0], np.ndarray) and x.flags.c_contiguous
        if used is not None and not self._at_hand:
            # A power of two, so that selections of similar size share the gather's program.
            length = 1 << (max(room, *map(len, used)) - 1).bit_length()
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
        if self._at_hand or self._pool is not None:
            take = self._take if self._at_hand else self._gather
            for span in spans:
                yield span, take([seat_rows[span] for seat_rows in rows], length)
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

    def _take(self, rows: list[np.ndarray], length: int) -> np.ndarray:
        """A CPU uses an aligned array where it lies, and never reads the steps beyond `rows`."""
        x = np.asarray(self._inputs[0])
        size = length * rows[0][0].size * row_bytes(x)
        memory = np.empty(size + ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % ALIGNMENT
        block = memory[start : start + size].view(x.dtype)
        block = block.reshape(length, *rows[0].shape[1:], *x.shape[1:])
        # Padding repeats a row in use, since any other might hold values too large to compute with.
        wanted = np.where(rows[0] < 0, rows[0].max(), rows[0])
        np.take(x, wanted, axis=0, out=block[: len(wanted)], mode="clip")  # "raise" would copy
        return block[None, None]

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
    padded = np.full((length, *array.shape[1:]), value, array.dtype)
    padded[: len(array)] = array
    return padded


@dataclass(frozen=True)
class Gather:
    """Takes flat rows from a pool, and gives them their `shape`."""

    shape: tuple[int, ...]

    def __call__(self, shared: jax.Array, pool: jax.Array, places: jax.Array) -> jax.Array:
        return pool[places].reshape(*places.shape, *self.shape)
