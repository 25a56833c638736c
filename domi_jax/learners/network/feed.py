"""Brings the inputs to the devices: once if they fit, and block by block if they do not."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.pooling import revealing_columns
from domi_jax.core.rows import Inputs, shift_and_scale
from domi_jax.devices.hardware import memory_per_device
from domi_jax.devices.layout import Layout

Array = np.ndarray | jax.Array
RESIDENT_BYTES = 1 << 29  # the most that a pool takes on a CPU
BLOCK_BYTES = 1 << 26
ALIGNMENT = 64  # bytes


class Scaling(NamedTuple):
    """The network sees `(x - shift) * scale`, with images in [0, 1] whatever their type."""

    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, x: Inputs, embedding_numbers: np.ndarray | None = None) -> "Scaling":
        """Vectors are standardised on a sample of all rows, so all selections share a scaling."""
        if x.ndim == 4:
            return cls(np.zeros(x.shape[-1], np.float32), np.ones(x.shape[-1], np.float32))
        shift, scale = shift_and_scale(x, embedding_numbers)
        if isinstance(x, np.ndarray):
            ignored = revealing_columns(x)
            shift, scale = np.where(ignored, 0, shift), np.where(ignored, 0, scale)
        return cls(shift, scale)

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
    """Gives each run's inputs to the devices, in blocks of steps. It has three ways to do so.

    A lone CPU takes rows straight from an array in memory. Other devices gather them from a pool
    that stays on the device, if that fits. Otherwise each block is read and sent, one block ahead.

    Args:
        reused_rows: for each run, the sorted rows that will be asked for more than once. None
            keeps no pool.
        pool_rows: the pool has room for at least so many rows.
    """

    def __init__(
        self,
        layout: Layout,
        inputs: Sequence[Inputs],
        reused_rows: Sequence[np.ndarray] | None,
        pool_rows: int = 0,
    ) -> None:
        self.layout, self.inputs, self._pooled_rows = layout, inputs, reused_rows or []
        self._pool = None
        on_cpu, x = layout.platform == "cpu", inputs[0]
        is_plain_array = isinstance(x, np.ndarray) and x.flags.c_contiguous
        self._takes_directly = on_cpu and layout.seats == 1 and is_plain_array
        if reused_rows is None or self._takes_directly:
            return
        # A power of two, so that selections of similar size share the gather's program.
        length = 1 << (max(pool_rows, *map(len, reused_rows)) - 1).bit_length()
        budget = RESIDENT_BYTES // len(layout.devices) if on_cpu else memory_per_device() // 6
        if length * row_bytes(x) * layout.runs_per_device <= budget:
            pools = [pad_to(x[rows], length) for x, rows in zip(inputs, reused_rows, strict=True)]
            # The rows are flattened, or a TPU would copy the pool into another layout to gather.
            self._pool = layout.place([pool.reshape(length, -1) for pool in pools])

    def blocks(self, rows: Sequence[np.ndarray], length: int) -> Iterator[tuple[slice, Array]]:
        """Cuts each seat's `rows [steps, ...]` into spans of `length` steps, with their inputs."""
        steps = len(rows[0])
        spans = [slice(start, min(start + length, steps)) for start in range(0, steps, length)]

        def rows_in(span: slice) -> list[np.ndarray]:
            return [seat_rows[span] for seat_rows in rows]

        if self._takes_directly or self._pool is not None:
            take = self._take if self._takes_directly else self._gather
            for span in spans:
                yield span, take(rows_in(span), length)
            return
        with ThreadPoolExecutor(1) as reader:
            next_block = reader.submit(self._read, rows_in(spans[0]), length)
            for span, next_span in zip(spans, [*spans[1:], None], strict=True):
                block = next_block.result()
                if next_span is not None:
                    next_block = reader.submit(self._read, rows_in(next_span), length)
                yield span, block

    def _take(self, rows: list[np.ndarray], length: int) -> np.ndarray:
        """Into an aligned array, which XLA's CPU client uses without a copy.

        The steps beyond `rows` stay uninitialised, since the program never reads them.
        """
        x = np.asarray(self.inputs[0])
        size = length * rows[0][0].size * row_bytes(x)
        memory = np.empty(size + ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % ALIGNMENT
        block = memory[start : start + size].view(x.dtype)
        block = block.reshape(length, *rows[0].shape[1:], *x.shape[1:])
        # Padding repeats a row in use, since any other might hold values too large to compute with.
        wanted = np.where(rows[0] < 0, rows[0].max(), rows[0])
        np.take(x, wanted, axis=0, out=block[: len(wanted)], mode="clip")  # "raise" would copy
        return block[None, None]

    def _gather(self, rows: list[np.ndarray], length: int) -> Array:
        positions = []
        for seat, seat_rows in enumerate(rows):
            pooled_rows = self._pooled_rows[seat % len(self._pooled_rows)]
            positions.append(pad_to(np.searchsorted(pooled_rows, seat_rows), length))
        gather = self.layout.map(Gather(self.inputs[0].shape[1:]))
        return gather(self._pool, self.layout.stack(positions))

    def _read(self, rows: list[np.ndarray], length: int) -> Array:
        blocks = []
        for seat, seat_rows in enumerate(rows):
            x = self.inputs[seat % len(self.inputs)]
            block = np.zeros((length, *seat_rows.shape[1:], *x.shape[1:]), x.dtype)
            block[: len(seat_rows)][seat_rows >= 0] = x[seat_rows[seat_rows >= 0]]
            blocks.append(block)
        return self.layout.stack(blocks)


def pad_to(array: np.ndarray, length: int, value: int = 0) -> np.ndarray:
    padded = np.full((length, *array.shape[1:]), value, array.dtype)
    padded[: len(array)] = array
    return padded


@dataclass(frozen=True)
class Gather:
    """Takes flat rows from a pool, and gives them their `shape`."""

    shape: tuple[int, ...]

    def __call__(self, shared: jax.Array, pool: jax.Array, positions: jax.Array) -> jax.Array:
        return pool[positions].reshape(*positions.shape, *self.shape)
