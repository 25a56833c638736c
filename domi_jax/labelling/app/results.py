"""The routes of the view Next: rounds, the model, counts and predictions.

Each is a library call in a background job. Those calls are imported late, since they load JAX.
"""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

import flask
import numpy as np

from domi_jax.campaign.folder import SIZE_OPTIONS, remembered_settings
from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.labels.parsing import REGRESSION
from domi_jax.core.batches import BATCH_SIZE, keep_rows
from domi_jax.core.csv_writing import columns_as_csv
from domi_jax.core.errors import DomiError
from domi_jax.core.files import JsonObject
from domi_jax.core.formatting import counted
from domi_jax.core.progress import Progress, without_notices
from domi_jax.core.selection import Selection, select_all_domains
from domi_jax.labelling.app.browsing import LabelBrowser
from domi_jax.labelling.app.classes import ClassEditor
from domi_jax.labelling.app.download import labels_and_predictions
from domi_jax.labelling.app.scores import table_json
from domi_jax.labelling.app.session import RefusedError, Routes, Session
from domi_jax.loading.campaigns import load_campaign
from domi_jax.report.score import score_sentences

if TYPE_CHECKING:
    from domi_jax.report.estimate import Estimate
    from domi_jax.training.result import Result

MODEL_FOLDER = "model"
COVERAGE = 0.9  # of the intervals of predicted numbers
_ROUND_OPTIONS = (*SIZE_OPTIONS, "find", "random", "evenly")
_UNEXPECTED = "an unexpected fault; the terminal has the details"


@dataclass(frozen=True, eq=False)
class Finished:
    """What a job has worked out: what the page shows, and `files` by name.

    Attributes:
        revision: of the folder when the job began.
    """

    shown: JsonObject = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    estimate: "Estimate | None" = None
    revision: str = ""


class Results:
    """Keeps each result until the labels change, so that all tabs and clicks share one job."""

    def __init__(self, session: Session) -> None:
        self._session, self._finished = session, dict[str, Finished]()
        self._trained: tuple[str, Result] | None = None

    def routes(self) -> Routes:
        return {
            "POST rounds": self.start_round,
            "POST model": self.model,
            "POST counts": self.counts,
            "POST predictions": self.predictions,
            "GET results/<result>/<name>": self.file,
        }

    def start_round(self, request: Mapping[str, Any]) -> None:
        """`after` is the version of the rounds in the page, so that a stale button starts none."""
        options = {name: request[name] for name in _ROUND_OPTIONS if request.get(name) is not None}
        error = _share(request, "error") if request.get("with") else None

        def make_round(progress: Progress) -> None:
            from domi_jax.labelling.suggest import suggest

            if request.get("after") != self._session.snapshot().versions["campaign"]:
                raise DomiError("another round has just been started")
            _check_agreement(self._session.campaign(progress))
            with without_notices():
                model = self._current_model(progress) if error else None
                is_check = request.get("with") == "check"
                suggestion = suggest(
                    self._session.folder,
                    **options,
                    check=model if is_check else None,
                    review=None if is_check else model,
                    error=error,
                    withdraw=True,
                    progress=progress,
                )
            if not len(suggestion.indices):
                raise DomiError(suggestion.instruction)

        self._session.jobs.start("round", make_round, "Choosing the next rows")

    def model(self, request: JsonObject) -> JsonObject:
        """It replaces the campaign's saved model, so it starts only on request."""
        if request.get("start"):
            self._start("model", "Training the model", self._save_model)
        return self._reply("model")

    def counts(self, request: JsonObject) -> JsonObject:
        reply = self._current("counts", "Counting", self._count)
        estimate = self._finished.get("counts", Finished()).estimate
        precision = request.get("precision")
        if estimate is None or not (isinstance(precision, int | float) and precision > 0):
            return reply
        labels = estimate.labels_for(precision, each_domain=bool(request.get("eachDomain")))
        return {**reply, "labelsNeeded": labels}

    def predictions(self, request: JsonObject) -> JsonObject:
        error = _share(request, "error")
        name = f"predictions-{error:g}"
        return self._current(name, "Predicting", lambda progress: self._predict(error, progress))

    def file(self, result: str, name: str) -> flask.Response:
        if (content := self._finished.get(result, Finished()).files.get(name)) is None:
            raise RefusedError("that result has been replaced; ask for it again")
        return flask.send_file(io.BytesIO(content), download_name=name)

    def _current(self, name: str, title: str, work: Callable[[Progress], Finished]) -> JsonObject:
        """The result, or while it is out of date the old one, which then says `isWorking`."""
        reply = self._reply(name)
        if reply["isStale"]:
            self._start(name, title, work)
        elif "error" in reply:  # its cause may be mended, so whoever asks next tries again
            self._finished.pop(name, None)
        return {**reply, "isWorking": reply["isStale"]}

    def _start(self, name: str, title: str, work: Callable[[Progress], Finished]) -> None:
        """A failure is a result too, so that the page stops asking."""

        def job(progress: Progress) -> None:
            revision, finished = self._session.snapshot().revision, Finished({"error": _UNEXPECTED})
            try:
                with without_notices():
                    _check_agreement(self._session.campaign(progress))
                    finished = work(progress)
            except DomiError as error:
                finished = Finished({"error": str(error)})
            finally:
                kept = {
                    other: result
                    for other, result in self._finished.items()
                    if result.revision == revision or not other.startswith("predictions")
                }
                self._finished = kept | {name: replace(finished, revision=revision)}

        self._session.jobs.start(name, job, title)

    def _reply(self, name: str) -> JsonObject:
        is_working = name in cast(list[str], self._session.jobs.status()["jobs"])
        finished = self._finished.get(name, Finished())
        return {
            **finished.shown,
            "files": {f: f"api/results/{name}/{f}?{finished.revision}" for f in finished.files},
            "isWorking": is_working,
            "isStale": finished.revision != self._session.snapshot().revision,
        }

    def _current_model(self, progress: Progress) -> "Result":
        """Of the labels so far. It is not saved, since the saved model may be another learner's."""
        from domi_jax.training.api import train

        revision, campaign = self._session.snapshot().revision, self._session.campaign(progress)
        _check_can_train(campaign)
        if self._trained is None or self._trained[0] != revision:
            model = train(self._session.folder, _rows_to_learn(campaign), progress=progress)
            self._trained = revision, model
        return self._trained[1]

    def _save_model(self, progress: Progress) -> Finished:
        from domi_jax.training.api import train
        from domi_jax.training.result import MODEL_FILE

        _check_can_train(self._session.campaign(progress))
        folder = self._session.folder / MODEL_FOLDER
        model = train(self._session.folder, out=folder, overwrite=True, progress=progress)
        score = model.score or model.score_within
        sentences = score_sentences(score, model.backbone, model.score is not None)[:1]
        return Finished(
            {"sentences": [f"The model is saved in {folder}.", *sentences]},
            {MODEL_FILE: (folder / MODEL_FILE).read_bytes()},
        )

    def _count(self, progress: Progress) -> Finished:
        from domi_jax.prediction.estimate import TooFewLabelsError, estimate

        try:
            result = estimate(self._session.folder, progress=progress)
        except TooFewLabelsError as error:
            return Finished({"tooFew": error.cause, "labelsToAsk": error.rows})
        wide, narrow = result.plot(), result.plot(columns=1)
        shown: JsonObject = {
            "sentences": result.sentences,
            "overall": table_json(result.overall_table()) if result.task != REGRESSION else None,
            "byDomain": list(map(table_json, result.domain_tables())),
            "caption": wide.caption,
            "labelsToAsk": result.labels_to_ask,
            "isExact": bool(result.labelled[0] == result.sizes[0]),
        }
        files = {"counts.png": wide.png, "counts-narrow.png": narrow.png}
        return Finished(shown, files | {"counts.csv": columns_as_csv(result.columns())}, result)

    def _predict(self, error: float, progress: Progress) -> Finished:
        """Without a bound the table still has the predictions, and without a model the labels."""
        campaign = load_campaign(self._session.folder, progress)
        data, model, predictions = campaign.data, None, None
        shown: JsonObject = {}
        try:
            model = self._current_model(progress)
            if model.class_names:
                predictions = model.predictions(data, error=error, progress=progress)
            else:
                predictions = model.predictions(data, coverage=COVERAGE, progress=progress)
        except DomiError as failure:
            shown = {"noBound" if model else "noModel": str(failure)}
            predictions = model.predictions(data, progress=progress) if model else None
        if predictions is not None and (acceptance := predictions.acceptance) is not None:
            accepted = int(acceptance.accepted.sum())
            shown = {
                "sentences": acceptance.sentences,
                "answered": int(campaign.answered.sum()),
                "accepted": accepted,
                "toReview": int((~campaign.answered).sum()) - accepted,
                "checks": acceptance.checks,
            }
        table = columns_as_csv(labels_and_predictions(campaign, predictions))
        return Finished(shown, {"labels-and-predictions.csv": table})


def routes(session: Session) -> Routes:
    """Those of the views Classes, Labels so far and Next."""
    browser = LabelBrowser(session)
    editor = ClassEditor(session.folder, browser)
    return browser.routes() | editor.routes() | Results(session).routes()


def _share(request: JsonObject, name: str) -> float:
    share = request.get(name)
    if not (isinstance(share, int | float) and 0 < share < 1):
        raise RefusedError("the share of wrong predictions must lie between 0% and 100%")
    return share


def _check_agreement(campaign: LabelledCampaign) -> None:
    try:
        with without_notices():
            campaign.check_agreement()
    except DomiError as error:
        rows = counted(len(campaign.disagreements), "row")
        raise DomiError(f"the labels of {rows} disagree; settle that in Review first") from error


def _rows_to_learn(campaign: LabelledCampaign) -> Selection | None:
    """None for all. A network is not trained again without a check's rows, so it must skip them."""
    from domi_jax.learners import find_learner

    learner = remembered_settings(campaign.record.folder, "learner").get("learner")
    checks = [r.round for r in campaign.files.rounds if r.purpose == "check" and not r.withdrawn]
    if not (checks and learner and find_learner(learner).has_epochs):
        return None
    everything = select_all_domains(campaign.data, BATCH_SIZE, 0)
    selection = keep_rows(everything, ~np.isin(campaign.added.rounds, checks))
    return replace(selection, fingerprint=campaign.data.own_fingerprint(selection.indices))


def _check_can_train(campaign: LabelledCampaign) -> None:
    data = campaign.data
    if data.y is None or len(set(data.y[data.labelled].tolist())) < 2:
        raise DomiError("a model needs two different labels")
