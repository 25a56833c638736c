"""The app's slow work: jobs that run in the background, and their findings for the page."""

import logging
import queue
import threading
from collections.abc import Callable
from contextvars import Context, copy_context

from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.labels.parsing import REGRESSION
from domi_jax.core.errors import DomiError
from domi_jax.core.files import Json
from domi_jax.core.progress import Progress
from domi_jax.core.types import Name
from domi_jax.report.score import format_interval, format_score
from domi_jax.scoring.metrics import find_metric

Job = Callable[[Progress], None]


class BackgroundJobs:
    """Runs one job at a time. Its thread ends with the program, so a job must write atomically."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[tuple[str, Job, Context]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._names: list[str] = []  # of the running job, and then of those that wait
        self._progress: tuple[str, int, int] | None = None
        self._errors: dict[str, str] = {}
        threading.Thread(target=self._run_jobs, daemon=True).start()

    def start(self, name: str, job: Job, even_if_running: bool = False) -> None:
        """Queue the job, unless one of that name is waiting or running already."""
        with self._lock:
            if name not in (self._names[1:] if even_if_running else self._names):
                self._names.append(name)
                self._errors.pop(name, None)
                self._queue.put((name, job, copy_context()))

    def status(self) -> dict[str, Json]:
        with self._lock:
            return {"jobs": [*self._names], "progress": self._progress, "errors": {**self._errors}}

    def _set_progress(self, task: str, done: int, total: int) -> None:
        self._progress = task, int(done), int(total)

    def _run_jobs(self) -> None:
        while True:
            name, job, context = self._queue.get()
            failure = {}
            try:
                context.run(job, self._set_progress)
            except DomiError as error:
                failure = {name: str(error)}
            except Exception as error:  # people must be able to go on labelling
                logging.getLogger(__name__).exception("The job %s has failed.", name)
                failure = {name: f"an unexpected fault ({error!r}); the terminal has the details"}
            with self._lock:
                self._names.pop(0)
                self._progress, self._errors = None, self._errors | failure


def findings_for_page(campaign: LabelledCampaign, progress: Progress) -> dict[str, Json]:
    """The scores, the advice, the suggested labels and the cases to review, with rows as keys."""
    from domi_jax.labelling.progress.summary import summarize_campaign  # imports JAX

    summary = summarize_campaign(campaign, progress)
    scores, advice = summary.scores, summary.advice
    scale = 100 if campaign.labels.unit == "%" else 1

    def label_text(label: Name) -> str:
        return f"{scale * float(label):.4g}" if campaign.data.task == REGRESSION else str(label)

    def key_of(row: int) -> str:
        return campaign.annotations[row][-1].key

    class_table, is_random = summary.class_table, campaign.added.chances > 0
    return {
        "labels": int(campaign.data.labelled.sum()),
        "scores": [
            {
                "name": f"{(metric := find_metric(score.metric)).label} {scores.goal_phrase(goal)}",
                "value": format_score(metric, score.mean),
                "range": format_interval(metric, score),
            }
            for goal, score in scores.by_goal.items()
        ],
        "scoreText": summary.score_sentences,
        "advice": advice.decision,
        "adviceText": advice.sentences,
        "toFind": None if advice.to_find is None else str(advice.to_find),
        "classes": {"cells": class_table.cells(), "note": class_table.note},
        "suggestions": {key: label_text(label) for key, label in summary.suggested_labels.items()},
        "disagreements": {
            key_of(row): [{"text": a.text, "person": a.person} for a in campaign.annotations[row]]
            for row in campaign.disagreements
        },
        # A random row's label must stay independent of the model, so the prediction is not shown.
        "contradicted": {
            key_of(row): None if is_random[row] else label_text(label)
            for row, label in summary.suspects.contradicted.items()
        },
        "shifts": [
            {"warning": run.warning, "keys": list(map(key_of, run.rows))}
            for run in summary.suspects.shifted_runs
        ],
    }
