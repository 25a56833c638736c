"""From the keys of a campaign to the rows of its data, as they are now."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.folder import FILE_NAME
from domi_jax.campaign.identity.description import Finder
from domi_jax.campaign.identity.tables import Found
from domi_jax.campaign.labels.annotations import Annotation
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, joined
from domi_jax.core.progress import notices

_CORRECTED = 2  # so many labelled rows of a table may change before that looks like damage


class RowSource(NamedTuple):
    """The data, or a target, and the row at which it starts when all are joined."""

    data: DomainData
    start: int


class MatchedRow(NamedTuple):
    """A key's row among all parts, and how it was asked for."""

    row: int
    round: int
    chance: float
    whole: bool


@dataclass
class Located:
    """`spots` has the keys whose rows were found. `doubts` says why others have none.

    Attributes:
        earlier: those of `spots` that are of version 1, and not recorded yet.
    """

    spots: dict[str, MatchedRow] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    earlier: list[str] = field(default_factory=list)

    def note_doubts(self, found: Found, keys: list[str], data: DomainData) -> None:
        for at, (why, rows) in found.doubts.items():
            names = [f"{data.origin_name} {origin}" for origin in data.origins[rows].tolist()]
            names = [name.removeprefix("path ") for name in names]
            self.doubts[keys[at]] = f"{why} (now {joined(names, 4)} of {data.place or 'the data'})"


def locate(
    papers: CampaignFiles, parts: Mapping[Path | None, RowSource], date_order: str | None
) -> Located:
    """`parts` has the data under None, and each target that is still there under its full path."""
    finders = {place: Finder(part.data, date_order) for place, part in parts.items()}
    located, changed = Located(), list[str]()
    for asked in sorted(papers.asked, key=lambda part: not part.withdrawn):
        if (place := asked.target and asked.target.resolve()) not in parts:
            located.doubts |= dict.fromkeys(asked.keys, f"its file {asked.target} is gone")
            continue
        found = finders[place].find(asked.rows)
        located.note_doubts(found, asked.keys, parts[place].data)
        changed += map(asked.name, found.changed)
        for key, row, chance in zip(asked.keys, found.rows.tolist(), asked.chances, strict=True):
            if row >= 0:
                located.spots[key] = MatchedRow(
                    parts[place].start + row, asked.round, chance, asked.whole
                )
    if changed:
        said = "Known by their ID, although a cell has changed since they were asked for: %s."
        notices.info(said, joined(changed, 3))
    return located


def check_lost(
    papers: CampaignFiles,
    located: Located,
    labelled: Mapping[str, Annotation],
    parts: Mapping[Path | None, RowSource],
    skip_bad: bool,
) -> None:
    """A label may go with a row that was deleted or changed. It may not go in any other way."""
    lost = [key for key in labelled if key not in located.spots]
    name, remedy = parts[None].data.place or "the data", keyword("skip_bad", True)
    if lost and not located.spots and not located.doubts:
        raise DomiError(
            f"no row of {labelled[lost[0]].place.rpartition(', ')[0]} is in {name}; give the data "
            f"that the sheets were made from, and keep {FILE_NAME} beside them"
        )

    def named(key: str) -> str:
        asked = papers.places.get(key)
        return labelled[key].place + (f" (then {asked[0].name(asked[1])})" if asked else "")

    if not skip_bad and (doubtful := [key for key in lost if key in located.doubts]):
        causes = "; ".join(f"{named(key)}: {located.doubts[key]}" for key in doubtful[:3])
        raise DomiError(
            f"the row of {counted(len(doubtful), 'label')} is in doubt. {causes}. Restore the data "
            f"as it was, or go on without those labels: {remedy}"
        )
    first = "; ".join(map(named, lost[:3]))
    if not skip_bad and _unexplained(papers, lost, parts) > _CORRECTED:
        raise DomiError(
            f"{counted(len(lost), 'labelled row')} cannot be found in {name}, which has not shrunk "
            f"by as many, so their cells have changed. First at: {first}. Restore the data as it "
            f"was, or go on without those labels: {remedy}"
        )
    if lost:
        notices.warning(
            "Not used: %s for rows that have changed in %s, or are gone from it. First at: %s.",
            *(counted(len(lost), "label"), name, first),
        )
    _tell_of_needless(papers, located, labelled)


def _unexplained(
    papers: CampaignFiles, lost: list[str], parts: Mapping[Path | None, RowSource]
) -> int:
    """How many more rows are lost than were deleted. A photo's pixels leave no such doubt."""
    asked = [papers.places[key][0] for key in lost if key in papers.places]
    asked = [each for each in asked if each.rows.kind != "photo"]
    deleted = (
        each.rows.total - len(parts[each.target and each.target.resolve()].data) for each in asked
    )
    return len(asked) - max([0, *deleted])


def _tell_of_needless(papers: CampaignFiles, located: Located, labelled: Collection[str]) -> None:
    needless = {
        key: sheet.place(line)
        for sheet in papers.sheets
        for line, key in enumerate(sheet.keys)
        if key and key not in located.spots and key not in labelled
    }
    if needless:
        notices.warning(
            "No need to fill in %s that the data has changed or lost, first %s.",
            *(counted(len(needless), "row"), next(iter(needless.values()))),
        )
