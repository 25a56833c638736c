"""A campaign together with its data: which rows have which labels, and which still wait for one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.labels.annotations import Annotation
from domi_jax.campaign.labels.parsing import ParsedLabels
from domi_jax.campaign.match_rows import RowMatches
from domi_jax.campaign.record import Campaign
from domi_jax.campaign.sheets.files import round_in_name, sheet_name
from domi_jax.campaign.targets import DataParts, part_key
from domi_jax.core.added_labels import AddedLabels
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import notices
from domi_jax.data.options import LoadOptions


@dataclass(frozen=True, eq=False)
class CampaignLabels(AddedLabels):
    """`AddedLabels` with what `suggest` needs to continue the campaign from the data alone.

    Attributes:
        options: how the data and its labels were read.
        as_read: the data without those labels, or None once it was cut to a subset.
    """

    options: LoadOptions = field(kw_only=True)
    as_read: DomainData | None = field(kw_only=True)

    def subset(self, rows: np.ndarray) -> Self:
        return replace(super().subset(rows), as_read=None)


class LastRound(NamedTuple):
    """The latest round. Its `number` is 0 before the first.

    Attributes:
        rows: those of its rows that are still in the data.
        answered: how many of them have a label, or the answer that they can have none.
        sheet: None if it was deleted.
    """

    number: int
    rows: np.ndarray
    answered: int
    sheet: Path | None

    @property
    def is_untouched(self) -> bool:
        return len(self.rows) > 0 and not self.answered


@dataclass(frozen=True, eq=False)
class LabelledCampaign:
    """What `apply_campaign` gives. All row numbers in it are rows of `data`.

    Attributes:
        data: all parts joined, the targets last, with their own labels and the campaign's.
        options: how it was read. Its `label_sheets` are the paths that `files` come from.
        annotations: by row, those that were neither corrected nor overruled.
        disagreements: the rows whose annotations differ, and which therefore have no label.
    """

    data: DomainData
    options: LoadOptions
    parts: DataParts
    files: CampaignFiles
    matches: RowMatches
    labels: ParsedLabels
    annotations: Mapping[int, list[Annotation]]
    disagreements: list[int]

    @property
    def record(self) -> Campaign:
        """That of the main campaign. There is none if only loose sheets were read."""
        return self.files.campaigns[0]

    @property
    def as_read(self) -> DomainData:
        """The data without the targets' rows, and without the campaign's labels."""
        return self.parts[None].data

    @property
    def added(self) -> AddedLabels:
        assert self.data.added is not None
        return self.data.added

    @property
    def answered(self) -> np.ndarray:
        """A mask of the rows that have a label, or the answer that they can have none."""
        return self.added.answered | self.data.labelled

    @cached_property
    def open_keys(self) -> list[str]:
        """The keys of the recorded rows that wait for an answer."""
        matched, answered = self.matches.by_key, self.answered
        keys = (key for key in self.files.recorded if key not in self.files.withdrawn_keys)
        return [key for key in keys if key in matched and not answered[matched[key].row]]

    @cached_property
    def last_round(self) -> LastRound:
        rounds, files = self.added.rounds, self.files
        recorded = (record.round for record in files.rounds if not record.withdrawn)
        named = {sheet.path.name: round_in_name(sheet.path) for sheet in files.sheets}
        with_sheet = (number for name, number in named.items() if name == sheet_name(number))
        number = max([int(rounds.max()), *recorded, *with_sheet])

        rows = np.flatnonzero((rounds == number) & (rounds > 0))
        keys = {key for key, match in self.matches.by_key.items() if match.round == number}
        keys -= files.withdrawn_keys
        sheets = [sheet.path for sheet in files.sheets if not keys.isdisjoint(sheet.keys)]
        sheet = min(sheets, key=lambda path: path.name != sheet_name(number), default=None)
        return LastRound(number, rows, int(self.answered[rows].sum()), sheet)

    def part_mask(self, target: Path | None) -> np.ndarray:
        """A mask of the rows of that target, or for None of the data's own rows."""
        part, rows = self.parts[part_key(target)], np.arange(len(self.data))
        return (rows >= part.start) & (rows < part.start + len(part.data))

    def row_as_read(self, row: int) -> tuple[DomainData, int]:
        """The part of the data that has this row, and the row's number within it."""
        part = next(part for part in self.parts.values() if row < part.start + len(part.data))
        return part.data, row - part.start

    def check_agreement(self) -> None:
        """Refuse rows with two different labels, or with `skip_bad` only warn of them."""
        if not self.disagreements:
            return
        first, *others = self.annotations[self.disagreements[0]]
        other = next((other for other in others[::-1] if other.text != first.text), others[-1])
        places = f"{quoted(first.text)} in {first.place}, and {quoted(other.text)} in {other.place}"
        count = len(self.disagreements)
        rows = "one row has two labels:" if count == 1 else f"{count:,} rows have two labels, first"
        if self.options.skip_bad:
            notices.warning("Left without a label, as %s %s.", rows, places)
            return
        remedy = "correct or empty one"
        if self.files.campaigns:
            remedy += f", or settle it in: domi label {self.record.folder}"
        raise DomiError(f"{rows} {places}; {remedy}")
