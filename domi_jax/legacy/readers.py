"""Data as it was read for the format versions 1 and 2.

Those files do not store all that the readers decided. So only the same reading can tell which rows
a selection means, and which columns a model takes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData, Raw
from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.progress import notices, without_notices
from domi_jax.core.types import is_frame
from domi_jax.core.words import counted
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.images import depth, scales
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.loading import file_errors, read_split
from domi_jax.data.molecules import NO_RING
from domi_jax.data.reading import Reading, Source, as_read
from domi_jax.data.sources import IMAGE_FOLDER, open_source, open_table
from domi_jax.data.tables.columns import Cells
from domi_jax.data.tables.roles import expected_names
from domi_jax.legacy import images, tables

Again = tuple[DomainData, np.ndarray]
"""Data as it was read then, and today's number of each of its rows, or -1."""


@dataclass(frozen=True)
class Reader:
    """The `EarlierReader` of a model's encoding."""

    version: int

    def open(self, path: Any, reading: Reading) -> Source:
        # A model of version 2 stores its columns, so today's readers can repeat them.
        return _open(path, reading, 1) if self.version == 1 else open_source(path, reading)

    def conform(
        self, data: DomainData, trained: Encoding, role: str
    ) -> tuple[DomainData, Encoding]:
        if isinstance(data.x, ImageRows):
            if data.encoding.grey_range and images.were_cut_to_8_bits(data.x):
                return data, replace(trained, grey_range=images.HIGH_BYTE)
            return data, replace(
                trained, grey_range=depth.FULL_RANGE
            ) if self.version == 1 else trained
        if self.version == 1:
            return _checked_shape(_for_version1(data, trained, role), trained, role), trained
        return _for_version2(data, trained), trained


def read_again(data: DomainData, version: int) -> Again | None:
    """None if that version could not have read it, or read it as today's does."""
    try:
        with without_notices():  # they would describe a reading that is no longer used
            if data.provenance is not None:
                return _source_again(data, version)
            return _frame_again(data) if version == 2 and data.raw.frame is not None else None
    except DomiError:
        return None


def _source_again(data: DomainData, version: int) -> Again | None:
    source = data.provenance
    if source is None or source.call is None or data.encoding.embedding:
        return None
    path, reading, split = source.call
    options = replace(reading.options, label_sheets=None)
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
        return old, _places(old.provenance.positions, source.positions)
    old_rows = _places(source.positions, old.provenance.positions)
    rows = np.flatnonzero(old_rows >= 0)
    return (old.subset(old_rows[rows]), rows) if len(rows) else None


def _frame_again(data: DomainData) -> Again:
    frame, rows = data.raw.frame, data.raw.frame_rows[data.raw.rows]
    x, encoding, exact = tables.frame_inputs(frame)
    old = data.with_inputs(x[rows], encoding)
    old.raw = Raw(rows, exact, frame, np.arange(len(x)))
    return old, np.arange(len(data))


def _places(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    places = np.full(max(wanted.max(), among.max()) + 1, -1)
    places[among] = np.arange(len(among))
    return places[wanted]


def _open(path: Any, reading: Reading, version: int) -> Source:
    source = None
    if version == 1 and not is_frame(path) and Path(path).expanduser().is_file():
        # A header was known by the domain's column alone, and empty rows were passed over.
        domain = [reading.options.domain_column or "domain"]
        names = domain if reading.needs == "domains" else expected_names(reading)
        if table := open_table(Path(path).expanduser(), names, reading.options.sheet):
            source = Source(table[0], {"train": lambda reading: table[1]})
    source = source or open_source(path, reading)
    splits = source.splits
    if source.description == IMAGE_FOLDER and reading.needs != "inputs":
        splits = {"train": partial(images.read_folder, Path(path).expanduser(), version=version)}
    return replace(source, splits={k: partial(_read, read, version) for k, read in splits.items()})


def _read(read: Callable[[Reading], Any], version: int, reading: Reading) -> DomainData:
    if version == 1:
        reading = replace(reading, options=replace(reading.options, task="classification"))
    data = read(reading)
    if isinstance(data, Cells):
        data = tables.read_table(data, reading, version)
    if version == 2:
        return data
    data = _without_refused_rows(data, reading)
    data.encoding = replace(data.encoding, reader=Reader(1))
    if isinstance(data.x, ImageRows):
        data = data.with_inputs(data.x, replace(data.encoding, grey_range=depth.FULL_RANGE))
        data.x = data.x.encoded_as(data.encoding, resize=False)  # type: ignore[union-attr]
    return _checked_shape(data, reading.encoding, "the data") if reading.encoding else data


def _without_refused_rows(data: DomainData, reading: Reading) -> DomainData:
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
    return as_read(data, bad.settle(reading.options.skip_bad)) if bad.faults else data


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


def _for_version2(data: DomainData, trained: Encoding) -> DomainData:
    """`data` as it was read then, if it now has columns of other kinds than the model knows."""
    kinds = [[(c.name, c.kind, c.duration) for c in e.columns] for e in (data.encoding, trained)]
    again = None if kinds[0] == kinds[1] else read_again(data, 2)
    if again is None or not np.array_equal(again[1], np.arange(len(data))):
        return data
    conformed = data.with_inputs(again[0].x, again[0].encoding)
    conformed.raw = again[0].raw
    return conformed
