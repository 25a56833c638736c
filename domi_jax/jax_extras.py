"""Two calls that JAX offers but may withdraw. Without them, only speed is lost."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax

try:
    from jax.experimental.xla_metadata import set_xla_metadata
except ImportError:
    set_xla_metadata = None  # type: ignore[assignment]


def call_with_cpu_hints(
    function: Callable[..., jax.Array], *arguments: jax.Array, **hints: str
) -> jax.Array:
    """`function(*arguments)`, with hints about that call if it is lowered for a CPU.

    They change no result. Other compilers read some of the same names, so they get none.
    """
    call = jax.jit(function)
    if set_xla_metadata is None:
        return call(*arguments)
    return jax.lax.platform_dependent(
        *arguments, cpu=lambda *given: set_xla_metadata(call(*given), **hints), default=call
    )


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
