"""A campaign's record as a set of changes, which copies of its folder can only add to.

Each change is a file in `labels` that is named after its content and never rewritten, and
`campaign.json` repeats them all. So whatever is copied over whatever, no change is lost, and
folders with the same changes have the same rounds, task and classes.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from domi_jax.campaign.lineage import RECORD_FILE, copy_marks, rewriting_record
from domi_jax.core.errors import DomiError
from domi_jax.core.files import Json, parse_document, read_bytes, write_document
from domi_jax.core.row_hashes import hex_digest
from domi_jax.data.stored_options import restore_path
from domi_jax.legacy.documents import EARLIER_CAMPAIGN_FIELDS, campaign_as_change

LABELS_FOLDER = "labels"
FORMAT_VERSION = 3
SETUP_FIELDS = ("data", "options", "settings", "target")
"""These are stored together, and each copy keeps its own, since each computer has its own paths."""
_FIELD_TYPES = {"options": dict, "settings": dict, "classes": list, "asked": list}
_RECORD_FIELDS: dict[int, Any] = {**EARLIER_CAMPAIGN_FIELDS, FORMAT_VERSION: {"changes": dict}}
_FOLDERS_OF_COPIES = (f"{LABELS_FOLDER}/*", f"*/{LABELS_FOLDER}", f"*/*/{LABELS_FOLDER}")


@dataclass(frozen=True)
class Change:
    """Its fields are the keys of its file.

    Attributes:
        campaign: the id of the campaign, or "" for one of version 1.
        number: higher than that of any change which its copy had. The `time` only breaks ties.
        copy: the `copy_marks` of the folder in which it was made.
        values: fields of `Campaign`. A list adds to the earlier one.
        dropped: what leaves those lists.
        rename: a class's old and new name.
        undoes: the names of changes that no longer count.
    """

    campaign: str
    number: int
    time: str = ""
    copy: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    dropped: dict[str, list[Json]] = field(default_factory=dict)
    rename: list[str] = field(default_factory=list)
    undoes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Json]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    def file_name(self) -> str:
        return f"campaign-{self.number:04}-{hex_digest(json.dumps(self.to_json()).encode())}.json"


Changes = dict[str, Change]
"""By the names of their files, the oldest first."""


def made_in(folder: Path, changes: Iterable[Change]) -> list[Change]:
    marks = set(copy_marks(folder))
    return [change for change in changes if not marks.isdisjoint(change.copy)]


def read_changes(folder: Path) -> Changes:
    """Also those of a copy that was put into the folder."""
    changes = _read_record(folder / RECORD_FILE) if (folder / RECORD_FILE).exists() else {}
    for pattern in (LABELS_FOLDER, *_FOLDERS_OF_COPIES):
        ids = {change.campaign for change in changes.values()}
        for path in folder.glob(f"{pattern}/campaign-[0-9]*-*.json"):
            if path.name not in changes:
                body, _ = parse_document(read_bytes(path), "campaign", FORMAT_VERSION, path)
                change = _as_change(body, path)
                if pattern == LABELS_FOLDER or change.campaign in ids:
                    changes[change.file_name()] = change  # a sync tool may have renamed its file
    return in_order(changes)


def in_order(changes: Changes) -> Changes:
    return dict(sorted(changes.items(), key=lambda item: (item[1].number, item[1].time, item[0])))


def _read_record(path: Path) -> Changes:
    body, version = parse_document(read_bytes(path), "campaign", FORMAT_VERSION, path)
    for name, field_type in _RECORD_FIELDS[version].items():
        if not isinstance(body.get(name), field_type):
            raise DomiError(f"{path} is damaged: it lists no {name}")
    if version < 3:
        change = _as_change(campaign_as_change(body), path)
        return {change.file_name(): change}
    return {name: _as_change(stored, path) for name, stored in body["changes"].items()}


def _as_change(stored: Mapping[str, Any], path: Path) -> Change:
    try:
        change = Change(**stored)
        for name, field_type in _FIELD_TYPES.items():
            if not isinstance(change.values.get(name, field_type()), field_type):
                raise DomiError(f"{path} is damaged: it lists no {name}")
        if not isinstance(change.number, int) or len(change.rename) not in (0, 2):
            raise TypeError("a change has no number, or half a renaming")
    except (TypeError, AttributeError) as error:
        raise DomiError(f"{path} is damaged: {error}") from error
    return change


def next_change(folder: Path, campaign_id: str, earlier: Changes) -> Change:
    """An empty change that comes after the `earlier` ones."""
    number = max((change.number for change in earlier.values()), default=0) + 1
    time = datetime.now(UTC).isoformat(timespec="microseconds")
    return Change(campaign_id, number, time, copy_marks(folder))


def write_changes(folder: Path, changes: Changes) -> None:
    """Give each a file unless it has one, and then list them all in `campaign.json`."""
    bodies = {name: change.to_json() for name, change in in_order(changes).items()}
    for name, body in bodies.items():
        if not (path := folder / LABELS_FOLDER / Path(name).name).exists():
            write_document(path, "campaign", FORMAT_VERSION, body)
    with rewriting_record(folder):
        write_document(folder / RECORD_FILE, "campaign", FORMAT_VERSION, {"changes": bodies})


def current_values(changes: Changes, folder: Path) -> dict[str, Any]:
    """The fields of `Campaign` after all `changes`, as JSON."""
    values: dict[str, Any] = {"task": None, "classes": [], "data": None}
    values |= {"options": {}, "settings": {}}
    rounds: dict[str, Json] = {}
    for change in changes.values():
        if change.campaign:
            values.setdefault("id", change.campaign)
        for name, value in change.values.items():
            if name == "asked":
                rounds |= {str(_keys_of(record, folder)): record for record in value}
            elif isinstance(value, list):
                known = [*value, *change.dropped.get(name, ())]
                values[name] = value + [old for old in values.get(name) or () if old not in known]
            else:
                values[name] = value
    for change in made_in(folder, changes.values()):  # people's fingers are used to these keys
        values |= {name: change.values[name] for name in change.values.keys() & {"shortcuts"}}
    return values | _setup(changes, folder) | {"asked": list(rounds.values())}


def _keys_of(record: Json, folder: Path) -> Json:
    if not isinstance(record, dict) or "keys" not in record:
        raise DomiError(f"{folder / RECORD_FILE} is damaged: a round has no keys")
    return record["keys"]


def _setup(changes: Changes, folder: Path) -> dict[str, Json]:
    """The folder's own latest. A new copy takes the latest whose data can be found from there."""
    setups = [change for change in reversed(changes.values()) if "options" in change.values]
    if not setups:
        return {}
    latest_by_copy: list[Change] = []
    for change in setups:
        if all(set(change.copy).isdisjoint(later.copy) for later in latest_by_copy):
            latest_by_copy.append(change)
    with_data = (change for change in latest_by_copy if _has_data(change, folder))
    chosen = next(iter(made_in(folder, setups)), None) or next(with_data, setups[0])
    setup = {name: chosen.values.get(name) for name in SETUP_FIELDS}
    # Rows that one copy went on without must not stop the others.
    skipped = Counter[str]()
    for change in latest_by_copy:
        if isinstance(faults := change.values["options"].get("skip_bad"), list):
            skipped |= Counter(faults)
    if skipped and chosen.values["options"].get("skip_bad") is not True:
        setup["options"] = chosen.values["options"] | {"skip_bad": sorted(skipped.elements())}
    return setup


def _has_data(change: Change, folder: Path) -> bool:
    data = change.values.get("data")
    return restore_path(data, folder).exists() if isinstance(data, dict) else data is not None
