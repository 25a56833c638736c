"""Named columns, whichever format they came from."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows, listed, quoted

Column = list[str] | np.ma.MaskedArray
"""Stripped text with "" for a gap, or numbers that the format typed, with the gaps masked."""

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}|")


@dataclass(frozen=True)
class Cells:
    """`bad` numbers the rows and gathers their faults. Image paths start from `folder`."""

    columns: dict[str, Column]
    bad: BadRows
    folder: Path
    semicolons: bool = False

    @property
    def place(self) -> str:
        return self.bad.place

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(column_key(name), []).append(name)
        return names

    def find(self, name: str) -> str | None:
        matches = self._by_key.get(column_key(name), [])
        if len(matches) > 1 and name not in matches:
            raise DomiError(f"{self.place}: {quoted(name)} could be any of {listed(matches)}")
        return name if name in matches else next(iter(matches), None)

    def require(self, name: str, option: str) -> str:
        found = self.find(name)
        if found is None:
            raise missing_column(self.place, name, option, self.columns)
        return found

    def matching(self, patterns: Iterable[str], option: str) -> list[str]:
        """The columns that `patterns` name, match as globs, or hold as a vector."""
        found: list[str] = []
        for pattern in patterns:
            key = column_key(pattern)
            globbed = [
                name
                for name in ([] if self.find(pattern) else self.columns)
                if fnmatchcase(column_key(name), key) or column_key(name).startswith(f"{key}[")
            ]
            found += globbed or [self.require(pattern, option)]
        return list(dict.fromkeys(found))

    def text(self, name: str) -> list[str]:
        column = self.columns[name]
        return column if isinstance(column, list) else [as_text(cell) for cell in column.tolist()]


def column_key(name: str) -> str:
    """What two spellings of one column name have in common."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def missing_column(place: str, name: str, option: str, columns: Iterable[str]) -> DomiError:
    return DomiError(
        f"{place} has no column {quoted(name)} (see {option}); its columns are {listed(columns)}"
    )


def named_columns(place: str, pairs: Iterable[tuple[str, Column]]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, column in pairs:
        if name in columns:
            raise DomiError(f"{place} has two columns named {quoted(name)}; rename one")
        columns[name] = column
    return columns


def notice_lookalikes(place: str, values: Iterable[str]) -> None:
    """Point out values that stay distinct but are probably one: cat and Cat, 1 and 1.0."""
    spellings: dict[str, list[str]] = {}
    for value in sorted(values):
        spellings.setdefault(re.sub(r"[.,]0*$", "", column_key(value)), []).append(value)
    if alike := [value for group in spellings.values() if group[1:] for value in group]:
        notices.warning("%s has values that look alike but stay distinct: %s", place, listed(alike))


def as_text(value: object) -> str:
    """A typed value as a cell of text."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, float) and not np.isfinite(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


def as_integers(cells: list[str]) -> Column:
    """`cells` as integers if that loses nothing, as with "7" but not "007"."""
    if not all(map(_INTEGER.fullmatch, set(cells))):
        return cells
    return np.ma.array([int(cell or 0) for cell in cells], mask=[not cell for cell in cells])


def vector_columns(name: str, values: np.ma.MaskedArray) -> list[tuple[str, Column]]:
    """`[rows, d]` as d columns."""
    return [(f"{name}[{index}]", values[:, index]) for index in range(values.shape[1])]
