"""Versions of the files that people rewrite: sheets, exports, and journals of version 1.

Two copies of a folder may hold different labels under one such name. So `domi merge` brings them
in under names of their own, in `merged`. And `.kept` holds every version that was read, from which
one is brought back if a copy of files has replaced it.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from domi_jax.campaign.changes import LABELS_FOLDER
from domi_jax.campaign.labels.journal import SEALED_NAME, read_journal
from domi_jax.campaign.lineage import (
    KEPT_FOLDER,
    copy_marks,
    lineage,
    note_lineage,
    short_digest,
    was_copied,
)
from domi_jax.campaign.sheets.files import VERSION_IN_NAME
from domi_jax.campaign.sheets.reading import read_sheets
from domi_jax.core.errors import DomiError
from domi_jax.core.files import write_atomically
from domi_jax.core.progress import notices

MERGED_FOLDER = "merged"
_WRITTEN_LONG_BEFORE = 60  # seconds before it got here, as when a copy keeps a file's date
_FEW_LABELS = 2  # so many may all be emptied by hand


@dataclass(frozen=True, order=True)
class Version:
    """What a snapshot's name says: the `source` file, an `age` that rises, and a `digest`."""

    source: str
    age: int
    digest: str

    @staticmethod
    def of(path: Path) -> "Version | None":
        match = VERSION_IN_NAME.search(path.name)
        return match and Version(match["source"], int(match["age"], 16), match["digest"])

    def name_for(self, path: Path) -> str:
        stem = VERSION_IN_NAME.sub("", path.stem)[:120]
        return f"{stem}.{self.source}.{self.age:016x}.{self.digest}{path.suffix}"


def _source(prefix: str, path: Path, folder: Path) -> str:
    return short_digest(
        f"{prefix} {path.relative_to(folder) if path.is_relative_to(folder) else path}"
    )


def _unedited_version(path: Path) -> Version | None:
    version = Version.of(path)
    return version if version and version.digest == short_digest(path.read_bytes()) else None


def without_outdated(folder: Path, paths: Sequence[Path]) -> list[Path]:
    """Leave out each snapshot of which the folder has a later version, unless it was edited."""
    versions = {path: version for path in paths if (version := Version.of(path))}
    if not versions:
        return list(paths)
    latest, prefix = {v.source: v for v in sorted(versions.values())}, lineage(folder)
    own = {_source(prefix, path, folder) for path in paths}
    outdated = {p for p, v in versions.items() if v.source in own or v != latest[v.source]}
    return [path for path in paths if path not in outdated or not _unedited_version(path)]


def _versions_in(folder: Path) -> dict[Version, Path]:
    """The oldest first."""
    return dict(sorted((v, path) for path in folder.rglob("[!.]*") if (v := Version.of(path))))


def keep_and_restore(folder: Path, paths: Sequence[Path]) -> list[Path]:
    """Keep each file as it is now. Return the earlier versions that had to be brought back."""
    store, was_copied_over = folder / KEPT_FOLDER / copy_marks(folder)[0], was_copied(folder)
    latest = {version.source: (version, path) for version, path in _versions_in(store).items()}

    def keep(path: Path, content: bytes, source: str, age: int) -> None:
        with suppress(DomiError):  # a folder that cannot be written is not copied over either
            name = Version(source, age, short_digest(content)).name_for(path)
            write_atomically(store / name, content)

    restored = []
    for path in (path for path in paths if not SEALED_NAME.fullmatch(path.name)):
        source, content, age = _source("", path, folder), path.read_bytes(), path.stat().st_mtime_ns
        if source in latest:
            earlier, kept = latest.pop(source)
            if earlier.digest == short_digest(content):
                continue
            if _lost_to_a_copy(kept, earlier.age, path, was_copied_over):
                restored.append(_restore(kept, earlier, path, folder))
            age = max(age, earlier.age + 1)
        keep(path, content, source, age)
    for earlier, kept in latest.values():  # what was deleted is not brought back later
        if earlier.digest != short_digest(b""):
            keep(kept, b"", earlier.source, earlier.age + 1)
    note_lineage(folder, lineage(folder))
    return restored


def _restore(kept: Path, version: Version, path: Path, folder: Path) -> Path:
    # As a source of its own, no later version takes its place.
    name = Version(version.digest, 0, version.digest).name_for(path)
    write_atomically(place := folder / MERGED_FOLDER / "replaced" / name, kept.read_bytes())
    notices.warning(
        "A copy has replaced %s, and lacks labels that it had. They are back in %s, which you may "
        "edit or delete.",
        path,
        place,
    )
    return place


def _lost_to_a_copy(earlier: Path, earlier_age: int, path: Path, was_copied_over: bool) -> bool:
    """Whether `path` lacks labels of its `earlier` version, and not because a person edited it."""
    now, status = _labels_in(path), path.stat()
    try:
        lost = _labels_in(earlier) - now
    except DomiError:  # it never counted
        return False
    return bool(lost) and (
        was_copied_over
        or path.suffix == ".jsonl"
        or status.st_mtime_ns < earlier_age
        or status.st_ctime - status.st_mtime > _WRITTEN_LONG_BEFORE
        or (not now and len(lost) > _FEW_LABELS)
    )


def _labels_in(path: Path) -> set[tuple[str, str, str]]:
    if path.suffix.lower() == ".jsonl":
        labels = [label for label, _ in read_journal(path).entries]
    else:
        labels = [label for sheet in read_sheets(path) for label in sheet.annotations]
    return {(label.key, label.text, label.action) for label in labels}


def files_to_merge(folder: Path, copy: Path, paths: Iterable[Path]) -> dict[Path, Path]:
    """Of the `paths` that `copy` reads, those that `folder` lacks, by the place that they get."""
    prefix, places = lineage(copy), {}
    read_here = {version.digest for version in _versions_in(folder / KEPT_FOLDER)}
    merged = {version.source: version for version in _versions_in(folder / MERGED_FOLDER)}
    from_copy = folder / MERGED_FOLDER / f"from-{copy.resolve().name}"
    for path in paths:
        if SEALED_NAME.fullmatch(path.name):
            places[folder / LABELS_FOLDER / path.name] = path
            continue
        if _unedited_version(path):
            places[folder / MERGED_FOLDER / path.parent.name / path.name] = path
            continue
        source, digest = _source(prefix, path, copy), short_digest(path.read_bytes())
        twin = folder / path.relative_to(copy) if path.is_relative_to(copy) else path
        if earlier := merged.get(source):
            is_new = earlier.digest != digest
        else:  # the folder's own file of that name may be the same, or have been edited since
            is_new = not twin.exists() or (digest not in read_here and bool(_labels_in(path)))
        if is_new:
            age = max(path.stat().st_mtime_ns, earlier.age + 1 if earlier else 0)
            places[from_copy / Version(source, age, digest).name_for(path)] = path
    return {place: path for place, path in places.items() if not place.exists()}
