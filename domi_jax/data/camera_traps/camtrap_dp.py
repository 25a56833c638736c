"""Camtrap DP: `datapackage.json`, with tables of deployments, media and observations."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.progress import notices
from domi_jax.core.spellings import grouped_by
from domi_jax.data.camera_traps.photos import (
    ADDRESS,
    OPTIONS,
    PhotoRecords,
    path_within,
    read_photos,
)
from domi_jax.data.columns.cells import PARQUET_SUFFIXES, Cells
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import OpenedSource, ReadRequest
from domi_jax.data.tables.delimited import read_delimited
from domi_jax.data.tables.grid import NoRowsError

FILE_NAME = "datapackage.json"
DESCRIPTION = "a Camtrap DP package"
_PLACE_COLUMNS = ("locationID", "locationName", "deploymentID")
_TYPES_THAT_ARE_CLASSES = ("blank", "human", "vehicle")
_UTF8 = ("utf-8", "utf8", "utf-8-sig")  # the default; detect it anyway, as the file may be resaved
_MISSING_WORDS = {"NA", "NaN", "nan"}


def open_package(path: Path, document: object) -> OpenedSource | None:
    """None if the JSON `document` is in another format."""
    if not {"deployments", "media"} & _resources(document).keys():
        return None
    table_named = partial(read_resource, path, document)
    return OpenedSource(DESCRIPTION, {"train": partial(read_package, path, table_named)})


def _resources(document: object) -> dict[str, Any]:
    listing = document.get("resources") if isinstance(document, dict) else None
    records = listing if isinstance(listing, list) else []
    return {str(record.get("name")): record for record in records if isinstance(record, dict)}


def read_resource(path: Path, document: object, name: str) -> Cells:
    """The table `name` of the package at `path`."""
    resource = _resources(document).get(name, {})
    stated = resource.get("path")
    stated = stated[0] if isinstance(stated, list) and len(stated) == 1 else stated
    if not isinstance(stated, str):
        raise DomiError(f"{path} must list the resource {name!r}, with the path of one file")
    if ADDRESS.match(stated):
        raise DomiError(
            f"{path} gives an address for {name!r}, and none is fetched; download {stated} "
            "into that folder, and write its file name as the path"
        )
    if not (file := path_within(path.parent)(stated)):
        raise DomiError(f"{path}: the path of {name!r}, {quoted(stated)}, leads out of its folder")
    if file.lower().endswith(PARQUET_SUFFIXES) or resource.get("format") == "parquet":
        from domi_jax.data.tables.parquet import read_parquet  # slow to import

        return read_parquet(path.parent / file)
    declared = str(resource.get("encoding") or _UTF8[0])
    encoding = None if declared.lower() in _UTF8 else declared
    return read_delimited(path.parent / file, ["deploymentID", "mediaID"], encoding=encoding)


def read_package(
    path: Path, table_named: Callable[[str], Cells], request: ReadRequest
) -> DomainData:
    request.options.allow_only(OPTIONS, "Camtrap DP")
    media, options = _still_images(table_named("media")), request.options
    deployments, names = column(media, "deploymentID"), column(media, "fileName", required=False)
    place_of = _places(table_named("deployments"), options)
    for row, deployment in enumerate(deployments):
        if deployment not in place_of:
            media.bad.add(row, "its deployment is not listed", quoted(deployment))
    other_names: list[tuple[str, ...]] = [
        (f"{deployment}/{name}", media_id + Path(name).suffix, media_id, name)
        for deployment, name, media_id in zip(
            deployments, names, column(media, "mediaID"), strict=True
        )
    ]
    photos = PhotoRecords(
        bad=media.bad,
        folder=path.parent,
        files=column(media, "filePath"),
        places=[place_of.get(deployment, deployment) for deployment in deployments],
        sequences=np.arange(len(deployments)),  # each on its own, until observations link them
        empty="blank",
        other_names=other_names,
    )
    if request.needs != "inputs":
        with suppress(NoRowsError):
            _set_labels(photos, media, table_named("observations"), bool(options.skip_bad))
    return read_photos(photos, request)


def _still_images(media: Cells) -> Cells:
    kinds = column(media, "fileMediatype", required=False)
    still = np.array([not kind or kind.lower().startswith("image") for kind in kinds])
    if not still.any():
        raise DomiError(f"{media.place} lists no photos, only {listed(sorted(set(kinds)))}")
    if still.all():
        return media
    notices.warning("%s: left out %s of video or sound", media.place, counted(sum(~still), "file"))
    return media.subset(np.flatnonzero(still))


def _places(deployments: Cells, options: LoadOptions) -> dict[str, str]:
    """By deployment, its place: the first of the columns that is filled. Many may share one."""
    good, domain_column = deployments.bad.rows_to_keep(options.skip_bad), options.domain_column
    deployments = deployments.subset(good) if deployments.bad.faults else deployments
    names = (
        [deployments.require(domain_column, "domain_column")] if domain_column else _PLACE_COLUMNS
    )
    choices = zip(*(column(deployments, name, required=False) for name in names), strict=True)
    places = (next(filter(None, choice), "") for choice in choices)
    return dict(zip(column(deployments, "deploymentID"), places, strict=True))


def _set_labels(records: PhotoRecords, media: Cells, observations: Cells, skip_bad: bool) -> None:
    """Set the labels and the sequences. What a person saw comes before a machine's guess."""
    types = [cell.lower() for cell in column(observations, "observationType")]
    species, methods, media_ids = (
        column(observations, name, required=False)
        for name in ("scientificName", "classificationMethod", "mediaID")
    )
    guesses = replace(records, seen={}, seen_in_sequence={})
    photos_of = _photos_by_observation(media, observations, skip_bad)
    judged_by_person, unnamed_animals = set[int](), set[tuple[int, bool]]()
    for row, photos in photos_of.items():
        kind, of_one_photo = types[row], bool(media_ids[row])
        label = (
            kind if kind in _TYPES_THAT_ARE_CLASSES else species[row] if kind == "animal" else ""
        )
        by_person = methods[row].lower() != "machine"
        observer = records if by_person else guesses
        seen = observer.seen if of_one_photo else observer.seen_in_sequence
        for photo in photos if label else ():
            seen.setdefault(photo, set()).add(label)
        if by_person and (label or kind in ("animal", "unknown")):
            judged_by_person.update(photos)
        if by_person and not label and kind == "animal":
            unnamed_animals.update((photo, of_one_photo) for photo in photos)
    for photo, in_this_photo in unnamed_animals:  # such an animal still rules out `blank`
        is_blank = records.classes(photo) == {records.empty}
        if is_blank and (in_this_photo or photo not in records.seen):
            records.seen.pop(photo, None)
            records.seen_in_sequence.pop(photo, None)
    if by_machine := {*guesses.seen, *guesses.seen_in_sequence} - judged_by_person:
        for photo in by_machine:
            seen = records.seen if photo in guesses.seen else records.seen_in_sequence
            seen[photo] = guesses.classes(photo)
        count = counted(len(by_machine), "photo")
        notices.warning("%s: only a machine labelled %s", observations.place, count)
    records.sequences = _sequences(media, observations, photos_of)


def _sequences(media: Cells, observations: Cells, photos_of: dict[int, list[int]]) -> np.ndarray:
    """Per photo, a number that it shares with all that events or named sequences link it to."""
    from scipy.sparse import coo_array, csgraph

    deployments = column(observations, "deploymentID")
    events = column(observations, "eventID", required=False)
    bursts = defaultdict[object, list[int]](list)
    for at, photos in photos_of.items():
        bursts[deployments[at], events[at] or at] += photos
    for photo, name in enumerate(column(media, "sequenceID", required=False)):
        if name:
            bursts[name].append(photo)
    # A graph with a node for each photo and each burst, whose components are the sequences.
    count = len(media.bad.origins)
    links = [(photo, count + at) for at, photos in enumerate(bursts.values()) for photo in photos]
    ends, size = np.array(links, int).reshape(-1, 2).T, count + len(bursts)
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(size, size))
    return csgraph.connected_components(graph, directed=False)[1][:count]


def column(table: Cells, name: str, required: bool = True) -> list[str]:
    """Its cells, with "" for missing ones. An optional column that is absent is all ""."""
    if (spelling := table.find(name)) is None:
        if required:
            raise DomiError(f"{table.place} lacks the column {name!r}, which Camtrap DP requires")
        return [""] * len(table.bad.origins)
    return ["" if cell in _MISSING_WORDS else cell for cell in table.text(spelling)]


def _photos_by_observation(
    media: Cells, observations: Cells, skip_bad: bool
) -> dict[int, list[int]]:
    """For each good row of `observations`, the photos that show it: its own, or its event's."""
    by_id, by_sequence = (
        _rows_by_value(column(media, name, required=False)) for name in ("mediaID", "sequenceID")
    )
    media_ids, sequences, deployments, events = (
        column(observations, name, required=False)
        for name in ("mediaID", "sequenceID", "deploymentID", "eventID")
    )
    photos_of, timed_rows = {}, []
    for row, (photo, sequence) in enumerate(zip(media_ids, sequences, strict=True)):
        if photo or sequence:  # before version 1.0, an event was a named sequence
            photos_of[row] = by_id.get(photo, []) if photo else by_sequence.get(sequence, [])
        else:
            timed_rows.append(row)
    if timed_rows:
        photos_of |= _by_time(media, observations, timed_rows)
    good = observations.bad.rows_to_keep(skip_bad).tolist()
    # Drop the whole event of a bad observation: the rest could name one species of two.
    broken = {(deployments[row], events[row]) for row in observations.bad.faults if events[row]}
    return {
        row: photos_of.get(row, []) for row in good if (deployments[row], events[row]) not in broken
    }


def _by_time(media: Cells, observations: Cells, timed_rows: list[int]) -> dict[int, list[int]]:
    """For those observations, the photos of their deployment from the event's start to its end."""
    stamps = list(map(_parse_time, column(media, "timestamp")))
    zones = [moment.tzinfo is not None for moment in stamps if moment]
    zoned = 2 * sum(zones) >= len(zones)
    taken_at = _seconds(media, "timestamp", range(len(stamps)), zoned)
    starts, ends = (
        _seconds(observations, n, timed_rows, zoned) for n in ("eventStart", "eventEnd")
    )
    in_time_order = {}
    for deployment, photos in _rows_by_value(column(media, "deploymentID")).items():
        ordered = np.array(photos)[np.argsort(taken_at[photos], kind="stable")]
        in_time_order[deployment] = ordered, taken_at[ordered]
    deployments, photos_of = column(observations, "deploymentID", required=False), {}
    for row, start, end in zip(timed_rows, starts, ends, strict=True):
        if deployments[row] in in_time_order and start <= end:
            ordered, times = in_time_order[deployments[row]]
            first, stop = times.searchsorted(start), times.searchsorted(end, "right")
            photos_of[row] = ordered[first:stop].tolist()
    instants = {
        row for row, start, end in zip(timed_rows, starts, ends, strict=True) if start == end
    }
    return _without_overlaps(photos_of, instants, column(media, "captureMethod", required=False))


def _without_overlaps(
    photos_of: dict[int, list[int]], instants: set[int], methods: list[str]
) -> dict[int, list[int]]:
    """A time-lapse frame with an event of its own is no part of a burst that goes on meanwhile."""
    time_lapse_photos = {
        row: [photo for photo in photos_of.get(row, ()) if methods[photo].lower() == "timelapse"]
        for row in instants
    }
    all_time_lapse = {photo for photos in time_lapse_photos.values() for photo in photos}
    return {
        row: time_lapse_photos.get(row)
        or [photo for photo in photos if photo not in all_time_lapse]
        for row, photos in photos_of.items()
    }


def _rows_by_value(cells: list[str]) -> dict[str, list[int]]:
    return grouped_by(cells.__getitem__, range(len(cells)))


def _parse_time(cell: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    return None


def _seconds(table: Cells, name: str, rows: Sequence[int], zoned: bool) -> np.ndarray:
    """The times in those rows as seconds, with NaN for one that is added to the bad rows.

    All must have a time zone if `zoned`, and none otherwise: a mix could match the wrong photos.
    """
    cells, seconds = column(table, name), np.full(len(rows), np.nan)
    example = "2024-01-31T09:30:00" + ("+01:00" if zoned else ", as the photos' times are")
    for at, row in enumerate(rows):
        if (moment := _parse_time(cells[row])) and (moment.tzinfo is not None) == zoned:
            seconds[at] = (moment if zoned else moment.replace(tzinfo=UTC)).timestamp()
        else:
            table.bad.add(row, f"{name} is not written like {example}", quoted(cells[row]))
    return seconds
