"""How the library tells a caller what it is doing. It prints nothing itself."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the units done and the units in all."""

notices = logging.getLogger("domi_jax")
"""The library's messages to the user, such as a warning about how a file was read."""
_notices_enabled = ContextVar("notices_enabled", default=True)
notices.addFilter(lambda record: _notices_enabled.get())


@contextmanager
def without_notices() -> Iterator[None]:
    """Drop this thread's notices. Those of other threads are still given."""
    token = _notices_enabled.set(False)
    try:
        yield
    finally:
        _notices_enabled.reset(token)


def silent(task: str, done: int, total: int) -> None:
    """The default `Progress`."""
