"""What this machine offers: its devices, cores and memory, as numbers and in words."""

import shutil
import subprocess
from collections import Counter
from functools import cache

import jax
import psutil

from domi_jax.core.threads import cores

BYTES_PER_CORE = 3 * 2**30  # as a device, each core holds its own weights and optimiser


def host_memory() -> int:
    return psutil.virtual_memory().total


def usable_cores() -> int:
    """How many cores have the memory to be a device each."""
    return max(1, min(cores(), host_memory() // BYTES_PER_CORE))


@cache
def low_memory_options() -> dict[str, str | bool]:
    """Options of the CPU compiler. Its usual schedule serves threads, with 50% more memory."""
    options: dict[str, str | bool] = {
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
    }
    try:
        jax.jit(lambda x: x).lower(0).compile(options)
    except jax.errors.JaxRuntimeError:  # JAX 0.7 lacks the option, and needs little memory anyway
        return {}
    return options


def memory_per_device() -> int:
    """Bytes that one local device can hold."""
    stats = jax.local_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return stats["bytes_limit"]
    return host_memory() // jax.local_device_count()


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
