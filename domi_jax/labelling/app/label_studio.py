"""A campaign's open rows as tasks for Label Studio, and the interface that it shows them in."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

from domi_jax.campaign.labels.annotations import CANNOT_TELL
from domi_jax.campaign.labels.parsing import REGRESSION
from domi_jax.campaign.record import RecordedRow
from domi_jax.campaign.sheets.label_studio import HAS_SUGGESTION
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import JsonObject, write_atomically
from domi_jax.core.progress import Progress, silent
from domi_jax.core.types import Name
from domi_jax.labelling.progress.summary import summarize_campaign
from domi_jax.loading.campaigns import load_campaign

FOLDER, TASKS, CONFIG = "label-studio", "tasks.json", "config.xml"


class WrittenTasks(NamedTuple):
    """`photo_root` holds all photos, if there are any. The tasks' paths start from its parent."""

    folder: Path
    tasks: int
    photo_root: Path | None


def write_tasks(folder: Path, progress: Progress = silent) -> WrittenTasks:
    """Write a task for every open row. Rows that were drawn at random get no suggested label."""
    campaign = load_campaign(folder, progress)
    summary, unit = summarize_campaign(campaign, progress), campaign.labels.unit
    rows = {key: campaign.files.recorded[key] for key in campaign.open_keys}
    if not rows:
        raise DomiError(f"no row waits for a label; ask for more with: domi suggest {folder}")
    roots = {row.record.photo_root for row in rows.values() if row.record.rows.kind == "photo"}
    if None in roots:
        raise DomiError(f"Label Studio shows only photos that are files; use: domi label {folder}")
    resolved_roots = [root.resolve() for root in roots if root]
    photo_root = Path(os.path.commonpath(resolved_roots)) if roots else None
    if campaign.labels.task == REGRESSION:
        control = "textarea" if unit else "number"  # its field for numbers takes no unit
    elif summary.classes:
        control = "choices"
    else:
        raise DomiError(
            f"Label Studio needs to know the labels; name them with domi suggest {folder} "
            f"{keyword('classes')} A B, or give it {keyword('task', REGRESSION)}"
        )
    suggested = {} if control == "textarea" else summary.suggested_labels
    tasks = [_task(key, row, photo_root, control, suggested.get(key)) for key, row in rows.items()]
    write_atomically(folder / FOLDER / TASKS, json.dumps(tasks, indent=1, ensure_ascii=False))
    interface = _interface(photo_root is not None, control, summary.classes, unit)
    write_atomically(folder / FOLDER / CONFIG, interface)
    return WrittenTasks(folder / FOLDER, len(tasks), photo_root)


def _task(
    key: str, row: RecordedRow, photo_root: Path | None, control: str, suggestion: Name | None
) -> JsonObject:
    data: JsonObject = {
        "key": key,
        "domain": row.domain,
        "name": row.name,
        HAS_SUGGESTION: suggestion is not None,
        "item": _item(row, photo_root),
    }
    if suggestion is None:
        return {"data": data}
    value: JsonObject = {control: [str(suggestion)] if control == "choices" else suggestion}
    result: JsonObject = {"from_name": "label", "to_name": "item", "type": control, "value": value}
    return {"data": data, "predictions": [{"model_version": "domi", "result": [result]}]}


def _item(row: RecordedRow, photo_root: Path | None) -> str:
    """What a person sees: the address of the row's photo, or its cells."""
    if photo_root is not None and row.record.photo_root is not None:
        # Label Studio serves only a storage that lies below its document root.
        path = (row.record.photo_root.resolve() / str(row.origin)).relative_to(photo_root.parent)
        return f"/data/local-files/?d={quote(path.as_posix())}"
    if len(cells := row.shown_cells) == 1:
        return next(iter(cells.values()))
    return "\n".join(f"{name}: {cell}" for name, cell in cells.items())


def _interface(has_photos: bool, control: str, classes: Sequence[str], unit: str | None) -> str:
    """Label Studio's XML. `control` is its name for the type of the label's field."""
    view, names = ElementTree.Element("View"), {"name": "label", "toName": "item"}
    ElementTree.SubElement(view, "Header", value="$name")
    if has_photos:
        ElementTree.SubElement(view, "Image", name="item", value="$item", zoomControl="true")
    else:
        ElementTree.SubElement(view, "Text", name="item", value="$item")
    if control == "number":
        ElementTree.SubElement(view, "Number", names, step="any")
    elif control == "textarea":
        ElementTree.SubElement(
            view, "TextArea", names, maxSubmissions="1", placeholder=f"1.5 {unit}"
        )
    else:
        choices = ElementTree.SubElement(view, "Choices", names, choice="single", showInline="true")
        for name in [*classes, CANNOT_TELL]:
            ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"
