"""A campaign's folder in place of a data set: it remembers the data, its options and the settings.

Every call that takes data asks this module first, so it reads the record only as plain JSON.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from domi_jax.campaign.changes import current_values, read_changes
from domi_jax.campaign.lineage import RECORD_FILE
from domi_jax.core.errors import DomiError
from domi_jax.core.files import Json, user_path
from domi_jax.core.options import changed_options
from domi_jax.core.shell import shell_line
from domi_jax.data.options import LoadOptions
from domi_jax.data.stored_options import restore_option, restore_options

CAMPAIGN_LEARNER = "linear"
"""The default learner of a campaign's scores and counts, which must come quickly."""
SIZE_OPTIONS = ("domains", "rows", "budget")
"""The settings that say how large a round is."""
_OWN_FOLDERS = ("labels", "merged", "label-studio", "model")

SourceT = TypeVar("SourceT")


def campaign_folder(source: object) -> Path | None:
    """`source` as a path, if it is a campaign's folder."""
    if not isinstance(source, str | os.PathLike) or not os.fspath(source):
        return None
    folder = user_path(source)
    # Unlike Path.is_file, this does not raise for a text that is too long to be a path.
    return folder if os.path.isfile(folder / RECORD_FILE) else None  # noqa: PTH113


def read_campaign(folder: Path) -> dict[str, Any]:
    """The fields of its `Campaign`, as JSON."""
    return current_values(read_changes(folder), folder)


def expand_campaign(source: SourceT, options: LoadOptions) -> tuple[SourceT | str, LoadOptions]:
    """Replace a campaign's folder by its data and options, and add it to the `label_sheets`.

    Any other source is returned as it is, with the task of the campaigns in its `label_sheets`.
    """
    if (folder := campaign_folder(source)) is None:
        folders = filter(None, map(campaign_folder, options.label_sheets or ()))
        tasks = filter(None, (read_campaign(folder)["task"] for folder in folders))
        return source, replace(options, task=options.task or next(tasks, None))
    body = read_campaign(folder)
    subfolders = (path for path in folder.glob("[!.]*") if path.is_dir())
    if body["data"] is None and any(path.name not in _OWN_FOLDERS for path in subfolders):
        return source, options  # it knows no data, and lies in a folder of photos: read those
    remembered = restore_options(body["options"], folder, changed_options(options))
    remembered["label_sheets"] = (*(options.label_sheets or ()), folder)
    try:
        return _data_path(body["data"], folder), LoadOptions(**{"task": body["task"]} | remembered)
    except TypeError as error:
        raise DomiError(f"{folder / RECORD_FILE} has an unknown option: {error}") from error


def _data_path(stored: Json, folder: Path) -> str:
    if stored is None:
        raise DomiError(
            f"the campaign in {folder} does not know where its data is; name the data and its "
            f"options once more, as in: domi suggest DATA --rows 50 --out {shell_line(folder)}"
        )
    path = restore_option("data", stored, folder)
    if isinstance(stored, dict) and not Path(path).exists():
        raise DomiError(
            f"the data of the campaign in {folder} is no longer at {path}; say where it is now: "
            f"domi suggest NEW_PLACE --rows 50 --out {shell_line(folder)}"
        )
    return path


def remembered_settings(source: object, *names: str, **given: object) -> dict[str, Any]:
    """The `given` settings that are not None, and from a campaign's folder the other `names`."""
    given = {name: value for name, value in given.items() if value is not None}
    if (folder := campaign_folder(source)) is None:
        return given
    settings = read_campaign(folder)["settings"]
    stored = {name: settings[name] for name in names if name in settings}
    return restore_options(stored, folder, given)
