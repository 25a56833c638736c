"""A campaign's folder at one moment, in the form in which the page gets it. It needs no data."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from domi_jax.campaign.classes import save_class_keys
from domi_jax.campaign.files import CampaignFiles, read_campaign_files, stored_labels
from domi_jax.campaign.folder import SIZE_OPTIONS
from domi_jax.campaign.labels.annotations import Annotation, effective_annotations
from domi_jax.campaign.labels.parsing import ParsedLabels
from domi_jax.campaign.labels.typed import label_text
from domi_jax.campaign.record import Campaign, RecordedRow
from domi_jax.campaign.sheets.files import TEXT_SUFFIXES, UNREADABLE_SUFFIXES, WORKBOOK_SUFFIXES
from domi_jax.core.added_labels import PURPOSES
from domi_jax.core.errors import DomiError
from domi_jax.core.files import Json, JsonObject
from domi_jax.core.progress import without_notices
from domi_jax.core.row_hashes import hex_digest

CLASS_KEYS = "1234567890"
"""Only digits, since a letter starts the name of a class."""
_FOLLOWED_SUFFIXES = (".json", ".jsonl", *TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *UNREADABLE_SUFFIXES)

FileState = tuple[str, int, int]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`labels` is None while they could still be classes or numbers. The page then asks."""

    files: CampaignFiles
    labels: ParsedLabels | None
    class_keys: Mapping[str, str]
    data_states: list[FileState]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """It also stores the keys of new classes, so that they stay."""
        with without_notices():
            files = read_campaign_files([folder])
            labels = _parse_if_settled(files)
        stored = files.campaigns[0].class_keys
        if new_keys := keys_for_new_classes(labels.classes if labels else [], stored):
            with suppress(DomiError):  # a full disk must not keep the page from opening
                save_class_keys(folder, new_keys)
        return cls(files, labels, stored | new_keys, file_states(data_files(files.campaigns[0])))

    @cached_property
    def parts(self) -> dict[str, JsonObject]:
        return {"campaign": self._campaign_json(), "labels": self._labels_json()}

    @cached_property
    def versions(self) -> dict[str, str]:
        return {name: version_of(part) for name, part in self.parts.items()}

    @cached_property
    def data_version(self) -> str:
        """Changes when the data may read differently. A new round may bring a grown data set."""
        record = self.files.campaigns[0]
        rounds = [asked.keys for asked in self.files.rounds if asked.round]
        return version_of([record.data, record.options, record.task, self.data_states, rounds])

    @cached_property
    def setup_version(self) -> str:
        """Changes with all that an analysis rests on, but for the labels given in the page."""
        record = self.files.campaigns[0]
        in_sheets = [[a.key, a.text] for a in self.files.annotations if not a.from_app]
        return version_of([self.data_version, record.settings, record.renames, in_sheets])

    @cached_property
    def revision(self) -> str:
        """Changes with all that an analysis rests on."""
        return version_of([self.setup_version, self.parts["labels"]["answers"]])

    def _campaign_json(self) -> JsonObject:
        record, rows = self.files.campaigns[0], self._offered_rows()
        purposes = {row.record.round: PURPOSES.get(row.record.purpose) for row in rows.values()}
        return {
            "name": record.folder.resolve().name,
            "id": hex_digest(bytes(record.folder.resolve())),
            "request": {n: record.settings[n] for n in SIZE_OPTIONS if n in record.settings},
            "rounds": [{"number": n, "purpose": purposes[n]} for n in sorted(purposes) if n],
            "rows": _rows_json(rows),
        }

    def _offered_rows(self) -> dict[str, RecordedRow]:
        """Without the open rows that were withdrawn, or that a later round asks for again."""
        files = self.files
        looks = {k: (r.domain, r.name, *r.shown_cells.values()) for k, r in files.recorded.items()}
        current = [key for key in files.recorded if key not in files.withdrawn_keys]
        current.sort(key=lambda key: files.recorded[key].record.round)
        offered = {*{looks[key]: key for key in current}.values(), *files.annotations_by_key}
        # Round 0 holds the rows whose label in the data someone has opened to correct.
        return {k: row for k, row in files.recorded.items() if k in offered or not row.record.round}

    def _labels_json(self) -> JsonObject:
        labels, counts, answers = self.labels, Counter[Json](), dict[str, Json]()
        for key, annotations in self.files.annotations_by_key.items():
            effective = effective_annotations(annotations)
            given = [answer_json(a, labels, a in effective) for a in annotations]
            counts.update({answer["label"] for answer in given if answer["effective"]})
            answers[key] = given
        classes = [
            {"name": name, "key": self.class_keys.get(name), "count": counts[name]}
            for name in (labels.classes if labels else [])
        ]
        place_of_key: dict[object, int] = {key: place for place, key in enumerate(CLASS_KEYS)}
        classes.sort(key=lambda entry: place_of_key.get(entry["key"], len(CLASS_KEYS)))
        return {
            "task": labels.task if labels else None,
            "unit": labels.unit if labels else None,
            "classes": classes,
            "answers": answers,
        }


def keys_for_new_classes(classes: Sequence[str], stored: Mapping[str, str]) -> dict[str, str]:
    """A class that is named by a digit gets that key. No key stands for another's first digit."""
    free = [key for key in CLASS_KEYS if key not in stored.values()]
    new = [name for name in classes if name not in stored]
    spare = [key for key in free if not any(name.startswith(key) for name in classes)]
    words = [name for name in new if not name.isdigit()]
    return {name: name for name in new if name in free} | dict(zip(words, spare, strict=False))


def answer_json(annotation: Annotation, labels: ParsedLabels | None, counts: bool) -> JsonObject:
    label = annotation.text
    if labels and annotation in labels.values:
        label = label_text(labels.values[annotation], labels)
    return {
        "id": annotation.id,
        "label": label,
        "person": annotation.person,
        "effective": counts,
        "reviewed": annotation.reviewed,
    }


def version_of(content: object) -> str:
    return hex_digest(json.dumps(content).encode())


def data_files(record: Campaign) -> list[Path]:
    """Folders of photos are left out, since they are too large to look through every second."""
    return [path for path in record.data_paths if not path.is_dir()]


def file_states(paths: Iterable[Path]) -> list[FileState]:
    """The size and time of these files, and of any in these folders that may hold labels."""
    files = list[Path]()
    for path in paths:
        files += [] if path.is_dir() else [path]
        for parent, subfolders, names in os.walk(path):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            files += [Path(parent, n) for n in names if n.lower().endswith(_FOLLOWED_SUFFIXES)]
    states = []
    for file in files:
        with suppress(OSError):  # it has just been replaced or removed
            status = file.stat()
            states.append((str(file), status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)))
    return states


def _parse_if_settled(files: CampaignFiles) -> ParsedLabels | None:
    try:
        labels = stored_labels(files)
    except DomiError:
        if files.campaigns[0].task:
            raise
        return None
    return labels if labels.is_settled else None


def _rows_json(rows: Mapping[str, RecordedRow]) -> Json:
    """Each a list, since there may be very many. `fetchState` in store.js names its items."""
    numbers, lists = dict[int, int](), list[Json]()
    for key, row in rows.items():
        record, position = row.record, row.position
        number = numbers.setdefault(id(record), len(numbers))  # each counts its bursts from 0
        burst, group = f"{number} {record.bursts[position]}", f"{number} {record.groups[position]}"
        is_random, has_cells = record.chances[position] > 0, bool(record.rows.shown)
        kind = record.rows.kind
        lists.append(
            [key, record.round, kind, row.domain, row.name, is_random, burst, group, has_cells]
        )
    return lists
