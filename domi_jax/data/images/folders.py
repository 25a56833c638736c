"""Image folders: DOMAIN/CLASS/IMAGE, or DOMAIN/IMAGE without labels."""

import os
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from domi_jax.core.data import ONE_DOMAIN, DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, listed
from domi_jax.core.progress import notices
from domi_jax.core.spellings import name_key
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.images.decoding import SUFFIXES
from domi_jax.data.images.layout import (
    IMAGE_FOLDERS,
    SPLIT_NAMES,
    Folders,
    device_folders,
    without_wrappers,
)
from domi_jax.data.images.rows import check_images, open_file
from domi_jax.data.reading import ReadRequest, data_from_good_rows, reader_subset

_LITTER = {"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
_LAYOUT = "the layout is DOMAIN/CLASS/IMAGE, or DOMAIN/IMAGE without labels"


def list_files(root: Path) -> list[str]:
    """The paths of the files under `root`, relative to it and in a fixed order."""
    return list(_walk(root, "", ()))


def read_folder(root: Path, files: list[str], reading: ReadRequest) -> DomainData:
    root, keys, stored = domain_images(root, files, reading)
    known = () if reading.like is None else reading.like.class_names
    devices = device_folders({name for parts in stored for name in parts[1:]}) - set(known)
    if devices:
        said = "%s: these folders are named like cameras, cards or days, so they are no classes: %s"
        notices.warning(said, root, listed(sorted(devices), 5))
    kept = {path: (path[0], *(n for n in path[1:] if n not in devices)) for path in set(stored)}
    folders = class_folders(root, [kept[path] for path in stored], reading)
    return labelled_images(root, keys, folders, reading, partly_sorted=bool(devices))


def labelled_images(
    root: Path,
    keys: list[str],
    folders: list[Folders],
    reading: ReadRequest,
    partly_sorted: bool = False,
) -> DomainData:
    """Where the images are `partly_sorted`, even a single small class folder is meant as one."""
    labels = labels_of(folders)
    bad = BadRows(str(root), "path", np.array(keys, object))
    # One name among a few images is a stray folder, and no class.
    labelled = bool(np.mean(labels != "") >= 0.5) or len(set(labels) - {""}) > 1
    labelled |= partly_sorted and any(labels)
    if not labelled:
        for row in np.flatnonzero(labels != ""):
            bad.add(row, "the image is in a class folder, unlike most")
    elif loose := [key for key, label in zip(keys, labels, strict=True) if not label]:
        notices.warning(
            "%s: %s in no class folder, so without a label: %s",
            *(root, counted(len(loose), "image"), listed(loose, 3)),
        )
    domains = np.array([parts[0] for parts in folders])
    return without_copies(root, checked(root, bad, labels if labelled else None, domains, reading))


def labels_of(folders: list[Folders]) -> np.ndarray:
    return np.array([parts[1] if parts[1:] else "" for parts in folders])


def read_loose_images(root: Path, files: list[str], reading: ReadRequest) -> DomainData:
    """Every image under `root`, in whatever folders, without labels."""
    reading.options.allow_only(("image_size",), "an image folder")
    keys = [file for file in files if file.lower().endswith(SUFFIXES)]
    if not keys:
        raise DomiError(f"{root} has no images ({' '.join(SUFFIXES)})")
    if others := sorted(set(files) - set(keys)):
        notices.warning("%s: not images, so ignored: %s", root, listed(others, 5))
    bad = BadRows(str(root), "path", np.array(keys, object))
    return checked(root, bad, None, _first_folders(keys, reading), reading)


def _first_folders(keys: list[str], reading: ReadRequest) -> np.ndarray:
    """Each image's domain, as in training. Folders that are named as classes are no domains."""
    paths = [unicodedata.normalize("NFC", key).split("/") for key in keys]
    while len({path[0] for path in paths}) == 1 and min(map(len, paths)) > 3:
        paths = [path[1:] for path in paths]
    classes = {name_key(str(name)) for name in getattr(reading.like, "class_names", ())}
    folders = {path[0] for path in paths if path[1:]}
    if {name_key(name) for name in folders} <= classes and max(map(len, paths)) == 2:
        return np.full(len(keys), ONE_DOMAIN)
    return np.array([path[0] if path[1:] else ONE_DOMAIN for path in paths])


def checked(
    root: Path, bad: BadRows, labels: np.ndarray | None, domains: np.ndarray, reading: ReadRequest
) -> DomainData:
    images = check_images(partial(open_file, root.absolute()), bad.origins.tolist(), bad, reading)
    good = bad.rows_to_keep(reading.options.skip_bad)
    y = None if labels is None else labels[good]
    return data_from_good_rows(
        bad, images.subset(good), y, domains[good], reading.options.task, reading
    )


def class_folders(root: Path, stored: list[Folders], reading: ReadRequest) -> list[Folders]:
    """Each image's domain, then its class if it has one."""
    if reading.needs == "labels" and reading.like is not None and max(map(len, stored)) == 1:
        known = {name_key(str(name)) for name in reading.like.class_names}
        if any(name_key(parts[0]) in known for parts in set(stored)):  # CLASS/IMAGE
            return [(ONE_DOMAIN, *parts) for parts in stored]
    plain = without_wrappers(set(stored))
    if passed := sorted({path[1] for path, own in plain.items() if own != path}):
        notices.warning(
            "%s: these folders name no class, and are read through: %s", root, listed(passed, 5)
        )
    classes = sorted({own[1] for own in plain.values() if own[1:]})
    if IMAGE_FOLDERS.intersection(map(str.lower, classes)):
        raise DomiError(
            f"{root} would have the classes {listed(classes, 5)}, which look like kinds of file; "
            f"{_LAYOUT}. Move the other folders away, or list the images in a table"
        )
    if max(map(len, plain.values())) > 2:
        notices.warning("%s: folders inside a class folder count as that class; %s", root, _LAYOUT)
    return [plain[path] for path in stored]


def without_copies(root: Path, data: DomainData) -> DomainData:
    """Drops DOMAIN/full/CLASS/IMAGE where a split beside `full` has it too, as in VLCS."""
    paths = [key.split("/") for key in data.origins]
    whole = np.array([len(parts) > 3 and parts[1].lower() in ("full", "all") for parts in paths])
    if not whole.any() or {"full", "all"} & set(data.class_names):
        return data
    places = [(parts[0], *parts[2:]) for parts in paths]
    in_splits = {place for place, is_whole in zip(places, whole, strict=True) if not is_whole}
    copies = whole & np.array([place in in_splits for place in places])
    if not copies.any():
        return data
    notices.warning("%s: left out %s that a split repeats", root, counted(copies.sum(), "image"))
    return reader_subset(data, ~copies)


def domain_images(
    root: Path, files: list[str], reading: ReadRequest
) -> tuple[Path, list[str], list[Folders]]:
    """The folder that holds the domains, its images' relative paths, and the folders of each."""
    reading.options.allow_only(("image_size",), "an image folder")
    keys: list[str] = []
    others: list[str] = []
    for file in files:
        (keys if "/" in file and file.lower().endswith(SUFFIXES) else others).append(file)
    if not keys:
        found = f"; it holds {listed(others, 5)}" if others else ""
        raise DomiError(f"{root} has no images ({' '.join(SUFFIXES)}) in place: {_LAYOUT}{found}")
    if others:
        notices.warning("%s: not images of a domain, so ignored: %s", root, listed(others, 5))

    # Unpacking an archive often leaves one folder around the real one.
    while len({key.partition("/")[0] for key in keys}) == 1 and min(_depths(keys)) >= 3:
        root /= keys[0].partition("/")[0]
        keys = [key.partition("/")[2] for key in keys]
        notices.warning("reading the domains inside %s", root)
    # macOS spells accents in file names differently, which must not split a class in two.
    stored = [tuple(unicodedata.normalize("NFC", key).split("/")[:-1]) for key in keys]
    if {"train"} <= {parts[0].lower() for parts in stored} <= SPLIT_NAMES:
        raise DomiError(f"{root} holds splits, not domains; give one of them, as {_LAYOUT}")
    return root, keys, stored


def _depths(keys: list[str]) -> Iterator[int]:
    return (key.count("/") for key in keys)


def _walk(folder: Path, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: unicodedata.normalize("NFC", entry.name))
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _LITTER:
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", (*ancestors, real))
        else:
            yield prefix + entry.name
