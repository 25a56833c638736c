"""`DomainData`: examples with their labels and domains, in memory or read on demand."""

import copy
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from domi_jax.core.added_labels import AddedLabels
from domi_jax.core.arrays import NO_RAW_TABLE, encode_array, subtract_offset, to_numpy
from domi_jax.core.encoding import Encoding, InputKind
from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike
from domi_jax.core.labels import (
    check_minus_one,
    infer_task,
    read_names,
    regression_values,
    unify_spellings,
    without_codes,
    without_missing,
)
from domi_jax.core.missing import OFF, MissingValues, as_missing_values
from domi_jax.core.names import Names, distinct_and_ids
from domi_jax.core.rows import Inputs, LazyRows, MoleculeRows, take_rows
from domi_jax.core.spellings import name_finder
from domi_jax.core.spurious import Spurious
from domi_jax.core.types import ArrayLike, Frame, Name, is_frame

STRATA = 10  # into which measured labels are cut, to stand in for classes
ONE_DOMAIN = "(no domain)"
"""The domain of new rows that come without one."""


class GivenNames(NamedTuple):
    """The labels and the domains as they were given, if reading changed any; else None."""

    y: np.ndarray | None = None
    domain: np.ndarray | None = None

    def subset(self, rows: np.ndarray) -> "GivenNames":
        y, domain = (None if names is None else names[rows] for names in self)
        return GivenNames(y, domain)


class Originals(NamedTuple):
    """What the rows were before an encoder made vectors of them.

    Attributes:
        digests: uint8 `[n, bytes]`, of each row's content. They identify the data, since
            embeddings round differently on each machine.
    """

    digests: np.ndarray
    texts: Mapping[str, np.ndarray] = {}
    photos: Inputs | None = None

    def subset(self, rows: np.ndarray) -> "Originals":
        texts = {name: column[rows] for name, column in self.texts.items()}
        photos = None if self.photos is None else take_rows(self.photos, rows)
        return Originals(self.digests[rows], texts, photos)


class Provenance(NamedTuple):
    """Where the rows of loaded data came from.

    Attributes:
        origins: for every row of the source, bad ones too, its image file's path, or else its
            number: the row that a spreadsheet shows, the record or the line counted from 1, or
            the index in an array.
        unit: which of those it is: "path", "row", "record", "line" or "index".
        positions: per row of this data, its place among the `origins`.
        skipped: one line for each row that `skip_bad` left out.
        is_part: whether the user cut it from the data that was read.
        table: the source's `Cells`, if labels are yet to come.
        call: the path, the request and the split with which `read_source` can read it again.
        other_columns: the `Cells` of those columns that `x` cannot give back, since a user may
            still name them; see `data/named_inputs.py`.
    """

    origins: np.ndarray
    unit: str
    positions: np.ndarray
    skipped: tuple[str, ...] = ()
    is_part: bool = False
    table: Any = None
    call: tuple[Any, Any, str] | None = None
    other_columns: object = None

    def subset(self, rows: np.ndarray) -> "Provenance":
        return self._replace(positions=self.positions[rows], skipped=(), is_part=True)


class DomainData:
    """Examples, their labels and the domain that each came from.

    Args:
        x: vectors `[n, d]` or images `[n, h, w, c]` (uint8 or float), as a NumPy, pandas,
            PyTorch or JAX array or a SciPy sparse matrix. A data frame may hold text, dates
            and missing values, as a file may.
        y: `n` labels (numbers or strings), or None. None, NaN or "" marks a row without one.
        domain: `n` domain names (numbers or strings).
        task: "classification" or "regression". By default, many different labels with fractions
            are numbers, whole numbers that look measured are refused, and all others are classes.
        missing_values: what else stands for a missing value, among the labels and in a data
            frame. "off" keeps codes such as 999, and labels such as "NA".
        exact_names: keep apart names that differ only in case or spaces.

    Attributes:
        domain_names, class_names: the distinct values, sorted. Regression has no classes.
        domain_ids, class_ids: each row's position in those lists; -1 for a missing label.
        encoding: what the columns or pixels of `x` mean.
        labelled: per row, whether it has a label.
        values: for regression, the labels as floats, with NaN for missing ones; else None.
        place: the name of the file or folder that it was read from.
        sequences: for camera traps, a number that the frames of one burst share; else None.
        copies: once `with_copies_marked` has found some, a number that a row shares with its
            copies, or -1; else None.
        spurious: for `train`'s option of that name, what a model is to earn nothing from.
        cache: whether the embeddings of its rows may be kept on disk.
        raw, given_names, originals: what the rows were before they were encoded.
        added: the labels that a campaign gave it, if any.
        provenance: where its rows came from, if it was read by `load`.
    """

    raw = NO_RAW_TABLE
    given_names = GivenNames()
    originals: Originals | None = None
    sequences: np.ndarray | None = None
    copies: np.ndarray | None = None
    spurious: Spurious | None = None
    added: AddedLabels | None = None
    provenance: Provenance | None = None
    place: str | None = None
    cache = True

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike | None,
        domain: ArrayLike,
        task: str | None = None,
        *,
        missing_values: MissingValues | None = None,
        exact_names: bool = False,
    ) -> None:
        declared = as_missing_values(missing_values)
        if is_frame(x) and not isinstance(x, LazyRows):
            # A frame's columns are read as a file's are, by code in a higher layer.
            from domi_jax.data.columns.frames import encode_frame

            self.x, encoding, self.raw = encode_frame(x, declared or None, exact_names)
        else:
            self.x, encoding, self.raw = encode_array(x)
        self.encoding = replace(encoding, missing_values=declared, exact_names=exact_names)
        self._set_given_names(y, domain, task)

    def _set_given_names(self, y: ArrayLike | None, domain: ArrayLike, task: str | None) -> None:
        """Set the domains and labels, with spellings unified and missing values found."""
        missing_values, exact = self.encoding.missing_values, self.encoding.exact_names
        given_domain = _as_names(domain, "domain", len(self))[0]
        domains = given_domain if exact else unify_spellings(given_domain, "domains")
        self._set_domains(domains)
        given = self._as_labels(y)[0]
        labels = without_missing(given, missing_values)
        labels = labels if exact else unify_spellings(labels, "labels")
        self._set_labels(labels, task)
        if OFF not in missing_values and self.y is not None:
            if self.task == "regression" and (cleaned := without_codes(self.y)) is not self.y:
                labels = Names.of(cleaned)
                self._set_labels(labels, self.task)
            check_minus_one(self.class_names, self.class_ids)
        self.given_names = GivenNames(
            None if labels is given else given.array,
            None if domains is given_domain else given_domain.array,
        )

    def _set_domains(self, domain: ArrayLike) -> None:
        names, missing = _as_names(domain, "domain", len(self))
        if missing.any():
            row = np.argmax(missing[names.ids])
            raise DomiError(f"domain is missing or NaN in row {row}; every row needs one")
        self.domain = names.array
        self.domain_names, ids = _sorted_names(names.values)
        self.domain_ids = ids.take(names.ids)

    def _as_labels(self, y: ArrayLike | None) -> tuple[Names, np.ndarray]:
        return _as_names(Names.repeated(np.nan, len(self)) if y is None else y, "y", len(self))

    def _set_labels(self, y: ArrayLike | None, task: str | None) -> None:
        names, missing = self._as_labels(y)
        self.labelled = (~missing).take(names.ids)
        labels = names.array
        self.y = None if missing.all() else labels
        self.task = infer_task(labels if labels.dtype.kind == "U" else labels[self.labelled], task)
        self.values = (
            regression_values(labels, self.labelled) if self.task == "regression" else None
        )
        has_classes = self.y is not None and self.values is None
        self.class_names, self.class_ids = self._classes(names if has_classes else None)

    def _classes(self, labels: Names | None) -> tuple[list[Name], np.ndarray]:
        """The class names, and each row's position among them, or -1 if it has no label."""
        if labels is None:
            return [], np.where(self.labelled | (self.y is None), 0, -1).astype(np.int32)
        is_label = np.zeros(len(labels.values), bool)
        is_label[labels.ids] = self.labelled
        values, ids = labels.values[is_label], np.full(len(is_label), -1, np.int32)
        # Whole numbers became floats only so that missing ones could be NaN.
        if not is_label.all() and values.dtype.kind == "f" and not (values % 1).any():
            values = values.astype(np.int64)
        names, ids[is_label] = _sorted_names(values)
        return names, ids.take(labels.ids)

    def __len__(self) -> int:
        return len(self.x)

    def __repr__(self) -> str:
        labels = f"{len(self.class_names)} classes" if self.values is None else "measured labels"
        return (
            f"DomainData({len(self)} rows of shape {self.x.shape[1:]}, "
            f"{len(self.domain_names)} domains, {labels})"
        )

    @property
    def kind(self) -> InputKind:
        """Images, vectors, or the fingerprints of molecules, which suit a Tanimoto kernel."""
        return self.encoding.kind

    @property
    def feature_names(self) -> list[str]:
        """For a table of features, a name per column of `x`: "age", "colour=red"."""
        return self.encoding.feature_names

    @cached_property
    def domain_sizes(self) -> np.ndarray:
        return np.bincount(self.domain_ids)

    def subset(self, rows: Any) -> Self:
        """The given rows (indices or a boolean mask) as data of their own."""
        rows = np.arange(len(self))[rows]
        if len(rows) == 0:
            raise DomiError("a subset needs at least one row")
        x = take_rows(self.x, rows)
        y = None if self.y is None else self.y[rows]
        part = self.with_inputs(x, self.encoding).relabelled(y, self.domain[rows])
        part.raw = self.raw.subset(rows)
        part.given_names = self.given_names.subset(rows)
        part.added = self.added and self.added.subset(rows)
        part.provenance = self.provenance and self.provenance.subset(rows)
        part.originals = self.originals and self.originals.subset(rows)
        part.sequences = None if self.sequences is None else self.sequences[rows]
        part.copies = None if self.copies is None else self.copies[rows]
        part.spurious = self.spurious and self.spurious.subset(rows)
        return part

    def in_domains(self, names: Sequence[Name]) -> np.ndarray:
        """Per row, whether its domain is one of `names`, as a number or as text."""
        find = name_finder(names, exact=True)
        return np.array([find(name) is not None for name in self.domain_names])[self.domain_ids]

    @property
    def named_domains(self) -> np.ndarray:
        """Per domain, whether it is a real one, and not the stand-in `ONE_DOMAIN`."""
        return np.array([name != ONE_DOMAIN for name in self.domain_names])

    def whole_sequences(self, rows: np.ndarray) -> np.ndarray:
        """`rows` and all other frames of their sequences, sorted."""
        if self.sequences is None:
            return np.sort(rows)
        return np.flatnonzero(np.isin(self.sequences, self.sequences[rows]))

    def relabelled(self, y: ArrayLike | None, domain: ArrayLike, task: str | None = None) -> Self:
        """The same examples under other labels and domains, by default for the same task."""
        other = self.with_inputs(self.x, self.encoding)
        other._set_domains(domain)
        other._set_labels(y, task or self.task)
        return other

    def with_inputs(self, x: Inputs, encoding: Encoding) -> Self:
        """The same rows in another encoding."""
        other = copy.copy(self)
        for cached in ("domain_sizes", "strata", "_digest"):
            vars(other).pop(cached, None)
        other.x, other.encoding = x, encoding
        return other

    def with_offsets(self, offsets: Mapping[int, float]) -> Self:
        """The same data with other `offsets` subtracted from `x`, and without column names."""
        current = self.encoding.offsets
        if offsets == current or self.x.ndim != 2 or not isinstance(self.x, np.ndarray):
            return self
        x, names = self.x.astype(np.float32), dict(enumerate(self.feature_names))
        for column in (current.keys() | offsets.keys()) & set(range(x.shape[1])):
            values = x[:, column] + np.float64(current.get(column, 0))
            if (exact := self.raw.exact.get(names.get(column, column))) is not None:
                values = np.where(np.isnan(exact[self.raw.rows]), values, exact[self.raw.rows])
            x[:, column] = subtract_offset(values, offsets.get(column, 0))
        per_column = (
            tuple(offsets.get(column, 0.0) for column in range(x.shape[1])) if offsets else ()
        )
        return self.with_inputs(x, replace(self.encoding, columns=(), array_offsets=per_column))

    @property
    def renames(self) -> Mapping[str, str]:
        """For each earlier name of a class that its campaign has renamed, its name today."""
        return {} if self.added is None else self.added.renames

    @property
    def given_domain(self) -> np.ndarray:
        """`domain`, with each row's own spelling."""
        return self.domain if self.given_names.domain is None else self.given_names.domain

    def filled_from(self, rows: Any) -> Self:
        """The same data and fingerprint, with missing values filled from `rows` alone."""
        if not self.encoding.columns:
            return self
        encoding = self.encoding.fitted(self.column_values, np.arange(len(self))[rows])
        return self.with_columns(encoding.filled(self.column_values), encoding)

    @property
    def column_values(self) -> np.ndarray:
        """The part of `x` that stands for a table's columns."""
        if self.encoding.embedding:
            return np.asarray(self.x)[:, : self.encoding.width]
        return self.x.columns if isinstance(self.x, MoleculeRows) else np.asarray(self.x)

    @property
    def photos(self) -> Inputs | None:
        """The images, also if `x` holds their vectors."""
        return self.x if self.x.ndim == 4 else self.originals.photos if self.originals else None

    def with_columns(self, values: np.ndarray, encoding: Encoding) -> Self:
        """The same rows with other `column_values`."""
        x = self.x.with_columns(values) if isinstance(self.x, MoleculeRows) else values
        if self.encoding.embedding:
            x = np.hstack([values, self.x[:, self.encoding.width :]])
        return self.with_inputs(x, replace(encoding, shape=x.shape[1:]))

    @property
    def origins(self) -> np.ndarray:
        """Each row's path, or its number in the source."""
        source = self.provenance
        return np.arange(len(self)) if source is None else source.origins[source.positions]

    @property
    def origin_name(self) -> str:
        """What the `origins` are: "path", "row", "record", "line" or "index"."""
        return self.provenance.unit if self.provenance else "index"

    @property
    def skipped(self) -> tuple[str, ...]:
        """One line for each row that `skip_bad` left out."""
        return self.provenance.skipped if self.provenance else ()

    @cached_property
    def strata(self) -> np.ndarray:
        """Per row, its class, or for regression the decile of its label; -1 without a label."""
        if self.values is None or self.y is None:
            return self.class_ids
        edges = np.nanquantile(self.values, np.arange(1, STRATA) / STRATA)
        return np.where(self.labelled, np.searchsorted(edges, self.values), -1).astype(np.int32)

    def fingerprint(self, rows: np.ndarray) -> str:
        """A digest that changes with the data. Of lazy rows, only `rows` are opened."""
        lazy = self.x.fingerprint(rows) if isinstance(self.x, LazyRows) else ""
        return hashlib.sha256((self._digest + lazy).encode()).hexdigest()

    def own_fingerprint(self, rows: np.ndarray) -> str:
        """The fingerprint without a campaign's labels, so that a selection outlasts new ones."""
        return self.without_added_labels().fingerprint(rows)

    @property
    def asked(self) -> np.ndarray:
        """Per row, whether it has a label or a campaign has asked for one."""
        return self.labelled if self.added is None else self.labelled | (self.added.rounds > 0)

    def without_added_labels(self) -> Self:
        if self.added is None:
            return self
        original = self.relabelled(self.added.own_labels, self.domain, self.added.own_task)
        original.added = None
        return original

    @cached_property
    def _digest(self) -> str:
        # Labels count alike for both tasks, so that a selection holds for either.
        labels, label_ids = self._classes(None if self.y is None else Names.of(self.y))
        if not self.labelled.all():
            # Where some labels are missing, stored fingerprints have 0 and 1 for False and True.
            labels = [int(name) if isinstance(name, bool) else name for name in labels]
        digest = hashlib.sha256(json.dumps([self.domain_names, labels]).encode())
        arrays = [self.domain_ids, label_ids]
        if self.encoding.columns or not isinstance(self.x, LazyRows):
            # Without the fill values, which depend on the rows that are trained on.
            arrays.append(self.encoding.filled(self.column_values, blank=True))
            arrays += map(np.array, self.encoding.offsets.values())
        if embedding := self.encoding.embedding:
            if self.originals is None or embedding.own:
                arrays.append(self.x[:, self.encoding.width :])
            else:
                encoder = np.array(embedding.checksum + embedding.usage.digest_suffix)
                arrays += [self.originals.digests, encoder]
        for array in arrays:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


DataLike = DomainData | PathLike | Frame
"""Data, or what `load` reads."""


@dataclass(frozen=True)
class Splits:
    """A data set with its own splits.

    Attributes:
        source: where the examples came from, in words.
        rows: if `train` was cut from larger data, its rows there.
        sizes: if the domains of `train` were cut to one size, their sizes before.
        test_units: per test row, the unit that an interval takes for one independent draw.
        target: unlabelled rows from the domains that the test rows come from.
    """

    train: DomainData
    validation: DomainData | None
    test: DomainData | None
    source: str
    rows: np.ndarray | None = None
    sizes: np.ndarray | None = None
    test_units: np.ndarray | None = None
    target: DomainData | None = None


def _as_names(given: ArrayLike, role: str, rows: int) -> tuple[Names, np.ndarray]:
    """One name for each row, and a mask of the `values` that mean none."""
    names = given if isinstance(given, Names) else Names.of(_one_per_row(given, role, rows))
    values, missing = read_names(names.values, role)
    return Names(values, names.ids), missing


def _one_per_row(values: ArrayLike, role: str, rows: int) -> np.ndarray:
    # A list goes through objects, or NumPy would turn a NaN among strings into "nan".
    names = np.array(values, object) if isinstance(values, list | tuple) else to_numpy(values)
    if names.shape == (rows, 1):
        names = names[:, 0]
    if names.shape != (rows,):
        raise DomiError(f"{role} must have one value per row of x ({rows}), not {names.shape}")
    return names


def _sorted_names(names: np.ndarray) -> tuple[list[Name], np.ndarray]:
    distinct, ids = distinct_and_ids(names)
    return distinct.tolist(), ids.astype(np.int32)
