"""From the keys of a campaign to the rows of its data, as that is now."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.folder import RECORD_FILE
from domi_jax.campaign.identity.description import RowFinder
from domi_jax.campaign.identity.tables import FoundRows
from domi_jax.campaign.labels.annotations import CANNOT_TELL
from domi_jax.campaign.record import RecordedRow
from domi_jax.campaign.skipping import how_to_skip, lost_label_fault, not_skipped
from domi_jax.campaign.targets import DataParts, part_key
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import counted, joined
from domi_jax.core.progress import notices
from domi_jax.data.options import LoadOptions

_SHOWN_ROWS = 5


class MatchedRow(NamedTuple):
    """A key's `row` among all parts of the data. The other fields are as in `RoundRecord`."""

    row: int
    round: int
    chance: float
    whole: bool


@dataclass
class RowMatches:
    """A key is in neither mapping if its row was deleted, or changed beyond recognition.

    Attributes:
        by_key: the rows that were found.
        doubts: for each key whose row may exist but cannot be identified, the reason.
    """

    by_key: dict[str, MatchedRow] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)

    def add_doubts(self, found: FoundRows, keys: Sequence[str], data: DomainData) -> None:
        """Word the doubts of a search in `data` for the rows of those `keys`."""
        for position, doubt in found.doubts.items():
            names = [
                f"{data.origin_name} {origin}".removeprefix("path ")
                for origin in data.origins[doubt.candidates].tolist()
            ]
            candidates = f"{joined(names, 4)} of {data.place or 'the data'}"
            self.doubts[keys[position]] = f"{doubt.reason} (now {candidates})"


def match_rows(files: CampaignFiles, parts: DataParts, date_order: str | None) -> RowMatches:
    """Search for every recorded row, each in the part of the data that it was taken from."""
    finders = {key: RowFinder(part.data, date_order) for key, part in parts.items()}
    matches, edited_rows = RowMatches(), list[str]()
    for record in sorted(files.rounds, key=lambda record: not record.withdrawn):
        if (part := parts.get(part_key(record.target))) is None:
            matches.doubts |= dict.fromkeys(record.keys, f"its file {record.target} is gone")
            continue
        found = finders[part_key(record.target)].find(record.rows)
        matches.add_doubts(found, record.keys, part.data)
        edited_rows += [RecordedRow(record, position).name for position in found.edited]
        for key, row, chance in zip(record.keys, found.rows.tolist(), record.chances, strict=True):
            if row >= 0:
                matches.by_key[key] = MatchedRow(
                    part.start + row, record.round, chance, record.whole
                )
    if edited_rows:
        notices.info(
            "Known by their ID, although cells have changed since they were asked for: %s.",
            joined(edited_rows, 3),
        )
    return matches


def lost_labels(files: CampaignFiles, matches: RowMatches) -> dict[str, str]:
    """For each key that has a label and no row, the place of that label."""
    labels = (label for label in files.annotations if label.text != CANNOT_TELL)
    return {label.key: label.place for label in labels if label.key not in matches.by_key}


def check_lost_labels(
    files: CampaignFiles, matches: RowMatches, parts: DataParts, options: LoadOptions
) -> None:
    """Refuse to go on without a label, unless it is to be skipped.

    That holds for a deleted row too, since nothing tells it from one that was changed.
    """
    lost, data_name = lost_labels(files, matches), parts[None].data.place or "the data"

    def described(keys: Sequence[str]) -> str:
        causes = []
        for key in keys[:_SHOWN_ROWS]:
            then = f" (then {files.recorded[key].name})" if key in files.recorded else ""
            causes.append(f"{lost[key]}{then}: {matches.doubts.get(key, 'changed or deleted')}")
        more = [f"and {len(keys) - len(causes):,} more"] if len(keys) > len(causes) else []
        rows = f"the row of {counted(len(keys), 'label')} cannot be found in {data_name}"
        return f"{rows}. {'; '.join(causes + more)}"

    key_of_fault = {lost_label_fault(key): key for key in lost}
    if new := [key_of_fault[fault] for fault in not_skipped(key_of_fault, options, files)]:
        remedy = "Restore the data as it was"
        if not matches.by_key and not matches.doubts:
            remedy = (
                f"No row of the campaign is in {data_name}. Give the data that the sheets were "
                f"made from, and keep {RECORD_FILE} beside them"
            )
        raise DomiError(f"{described(new)}. {remedy}, or {how_to_skip('those labels', files)}")
    if lost:
        notices.warning("Not used: %s.", described(list(lost)))
    lost_unlabelled = {
        key: sheet.place(line)
        for sheet in files.sheets
        for line, key in enumerate(sheet.keys)
        if key and key not in matches.by_key and key not in lost
    }
    if lost_unlabelled:
        notices.warning(
            "No need to fill in %s that the data has changed or lost, first %s.",
            counted(len(lost_unlabelled), "row"),
            next(iter(lost_unlabelled.values())),
        )
