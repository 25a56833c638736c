"""Camtrap DP: `datapackage.json`, with tables of deployments, media and observations."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.progress import notices
from domi_jax.data.camera_traps.events import column, sightings
from domi_jax.data.camera_traps.files import ADDRESS, inside
from domi_jax.data.camera_traps.photos import OPTIONS, Frames, read_frames
from domi_jax.data.columns.cells import PARQUET_SUFFIXES, Cells
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import OpenedSource, ReadRequest
from domi_jax.data.tables.delimited import read_delimited
from domi_jax.data.tables.grid import NoRowsError

FILE_NAME = "datapackage.json"
DESCRIPTION = "a Camtrap DP package"
_PLACES = ("locationID", "locationName", "deploymentID")
_CLASSES = ("blank", "human", "vehicle")
_UTF8 = ("utf-8", "utf8", "utf-8-sig")  # the default, which a spreadsheet may since have changed

Tables = Callable[[str], Cells]
"""Reads a resource by its name."""


def is_camtrap_dp(document: Any) -> bool:
    return bool({"deployments", "media"} & _resources(document).keys())


def open_camtrap_dp(path: Path, document: Any, options: LoadOptions) -> OpenedSource:
    options.allow_only(OPTIONS, "Camtrap DP")
    return OpenedSource(
        DESCRIPTION, {"train": partial(read_package, path, tables_of(path, document))}
    )


def _resources(document: Any) -> dict[str, Any]:
    listing = document.get("resources") if isinstance(document, dict) else None
    records = listing if isinstance(listing, list) else []
    return {str(own.get("name")): own for own in records if isinstance(own, dict)}


def tables_of(path: Path, document: Any) -> Tables:
    return partial(_table, path, _resources(document))


def read_package(path: Path, tables: Tables, reading: ReadRequest) -> DomainData:
    media, options = _photos(tables("media")), reading.options
    deployments, names = column(media, "deploymentID"), column(media, "fileName", False)
    place_of = _places(tables("deployments"), options)
    for row in (row for row, own in enumerate(deployments) if own not in place_of):
        media.bad.add(row, "its deployment is not listed", quoted(deployments[row]))
    places = [place_of.get(own, own) for own in deployments]
    others: list[tuple[str, ...]] = [
        (f"{deployment}/{name}", own + Path(name).suffix, own, name)
        for deployment, name, own in zip(deployments, names, column(media, "mediaID"), strict=True)
    ]
    files, alone = column(media, "filePath"), np.arange(len(places))
    frames = Frames(media.bad, path.parent, files, places, alone, "blank", others)
    if reading.needs != "inputs":
        with suppress(NoRowsError):
            _observe(frames, media, tables("observations"), options.skip_bad)
    return read_frames(frames, reading)


def _table(path: Path, resources: dict[str, Any], name: str) -> Cells:
    resource = resources.get(name, {})
    given = resource.get("path")
    given = given[0] if isinstance(given, list) and len(given) == 1 else given
    if not isinstance(given, str):
        raise DomiError(f"{path} must list the resource {name!r}, with the path of one file")
    if ADDRESS.match(given):
        raise DomiError(
            f"{path} gives an address for {name!r}, and none is fetched; download {given} into "
            "that folder, and write its file name as the path"
        )
    if not (file := inside(path.parent)(given)):
        raise DomiError(f"{path}: the path of {name!r}, {quoted(given)}, leads out of its folder")
    if file.lower().endswith(PARQUET_SUFFIXES) or resource.get("format") == "parquet":
        from domi_jax.data.tables.parquet import read_parquet  # slow to import

        return read_parquet(path.parent / file)
    declared = str(resource.get("encoding") or _UTF8[0])
    encoding = None if declared.lower() in _UTF8 else declared
    return read_delimited(path.parent / file, ["deploymentID", "mediaID"], encoding=encoding)


def _photos(media: Cells) -> Cells:
    kinds = column(media, "fileMediatype", False)
    still = np.array([not kind or kind.lower().startswith("image") for kind in kinds])
    if not still.any():
        raise DomiError(f"{media.place} lists no photos, only {listed(sorted(set(kinds)))}")
    if still.all():
        return media
    notices.warning("%s: left out %s of video or sound", media.place, counted(sum(~still), "file"))
    return media.subset(np.flatnonzero(still))


def _places(deployments: Cells, options: LoadOptions) -> dict[str, str]:
    """One place may have had many deployments."""
    good, given = deployments.bad.rows_to_keep(options.skip_bad), options.domain_column
    deployments = deployments.subset(good) if deployments.bad.faults else deployments
    names = [deployments.require(given, "domain_column")] if given else _PLACES
    choices = zip(*(column(deployments, name, False) for name in names), strict=True)
    places = (next(filter(None, own), "") for own in choices)
    return dict(zip(column(deployments, "deploymentID"), places, strict=True))


def _observe(frames: Frames, media: Cells, observations: Cells, skip_bad: bool) -> None:
    """Sets the labels and the sequences. What a person saw comes before a machine's guess."""
    kinds = [kind.lower() for kind in column(observations, "observationType")]
    species, methods, single = (
        column(observations, name, False)
        for name in ("scientificName", "classificationMethod", "mediaID")
    )
    guessed = Frames(frames.bad, frames.folder, [], [], frames.sequences, frames.empty)
    shown = sightings(media, observations, skip_bad)
    judged, occupied = set[int](), set[tuple[int, bool]]()
    for at, photos in shown.items():
        name = kinds[at] if kinds[at] in _CLASSES else species[at] if kinds[at] == "animal" else ""
        by_person = methods[at].lower() != "machine"
        side = frames if by_person else guessed
        for photo in photos if name else ():
            (side.seen if single[at] else side.seen_in_sequence).setdefault(photo, set()).add(name)
        if by_person and (name or kinds[at] in ("animal", "unknown")):
            judged.update(photos)
        if by_person and not name and kinds[at] == "animal":
            occupied.update((photo, bool(single[at])) for photo in photos)
    for photo, in_the_frame in occupied:  # an animal without a name still rules out `blank`
        if frames.classes(photo) == {frames.empty} and (in_the_frame or photo not in frames.seen):
            frames.seen.pop(photo, None)
            frames.seen_in_sequence.pop(photo, None)
    if by_machine := {*guessed.seen, *guessed.seen_in_sequence} - judged:
        for photo in by_machine:
            seen = frames.seen if photo in guessed.seen else frames.seen_in_sequence
            seen[photo] = guessed.classes(photo)
        count = counted(len(by_machine), "photo")
        notices.warning("%s: only a machine labelled %s", observations.place, count)
    frames.sequences = _sequences(media, observations, shown)


def _sequences(media: Cells, observations: Cells, shown: dict[int, list[int]]) -> np.ndarray:
    """A number that all photos share which an event or a named sequence links."""
    from scipy.sparse import coo_array, csgraph

    deployments, events = (
        column(observations, "deploymentID"),
        column(observations, "eventID", False),
    )
    bursts = defaultdict[Any, list[int]](list)
    for at, photos in shown.items():
        bursts[deployments[at], events[at] or at] += photos
    for photo, name in enumerate(column(media, "sequenceID", False)):
        if name:
            bursts[name].append(photo)
    count = len(media.bad.origins)
    links = [(photo, count + at) for at, photos in enumerate(bursts.values()) for photo in photos]
    ends, size = np.array(links, int).reshape(-1, 2).T, count + len(bursts)
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(size, size))
    return csgraph.connected_components(graph, directed=False)[1][:count]
