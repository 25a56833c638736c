"""What a reader is asked, and what it offers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from domi_jax.core.data import DomainData, Provenance
from domi_jax.core.encoding import Encoding
from domi_jax.core.progress import Progress, silent
from domi_jax.core.types import Name
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.options import LoadOptions
from domi_jax.data.tables.columns import Cells
from domi_jax.encoders.base import Encoder


class Trained(Protocol):
    """Training data, or a model of it."""

    @property
    def encoding(self) -> Encoding: ...

    @property
    def task(self) -> str: ...

    @property
    def class_names(self) -> list[Name]: ...


@dataclass(frozen=True)
class Reading:
    """How to read.

    Attributes:
        encoding: of the training data or of a model, to be repeated.
        like: the training data or a model, whose kind of labels is repeated too, and of domains.
        needs: "domains" to select and train, "labels" to score, or just "inputs" to predict.
        encoder: the one that the options name, or that `encoding` was made with.
    """

    options: LoadOptions
    progress: Progress = silent
    encoding: Encoding | None = None
    like: Trained | None = None
    needs: Literal["domains", "labels", "inputs"] = "domains"
    encoder: Encoder | None = None

    @property
    def known(self) -> Encoding:
        """`encoding`, or one that says nothing."""
        return self.encoding or Encoding("vectors", ())


@dataclass(frozen=True)
class Source:
    """An opened data set: its format in words, and a function to read each of its splits.

    A function gives a table as its cells, whose columns have no roles yet.
    """

    description: str
    splits: Mapping[str, Callable[[Reading], DomainData | Cells]]


def good_rows(bad: BadRows, x: Any, y: Any, domain: Any, task: str | None) -> DomainData:
    """The data of those rows of a source that are not `bad`."""
    data = DomainData(x, y, domain, task)
    data.provenance = Provenance(bad.origins, bad.unit, bad.good(), bad.lines())
    return data


def as_read(data: DomainData, rows: np.ndarray) -> DomainData:
    """Those `rows`, as if the reader had left the others out."""
    kept = data.subset(rows)
    assert kept.provenance is not None
    kept.provenance = kept.provenance._replace(skipped=data.skipped, is_part=False)
    return kept
