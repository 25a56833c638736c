"""Which data a command's folder was made from, so that later commands' hints can name it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from domi_jax.core.errors import DomiError
from domi_jax.core.files import read_document, write_document
from domi_jax.core.options import changed
from domi_jax.data.campaigns import restored, stored
from domi_jax.data.options import LoadOptions

FILE_NAME = ".source.json"
FORMAT_VERSION = 1


def note_source(folder: Path, source: object, options: LoadOptions) -> None:
    if not isinstance(source, str | os.PathLike):
        (folder / FILE_NAME).unlink(missing_ok=True)
        return
    values = {"data": source} | changed(options)
    body = {name: stored(name, value, folder) for name, value in values.items()}
    write_document(folder / FILE_NAME, "source", FORMAT_VERSION, body)


def noted_source(folder: Path) -> tuple[str, dict[str, Any]] | None:
    """The data and the options of `load`, if they were noted and the data is still there."""
    with suppress(DomiError, KeyError, TypeError):
        values = restored(read_document(folder / FILE_NAME, "source", FORMAT_VERSION), folder, {})
        if Path(source := values.pop("data")).exists() or source.startswith("tfds:"):
            return source, values
    return None
