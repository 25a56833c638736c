"""What the page may ask of a campaign. Labelling needs only its folder, and not its data."""

import io
import threading
import time
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import flask
import numpy as np

from domi_jax.campaign.classes import set_task
from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.identity.description import photo_digest
from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.labels import journal
from domi_jax.campaign.labels.parsing import REGRESSION, ParsedLabels
from domi_jax.campaign.labels.typed import read_typed, search_classes
from domi_jax.campaign.record import RecordedRow
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.files import JsonObject
from domi_jax.core.formatting import listed
from domi_jax.core.labels import TASKS
from domi_jax.core.progress import Progress, silent, without_notices
from domi_jax.core.shell import shell_line
from domi_jax.data.images.rows import ImageRows, open_file
from domi_jax.labelling.app.analysis import BackgroundJobs, Findings, review_findings
from domi_jax.labelling.app.scores import progress_findings
from domi_jax.labelling.app.snapshot import Snapshot, data_files, file_states
from domi_jax.labelling.pictures import picture_of_file, picture_of_row
from domi_jax.loading.campaigns import load_campaign

MAX_NAME_LENGTH = 60

Handler = Callable[..., JsonObject | flask.Response | None]
Routes = dict[str, Handler]
"""Handlers by method and path, as in "GET cells/<key>". Those of POST get the request's body."""


class RefusedError(DomiError):
    """A request that will never work, however often it is sent."""


class NotReadyError(DomiError):
    """A request that needs the data, which is still being read."""


class LoadedCampaign(NamedTuple):
    campaign: LabelledCampaign
    snapshot: Snapshot


class Session:
    """Follows the campaign in `folder`, and answers the page's requests."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.jobs = folder, BackgroundJobs()
        self._lock = threading.Lock()
        self._file_states, self._snapshot = file_states([folder]), Snapshot.read(folder)
        self._read_error = ""
        if not self._snapshot.files.rounds:
            raise DomiError(
                f"the campaign in {folder} has recorded no rows yet; name its data once, as in: "
                f"domi suggest DATA --rows 50 --out {shell_line(folder)}"
            )
        self._loaded: LoadedCampaign | None = None
        self._findings = Findings({})

    def routes(self) -> Routes:
        return {
            "GET state": lambda: self.state(flask.request.args),
            "GET cells/<key>": self.cells,
            "POST reading": self.reading,
            "POST labels": self.save_labels,
            "POST undo": self.undo_labels,
            "POST task": self.set_task,
        }

    def snapshot(self) -> Snapshot:
        """The folder as it is now. While it cannot be read, as it last was."""
        with self._lock:
            record = self._snapshot.files.campaigns[0]
            states = file_states([self.folder, *record.linked_paths, *data_files(record)])
            if states != self._file_states or self._read_error:
                try:
                    self._snapshot, self._read_error = Snapshot.read(self.folder), ""
                except DomiError as error:
                    self._read_error = str(error)
                self._file_states = states
            return self._snapshot

    @property
    def files(self) -> CampaignFiles:
        return self.snapshot().files

    def campaign(self, progress: Progress) -> LabelledCampaign:
        """With its data, which is read again only if it may have changed. Call it in a job."""
        return self.campaign_if_read(progress) or self._load(self.snapshot(), progress, None)

    def campaign_if_read(self, progress: Progress = silent) -> LabelledCampaign | None:
        """None if the data would have to be read first."""
        loaded, snapshot = self._loaded, self.snapshot()
        if loaded is None or loaded.snapshot.data_version != snapshot.data_version:
            return None
        if loaded.snapshot is snapshot:
            return loaded.campaign
        return self._load(snapshot, progress, loaded.campaign.as_read)

    def state(self, query: Mapping[str, str]) -> JsonObject:
        """The jobs, and each part of the state whose version the `query` does not name.

        Labels from the page start an analysis only if the query asks for it, since it slows the
        labelling down. Any other change does so at once, and a reload repeats a failed one.
        """
        status = self.jobs.status()  # first, so that the snapshot has what a finished job wrote
        snapshot, findings = self.snapshot(), self._findings
        is_stale = findings.revision != snapshot.revision
        is_due = findings.setup_version != snapshot.setup_version
        is_due |= is_stale and bool(query.get("analyse"))
        is_due |= not findings.content and "findings" not in query
        if is_due and not (status["jobs"] or self._read_error):
            self.jobs.start("analysis", self._analyse, "Working out the score and suggestions")
            status = self.jobs.status()
        parts = snapshot.parts | {"findings": findings.content}
        versions = snapshot.versions | {"findings": findings.version}
        return {
            **{name: part for name, part in parts.items() if query.get(name) != versions[name]},
            **status,
            "versions": versions,
            "revision": snapshot.revision,
            "isStale": is_stale,
            "readError": self._read_error,
            "now": round(1000 * time.time()),
        }

    def cells(self, key: str) -> JsonObject:
        row = self._recorded_row(key)
        texts = row.record.rows.texts
        return {"cells": [[name, cell, name in texts] for name, cell in row.shown_cells.items()]}

    def picture(self, key: str, side: int) -> bytes:
        """From its old path if that still has the recorded pixels, and else from the data."""
        recorded = self._recorded_row(key)
        record, digests = recorded.record, recorded.record.rows.digests
        if record.rows.kind not in ("photo", "molecule"):
            raise RefusedError("this row has no picture")
        if record.photo_root is not None:
            # Pillow's decoders raise errors of many types.
            with suppress(Exception), open_file(record.photo_root, str(recorded.origin)) as file:
                content = file.read()
                if photo_digest(io.BytesIO(content)) == digests[recorded.position]:
                    return picture_of_file(io.BytesIO(content), side, record.grey_range)
        campaign = self._loaded.campaign if self._loaded else None
        if campaign is None or key not in campaign.matches.by_key:
            if self.jobs.status()["jobs"]:
                raise NotReadyError("the data is still being read")
            raise RefusedError(f"{recorded.name} is not found, or is no longer what it was")
        data, row = campaign.row_as_read(campaign.matches.by_key[key].row)
        if record.photo_root is not None and isinstance(data.photos, ImageRows):
            digest_now = next(data.photos.each(photo_digest, np.array([row])))
            if digest_now != digests[recorded.position]:  # replaced since the data was read
                raise RefusedError(f"{recorded.name} is no longer what it was")
        return picture_of_row(data, row, side)

    def reading(self, request: JsonObject) -> JsonObject:
        """What a typed text may mean, the likeliest first, and whether that is certain."""
        text, labels = str(request.get("text")), self._parsed_labels()
        typed = read_typed(text, labels)
        if labels.task == REGRESSION:
            known = list(typed.choices or filter(None, [typed.label]))
        else:
            exact = [] if typed.is_new or not typed.label else [typed.label]
            # A key ends up here if a class's name starts with it.
            keys = self._snapshot.class_keys
            keyed = [name for name in labels.classes if keys.get(name) == text]
            found = search_classes(text, labels.classes)
            known = list(dict.fromkeys([*exact, *keyed, *found, *typed.choices]))
        offers: list[JsonObject] = [{"label": label} for label in known]
        if typed.is_new:
            offers.append({"label": typed.label, "isNew": True})
        is_doubted = typed.is_new and bool(known or self._snapshot.files.campaigns[0].classes)
        return {
            "offers": offers,
            "isCertain": bool(typed.label) and not is_doubted,
            "fault": "" if known else typed.refusal,
        }

    def save_labels(self, request: JsonObject) -> None:
        """Returns only once the labels are on the disk."""
        entries, milliseconds = request.get("entries"), request.get("time")
        if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
            raise RefusedError("labels must come as a list of entries")
        if not (isinstance(milliseconds, int) and 0 < milliseconds < 2**44):
            raise RefusedError("labels need the time at which they were given")
        journal.append(
            self.folder,
            _name(request, "person"),
            list(map(self._journal_entry, entries)),
            action=_name(request, "action"),
            time=datetime.fromtimestamp(milliseconds / 1000, UTC),
        )

    def undo_labels(self, request: JsonObject) -> None:
        journal.undo(self.folder, _name(request, "person"), _name(request, "action"))

    def set_task(self, request: JsonObject) -> JsonObject:
        if (task := request.get("task")) not in TASKS:
            raise RefusedError("the labels must be classes or numbers")
        before = self.snapshot().labels
        try:
            set_task(self.folder, str(task))
        except DomiError as error:
            if not (before and before.classes) or isinstance(error.__cause__, OSError):
                raise
            raise RefusedError(
                f"the labels so far are not all numbers: {listed(before.classes, 5)}"
            ) from error
        return {"undo": before and {"path": "task", "body": {"task": before.task}}}

    def _load(
        self, snapshot: Snapshot, progress: Progress, as_read: DomainData | None
    ) -> LabelledCampaign:
        with without_notices():
            campaign = load_campaign(self.folder, progress, as_read)
        self._loaded = LoadedCampaign(campaign, snapshot)
        return campaign

    def _analyse(self, progress: Progress) -> None:
        from domi_jax.labelling.progress.summary import summarize_campaign  # imports JAX

        snapshot = self.snapshot()
        content: JsonObject = {}
        try:
            with without_notices():
                summary = summarize_campaign(self.campaign(progress), progress)
                content = {**review_findings(summary), "progress": progress_findings(summary)}
        finally:  # after a failure too, so that it is not repeated on the same labels
            self._findings = Findings(content, snapshot.revision, snapshot.setup_version)

    def _parsed_labels(self) -> ParsedLabels:
        if (labels := self._snapshot.labels or self.snapshot().labels) is None:
            raise RefusedError("say first whether the labels are classes or numbers")
        return labels

    def _recorded_row(self, key: object) -> RecordedRow:
        """Any key that the page knows is in the last snapshot, so the folder is not read again."""
        recorded = self._snapshot.files.recorded
        if not isinstance(key, str) or key not in recorded:
            raise RefusedError("this campaign has not asked for such a row")
        return recorded[key]

    def _journal_entry(self, entry: JsonObject) -> JsonObject:
        row, text = self._recorded_row(entry.get("key")), entry.get("label")
        overrules = entry.get("overrules") or []
        if not (
            isinstance(overrules, list) and all(isinstance(t, str) for t in [text, *overrules])
        ):
            raise RefusedError("a label, and those that it overrules, must be text")
        if overrules and not entry.get("reviewed"):
            raise RefusedError("a label overrules others only under review")
        typed = read_typed(str(text), self._parsed_labels())
        if text and not typed.label:
            raise RefusedError(typed.refusal or typed.question)
        marks = {name: True for name in ("suggested", "reviewed") if entry.get(name)}
        ruling = {"overrules": overrules} if overrules else {}
        return {"key": entry["key"], "row": row.name, "label": typed.label, **marks, **ruling}


def _name(request: JsonObject, field: str) -> str:
    """In valid, normalized Unicode, and with single spaces."""
    text = request.get(field)
    if not (isinstance(text, str) and text.strip() and len(text) <= MAX_NAME_LENGTH):
        raise RefusedError(f"the {field} must have a name of 1 to {MAX_NAME_LENGTH} characters")
    return " ".join(unicodedata.normalize("NFC", text.encode(errors="replace").decode()).split())
