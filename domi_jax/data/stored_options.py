"""Options and paths as JSON, so that a folder can remember the data that it was made from.

A campaign keeps them in its record. Any other command notes them in `.source.json`, from which
later commands take their hints.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import (
    Json,
    JsonObject,
    read_document,
    remove_file,
    user_path,
    write_document,
)
from domi_jax.core.fingerprints import name_of
from domi_jax.core.options import changed_options
from domi_jax.data.options import LoadOptions

SOURCE_FILE = ".source.json"
FORMAT_VERSION = 1
_PATH_OPTIONS = (
    "data",
    "label_sheets",
    "image_root",
    "encoder",
    "target",
    "features",
    "domain_cost",
    "selection",
    "validation",
    "test",
    "pretrained",
)


def store_path(path: Path, folder: Path) -> dict[str, str]:
    """Both relative to `folder` and absolute, since the folder may move with the data or alone."""
    absolute = path.absolute().parent.resolve() / path.name if path.name != ".." else path.resolve()
    try:
        relative = Path(os.path.relpath(absolute, folder.resolve()))
    except ValueError:  # on another drive
        relative = absolute
    return {"relative": relative.as_posix(), "absolute": str(absolute)}


def restore_path(stored: Mapping[str, str], folder: Path) -> Path:
    """The relative path if it exists, and else the absolute one, shortened for messages."""
    path = Path(os.path.normpath(folder.resolve() / stored["relative"]))
    path = path if path.exists() else Path(stored["absolute"])
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def store_option(name: str, value: object, folder: Path) -> Json:
    """An option's value as JSON. Of a function or an array, only its name can be kept."""
    if isinstance(value, list | tuple):
        return [store_option(name, item, folder) for item in value]
    if name in _PATH_OPTIONS and isinstance(value, str | os.PathLike):
        path = user_path(value)
        return store_path(path, folder) if path.exists() else os.fspath(value)
    if getattr(value, "shape", None) == ():
        value = np.asarray(value).item()
    return value if isinstance(value, str | int | float | None) else {"in_memory": name_of(value)}


def store_options(options: Mapping[str, object], folder: Path) -> dict[str, Json]:
    return {name: store_option(name, value, folder) for name, value in options.items()}


def restore_option(name: str, stored: Json, folder: Path) -> Any:
    """The reverse of `store_option`."""
    if isinstance(stored, list):
        return tuple(restore_option(name, item, folder) for item in stored)
    if not isinstance(stored, dict):
        return stored
    if "in_memory" in stored:
        raise DomiError(
            f"{keyword(name)} of the campaign in {folder} was {stored['in_memory']}, which no "
            "file can hold; give it again, in Python"
        )
    return str(restore_path(stored, folder))


def restore_options(
    stored: JsonObject, folder: Path, overrides: Mapping[str, object]
) -> dict[str, Any]:
    """The stored options, with the `overrides` in place of those of the same name."""
    names = (name for name in stored if name not in overrides)
    return {name: restore_option(name, stored[name], folder) for name in names} | dict(overrides)


def note_source(
    folder: Path, source: object, options: LoadOptions, training: Mapping[str, object] = {}
) -> None:
    """Write `.source.json`, or delete an outdated one if the data has no path.

    Args:
        training: further options of `train`. Only those that a command could give are noted.
    """
    if not isinstance(source, str | os.PathLike):
        remove_file(folder / SOURCE_FILE)
        return
    body = store_options({"data": source} | changed_options(options), folder)
    if flags := {
        k: v for k, v in training.items() if isinstance(v, str | os.PathLike | int | float | tuple)
    }:
        body["train"] = store_options(flags, folder)
    write_document(folder / SOURCE_FILE, "source", FORMAT_VERSION, body)


def noted_source(folder: Path) -> tuple[str, dict[str, Any]] | None:
    """The data and the options of `load`, if they were noted and the data is still there."""
    with suppress(DomiError, KeyError, TypeError):
        body = read_document(folder / SOURCE_FILE, "source", FORMAT_VERSION)
        options = restore_options({k: v for k, v in body.items() if k != "train"}, folder, {})
        if Path(source := options.pop("data")).exists() or source.startswith("tfds:"):
            if "skip_bad" in options and _has_changed(Path(source), since=folder / SOURCE_FILE):
                del options["skip_bad"]  # it was given for the bad rows of that time
            return source, options
    return None


def noted_training(folder: Path) -> dict[str, Any]:
    """The `training` that was noted, if any."""
    with suppress(DomiError, KeyError, TypeError):
        body = read_document(folder / SOURCE_FILE, "source", FORMAT_VERSION)
        return restore_options(body["train"], folder, {})
    return {}


def _has_changed(path: Path, since: Path) -> bool:
    time = since.stat().st_mtime_ns
    return any(p.exists() and p.stat().st_mtime_ns > time for p in chain([path], path.rglob("*")))
