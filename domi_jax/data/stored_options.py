"""Which data a command's folder was made from, so that later commands' hints can name it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import read_document, write_document
from domi_jax.core.fingerprints import name_of
from domi_jax.core.options import changed_options
from domi_jax.data.options import LoadOptions

FILE_NAME = ".source.json"
FORMAT_VERSION = 1
_MAY_BE_PATHS = (
    "data",
    "label_sheets",
    "image_root",
    "encoder",
    "target",
    "features",
    "domain_cost",
)


def stored(name: str, value: Any, folder: Path) -> Any:
    """An option fit for JSON. Of a function or an array, only the name can be kept."""
    if isinstance(value, list | tuple):
        return [stored(name, each, folder) for each in value]
    if name in _MAY_BE_PATHS and isinstance(value, str | os.PathLike):
        path = Path(value).expanduser()
        return stored_path(path, folder) if path.exists() else os.fspath(value)
    value = value.item() if getattr(value, "shape", None) == () else value
    return value if isinstance(value, str | int | float | None) else {"in_memory": name_of(value)}


def stored_path(path: Path, folder: Path) -> dict[str, str]:
    """In two ways: the folder may move together with the data, or alone."""
    absolute = path.absolute().parent.resolve() / path.name if path.name != ".." else path.resolve()
    try:
        relative = Path(os.path.relpath(absolute, folder.resolve()))
    except ValueError:  # on another drive
        relative = absolute
    return {"relative": relative.as_posix(), "absolute": str(absolute)}


def restored_path(value: Mapping[str, str], folder: Path) -> Path:
    path = Path(os.path.normpath(folder.resolve() / value["relative"]))
    path = path if path.exists() else Path(value["absolute"])
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def restored(values: Mapping[str, Any], folder: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `stored`, for options by name. Those `given` take the place of stored ones."""

    def restore(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(restore(name, each) for each in value)
        if isinstance(value, dict) and "in_memory" in value:
            raise DomiError(
                f"{keyword(name)} of the campaign in {folder} was {value['in_memory']}, which no "
                "file can hold; give it again, in Python"
            )
        return str(restored_path(value, folder)) if isinstance(value, dict) else value

    return {name: restore(name, v) for name, v in values.items() if name not in given} | dict(given)


def note_source(folder: Path, source: object, options: LoadOptions) -> None:
    if not isinstance(source, str | os.PathLike):
        (folder / FILE_NAME).unlink(missing_ok=True)
        return
    values = {"data": source} | changed_options(options)
    body = {name: stored(name, value, folder) for name, value in values.items()}
    write_document(folder / FILE_NAME, "source", FORMAT_VERSION, body)


def noted_source(folder: Path) -> tuple[str, dict[str, Any]] | None:
    """The data and the options of `load`, if they were noted and the data is still there."""
    with suppress(DomiError, KeyError, TypeError):
        values = restored(read_document(folder / FILE_NAME, "source", FORMAT_VERSION), folder, {})
        if Path(source := values.pop("data")).exists() or source.startswith("tfds:"):
            return source, values
    return None
