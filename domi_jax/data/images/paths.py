"""Image paths in a table, perhaps written on a system that ignores case and uses backslashes."""

import posixpath
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path

from domi_jax.data.images.decoding import SUFFIXES


def looks_like_paths(cells: list[str]) -> bool:
    filled = [cell for cell in cells[:: -(-len(cells) // 200)] if cell]
    return 2 * sum(cell.lower().endswith(SUFFIXES) for cell in filled) >= len(filled) > 0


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
