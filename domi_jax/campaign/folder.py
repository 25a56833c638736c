"""What a campaign's folder remembers of its data and options, so that it can stand for them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from domi_jax.core.errors import DomiError
from domi_jax.core.files import parse_document, read_bytes
from domi_jax.core.options import changed_options
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import restored

FILE_NAME = "campaign.json"
FORMAT_VERSION = 2
CAMPAIGN_LEARNER = "linear"
_EMPTY: dict[str, Any] = {
    "task": None,
    "classes": [],
    "data": None,
    "options": {},
    "settings": {},
    "asked": [],
}


def campaign_folder(source: object) -> Path | None:
    """`source` as a path, if it is a campaign's folder."""
    if not isinstance(source, str | os.PathLike) or not os.fspath(source):
        return None
    folder = Path(source).expanduser()
    return folder if os.path.isfile(folder / FILE_NAME) else None  # noqa: PTH113  (it may be no path)


def read_campaign(folder: Path) -> dict[str, Any]:
    """The body of its file. Version 1 has only its `key_columns`, and gets the rest empty."""
    path = folder / FILE_NAME
    body, version = parse_document(read_bytes(path), "campaign", FORMAT_VERSION, path)
    body = _EMPTY | body if version == 1 else body
    kinds = {"options": dict, "settings": dict, "classes": list, "asked": list}
    kinds |= {"key_columns": list} if version == 1 else {}
    if faulty := [name for name, kind in kinds.items() if not isinstance(body.get(name), kind)]:
        raise DomiError(f"{path} is damaged: it lists no {faulty[0]}")
    return body


def remembered_source(folder: Path, body: Mapping[str, Any]) -> str:
    if body["data"] is None:
        raise DomiError(
            f"the campaign in {folder} does not know where its data is; name the data and its "
            f"options once more, as in: domi suggest DATA --rows 50 --out {folder}"
        )
    source = restored({"data": body["data"]}, folder, {})["data"]
    if isinstance(body["data"], dict) and not Path(source).exists():
        raise DomiError(
            f"the data of the campaign in {folder} is no longer at {source}; say where it is now: "
            f"domi suggest NEW_PLACE --rows 50 --out {folder}"
        )
    return source


def expand_campaign(source: Any, options: LoadOptions) -> tuple[Any, LoadOptions]:
    """For a campaign's folder, its data and options, with the folder among the `label_sheets`.

    Any other source stays as it is, but gets the task of a campaign whose sheets it is to have.
    """
    if (folder := campaign_folder(source)) is None:
        folders = filter(None, map(campaign_folder, options.label_sheets or ()))
        task = options.task or next(filter(None, (read_campaign(f)["task"] for f in folders)), None)
        return source, replace(options, task=task)
    body = read_campaign(folder)
    if body["data"] is None and any(path.is_dir() for path in folder.glob("[!.]*")):
        return source, options  # an earlier release's sheets, among the photos
    known = restored(body["options"], folder, changed_options(options))
    known["label_sheets"] = (*(options.label_sheets or ()), folder)
    try:
        return remembered_source(folder, body), LoadOptions(**{"task": body["task"]} | known)
    except TypeError as error:
        raise DomiError(f"{folder / FILE_NAME} has an unknown option: {error}") from error


def remembered_settings(source: object, *names: str, **given: Any) -> dict[str, Any]:
    """Those `given` that are not None, and for a campaign's folder the others of `names` too."""
    given = {name: value for name, value in given.items() if value is not None}
    if (folder := campaign_folder(source)) is None:
        return given
    settings = read_campaign(folder)["settings"]
    return restored({name: settings[name] for name in names if name in settings}, folder, given)
