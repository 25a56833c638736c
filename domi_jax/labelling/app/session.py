"""What the page may ask of a campaign. Labelling needs only its folder, and not its data."""

import io
import math
import unicodedata
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from domi_jax.campaign.files import CampaignFiles, read_papers
from domi_jax.campaign.identity.photos import digest_of, photo_digest
from domi_jax.campaign.labels import journal
from domi_jax.campaign.labels.annotations import IMPOSSIBLE, Annotation, by_row, standing_answers
from domi_jax.campaign.labels.parsing import NUMBERS, Given, ParsedLabels, meaning_of
from domi_jax.campaign.record import Campaign, RoundRecord
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.core.labels import TASKS
from domi_jax.core.locks import locked_folder
from domi_jax.core.progress import Progress, without_notices
from domi_jax.data.columns import numbers
from domi_jax.data.columns.parsing import FLOAT32_MAX
from domi_jax.data.images.rows import open_file
from domi_jax.labelling.app.background import Background
from domi_jax.labelling.rounds.pictures import picture_of_file, picture_of_row

if TYPE_CHECKING:
    from domi_jax.campaign.merging import LabelledCampaign

LONGEST_LABEL, LONGEST_NAME = 200, 60
_SIZES = ("domains", "rows", "budget")


class RefusedError(DomiError):
    """A request that will never work, however often it is sent."""


class NotReadyError(DomiError):
    """One that needs the data, which is still being read."""


class Session:
    def __init__(self, folder: Path) -> None:
        self._folder, self._background = folder, Background()
        self._opened: LabelledCampaign | None = None
        self._has_begun = False
        self._findings: dict[str, Any] = {}
        self._papers = read_papers([folder])
        if not self._papers.asked:
            raise DomiError(
                f"the campaign in {folder} has recorded no rows yet; name its data once, as in: "
                f"domi suggest DATA --rows 50 --out {folder}"
            )
        self._meaning = self._meaning_in(self._papers)

    def campaign(self) -> dict[str, Any]:
        """Every row that was asked for, by round."""
        papers = self._read_again()
        answered, settings = {answer.key for answer in papers.answers}, papers.campaigns[0].settings
        rows = [
            [key, part.round, part.rows.kind, part.rows.domains[at], part.name(at)]
            + [part.chances[at] > 0]
            + [
                f"{part.target} {numbers[at]}" if part.target else numbers[at]
                for numbers in (part.bursts, part.groups)
            ]
            + [bool(part.rows.shown)]
            for key, (part, at) in papers.places.items()
            if key in answered or not part.withdrawn
        ]
        return {
            "name": self._folder.resolve().name,
            "id": digest_of(bytes(self._folder.resolve())),
            "request": {name: settings[name] for name in _SIZES if name in settings},
            "rows": rows,
            **self._answers(papers),
        }

    def answers(self) -> dict[str, Any]:
        """As the folder has them now, since other tabs and other people write there too."""
        return self._answers(self._read_again())

    def _read_again(self) -> CampaignFiles:
        papers = read_papers([self._folder])
        self._papers, self._meaning = papers, self._meaning_in(papers)
        return papers

    def _meaning_in(self, papers: CampaignFiles) -> ParsedLabels | None:
        """None while it is open whether the labels are classes or numbers. The page then asks."""
        campaign = papers.campaigns[0]
        exact = bool(campaign.options.get("exact_names"))
        given = Given(None, campaign.seen if campaign.task else (), campaign.unit, exact)
        stand = [a for each in by_row(papers.answers, str).values() for a in standing_answers(each)]
        try:
            with without_notices():
                meaning = meaning_of(papers, stand, given)
        except DomiError:
            if campaign.task:
                raise
            return None
        return meaning if meaning.is_settled else None

    def _answers(self, papers: CampaignFiles) -> dict[str, Any]:
        meaning, answers = self._meaning, {}
        for key, given in by_row(papers.answers, str).items():
            stand = standing_answers(given)
            answers[key] = [self._answer(each, each in stand) for each in given]
        return {
            "task": meaning.task if meaning else None,
            "unit": meaning.unit if meaning else None,
            "classes": meaning.classes if meaning else [],
            "answers": answers,
        }

    def _answer(self, answer: Annotation, stands: bool) -> dict[str, Any]:
        value = self._meaning.values.get(answer, answer.text) if self._meaning else answer.text
        if self._meaning and isinstance(value, float):
            value = f"{value * (100 if self._meaning.unit == '%' else 1):.12g}"
        plain = {"label": value, "text": answer.text, "person": answer.person, "stands": stands}
        more = {
            "suggested": answer.prompted,
            "overrules": answer.overrules,
            "reviewed": answer.reviewed,
        }
        return plain | {name: value for name, value in more.items() if value}

    def cells(self, key: str) -> dict[str, Any]:
        part, at = self._place(key)
        rows = part.rows
        return {"cells": [[name, rows.cells[name][at], name in rows.texts] for name in rows.shown]}

    def picture(self, key: str, side: int) -> bytes:
        """The file where it was, if that still has the recorded pixels; else wherever it is now."""
        part, at = self._place(key)
        if part.rows.kind not in ("photo", "molecule"):
            raise RefusedError("this row has no picture")
        if part.photo_root is not None:
            with suppress(Exception), open_file(part.photo_root, part.rows.origins[at]) as file:
                content = file.read()  # Pillow's decoders raise many types
                if photo_digest(io.BytesIO(content)) == part.rows.digests[at]:
                    return picture_of_file(io.BytesIO(content), side, part.grey_range)
        opened = self._opened
        if opened is None or key not in opened.located.spots:
            if self.analysis()["jobs"]:
                raise NotReadyError("the data is still being read")
            raise RefusedError(f"{part.name(at)} is not found, or is no longer what it was")
        data, row = opened.as_read(opened.located.spots[key].row)
        if part.photo_root is not None:  # it may have been replaced since the data was read
            photos: Any = data.photos
            if next(photos.each(photo_digest, np.array([row]))) != part.rows.digests[at]:
                raise RefusedError(f"{part.name(at)} is no longer what it was")
        return picture_of_row(data, row, side)

    def _place(self, key: object) -> tuple[RoundRecord, int]:
        if not isinstance(key, str) or key not in self._papers.places:
            raise RefusedError("this campaign has not asked for such a row")
        return self._papers.places[key]

    def save(self, request: dict[str, Any]) -> dict[str, Any]:
        """It returns only once the labels are on the disk, and gives them as they stand there."""
        person, entries = _text(request.get("person"), "name", LONGEST_NAME), request.get("entries")
        if (
            not person
            or not isinstance(entries, list)
            or not all(isinstance(e, dict) for e in entries)
        ):
            raise RefusedError("labels need a person's name, and a list of entries")
        checked = list(map(self._entry, entries))
        journal.append(self._folder, person, checked)
        return {"texts": [entry["label"] for entry in checked]}

    def _entry(self, entry: dict[str, Any]) -> dict[str, Any]:
        part, at = self._place(entry.get("key"))
        label = _text(entry.get("label"), "label", LONGEST_LABEL)
        if self._meaning is None:
            raise RefusedError("say first whether the labels are classes or numbers")
        if self._meaning.task == NUMBERS and label not in ("", IMPOSSIBLE):
            label = _with_unit(label, self._meaning.unit)
        overrules = entry.get("overrules") or []
        if not isinstance(overrules, list) or not all(isinstance(text, str) for text in overrules):
            raise RefusedError("what a label overrules must be a list of labels")
        more = {name: bool(entry.get(name)) for name in ("suggested", "reviewed")} | {
            "overrules": overrules
        }
        line = {"key": entry["key"], "row": part.name(at), "label": label}
        return line | {name: value for name, value in more.items() if value}

    def set_task(self, request: dict[str, Any]) -> dict[str, Any]:
        if (task := request.get("task")) not in TASKS:
            raise RefusedError("the labels must be classes or numbers")
        with locked_folder(self._folder, "suggest"):
            campaign = Campaign.load(self._folder)
            if campaign.task not in (None, task):
                raise RefusedError("that has been settled meanwhile; reload the page")
            campaign = replace(campaign, task=task)
            self._meaning_in(read_papers([self._folder], campaign))  # the sheets must fit it
            campaign.save()
        return self.answers()

    def analysis(self) -> dict[str, Any]:
        if not self._has_begun:  # not at the start, where it would slow the opening of the page
            self.analyse()
        return self._background.status() | {"findings": self._findings}

    def analyse(self) -> None:
        self._has_begun = True
        self._background.start("analysis", self._analyse, again=True)

    def _analyse(self, progress: Progress) -> None:
        from domi_jax.labelling.app.findings import findings_of  # these import JAX
        from domi_jax.labelling.opening import open_campaign, outlook_of

        with without_notices():
            as_read = self._opened.parts[None].data if self._opened else None
            self._opened = opened = open_campaign(self._folder, progress, as_read)
            self._findings = findings_of(outlook_of(opened, progress))

    def ask(self, request: dict[str, Any]) -> None:
        """Starts the next round."""
        size = {name: request[name] for name in (*_SIZES, "find") if request.get(name) is not None}

        def next_round(progress: Progress) -> None:
            from domi_jax.labelling.suggest import suggest

            before = len(self._papers.places)
            with without_notices():
                found = suggest(self._folder, **size, progress=progress)
            self._opened = None  # the data may have grown
            self.analyse()
            if len(self._read_again().places) == before:
                raise DomiError(repr(found).partition("\n\n")[0].replace("\n", " "))

        self._background.start("round", next_round)


def _text(given: object, what: str, longest: int) -> str:
    if not isinstance(given, str) or len(given) > longest:
        raise RefusedError(f"a {what} must be text of at most {longest} characters")
    return " ".join(unicodedata.normalize("NFC", given.encode(errors="replace").decode()).split())


def _with_unit(label: str, unit: str | None) -> str:
    """The page shows the unit beside the field, and sends a plain number."""
    value = numbers.plain_number(label, "point") if "," not in label else math.nan
    if not abs(value) <= FLOAT32_MAX:
        raise RefusedError(f"{quoted(label)} is not a number")
    return f"{label} {unit}" if unit else label
