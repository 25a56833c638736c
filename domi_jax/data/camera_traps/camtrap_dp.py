"""Camtrap DP: `datapackage.json`, with tables of deployments, media and observations."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.progress import notices
from domi_jax.data.camera_traps.events import column, photos_by_observation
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
            _set_labels(photos, media, table_named("observations"), options.skip_bad)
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
    photos_of = photos_by_observation(media, observations, skip_bad)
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
