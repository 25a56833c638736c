"""Image paths in a table, perhaps written on a system that ignores case and uses backslashes."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from domi_jax.core.files import user_path
from domi_jax.core.spellings import grouped_by
from domi_jax.data.columns.cells import evenly_spaced
from domi_jax.data.images.decoding import SUFFIXES

_SAMPLE_SIZE = 200


def looks_like_paths(cells: list[str]) -> bool:
    """Whether half of the filled cells name image files."""
    filled = [cell for cell in evenly_spaced(cells, _SAMPLE_SIZE) if cell]
    return 2 * sum(cell.lower().endswith(SUFFIXES) for cell in filled) >= len(filled) > 0


def in_folders(root: Path, folders: list[str], files: list[str]) -> list[str] | None:
    """Each file's path within its row's folder; None if no more files are found so than without.

    The folders may have been written on another machine, so their first parts may be passed over.
    """
    parts = {folder: folder.replace("\\", "/").rstrip("/").split("/") for folder in set(folders)}
    sample = range(0, len(files), len(files) // _SAMPLE_SIZE + 1)

    def paths_of(rows: Iterable[int], skipped: int) -> list[str]:
        return [
            files[row] and posixpath.join("/".join(parts[folders[row]][skipped:]), files[row])
            for row in rows
        ]

    def count_existing(skipped: int) -> int:
        paths = as_on_disk(root, paths_of(sample, skipped))
        return sum(os.path.isfile(root / path) for path in paths)  # noqa: PTH113

    deepest = max(map(len, parts.values()))
    skipped = max([deepest, *range(deepest)], key=count_existing)  # a tie skips the whole folder
    return None if skipped == deepest else paths_of(range(len(files)), skipped)


def as_on_disk(root: Path, cells: list[str]) -> list[str]:
    """The paths with forward slashes, respelt where one file differs only in case or accents."""

    @cache
    def listing(folder: str) -> tuple[set[str], dict[str, list[str]]]:
        names = set()
        with suppress(OSError, ValueError):
            names = {path.name for path in (root / folder).iterdir()}
        return names, grouped_by(_file_key, names)

    def respelt(path: str) -> str:
        folder = "/" if path.startswith("/") else ""
        for part in path.split("/"):
            if part not in ("", "."):
                names, by_key = listing(folder)
                matches = [] if part in names else by_key.get(_file_key(part), [])
                folder = posixpath.join(folder, matches[0] if len(matches) == 1 else part)
        return folder

    paths = (cell.replace("\\", "/") for cell in cells)
    return [respelt(user_path(p).as_posix() if p.startswith("~/") else p) for p in paths]


def _file_key(name: str) -> str:
    """Equal for names that Windows or macOS takes for one. Unlike in `name_key`, spaces count."""
    return unicodedata.normalize("NFC", name).casefold()
