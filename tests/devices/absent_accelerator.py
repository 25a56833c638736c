"""Makes the package believe in an accelerator that is not there, and catches its programs.

Each program is lowered for that platform when it is first called, and compiled if the accelerator
is a `TeslaT4`. A jitted one then runs on the CPU, since the samplers need their true results. A
pmapped one does not run, and gives made-up numbers.
"""

import functools
import importlib.util
import inspect
import os
import threading
import traceback
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import psutil

PACKAGE = Path(importlib.util.find_spec("domi_jax").origin).parent
T4_BYTES, COLAB_HOST_BYTES = 15_835_660_288, 12_700_000_000
JAX_BYTES = T4_BYTES * 3 // 4  # the share that JAX takes
T4 = f"""
platform_name: "CUDA"
device_description_str: "Tesla T4"
dnn_version_info {{ major: 9 minor: 10 patch: 2 }}
gpu_device_info {{
  cuda_compute_capability {{ major: 7 minor: 5 }}
  core_count: 40
  fpus_per_core: 64
  clock_rate_ghz: 1.59
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: 1024
  block_dim_limit_x: {2**31 - 1}
  block_dim_limit_y: {2**16 - 1}
  block_dim_limit_z: {2**16 - 1}
  registers_per_block_limit: {2**16}
  registers_per_core_limit: {2**16}
  shared_memory_per_block: {48 * 2**10}
  shared_memory_per_block_optin: {64 * 2**10}
  shared_memory_per_core: {64 * 2**10}
  l2_cache_size: {4 * 2**20}
  device_memory_size: {T4_BYTES}
  memory_bandwidth: 320064000000
}}
"""

_jit, _pmap = jax.jit, jax.pmap


@dataclass(frozen=True)
class AbsentDevice:
    id: int
    platform: str
    device_kind: str = "absent accelerator"
    process_index: int = 0

    def memory_stats(self):
        return {"bytes_limit": JAX_BYTES}


@dataclass(frozen=True)
class CaughtProgram:
    """`memory` is the compiler's report, if it was compiled."""

    name: str
    text: str
    memory: object


class AbsentAccelerator:
    """Make it before the package is imported, since that is when most functions are jitted.

    Attributes:
        calls: the programs that were called, in order, with repeats.
        reached: as (file, line), the package's code that made any program lowered so far.
    """

    def __init__(self, platform):
        self.platform, self.device_count = platform, 1
        self.calls, self.reached = [], set()
        self._caught, self._lock, self._thread = {}, threading.RLock(), threading.local()
        backend, host = {"cuda": "gpu"}.get(platform, platform), psutil.virtual_memory()
        cpus = jax.devices("cpu")

        def devices(backend=backend):
            if backend == "cpu":
                return cpus
            return [AbsentDevice(number, backend) for number in range(self.device_count)]

        jax.devices = jax.local_devices = devices
        jax.device_count = jax.local_device_count = lambda: self.device_count
        jax.default_backend = lambda: backend
        jax.jit, jax.pmap = self._watched_jit, self._watched_pmap
        psutil.virtual_memory = lambda: host._replace(total=COLAB_HOST_BYTES)

    def lower_jit(self, function, options, arguments, keywords):
        traced = _jit(function, **options).trace(*arguments, **keywords)
        return traced.lower(lowering_platforms=(self.platform,))

    def lower_pmap(self, function, axis, devices, options, arguments):
        # pmap lowers only for devices that JAX knows, so vmap stands in for it.
        return self.lower_jit(jax.vmap(function, axis_name=axis), {}, arguments, {})

    def compile(self, lowered):
        """The compiler's report on memory, if there is a compiler."""

    def _watched_jit(self, function, **options):
        jitted, made_at = _jit(function, **options), _lines_on_the_stack()
        if not inspect.currentframe().f_back.f_globals["__name__"].startswith("domi_jax"):
            return jitted

        @functools.wraps(function)
        def call(*arguments, **keywords):
            given = arguments, keywords
            if getattr(self._thread, "is_lowering", False):
                self.reached |= made_at  # it is part of the program that is being lowered
            elif not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(given)):
                lower = functools.partial(self.lower_jit, function, options, *given)
                self._catch(_name(function), (call, _signature(given)), made_at, lower)
            return jitted(*arguments, **keywords)

        call.eval_shape = jitted.eval_shape
        return call

    def _watched_pmap(self, function, axis, devices, **options):
        made_at = _lines_on_the_stack()
        name = _name(inspect.getclosurevars(function).nonlocals["function"])
        outputs = {}

        def call(*arguments):
            shapes = jax.tree.map(_shape_on_a_device, arguments)
            key = call, _signature(shapes)

            def noting_outputs(*on_one_device):
                results = function(*on_one_device)
                outputs[key] = jax.tree.map(functools.partial(_made_up, len(devices)), results)
                return results

            def lower():
                return self.lower_pmap(noting_outputs, axis, devices, options, shapes)

            self._catch(name, key, made_at, lower)
            return outputs[key]

        return call

    def _catch(self, name, key, made_at, lower):
        with self._lock:
            if key not in self._caught:
                self._thread.is_lowering = True
                try:
                    lowered = lower()
                    memory = self.compile(lowered)
                except Exception as error:
                    error.add_note(f"in the program {name}")
                    raise
                finally:
                    self._thread.is_lowering = False
                self.reached |= made_at
                self._caught[key] = CaughtProgram(name, lowered.as_text(), memory)
            self.calls.append(self._caught[key])


class TeslaT4(AbsentAccelerator):
    """Needs the CUDA plugin of JAX 0.7.2, whose devices can compile without being there."""

    def __init__(self):
        from jax._src import xla_bridge
        from jax.experimental import topologies

        os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"  # cuDNN and cuBLAS are not installed
        super().__init__("cuda")
        self._devices = {
            count: topologies.get_topology_desc(
                "t4", "cuda", target_config=T4, topology=f"1x1x{count}"
            ).devices
            for count in (1, 2)
        }
        # pmap asks which kind of GPU "gpu" means, and JAX looks for that among its real devices.
        canonical = xla_bridge.canonicalize_platform
        xla_bridge.canonicalize_platform = lambda name: "cuda" if name == "gpu" else canonical(name)

    def lower_jit(self, function, options, arguments, keywords):
        on_the_t4 = {"out_shardings": jax.sharding.SingleDeviceSharding(self._devices[1][0])}
        arguments, keywords = jax.tree.map(
            lambda leaf: _shape_on_a_device(leaf) if isinstance(leaf, jax.Array) else leaf,
            (arguments, keywords),
        )
        return super().lower_jit(function, options | on_the_t4, arguments, keywords)

    def lower_pmap(self, function, axis, devices, options, arguments):
        program = _pmap(function, axis, devices=self._devices[len(devices)], **options)
        return program.lower(*arguments)

    def compile(self, lowered):
        return lowered.compile().memory_analysis()


def _lines_on_the_stack():
    frames = ((Path(frame.f_code.co_filename), line) for frame, line in traceback.walk_stack(None))
    return {(file, line) for file, line in frames if file.is_relative_to(PACKAGE)}


def _name(function):
    function = inspect.unwrap(function)
    name = getattr(function, "__name__", type(function).__name__)
    return f"{name} of {type(function.phase).__name__}" if hasattr(function, "phase") else name


def _shape_on_a_device(array):
    return jax.ShapeDtypeStruct(array.shape, jax.typeof(array).dtype)


def _signature(tree):
    """What a compiled program depends on."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, *map(_type_or_value, leaves)


def _type_or_value(leaf):
    if hasattr(leaf, "shape"):
        return leaf.shape, leaf.dtype
    return float if isinstance(leaf, float) else leaf  # which may be static


def _made_up(devices, output):
    """Rows that differ, for the samplers that get them as features."""
    tail = np.random.default_rng(0).random(output.shape[1:][-2:], np.float32)
    return np.broadcast_to(tail.astype(output.dtype), (devices, *output.shape))
