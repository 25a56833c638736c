"""How the library tells a caller what it is doing. It prints nothing itself."""

import logging
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the units done and the units in all."""

notices = logging.getLogger("domi_jax")


def silent(task: str, done: int, total: int) -> None:
    """The default `Progress`."""
