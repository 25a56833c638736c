"""What a reader is asked, and what it offers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np

from domi_jax.core.data import DomainData, GivenNames, Provenance
from domi_jax.core.encoding import Encoding
from domi_jax.core.labels import unify_spellings
from domi_jax.core.missing import OFF, words_for_no_label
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", self.options.repeating(self.known))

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


def good_rows(
    bad: BadRows, x: Any, y: Any, domain: Any, task: str | None, reading: Reading
) -> DomainData:
    """The data of those rows of a source that are not `bad`."""
    options = reading.options
    missing_values = options.missing_values
    if reading.like is not None and reading.like.class_names:  # it has settled what is a class
        missing_values = None if y is None else _missing_like(y, reading)
    data = DomainData(
        x, y, domain, task, missing_values=missing_values, exact_names=options.exact_names
    )
    data.encoding = replace(data.encoding, missing_values=options.missing_values or ())
    data.provenance = Provenance(bad.origins, bad.unit, bad.good(), bad.lines())
    data.cache = options.cache
    return data if reading.like is None else spelt_like(data, reading.like)


def _missing_like(y: np.ndarray, reading: Reading) -> tuple[str, ...]:
    """The `missing_values` of new labels. A class of the training data, such as -1, is no gap."""
    assert reading.like is not None
    declared = reading.options.missing_values or ()
    words = {label for label in y.tolist() if isinstance(label, str)}
    usual = set() if OFF in declared else words_for_no_label(words)
    return (OFF, *declared, *(usual - set(reading.like.class_names)))


def spelt_like(data: DomainData, like: Trained) -> DomainData:
    """With its classes and domains as the training data spells them."""
    if like.encoding.exact_names or data.encoding.exact_names:
        return data
    y = None if data.y is None else unify_spellings(data.y, "labels", like.class_names)
    domain = unify_spellings(data.domain, "domains", getattr(like, "domain_names", ()))
    if y is data.y and domain is data.domain:
        return data
    other = data.relabelled(y, domain)
    other.given_names = GivenNames(
        data.y if data.given_names.y is None else data.given_names.y, data.given_domain
    )
    return other


def as_read(data: DomainData, rows: np.ndarray) -> DomainData:
    """Those `rows`, as if the reader had left the others out."""
    kept = data.subset(rows)
    assert kept.provenance is not None
    kept.provenance = kept.provenance._replace(skipped=data.skipped, is_part=False)
    return kept
