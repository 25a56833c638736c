"""What the page may ask of a campaign. Labelling needs only its folder, and not its data."""

import io
import math
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.campaign.files import CampaignFiles, read_campaign_files
from domi_jax.campaign.folder import SIZE_OPTIONS
from domi_jax.campaign.identity.description import photo_digest
from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.labels import journal
from domi_jax.campaign.labels.annotations import CANNOT_TELL, Annotation, effective_annotations
from domi_jax.campaign.labels.parsing import REGRESSION, ParsedLabels, parse_labels
from domi_jax.campaign.record import Campaign, RecordedRow
from domi_jax.core.errors import DomiError
from domi_jax.core.files import Json, JsonObject
from domi_jax.core.formatting import quoted
from domi_jax.core.labels import TASKS
from domi_jax.core.locks import locked_folder
from domi_jax.core.progress import Progress, without_notices
from domi_jax.core.row_hashes import hex_digest
from domi_jax.data.columns import numbers
from domi_jax.data.columns.parsing import FLOAT32_MAX
from domi_jax.data.images.rows import ImageRows, open_file
from domi_jax.labelling.app.analysis import BackgroundJobs, findings_for_page
from domi_jax.labelling.pictures import picture_of_file, picture_of_row
from domi_jax.loading.campaigns import load_campaign

MAX_LABEL_LENGTH, MAX_NAME_LENGTH = 200, 60


class RefusedError(DomiError):
    """A request that will never work, however often it is sent."""


class NotReadyError(DomiError):
    """A request that needs the data, which is still being read."""


class Session:
    """Each public method answers one route of `server.py`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._jobs = folder, BackgroundJobs()
        self._files = read_campaign_files([folder])
        if not self._files.rounds:
            raise DomiError(
                f"the campaign in {folder} has recorded no rows yet; name its data once, as in: "
                f"domi suggest DATA --rows 50 --out {folder}"
            )
        self._labels = _parse_if_settled(self._files)
        # The analysis reads the data, and sets these.
        self._has_started_analysis = False
        self._campaign: LabelledCampaign | None = None
        self._findings: JsonObject = {}

    def campaign(self) -> JsonObject:
        """Every row that was asked for, and the `answers`."""
        files, labels = self._reload()
        settings = files.campaigns[0].settings
        hidden_keys = files.withdrawn_keys - files.annotations_by_key.keys()
        return {
            "name": self._folder.resolve().name,
            "id": hex_digest(bytes(self._folder.resolve())),
            "request": {name: settings[name] for name in SIZE_OPTIONS if name in settings},
            "rows": [
                _row_json(key, row) for key, row in files.recorded.items() if key not in hidden_keys
            ],
            **_answers_json(files, labels),
        }

    def answers(self) -> JsonObject:
        """All labels as the folder has them now, since other tabs and people write there too."""
        files, labels = self._reload()
        return _answers_json(files, labels)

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
        campaign = self._campaign
        if campaign is None or key not in campaign.matches.by_key:
            if self.analysis()["jobs"]:
                raise NotReadyError("the data is still being read")
            raise RefusedError(f"{recorded.name} is not found, or is no longer what it was")
        data, row = campaign.row_as_read(campaign.matches.by_key[key].row)
        if record.photo_root is not None and isinstance(data.photos, ImageRows):
            digest_now = next(data.photos.each(photo_digest, np.array([row])))
            if digest_now != digests[recorded.position]:  # replaced since the data was read
                raise RefusedError(f"{recorded.name} is no longer what it was")
        return picture_of_row(data, row, side)

    def save_labels(self, request: JsonObject) -> JsonObject:
        """Returns only once the labels are on the disk, with their texts as they were saved."""
        person = _checked_text(request.get("person"), "name", MAX_NAME_LENGTH)
        entries = request.get("entries")
        if not (person and isinstance(entries, list) and all(isinstance(e, dict) for e in entries)):
            raise RefusedError("labels need a person's name, and a list of entries")
        lines = list(map(self._journal_entry, entries))
        journal.append(self._folder, person, lines)
        return {"texts": [line["label"] for line in lines]}

    def set_task(self, request: JsonObject) -> JsonObject:
        if (task := request.get("task")) not in TASKS:
            raise RefusedError("the labels must be classes or numbers")
        with locked_folder(self._folder, "suggest"):
            record = Campaign.load(self._folder)
            if record.task not in (None, task):
                raise RefusedError("that has been settled meanwhile; reload the page")
            record = replace(record, task=str(task))
            # This raises if the labels on the sheets do not fit the task.
            _parse_if_settled(read_campaign_files([self._folder], unsaved=record))
            record.save()
        return self.answers()

    def analysis(self) -> JsonObject:
        """The state of the jobs, and the latest findings."""
        if not self._has_started_analysis:  # not in __init__, where it would delay the page
            self.start_analysis()
        return self._jobs.status() | {"findings": self._findings}

    def start_analysis(self) -> None:
        self._has_started_analysis = True
        self._jobs.start("analysis", self._analyse, even_if_running=True)

    def start_round(self, request: Mapping[str, Any]) -> None:
        names = (*SIZE_OPTIONS, "find")
        options = {name: request[name] for name in names if request.get(name) is not None}

        def make_round(progress: Progress) -> None:
            from domi_jax.labelling.suggest import suggest  # imports JAX

            rows_before = len(self._files.recorded)
            with without_notices():
                suggestion = suggest(self._folder, **options, progress=progress)
            self._campaign = None  # the data may have grown, so read it again
            self.start_analysis()
            files, _ = self._reload()
            if len(files.recorded) == rows_before:  # the first paragraph says why
                raise DomiError(repr(suggestion).partition("\n\n")[0].replace("\n", " "))

        self._jobs.start("round", make_round)

    def _analyse(self, progress: Progress) -> None:
        with without_notices():
            as_read = self._campaign.as_read if self._campaign else None
            self._campaign = campaign = load_campaign(self._folder, progress, as_read)
            self._findings = findings_for_page(campaign, progress)

    def _reload(self) -> tuple[CampaignFiles, ParsedLabels | None]:
        files = read_campaign_files([self._folder])
        labels = _parse_if_settled(files)
        self._files, self._labels = files, labels
        return files, labels

    def _recorded_row(self, key: object) -> RecordedRow:
        if not isinstance(key, str) or key not in self._files.recorded:
            raise RefusedError("this campaign has not asked for such a row")
        return self._files.recorded[key]

    def _journal_entry(self, entry: JsonObject) -> JsonObject:
        row = self._recorded_row(entry.get("key"))
        label = _checked_text(entry.get("label"), "label", MAX_LABEL_LENGTH)
        if self._labels is None:
            raise RefusedError("say first whether the labels are classes or numbers")
        if self._labels.task == REGRESSION and label not in ("", CANNOT_TELL):
            label = _number_with_unit(label, self._labels.unit)
        overrules = entry.get("overrules") or []
        if not isinstance(overrules, list) or not all(isinstance(text, str) for text in overrules):
            raise RefusedError("what a label overrules must be a list of labels")
        return {"key": entry["key"], "row": row.name, "label": label} | _unless_empty(
            suggested=bool(entry.get("suggested")),
            reviewed=bool(entry.get("reviewed")),
            overrules=overrules,
        )


def _parse_if_settled(files: CampaignFiles) -> ParsedLabels | None:
    """None while the labels could still be classes or numbers. The page then asks."""
    record, by_key = files.campaigns[0], files.annotations_by_key
    effective = [label for labels in by_key.values() for label in effective_annotations(labels)]
    try:
        with without_notices():
            parsed = parse_labels(
                effective,
                files.campaigns,
                data_labels=record.seen if record.task else (),
                unit=record.unit,
                exact_names=bool(record.options.get("exact_names")),
            )
    except DomiError:
        if record.task:
            raise
        return None
    return parsed if parsed.is_settled else None


def _row_json(key: str, row: RecordedRow) -> Json:
    """A list, since there may be very many. `loadCampaign` in store.js names its items."""
    record, position = row.record, row.position
    # Each part of the data numbers its bursts and groups from 0.
    burst, group = (
        f"{record.target} {numbers[position]}" if record.target else numbers[position]
        for numbers in (record.bursts, record.groups)
    )
    is_random, has_cells = record.chances[position] > 0, bool(record.rows.shown)
    kind = record.rows.kind
    return [key, record.round, kind, row.domain, row.name, is_random, burst, group, has_cells]


def _answers_json(files: CampaignFiles, labels: ParsedLabels | None) -> JsonObject:
    answers = {}
    for key, annotations in files.annotations_by_key.items():
        effective = effective_annotations(annotations)
        answers[key] = [_answer_json(a, a in effective, labels) for a in annotations]
    return {
        "task": labels.task if labels else None,
        "unit": labels.unit if labels else None,
        "classes": labels.classes if labels else [],
        "answers": answers,
    }


def _answer_json(annotation: Annotation, is_effective: bool, labels: ParsedLabels | None) -> Json:
    label = labels.values.get(annotation, annotation.text) if labels else annotation.text
    if labels and isinstance(label, float):
        label = f"{label * (100 if labels.unit == '%' else 1):.12g}"
    return {
        "label": label,
        "text": annotation.text,
        "person": annotation.person,
        "effective": is_effective,
        **_unless_empty(
            suggested=annotation.prompted,
            overrules=annotation.overrules,
            reviewed=annotation.reviewed,
        ),
    }


def _unless_empty(**fields: Json) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value}


def _checked_text(text: object, noun: str, max_length: int) -> str:
    """In valid, normalized Unicode, and with single spaces."""
    if not isinstance(text, str) or len(text) > max_length:
        raise RefusedError(f"a {noun} must be text of at most {max_length} characters")
    return " ".join(unicodedata.normalize("NFC", text.encode(errors="replace").decode()).split())


def _number_with_unit(label: str, unit: str | None) -> str:
    """The page shows the unit beside the field, and sends a plain number."""
    value = numbers.plain_number(label, "point") if "," not in label else math.nan
    if not abs(value) <= FLOAT32_MAX:
        raise RefusedError(f"{quoted(label)} is not a number")
    return f"{label} {unit}" if unit else label
