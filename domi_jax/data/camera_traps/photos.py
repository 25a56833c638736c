"""What both formats share: a frame's one label, and its file, which must lie under the root."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import keyword
from domi_jax.core.files import user_path
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.camera_traps.sightings import Sightings, counts
from domi_jax.data.columns.cells import Cells
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.images.paths import Listings
from domi_jax.data.reading import ReadRequest
from domi_jax.data.tables.roles import TableReader

OPTIONS = ("domain_column", "image_root", "image_size")
ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")


@dataclass
class PhotoRecords:
    """What a camera-trap file says of its photos. Each column has an entry for each photo.

    Attributes:
        files: paths or addresses.
        places: where each was taken, which is its domain.
        sequences: a number that the frames of one sequence share.
        other_names: those under which a user may have saved the file of a row.
    """

    bad: BadRows
    folder: Path
    files: TextColumn
    places: TextColumn
    sequences: np.ndarray
    sightings: Sightings
    other_names: Callable[[int], tuple[str, ...]] = lambda row: ()


def read_photos(photos: PhotoRecords, request: ReadRequest) -> DomainData:
    """The photos as data. One that shows several species has no label."""
    image_root = request.options.image_root
    root = user_path(image_root or photos.folder)
    paths = _local_files(root, photos, find_downloads=image_root is not None)
    columns = {"path": paths, "location": photos.places, "label": photos.sightings.labels}
    table = Cells(dict(columns), photos.bad, root)
    request = request.with_options(domain_column="location", label_column="label")
    data = TableReader(table, request).with_image_files("path", root)
    provenance = data.provenance
    assert provenance is not None
    # A photo that has no local path is named as its record has it.
    origins = provenance.origins
    origins[origins == ""] = photos.files.take(origins == "").tolist()
    data.sequences = photos.sequences[provenance.positions]
    if request.needs != "inputs":
        _report_labels(photos, data, provenance.positions)
    return data


def _report_labels(photos: PhotoRecords, data: DomainData, rows: np.ndarray) -> None:
    sightings = photos.sightings
    classes, mixed = counts(sightings.classes)[rows], sightings.mixtures(rows)
    empty = np.count_nonzero(sightings.labels.is_in([sightings.empty])[rows])
    by_sequence = np.count_nonzero((classes == 1) & (counts(sightings.in_photo)[rows] == 0))
    examples = f" ({listed([name for name, _ in mixed.most_common(3)])})" if mixed else ""
    sequences = int(np.count_nonzero(np.bincount(photos.sequences[rows])))
    notices.warning(
        f"{photos.bad.place}: {counted(len(data), 'photo')} from "
        f"{counted(len(data.domain_names), 'place')}, in {counted(sequences, 'sequence')}. "
        f"Empty frames, kept as the class {quoted(sightings.empty)}: {empty:,}. "
        f"Several species in a frame, kept without a label: {mixed.total():,}{examples}. "
        "Labelled only as a whole sequence, so that the animal may be out of the frame: "
        f"{by_sequence:,}. No label given, kept without one: {np.sum(classes == 0):,}."
    )


def _local_files(root: Path, photos: PhotoRecords, find_downloads: bool) -> TextColumn:
    """Each photo's path within `root`, or "" for one that is added to the bad rows.

    With `find_downloads`, a photo that is given by its address is looked for there by its name.
    """
    files, bad, listings = photos.files, photos.bad, Listings(root)
    within = path_within(root, listings.may_be_link)
    is_address = files.where(ADDRESS.match)
    paths = files.emptied(is_address).mapped(within)

    def add_as_outside(mask: np.ndarray, examples: TextColumn) -> None:
        remedy = f"{keyword('image_root')} must hold every photo"
        _add_faults(bad, mask, f"the path leads out of {root}", examples, remedy)

    add_as_outside((paths.sizes == 0) & (files.sizes > 0) & ~is_address, files)
    if find_downloads and is_address.any():
        paths = _with_downloads(root, photos, paths, is_address, listings)
    remedy = f"download the photos, and give their folder as {keyword('image_root')}"
    remedy = f"{root} holds no file of that name" if find_downloads else remedy
    is_lost = is_address & (paths.sizes == 0)
    _add_faults(bad, is_lost, "the photo is an address, and none is fetched", files, remedy)
    if (is_download := is_address & ~is_lost).any():
        # Cameras repeat their file names, so one file may seem to be that of several addresses.
        pairs = np.unique(paths.codes.astype(np.int64) * len(files) + files.codes)
        is_shared = is_download & (np.bincount(pairs // len(files))[paths.codes] > 1)
        _add_faults(bad, is_shared, "one file has the name of several addresses", paths)
        paths = paths.emptied(is_shared)
    # Spelt as on disk, a path may be that of a link.
    leads_out = paths.where(lambda p: (spelt := listings.respelt(p)) != p and not within(spelt))
    add_as_outside(leads_out, paths)
    return paths.emptied(leads_out)


def _add_faults(
    bad: BadRows, mask: np.ndarray, cause: str, examples: TextColumn, remedy: str = ""
) -> None:
    for row, example in zip(np.flatnonzero(mask), examples.take(mask), strict=True):
        bad.add(row, cause, quoted(example, 120), remedy)


def _with_downloads(
    root: Path, photos: PhotoRecords, paths: TextColumn, is_address: np.ndarray, listings: Listings
) -> TextColumn:
    """`paths`, with the file of each address that has one under `root`."""
    within, found = path_within(root, listings.may_be_link), list(paths)

    def may_exist(name: str) -> bool:
        """Most names fail by their first part, which takes no call to the file system."""
        first = name.partition("/")[0]
        return first in ("", ".") or ".." in name or "\\" in name or listings.may_hold(first)

    for row, address in enumerate(photos.files):
        if is_address[row]:
            candidates = map(
                within, filter(may_exist, _local_names(address, photos.other_names(row)))
            )
            files = (p for p in candidates if p and os.path.isfile(f"{root}/{p}"))  # noqa: PTH113
            found[row] = next(files, "")
    return TextColumn(found)


def path_within(
    root: Path, may_be_link: Callable[[str, str], bool] = lambda folder, name: True
) -> Callable[[str], str]:
    """A function that makes a path relative to `root`, or "" if it or a link leads out of that."""
    top = os.path.join(os.path.realpath(root), "")  # noqa: PTH118
    real_folder = cache(lambda folder: os.path.realpath(top + folder) + os.sep)

    def within(path: str) -> str:
        path = posixpath.normpath(path.replace("\\", "/")).removeprefix(top) if path else ""
        if path.startswith(("/", "../")) or path == ".." or _DRIVE.match(path) or "\0" in path:
            return ""
        folder, _, name = path.rpartition("/")
        linked = may_be_link(folder, name) and os.path.islink(top + path)  # noqa: PTH114
        real = os.path.realpath(top + path) if linked else real_folder(folder)
        return path if real.startswith(top) else ""

    return within


def _local_names(address: str, others: tuple[str, ...]) -> Iterator[str]:
    """The names that a download may have, the most exact first: with ever fewer folders."""
    parts = unquote(re.split("[?#]", ADDRESS.sub("", address, 1))[0]).split("/")
    yield from ("/".join(parts[start:]) for start in range(len(parts) - 1))
    yield from others
    yield parts[-1]
