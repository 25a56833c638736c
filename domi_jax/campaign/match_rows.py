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
from domi_jax.campaign.targets import DataParts, part_key
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, joined
from domi_jax.core.progress import notices

_MAX_CORRECTED_ROWS = 2  # if more labelled rows of a table have changed, that looks like damage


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
            "Known by their ID, although a cell has changed since they were asked for: %s.",
            joined(edited_rows, 3),
        )
    return matches


def check_lost_labels(
    files: CampaignFiles, matches: RowMatches, parts: DataParts, skip_bad: bool
) -> None:
    """Warn of labels whose rows were deleted or corrected, and refuse any other loss of labels."""
    places = {label.key: label.place for label in files.annotations if label.text != CANNOT_TELL}
    lost = [key for key in places if key not in matches.by_key]
    data_name, remedy = parts[None].data.place or "the data", keyword("skip_bad", True)
    if lost and not matches.by_key and not matches.doubts:
        raise DomiError(
            f"no row of {places[lost[0]].rpartition(', ')[0]} is in {data_name}; give the data "
            f"that the sheets were made from, and keep {RECORD_FILE} beside them"
        )

    def label_name(key: str) -> str:
        recorded = files.recorded.get(key)
        return places[key] + (f" (then {recorded.name})" if recorded else "")

    if not skip_bad and (doubtful := [key for key in lost if key in matches.doubts]):
        causes = "; ".join(f"{label_name(key)}: {matches.doubts[key]}" for key in doubtful[:3])
        raise DomiError(
            f"the row of {counted(len(doubtful), 'label')} is in doubt. {causes}. Restore the data "
            f"as it was, or go on without those labels: {remedy}"
        )
    examples = "; ".join(map(label_name, lost[:3]))
    if not skip_bad and _count_changed_rows(files, lost, parts) > _MAX_CORRECTED_ROWS:
        raise DomiError(
            f"{counted(len(lost), 'labelled row')} cannot be found in {data_name}, which has not "
            f"shrunk by as many, so their cells have changed. First at: {examples}. Restore the "
            f"data as it was, or go on without those labels: {remedy}"
        )
    if lost:
        notices.warning(
            "Not used: %s for rows that have changed in %s, or are gone from it. First at: %s.",
            counted(len(lost), "label"),
            data_name,
            examples,
        )
    lost_unlabelled = {
        key: sheet.place(line)
        for sheet in files.sheets
        for line, key in enumerate(sheet.keys)
        if key and key not in matches.by_key and key not in places
    }
    if lost_unlabelled:
        notices.warning(
            "No need to fill in %s that the data has changed or lost, first %s.",
            counted(len(lost_unlabelled), "row"),
            next(iter(lost_unlabelled.values())),
        )


def _count_changed_rows(files: CampaignFiles, lost: list[str], parts: DataParts) -> int:
    """How many more rows are lost than were deleted.

    Photos do not count: they are known by their pixels, so a lost one is certainly gone.
    """
    records = [files.recorded[key].record for key in lost if key in files.recorded]
    records = [record for record in records if record.rows.kind != "photo"]
    deleted = (record.rows.total - len(parts[part_key(record.target)].data) for record in records)
    return len(records) - max([0, *deleted])
