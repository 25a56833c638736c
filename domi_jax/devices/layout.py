"""Where runs are computed. This is the only module that calls `pmap`."""

import shutil
import subprocess
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import numpy as np
import psutil

from domi_jax.core.threads import cores
from domi_jax.devices.cpu import frugal_options, usable_cores
from domi_jax.jax_extras import core_devices
from domi_jax.models.network import Network, Tree

AXIS = "devices"
# Devices that got two threads' programs in different orders would wait for each other forever.
# A first call takes the lock too, or two threads would both compile the same program.
_launching = threading.RLock()
_called: set[tuple[Any, ...]] = set()


@dataclass(frozen=True)
class Layout:
    """Mapped arrays lead with `[local devices, runs per device]`, and each entry is a *seat*.

    Either one run is `split`, and sits in every seat, or each seat holds a run of its own.
    `frugal` programs are compiled for one thread and the least memory.
    """

    devices: tuple[Any, ...]
    split: bool = True
    runs_per_device: int = 1
    frugal: bool = False

    @classmethod
    def one_run(cls, devices: Sequence[Any] | None = None) -> "Layout":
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
        """`by_core`, if that suits the network."""
        return self.by_core(shares) if network.in_pieces else self

    def by_core(self, shares: int | None = None) -> "Layout":
        """This layout, or its lone CPU as a device a core. `shares` counts the work's parts."""
        if not (self.split and self.platform == "cpu" and len(self.devices) == 1):
            return self
        count = usable_cores() if jax.process_count() == 1 else 1  # ours know no other process
        if shares is not None:
            count = -(-shares // -(-shares // count))  # more would leave the largest as it is
        return Layout((count > 1 and core_devices(count)) or self.devices, frugal=True)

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

    def stack(self, trees: Sequence[Tree]) -> Tree:
        """One host tree from one per seat. Spare seats repeat the last."""
        if len(trees) == 1:
            return jax.tree.map(lambda a: np.broadcast_to(a, self.shape + np.shape(a)), trees[0])
        seated = [*trees, *[trees[-1]] * (self.seats - len(trees))]
        return jax.tree.map(lambda *a: np.stack(a).reshape(self.shape + np.shape(a[0])), *seated)

    def place(self, trees: Sequence[Tree]) -> Tree:
        """Like `stack`, but the result lives on the devices."""
        return self.map(_identity)(self.stack(trees))

    def fetch(self, tree: Tree, seats: int) -> list[Tree]:
        """NumPy copies of what the first `seats` hold."""
        host = jax.tree.map(lambda a: np.asarray(a).reshape(self.seats, *a.shape[2:]), tree)
        return [jax.tree.map(lambda a, i=i: np.array(a[i]), host) for i in range(seats)]

    def map(self, function: Callable[..., Any], donate: bool = False) -> Callable[..., Any]:
        """`function(shared, *per_seat)` on all seats, compiled once per function and shapes.

        Call it as `mapped(*per_seat, shared=...)`. `shared` is one integer that `vmap` leaves
        alone, so that it can bound a loop. `donate` gives up the first per-seat argument.
        """
        program = _pmap(function, self.devices, self.runs_per_device > 1, donate)
        mapped = partial(_call_frugally, program) if self.frugal else program

        def call(*args: Tree, shared: int = 0) -> Tree:
            form = program, self.frugal, *(leaf.shape for leaf in jax.tree.leaves(args))
            with _launching if self.axis or form not in _called else nullcontext():
                result = mapped(np.full(self.shape[0], shared, np.int32), *args)
                _called.add(form)
            return result

        return call


@cache
def _pmap(function: Callable[..., Any], devices: tuple[Any, ...], many: bool, donate: bool) -> Any:
    def on_device(shared: jax.Array, *args: Tree) -> Tree:
        if many:
            return jax.vmap(lambda *own: function(shared, *own))(*args)
        # A vmap over one run would only hide the matmuls' shapes from the compiler.
        result = function(shared, *jax.tree.map(lambda a: a[0], args))
        return jax.tree.map(lambda a: a[None], result)

    return jax.pmap(on_device, AXIS, devices=devices, donate_argnums=(1,) if donate else ())


def _call_frugally(mapped: Any, *args: Tree) -> Tree:
    """`pmap` takes compiler options only ahead of time."""
    leaves, tree = jax.tree.flatten(args)
    shapes = tuple(
        jax.ShapeDtypeStruct(a.shape, jax.dtypes.canonicalize_dtype(a.dtype)) for a in leaves
    )
    return _compiled(mapped, tree, shapes)(*args)


@cache
def _compiled(mapped: Any, tree: Any, shapes: tuple[jax.ShapeDtypeStruct, ...]) -> Any:
    return mapped.lower(*tree.unflatten(shapes)).compile(frugal_options())


def _identity(shared: jax.Array, tree: Tree) -> Tree:
    return tree


def memory_per_device() -> int:
    """Bytes that one local device can hold."""
    stats = jax.local_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return stats["bytes_limit"]
    return psutil.virtual_memory().total // jax.local_device_count()


def describe_devices() -> str:
    kinds = Counter(device.device_kind for device in jax.devices())
    text = ", ".join(f"{count} × {kind}" for kind, count in kinds.items())
    return text if jax.process_count() == 1 else f"{text} in {jax.process_count()} processes"


def describe_hardware() -> str:
    """A lone CPU is one device to JAX, though its cores share the work."""
    if jax.default_backend() != "cpu" or jax.device_count() > 1:
        return describe_devices()
    return "the CPU, with one core" if cores() == 1 else f"the CPU, with up to {cores()} cores"


def unused_gpu() -> str | None:
    """The name of an NVIDIA GPU that the driver lists while JAX computes on the CPU."""
    tool = shutil.which("nvidia-smi")
    if tool is None or jax.default_backend() != "cpu":
        return None
    try:
        listing = subprocess.run([tool, "-L"], capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    names = [line.split(" (UUID")[0] for line in listing.splitlines() if line.startswith("GPU")]
    return names[0] if names else None
