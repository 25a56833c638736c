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
from domi_jax.data.bad_rows import BadRows, Fault
from domi_jax.data.images.paths import as_on_disk

ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")


def local_files(
    root: Path,
    files: list[str],
    other_names: list[tuple[str, ...]] | None,
    bad: BadRows,
    seek: bool,
) -> list[str]:
    """Paths within `root`, with "" for those added to `bad`. `seek` looks for addresses there."""
    within, paths, sought = inside(root), [], []
    astray = Fault(
        f"the path leads out of {root}", "", f"{keyword('image_root')} must hold every photo"
    )
    for row, file in enumerate(files):
        if ADDRESS.match(file):
            names = _names(file, other_names[row] if other_names else ()) if seek else ()
            path = next((p for p in map(within, names) if p and (root / p).is_file()), "")
            if path:
                sought.append(row)
            if not path:
                remedy = f"download the photos, and give their folder as {keyword('image_root')}"
                remedy = f"{root} holds no file of that name" if seek else remedy
                bad.add(
                    row, "the photo is an address, and none is fetched", quoted(file, 120), remedy
                )
        elif not (path := within(file)) and file:
            bad.add(row, astray.cause, quoted(file, 120), astray.remedy)
        paths.append(path)
    # Cameras repeat their file names, so one file may seem to be that of several addresses.
    users = (
        Counter(path for path, _ in set(zip(paths, files, strict=True))) if sought else Counter()
    )
    for row in (row for row in sought if users[paths[row]] > 1):
        bad.add(row, "one file has the name of several addresses", quoted(paths[row], 120))
        paths[row] = ""
    for row, (path, stored) in enumerate(zip(paths, as_on_disk(root, paths), strict=True)):
        if stored != path and not within(stored):  # another spelling found a link
            bad.add(row, astray.cause, quoted(path, 120), astray.remedy)
            paths[row] = ""
    return paths


def inside(root: Path) -> Callable[[str], str]:
    """Gives a path relative to `root`, or "" if it leads out, by its own parts or by a link."""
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


def _names(address: str, others: tuple[str, ...]) -> Iterator[str]:
    """The most exact first: the address with ever fewer of its folders, and then the others."""
    parts = unquote(re.split("[?#]", ADDRESS.sub("", address, 1))[0]).split("/")
    yield from ("/".join(parts[start:]) for start in range(len(parts) - 1))
    yield from others
    yield parts[-1]
