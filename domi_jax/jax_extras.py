"""Two calls that JAX offers but may withdraw. Without them, only speed is lost."""

from functools import cache
from typing import Any

import jax

try:
    from jax.experimental.xla_metadata import set_xla_metadata
except ImportError:
    set_xla_metadata = None  # type: ignore[assignment]


def with_compiler_hints(value: jax.Array, **hints: str) -> jax.Array:
    """`value`, with hints to the compiler about the call that made it. They change no result."""
    return value if set_xla_metadata is None else set_xla_metadata(value, **hints)


@cache
def core_devices(count: int) -> tuple[jax.Device, ...]:
    """`count` CPU devices from a separate client, so `jax.devices()` stays as the user has it.

    If jaxlib lacks the call, this returns none, and the usual single device does the work.
    """
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(num_devices=count)  # jaxlib's stubs lack its class
        return tuple(client.devices())
    except (ImportError, TypeError):
        return ()
