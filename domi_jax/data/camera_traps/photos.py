"""What both formats share: a frame's one label, and its file, which must lie under the root."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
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
from domi_jax.data.columns.cells import Cells
from domi_jax.data.images.paths import as_on_disk
from domi_jax.data.reading import ReadRequest
from domi_jax.data.tables.roles import TableReader

OPTIONS = ("domain_column", "image_root", "image_size")
ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")


@dataclass
class PhotoRecords:
    """What a camera-trap file says of its photos. Each list has an entry for each photo.

    Attributes:
        files: paths or addresses.
        places: where each was taken, which is its domain.
        other_names: under which a user may have saved each file.
        empty: the class of frames with nothing in them.
        seen, seen_in_sequence: by photo, the classes given to it, and to its whole sequence.
        sequences: a number that the frames of one sequence share.
    """

    bad: BadRows
    folder: Path
    files: list[str]
    places: list[str]
    sequences: np.ndarray
    empty: str
    other_names: list[tuple[str, ...]] | None = None
    seen: dict[int, set[str]] = field(default_factory=dict)
    seen_in_sequence: dict[int, set[str]] = field(default_factory=dict)

    def classes(self, photo: int) -> set[str]:
        """A frame's own labels come before its sequence's, and an animal before `empty`."""
        names = self.seen.get(photo) or self.seen_in_sequence.get(photo) or set()
        return names - {self.empty} or names


def read_photos(photos: PhotoRecords, request: ReadRequest) -> DomainData:
    """The photos as data. One that shows several species has no label."""
    image_root = request.options.image_root
    root = user_path(image_root or photos.folder)
    paths = _local_files(root, photos, find_downloads=image_root is not None)
    classes = map(photos.classes, range(len(paths)))
    labels = [next(iter(names)) if len(names) == 1 else "" for names in classes]
    table = Cells({"path": paths, "location": photos.places, "label": labels}, photos.bad, root)
    request = request.with_options(domain_column="location", label_column="label")
    data = TableReader(table, request).with_image_files("path", root)
    provenance = data.provenance
    assert provenance is not None
    # A photo that has no local path is named as its record has it.
    origins = np.where(provenance.origins == "", np.array(photos.files, object), provenance.origins)
    data.provenance = provenance._replace(origins=origins)
    data.sequences = photos.sequences[provenance.positions]
    if request.needs != "inputs":
        _report_labels(photos, data, provenance.positions)
    return data


def _report_labels(photos: PhotoRecords, data: DomainData, rows: np.ndarray) -> None:
    counts, mixed = Counter[str](), Counter[str]()
    for photo in rows.tolist():
        names = photos.classes(photo)
        counts["empty"] += names == {photos.empty}
        counts["none"] += not names
        counts["sequence"] += len(names) == 1 and photo not in photos.seen
        if len(names) > 1:
            mixed[" + ".join(sorted(names))] += 1
    examples = f" ({listed([name for name, _ in mixed.most_common(3)])})" if mixed else ""
    sequences = len(np.unique(photos.sequences[rows]))
    notices.warning(
        f"{photos.bad.place}: {counted(len(data), 'photo')} from "
        f"{counted(len(data.domain_names), 'place')}, in {counted(sequences, 'sequence')}. "
        f"Empty frames, kept as the class {quoted(photos.empty)}: {counts['empty']:,}. "
        f"Several species in a frame, kept without a label: {mixed.total():,}{examples}. "
        "Labelled only as a whole sequence, so that the animal may be out of the frame: "
        f"{counts['sequence']:,}. No label given, kept without one: {counts['none']:,}."
    )


def _local_files(root: Path, photos: PhotoRecords, find_downloads: bool) -> list[str]:
    """Each photo's path within `root`, or "" for one that is added to the bad rows.

    With `find_downloads`, a photo that is given by its address is looked for there by its name.
    """
    files, other_names, bad = photos.files, photos.other_names, photos.bad
    within, paths, downloaded = path_within(root), [], []

    def add_as_outside(row: int, path: str) -> None:
        remedy = f"{keyword('image_root')} must hold every photo"
        bad.add(row, f"the path leads out of {root}", quoted(path, 120), remedy)

    for row, file in enumerate(files):
        if ADDRESS.match(file):
            names = _local_names(file, other_names[row] if other_names else ())
            candidates = map(within, names if find_downloads else ())
            if path := next((p for p in candidates if p and (root / p).is_file()), ""):
                downloaded.append(row)
            else:
                remedy = f"download the photos, and give their folder as {keyword('image_root')}"
                remedy = f"{root} holds no file of that name" if find_downloads else remedy
                cause = "the photo is an address, and none is fetched"
                bad.add(row, cause, quoted(file, 120), remedy)
        elif not (path := within(file)) and file:
            add_as_outside(row, file)
        paths.append(path)
    # Cameras repeat their file names, so one file may seem to be that of several addresses.
    addresses = Counter(path for path, _ in set(zip(paths, files, strict=True)))
    for row in (row for row in downloaded if addresses[paths[row]] > 1):
        bad.add(row, "one file has the name of several addresses", quoted(paths[row], 120))
        paths[row] = ""
    for row, (path, on_disk) in enumerate(zip(paths, as_on_disk(root, paths), strict=True)):
        if on_disk != path and not within(on_disk):  # spelt as on disk, it is a link that leads out
            add_as_outside(row, path)
            paths[row] = ""
    return paths


def path_within(root: Path) -> Callable[[str], str]:
    """A function that makes a path relative to `root`, or "" if it or a link leads out of that."""
    top = os.path.join(os.path.realpath(root), "")  # noqa: PTH118
    real_folder = cache(lambda folder: os.path.realpath(top + folder) + os.sep)

    def within(path: str) -> str:
        path = posixpath.normpath(path.replace("\\", "/")).removeprefix(top) if path else ""
        if path.startswith(("/", "../")) or path == ".." or _DRIVE.match(path) or "\0" in path:
            return ""
        linked = os.path.islink(top + path)  # noqa: PTH114
        real = os.path.realpath(top + path) if linked else real_folder(posixpath.dirname(path))
        return path if real.startswith(top) else ""

    return within


def _local_names(address: str, others: tuple[str, ...]) -> Iterator[str]:
    """The names that a download may have, the most exact first: with ever fewer folders."""
    parts = unquote(re.split("[?#]", ADDRESS.sub("", address, 1))[0]).split("/")
    yield from ("/".join(parts[start:]) for start in range(len(parts) - 1))
    yield from others
    yield parts[-1]
