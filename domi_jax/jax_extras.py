"""Two things that JAX offers but does not promise. Without them, only speed is lost."""

from functools import cache
from typing import Any

try:
    from jax.experimental.xla_metadata import set_xla_metadata
except ImportError:
    set_xla_metadata = None  # type: ignore[assignment]


def with_compiler_hints(value: Any, **hints: str) -> Any:
    """`value`, with hints to the compiler about the call that made it. They change no result."""
    return value if set_xla_metadata is None else set_xla_metadata(value, **hints)


@cache
def core_devices(count: int) -> tuple[Any, ...]:
    """From a client apart from JAX's own, so `jax.devices()` stays as the user has it.

    jaxlib does not promise this call. Without it there are none, and one device does the work.
    """
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(num_devices=count)
        return tuple(client.devices())
    except (ImportError, TypeError):
        return ()
