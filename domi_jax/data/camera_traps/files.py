"""Where a record's photo lies under the root. No address is fetched, and no path leads out."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from domi_jax.core.errors import keyword
from domi_jax.core.formatting import quoted
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.images.paths import as_on_disk

ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")


def local_files(
    root: Path,
    files: list[str],
    other_names: list[tuple[str, ...]] | None,
    bad: BadRows,
    find_downloads: bool,
) -> list[str]:
    """Each photo's path within `root`, or "" for one that is added to `bad`.

    With `find_downloads`, a photo that is given by its address is looked for there by its name.
    """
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
