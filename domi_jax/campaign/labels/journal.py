"""The labels of the app, as lines of JSON.

Each save is a new file that is named after its content and never rewritten, so a stale copy of a
file is the same file. What several files repeat counts once.
"""

import errno
import json
import os
import platform
import re
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from domi_jax.campaign.changes import LABELS_FOLDER
from domi_jax.campaign.labels.annotations import Annotation, latest_annotations
from domi_jax.core.errors import DomiError
from domi_jax.core.files import JsonObject, document_text, parse_document, write_atomically
from domi_jax.core.row_hashes import hex_digest

FOLDER = LABELS_FOLDER
FORMAT_VERSION = 2
SEALED_NAME = re.compile(r"by-[\w-]*\.[0-9a-f]{16,}\.jsonl")
"""The name of a file of version 2. In version 1, each person had one file, which grew."""
_MAX_SMALL_FILES, _SMALL_BYTES = 200, 2**18
_LINE_START = b'{"format":"domi-label"'
_LINE_END = re.compile(rb'\d\+00:00"}')  # the time is the last field
_write_lock = threading.Lock()


class Journal(NamedTuple):
    """One file: each label with the actions of its person that it corrects, and those `undone`."""

    entries: list[tuple[Annotation, tuple[str, ...]]]
    undone: set[str]


def append(
    folder: Path,
    person: str,
    entries: Sequence[JsonObject],
    *,
    action: str | None = None,
    time: datetime | None = None,
) -> str:
    """The entries are on the disk when this returns. An empty `label` takes back an earlier one.

    Args:
        action: a unique name for them, which is returned. Saving it twice does no harm.
        time: when they were given, if that was earlier. They correct no label given since.
    """
    action, now = action or uuid.uuid4().hex[:16], _time_text(None)
    given, keys = min(_time_text(time), now) if time else now, {entry["key"] for entry in entries}
    with _write_lock:
        corrected = defaultdict(set)
        for journal in _journals_of(folder, person):
            for label, _ in journal.entries:
                if label.key in keys and label.person.casefold() == person.casefold():
                    if label.action == action:
                        keys.remove(label.key)
                    elif not given < label.time <= now:  # after now, a clock is wrong
                        corrected[label.key].add(label.action)
        computer = hex_digest(platform.node().encode(errors="replace"))[:8]
        stamp = {"action": action, "computer": computer, "person": person, "time": given}
        lines = [
            {**entry, "corrects": sorted(corrected[str(entry["key"])]), **stamp}
            for entry in entries
            if entry["key"] in keys
        ]
        _write(folder, person, lines)
    return action


def undo(folder: Path, person: str, action: str) -> None:
    """From now on, all is as if that action had never been saved."""
    with _write_lock:
        _write(folder, person, [{"undoes": action, "person": person, "time": _time_text(None)}])


def _time_text(time: datetime | None) -> str:
    return (time or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


def _stem(person: str) -> str:
    """With a prefix, since Windows forbids some bare names, such as con."""
    return "by-" + re.sub(r"[^\w-]+", "_", person.casefold()).strip("_")[:60]


def _journals_of(folder: Path, person: str) -> Iterable[Journal]:
    for path in (folder / FOLDER).glob(f"{_stem(person)}.*jsonl"):
        with suppress(OSError):  # the times of its labels then decide
            yield read_journal(path)


def _write(folder: Path, person: str, lines: Sequence[JsonObject]) -> None:
    """Once there are many small files, the new one takes over their lines, to keep reading fast."""
    if not lines:
        return
    content = "".join(document_text("label", FORMAT_VERSION, line) for line in lines).encode()
    small = dict[Path, bytes]()
    with suppress(OSError):  # another process is at it
        paths = sorted((folder / FOLDER).glob(f"{_stem(person)}.*.jsonl"))
        paths = [p for p in paths if SEALED_NAME.fullmatch(p.name)]
        paths = [p for p in paths if p.stat().st_size < _SMALL_BYTES]
        if len(paths) >= _MAX_SMALL_FILES:
            small = {path: path.read_bytes() for path in paths}
    if small:
        all_lines = (line for text in (*small.values(), content) for line in text.splitlines())
        content = b"\n".join(dict.fromkeys(all_lines)) + b"\n"
    path = folder / FOLDER / f"{_stem(person)}.{hex_digest(content)}.jsonl"
    write_atomically(path, content)
    try:
        _sync_folders(path.parent, folder)
    except OSError as error:
        raise DomiError(f"cannot write {path}: {error.strerror}") from error
    for packed in small.keys() - {path}:
        with suppress(OSError):
            packed.unlink()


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


def current_labels(journals: Sequence[Journal]) -> list[Annotation]:
    """The labels that their person has not corrected, taken back or undone, the oldest first."""
    undone = set[str]().union(*(journal.undone for journal in journals))
    given = defaultdict[tuple[str, str], dict[str, Annotation]](dict)
    corrected = set[tuple[str, str]]()
    for journal in journals:
        for label, corrects in journal.entries:
            if label.action not in undone:
                given[label.key, label.person.casefold()][label.action] = label
                corrected.update((label.key, action) for action in corrects)
    current = []
    for labels in given.values():
        standing = [a for a in labels.values() if (a.key, a.action) not in corrected]
        current += latest_annotations(standing) if len(standing) > 1 else standing
    return sorted((label for label in current if label.text), key=lambda label: label.time)


def read_journal(path: Path) -> Journal:
    status = path.stat()
    return _parse(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(2**12)
def _parse(path: Path, state: tuple[int, ...]) -> Journal:
    """The page reads the folder again after each label, and all but one file are as they were."""
    journal, earlier = Journal([], set()), defaultdict[tuple[str, str], set[str]](set)
    for number, line in enumerate(path.read_bytes().split(b"\n"), 1):
        line, place = line.strip(b"\0\r \xef\xbb\xbf"), f"{path}, line {number}"
        if not line or _is_cut_short(line):
            continue
        entry, version = parse_document(line, "label", FORMAT_VERSION, place)
        if isinstance(entry.get("undoes"), str):
            journal.undone.add(entry["undoes"])
            continue
        label, corrects = _as_annotation(entry, version, place), entry.get("corrects", ())
        if version == 1:  # a line corrected those above it
            above = earlier[label.key, label.person.casefold()]
            corrects = above - {label.action}
            above.add(label.action)
        journal.entries.append((label, tuple(corrects)))
    return journal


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


def _as_annotation(entry: dict[str, Any], version: int, place: str) -> Annotation:
    texts = [entry.get(name) for name in ("key", "label", "person", "time")]
    texts += [entry.get(name, "") for name in ("action", "computer")]
    lists = overrules, _ = [entry.get(name, []) for name in ("overrules", "corrects")]
    if not all(isinstance(v, list) and all(isinstance(t, str) for t in v) for v in (texts, *lists)):
        raise DomiError(f"{place} is damaged: it needs a key, a label, a person and a time")
    return Annotation(
        key=entry["key"],
        text=entry["label"],
        person=entry["person"],
        place=place,
        time=entry["time"],
        from_app=True,
        prompted=bool(entry.get("suggested")),
        overrules=tuple(overrules) if version > 1 else (),
        reviewed=bool(entry.get("reviewed")),
        action=entry.get("action") or f"{entry['person']} {entry['time']}",
        computer=entry.get("computer", ""),
        overruled_texts=tuple(overrules) if version == 1 else (),
        earlier_names=version == 1,
    )
