"""Camtrap DP: `datapackage.json`, with tables of deployments, media and observations."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.core.words import counted, listed, quoted
from domi_jax.data.camera_traps.files import ADDRESS, inside
from domi_jax.data.camera_traps.frames import OPTIONS, Frames, read_frames
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import Reading, Source
from domi_jax.data.tables.columns import Cells
from domi_jax.data.tables.delimited import read_delimited
from domi_jax.data.tables.grid import NoRowsError

FILE_NAME = "datapackage.json"
_GAPS = {"NA", "NaN", "nan"}
_PLACES = ("locationID", "locationName", "deploymentID")
_CLASSES = ("blank", "human", "vehicle")  # "unknown" and "unclassified" say nothing


def is_camtrap_dp(document: Any) -> bool:
    return bool({"deployments", "media"} & _resources(document).keys())


def open_camtrap_dp(path: Path, document: Any, options: LoadOptions) -> Source:
    options.allow_only(OPTIONS, "Camtrap DP")
    return Source("a Camtrap DP package", {"train": partial(_read, path, _resources(document))})


def _resources(document: Any) -> dict[str, Any]:
    listing = document.get("resources") if isinstance(document, dict) else None
    records = listing if isinstance(listing, list) else []
    return {str(own.get("name")): own.get("path") for own in records if isinstance(own, dict)}


def _read(path: Path, resources: dict[str, Any], reading: Reading) -> DomainData:
    media = _photos(_table(path, resources, "media"))
    deployments, names = _column(media, "deploymentID"), _column(media, "fileName", False)
    place_of = _places(_table(path, resources, "deployments"), reading.options.domain_column)
    for row in (row for row, own in enumerate(deployments) if own not in place_of):
        media.bad.add(row, "its deployment is not listed", quoted(deployments[row]))
    places = [place_of.get(own, own) for own in deployments]
    others: list[tuple[str, ...]] = [
        (f"{deployment}/{name}", own + Path(name).suffix, own, name)
        for deployment, name, own in zip(deployments, names, _column(media, "mediaID"), strict=True)
    ]
    files, alone = _column(media, "filePath"), np.arange(len(places))
    frames = Frames(media.bad, path.parent, files, places, alone, "blank", others)
    if reading.needs != "inputs":
        _observe(frames, media, _table(path, resources, "observations", may_be_empty=True))
    return read_frames(frames, reading)


def _table(path: Path, resources: dict[str, Any], name: str, may_be_empty: bool = False) -> Any:
    given = resources.get(name)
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
    try:
        return read_delimited(path.parent / file, ["deploymentID", "mediaID"])
    except NoRowsError:
        if not may_be_empty:
            raise
        return None


def _column(table: Cells, name: str, required: bool = True) -> list[str]:
    if (found := table.find(name)) is None:
        if required:
            raise DomiError(f"{table.place} lacks the column {name!r}, which Camtrap DP requires")
        return [""] * len(table.bad.origins)
    return ["" if cell in _GAPS else cell for cell in table.text(found)]


def _photos(media: Cells) -> Cells:
    kinds = _column(media, "fileMediatype", False)
    still = np.array([not kind or kind.lower().startswith("image") for kind in kinds])
    if not still.any():
        raise DomiError(f"{media.place} lists no photos, only {listed(sorted(set(kinds)))}")
    if still.all():
        return media
    notices.warning("%s: left out %s of video or sound", media.place, counted(sum(~still), "file"))
    return media.subset(np.flatnonzero(still))


def _places(deployments: Cells, column: str | None) -> dict[str, str]:
    """One place may have had many deployments."""
    deployments.bad.settle(skip_bad=False)
    names = [deployments.require(column, "domain_column")] if column else _PLACES
    choices = zip(*(_column(deployments, name, False) for name in names), strict=True)
    places = (next(filter(None, own), "") for own in choices)
    return dict(zip(_column(deployments, "deploymentID"), places, strict=True))


def _observe(frames: Frames, media: Cells, observations: Cells | None) -> None:
    """Sets the labels and the sequences. What a person saw comes before a machine's guess."""
    from scipy.sparse import coo_array, csgraph

    if observations is None:
        return
    observations.bad.settle(skip_bad=False)
    kinds, species, methods, single, events = (
        _column(observations, name, name == "observationType")
        for name in (
            "observationType",
            "scientificName",
            "classificationMethod",
            "mediaID",
            "eventID",
        )
    )
    deployments = _column(observations, "deploymentID")
    guessed = Frames(frames.bad, frames.folder, [], [], frames.sequences, frames.empty)
    bursts: dict[Any, int] = {}
    links = []
    for at, photos in _shown(media, observations):
        kind = kinds[at].lower()
        name = kind if kind in _CLASSES else species[at] if kind == "animal" else ""
        side = guessed if methods[at] == "machine" else frames
        for photo in photos if name else ():
            (side.seen if single[at] else side.seen_in_sequence).setdefault(photo, set()).add(name)
        burst = bursts.setdefault((deployments[at], events[at] or at), len(bursts))
        links += [(photo, len(frames.files) + burst) for photo in photos]
    for photo, name in enumerate(_column(media, "sequenceID", False)):
        links += [(photo, len(frames.files) + bursts.setdefault(name, len(bursts)))] if name else []
    by_machine = {*guessed.seen, *guessed.seen_in_sequence} - {
        *frames.seen,
        *frames.seen_in_sequence,
    }
    for photo in by_machine:
        (frames.seen if photo in guessed.seen else frames.seen_in_sequence)[photo] = (
            guessed.classes(photo)
        )
    if by_machine:
        count = counted(len(by_machine), "photo")
        notices.warning("%s: only a machine labelled %s", observations.place, count)
    ends, size = np.array(links, int).reshape(-1, 2).T, len(frames.files) + len(bursts)
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(size, size))
    frames.sequences = csgraph.connected_components(graph, directed=False)[1][: len(frames.files)]


def _shown(media: Cells, observations: Cells) -> Iterator[tuple[int, list[int]]]:
    """Each observation, with the photos that show it: its own, or those of its event."""
    by_id, by_sequence, by_deployment = (
        _grouped(_column(media, name, False)) for name in ("mediaID", "sequenceID", "deploymentID")
    )
    single, sequences, deployments = (
        _column(observations, name, False) for name in ("mediaID", "sequenceID", "deploymentID")
    )
    timed = []
    for at, (own, sequence) in enumerate(zip(single, sequences, strict=True)):
        if own or sequence:  # before version 1.0, an event was a named sequence
            yield at, by_id.get(own, []) if own else by_sequence.get(sequence, [])
        else:
            timed.append(at)
    if not timed:
        return
    taken = _times(media, "timestamp", range(len(media.bad.origins)))
    starts, ends = (_times(observations, name, timed) for name in ("eventStart", "eventEnd"))
    observations.bad.settle(skip_bad=False)
    in_order = {}
    for deployment, photos in by_deployment.items():
        rows = np.array(photos)[np.argsort(taken[photos], kind="stable")]
        in_order[deployment] = rows, taken[rows]
    for at, start, end in zip(timed, starts, ends, strict=True):
        if deployments[at] in in_order:
            rows, times = in_order[deployments[at]]
            yield at, rows[times.searchsorted(start) : times.searchsorted(end, "right")].tolist()


def _grouped(cells: list[str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for row, cell in enumerate(cells):
        groups[cell].append(row)
    return dict(groups)


def _times(table: Cells, name: str, rows: Any) -> np.ndarray:
    """In seconds, or NaN. Without its offset, a time could meet the wrong event."""
    cells, times = _column(table, name), np.full(len(rows), np.nan)
    for at, row in enumerate(rows):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(cells[row])
            times[at] = moment.timestamp() if moment.tzinfo else np.nan
    for row in np.array(rows)[np.isnan(times)]:
        cause = f"{name} is not written like 2024-01-31T09:30:00+01:00"
        table.bad.add(row, cause, quoted(cells[row]))
    return times
