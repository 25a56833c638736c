"""The labels of the app: a file for each person, to which each label adds a line of JSON."""

import errno
import json
import os
import re
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from domi_jax.campaign.labels.annotations import Annotation
from domi_jax.core.errors import DomiError
from domi_jax.core.files import JsonObject, document_text, parse_document, read_bytes

FOLDER = "labels"
FORMAT_VERSION = 1
_LINE_START = b'{"format":"domi-label"'
_LINE_END = re.compile(rb'\d\+00:00"}')  # the time is the last field
_write_lock = threading.Lock()


def journal_path(folder: Path, person: str) -> Path:
    name = re.sub(r"[^\w-]+", "_", person.casefold()).strip("_")[:60]
    return folder / FOLDER / f"by-{name}.jsonl"  # Windows forbids some bare names, such as con


def append(folder: Path, person: str, entries: Sequence[JsonObject]) -> None:
    """The entries are on the disk when this returns. An empty `label` takes back an earlier one."""
    path = journal_path(folder, person)
    with _write_lock:
        stamp = {"person": person, "time": datetime.now(UTC).isoformat(timespec="microseconds")}
        text = "".join(
            document_text("label", FORMAT_VERSION, {**entry, **stamp}) for entry in entries
        )
        try:
            is_new = not path.exists()
            path.parent.mkdir(exist_ok=True)
            with path.open("a+b") as file:
                if file.seek(0, os.SEEK_END):
                    file.seek(-1, os.SEEK_END)
                    if file.read(1) != b"\n":  # the last line was cut short
                        text = "\n" + text
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            if is_new:
                _sync_folders(path.parent, folder)
        except OSError as error:
            raise DomiError(f"cannot write {path}: {error.strerror}") from error


def _sync_folders(*folders: Path) -> None:
    """A new file survives a power cut only once its folder is synced. Windows needs no sync."""
    for folder in folders if os.name == "posix" else ():
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some network drives cannot sync a folder
                raise
        finally:
            os.close(handle)


def read_journal(path: Path) -> list[Annotation]:
    """Each person's last entry for each key, including those that take a label back."""
    latest: dict[tuple[str, str], Annotation] = {}
    for number, line in enumerate(read_bytes(path).split(b"\n"), 1):
        line, place = line.strip(b"\0\r \xef\xbb\xbf"), f"{path}, line {number}"
        if line and not _is_cut_short(line):
            entry, _ = parse_document(line, "label", FORMAT_VERSION, place)
            annotation = _as_annotation(entry, place)
            latest[annotation.person.casefold(), annotation.key] = annotation
    return list(latest.values())


def _is_cut_short(line: bytes) -> bool:
    """By a kill or a full disk. The page never showed such a label as saved, so it is skipped."""
    starts_right = line.startswith(_LINE_START) or _LINE_START.startswith(line)
    if not starts_right or _LINE_END.fullmatch(line[-9:]):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


def _as_annotation(entry: dict[str, Any], place: str) -> Annotation:
    texts = [entry.get(name) for name in ("key", "label", "person", "time")]
    overrules = entry.get("overrules", [])
    if not (isinstance(overrules, list) and all(isinstance(t, str) for t in texts + overrules)):
        raise DomiError(f"{place} is damaged: it needs a key, a label, a person and a time")
    return Annotation(
        key=entry["key"],
        text=entry["label"],
        person=entry["person"],
        place=place,
        time=entry["time"],
        from_app=True,
        prompted=bool(entry.get("suggested")),
        overrules=tuple(overrules),
        reviewed=bool(entry.get("reviewed")),
    )
