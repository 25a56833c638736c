"""What every reader shares: the request that it gets, and how it turns rows into data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np

from domi_jax.core.data import DomainData, GivenNames, Provenance
from domi_jax.core.encoding import Encoding
from domi_jax.core.labels import unify_spellings
from domi_jax.core.missing import OFF, words_for_no_label
from domi_jax.core.names import Names
from domi_jax.core.progress import Progress, silent
from domi_jax.core.rows import LazyRows
from domi_jax.core.types import Name
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.cells import Cells
from domi_jax.data.options import LoadOptions
from domi_jax.encoders.base import Encoder

# What the formats call their official validation and test sets, which hold unseen domains.
_SPLIT_ALIASES = {"validation": ("val", "ood_val", "valid", "dev"), "test": ("ood_test",)}


class DataOrModel(Protocol):
    """Training data, or a model trained on it: what new rows are read to agree with."""

    @property
    def encoding(self) -> Encoding: ...

    @property
    def task(self) -> str: ...

    @property
    def class_names(self) -> list[Name]: ...

    @property
    def renames(self) -> Mapping[str, str]: ...


@dataclass(frozen=True)
class ReadRequest:
    """How to read a source, and what the rows are for.

    Attributes:
        encoding: that of the training data or of a model, if the rows must get the same.
        like: that data or model, if the rows must also get its task and its spellings of names.
        needs: "domains" to select and train, "labels" to score, or just "inputs" to predict.
        encoder: the one that the options name, or that `encoding` was made with.
        first_columns: those that the table had when its campaign began, if it has one.
    """

    options: LoadOptions
    progress: Progress = silent
    encoding: Encoding | None = None
    like: DataOrModel | None = None
    needs: Literal["domains", "labels", "inputs"] = "domains"
    encoder: Encoder | None = None
    first_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", self.options.with_settings_of(self.trained))

    @property
    def trained(self) -> Encoding:
        """The encoding of training, or a blank one if there is none."""
        return self.encoding or Encoding("vectors", ())

    @property
    def labels_follow(self) -> bool:
        """Whether the caller will add labels. It needs a table's cells to find their rows."""
        return self.options.label_sheets is not None

    def with_options(self, **changes: Any) -> Self:
        return replace(self, options=replace(self.options, **changes))


SplitReader = Callable[[ReadRequest], DomainData | Cells]
"""Reads one split. A table comes as its cells, whose columns have no roles yet."""


@dataclass(frozen=True)
class OpenedSource:
    """A data set whose format is known: that format in words, and a reader for each split."""

    description: str
    splits: Mapping[str, SplitReader]

    @classmethod
    def of_table(cls, description: str, table: Cells) -> Self:
        return cls(description, {"train": lambda request: table})

    def split_name(self, split: str) -> str | None:
        """The format's own name for `split`, or None if it has no such split."""
        names = (split, *_SPLIT_ALIASES.get(split, ()))
        return next((name for name in names if name in self.splits), None)


def data_from_good_rows(
    bad: BadRows,
    x: np.ndarray | LazyRows,
    y: np.ndarray | Names | None,
    domain: np.ndarray | Names,
    task: str | None,
    request: ReadRequest,
) -> DomainData:
    """`x`, `y` and `domain` hold those rows of a source that are not `bad`."""
    options, like = request.options, request.like
    missing_values = options.missing_values
    if like is not None and like.class_names:  # training has settled which labels are classes
        missing_values = None if y is None else _missing_labels(Names.of(y), options, like)
    data = DomainData(
        x, y, domain, task, missing_values=missing_values, exact_names=options.exact_names
    )
    data.encoding = replace(data.encoding, missing_values=options.missing_values or ())
    data.provenance = Provenance(bad.origins, bad.unit, bad.good_rows(), bad.lines())
    data.cache = options.cache
    return data if like is None else spelt_like(data, like)


def _missing_labels(y: Names, options: LoadOptions, like: DataOrModel) -> tuple[str, ...]:
    """The `missing_values` for new labels. A class of training, such as -1, is never missing."""
    declared = options.missing_values or ()
    customary = set() if OFF in declared else words_for_no_label(y.word_counts())
    return (OFF, *declared, *(customary - set(like.class_names)))


def spelt_like(data: DomainData, like: DataOrModel) -> DomainData:
    """`data` with its classes and domains spelt as in the training data."""
    if like.encoding.exact_names or data.encoding.exact_names:
        return data
    given_y = None if data.y is None else Names.of(data.y)
    given_domain = Names(np.array(data.domain_names, data.domain.dtype), data.domain_ids)
    y = given_y and unify_spellings(given_y, "labels", like.class_names)
    domain = unify_spellings(given_domain, "domains", getattr(like, "domain_names", ()))
    if y is given_y and domain is given_domain:
        return data
    renamed = data.relabelled(y, domain)
    renamed.given_names = GivenNames(
        data.y if data.given_names.y is None else data.given_names.y, data.given_domain
    )
    return renamed


def reader_subset(data: DomainData, rows: np.ndarray) -> DomainData:
    """Those `rows`, recorded as all that the reader gave and not as a part that the user cut."""
    subset = data.subset(rows)
    assert subset.provenance is not None
    subset.provenance = subset.provenance._replace(skipped=data.skipped, is_part=False)
    return subset
