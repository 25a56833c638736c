"""All that campaigns' folders hold, read without the data: records, sheets and the app's labels."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from domi_jax.campaign.folder import campaign_folder
from domi_jax.campaign.labels.annotations import Annotation, effective_annotations
from domi_jax.campaign.labels.blanks import filled_in
from domi_jax.campaign.labels.journal import Journal, current_labels, read_journal
from domi_jax.campaign.labels.parsing import ParsedLabels, parse_labels
from domi_jax.campaign.lineage import RECORD_FILE
from domi_jax.campaign.record import Campaign, RecordedRow, RoundRecord
from domi_jax.campaign.sheets.files import files_with_labels
from domi_jax.campaign.sheets.label_studio import latest_exported
from domi_jax.campaign.sheets.reading import Sheet, read_sheets
from domi_jax.campaign.sheets.writing import written_columns
from domi_jax.campaign.snapshots import keep_and_restore, without_outdated
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.progress import notices
from domi_jax.data.sources import file_errors


@dataclass(frozen=True, eq=False)
class CampaignFiles:
    """The contents of one campaign's folder, and of any other folders or sheets that it reads.

    Attributes:
        campaigns: the main one first. It decides on the task and the classes.
        rounds: the records of their rounds. Of a campaign from which only single sheets are read,
            only the rounds of those sheets.
        app_annotations: each person's latest label for each row, unless it was taken back.
        unasked: such labels for keys of no round here, as when only some files were copied.
        paths: the files that the labels were read from.
        missing_values: the option of `load`, if it is not that which the campaign remembers.
    """

    campaigns: list[Campaign]
    rounds: list[RoundRecord]
    sheets: list[Sheet]
    app_annotations: list[Annotation]
    unasked: list[Annotation]
    paths: list[Path]
    missing_values: tuple[str, ...] | None = None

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
        in_app, latest = self.app_annotations, latest_exported(in_sheets)
        filled = filled_in(latest, in_app, self.campaigns, self.recorded, self.missing_values)
        return filled + in_app

    @cached_property
    def annotations_by_key(self) -> dict[str, list[Annotation]]:
        by_key: dict[str, list[Annotation]] = {}
        for annotation in self.annotations:
            by_key.setdefault(annotation.key, []).append(annotation)
        return by_key

    def check_all_asked(self, skip_bad: bool) -> None:
        """Refuse labels whose round is in another copy, or with `skip_bad` only warn of them."""
        if not self.unasked:
            return
        text = (
            f"{counted(len(self.unasked), 'label')}, first in {self.unasked[0].place}, came from a "
            "copy without the round that asked for them; bring that in with: domi merge "
            f"{self.campaigns[0].folder if self.campaigns else 'CAMPAIGN'} COPY"
        )
        if not skip_bad:
            raise DomiError(text)
        notices.warning("Not used yet: %s", text)


def read_campaign_files(
    paths: Sequence[Path], unsaved: Campaign | None = None, *, read_only: bool = False
) -> CampaignFiles:
    """Read campaigns' folders or single sheets, and whatever those campaigns link to.

    The last of the `paths` is the main one. An `unsaved` record is used in place of the
    one in its folder. Unless `read_only`, the sheets are also kept safe from copies.
    """
    with file_errors(paths[-1] if paths else ""):
        try:
            return _read_files(paths, unsaved, read_only)
        except FileNotFoundError:  # the app has just packed small journals into one
            return _read_files(paths, unsaved, read_only)


def _read_files(paths: Sequence[Path], unsaved: Campaign | None, read_only: bool) -> CampaignFiles:
    campaigns, label_files = dict[Path, Campaign](), dict[Path, Path]()  # by resolved path
    folders_of_single_sheets = set[Path]()
    pending = list(paths)
    while pending:
        if (path := pending.pop()).resolve() in campaigns:
            continue
        campaign = _campaign_at(path, unsaved)
        files = [path] if path.is_file() else _label_files_in(path, campaign)
        if campaign_folder(path):
            files += [] if read_only else keep_and_restore(path, files)
            files = without_outdated(path, files)
        label_files |= {file.resolve(): file for file in files}
        if campaign is not None:
            campaigns[path.resolve()] = campaign
            pending += campaign.linked_paths
        elif not files:
            raise DomiError(f"{keyword('label_sheets')} {path} holds no sheet of domi suggest")
        else:
            folders_of_single_sheets.update(filter(None, map(enclosing_campaign, files)))
    partly_read = list(map(Campaign.load, sorted(folders_of_single_sheets - campaigns.keys())))

    sheets, in_app = _read_labels(list(label_files.values()))
    keys = {key for sheet in sheets for key in sheet.keys}
    keys |= {annotation.key for annotation in in_app}
    rounds = [record for campaign in campaigns.values() for record in campaign.asked]
    rounds += [record for other in partly_read for record in other.asked if keys & {*record.keys}]
    asked = {key for record in rounds for key in record.keys}
    contents = CampaignFiles(
        campaigns=[*campaigns.values(), *partly_read],
        rounds=rounds,
        sheets=sheets,
        app_annotations=[annotation for annotation in in_app if annotation.key in asked],
        unasked=[annotation for annotation in in_app if annotation.key not in asked],
        paths=list(label_files.values()),
    )
    for sheet in sheets:
        _check_sheet(sheet, contents.recorded)
    return contents


def stored_labels(files: CampaignFiles) -> ParsedLabels:
    """A campaign's labels as far as its folder tells them, without the data."""
    record, by_key = files.campaigns[0], files.annotations_by_key
    own = record.seen if record.own_classes is None else record.own_classes
    return parse_labels(
        [label for labels in by_key.values() for label in effective_annotations(labels)],
        files.campaigns,
        data_labels=own if record.task else (),
        unit=record.unit,
        exact_names=bool(record.options.get("exact_names")),
        missing_values=record.options.get("missing_values", ()),
    )


def unknown_key_error(place: str, key: str) -> DomiError:
    return DomiError(
        f"{place}: no campaign here has asked for the key {key}. Restore the key, or put the file "
        f"into the folder that has its {RECORD_FILE}. If that is a copy, use domi merge"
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
    data_paths = {path.resolve() for path in campaign.data_paths} if campaign else ()

    def is_skipped(subfolder: Path) -> bool:
        if subfolder.is_symlink() and subfolder.resolve() in data_paths:
            return True
        if campaign is None or not campaign_folder(subfolder):
            return False
        other = Campaign.load(subfolder)
        # A copy that was made before any round was recorded has no id to compare.
        is_early_copy = not other.asked and other.key_columns == campaign.key_columns
        return other.id != campaign.id and not is_early_copy

    files = files_with_labels(folder, skip_folder=is_skipped)
    return [path for path in files if path.resolve() not in data_paths]


def _read_labels(files: Sequence[Path]) -> tuple[list[Sheet], list[Annotation]]:
    """The sheets, and the latest of the app's labels, of which a person may have several files."""
    sheets, journals = list[Sheet](), list[Journal]()
    for path in files:
        if path.suffix.lower() == ".jsonl":
            journals.append(read_journal(path))
        else:
            sheets += read_sheets(path)
    return sheets, current_labels(journals)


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
