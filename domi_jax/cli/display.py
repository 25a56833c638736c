"""Progress bars and notices, on standard error."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from domi_jax.core.progress import Progress, notices

SECONDS_BETWEEN_LINES = 30


class _NoticePrinter(logging.Handler):
    """Prints each notice once, since every seed of a sweep would repeat it."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console, self._printed = console, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._printed:
            self._printed.add(text)
            self._console.out(text, highlight=False)


class _ProgressLines:
    """Progress as a line now and then: for logs and notebooks, where a bar cannot be redrawn."""

    def __init__(self) -> None:
        self._last_line_time = time.monotonic()
        self._starts: dict[str, tuple[float, int]] = {}

    def __call__(self, task: str, done: int, total: int) -> None:
        now = time.monotonic()
        started, done_at_start = self._starts.setdefault(task, (now, done))
        if done >= total:
            del self._starts[task]
        elif (
            done > done_at_start
            and now - max(self._last_line_time, started) > SECONDS_BETWEEN_LINES
        ):
            left = timedelta(
                seconds=round((now - started) / (done - done_at_start) * (total - done))
            )
            notices.info("%s: %d of %d, %s left", task, done, total, left)
            self._last_line_time = now


@contextmanager
def display() -> Iterator[Progress]:
    """Within it, notices are printed, and what it yields shows progress."""
    console = Console(stderr=True, force_jupyter=False)
    handler, level, propagate = _NoticePrinter(console), notices.level, notices.propagate
    notices.addHandler(handler)
    notices.setLevel(logging.INFO)
    notices.propagate = False
    try:
        if console.is_terminal:
            with _progress_bars(console) as progress:
                yield progress
        else:
            yield _ProgressLines()
    finally:
        notices.removeHandler(handler)
        notices.setLevel(level)
        notices.propagate = propagate


@contextmanager
def _progress_bars(console: Console) -> Iterator[Progress]:
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
    )
    tasks: dict[str, bars.TaskID] = {}
    with bars.Progress(
        *columns, console=console, transient=True, speed_estimate_period=3600
    ) as live:

        def update(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = live.add_task(task, total=total, completed=done)
            live.update(tasks[task], completed=done, total=total)
            if done >= total:
                live.remove_task(tasks.pop(task))

        yield update
