"""How the library tells a caller what it is doing. It prints nothing itself."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the units done and the units in all."""

notices = logging.getLogger("domi_jax")
_heard = ContextVar("heard", default=True)
notices.addFilter(lambda record: _heard.get())


@contextmanager
def without_notices() -> Iterator[None]:
    """Those of other threads are still given."""
    token = _heard.set(False)
    try:
        yield
    finally:
        _heard.reset(token)


def silent(task: str, done: int, total: int) -> None:
    """The default `Progress`."""
