"""A WILDS iWildCam v2.0 folder: metadata.csv, and the photos of every split in train/."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed
from domi_jax.data.columns.cells import Cells, as_integers
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import OpenedSource, ReadRequest
from domi_jax.data.tables.delimited import read_delimited
from domi_jax.data.tables.roles import NAME_OPTIONS, TableReader

_CAMERA = "location_remapped"
_SPLITS = ("train", "val", "test", "id_val", "id_test")


def find_iwildcam(folder: Path) -> Path | None:
    """`folder`, or the folder in it that WILDS downloads into, if that is iWildCam."""
    for root in (folder, folder / "iwildcam_v2.0"):
        if (root / "metadata.csv").is_file():
            with (root / "metadata.csv").open("rb") as file:
                start = file.read(8192).replace(b"\0", b"").replace(b" ", b"_").lower()
            if _CAMERA.encode() in start:
                return root
    return None


def open_iwildcam(root: Path, options: LoadOptions) -> OpenedSource:
    options.allow_only((*NAME_OPTIONS, "image_size"), "iWildCam")
    table = read_delimited(root / "metadata.csv", [_CAMERA])
    splits = np.array([name.lower() for name in table.text(table.require("split", "WILDS"))])
    if unknown := sorted(set(splits.tolist()) - set(_SPLITS)):
        row = table.bad.origins[np.argmax(np.isin(splits, unknown))]
        raise DomiError(
            f"{table.place} has the unknown split {listed(unknown)}, first in row {row}; "
            f"iWildCam's are {', '.join(_SPLITS)}"
        )
    readers = {
        name: partial(_read, table, np.flatnonzero(splits == name))
        for name in _SPLITS
        if name in splits
    }
    # Generated folders say so here, and a result must not pass them off as the real photos.
    release = root / "RELEASE_v2.0.txt"
    synthetic = release.is_file() and release.read_bytes().startswith(b"Synthetic")
    kind = "synthetic photos" if synthetic else "a folder"
    return OpenedSource(f"{kind} in the WILDS iWildCam v2.0 format", readers)


def _read(metadata: Cells, rows: np.ndarray, request: ReadRequest) -> DomainData:
    domain = metadata.require(request.options.domain_column or _CAMERA, "domain_column")
    label = metadata.require(request.options.label_column or "y", "label_column")
    file = metadata.require("filename", "WILDS")
    split = metadata.subset(rows)
    columns = {name: as_integers(split.text(name)) for name in (domain, label)}
    columns[file] = [cell and f"train/{cell}" for cell in split.text(file)]
    table = replace(split, columns=columns)
    task = request.options.task or "classification"  # the labels are the numbers of species
    request = request.with_options(domain_column=domain, label_column=label, task=task)
    return TableReader(table, request).with_image_files(file, metadata.folder)
