"""The labels of the app: a file for each person, with a line of JSON for each, only ever added."""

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
from domi_jax.core.files import document_text, parse_document, read_bytes

FOLDER = "labels"
FORMAT_VERSION = 1
_ENDING = re.compile(rb'\d\+00:00"}')  # a line ends with its time
_one_writer = threading.Lock()


def journal_path(folder: Path, person: str) -> Path:
    name = re.sub(r"[^\w-]+", "_", person.casefold()).strip("_")[:60]
    return folder / FOLDER / f"by-{name}.jsonl"  # Windows forbids some names, such as con


def append(folder: Path, person: str, entries: Sequence[dict[str, Any]]) -> None:
    """They are on the disk when this returns. An empty `label` takes back an earlier one."""
    path = journal_path(folder, person)
    with _one_writer:
        stamp = {"person": person, "time": datetime.now(UTC).isoformat(timespec="microseconds")}
        text = "".join(document_text("label", FORMAT_VERSION, entry | stamp) for entry in entries)
        try:
            is_new = not path.exists()
            path.parent.mkdir(exist_ok=True)
            with path.open("a+b") as file:
                if file.seek(0, os.SEEK_END):
                    file.seek(-1, os.SEEK_END)
                    text = text if file.read(1) == b"\n" else "\n" + text  # after a torn line
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            if is_new:
                _sync_folders(path.parent, folder)
        except OSError as error:
            raise DomiError(f"cannot write {path}: {error.strerror}") from error


def _sync_folders(*folders: Path) -> None:
    """A new file's name is safe only once its folder is. Windows has no such call, nor needs it."""
    for folder in folders if os.name == "posix" else ():
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        except OSError as error:
            if error.errno != errno.EINVAL:  # which some network drives give
                raise
        finally:
            os.close(handle)


def read_journal(path: Path) -> list[Annotation]:
    """Each person's last word on each key, also where that takes a label back."""
    answers: dict[tuple[str, str], Annotation] = {}
    for number, line in enumerate(read_bytes(path).split(b"\n"), 1):
        line, place = line.strip(b"\0\r \xef\xbb\xbf"), f"{path}, line {number}"
        if line and not _is_torn(line):
            answer = _answer(parse_document(line, "label", FORMAT_VERSION, place)[0], place)
            answers[answer.person.casefold(), answer.key] = answer
    return list(answers.values())


def _is_torn(line: bytes) -> bool:
    """Cut short by a kill or a full disk. The page never showed such a label as saved."""
    start = b'{"format":"domi-label"'
    if _ENDING.fullmatch(line[-9:]) or not (line.startswith(start) or start.startswith(line)):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


def _answer(entry: dict[str, Any], place: str) -> Annotation:
    texts = [entry.get(name) for name in ("key", "label", "person", "time")]
    overrules = entry.get("overrules", [])
    if not isinstance(overrules, list) or not all(isinstance(t, str) for t in texts + overrules):
        raise DomiError(f"{place} is damaged: it needs a key, a label, a person and a time")
    return Annotation(
        *(entry["key"], entry["label"], entry["person"], place),
        time=entry["time"],
        prompted=bool(entry.get("suggested")),
        overrules=tuple(overrules),
        reviewed=bool(entry.get("reviewed")),
    )
