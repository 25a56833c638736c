"""A new round is written down: first its record, and then its sheet."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.identity.description import Description, describe
from domi_jax.campaign.identity.photos import digest_of
from domi_jax.campaign.merging import LabelledCampaign
from domi_jax.campaign.record import Campaign, RoundRecord
from domi_jax.campaign.sheets.files import round_of, sheet_path
from domi_jax.campaign.sheets.writing import write_sheet
from domi_jax.core.data import DomainData
from domi_jax.data.images.rows import ImageRows
from domi_jax.labelling.rounds.grouping import bursts_in, groups_in
from domi_jax.labelling.rounds.planning import RoundPlan


class LastRound(NamedTuple):
    """Its `rows` that are still in the data, and how many of them have an answer.

    Attributes:
        sheet: None if it was deleted.
    """

    number: int
    rows: np.ndarray
    answered: int
    sheet: Path | None


def last_round(opened: LabelledCampaign) -> LastRound:
    added, papers = opened.data.added, opened.papers
    assert added is not None
    recorded = (asked.round for asked in papers.asked if not asked.withdrawn)
    named = (
        round_of(sheet.path)
        for sheet in papers.sheets
        if sheet.path == sheet_path(sheet.path.parent, round_of(sheet.path))
    )
    number = max([int(added.rounds.max()), *recorded, *named])
    rows = np.flatnonzero((added.rounds == number) & (added.rounds > 0))
    keys = {key for key, spot in opened.located.spots.items() if spot.round == number}
    keys -= {key for key, (asked, _) in papers.places.items() if asked.withdrawn}
    sheets = [sheet.path for sheet in papers.sheets if not keys.isdisjoint(sheet.keys)]
    sheets.sort(key=lambda path: path.name != sheet_path(path.parent, number).name)
    answered = int(np.sum((added.answered | opened.data.labelled)[rows]))
    return LastRound(number, rows, answered, sheets[0] if sheets else None)


def withdrawn(campaign: Campaign, number: int) -> Campaign:
    asked = [
        replace(each, withdrawn=True) if each.round == number else each for each in campaign.asked
    ]
    return replace(campaign, asked=asked)


def add_round(
    campaign: Campaign, opened: LabelledCampaign, plan: RoundPlan, number: int
) -> list[RoundRecord]:
    """Saves `campaign` with what its labels have shown, and with the plan's rows if it has any.

    Any rows of `opened.data` can be a round: `RoundPlan.chosen(rows)`. Hold the folder's lock.
    It gives all that is recorded then.
    """
    order = np.argsort(plan.rows)
    parts = _recorded(opened, plan.only(order), number)
    keys = {key for part in parts for key in part.keys}
    # A round that is planned again as it was needs no second record.
    kept = [each for each in campaign.asked if not keys.issuperset(each.keys)]
    meaning, added = opened.meaning, [*_earlier(opened), *parts]
    replace(
        campaign,
        task=meaning.task if meaning.is_settled else campaign.task,
        seen=meaning.classes,
        unit=meaning.unit,
        asked=[*kept, *added],
    ).save()
    if parts:
        write_sheet(sheet_path(campaign.folder, number), parts)
    return [*opened.papers.asked, *added]


def _recorded(opened: LabelledCampaign, plan: RoundPlan, number: int) -> list[RoundRecord]:
    parts = []
    for target, (data, start) in opened.parts.items():
        if len((some := plan.only(opened.rows_of(target)[plan.rows])).rows):
            rows = describe(data, some.rows - start, opened.options.date_order)
            keys = _keys(rows, f"{number} {target.name if target else ''}")
            parts.append(_asked(data, rows, number, keys, some.chances, plan.whole, target))
    return parts


def _earlier(opened: LabelledCampaign) -> list[RoundRecord]:
    """The rounds of version 1, recorded as their rows are now."""
    data, spots, parts = opened.parts[None].data, opened.located.spots, []
    for number in sorted({spots[key].round for key in opened.located.earlier}):
        keys = [key for key in opened.located.earlier if spots[key].round == number]
        rows = describe(data, np.array([spots[k].row for k in keys]), opened.options.date_order)
        chances = np.array([spots[key].chance for key in keys])
        asked = _asked(data, rows, number, keys, chances, spots[keys[0]].whole, None)
        parts.append(replace(asked, earlier=True))
    return parts


def _asked(
    data: DomainData,
    rows: Description,
    number: int,
    keys: list[str],
    chances: np.ndarray,
    whole: bool,
    target: Path | None,
) -> RoundRecord:
    places = np.array(rows.places)
    groups = bursts_in(data, places), groups_in(data, places)
    asked = RoundRecord(number, keys, chances.tolist(), whole, *groups, rows, target)
    if not isinstance(data.photos, ImageRows):
        return asked
    file = str(next(data.photos.each(lambda file: getattr(file, "name", ""), places[:1])))
    root = Path(file).as_posix().removesuffix(str(rows.origins[0]))
    grey_range = data.photos.encoding().grey_range
    return replace(
        asked,
        photo_root=Path(root) if file and rows.unit == "path" else None,
        grey_range=list(grey_range) if grey_range else None,
    )


def _keys(rows: Description, source: str) -> list[str]:
    """Two campaigns share a key only for the same row, so a stray sheet is noticed."""
    contents = rows.digests or zip(*rows.cells.values(), strict=True)
    lines = zip(rows.origins, rows.places, rows.domains, contents, strict=True)
    return ["r" + digest_of(json.dumps([source, *line]).encode())[:16] for line in lines]
