"""Atomic writes, versioned JSON documents, and CSV that a spreadsheet will not execute."""

import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from domi_jax.core.errors import DomiError, keyword

PathLike = str | os.PathLike[str]

Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"
JsonObject: TypeAlias = Mapping[str, Json]
"""A document to be stored or hashed. One just parsed, and not yet checked, holds `Any`."""

UTF8_BOM = "\ufeff"
"""Without this mark at its start, Excel misreads a CSV in UTF-8."""

_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.5, 1.0, 1.0, 2.0)  # seconds between tries on a busy file
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_FORMULA = re.compile(r"'*\s*[-=+@]")


def user_path(path: PathLike) -> Path:
    """With `~` for the home folder, which only some shells expand. "~a.csv" is a file's name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's would raise for that name)


def write_atomically(path: PathLike, content: str | bytes, replace: bool = True) -> None:
    """Leave either the old file or the whole new one, whatever happens meanwhile."""
    path = user_path(path)
    partial = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        (_replace_file if replace else _rename_unless_taken)(partial, path)
    except OSError as error:
        raise DomiError(f"cannot write {path}: {_cause(error)}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def _rename_unless_taken(source: Path, path: Path) -> None:
    """Fails if `path` exists, even where two writers try at the same moment."""
    try:
        os.link(source, path)
    except OSError:  # the name is taken, or the file system has no links
        path.touch(exist_ok=False)
        _replace_file(source, path)


def remove_file(path: Path) -> None:
    """It need not exist."""
    try:
        _once_free(lambda: path.unlink(missing_ok=True))
    except OSError as error:
        raise DomiError(f"cannot delete {path}: {_cause(error)}") from error


def _replace_file(source: Path, path: Path) -> None:
    _once_free(lambda: os.replace(source, path))  # noqa: PTH105


def _once_free(change: Callable[[], object]) -> None:
    """Windows refuses to replace or delete a file while another program has it open.

    Virus scanners, indexers and sync clients open every new file, but only for a moment.
    """
    for pause in _PAUSES:
        with suppress(PermissionError):
            change()
            return
        time.sleep(pause)
    change()


def _cause(error: OSError) -> str:
    advice = "; if another program has it open, close it there"
    return f"{error.strerror}{advice if isinstance(error, PermissionError) else ''}"


@contextmanager
def staged_writes(folder: Path) -> Iterator[Path]:
    """A temporary folder, whose files move into `folder` once all have been written."""
    stage = folder / f".{uuid.uuid4().hex[:8]}.partial"
    try:
        yield stage
        for path in sorted(stage.iterdir()):
            _replace_file(path, folder / path.name)
    except DomiError as error:
        message = str(error).replace(str(stage), str(folder))
        raise DomiError(f"{message}; {folder} is as it was") from error
    except OSError as error:
        raise DomiError(f"cannot write in {folder}: {_cause(error)}") from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def cache_folder() -> Path:
    """The folder for what can be made again: compiled programs and embeddings."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "domi-jax"


def check_writable(folder: Path) -> None:
    """Refuse now a folder that would fail only after the work is done."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise DomiError(
            f"{keyword('out')} {folder}: {nearest} is not a folder that can be written to"
        )


def check_no_overwrite(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Refuse now what would fail, or destroy something, after the work is done."""
    for name in names:
        if (folder / name).exists() and not overwrite:
            raise DomiError(
                f"{folder / name} exists; give another {keyword('out')}, or "
                + keyword("overwrite", True)
            )
    check_writable(folder)


def plain_number(value: object) -> Json:
    """Lets `json` write NumPy's scalars."""
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"{type(value).__name__} has no JSON form")


def document_text(kind: str, version: int, body: Mapping[str, object]) -> str:
    document = {"format": f"domi-{kind}", "version": version, **body}
    return json.dumps(document, allow_nan=False, default=plain_number, separators=(",", ":")) + "\n"


def parse_document(
    text: str | bytes, kind: str, version: int, place: PathLike
) -> tuple[dict[str, Any], int]:
    """The body and the version of what `document_text` wrote. A later `version` is refused."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DomiError(f"{place} is not valid JSON: {error}") from error
    if not isinstance(document, dict) or document.pop("format", None) != f"domi-{kind}":
        raise DomiError(f"{place} is not a domi {kind} file")
    stored_version = document.pop("version", None)
    if stored_version not in range(1, version + 1):
        raise DomiError(
            f"{place} has {kind} format version {stored_version!r}, and this release reads up to "
            f"{version}; upgrade domi-jax"
        )
    return document, stored_version


def write_document(path: PathLike, kind: str, version: int, body: Mapping[str, object]) -> None:
    write_atomically(path, document_text(kind, version, body))


def read_bytes(path: PathLike) -> bytes:
    try:
        return user_path(path).read_bytes()
    except OSError as error:
        raise DomiError(f"cannot read {path}: {error.strerror}") from error


def read_document(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    return parse_document(read_bytes(path), kind, version, path)[0]


def escape_formula(cell: object) -> object:
    """With a leading apostrophe, if it is text that a spreadsheet would take for a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def unescape_formula(cell: str) -> str:
    """The reverse of `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
