"""How camera traps were read up to the format version 3.

Each function edits the input, so that today's reader gives the result of that time.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from domi_jax.core.data import DomainData
from domi_jax.data.camera_traps import camtrap_dp, coco
from domi_jax.data.camera_traps.observations import column
from domi_jax.data.columns.cells import Cells, Column, as_text
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.reading import ReadRequest
from domi_jax.data.tables.text_files import read_json


def read_coco(path: Path, request: ReadRequest) -> DomainData:
    """Category 0 was the empty class only if it had that name, or none."""
    document = read_json(path)
    ids = [(record, "id") for record in document.get("categories") or ()]
    if any(as_text(record.get(key)) == "0" for record, key in ids):
        ids += [(record, "category_id") for record in document.get("annotations") or ()]
        for record, key in ids:
            record[key] = "zero" if as_text(record.get(key)) == "0" else record.get(key)
    return coco.read_coco(path, document, request)


def read_package(path: Path, request: ReadRequest) -> DomainData:
    """A declared encoding was passed over."""
    path = path / camtrap_dp.FILE_NAME if path.is_dir() else path
    document = read_json(path)
    for resource in document["resources"]:
        if isinstance(resource, dict):
            resource.pop("encoding", None)
    return camtrap_dp.read_package(path, partial(_read_resource, path, document), request)


def _read_resource(path: Path, document: object, resource: str) -> Cells:
    """A time-lapse frame was like any other, and an observation without a class said nothing."""
    table = camtrap_dp.read_resource(path, document, resource)
    columns: dict[str, Column] = dict(table.columns)
    columns.pop(table.find("captureMethod") or "", None)
    if resource == "observations":
        kinds = column(table, "observationType")
        species = column(table, "scientificName", required=False)
        columns[str(table.find("observationType"))] = TextColumn(
            "" if kind.lower() == "unknown" or (kind.lower() == "animal" and not name) else kind
            for kind, name in zip(kinds, species, strict=True)
        )
        if methods := table.find("classificationMethod"):
            cells = table.text_column(methods)
            columns[methods] = cells.emptied(~cells.is_in(["machine"]))
    return replace(table, columns=columns)
