"""Camtrap DP: `datapackage.json`, with tables of deployments, media and observations."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.progress import notices
from domi_jax.data.camera_traps.observations import BLANK, column, read_observations
from domi_jax.data.camera_traps.photos import (
    ADDRESS,
    OPTIONS,
    PhotoRecords,
    path_within,
    read_photos,
)
from domi_jax.data.camera_traps.sightings import Sightings
from domi_jax.data.columns.cells import PARQUET_SUFFIXES, Cells
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import OpenedSource, ReadRequest
from domi_jax.data.tables.delimited import read_delimited
from domi_jax.data.tables.grid import NoRowsError

FILE_NAME = "datapackage.json"
DESCRIPTION = "a Camtrap DP package"
_PLACE_COLUMNS = ("locationID", "locationName", "deploymentID")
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
    for row in np.flatnonzero(~deployments.is_in(place_of)).tolist():
        media.bad.add(row, "its deployment is not listed", quoted(deployments.tolist()[row]))
    media_ids, files = column(media, "mediaID"), column(media, "filePath")

    def other_names(row: int) -> tuple[str, ...]:
        deployment, name, media_id = (c.tolist()[row] for c in (deployments, names, media_ids))
        return f"{deployment}/{name}", media_id + PurePath(name).suffix, media_id, name

    # Each photo is a sequence of its own, until observations link them.
    sightings, sequences = Sightings.none(len(files), BLANK), np.arange(len(files))
    if request.needs != "inputs":
        with suppress(NoRowsError):
            skip_bad = bool(options.skip_bad)
            sightings, sequences = read_observations(media, table_named("observations"), skip_bad)
    places = deployments.mapped(lambda deployment: place_of.get(deployment, deployment))
    photos = PhotoRecords(media.bad, path.parent, files, places, sequences, sightings, other_names)
    return read_photos(photos, request)


def _still_images(media: Cells) -> Cells:
    kinds = column(media, "fileMediatype", required=False)
    still = kinds.where(lambda kind: not kind or kind.lower().startswith("image"))
    if not still.any():
        raise DomiError(f"{media.place} lists no photos, only {listed(sorted(kinds.distinct))}")
    if still.all():
        return media
    notices.warning(
        "%s: left out %s of video or sound", media.place, counted((~still).sum(), "file")
    )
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
