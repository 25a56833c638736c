"""All that campaigns' folders hold, read without the data: records, sheets and the app's labels."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from domi_jax.campaign.folder import RECORD_FILE, campaign_folder
from domi_jax.campaign.labels.annotations import Annotation
from domi_jax.campaign.labels.journal import read_journal
from domi_jax.campaign.record import Campaign, RecordedRow, RoundRecord
from domi_jax.campaign.sheets.files import files_with_labels
from domi_jax.campaign.sheets.reading import Sheet, read_sheets
from domi_jax.campaign.sheets.writing import written_columns
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.data.sources import file_errors


@dataclass(frozen=True, eq=False)
class CampaignFiles:
    """The contents of one campaign's folder, and of any other folders or sheets that it reads.

    Attributes:
        campaigns: the main one first. It decides on the task and the classes.
        rounds: the records of their rounds. Of a campaign from which only single sheets are read,
            only the rounds of those sheets.
        app_annotations: each person's latest label for each row, unless it was taken back.
    """

    campaigns: list[Campaign]
    rounds: list[RoundRecord]
    sheets: list[Sheet]
    app_annotations: list[Annotation]

    @cached_property
    def recorded(self) -> dict[str, RecordedRow]:
        """The row of each key. A current round overrides a withdrawn one that has the same key."""
        return {
            key: RecordedRow(record, position)
            for record in sorted(self.rounds, key=lambda record: not record.withdrawn)
            for position, key in enumerate(record.keys)
        }

    @cached_property
    def withdrawn_keys(self) -> set[str]:
        return {key for key, row in self.recorded.items() if row.record.withdrawn}

    @cached_property
    def annotations(self) -> list[Annotation]:
        """Those of the sheets, and then those of the app."""
        in_sheets = [annotation for sheet in self.sheets for annotation in sheet.annotations]
        return in_sheets + self.app_annotations

    @cached_property
    def annotations_by_key(self) -> dict[str, list[Annotation]]:
        by_key: dict[str, list[Annotation]] = {}
        for annotation in self.annotations:
            by_key.setdefault(annotation.key, []).append(annotation)
        return by_key


def read_campaign_files(paths: Sequence[Path], unsaved: Campaign | None = None) -> CampaignFiles:
    """Read campaigns' folders or single sheets, and whatever those campaigns link to.

    The last of the `paths` is the main one. An `unsaved` record is used in place of the
    `campaign.json` in its folder.
    """
    campaigns, label_files = dict[Path, Campaign](), dict[Path, Path]()  # by resolved path
    folders_of_single_sheets = set[Path]()
    pending = list(paths)
    while pending:
        if (path := pending.pop()).resolve() in campaigns:
            continue
        campaign = _campaign_at(path, unsaved)
        with file_errors(path):
            files = [path] if path.is_file() else _label_files_in(path, campaign)
        label_files |= {file.resolve(): file for file in files}
        if campaign is not None:
            campaigns[path.resolve()] = campaign
            pending += campaign.linked_paths
        elif not files:
            raise DomiError(f"{keyword('label_sheets')} {path} holds no sheet of domi suggest")
        else:
            folders_of_single_sheets.update(filter(None, map(enclosing_campaign, files)))
    partly_read = list(map(Campaign.load, sorted(folders_of_single_sheets - campaigns.keys())))

    sheets, app_annotations = _read_labels(list(label_files.values()))
    keys = {key for sheet in sheets for key in sheet.keys}
    keys |= {annotation.key for annotation in app_annotations}
    rounds = [record for campaign in campaigns.values() for record in campaign.asked]
    rounds += [record for other in partly_read for record in other.asked if keys & {*record.keys}]
    contents = CampaignFiles([*campaigns.values(), *partly_read], rounds, sheets, app_annotations)
    for sheet in sheets:
        _check_sheet(sheet, contents.recorded)
    for annotation in app_annotations:
        if annotation.key not in contents.recorded:
            raise unknown_key_error(annotation.place, annotation.key)
    return contents


def unknown_key_error(place: str, key: str) -> DomiError:
    return DomiError(
        f"{place}: no campaign here has asked for the key {key}. Restore the key, or put the file "
        f"into the folder that has its {RECORD_FILE}"
    )


def _campaign_at(path: Path, unsaved: Campaign | None) -> Campaign | None:
    if unsaved is not None and path.resolve() == unsaved.folder.resolve():
        return unsaved
    if not path.exists():
        raise DomiError(f"{keyword('label_sheets')} {path} does not exist")
    return Campaign.load(path) if campaign_folder(path) else None


def enclosing_campaign(path: Path) -> Path | None:
    return next(filter(campaign_folder, path.resolve().parents), None)


def _label_files_in(folder: Path, campaign: Campaign | None) -> list[Path]:
    """Skips the campaign's data, and other campaigns in subfolders, but not a copy of this one."""

    def is_other_campaign(subfolder: Path) -> bool:
        if campaign is None or not campaign_folder(subfolder):
            return False
        other = Campaign.load(subfolder)
        # A copy that was made before any round was recorded has no id to compare.
        is_early_copy = not other.asked and other.key_columns == campaign.key_columns
        return other.id != campaign.id and not is_early_copy

    data_paths = {path.resolve() for path in campaign.data_paths} if campaign else ()
    files = files_with_labels(folder, skip_folder=is_other_campaign)
    return [path for path in files if path.resolve() not in data_paths]


def _read_labels(files: Sequence[Path]) -> tuple[list[Sheet], list[Annotation]]:
    """The sheets, and the latest of the app's labels, of which a person may have several files."""
    sheets, latest = list[Sheet](), dict[tuple[str, str], Annotation]()
    for path in files:
        with file_errors(path):
            if path.suffix.lower() != ".jsonl":
                sheets += read_sheets(path)
                continue
            for annotation in read_journal(path):
                person_and_key = annotation.person.casefold(), annotation.key
                if annotation.time >= latest.get(person_and_key, annotation).time:
                    latest[person_and_key] = annotation
    return sheets, [annotation for annotation in latest.values() if annotation.text]


def _check_sheet(sheet: Sheet, recorded: Mapping[str, RecordedRow]) -> None:
    """Refuse labels in the wrong column, and labels whose keys were parted from their rows."""
    rows = {line: recorded[key] for line, key in enumerate(sheet.keys) if key in recorded}
    if records := {id(row.record): row.record for row in rows.values()}:
        sheet.check_for_stray_labels(written_columns(records.values()))
    labelled_keys = {annotation.key for annotation in sheet.annotations}
    origins = {_origin_text(row.origin) for row in rows.values()}
    for line, row in rows.items():
        column = sheet.table.find(row.record.rows.unit)
        if not column or row.record.earlier or sheet.keys[line] not in labelled_keys:
            continue
        shown, expected = _origin_text(sheet.table.text(column)[line]), _origin_text(row.origin)
        if shown and shown != expected and shown in origins:
            raise DomiError(
                f"{sheet.place(line)} shows {quoted(shown)}, but its key was given to "
                f"{quoted(expected)}. Perhaps only some columns were sorted; put each key back "
                "beside its row"
            )


def _origin_text(origin: str | int) -> str:
    return unicodedata.normalize("NFC", str(origin)).removeprefix("'")
