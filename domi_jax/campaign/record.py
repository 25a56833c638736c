"""A campaign's record: the data, the options, the classes, and every row that was asked for.

The fields of `Campaign` and `RoundRecord` are keys of stored changes, so they cannot be renamed.
"""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, NamedTuple, Self

from domi_jax.campaign.changes import (
    SETUP_FIELDS,
    Changes,
    current_values,
    made_in,
    next_change,
    read_changes,
    write_changes,
)
from domi_jax.campaign.identity.description import DescribedRows
from domi_jax.campaign.lineage import RECORD_FILE, copy_marks
from domi_jax.campaign.pool import RoundPool
from domi_jax.core.errors import DomiError
from domi_jax.core.files import Json
from domi_jax.data.stored_options import restore_path, store_path

_PATH_FIELDS = ("target", "photo_root")
_UNSTORED_FIELDS = ("folder", "id", "changes", "loaded")


@dataclass(frozen=True)
class RoundRecord:
    """The `rows` that one round took from one file or folder. Each list has an entry for each row.

    A round that takes rows from both the data and a target has two such records.

    Attributes:
        keys: what sheets and the app call the rows.
        chances: the probability with which a row was drawn at random, or 0 if it was chosen.
        whole: the rows were all that was left to ask for in their domains.
        bursts, groups: a number that the frames of one burst share, and one for similar rows.
        target: the file or folder of the rows, or None for the campaign's data.
        photo_root: the folder that the paths of photos start from.
        grey_range: the values shown as black and white, for photos of more than 8 bits.
        withdrawn: another round replaced it. Its keys stay valid, in case a filled copy of its
            sheet comes back.
        earlier: its sheet is older than this record, so the sheet's row numbers may be outdated.
        earlier_names: its sheet's classes are spelt by the rule of versions 1 and 2.
        purpose, pool: one of the `PURPOSES`, and what the round could draw from. Before version 3
            there were neither, and the lists were in the data's order, not in that of asking.
    """

    round: int
    keys: list[str]
    chances: list[float]
    whole: bool
    bursts: list[int]
    groups: list[int]
    rows: DescribedRows
    target: Path | None = None
    photo_root: Path | None = None
    grey_range: list[float] | None = None
    withdrawn: bool = False
    earlier: bool = False
    earlier_names: bool = False
    purpose: str = ""
    pool: RoundPool | None = None

    def __post_init__(self) -> None:
        lengths = {len(self.keys), len(self.chances), len(self.bursts), len(self.groups)}
        if lengths != {len(self.rows.places)}:
            raise ValueError("its lists of rows disagree")


class RecordedRow(NamedTuple):
    """The row at one `position` in the lists of a round's `record`."""

    record: RoundRecord
    position: int

    @property
    def origin(self) -> str | int:
        """Its path, or its number in its file."""
        return self.record.rows.origins[self.position]

    @property
    def domain(self) -> str:
        return self.record.rows.domains[self.position]

    @property
    def name(self) -> str:
        """For people, such as "cam04/0001.jpg" or "new.csv, row 12"."""
        unit, target = self.record.rows.unit, self.record.target
        name = str(self.origin) if unit == "path" else f"{unit} {self.origin}"
        return name if target is None else f"{target.name}, {name}"

    @property
    def shown_cells(self) -> dict[str, str]:
        """The cells that a person sees, by column."""
        rows = self.record.rows
        return {column: rows.cells[column][self.position] for column in rows.shown}


class Renaming(NamedTuple):
    """The name of a stored `change`, and the class that it renames."""

    change: str
    old: str
    new: str
    counts: bool


@dataclass(frozen=True)
class Campaign:
    """The record of the campaign in `folder`.

    Attributes:
        id: tells a copy of its folder from another campaign.
        data, options, settings: the data's path, the options of `load`, and those of `suggest`,
            all as `store_option` gives them.
        task: set once it was given, or once the labels leave no doubt about it.
        classes: those that the user declared. A sheet may then have no other.
        seen: the classes in use at the last round, the data's own among them. Like the declared
            ones, they have the names that they had before any renaming.
        own_classes: those of the data's own labels at the last round. Version 2 stored none.
        unit: of the labels, if they are numbers.
        target: a file or folder whose rows can be asked for beside those of the data.
        key_columns: only for a campaign begun in version 1; see `legacy/campaigns.py`.
        asked: the records of all rounds. Copies of the folder may each have made one of a number.
        columns: those of its table that had different values at its first round. Others are inputs
            only if the user names them.
        shortcuts: the key of each class in the app, by the name that the class had then.
        changes, loaded: what it was read from, and itself as it was read.
    """

    folder: Path
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    data: Json = None
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Json] = field(default_factory=dict)
    task: str | None = None
    classes: list[str] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)
    own_classes: list[str] | None = None
    unit: str | None = None
    target: Path | None = None
    key_columns: list[str] | None = None
    asked: list[RoundRecord] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    shortcuts: dict[str, str] = field(default_factory=dict)
    changes: Changes = field(default_factory=dict, repr=False, compare=False)
    loaded: "Campaign | None" = field(default=None, repr=False, compare=False)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """An empty campaign, if the folder has none yet."""
        changes = read_changes(folder)
        body = current_values(changes, folder)
        try:
            body["asked"] = [_round_record(record, folder) for record in body["asked"]]
            campaign = cls(folder, changes=changes, **_with_paths(body, folder))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DomiError(f"{folder / RECORD_FILE} is damaged: {error}") from error
        return replace(campaign, loaded=campaign)

    def save(self, rename: Sequence[str] = (), undoes: Sequence[str] = ()) -> None:
        """Add a `Change` of what differs from the record as it was loaded."""
        before = self.loaded or Campaign(self.folder)
        old, new = (_stored_fields(record, self.folder) for record in (before, self))
        values = {name: new[name] for name in new.keys() - {"asked"} if new[name] != old[name]}
        dropped = {
            name: [entry for entry in earlier if entry not in (getattr(self, name) or ())]
            for name in values
            if isinstance(earlier := old[name], list)
        }
        if not values.keys().isdisjoint(SETUP_FIELDS):
            values |= {name: new[name] for name in SETUP_FIELDS}
        if rounds := [r for r in self.asked if not any(r is known for known in before.asked)]:
            values["asked"] = [_round_json(record, self.folder) for record in rounds]
        self.folder.mkdir(parents=True, exist_ok=True)  # its inode marks the change
        changes = read_changes(self.folder)
        if values or rename or undoes:
            change = replace(
                next_change(self.folder, self.id, changes),
                values=dict(sorted(values.items())),
                dropped={name: gone for name, gone in sorted(dropped.items()) if gone},
                rename=list(rename),
                undoes=list(undoes),
            )
            changes[change.file_name()] = change
        write_changes(self.folder, changes)

    def sheet_path(self, number: int) -> Path:
        """In a copy of the folder it has a name of its own, as the original may make that round."""
        first = [change for change in self.changes.values() if change.copy][:1]
        is_copy = first and not made_in(self.folder, first)
        mark = f"-{copy_marks(self.folder)[0][:6]}" if is_copy else ""
        return self.folder / f"round-{number}{mark}.csv"

    @cached_property
    def renamings(self) -> list[Renaming]:
        """Those that were not undone, the oldest first.

        Where two copies renamed one class, only the first `counts`. To follow both could merge two
        classes that nobody meant to.
        """
        undone = {name for change in self.changes.values() for name in change.undoes}
        renamings, renames = [], dict[str, str]()
        for name, change in self.changes.items():
            if change.rename and name not in undone:
                old, new = change.rename
                renamings.append(Renaming(name, old, new, counts=old not in renames))
                renames = _with_renaming(renames, old, new) if old not in renames else renames
        return renamings

    @property
    def rename_steps(self) -> list[tuple[str, str]]:
        return [(step.old, step.new) for step in self.renamings if step.counts]

    @cached_property
    def renames(self) -> dict[str, str]:
        """For each earlier name of a class, its name today."""
        return reduce(lambda names, step: _with_renaming(names, *step), self.rename_steps, {})

    @property
    def class_keys(self) -> dict[str, str]:
        """The `shortcuts` by today's names. Of two merged classes, the one that stays keeps its."""
        keys = dict(self.shortcuts)
        for old, new in self.rename_steps:
            if old in keys:
                keys.setdefault(new, keys.pop(old))
        return keys

    @property
    def linked_paths(self) -> list[Path]:
        """Other campaigns and sheets whose labels it also reads: its `label_sheets`."""
        return [restore_path(path, self.folder) for path in self.options.get("label_sheets", ())]

    @property
    def data_paths(self) -> list[Path]:
        """The files or folders of its data and of its targets."""
        data = [restore_path(self.data, self.folder)] if isinstance(self.data, dict) else []
        return [*data, *filter(None, [self.target, *(record.target for record in self.asked)])]

    def with_round_withdrawn(self, number: int) -> Self:
        records = [
            replace(record, withdrawn=True) if record.round == number else record
            for record in self.asked
        ]
        return replace(self, asked=records)


def _with_renaming(renames: Mapping[str, str], old: str, new: str) -> dict[str, str]:
    """`new` may be an earlier name: of the same class, or of one that a copy has renamed."""
    new = new if renames.get(new) == old else renames.get(new, new)
    today = {name: new if now == old else now for name, now in renames.items()} | {old: new}
    return {name: now for name, now in today.items() if name != now}


def _round_record(stored: Mapping[str, Any], folder: Path) -> RoundRecord:
    values = _with_paths(stored, folder)
    values["rows"] = DescribedRows.from_json(stored["rows"])
    values["pool"] = stored.get("pool") and RoundPool(**stored["pool"])
    return RoundRecord(**values)


def _round_json(record: RoundRecord, folder: Path) -> dict[str, Json]:
    pool = record.pool and record.pool._asdict()
    return _stored_fields(record, folder) | {"rows": record.rows.to_json(), "pool": pool}


def _stored_fields(record: Campaign | RoundRecord, folder: Path) -> dict[str, Json]:
    names = (field.name for field in fields(record) if field.name not in _UNSTORED_FIELDS)
    values = {name: getattr(record, name) for name in names}
    paths = {name: store_path(values[name], folder) for name in _PATH_FIELDS if values.get(name)}
    return values | paths


def _with_paths(stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    paths = {name: restore_path(stored[name], folder) for name in _PATH_FIELDS if stored.get(name)}
    return {**stored, **paths}
