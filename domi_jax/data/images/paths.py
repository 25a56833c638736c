"""Image paths in a table, perhaps written on a system that ignores case and uses backslashes."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from domi_jax.data.images.decoding import SUFFIXES

_TRIED_FILES = 200


def looks_like_paths(cells: list[str]) -> bool:
    filled = [cell for cell in cells[:: -(-len(cells) // 200)] if cell]
    return 2 * sum(cell.lower().endswith(SUFFIXES) for cell in filled) >= len(filled) > 0


def in_folders(root: Path, folders: list[str], files: list[str]) -> list[str] | None:
    """Each file in its row's folder, if more of them are found so than without.

    The folders may have been written on another machine, so their first parts may be passed over.
    """
    parts = {folder: folder.replace("\\", "/").rstrip("/").split("/") for folder in set(folders)}
    tried = range(0, len(files), len(files) // _TRIED_FILES + 1)

    def joined(rows: Iterable[int], cut: int) -> list[str]:
        return [
            files[row] and posixpath.join("/".join(parts[folders[row]][cut:]), files[row])
            for row in rows
        ]

    def found(cut: int) -> int:
        paths = as_on_disk(root, joined(tried, cut))
        return sum(os.path.isfile(root / path) for path in paths)  # noqa: PTH113

    deepest = max(map(len, parts.values()))
    cut = max([deepest, *range(deepest)], key=found)  # the first leaves the bare files
    return None if cut == deepest else joined(range(len(files)), cut)


def as_on_disk(root: Path, cells: list[str]) -> list[str]:
    """The paths with forward slashes, respelt where one file differs only in case or accents."""

    @cache
    def listing(folder: str) -> tuple[set[str], dict[str, list[str]]]:
        names, by_key = set(), dict[str, list[str]]()
        with suppress(OSError, ValueError):
            names = {path.name for path in (root / folder).iterdir()}
        for name in names:
            by_key.setdefault(_key(name), []).append(name)
        return names, by_key

    def respelt(path: str) -> str:
        folder = "/" if path.startswith("/") else ""
        for part in path.split("/"):
            if part not in ("", "."):
                names, by_key = listing(folder)
                alike = [] if part in names else by_key.get(_key(part), [])
                folder = posixpath.join(folder, alike[0] if len(alike) == 1 else part)
        return folder

    return [respelt(cell.replace("\\", "/")) for cell in cells]


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
