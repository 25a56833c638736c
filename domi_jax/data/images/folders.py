"""Image folders: DOMAIN/CLASS/IMAGE, or DOMAIN/IMAGE without labels."""

import os
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows, listed
from domi_jax.data.images.decoding import SUFFIXES
from domi_jax.data.images.rows import check_images, open_file
from domi_jax.data.loaded import LoadedData, Reading

_LITTER = {"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
_SPLIT_NAMES = {"train", "val", "valid", "validation", "test"}
_LAYOUT = "the layout is DOMAIN/CLASS/IMAGE, or DOMAIN/IMAGE without labels"


def read_folder(root: Path, reading: Reading) -> LoadedData:
    reading.options.allow_only(("image_size",), "an image folder")
    root, keys = _list_images(root)
    # macOS spells accents in file names differently, which must not split a class in two.
    folders = [unicodedata.normalize("NFC", key).split("/")[:-1] for key in keys]
    domains = np.array([parts[0] for parts in folders])
    labels = np.array([parts[1] if parts[1:] else "" for parts in folders])
    if {"train"} <= {name.lower() for name in np.unique(domains)} <= _SPLIT_NAMES:
        raise DomiError(f"{root} holds splits, not domains; give one of them, as {_LAYOUT}")

    bad = BadRows(str(root), "path", np.array(keys, object))
    labelled = bool(np.mean(labels != "") >= 0.5)
    for row in np.flatnonzero((labels != "") != labelled):
        bad.add(row, f"it is {'not ' * labelled}in a class folder, unlike most images")
    images = check_images(partial(open_file, root.absolute()), keys, bad, reading)
    good = bad.settle(reading.options.skip_bad)
    return LoadedData(
        images.subset(good),
        labels[good] if labelled else None,
        domains[good],
        kind="images",
        origins=bad.origins[good],
        origin_name="path",
        skipped=bad.lines(),
    )


def _list_images(root: Path) -> tuple[Path, list[str]]:
    """The folder that holds the domains, and its images' relative paths in a fixed order."""
    try:
        files = list(_walk(root, "", ()))
    except OSError as error:
        raise DomiError(f"cannot read {error.filename}: {error.strerror}") from error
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
    if max(_depths(keys)) > 2:
        notices.warning("%s: folders inside a class folder count as that class; %s", root, _LAYOUT)
    return root, keys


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
