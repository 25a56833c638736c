"""Data as it was read for the format versions 1 to 3.

A version is a model's. A selection of version 2 may come from the reading of version 2 or of 3.

Those files do not store all that the readers decided. So only the same reading can tell which rows
a selection means, and which columns a model takes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from domi_jax.core.arrays import RawTable
from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted
from domi_jax.core.progress import notices, without_notices
from domi_jax.core.spellings import name_key
from domi_jax.core.types import is_frame
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.camera_traps import camtrap_dp, coco
from domi_jax.data.columns.cells import Cells
from domi_jax.data.images import depth, scales
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.molecules import NO_RING
from domi_jax.data.reading import OpenedSource, ReadRequest, reader_subset
from domi_jax.data.sources import IMAGE_FOLDER, file_errors, open_source, open_table, read_split
from domi_jax.data.tables.roles import expected_names
from domi_jax.legacy.readers import camera_traps, images, tables


class EarlierData(NamedTuple):
    """Data as an earlier release read it, and today's number of each of its rows, or -1."""

    data: DomainData
    rows_today: np.ndarray


@dataclass(frozen=True)
class LegacyReader:
    """The `EarlierReader` of a model's encoding."""

    version: int

    def open(self, path: Any, reading: ReadRequest) -> OpenedSource:
        # From version 2 on, a model stores its columns, which today's readers can repeat.
        return _open(path, reading, 1) if self.version == 1 else open_source(path, reading)

    def conform(
        self, data: DomainData, trained: Encoding, role: str
    ) -> tuple[DomainData, Encoding]:
        if isinstance(data.x, ImageRows) and self.version < 3:
            if data.encoding.grey_range and images.were_cut_to_8_bits(data.x):
                return data, replace(trained, grey_range=images.HIGH_BYTE)
            return data, replace(
                trained, grey_range=depth.FULL_RANGE
            ) if self.version == 1 else trained
        if self.version == 1:
            return _checked_shape(_for_version1(data, trained, role), trained, role), trained
        return _with_columns_of_then(data, trained, self.version), trained


def read_again(data: DomainData, version: int, task: str | None = None) -> EarlierData | None:
    """None if that version could not have read it. `task` takes the place of the option's."""
    try:
        with without_notices():  # they would describe a reading that is no longer used
            if data.provenance is not None:
                return _source_again(data, version, task)
            return (
                _frame_again(data, version) if version > 1 and data.raw.frame is not None else None
            )
    except DomiError:
        return None


def as_given(data: DomainData) -> DomainData:
    """With every name as it was spelt, and an array's values only rounded."""
    y = data.y if data.given_names.y is None else data.given_names.y
    plain = data.with_offsets({}) if data.encoding.array_offsets else data
    return plain.relabelled(y, data.given_domain, "classification")


def _source_again(data: DomainData, version: int, task: str | None) -> EarlierData | None:
    source = data.provenance
    if source is None or source.call is None or (data.encoding.embedding and version < 3):
        return None
    path, reading, split = source.call
    options = replace(reading.options, label_sheets=None, task=task or reading.options.task)
    options = replace(options, **tables.AS_TYPED)
    if version == 1:
        if is_frame(path):
            return None
        # Where nothing is bad, skipping changes nothing, unless it has every image decoded.
        skips = options.skip_bad or not Path(path).is_dir()
        options = replace(options, skip_bad=skips, date_order=None)
    reading = replace(reading, options=options)
    if isinstance(reading.like, DomainData) and (like := read_again(reading.like, version)):
        reading = replace(reading, like=like[0], encoding=like[0].encoding)
    with file_errors(path):
        old = read_split(path, _open(path, reading, version), split, reading)
    assert old.provenance is not None
    if not source.is_part:
        return EarlierData(old, _places(old.provenance.positions, source.positions))
    old_rows = _places(source.positions, old.provenance.positions)
    rows = np.flatnonzero(old_rows >= 0)
    return EarlierData(old.subset(old_rows[rows]), rows) if len(rows) else None


def _frame_again(data: DomainData, version: int) -> EarlierData:
    frame, rows = data.raw.frame, data.raw.frame_rows[data.raw.rows]
    x, encoding, exact = tables.frame_inputs(frame, version)
    old = as_given(data).with_inputs(x[rows], encoding)
    old.raw = RawTable(rows, exact, frame, np.arange(len(x)))
    return EarlierData(old, np.arange(len(data)))


def _places(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    places = np.full(max(wanted.max(), among.max()) + 1, -1)
    places[among] = np.arange(len(among))
    return places[wanted]


def _open(path: Any, reading: ReadRequest, version: int) -> OpenedSource:
    source = None
    if version == 1 and not is_frame(path) and Path(path).expanduser().is_file():
        # A header was known by the domain's column alone, and empty rows were passed over.
        domain = [reading.options.domain_column or "domain"]
        names = domain if reading.needs == "domains" else expected_names(reading)
        if table := open_table(Path(path).expanduser(), names, reading.options.sheet):
            source = OpenedSource(table[0], {"train": lambda reading: table[1]})
    source = source or open_source(path, reading)
    if source.description == coco.DESCRIPTION:
        source = camera_traps.open_coco(Path(path).expanduser(), reading.options)
    elif source.description == camtrap_dp.DESCRIPTION:
        source = camera_traps.open_camtrap_dp(Path(path).expanduser())
    splits = source.splits
    if source.description == IMAGE_FOLDER and reading.needs != "inputs":
        splits = {"train": partial(images.read_folder, Path(path).expanduser(), version=version)}
    return replace(source, splits={k: partial(_read, read, version) for k, read in splits.items()})


def _read(read: Callable[[ReadRequest], Any], version: int, reading: ReadRequest) -> DomainData:
    if version == 1:
        reading = replace(reading, options=replace(reading.options, task="classification"))
    data = read(reading)
    if isinstance(data, Cells):
        data = tables.read_table(data, reading, version)
    if data.encoding.array_offsets:
        data = data.with_offsets({})
    if version > 1:
        return data
    data = _without_refused_rows(data, reading)
    data.encoding = replace(data.encoding, reader=LegacyReader(1))
    if isinstance(data.x, ImageRows):
        data = data.with_inputs(data.x, replace(data.encoding, grey_range=depth.FULL_RANGE))
        data.x = data.x.encoded_as(data.encoding, resize=False)  # type: ignore[union-attr]
    return _checked_shape(data, reading.encoding, "the data") if reading.encoding else data


def _without_refused_rows(data: DomainData, reading: ReadRequest) -> DomainData:
    """Those that version 1 took for bad, in any format."""
    lengths = np.array([len(str(name)) for name in data.domain_names])[data.domain_ids]
    refused = (lengths > tables.LONGEST_NAME) | (~data.labelled & (data.y is not None))
    if data.encoding.domain_column and NO_RING in data.domain_names:
        refused |= data.domain == NO_RING
    if isinstance(data.x, ImageRows):
        refused |= images.refused_by_version1(data.x, reading.options.skip_bad)
    bad = BadRows("the data", data.origin_name, data.origins)
    for row in np.flatnonzero(refused):
        bad.add(row, "a model of format version 1 cannot take it", remedy="train again")
    return reader_subset(data, bad.rows_to_keep(reading.options.skip_bad)) if bad.faults else data


def _checked_shape(data: DomainData, trained: Encoding, role: str) -> DomainData:
    if data.x.ndim == 2 and data.x.shape[1:] != trained.shape:
        raise DomiError(
            f"{role} has rows of shape {data.x.shape[1:]}, but the training data's are "
            f"{trained.shape}; a model of format version 1 stores no columns, so give it the file "
            "or the loaded data itself, with the columns, categories and options that it was "
            "trained with"
        )
    return data


def _for_version1(data: DomainData, trained: Encoding, role: str) -> DomainData:
    given = data.encoding
    if trained.kind == "images" and given.pixel_range and given.pixel_range[1] > scales.BYTES:
        notices.warning(
            "%s has pixels up to %g that are not uint8, so they are not divided by 255. A model of "
            "format version 1 does not store whether those of training were.",
            *(role, given.pixel_range[1]),
        )
    converted = any(
        c.unit or c.flagged or c.offset or c.kind in ("date", "time") for c in given.columns
    )
    may_differ = given.columns and not given.reader and (converted or given.shape != trained.shape)
    if not (may_differ and (again := read_again(data, 1))):
        return data
    old, rows = again
    if missing := len(data) - np.count_nonzero(rows >= 0):
        raise DomiError(
            f"{role} has {counted(missing, 'row')} that a model of format version 1 cannot "
            "take, such as those with gaps; train again, or give the file's path and "
            + keyword("skip_bad", True)
        )
    old = old.subset(rows >= 0)
    return data.with_inputs(old.x, old.encoding)


def _with_columns_of_then(data: DomainData, trained: Encoding, version: int) -> DomainData:
    """`data` as it was read then, if today's reading has lost something that the model needs."""
    given = data.encoding
    kinds = [[(c.name, c.kind, c.duration) for c in e.columns] for e in (given, trained)]
    may_differ = (
        kinds[0] != kinds[1]
        or any(c.codes or (c.kind == "date" and c.span[0] < 0) for c in given.columns)
        or any(len(set(map(name_key, c.categories))) < len(c.categories) for c in trained.columns)
    )
    # The labels play no part, and any of them can be read as classes.
    needed = may_differ and not given.reader and data.x.ndim == 2
    again = read_again(data, version, "classification") if needed else None
    if again is None or not np.array_equal(again[1], np.arange(len(data))):
        return data
    conformed = data.with_inputs(again[0].x, again[0].encoding)
    conformed.raw = again[0].raw
    return conformed
