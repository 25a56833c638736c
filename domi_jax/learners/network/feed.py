"""Brings the inputs to the devices: once if they fit, and block by block if they do not."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.pooling import revealing_columns
from domi_jax.core.rows import Inputs, shift_and_scale
from domi_jax.devices.hardware import host_memory, memory_per_device
from domi_jax.devices.layout import Layout

Array = np.ndarray | jax.Array
RESIDENT_BYTES = 1 << 29  # the most that a pool takes on a CPU
BLOCK_BYTES = 1 << 26  # of one run's inputs
STACKED_BLOCK_BYTES = 1 << 28  # of those of all the runs on a device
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


def pool_limit(layout: Layout) -> int:
    """The most bytes that one feed's pool may take on a device. The host builds it first."""
    if layout.platform == "cpu":
        return RESIDENT_BYTES // len(layout.devices)
    return min(memory_per_device(), host_memory() // layout.shape[0]) // 6


class RowPool:
    """The rows that the runs of one device reuse. Runs on the same `x` share them."""

    def __init__(self, inputs: Sequence[Inputs], rows: Sequence[np.ndarray]) -> None:
        self._inputs = {id(x): x for x in inputs}
        in_use = {key: np.zeros(len(x), bool) for key, x in self._inputs.items()}
        for x, run_rows in zip(inputs, rows, strict=True):
            in_use[id(x)][run_rows] = True
        self._rows = {key: np.flatnonzero(mask) for key, mask in in_use.items()}
        *starts, self.size = accumulate(map(len, self._rows.values()), initial=0)
        self._starts = dict(zip(self._rows, starts, strict=True))

    def positions(self, x: Inputs, rows: np.ndarray) -> np.ndarray:
        return self._starts[id(x)] + np.searchsorted(self._rows[id(x)], rows)

    def read_into(self, pool: np.ndarray) -> None:
        for key, x in self._inputs.items():
            rows, start = self._rows[key], self._starts[key]
            pool[start : start + len(rows)] = x[rows].reshape(len(rows), -1)


class Feed:
    """Gives each run's inputs to the devices, in blocks of steps. It has three ways to do so.

    A lone CPU takes rows straight from an array in memory. Other devices gather them from a pool
    that stays on the device, if that fits. Otherwise each block is read and sent, one block ahead.
    Nothing is read before the first block, so a feed can be asked what memory it would take.

    Args:
        reused_rows: for each run, the rows that will be asked for more than once. None keeps no
            pool.
        pool_rows: the pool has room for at least so many rows.

    Attributes:
        pool_bytes: what the pool takes on each device, or 0 without one.
    """

    def __init__(
        self,
        layout: Layout,
        inputs: Sequence[Inputs],
        reused_rows: Sequence[np.ndarray] | None,
        pool_rows: int = 0,
    ) -> None:
        self.layout, self.inputs, self.pool_bytes = layout, inputs, 0
        x, runs = inputs[0], layout.runs_per_device
        is_plain_array = isinstance(x, np.ndarray) and x.flags.c_contiguous
        self._takes_directly = layout.platform == "cpu" and layout.seats == 1 and is_plain_array
        if reused_rows is None or self._takes_directly:
            return
        self._reused_rows = reused_rows
        self._pools = [
            RowPool(inputs[start : start + runs], reused_rows[start : start + runs])
            for start in range(0, len(inputs), runs)
        ]
        # A power of two, so that selections of similar size share the gather's program.
        length = 1 << (max(pool_rows, *(pool.size for pool in self._pools)) - 1).bit_length()
        if length * row_bytes(x) <= pool_limit(layout):
            self.pool_bytes = length * row_bytes(x)

    @property
    def block_limit(self) -> int:
        """The most bytes of one run's block, unless a single step has more."""
        return min(BLOCK_BYTES, STACKED_BLOCK_BYTES // self.layout.runs_per_device)

    def block_length(self, rows_per_step: int, longest: int, output_bytes: int = 0) -> int:
        """How many steps one call takes, if it returns `output_bytes` for each row.

        It depends on shapes alone, so selections share a program.
        """
        step_bytes = rows_per_step * max(row_bytes(self.inputs[0]), output_bytes)
        return int(np.clip(self.block_limit // step_bytes, 1, longest))

    def blocks(self, rows: Sequence[np.ndarray], length: int) -> Iterator[tuple[slice, Array]]:
        """Cuts each seat's `rows [steps, ...]` into spans of `length` steps, with their inputs."""
        steps = len(rows[0])
        spans = [slice(start, min(start + length, steps)) for start in range(0, steps, length)]

        def rows_in(span: slice) -> list[np.ndarray]:
            return [seat_rows[span] for seat_rows in rows]

        if self._takes_directly or self.pool_bytes:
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

    @cached_property
    def _placed_pools(self) -> jax.Array:
        x = self.inputs[0]
        # The rows are flattened, or a TPU would copy the pool into another layout to gather.
        shape = self.pool_bytes // row_bytes(x), math.prod(x.shape[1:])
        arrays = [np.zeros(shape, x.dtype) for _ in self._pools]
        for pool, array in zip(self._pools, arrays, strict=True):
            pool.read_into(array)
        return replace(self.layout, runs_per_device=1).place(arrays)  # type: ignore[return-value]

    def _gather(self, rows: list[np.ndarray], length: int) -> Array:
        positions = []
        for seat, seat_rows in enumerate(rows):
            run = seat % len(self.inputs)
            # Padding repeats a row of this run, since another's might be too large to compute with.
            wanted = np.where(seat_rows < 0, self._reused_rows[run][0], seat_rows)
            pool = self._pools[run // self.layout.runs_per_device]
            positions.append(pad_to(pool.positions(self.inputs[run], wanted), length))
        gather = self.layout.map(Gather(self.inputs[0].shape[1:]))
        return gather(self._placed_pools, self.layout.stack(positions))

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
