"""A campaign's open rows as tasks for Label Studio, and the page that it shows them on."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

from domi_jax.campaign.labels.annotations import IMPOSSIBLE
from domi_jax.campaign.labels.parsing import NUMBERS
from domi_jax.campaign.record import RoundRecord
from domi_jax.campaign.sheets.label_studio import SUGGESTED
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import write_atomically
from domi_jax.core.progress import Progress, silent
from domi_jax.core.types import Name
from domi_jax.labelling.opening import open_campaign, outlook_of

FOLDER, TASKS, CONFIG = "label-studio", "tasks.json", "config.xml"


class Written(NamedTuple):
    """`photo_root` holds the photos, if there are any. Their paths start from its parent."""

    folder: Path
    tasks: int
    photo_root: Path | None


def write_tasks(folder: Path, progress: Progress = silent) -> Written:
    """For every row without an answer. Only rows that were not drawn at random get a suggestion."""
    opened = open_campaign(folder, progress)
    outlook = outlook_of(opened, progress)
    places = {key: opened.papers.places[key] for key in outlook.open_keys}
    if not places:
        raise DomiError(f"no row waits for a label; ask for more with: domi suggest {folder}")
    photos = {part.photo_root for part, _ in places.values() if part.rows.kind == "photo"}
    if None in photos:
        raise DomiError(f"Label Studio shows only photos that are files; use: domi label {folder}")
    root = (
        Path(os.path.commonpath([str(path.resolve()) for path in photos if path]))
        if photos
        else None
    )
    numbers = opened.meaning.task == NUMBERS
    if not (numbers or outlook.classes):
        raise DomiError(
            f"Label Studio needs to know the labels; name them with domi suggest {folder} "
            f"{keyword('classes')} A B, or give it {keyword('task', NUMBERS)}"
        )
    # Its field for numbers takes no unit, so those are typed as text.
    kind = "choices" if not numbers else "textarea" if opened.meaning.unit else "number"
    suggestions = {} if kind == "textarea" else outlook.suggestions
    tasks = [_task(key, *place, root, kind, suggestions) for key, place in places.items()]
    write_atomically(folder / FOLDER / TASKS, json.dumps(tasks, indent=1, ensure_ascii=False))
    config = _config(root is not None, kind, outlook.classes, opened.meaning.unit)
    write_atomically(folder / FOLDER / CONFIG, config)
    return Written(folder / FOLDER, len(tasks), root)


def _task(
    key: str,
    part: RoundRecord,
    at: int,
    root: Path | None,
    kind: str,
    suggestions: Mapping[str, Name],
) -> dict[str, Any]:
    rows = part.rows
    data = {
        "key": key,
        "domain": rows.domains[at],
        "name": part.name(at),
        SUGGESTED: key in suggestions,
    }
    if root is not None and part.photo_root is not None:
        path = (part.photo_root.resolve() / rows.origins[at]).relative_to(
            root.parent
        )  # a storage lies below it
        data["item"] = f"/data/local-files/?d={quote(path.as_posix())}"
    elif len(rows.shown) == 1:
        data["item"] = rows.cells[rows.shown[0]][at]
    else:
        data["item"] = "\n".join(f"{name}: {rows.cells[name][at]}" for name in rows.shown)
    if key not in suggestions:
        return {"data": data}
    value = {kind: [str(suggestions[key])] if kind == "choices" else suggestions[key]}
    result = {"from_name": "label", "to_name": "item", "type": kind, "value": value}
    return {"data": data, "predictions": [{"model_version": "domi", "result": [result]}]}


def _config(photos: bool, kind: str, classes: Sequence[str], unit: str | None) -> str:
    view, names = ElementTree.Element("View"), {"name": "label", "toName": "item"}
    ElementTree.SubElement(view, "Header", value="$name")
    if photos:
        ElementTree.SubElement(view, "Image", name="item", value="$item", zoomControl="true")
    else:
        ElementTree.SubElement(view, "Text", name="item", value="$item")
    if kind == "number":
        ElementTree.SubElement(view, "Number", names, step="any")
    elif kind == "textarea":
        ElementTree.SubElement(
            view, "TextArea", names, maxSubmissions="1", placeholder=f"1.5 {unit}"
        )
    else:
        choices = ElementTree.SubElement(view, "Choices", names, choice="single", showInline="true")
        for name in [*classes, IMPOSSIBLE]:
            ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"
