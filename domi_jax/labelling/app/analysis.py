"""The app's slow work: jobs that run in the background, and their findings for the page."""

import logging
import queue
import threading
from collections.abc import Callable
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from domi_jax.campaign.labels.parsing import REGRESSION
from domi_jax.campaign.labels.typed import label_text
from domi_jax.core.errors import DomiError
from domi_jax.core.files import JsonObject
from domi_jax.core.progress import Progress
from domi_jax.core.threads import one_blas_thread
from domi_jax.core.types import Name
from domi_jax.labelling.app.snapshot import answer_json, version_of

if TYPE_CHECKING:
    from domi_jax.labelling.progress.summary import CampaignSummary

Job = Callable[[Progress], None]


class BackgroundJobs:
    """Runs one job at a time. Its thread ends with the program, so a job must write atomically."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[tuple[str, Job, Context]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._titles: dict[str, str] = {}  # by name: the running job, and then those that wait
        self._progress: tuple[str, int, int] | None = None
        self._errors: dict[str, str] = {}
        threading.Thread(target=self._run_jobs, daemon=True).start()

    def start(self, name: str, job: Job, title: str) -> None:
        """Queue the job, unless one of that name is waiting or running already.

        The page shows its `title` while it runs.
        """
        with self._lock:
            if name not in self._titles:
                self._titles[name] = title
                self._errors.pop(name, None)
                self._queue.put((name, job, copy_context()))

    def status(self) -> JsonObject:
        with self._lock:
            return {
                "jobs": [*self._titles],
                "jobTitle": next(iter(self._titles.values()), ""),
                "progress": self._progress,
                "errors": {**self._errors},
            }

    def _set_progress(self, task: str, done: int, total: int) -> None:
        self._progress = task, int(done), int(total)

    def _run_jobs(self) -> None:
        while True:
            name, job, context = self._queue.get()
            failure = {}
            try:
                with one_blas_thread:
                    context.run(job, self._set_progress)
            except DomiError as error:
                failure = {name: str(error)}
            except Exception as error:  # people must be able to go on labelling
                logging.getLogger(__name__).exception("The job %s has failed.", name)
                failure = {name: f"an unexpected fault ({error!r}); the terminal has the details"}
            with self._lock:
                del self._titles[name]
                self._progress, self._errors = None, self._errors | failure


@dataclass(frozen=True)
class Findings:
    """What an analysis found, which is nothing if it failed, and the versions that it rests on."""

    content: JsonObject
    revision: str = ""
    setup_version: str = ""

    @cached_property
    def version(self) -> str:
        return version_of(self.content)


def review_findings(summary: "CampaignSummary") -> JsonObject:
    """The suggested labels and the cases to review, with rows as keys."""
    campaign = summary.campaign
    assert campaign is not None

    def predicted_text(label: Name) -> str:
        is_number = campaign.data.task == REGRESSION
        return label_text(float(f"{label:.4g}") if is_number else label, campaign.labels)

    def key_of(row: int) -> str:
        return campaign.annotations[row][-1].key

    def answers_from_elsewhere(row: int) -> list[JsonObject]:
        """The data's own label, and those given under another key of the same row."""
        own = campaign.files.annotations_by_key[key_of(row)]
        return [
            answer_json(a, campaign.labels, True) for a in campaign.annotations[row] if a not in own
        ]

    is_random = campaign.added.chances > 0
    return {
        "suggestions": {k: predicted_text(label) for k, label in summary.suggested_labels.items()},
        "otherAnswers": {
            key_of(row): answers_from_elsewhere(row) for row in campaign.disagreements
        },
        # A random row's label must stay independent of the model, so the prediction is not shown.
        "contradicted": {
            key_of(row): None if is_random[row] else predicted_text(label)
            for row, label in summary.suspects.contradicted.items()
        },
        "shifts": [
            {"warning": run.warning, "keys": list(map(key_of, run.rows))}
            for run in summary.suspects.shifted_runs
        ],
    }
