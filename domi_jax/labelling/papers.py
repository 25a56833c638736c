"""All that campaigns' folders hold, read without the data: records, sheets and the app's labels."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.words import quoted
from domi_jax.data.campaigns import folder_of, restored
from domi_jax.data.loading import file_errors
from domi_jax.labelling.answers import Answer
from domi_jax.labelling.journal import read_journal
from domi_jax.labelling.record import Asked, Campaign
from domi_jax.labelling.sheets.files import files_with_labels
from domi_jax.labelling.sheets.reading import Sheet, read_sheets
from domi_jax.labelling.sheets.writing import OURS, column_names


@dataclass(frozen=True, eq=False)
class Papers:
    """The first of the `campaigns` has the last word on the task and the classes.

    Attributes:
        asked: what they have recorded. Of a campaign that only lends a sheet, that sheet's part.
        from_app: each person's last word on each row, without what was taken back.
    """

    campaigns: list[Campaign]
    asked: list[Asked]
    sheets: list[Sheet]
    from_app: list[Answer]

    @cached_property
    def places(self) -> dict[str, tuple[Asked, int]]:
        """Where each key is recorded."""
        return _places(self.asked)

    @cached_property
    def answers(self) -> list[Answer]:
        return [*(answer for sheet in self.sheets for answer in sheet.answers), *self.from_app]

    def campaign_of(self, sheet: Sheet) -> Campaign | None:
        folder = _campaign_above(sheet.path)
        return next((c for c in self.campaigns if c.folder.resolve() == folder), None)


def read_papers(places: Sequence[Path], current: Campaign | None = None) -> Papers:
    """From folders or single files, the last first. `current` stands for its folder's record."""
    campaigns, lent, files = dict[Path, Campaign](), dict[Path, Campaign](), dict[Path, Path]()
    waiting = list(places)
    while waiting:
        place = waiting.pop()
        if current is not None and place.resolve() == current.folder.resolve():
            campaign: Campaign | None = current
        elif not place.exists():
            raise DomiError(f"{keyword('label_sheets')} {place} does not exist")
        else:
            campaign = Campaign.load(place) if folder_of(place) else None
        if campaign is not None and place.resolve() not in campaigns:
            campaigns[place.resolve()] = campaign
            earlier = {"label_sheets": campaign.options.get("label_sheets", [])}
            waiting += map(Path, restored(earlier, campaign.folder, {})["label_sheets"])
        elif campaign is None and (above := _campaign_above(place)) is not None:
            lent[above] = Campaign.load(above)
        with file_errors(place):
            found = [place] if place.is_file() else list(files_with_labels(place))
        if campaign is None and not found:
            raise DomiError(f"{keyword('label_sheets')} {place} holds no sheet of domi suggest")
        files |= {path.resolve(): path for path in found}
    return _papers(
        campaigns, {k: v for k, v in lent.items() if k not in campaigns}, [*files.values()]
    )


def _papers(
    campaigns: dict[Path, Campaign], lent: dict[Path, Campaign], files: list[Path]
) -> Papers:
    sheets, from_app = list[Sheet](), dict[tuple[str, str], Answer]()
    for path in files:
        with file_errors(path):
            if path.suffix.lower() != ".jsonl":
                sheets += read_sheets(path)
                continue
            for answer in read_journal(path):  # a person may have several files, such as copies
                name = answer.person.casefold(), answer.key
                from_app[name] = max(answer, from_app.get(name, answer), key=lambda a: a.time)
    keys = {*(key for sheet in sheets for key in sheet.keys), *(key for _, key in from_app)}
    asked = [each for campaign in campaigns.values() for each in campaign.asked]
    asked += [each for c in lent.values() for each in c.asked if not keys.isdisjoint(each.keys)]
    places, known = _places(asked), {*campaigns, *lent, None}
    # Another campaign may lie within this one's folder. A copy of this one has its keys.
    sheets = [
        sheet
        for sheet in sheets
        if _campaign_above(sheet.path) in known or not places.keys().isdisjoint(sheet.keys)
    ]
    for sheet in sheets:
        _check(sheet, places)
    answers = [answer for answer in from_app.values() if answer.text and answer.key in places]
    return Papers([*campaigns.values(), *lent.values()], asked, sheets, answers)


def _places(asked: list[Asked]) -> dict[str, tuple[Asked, int]]:
    parts = sorted(asked, key=lambda part: not part.withdrawn)
    return {key: (part, at) for part in parts for at, key in enumerate(part.keys)}


def _campaign_above(path: Path) -> Path | None:
    return next(filter(folder_of, path.resolve().parents), None)


def _check(sheet: Sheet, places: dict[str, tuple[Asked, int]]) -> None:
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


def _origins(sheet: Sheet, lines: dict[int, tuple[Asked, int]]) -> Iterator[tuple[int, str, str]]:
    """Each line's path or row number as it stands, and as it was written, if that is another's."""

    def plain(cell: object) -> str:
        return unicodedata.normalize("NFC", str(cell)).removeprefix("'")

    written = {plain(part.rows.origins[at]) for part, at in lines.values()}
    for line, (part, at) in lines.items():
        name = sheet.table.find(part.rows.unit)
        if name and not part.earlier and (now := plain(sheet.table.text(name)[line])) in written:
            yield line, now, plain(part.rows.origins[at])
