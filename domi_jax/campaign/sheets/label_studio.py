"""Label Studio's exports, read as sheets. `labelling/app/label_studio.py` writes its tasks."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.campaign.labels.annotations import CANNOT_TELL, Annotation, decimal_point
from domi_jax.campaign.sheets.files import KEY
from domi_jax.core.errors import DomiError
from domi_jax.core.files import Json
from domi_jax.core.formatting import listed
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.cells import Cells, Column, as_text
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.tables.text_files import read_json

EXPORT_COLUMNS = ("annotator", "annotation_id")  # only an export has these
HAS_SUGGESTION = "has_suggestion"  # a field of our tasks, which comes back in every kind of export
_COLUMNS = ("key", "label", *EXPORT_COLUMNS, "created_at", "updated_at", HAS_SUGGESTION)
DOLLAR = "\N{FULLWIDTH DOLLAR SIGN}"
"""Stands for $ in a choice, where Label Studio would take $name for a field of the task."""
_KEY_OF_PHOTO = re.compile(rf"/({KEY.pattern})\.(?:jpeg|png)$")
_VALUE_TYPES = ("choices", "taxonomy", "number", "text")


def read_json_export(path: Path) -> Iterator[Cells]:
    """A JSON or JSON-MIN export as a table like the CSV export, if it has any annotation."""
    tasks = read_json(path)
    try:
        lines = [(number, line) for number, task in enumerate(tasks, 1) for line in _lines(task)]
    except (AttributeError, KeyError, TypeError) as error:
        raise DomiError(
            f"{path} has keys of the campaign, but is no JSON export of Label Studio; export it "
            "as JSON or CSV, or move it out of the folder"
        ) from error
    if lines:
        columns: dict[str, Column] = {
            name: TextColumn(_cell_text(line.get(name)) for _, line in lines) for name in _COLUMNS
        }
        columns["item"] = TextColumn(
            _photo_address(map(_cell_text, line.values())) for _, line in lines
        )
        task_numbers = np.array([number for number, _ in lines])
        yield Cells(columns, BadRows(str(path), "task", task_numbers), path.parent)


def with_keys_of_photos(table: Cells) -> Cells:
    """In an export, a task from the button Sync has no key but that in its photo's name."""
    if not all(table.find(name) for name in EXPORT_COLUMNS):
        return table
    column = table.find("key") or "key"
    lines = zip(*map(table.text, table.columns), strict=True)
    of_photos = (_KEY_OF_PHOTO.search(_photo_address(line)) for line in lines)
    keys = [match[1] if match else "" for match in of_photos]
    if column in table.columns:
        keys = [own or key for own, key in zip(table.text(column), keys, strict=True)]
    return replace(table, columns={**table.columns, column: TextColumn(keys)})


def _photo_address(cells: Iterable[str]) -> str:
    return next(filter(_KEY_OF_PHOTO.search, cells), "")


def _lines(task: dict[str, Any]) -> Iterator[dict[str, Json]]:
    """One for each of the task's annotations."""
    if "data" not in task:  # JSON-MIN, which is flat already
        yield task
        return
    for annotation in task.get("annotations") or ():
        if annotation.get("was_cancelled"):
            continue
        results = annotation["result"]
        values = [result["value"] for result in results if result["from_name"] == "label"]
        if results and not values:
            raise KeyError("label")
        person = annotation.get("completed_by")
        yield task["data"] | {
            "label": values or "",
            "annotator": person.get("id") if isinstance(person, dict) else person,
            "annotation_id": annotation.get("id"),
            "created_at": annotation.get("created_at"),
            "updated_at": annotation.get("updated_at"),
        }


def _cell_text(value: Json) -> str:
    return json.dumps(value) if isinstance(value, list | dict) else as_text(value)


def with_export_details(annotation: Annotation, table: Cells, line: int) -> Annotation:
    """Add the person and the time, and unwrap the label from Label Studio's JSON."""

    def cell(name: str) -> str:
        return table.text(column)[line] if (column := table.find(name)) else ""

    labels = [annotation.text]
    if annotation.text.startswith(("[{", '{"', '["', "[[")):
        try:
            labels = list(dict.fromkeys(_labels_in(json.loads(annotation.text))))
        except (ValueError, RecursionError) as error:
            raise DomiError(f"{annotation.place}: the label is not valid JSON: {error}") from error
    if CANNOT_TELL in labels:
        labels = [CANNOT_TELL]
    if len(labels) != 1:
        raise DomiError(f"{annotation.place} needs one label, and has {listed(labels) or 'none'}")
    # Every installation numbers its users and annotations from 1, but not at the same moment.
    made = f"{cell('annotation_id')} {_in_utc(cell('created_at'))}"
    return annotation._replace(
        text=(text := labels[0].replace(DOLLAR, "$")),
        person=f"Label Studio's annotator {cell('annotator')} in {annotation.person}",
        decimal_mark=decimal_point,
        time=_in_utc(cell("updated_at")),
        prompted=cell(HAS_SUGGESTION).lower() == "true",
        action=f"{made}={text}",
        computer=table.place,
    )


def _in_utc(time: str) -> str:
    """The kinds of export write one time differently."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(time)
        time = (
            moment.replace(tzinfo=moment.tzinfo or UTC)
            .astimezone(UTC)
            .isoformat("T", "microseconds")
        )
    return time


def latest_exported(labels: Sequence[Annotation]) -> list[Annotation]:
    """Of an annotation that several exports hold, only its latest state, from the latest export.

    Nothing else says that two exports come from one installation, so each has its own people.
    """
    exported = sorted((label for label in labels if label.action), key=lambda label: label.time)
    export_time = {label.computer: label.time for label in exported}
    exported.sort(key=lambda label: (label.time, export_time[label.computer]))
    latest = {(label.key, label.action.partition("=")[0]): label for label in exported}
    return [*(label for label in labels if not label.action), *latest.values()]


def _labels_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        value = [value[value_type] for value_type in _VALUE_TYPES if value_type in value]
    if isinstance(value, list):
        for item in value:
            yield from _labels_in(item)
    elif text := as_text(value):
        yield text
