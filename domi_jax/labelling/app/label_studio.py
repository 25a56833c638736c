"""A campaign's open rows as tasks for Label Studio, and the interface that it shows them in."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.labels.annotations import CANNOT_TELL
from domi_jax.campaign.labels.parsing import REGRESSION
from domi_jax.campaign.record import RecordedRow
from domi_jax.campaign.sheets.label_studio import DOLLAR, HAS_SUGGESTION
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import JsonObject, write_atomically
from domi_jax.core.progress import Progress, silent
from domi_jax.core.shell import shell_line
from domi_jax.core.types import Name
from domi_jax.labelling.pictures import FULL_SIZE, media_type, picture_of_row
from domi_jax.labelling.progress.summary import summarize_campaign
from domi_jax.loading.campaigns import load_campaign

FOLDER, TASKS, CONFIG = "label-studio", "tasks.json", "config.xml"
_PHOTOS = ".photos"  # hidden, or a campaign within a folder of photos would add them to its data


class WrittenTasks(NamedTuple):
    """What `write_tasks` wrote into `folder`.

    Attributes:
        photo_root: holds the photos, if there are any. The tasks' paths start from its parent.
        latest_round: a file of only that round's tasks, if earlier rounds have open rows too.
    """

    folder: Path
    tasks: int
    photo_root: Path | None
    latest_round: Path | None


def write_tasks(folder: Path, progress: Progress = silent) -> WrittenTasks:
    """Write a task for every open row. Rows that were drawn at random get no suggested label."""
    campaign = load_campaign(folder, progress)
    summary, unit = summarize_campaign(campaign, progress), campaign.labels.unit
    rows = {key: campaign.files.recorded[key] for key in campaign.open_keys}
    if not rows:
        raise DomiError(
            f"no row waits for a label; ask for more with: domi suggest {shell_line(folder)}"
        )
    if campaign.labels.task == REGRESSION:
        control = "textarea" if unit else "number"  # its field for numbers takes no unit
    elif summary.classes:
        control = "choices"
    else:
        raise DomiError(
            f"Label Studio needs to know the labels; name them with "
            f"domi suggest {shell_line(folder)} "
            f"{keyword('classes')} A B, or give it {keyword('task', REGRESSION)}"
        )
    suggested = {} if control == "textarea" else summary.suggested_labels
    out, tasks, tasks_by_round = folder / FOLDER, [], dict[int, list[JsonObject]]()
    has_photos = any(row.record.rows.kind == "photo" for row in rows.values())
    for done, (key, row) in enumerate(rows.items(), 1):
        item = _written_photo(campaign, key, out) if has_photos else _cells_text(row)
        tasks.append(_task(key, row, item, control, suggested.get(key)))
        tasks_by_round.setdefault(row.record.round, []).append(tasks[-1])
        progress("Writing tasks", done, len(rows))
    files, latest_round = {out / TASKS: tasks}, None
    if len(tasks_by_round) > 1:  # Label Studio imports a task again although it has it
        files |= {out / f"tasks-round-{n}.json": some for n, some in tasks_by_round.items()}
        latest_round = out / f"tasks-round-{max(tasks_by_round)}.json"
    for path, some in files.items():
        write_atomically(path, json.dumps(some, indent=1, ensure_ascii=False))
    write_atomically(out / CONFIG, _interface(has_photos, control, summary.classes, unit))
    photo_root = (out / _PHOTOS).resolve() if has_photos else None
    return WrittenTasks(out, len(tasks), photo_root, latest_round)


def _task(
    key: str, row: RecordedRow, item: str, control: str, suggestion: Name | None
) -> JsonObject:
    data: JsonObject = {
        "key": key,
        "domain": row.domain,
        "name": row.name,
        HAS_SUGGESTION: suggestion is not None,
        "item": item,
    }
    if suggestion is None:
        return {"data": data}
    value: JsonObject = {control: [_choice(suggestion)] if control == "choices" else suggestion}
    result: JsonObject = {"from_name": "label", "to_name": "item", "type": control, "value": value}
    return {"data": data, "predictions": [{"model_version": "domi", "result": [result]}]}


def _written_photo(campaign: LabelledCampaign, key: str, out: Path) -> str:
    """The address of a JPEG or a PNG of the row, since a browser shows no TIFF.

    It is named by the key, which a task from the button Sync would not have otherwise.
    """
    picture = picture_of_row(*campaign.row_as_read(campaign.matches.by_key[key].row), FULL_SIZE)
    path = f"{_PHOTOS}/{key}.{media_type(picture).removeprefix('image/')}"
    write_atomically(out / path, picture)
    return f"/data/local-files/?d={path}"


def _choice(name: Name) -> str:
    return str(name).replace("$", DOLLAR)


def _cells_text(row: RecordedRow) -> str:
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
            view, "TextArea", names, maxSubmissions="1", placeholder=_choice(f"1.5 {unit}")
        )
    else:
        choices = ElementTree.SubElement(view, "Choices", names, choice="single", showInline="true")
        for name in [*classes, CANNOT_TELL]:
            ElementTree.SubElement(choices, "Choice", value=_choice(name))
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"
