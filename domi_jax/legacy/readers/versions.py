"""Data as it was read for the format versions 1 to 4.

Those files do not store all that the readers decided. So only by reading the data in the same way
can we tell which rows an old selection means, and which columns an old model takes.

The version numbers are those of model files. A selection of version 2 may have been made with the
reader of version 2 or of version 3, and one of version 3 was made with the reader of version 4.
"""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from domi_jax.core.arrays import RawTable
from domi_jax.core.data import DomainData, Provenance
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import PathLike, user_path
from domi_jax.core.formatting import counted
from domi_jax.core.labels import without_missing
from domi_jax.core.missing import repeated_codes
from domi_jax.core.names import Names
from domi_jax.core.progress import notices, without_notices
from domi_jax.core.spellings import name_key
from domi_jax.core.types import Frame
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.camera_traps import camtrap_dp, coco
from domi_jax.data.columns.cells import Cells
from domi_jax.data.conforming import BYTE_SCALE_MIN
from domi_jax.data.images import depth
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.molecules import NO_RING
from domi_jax.data.reading import OpenedSource, ReadRequest, SplitReader, reader_subset
from domi_jax.data.sources import IMAGE_FOLDER, file_errors, open_source, open_table, read_split
from domi_jax.data.tables.roles import expected_names
from domi_jax.legacy.readers import camera_traps, images, tables


class EarlierData(NamedTuple):
    """Data as an earlier release read it, and today's number of each of its rows, or -1."""

    data: DomainData
    rows_today: np.ndarray


@dataclass(frozen=True)
class LegacyReader:
    """The `EarlierReader` in the encoding of a model of the format `version`."""

    version: int

    def open(self, path: PathLike | Frame, request: ReadRequest) -> OpenedSource:
        # From version 2 on, a model stores its columns, which today's readers can repeat.
        return _open(path, request, 1) if self.version == 1 else open_source(path, request)

    def conform(
        self, data: DomainData, trained: Encoding, role: str
    ) -> tuple[DomainData, Encoding]:
        if isinstance(data.x, ImageRows) and self.version < 3:
            if data.encoding.grey_range and images.were_cut_to_8_bits(data.x):
                trained = replace(trained, grey_range=images.HIGH_BYTE)
            elif self.version == 1:
                trained = replace(trained, grey_range=depth.FULL_RANGE)
        elif self.version == 1:
            data = _with_version1_columns(data, trained, role)
            _check_version1_shape(data, trained, role)
        else:
            data = _with_earlier_columns(data, trained, self.version)
        return data, trained


def read_again(data: DomainData, version: int, task: str | None = None) -> EarlierData | None:
    """`data` as that version read it, or None if it could not. `task` overrides the option."""
    try:
        with without_notices():  # they would describe a way of reading that is no longer used
            if data.provenance is not None:
                return _read_source_again(data, data.provenance, version, task)
            if version > 1 and data.raw.frame is not None:
                return _encode_frame_again(data, version)
    except DomiError:
        pass
    return None


def as_given(data: DomainData) -> DomainData:
    """`data` with every name spelt as it was given, and no offsets taken off an array."""
    y = data.y if data.given_names.y is None else data.given_names.y
    return _without_offsets(data).relabelled(y, data.given_domain, "classification")


def with_lone_codes(data: DomainData) -> DomainData:
    """Up to version 4, a code such as -999 was a measured label unless it was repeated."""
    if data.task != "regression" or (given := data.given_names.y) is None:
        return data
    y = without_missing(Names.of(given), data.encoding.missing_values).array
    values = data.relabelled(y, data.domain).values
    assert values is not None
    is_code = np.isin(values, repeated_codes(values.astype(float)))
    return data.relabelled(np.where(is_code, np.array(None), y), data.domain)


def _without_offsets(data: DomainData) -> DomainData:
    return data.with_offsets({}) if data.encoding.array_offsets else data


def _read_source_again(
    data: DomainData, provenance: Provenance, version: int, task: str | None
) -> EarlierData | None:
    if provenance.call is None or (data.encoding.embedding and version < 3):
        return None
    source, request, split = provenance.call
    options = request.options if version == 4 else tables.with_names_as_typed(request.options)
    options = replace(options, label_sheets=None, task=task or options.task)
    if version == 1:
        if not isinstance(source, str | Path):  # it read no data frames
            return None
        # If no row is bad, skipping changes nothing. But in a folder it has every image decoded.
        skip_bad = options.skip_bad or not Path(source).is_dir()
        options = replace(options, skip_bad=skip_bad, date_order=None)
    request = replace(request, options=options)
    if isinstance(request.like, DomainData) and (like := read_again(request.like, version)):
        request = replace(request, like=like.data, encoding=like.data.encoding)
    with file_errors(source):
        earlier = read_split(source, _open(source, request, version), split, request)
    assert earlier.provenance is not None
    if not provenance.is_part:
        return EarlierData(earlier, _index_in(provenance.positions, earlier.provenance.positions))
    earlier_rows = _index_in(earlier.provenance.positions, provenance.positions)
    rows = np.flatnonzero(earlier_rows >= 0)
    return EarlierData(earlier.subset(earlier_rows[rows]), rows) if len(rows) else None


def _encode_frame_again(data: DomainData, version: int) -> EarlierData:
    frame, rows = data.raw.frame, data.raw.frame_rows[data.raw.rows]
    x, encoding, exact = tables.encode_frame(frame, version, data.encoding)
    earlier = (data if version == 4 else as_given(data)).with_inputs(x[rows], encoding)
    earlier.raw = RawTable(rows, exact, frame, np.arange(len(x)))
    return EarlierData(earlier, np.arange(len(data)))


def _index_in(positions: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of `wanted` stands in `positions`, or -1."""
    index = np.full(max(wanted.max(), positions.max()) + 1, -1)
    index[positions] = np.arange(len(positions))
    return index[wanted]


def _open(given: PathLike | Frame, request: ReadRequest, version: int) -> OpenedSource:
    """As `open_source`, with the readers of that version."""
    path = user_path(given) if isinstance(given, str | os.PathLike) else None
    source = _open_version1_table(path, request) if version == 1 and path else None
    source = source or open_source(given, request)
    readers = source.splits
    path = path if version < 4 else None  # since then, only tables are read otherwise
    if path and source.description == coco.DESCRIPTION:
        readers = {"train": partial(camera_traps.read_coco, path)}
    elif path and source.description == camtrap_dp.DESCRIPTION:
        readers = {"train": partial(camera_traps.read_package, path)}
    elif path and source.description == IMAGE_FOLDER and request.needs != "inputs":
        readers = {"train": partial(images.read_folder, path, version=version)}
    splits = {split: partial(_read, read, version) for split, read in readers.items()}
    return replace(source, splits=splits)


def _open_version1_table(path: Path, request: ReadRequest) -> OpenedSource | None:
    """A header was recognised by the domain's column alone, and empty rows were passed over."""
    if not path.is_file():
        return None
    domain_column = request.options.domain_column or "domain"
    expected = [domain_column] if request.needs == "domains" else expected_names(request)
    if (table := open_table(path, expected, request.options.sheet)) is None:
        return None
    description, cells = table
    return OpenedSource.of_table(description, cells)


def _read(read: SplitReader, version: int, request: ReadRequest) -> DomainData:
    if version == 1:
        request = request.with_options(task="classification")
    content = read(request)
    data = tables.read_table(content, request, version) if isinstance(content, Cells) else content
    data = _without_offsets(data) if version < 4 else data
    if version > 1:
        return data
    data = _without_rows_refused_by_version1(data, bool(request.options.skip_bad))
    data.encoding = replace(data.encoding, reader=LegacyReader(1))
    if isinstance(data.x, ImageRows):
        encoding = replace(data.encoding, grey_range=depth.FULL_RANGE)
        data = data.with_inputs(data.x.encoded_as(encoding, resize=False), encoding)
    if request.encoding:
        _check_version1_shape(data, request.encoding, "the data")
    return data


def _without_rows_refused_by_version1(data: DomainData, skip_bad: bool) -> DomainData:
    name_lengths = np.array([len(str(name)) for name in data.domain_names])[data.domain_ids]
    refused = name_lengths > tables.VERSION1_MAX_NAME_LENGTH
    if data.y is not None:
        refused |= ~data.labelled
    if data.encoding.domain_column and NO_RING in data.domain_names:
        refused |= data.domain == NO_RING
    if isinstance(data.x, ImageRows):
        refused |= images.refused_by_version1(data.x, skip_bad)
    bad = BadRows("the data", data.origin_name, data.origins)
    for row in np.flatnonzero(refused):
        bad.add(row, "a model of format version 1 cannot take it", remedy="train again")
    return reader_subset(data, bad.rows_to_keep(skip_bad)) if bad.faults else data


def _check_version1_shape(data: DomainData, trained: Encoding, role: str) -> None:
    if data.x.ndim == 2 and data.x.shape[1:] != trained.shape:
        raise DomiError(
            f"{role} has rows of shape {data.x.shape[1:]}, but the training data's are "
            f"{trained.shape}; a model of format version 1 stores no columns, so give it the file "
            "or the loaded data itself, with the columns, categories and options that it was "
            "trained with"
        )


def _with_version1_columns(data: DomainData, trained: Encoding, role: str) -> DomainData:
    """`data` as version 1 read it, if today's reader may have encoded it otherwise."""
    given = data.encoding
    brightest = given.pixel_range[1] if given.pixel_range else 0
    if trained.kind == "images" and brightest > BYTE_SCALE_MIN:
        notices.warning(
            f"{role} has pixels up to {brightest:g} that are not uint8, so they are not divided by "
            "255. A model of format version 1 does not store whether those of training were."
        )
    converted = any(
        c.unit or c.flagged or c.offset or c.kind in ("date", "time") for c in given.columns
    )
    may_differ = given.columns and not given.reader and (converted or given.shape != trained.shape)
    if not (may_differ and (earlier := read_again(data, 1))):
        return data
    still_present = earlier.rows_today >= 0
    if refused := len(data) - np.count_nonzero(still_present):
        raise DomiError(
            f"{role} has {counted(refused, 'row')} that a model of format version 1 cannot take, "
            "such as those with missing values; train again, or give the file's path and "
            + keyword("skip_bad", True)
        )
    same_rows = earlier.data.subset(still_present)
    return data.with_inputs(same_rows.x, same_rows.encoding)


def _with_earlier_columns(data: DomainData, trained: Encoding, version: int) -> DomainData:
    """`data` as version 2 or 3 read it, if today's reader has lost what the model needs."""
    given = data.encoding
    given_kinds, trained_kinds = (
        [(c.name, c.kind, c.duration) for c in encoding.columns] for encoding in (given, trained)
    )
    may_differ = (
        given_kinds != trained_kinds
        or any(c.codes or (c.kind == "date" and c.span[0] < 0) for c in given.columns)
        or any(len(set(map(name_key, c.categories))) < len(c.categories) for c in trained.columns)
    )
    if not may_differ or given.reader or data.x.ndim != 2:
        return data
    # The labels play no part here, and any of them can be read as classes.
    earlier = read_again(data, version, "classification")
    if earlier is None or not np.array_equal(earlier.rows_today, np.arange(len(data))):
        return data
    conformed = data.with_inputs(earlier.data.x, earlier.data.encoding)
    conformed.raw = earlier.data.raw
    return conformed
