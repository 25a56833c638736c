"""`campaign.json`: the data, the options, the classes, and every row that was asked for."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from domi_jax.campaign.folder import FILE_NAME, FORMAT_VERSION, campaign_folder, read_campaign
from domi_jax.campaign.identity.description import Description
from domi_jax.core.errors import DomiError
from domi_jax.core.files import write_document
from domi_jax.data.stored_options import restored_path, stored_path

_PATHS = ("target", "photo_root")


@dataclass(frozen=True)
class RoundRecord:
    """The `rows` that one round took from one file or folder. Each list has an entry for each.

    Attributes:
        chances: with which a row was drawn at random, or 0 if it was chosen.
        whole: they were all that was left to ask for in their domains.
        bursts, groups: a number that the frames of one burst share, and rows that look alike.
        target: the file or folder, if it is not the campaign's data.
        photo_root, grey_range: where the paths of photos start, and how deep ones are shown.
        withdrawn: another round took its place. Its keys stay good, as a copy may still come back.
        earlier: its sheet is older than this record, so the rows may have stood elsewhere then.
    """

    round: int
    keys: list[str]
    chances: list[float]
    whole: bool
    bursts: list[int]
    groups: list[int]
    rows: Description
    target: Path | None = None
    photo_root: Path | None = None
    grey_range: list[float] | None = None
    withdrawn: bool = False
    earlier: bool = False

    def __post_init__(self) -> None:
        lists: list[Any] = [self.keys, self.chances, self.bursts, self.groups]
        if {len(each) for each in lists} != {len(self.rows.places)}:
            raise ValueError("its lists of rows disagree")

    def name(self, at: int) -> str:
        """Of a row, as its owner knows it."""
        origin = self.rows.origins[at]
        name = str(origin) if self.rows.unit == "path" else f"{self.rows.unit} {origin}"
        return name if self.target is None else f"{self.target.name}, {name}"


@dataclass(frozen=True)
class Campaign:
    """`data`, `options` (of `load`) and `settings` (of `suggest`) are as `stored` gives them.

    Attributes:
        id: which a copy of its folder shares, and no other campaign.
        task: once it was given, or the labels have left no doubt.
        classes: those that were given. A sheet may then have no other.
        seen: the classes as of the last round, the data's own among them.
        unit: of the data's own numbers, if it has any.
        target: a file or folder whose rows are on offer beside the data's.
        key_columns: of version 1, whose keys came from the rows' content.
    """

    folder: Path
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    data: Any = None
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    task: str | None = None
    classes: list[str] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)
    unit: str | None = None
    target: Path | None = None
    key_columns: list[str] | None = None
    asked: list[RoundRecord] = field(default_factory=list)

    @classmethod
    def load(cls, folder: Path) -> "Campaign":
        """An empty one, if the folder has none yet."""
        if campaign_folder(folder) is None:
            return cls(folder)
        body = read_campaign(folder)
        try:
            for each in body["asked"]:
                each["rows"] = Description.from_document(each["rows"])
            body["asked"] = [RoundRecord(**_paths(each, folder)) for each in body["asked"]]
            return cls(folder, **_paths(body, folder))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DomiError(f"{folder / FILE_NAME} is damaged: {error}") from error

    @property
    def earlier_places(self) -> list[Path]:
        """Other campaigns and sheets, whose labels it was started with."""
        return [restored_path(each, self.folder) for each in self.options.get("label_sheets", ())]

    @property
    def inputs(self) -> list[Path]:
        """The files or folders of its data and its targets."""
        data = [restored_path(self.data, self.folder)] if isinstance(self.data, dict) else []
        return [*data, *filter(None, [self.target, *(each.target for each in self.asked)])]

    def save(self) -> None:
        asked = [self._plain(each) | {"rows": each.rows.document()} for each in self.asked]
        body = self._plain(self) | {"asked": asked}
        del body["folder"]
        write_document(self.folder / FILE_NAME, "campaign", FORMAT_VERSION, body)

    def _plain(self, part: Any) -> dict[str, Any]:
        values = {each.name: getattr(part, each.name) for each in fields(part)}
        paths = (name for name in _PATHS if values.get(name))
        return values | {name: stored_path(values[name], self.folder) for name in paths}


def _paths(stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    return {**stored, **{n: restored_path(stored[n], folder) for n in _PATHS if stored.get(n)}}
