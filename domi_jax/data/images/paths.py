"""Image paths in a table, perhaps written on a system that ignores case and uses backslashes."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property, reduce
from pathlib import Path

from domi_jax.core.files import user_path
from domi_jax.core.spellings import grouped_by
from domi_jax.data.columns.cells import evenly_spaced
from domi_jax.data.images.decoding import SUFFIXES

_SAMPLE_SIZE = 200


def looks_like_paths(cells: Sequence[str]) -> bool:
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
    return list(map(cache(Listings(root).respelt), cells))


class _Listing:
    """What a folder holds. Of one that cannot be listed, nothing is known."""

    def __init__(self, folder: Path) -> None:
        self.names, self.links, self.is_known = set[str](), set[str](), False
        with suppress(OSError, ValueError), os.scandir(folder) as entries:
            for entry in entries:
                self.names.add(entry.name)
                if entry.is_symlink():
                    self.links.add(entry.name)
            self.is_known = True

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        return grouped_by(_file_key, self.names)

    def spellings(self, name: str) -> list[str]:
        """That name if the folder holds it, or else those that differ only in case or accents."""
        return [name] if name in self.names else self._by_key.get(_file_key(name), [])


class Listings:
    """Answers about paths that start at `root`, from one listing of each folder."""

    def __init__(self, root: Path) -> None:
        self._listing = cache(lambda folder: _Listing(root / folder))
        self._respelt_folder = cache(self._respelt_parts)

    def respelt(self, cell: str) -> str:
        """As `as_on_disk`."""
        path = cell.replace("\\", "/")
        path = user_path(path).as_posix() if path.startswith("~/") else path
        name_start = path.rfind("/") + 1
        return self._joined(self._respelt_folder(path[:name_start]), path[name_start:])

    def may_be_link(self, folder: str, name: str) -> bool:
        listing = self._listing(folder)
        return name in listing.links or name not in listing.names

    def may_hold(self, name: str) -> bool:
        """Whether `root` itself may have a file or folder of that name."""
        listing = self._listing("")
        return not listing.is_known or bool(listing.spellings(name))

    def _respelt_parts(self, folder: str) -> str:
        return reduce(self._joined, folder.split("/"), "/" if folder.startswith("/") else "")

    def _joined(self, folder: str, part: str) -> str:
        if part in ("", "."):
            return folder
        matches = self._listing(folder).spellings(part)
        name = matches[0] if len(matches) == 1 else part
        return folder + name if folder in ("", "/") else f"{folder}/{name}"


def _file_key(name: str) -> str:
    """Equal for names that Windows or macOS takes for one. Unlike in `name_key`, spaces count."""
    return unicodedata.normalize("NFC", name).casefold()
