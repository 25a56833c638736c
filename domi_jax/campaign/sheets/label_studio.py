"""Label Studio's exports, as sheets. Its tasks are written by `labelling/app/label_studio.py`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.campaign.labels.annotations import IMPOSSIBLE, Annotation
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.cells import Cells, Column, as_text
from domi_jax.data.tables.text_files import read_json

OWN_COLUMNS = ("annotator", "annotation_id")
SUGGESTED = "has_suggestion"  # a field of a task, which comes back in every kind of export
_COLUMNS = ("key", "label", *OWN_COLUMNS, "updated_at", SUGGESTED)
_KINDS_OF_VALUE = ("choices", "taxonomy", "number", "text")


def read_export(path: Path) -> Iterator[Cells]:
    """A JSON or JSON-MIN export, with a row for each annotation as the CSV export has."""
    tasks = read_json(path)
    try:
        lines = [(n, line) for n, task in enumerate(tasks, 1) for line in _annotations(task)]
    except (AttributeError, KeyError, TypeError) as error:
        raise DomiError(
            f"{path} has keys of the campaign, but is no JSON export of Label Studio; export it "
            "as JSON or CSV, or move it out of the folder"
        ) from error
    if lines:
        columns: dict[str, Column] = {
            n: [_text(line.get(n)) for _, line in lines] for n in _COLUMNS
        }
        bad = BadRows(str(path), "task", np.array([number for number, _ in lines]))
        yield Cells(columns, bad, path.parent)


def _annotations(task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if "data" not in task:
        yield task
        return
    for each in task.get("annotations") or ():
        if not each.get("was_cancelled"):
            values = [
                result["value"] for result in each["result"] if result["from_name"] == "label"
            ]
            if each["result"] and not values:
                raise KeyError("label")
            person = each.get("completed_by")
            yield task["data"] | {
                "label": values or "",
                "annotator": person.get("id") if isinstance(person, dict) else person,
                "annotation_id": each.get("id"),
                "updated_at": each.get("updated_at"),
            }


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, list | dict) else as_text(value)


def annotation(answer: Annotation, table: Cells, line: int) -> Annotation:
    """With its person and its time, and with the label unwrapped from Label Studio's JSON."""

    def cell(name: str) -> str:
        return table.text(found)[line] if (found := table.find(name)) else ""

    labels = [answer.text]
    if answer.text.startswith(("[{", '{"', '["', "[[")):
        try:
            labels = list(dict.fromkeys(_labels(json.loads(answer.text))))
        except (ValueError, RecursionError) as error:
            raise DomiError(f"{answer.place}: the label is not valid JSON: {error}") from error
    if IMPOSSIBLE in labels:
        labels = [IMPOSSIBLE]
    if len(labels) != 1:
        raise DomiError(f"{answer.place} needs one label, and has {listed(labels) or 'none'}")
    return answer._replace(
        text=labels[0],
        person=f"Label Studio's annotator {cell('annotator')}".strip(),
        decimal_mark=lambda: "point",
        time=cell("updated_at").replace(" ", "T"),
        prompted=cell(SUGGESTED).lower() == "true",
    )


def _labels(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [value[kind] for kind in _KINDS_OF_VALUE if kind in value]
    if isinstance(value, list):
        for each in value:
            yield from _labels(each)
    elif text := as_text(value):
        yield text
