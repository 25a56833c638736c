"""The record of one training run, its identity, and a folder of them."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from types import GenericAlias
from typing import Any, NamedTuple, get_origin

from domi_jax.core.errors import DomiError
from domi_jax.core.files import (
    Json,
    PathLike,
    parse_document,
    plain_number,
    read_bytes,
    remove_file,
    user_path,
    write_atomically,
    write_document,
)
from domi_jax.core.progress import notices
from domi_jax.legacy.documents import upgraded_run

FORMAT_VERSION = 5


class Identity(NamedTuple):
    """What makes a run this run. It names the file, finds finished runs, and pairs arms."""

    experiment: str
    dataset: str
    source: str
    model: str
    protocol: str
    metric: str
    backbone: str
    arm: str
    seed: int
    settings: str  # a digest of them

    @property
    def group(self) -> tuple[str, ...]:
        """The fields up to `metric`. Runs that share them may be compared with each other."""
        return self[:6]

    @property
    def name(self) -> str:
        """The stem of the record's file."""
        parts = (self.experiment, self.dataset, self.backbone, self.arm, self.seed, digest(self))
        return "-".join(map(_safe_file_name, parts))


@dataclass(frozen=True)
class RunRecord:
    """The record of one run. Its fields are the keys in its file.

    Attributes:
        experiment: the preset that asked for it, or "compare".
        dataset: such as "mnist", "fashion_mnist", "shortcut_mnist" or "writers".
        source: where the examples came from, in words.
        protocol: a digest of the settings that all arms, backbones and seeds share.
        arm: how the training data was selected, such as "level1" or "greedy".
        baselines: the arms that this one is meant to be compared with, the main one first.
        settings: the full settings.
        environment: library versions and hardware.
        selection: `lists` of domain names, the numbers of kept `rows` and `batches`, the
            `batch_share` asked for, and the selection's `details`.
        history: per epoch: `phase`, `epoch`, `step`, `loss` and, in the scored phase,
            `validation_` and `test_` + each metric.
        metric: the one that the run is judged by: a share, or an error in the label's units.
        best_epoch: the epoch with the best validation `metric`.
        test: the test `metric` at that epoch.
        maximal: its peak over epochs, an oracle figure.
        failure: why the run diverged. Then it has no `best_epoch`, `test` or `maximal`.
        kind: "study", "comparison", "search", or "training" for a run that stands alone.
        units: by test domain, or group of them, its rows and its share in `test`.
        comparison: the arm's `role` and `size`, the source `domains` in all, the two scores at
            `equal` rows, and how to `remake` its selection. Of a search, the scores of each
            model that the run trained.
        class_scores, guessing: as the `class_scores` and `baseline` of a `Result`.
        domain_scores: for "validation" and "test", each domain's name, rows and `metric`.
        subject: the user's file, its domain and its label, in words.
        score, remarks: as in a `Result`. The score also says whether it is `on_new_domains`.
        coefficients: of a linear model, the fields of the `Table` that shows them.
        trade: as in a `Result`.
    """

    experiment: str
    dataset: str
    source: str
    protocol: str
    model: str
    backbone: str
    arm: str
    baselines: list[str]
    seed: int
    settings: dict[str, Any]
    environment: dict[str, Any]
    selection: dict[str, Any]
    history: list[dict[str, Any]]
    metric: str
    best_epoch: int | None
    test: int | float | None
    maximal: int | float | None
    failure: str | None
    seconds: int | float
    kind: str = "study"
    units: dict[str, list[float]] = field(default_factory=dict)
    comparison: dict[str, Any] = field(default_factory=dict)
    class_scores: dict[str, Any] = field(default_factory=dict)
    guessing: dict[str, float] = field(default_factory=dict)
    domain_scores: dict[str, Any] = field(default_factory=dict)
    subject: str = ""
    score: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    coefficients: dict[str, Any] = field(default_factory=dict)
    trade: dict[str, Json] = field(default_factory=dict)

    @cached_property
    def identity(self) -> Identity:
        values = {name: getattr(self, name) for name in Identity._fields}
        return Identity(**values)._replace(settings=digest(self.settings))

    def save(self, path: PathLike) -> None:
        body = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        write_document(path, "run", FORMAT_VERSION, body)

    @classmethod
    def load(cls, path: PathLike) -> "RunRecord":
        return cls.parse(read_bytes(path), path)

    @classmethod
    def parse(cls, text: bytes, place: PathLike) -> "RunRecord":
        body = upgraded_run(*parse_document(text, "run", FORMAT_VERSION, place))
        try:
            record = cls(**body)
            for entry in fields(cls):
                is_generic = type(entry.type) is GenericAlias
                expected: Any = get_origin(entry.type) if is_generic else entry.type
                if not isinstance(getattr(record, entry.name), expected):
                    raise TypeError(f"its {entry.name} has the wrong type")
            return record
        except TypeError as error:
            raise DomiError(f"{place} is a damaged run record: {error}") from error


class RecordStore:
    """The records in a `runs` folder, which other processes may add to, or else in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._files_read: set[str] = set()
        self._records: dict[Identity, RunRecord] = {}

    def finished(self) -> dict[Identity, RunRecord]:
        """All records so far. Only files that are new since the last call are read."""
        for path in _record_files(self._folder, self._files_read) if self._folder else []:
            self._files_read.add(path.name)
            self._records |= {r.identity: r for _, r in _entries(path) if r is not None}
        return self._records

    def add(self, record: RunRecord) -> None:
        if self._folder is not None:
            record.save(path := self._folder / f"{record.identity.name}.json")
            self._files_read.add(path.name)
        self._records[record.identity] = record


def load_records(folder: PathLike) -> list[RunRecord]:
    """The records in every `runs` folder under `folder`. A run stored twice counts once."""
    files = (path for runs in _runs_folders(folder) for path in _record_files(runs))
    return list({r.identity: r for path in files for _, r in _entries(path) if r}.values())


def pack_records(folder: PathLike) -> None:
    """Join the records of each `runs` folder, unchanged, in a JSON Lines file per experiment."""
    for runs in _runs_folders(folder):
        texts_by_pack: dict[Path, dict[Path, bytes]] = defaultdict(dict)
        for path in (path for path in _record_files(runs) if path.suffix == ".json"):
            for text, record in _entries(path):
                # `domi train` finds its record by the file's name, so that one stays. So does a
                # record that someone has spread over several lines.
                if record and record.kind != "training" and len(text.splitlines()) == 1:
                    pack = runs / f"{_safe_file_name(record.experiment)}.jsonl"
                    texts_by_pack[pack][path] = text.strip()
        for pack, texts in texts_by_pack.items():
            packed = read_bytes(pack).splitlines() if pack.exists() else []
            write_atomically(pack, b"\n".join(dict.fromkeys([*packed, *texts.values()])) + b"\n")
            for path in texts:
                remove_file(path)


def _runs_folders(folder: PathLike) -> list[Path]:
    return sorted(user_path(folder).glob("**/runs"))


def _record_files(runs: Path, known: Set[str] = frozenset()) -> list[Path]:
    """The files of records in `runs`, other than the `known` ones."""
    names = sorted(set(os.listdir(runs) if runs.is_dir() else ()) - known)  # noqa: PTH208
    return [runs / n for n in names if n.endswith((".json", ".jsonl")) and not n.startswith(".")]


def _entries(path: Path) -> Iterator[tuple[bytes, RunRecord | None]]:
    """The text and the record of each entry. A damaged record is None, and blocks no other."""
    content = read_bytes(path)
    lines = enumerate(content.splitlines(), 1)
    packed = {f"{path}, line {number}": line for number, line in lines if line.strip()}
    for place, text in (packed if path.suffix == ".jsonl" else {str(path): content}).items():
        try:
            yield text, RunRecord.parse(text, place)
        except DomiError as error:
            notices.warning(
                "%s. It is left out. To make it anew, delete it and repeat its command.", error
            )
            yield text, None


def _safe_file_name(name: object) -> str:
    return re.sub(r"[^\w.+@-]+", "_", str(name))[:40]


def digest(settings: object) -> str:
    """A short name for JSON-like settings, the same in every process."""
    return hashlib.sha256(
        json.dumps(settings, sort_keys=True, default=plain_number).encode()
    ).hexdigest()[:10]
