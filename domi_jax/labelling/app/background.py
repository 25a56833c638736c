"""Slow work for the app, one job at a time, while the page stays quick."""

import logging
import queue
import threading
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any

from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress

Job = Callable[[Progress], None]


class Background:
    """Its thread ends with the program. All that a job writes is written atomically."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[str, Job, Context]] = queue.SimpleQueue()
        self._lock, self._names = threading.Lock(), list[str]()
        self._progress: tuple[str, int, int] | None = None
        self._errors: dict[str, str] = {}
        threading.Thread(target=self._work, daemon=True).start()

    def start(self, name: str, job: Job, again: bool = False) -> None:
        """Not if such a job waits already, nor, unless `again`, if one is running."""
        with self._lock:
            if name not in self._names[1 if again else 0 :]:
                self._names.append(name)
                self._errors.pop(name, None)
                self._jobs.put((name, job, copy_context()))

    def status(self) -> dict[str, Any]:
        with self._lock:
            return {"jobs": [*self._names], "progress": self._progress, "errors": {**self._errors}}

    def _note(self, task: str, done: int, total: int) -> None:
        self._progress = task, int(done), int(total)

    def _work(self) -> None:
        while True:
            name, job, context = self._jobs.get()
            failure = {}
            try:
                context.run(job, self._note)
            except DomiError as error:
                failure = {name: str(error)}
            except Exception as error:  # people must be able to go on labelling
                logging.getLogger(__name__).exception("The job %s has failed.", name)
                failure = {name: f"an unexpected fault ({error!r}); the terminal has the details"}
            with self._lock:
                self._names.pop(0)
                self._progress, self._errors = None, self._errors | failure
