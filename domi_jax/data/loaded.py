"""What a reader is asked, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.progress import Progress
from domi_jax.data.options import LoadOptions

Kind = Literal["images", "vectors", "fingerprints"]
Encoding = Mapping[str, tuple[str, ...] | None]
"""A table's feature columns in order, each with its categories, or None if it is numeric."""


class LoadedData(DomainData):
    """`DomainData` that knows where its rows came from.

    Attributes:
        kind: "images", "vectors" or "fingerprints" (of molecules; they suit a Tanimoto kernel).
        origins: per row, its image file's path, or else its number in the file: the row that a
            spreadsheet shows, the record counted from 1, or the index in an array.
        origin_name: which of those it is: "path", "row", "record" or "index".
        encoding: for a table of features, its columns, each with its categories or None.
        skipped: one line for each row that `skip_bad` left out.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        domain: Any,
        *,
        kind: Kind,
        origins: np.ndarray,
        origin_name: str,
        encoding: Encoding | None = None,
        skipped: tuple[str, ...] = (),
    ) -> None:
        super().__init__(x, y, domain)
        self.kind, self.origins, self.origin_name = kind, origins, origin_name
        self.encoding, self.skipped = encoding, skipped

    @property
    def feature_names(self) -> list[str]:
        """For a table of features, a name per column of `x`: "age", "colour=red"."""
        names = []
        for column, categories in (self.encoding or {}).items():
            names += [column] if categories is None else [f"{column}={c}" for c in categories]
        return names

    def subset(self, rows: Any) -> "LoadedData":
        part = super().subset(rows)
        return LoadedData(
            part.x,
            part.y,
            part.domain,
            kind=self.kind,
            origins=self.origins[np.arange(len(self))[rows]],
            origin_name=self.origin_name,
            encoding=self.encoding,
        )


@dataclass(frozen=True)
class Reading:
    """`like` is data read before, whose image shape or column encoding must be repeated."""

    options: LoadOptions
    like: DomainData | None
    progress: Progress


@dataclass(frozen=True)
class Source:
    """An opened data set: its format in words, and a function to read each of its splits."""

    description: str
    splits: Mapping[str, Callable[[Reading], LoadedData]]
