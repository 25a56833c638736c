"""All that campaigns' folders hold, read without the data: records, sheets and the app's labels."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from domi_jax.campaign.folder import FILE_NAME, campaign_folder
from domi_jax.campaign.labels.annotations import Annotation
from domi_jax.campaign.labels.journal import read_journal
from domi_jax.campaign.record import Campaign, RoundRecord
from domi_jax.campaign.sheets.files import files_with_labels
from domi_jax.campaign.sheets.reading import Sheet, read_sheets
from domi_jax.campaign.sheets.writing import OURS, column_names
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.data.sources import file_errors


@dataclass(frozen=True, eq=False)
class CampaignFiles:
    """The first of the `campaigns` has the last word on the task and the classes.

    Attributes:
        asked: what they have recorded. Of a campaign that only lends a sheet, that sheet's part.
        from_app: each person's last word on each row, without what was taken back.
    """

    campaigns: list[Campaign]
    asked: list[RoundRecord]
    sheets: list[Sheet]
    from_app: list[Annotation]

    @cached_property
    def places(self) -> dict[str, tuple[RoundRecord, int]]:
        """Where each key is recorded."""
        parts = sorted(self.asked, key=lambda part: not part.withdrawn)
        return {key: (part, at) for part in parts for at, key in enumerate(part.keys)}

    @cached_property
    def answers(self) -> list[Annotation]:
        return [*(answer for sheet in self.sheets for answer in sheet.answers), *self.from_app]

    def campaign_of(self, sheet: Sheet) -> Campaign | None:
        folder = _campaign_above(sheet.path)
        return next((c for c in self.campaigns if c.folder.resolve() == folder), None)


def read_papers(places: Sequence[Path], current: Campaign | None = None) -> CampaignFiles:
    """From folders or single files, the last first. `current` stands for its folder's record."""
    campaigns, lenders, files = dict[Path, Campaign](), set[Path](), dict[Path, Path]()
    waiting = list(places)
    while waiting:
        if (place := waiting.pop()).resolve() in campaigns:
            continue
        campaign = _campaign_at(place, current)
        with file_errors(place):
            found = [place] if place.is_file() else _files_of(place, campaign)
        files |= {path.resolve(): path for path in found}
        if campaign is not None:
            campaigns[place.resolve()] = campaign
            waiting += campaign.earlier_places
        elif not found:
            raise DomiError(f"{keyword('label_sheets')} {place} holds no sheet of domi suggest")
        else:
            lenders.update(filter(None, map(_campaign_above, found)))
    lent = [Campaign.load(folder) for folder in sorted(lenders - campaigns.keys())]
    return _papers(list(campaigns.values()), lent, list(files.values()))


def _campaign_at(place: Path, current: Campaign | None) -> Campaign | None:
    if current is not None and place.resolve() == current.folder.resolve():
        return current
    if not place.exists():
        raise DomiError(f"{keyword('label_sheets')} {place} does not exist")
    return Campaign.load(place) if campaign_folder(place) else None


def _files_of(folder: Path, campaign: Campaign | None) -> list[Path]:
    """Without those of another campaign that lies within it. A copy of its own is read."""

    def is_foreign(inner: Path) -> bool:
        if campaign is None or not campaign_folder(inner):
            return False
        other = Campaign.load(inner)
        is_copy_of_version1 = not other.asked and other.key_columns == campaign.key_columns
        return other.id != campaign.id and not is_copy_of_version1

    inputs = {path.resolve() for path in campaign.inputs} if campaign else ()
    return [path for path in files_with_labels(folder, is_foreign) if path.resolve() not in inputs]


def _papers(campaigns: list[Campaign], lent: list[Campaign], files: list[Path]) -> CampaignFiles:
    sheets, from_app = list[Sheet](), dict[tuple[str, str], Annotation]()
    for path in files:
        with file_errors(path):
            if path.suffix.lower() != ".jsonl":
                sheets += read_sheets(path)
                continue
            for answer in read_journal(path):  # a person may have several files, such as copies
                name = answer.person.casefold(), answer.key
                from_app[name] = max(answer, from_app.get(name, answer), key=lambda a: a.time)
    answers = [answer for answer in from_app.values() if answer.text]
    keys = {*(key for sheet in sheets for key in sheet.keys), *(answer.key for answer in answers)}
    asked = [each for campaign in campaigns for each in campaign.asked]
    asked += [each for campaign in lent for each in campaign.asked if keys & {*each.keys}]
    papers = CampaignFiles([*campaigns, *lent], asked, sheets, answers)
    for sheet in sheets:
        _check(sheet, papers.places)
    if strays := [answer for answer in answers if answer.key not in papers.places]:
        raise unknown_key(strays[0].place, strays[0].key)
    return papers


def unknown_key(place: str, key: str) -> DomiError:
    return DomiError(
        f"{place}: no campaign here has asked for the key {key}. Restore the key, or put the file "
        f"into the folder that has its {FILE_NAME}"
    )


def _campaign_above(path: Path) -> Path | None:
    return next(filter(campaign_folder, path.resolve().parents), None)


def _check(sheet: Sheet, places: dict[str, tuple[RoundRecord, int]]) -> None:
    lines = {line: places[key] for line, key in enumerate(sheet.keys) if key in places}
    parts = {id(part): part for part, _ in lines.values()}.values()
    if parts:
        names = (
            n for part in parts for file in (True, False) for n in column_names(part, file).values()
        )
        sheet.check_for_stray_labels([*OURS, *names])
    labelled = {answer.key for answer in sheet.answers}
    for line, now, then in _origins(sheet, lines):
        if now and now != then and sheet.keys[line] in labelled:
            raise DomiError(
                f"{sheet.place(line)} shows {quoted(now)}, but its key was given to "
                f"{quoted(then)}. Perhaps only some columns were sorted; put each key back beside "
                "its row"
            )


def _origins(
    sheet: Sheet, lines: dict[int, tuple[RoundRecord, int]]
) -> Iterator[tuple[int, str, str]]:
    """Each line's path or row number as it stands, and as it was written, if that is another's."""

    def plain(cell: object) -> str:
        return unicodedata.normalize("NFC", str(cell)).removeprefix("'")

    written = {plain(part.rows.origins[at]) for part, at in lines.values()}
    for line, (part, at) in lines.items():
        name = sheet.table.find(part.rows.unit)
        if name and not part.earlier and (now := plain(sheet.table.text(name)[line])) in written:
            yield line, now, plain(part.rows.origins[at])
