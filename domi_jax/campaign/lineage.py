"""Telling a campaign's folder from its copies, and noticing that one was copied over it."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from domi_jax.core.errors import DomiError
from domi_jax.core.files import write_atomically
from domi_jax.core.row_hashes import hex_digest

RECORD_FILE, KEPT_FOLDER = "campaign.json", ".kept"


def short_digest(content: bytes | str) -> str:
    return hex_digest(content.encode(errors="replace") if isinstance(content, str) else content)[
        :12
    ]


def copy_marks(folder: Path) -> list[str]:
    """Digests of the folder's place and of its inode. A move keeps one, and a copy neither."""
    inode = folder.stat().st_ino if folder.exists() else 0
    marks = [f"{platform.node()} {folder.resolve()}", *([str(inode)] if inode else [])]
    return list(map(short_digest, marks))


def lineage(folder: Path) -> str:
    """A name that lasts until the folder is copied or copied over, even in the same place."""
    path = _lineage_file(folder)
    return path.read_text() if path.exists() else path.name


def was_copied(folder: Path) -> bool:
    """Whether something else has written `campaign.json` since the last `note_lineage`."""
    return not ((folder / RECORD_FILE).exists() and _lineage_file(folder).exists())


def note_lineage(folder: Path, name: str) -> None:
    with suppress(OSError, DomiError):  # a folder that cannot be written is not copied over either
        if not (path := _lineage_file(folder)).exists():
            write_atomically(path, name)
            for earlier in set(path.parent.glob(f"{path.stem}.*")) - {path}:
                earlier.unlink()


@contextmanager
def rewriting_record(folder: Path) -> Iterator[None]:
    """Keeps a command's own writing of `campaign.json` from being taken for a copy."""
    name = None if was_copied(folder) else lineage(folder)
    yield
    if name:
        note_lineage(folder, name)


def _lineage_file(folder: Path) -> Path:
    status = (folder / RECORD_FILE).stat()
    written = short_digest(f"{status.st_ino} {status.st_ctime_ns} {status.st_mtime_ns}")
    return folder / KEPT_FOLDER / f"{copy_marks(folder)[0]}.{written}"
