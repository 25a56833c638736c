"""What a reader is asked, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding, InputColumn, Kind
from domi_jax.core.progress import Progress, silent
from domi_jax.data import frames
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.options import LoadOptions
from domi_jax.data.tables.columns import Cells
from domi_jax.embedding.base import Encoder


class LoadedData(frames.DomainData):
    """`DomainData` that knows where its rows came from.

    Attributes:
        source_origins: for every row of the source, bad ones too, its image file's path, or else
            its number: the row that a spreadsheet shows, the record or the line counted from 1,
            or the index in an array.
        positions: per row of this data, its place among those.
        origin_name: which of those it is: "path", "row", "record", "line" or "index".
        skipped: one line for each row that `skip_bad` left out.
        is_part: whether the user cut it from the data that was read.
        read_again: reads the source by the rules of an earlier format version.
        table: its cells, if labels are yet to come: a sheet shows them, and knows rows by them.
    """

    table: Cells | None = None

    def __init__(
        self,
        x: Any,
        y: Any,
        domain: Any,
        *,
        kind: Kind | None = None,
        origins: np.ndarray,
        origin_name: str,
        encoding: Mapping[str, tuple[str, ...] | None] | None = None,
        skipped: tuple[str, ...] = (),
        task: str | None = None,
    ) -> None:
        """`encoding` gives each of a table's columns its categories, or None for a number."""
        super().__init__(x, y, domain, task)
        columns = tuple(
            InputColumn(name, "category", tuple(categories)) if categories else InputColumn(name)
            for name, categories in (encoding or {}).items()
        )
        own = self.encoding
        self.encoding = replace(own, kind=kind or own.kind, columns=columns or own.columns)
        self.source_origins, self.origin_name = np.asarray(origins), origin_name
        self.positions, self.skipped = np.arange(len(self)), skipped
        self.is_part = False
        self.read_again: Callable[[LoadedData, int], Any] | None = None

    @classmethod
    def without(cls, bad: BadRows, x: Any, y: Any, domain: Any, task: str | None) -> Self:
        """Of the rows of a source that are not `bad`."""
        data = cls(x, y, domain, origins=bad.origins, origin_name=bad.unit, task=task)
        data.positions, data.skipped = bad.good(), bad.lines()
        return data

    @property
    def origins(self) -> np.ndarray:
        return self.source_origins[self.positions]

    def subset(self, rows: Any) -> Self:
        part = super().subset(rows)
        part.positions, part.skipped = self.positions[np.arange(len(self))[rows]], ()
        part.is_part = True
        return part

    def in_source(self) -> tuple[np.ndarray, int]:
        return self.positions, len(self.source_origins)

    @property
    def source_paths(self) -> np.ndarray | None:
        return self.source_origins if self.origin_name == "path" else None

    def as_version1(self) -> tuple[DomainData, np.ndarray] | None:
        return self.read_again(self, 1) if self.read_again else None

    def as_version2(self) -> tuple[DomainData, np.ndarray] | None:
        return self.read_again(self, 2) if self.read_again else None


@dataclass(frozen=True)
class Rules:
    """The readers' rules that have changed between releases. The defaults are today's.

    Attributes:
        forgiving: rows of totals and wrapper folders are passed over, a header is known by any
            of its names, and labels and scaffolds may have gaps.
        keeps_types: typed columns keep their type, and SMILES go with further columns.
        finds_numbers: labels that look measured make the task regression.
        few_labels: an image folder may have labels for fewer than half of its images.
        rescales: the levels of images with more than 8 bits set the range of grey.
        read_columns, inspect_image: stand in for today's functions.
    """

    forgiving: bool = True
    keeps_types: bool = True
    finds_numbers: bool = True
    few_labels: bool = True
    rescales: bool = True
    longest_name: int = 10_000
    read_columns: Callable[..., Any] | None = None
    inspect_image: Callable[..., Any] | None = None


@dataclass(frozen=True)
class Reading:
    """How to read.

    Attributes:
        encoding: of the training data or of a model, to be repeated.
        like: the training data, whose kind of domains and labels is repeated too.
        needs: "domains" to select and train, "labels" to score, or just "inputs" to predict.
        encoder: the one that the options name, or that `encoding` was made with.
    """

    options: LoadOptions
    progress: Progress = silent
    encoding: Encoding | None = None
    like: DomainData | None = None
    needs: Literal["domains", "labels", "inputs"] = "domains"
    rules: Rules = Rules()
    encoder: Encoder | None = None

    @property
    def known(self) -> Encoding:
        """`encoding`, or one that says nothing."""
        return self.encoding or Encoding("vectors", ())


@dataclass(frozen=True)
class Source:
    """An opened data set: its format in words, and a function to read each of its splits."""

    description: str
    splits: Mapping[str, Callable[[Reading], LoadedData]]
