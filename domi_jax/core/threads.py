"""Settings that belong to the whole process, changed so that threads cannot undo each other."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

process_wide = threading.RLock()
"""Held for as long as another library's global setting is changed."""


@contextmanager
def unwarned(message: str = "", module: str = "") -> Iterator[None]:
    with process_wide, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message, module=module)
        yield
