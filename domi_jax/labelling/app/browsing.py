"""The routes of the view Labels so far: a search of all labels that count, and their correction.

People's labels need only the campaign's folder. The data's own join them once the data is read.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import flask
import numpy as np

from domi_jax.campaign.identity.description import shown_rows
from domi_jax.campaign.labelled import THE_DATA, LabelledCampaign
from domi_jax.campaign.labels.annotations import CANNOT_TELL, effective_annotations
from domi_jax.campaign.labels.parsing import REGRESSION
from domi_jax.campaign.labels.typed import label_text
from domi_jax.campaign.record import Campaign
from domi_jax.campaign.recording import round_records
from domi_jax.core.added_labels import Draw
from domi_jax.core.errors import DomiError
from domi_jax.core.files import JsonObject
from domi_jax.core.spellings import search_form
from domi_jax.data.columns.cells import as_text
from domi_jax.labelling.app.session import RefusedError, Routes, Session
from domi_jax.labelling.app.snapshot import Snapshot, answer_json
from domi_jax.labelling.pictures import GRID_SIZE, media_type, picture_of_row

PAGE_SIZE = 36
MAX_CHOICES = 300  # of one filter; the search finds the others


class ListedLabel(NamedTuple):
    """A row's label, with all who gave it. `row` is its key, or else its number in the data."""

    label: str
    people: tuple[str, ...]
    domain: str
    row: str | int

    def values(self, field: str) -> tuple[str, ...]:
        return self.people if field == "person" else (getattr(self, field),)


class DataRow(NamedTuple):
    """A row that has no key, with what a `RecordedRow` has for the page."""

    kind: str
    name: str
    shown_cells: dict[str, str]
    texts: list[str]


@dataclass(frozen=True, eq=False)
class LabelList:
    """`campaign` is None while the data is not read, or if reading it `has_failed`."""

    snapshot: Snapshot
    campaign: LabelledCampaign | None
    has_failed: bool = False

    @cached_property
    def labels(self) -> list[ListedLabel]:
        """The latest round first, and the data's own last. A row has one for each of its labels."""
        files, labels = self.snapshot.files, list[ListedLabel]()
        keys = [key for key in files.recorded if key in files.annotations_by_key]
        for key in sorted(keys, key=lambda key: -files.recorded[key].record.round):
            people_by_label = dict[str, tuple[str, ...]]()
            for label, person in self._answers(key):
                people_by_label[label] = (*people_by_label.get(label, ()), person)
            domain = files.recorded[key].domain
            labels += [ListedLabel(*answer, domain, key) for answer in people_by_label.items()]
        return labels + self._labels_of_the_data()

    @cached_property
    def searched_texts(self) -> list[str]:
        """For each of the `labels`, all that the page shows of it."""
        recorded, own = self.snapshot.files.recorded, self.data_rows(self._rows_of_the_data)
        texts = []
        for label, people, domain, row in self.labels:
            shown = recorded[row] if isinstance(row, str) else own[row]
            words = [label, *people, domain, shown.name, *shown.shown_cells.values()]
            texts.append(search_form(" ".join(words)))
        return texts

    def data_rows(self, rows: np.ndarray) -> dict[int, DataRow]:
        """What the page shows of those rows of the data, by their numbers."""
        found = {}
        for target, (data, start) in self.campaign.parts.items() if self.campaign else ():
            in_part = rows[(rows >= start) & (rows < start + len(data))] - start
            kind, cells, texts = shown_rows(data, in_part)
            prefix = f"{target.name}, " if target else ""
            prefix += "" if data.origin_name == "path" else f"{data.origin_name} "
            for position, origin in enumerate(data.origins[in_part].tolist()):
                own = {name: column[position] for name, column in cells.items()}
                found[start + int(in_part[position])] = DataRow(
                    kind, f"{prefix}{origin}", own, texts
                )
        return found

    def data_label(self, row: int) -> str:
        """The data's own label of a row that has one, by its name of today."""
        assert self.campaign is not None
        (data, row), parsed = self.campaign.row_as_read(row), self.campaign.labels
        assert data.y is not None
        label = data.y[[row]].tolist()[0]
        is_number = parsed.task == REGRESSION and not isinstance(label, str)
        return label_text(label, parsed) if is_number else parsed.known.renamed(as_text(label))

    def _answers(self, key: str) -> Iterator[tuple[str, str]]:
        for annotation in effective_annotations(self.snapshot.files.annotations_by_key[key]):
            answer = answer_json(annotation, self.snapshot.labels, True)
            yield str(answer["label"]), annotation.person
        if self.campaign is not None and (match := self.campaign.matches.by_key.get(key)):
            annotations = self.campaign.annotations.get(match.row, ())
            if any(a.person == THE_DATA and a.key == key for a in annotations):
                yield self.data_label(match.row), THE_DATA

    @cached_property
    def _rows_of_the_data(self) -> np.ndarray:
        """Those that have a label of their own, and none from a person."""
        if (campaign := self.campaign) is None:
            return np.empty(0, int)
        return np.flatnonzero(campaign.data.labelled & ~campaign.added.answered)

    def _labels_of_the_data(self) -> list[ListedLabel]:
        rows = self._rows_of_the_data
        if self.campaign is None or (data := self.campaign.data).y is None:
            return []
        values, domains = data.y[rows].tolist(), list(map(as_text, data.domain_names))
        texts = {value: label_text(value, self.campaign.labels) for value in set(values)}
        return [
            ListedLabel(texts[value], (THE_DATA,), domains[domain], row)
            for value, domain, row in zip(values, data.domain_ids[rows], rows.tolist(), strict=True)
        ]


class LabelBrowser:
    def __init__(self, session: Session) -> None:
        self._session, self._list = session, LabelList(session.snapshot(), None)

    def routes(self) -> Routes:
        return {
            "POST search": self.search,
            "POST corrections": self.prepare_correction,
            "GET data/<version>/<int:row>": self.picture,
        }

    def label_list(self) -> LabelList:
        snapshot = self._session.snapshot()
        try:
            campaign = self._session.campaign_if_read()
        except DomiError:  # people's labels need no data
            return LabelList(snapshot, None, has_failed=True)
        if self._list.snapshot is not snapshot or self._list.campaign is not campaign:
            self._list = LabelList(snapshot, campaign)
        return self._list

    def status(self, listed: LabelList) -> JsonObject:
        """Whether the data's own labels are still to come, or will not come."""
        jobs = self._session.jobs.status()
        is_unread = listed.campaign is None
        has_failed = listed.has_failed or (is_unread and not jobs["jobs"] and bool(jobs["errors"]))
        return {"isWorking": is_unread and not has_failed, "lacksData": has_failed}

    def search(self, request: JsonObject) -> JsonObject:
        """One page of the labels that fit, and for each filter what it could be set to."""
        listed = self.label_list()
        labels, choices = listed.labels, {}
        if words := search_form(str(request.get("text") or "")).split():
            pairs = zip(labels, listed.searched_texts, strict=True)
            labels = [label for label, text in pairs if all(word in text for word in words)]
        wanted = {f: str(request[f]) for f in ("label", "person", "domain") if request.get(f)}

        def fitting(but: str | None = None) -> list[ListedLabel]:
            kept = labels
            for field in wanted.keys() - {but}:
                kept = [label for label in kept if wanted[field] in label.values(field)]
            return kept

        for field in ("label", "person", "domain"):
            counts = Counter(value for label in fitting(but=field) for value in label.values(field))
            if (
                field == "label"
                and (parsed := listed.snapshot.labels)
                and parsed.task == REGRESSION
            ):
                counts &= Counter({CANNOT_TELL: len(labels)})
            shown = dict(counts.most_common(MAX_CHOICES))
            shown |= {wanted[field]: counts[wanted[field]]} if field in wanted else {}
            choices[field] = sorted(shown.items())
        found, page = fitting(), request.get("page")
        last_page = max(len(found) - 1, 0) // PAGE_SIZE
        page = min(max(page, 0), last_page) if isinstance(page, int) else 0
        return {
            **self.status(listed),
            "all": len(listed.labels),
            "found": len(found),
            "page": page,
            "pages": last_page + 1,
            "choices": choices,
            "labels": _page_json(listed, found[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]),
        }

    def picture(self, version: str, row: int) -> flask.Response:
        data, row = self._campaign_with(version, row).row_as_read(row)
        content, headers = picture_of_row(data, row, GRID_SIZE), {"Cache-Control": "private"}
        return flask.Response(content, mimetype=media_type(content), headers=headers)

    def prepare_correction(self, request: JsonObject) -> JsonObject:
        """The row's key, and any label of the data's own, which the correction must overrule."""
        listed, key, row = self.label_list(), request.get("key"), request.get("row")
        if isinstance(row, int):
            key = _key_of(self._campaign_with(request.get("version"), row), row)
        elif listed.campaign and (match := listed.campaign.matches.by_key.get(str(key))):
            row = match.row
        if not (listed.campaign and isinstance(row, int)):
            return {"key": key, "dataAnswers": []}
        own = filter(None, [listed.campaign.data_annotation(row, str(key))])
        answers = [{**answer_json(a, None, True), "label": listed.data_label(row)} for a in own]
        return {"key": key, "dataAnswers": answers}

    def _campaign_with(self, version: object, row: int) -> LabelledCampaign:
        """A row's number holds only for the `version` of the data that it comes from."""
        listed = self._list
        campaign = listed.campaign if version == listed.snapshot.data_version else None
        if campaign is None or not 0 <= row < len(campaign.data):
            raise RefusedError("the data has just changed; look for the row again")
        return campaign


def _key_of(campaign: LabelledCampaign, row: int) -> str:
    """A row that no round asked for is recorded under round 0, so that its label stays with it."""
    current_keys = campaign.files.recorded.keys() - campaign.files.withdrawn_keys
    for key, match in campaign.matches.by_key.items():
        if match.row == row and key in current_keys:
            return key
    nothing = np.zeros(len(campaign.data), bool)
    no_draw = Draw("", nothing.astype(float), nothing, nothing)
    [new] = round_records(campaign, 0, np.array([row]), np.zeros(1), no_draw, whole=False)
    record = Campaign.load(campaign.record.folder)
    replace(record, asked=[*record.asked, replace(new, pool=None)]).save()
    return new.keys[0]


def _page_json(listed: LabelList, labels: list[ListedLabel]) -> list[JsonObject]:
    """The page knows the rows that have a key. The others come with all that it shows of them."""
    rows: dict[str | int, JsonObject] = {label.row: {"key": label.row} for label in labels}
    numbers, version = [row for row in rows if isinstance(row, int)], listed.snapshot.data_version
    for row, (kind, name, cells, texts) in listed.data_rows(np.array(numbers, int)).items():
        rows[row] = {
            "row": row,
            "version": version,
            "kind": kind,
            "name": name,
            "pictureUrl": f"api/data/{version}/{row}",
            "cells": [[column, cell, column in texts] for column, cell in cells.items()],
        }
    return [{**label._asdict(), "row": rows[label.row]} for label in labels]
