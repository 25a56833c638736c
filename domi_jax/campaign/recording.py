"""Writing a new round into a campaign's folder: first its record, and then its sheet."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from domi_jax.campaign.grouping import burst_numbers, group_numbers
from domi_jax.campaign.identity.description import DescribedRows, describe_rows
from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.pool import describe_pool
from domi_jax.campaign.record import RoundRecord
from domi_jax.campaign.sheets.writing import write_sheet
from domi_jax.core.added_labels import Draw
from domi_jax.core.data import DomainData
from domi_jax.core.row_hashes import hex_digest
from domi_jax.data.images.rows import ImageRows


def round_records(
    campaign: LabelledCampaign,
    number: int,
    rows: np.ndarray,
    chances: np.ndarray,
    draw: Draw,
    whole: bool,
) -> list[RoundRecord]:
    """Describe a round of `rows` of `campaign.data`, with a record for each part."""
    records = []
    earlier = [old.pool for old in campaign.record.asked if old.pool and not old.withdrawn]
    for target, part in campaign.parts.items():
        in_part = campaign.part_mask(target)[rows]
        if in_part.any():
            part_rows = rows[in_part] - part.start
            described = describe_rows(part.data, part_rows, campaign.options.date_order)
            keys = _new_keys(described, salt=f"{number} {target.name if target else ''}")
            record = record_rows(part.data, described, number, keys, chances[in_part], whole)
            own = draw.subset(campaign.part_mask(target))
            pool = describe_pool(part.data, described, own.chances, own.was_open, earlier)
            records.append(replace(record, target=target, purpose=draw.purpose, pool=pool))
    return records


def record_rows(
    data: DomainData,
    described: DescribedRows,
    number: int,
    keys: list[str],
    chances: np.ndarray,
    whole: bool,
) -> RoundRecord:
    """The record of those rows, with all that the app needs to show them without the data."""
    rows = np.array(described.places)
    photo_root, grey_range = None, None
    if isinstance(data.photos, ImageRows):
        first_file = str(next(data.photos.each(lambda file: getattr(file, "name", ""), rows[:1])))
        if first_file and described.unit == "path":
            photo_root = Path(Path(first_file).as_posix().removesuffix(str(described.origins[0])))
        grey_range = data.photos.encoding().grey_range
    return RoundRecord(
        round=number,
        keys=keys,
        chances=chances.tolist(),
        whole=whole,
        bursts=burst_numbers(data, rows),
        groups=group_numbers(data, rows, is_shuffled=(chances > 0) & (not whole)),
        rows=described,
        photo_root=photo_root,
        grey_range=list(grey_range) if grey_range else None,
    )


def save_round(
    campaign: LabelledCampaign,
    new_round: Sequence[RoundRecord],
    unrecorded_rounds: Sequence[RoundRecord] = (),
) -> None:
    """Save what the labels so far have settled, and the `new_round` with its sheet, if any.

    `unrecorded_rounds` already have their sheets. The caller must hold the folder's lock.
    """
    record = campaign.record_to_save
    new_keys = {key for part in new_round for key in part.keys}
    # A withdrawn round that is planned again, with the same rows, needs no second record.
    earlier_rounds = [part for part in record.asked if not new_keys.issuperset(part.keys)]
    replace(record, asked=[*earlier_rounds, *unrecorded_rounds, *new_round]).save()
    if new_round:
        write_sheet(record.sheet_path(new_round[0].round), new_round)


def _new_keys(rows: DescribedRows, salt: str) -> list[str]:
    """Two campaigns share a key only for the same row, so a sheet of another one is noticed."""
    contents = rows.digests or zip(*rows.cells.values(), strict=True)
    identities = zip(rows.origins, rows.places, rows.domains, contents, strict=True)
    return [
        "r" + hex_digest(json.dumps([salt, *identity]).encode())[:16] for identity in identities
    ]
