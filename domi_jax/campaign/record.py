"""`campaign.json`: the data, the options, the classes, and every row that was asked for.

The fields of `Campaign` and `RoundRecord` are the keys of that file, so they cannot be renamed.
"""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from domi_jax.campaign.folder import FORMAT_VERSION, RECORD_FILE, campaign_folder, read_campaign
from domi_jax.campaign.identity.description import DescribedRows
from domi_jax.campaign.sample.pool import RoundPool
from domi_jax.core.errors import DomiError
from domi_jax.core.files import Json, write_document
from domi_jax.data.stored_options import restore_path, store_path

_PATH_FIELDS = ("target", "photo_root")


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


@dataclass(frozen=True)
class Campaign:
    """The record of the campaign in `folder`.

    Attributes:
        id: tells a copy of its folder from another campaign.
        data, options, settings: the data's path, the options of `load`, and those of `suggest`,
            all as `store_option` gives them.
        task: set once it was given, or once the labels leave no doubt about it.
        classes: those that the user declared. A sheet may then have no other.
        seen: the classes in use at the last round, the data's own among them.
        unit: of the labels, if they are numbers.
        target: a file or folder whose rows can be asked for beside those of the data.
        key_columns: only for a campaign begun in version 1; see `legacy/campaigns.py`.
        asked: the records of all rounds.
    """

    folder: Path
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    data: Json = None
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Json] = field(default_factory=dict)
    task: str | None = None
    classes: list[str] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)
    unit: str | None = None
    target: Path | None = None
    key_columns: list[str] | None = None
    asked: list[RoundRecord] = field(default_factory=list)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """An empty campaign, if the folder has none yet."""
        if campaign_folder(folder) is None:
            return cls(folder)
        body = read_campaign(folder)
        try:
            for record in body["asked"]:
                record["rows"] = DescribedRows.from_json(record["rows"])
                record["pool"] = record.get("pool") and RoundPool(**record["pool"])
            body["asked"] = [RoundRecord(**_with_paths(record, folder)) for record in body["asked"]]
            return cls(folder, **_with_paths(body, folder))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DomiError(f"{folder / RECORD_FILE} is damaged: {error}") from error

    def save(self) -> None:
        body = _stored_fields(self, self.folder)
        del body["folder"]
        body["asked"] = [
            _stored_fields(record, self.folder)
            | {"rows": record.rows.to_json(), "pool": record.pool and record.pool._asdict()}
            for record in self.asked
        ]
        write_document(self.folder / RECORD_FILE, "campaign", FORMAT_VERSION, body)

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


def _stored_fields(record: Campaign | RoundRecord, folder: Path) -> dict[str, Json]:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    paths = {name: store_path(values[name], folder) for name in _PATH_FIELDS if values.get(name)}
    return values | paths


def _with_paths(stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    paths = {name: restore_path(stored[name], folder) for name in _PATH_FIELDS if stored.get(name)}
    return {**stored, **paths}
