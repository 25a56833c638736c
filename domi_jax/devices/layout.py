"""Where runs are computed. This is the only module that calls `pmap`."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import chex
import jax
import numpy as np

from domi_jax.devices.hardware import low_memory_options, usable_cores
from domi_jax.jax_extras import core_devices
from domi_jax.models.network import Network

Arrays = TypeVar("Arrays")
"""Any tree of arrays."""

AXIS = "devices"
# Devices that got two threads' programs in different orders would wait for each other forever.
# A first call takes the lock too, or two threads would both compile the same program.
_launch_lock = threading.RLock()
_compiled_signatures: set[tuple[object, ...]] = set()


@dataclass(frozen=True)
class Layout:
    """How runs are spread over devices.

    Mapped arrays have the leading axes `[local devices, runs per device]`. One entry of those two
    axes is called a *seat*.

    Attributes:
        split: one run occupies every seat, and each device takes a share of its batches.
            Otherwise each seat holds a run of its own.
        low_memory: programs are compiled for one thread and the least memory.
    """

    devices: tuple[jax.Device, ...]
    split: bool = True
    runs_per_device: int = 1
    low_memory: bool = False

    @classmethod
    def one_run(cls, devices: Sequence[jax.Device] | None = None) -> "Layout":
        """One run over `devices`: by default all of them, in all processes."""
        return cls(tuple(jax.devices() if devices is None else devices))

    @classmethod
    def many_runs(cls, runs: int) -> "Layout":
        """`runs` side by side on this process's devices."""
        devices = tuple(jax.local_devices())
        if runs == 1:
            return cls(devices)
        return cls(devices[:runs], split=False, runs_per_device=-(-runs // len(devices)))

    def on_cores_if_suited(self, network: Network, shares: int | None = None) -> "Layout":
        """`on_cores` for a network that works in pieces of one core's size, else this layout."""
        return self.on_cores(shares) if network.in_pieces else self

    def on_cores(self, shares: int | None = None) -> "Layout":
        """If this is one run on a lone CPU, a layout with a device for each core; else this one.

        XLA runs a program's loops one after another, and their steps on photos are too short to
        share between threads. A device for each core keeps all busy, each within its own cache.
        `shares` is the number of equal parts that the work can be cut into.
        """
        if not (self.split and self.platform == "cpu" and len(self.devices) == 1):
            return self
        # The devices of a separate client cannot join other processes.
        count = usable_cores() if jax.process_count() == 1 else 1
        if shares is not None:
            shares_per_core = -(-shares // count)
            count = -(-shares // shares_per_core)  # more cores would finish no sooner
        return Layout((count > 1 and core_devices(count)) or self.devices, low_memory=True)

    @property
    def axis(self) -> str | None:
        """The axis over which a batch is split, if it is."""
        return AXIS if self.split and len(self.devices) > 1 else None

    @property
    def platform(self) -> str:
        return self.devices[0].platform

    @property
    def shape(self) -> tuple[int, int]:
        local = sum(device.process_index == jax.process_index() for device in self.devices)
        return local, self.runs_per_device

    @property
    def seats(self) -> int:
        return self.shape[0] * self.shape[1]

    def stack(self, trees: Sequence[Arrays]) -> Arrays:
        """One tree on the host, from a tree for each seat. Spare seats repeat the last."""
        if len(trees) == 1:
            return jax.tree.map(lambda a: np.broadcast_to(a, self.shape + np.shape(a)), trees[0])
        per_seat = [*trees, *[trees[-1]] * (self.seats - len(trees))]
        return jax.tree.map(lambda *a: np.stack(a).reshape(self.shape + np.shape(a[0])), *per_seat)

    def place(self, trees: Sequence[Arrays]) -> Arrays:
        """Like `stack`, but the result lives on the devices."""
        return self.map(_identity)(self.stack(trees))

    def fetch(self, tree: Arrays, seats: int) -> list[Arrays]:
        """NumPy copies of what the first `seats` hold."""
        host = jax.tree.map(lambda a: np.asarray(a).reshape(self.seats, *a.shape[2:]), tree)
        return [jax.tree.map(lambda a, i=i: np.array(a[i]), host) for i in range(seats)]

    def map(self, function: Callable[..., Arrays], donate: bool = False) -> Callable[..., Arrays]:
        """`function(shared, *per_seat)` on all seats, compiled once per function and shapes.

        Call it as `mapped(*per_seat, shared=...)`. `shared` is one integer that `vmap` leaves
        alone, so that it can bound a loop. `donate` gives up the first per-seat argument.
        An array with a single seat on each device serves all the runs of that device.
        """
        program = _pmap(function, self.devices, self.runs_per_device > 1, donate)
        mapped = partial(_call_with_low_memory, program) if self.low_memory else program

        def call(*args: chex.ArrayTree, shared: int = 0) -> Arrays:
            signature = program, self.low_memory, *(leaf.shape for leaf in jax.tree.leaves(args))
            needs_lock = self.axis or signature not in _compiled_signatures
            with _launch_lock if needs_lock else nullcontext():
                result = mapped(np.full(self.shape[0], shared, np.int32), *args)
                _compiled_signatures.add(signature)
            return result

        return call


@cache
def _pmap(
    function: Callable[..., Arrays],
    devices: tuple[jax.Device, ...],
    several_runs: bool,
    donate: bool,
) -> Callable[..., Any]:
    def on_device(shared: jax.Array, *args: chex.ArrayTree) -> Arrays:
        if several_runs:
            axes = jax.tree.map(lambda a: 0 if len(a) > 1 else None, args)
            args = jax.tree.map(lambda a: a if len(a) > 1 else a[0], args)
            return jax.vmap(partial(function, shared), axes)(*args)
        # A vmap over one run would only hide the matmuls' shapes from the compiler.
        result = function(shared, *jax.tree.map(lambda a: a[0], args))
        return jax.tree.map(lambda a: a[None], result)

    return jax.pmap(on_device, AXIS, devices=devices, donate_argnums=(1,) if donate else ())


def _call_with_low_memory(program: Callable[..., Any], *args: chex.ArrayTree) -> Any:
    """`pmap` takes compiler options only when it is compiled ahead of time."""
    leaves, structure = jax.tree.flatten(args)
    shapes = tuple(
        jax.ShapeDtypeStruct(a.shape, jax.dtypes.canonicalize_dtype(a.dtype)) for a in leaves
    )
    return _compile_for_low_memory(program, structure, shapes)(*args)


@cache
def _compile_for_low_memory(
    program: jax.stages.Wrapped,
    structure: jax.tree_util.PyTreeDef,
    shapes: tuple[jax.ShapeDtypeStruct, ...],
) -> jax.stages.Compiled:
    return program.lower(*structure.unflatten(shapes)).compile(low_memory_options())


def _identity(shared: jax.Array, tree: Arrays) -> Arrays:
    return tree
