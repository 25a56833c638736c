"""The keys on a campaign's sheets, and the file that says which columns they come from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from domi_jax.core.added_labels import AddedLabels
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.files import read_document, write_document
from domi_jax.data.keys import content_columns, is_set_aside, row_keys

FILE_NAME = "campaign.json"
FORMAT_VERSION = 1
KEY = re.compile(r"r[0-9a-f]{16}", re.IGNORECASE)
"""The letter keeps a spreadsheet from taking a key for a number."""


def written(key: int) -> str:
    return f"r{key:016x}"


def key_columns(data: DomainData, folder: Path | None) -> list[str]:
    """Those that the campaign in `folder` began with, so that the table may gain others."""
    if folder is not None and (path := folder / FILE_NAME).exists():
        names = read_document(path, "campaign", FORMAT_VERSION).get("key_columns")
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise DomiError(f"{path} is damaged: it lists no key_columns")
        return names
    return content_columns(data)


@dataclass(frozen=True, eq=False)
class Sheets(AddedLabels):
    """`places` and `asked_task` say how the sheets were read.

    `keys` are the rows', by the columns that they come from. Finding them reads all the data.
    """

    places: tuple[Path, ...]
    asked_task: str | None
    keys: Mapping[tuple[str, ...], np.ndarray]

    def subset(self, rows: np.ndarray) -> Self:
        return replace(super().subset(rows), keys={})


class Keys:
    """Those of the campaign in `folder`. They are computed when first needed."""

    def __init__(self, data: DomainData, folder: Path | None = None) -> None:
        self._data, self._folder = data, folder

    @cached_property
    def columns(self) -> list[str]:
        return key_columns(self._data, self._folder)

    @cached_property
    def values(self) -> np.ndarray:
        sheets, columns = self._data.added, tuple(self.columns)
        if isinstance(sheets, Sheets) and columns in sheets.keys:
            return sheets.keys[columns]
        return row_keys(self._data, columns)

    def set_aside(self) -> np.ndarray:
        return is_set_aside(self.values)


def keep_key_columns(folder: Path, names: list[str]) -> None:
    if not (folder / FILE_NAME).exists():
        write_document(folder / FILE_NAME, "campaign", FORMAT_VERSION, {"key_columns": names})
