"""The image sets of WILDS: a metadata.csv, beside folders that name neither domains nor classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed
from domi_jax.data.columns.cells import Cells, as_integers
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import OpenedSource, ReadRequest
from domi_jax.data.tables.delimited import read_delimited
from domi_jax.data.tables.roles import NAME_OPTIONS, TableReader

METADATA = "metadata.csv"
_SPLITS = ("train", "val", "test", "id_val", "id_test")


class WildsSet(NamedTuple):
    """How one set is laid out.

    Attributes:
        folder: the one that WILDS downloads it into.
        marks: columns that tell its metadata from any other table.
        domain, label: the columns that hold them.
        paths, splits: give each row's image file and its official split.
    """

    name: str
    folder: str
    marks: tuple[str, ...]
    domain: str
    label: str
    paths: Callable[[Cells], list[str]]
    splits: Callable[[Cells], list[str]]


def _columns(table: Cells, *names: str) -> list[tuple[str, ...]]:
    return list(zip(*(table.text(table.require(name, "WILDS")) for name in names), strict=True))


def _iwildcam_paths(table: Cells) -> list[str]:
    return [file and f"train/{file}" for (file,) in _columns(table, "filename")]


def _iwildcam_splits(table: Cells) -> list[str]:
    return [split.lower() for (split,) in _columns(table, "split")]


def _camelyon_paths(table: Cells) -> list[str]:
    paths = []
    for patient, node, x, y in _columns(table, "patient", "node", "x_coord", "y_coord"):
        slide = f"patient_{patient.zfill(3)}_node_{node}"  # a spreadsheet drops the zeros
        paths.append(f"patches/{slide}/patch_{slide}_x_{x}_y_{y}.png")
    return paths


def _camelyon_splits(table: Cells) -> list[str]:
    """Two hospitals are held out whole. The column `split` divides the rows of the other three."""
    held_out, within = {"1": "val", "2": "test"}, {"0": "train", "1": "id_val"}
    return [
        held_out.get(hospital) or within.get(split, split)
        for hospital, split in _columns(table, "center", "split")
    ]


_SETS = (
    WildsSet(
        name="iWildCam v2.0",
        folder="iwildcam_v2.0",
        marks=("location_remapped",),
        domain="location_remapped",
        label="y",
        paths=_iwildcam_paths,
        splits=_iwildcam_splits,
    ),
    WildsSet(
        name="Camelyon17 v1.0",
        folder="camelyon17_v1.0",
        marks=("x_coord", "y_coord", "tumor", "slide", "center"),
        domain="center",
        label="tumor",
        paths=_camelyon_paths,
        splits=_camelyon_splits,
    ),
)


def open_wilds(folder: Path, options: LoadOptions) -> OpenedSource | None:
    """The set in `folder`, or in the folder below it that WILDS downloads into; else None."""
    for wilds_set in _SETS:
        for root in (folder, folder / wilds_set.folder):
            if _has_columns(root / METADATA, wilds_set.marks):
                return _open(root, wilds_set, options)
    return None


def check_no_other_wilds_set(folder: Path) -> None:
    """Its folders are plates, patients or species, and would be taken for domains and classes."""
    if (folder / METADATA).is_file() and any(folder.glob("RELEASE_v*.txt")):
        raise DomiError(
            f"{folder} is a data set of WILDS, whose domains, labels and splits are in {METADATA} "
            f"and not in the folders' names. Of those, only {listed(s.name for s in _SETS)} are "
            "read as they come; for another, give a table with each image's path, domain and label"
        )


def _has_columns(metadata: Path, names: tuple[str, ...]) -> bool:
    """Looks only at the file's start, in whichever encoding, so that any other file passes."""
    if not metadata.is_file():
        return False
    with metadata.open("rb") as file:
        start = file.read(8192).replace(b"\0", b"").replace(b" ", b"_").lower()
    return all(name.encode() in start for name in names)


def _open(root: Path, wilds_set: WildsSet, options: LoadOptions) -> OpenedSource:
    options.allow_only((*NAME_OPTIONS, "image_size"), wilds_set.name)
    table = read_delimited(root / METADATA, wilds_set.marks)
    splits = np.array(wilds_set.splits(table))
    if unknown := sorted(set(splits.tolist()) - set(_SPLITS)):
        row = table.bad.origins[np.argmax(np.isin(splits, unknown))]
        raise DomiError(
            f"{table.place} has the unknown split {listed(unknown)}, first in row {row}; "
            f"those of WILDS are {', '.join(_SPLITS)}"
        )
    readers = {
        name: partial(_read, wilds_set, table, np.flatnonzero(splits == name))
        for name in _SPLITS
        if name in splits
    }
    # Generated folders say so here, and a result must not pass them off as the real photos.
    synthetic = any(f.read_bytes().startswith(b"Synthetic") for f in root.glob("RELEASE_v*.txt"))
    kind = "synthetic photos" if synthetic else "a folder"
    return OpenedSource(f"{kind} in the WILDS {wilds_set.name} format", readers)


def _read(
    wilds_set: WildsSet, metadata: Cells, rows: np.ndarray, request: ReadRequest
) -> DomainData:
    domain = metadata.require(request.options.domain_column or wilds_set.domain, "domain_column")
    label = metadata.require(request.options.label_column or wilds_set.label, "label_column")
    split = metadata.subset(rows)
    columns = {name: as_integers(split.text_column(name)) for name in (domain, label)}
    table = replace(split, columns=columns | {"filename": TextColumn(wilds_set.paths(split))})
    task = request.options.task or "classification"  # the labels are the numbers of classes
    request = request.with_options(domain_column=domain, label_column=label, task=task)
    return TableReader(table, request).with_image_files("filename", metadata.folder)
