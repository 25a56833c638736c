"""A campaign together with its data: which rows have which labels, and which still wait for one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.identity.values import SourceTable
from domi_jax.campaign.labels.annotations import Annotation, effective_annotations
from domi_jax.campaign.labels.parsing import REGRESSION, ParsedLabels, parse_labels
from domi_jax.campaign.match_rows import RowMatches, lost_labels
from domi_jax.campaign.record import Campaign
from domi_jax.campaign.sample.draws import added_labels
from domi_jax.campaign.sheets.files import round_in_name, sheet_name
from domi_jax.campaign.skipping import (
    bad_row_faults,
    dispute_fault,
    lost_label_fault,
    not_skipped,
    unasked_faults,
)
from domi_jax.campaign.targets import DataParts, part_key
from domi_jax.core.added_labels import AddedLabels
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.files import user_path
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.progress import notices, without_notices
from domi_jax.core.shell import shell_line
from domi_jax.core.types import Name
from domi_jax.data.columns import numbers
from domi_jax.data.columns.cells import as_text
from domi_jax.data.joining import concatenated
from domi_jax.data.options import LoadOptions

THE_DATA = "the data"  # named as the person who gave one of the data's own labels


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
        rows: those of its rows that are still in the data, in the order of its sheet.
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
    """What `merge_labels` gives. All row numbers in it are rows of `data`.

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
        """The latest key of each recorded row that waits for an answer."""
        matched, answered = self.matches.by_key, self.answered
        keys = [
            k for k in self.files.recorded if k in matched and k not in self.files.withdrawn_keys
        ]
        latest = {matched[key].row: key for key in keys}
        return [k for k in keys if latest[row := matched[k].row] == k and not answered[row]]

    @cached_property
    def last_round(self) -> LastRound:
        rounds, files = self.added.rounds, self.files
        recorded = (record.round for record in files.rounds if not record.withdrawn)
        named = {sheet.path.name: round_in_name(sheet.path) for sheet in files.sheets}
        with_sheet = (number for name, number in named.items() if name == sheet_name(number))
        number = max([int(rounds.max()), *recorded, *with_sheet])

        matches = {
            key: match for key, match in self.matches.by_key.items() if match.round == number
        }
        keys = matches.keys() - files.withdrawn_keys
        asked = (
            m.row for key, m in matches.items() if key in keys or key in files.annotations_by_key
        )
        rows = np.array(list(dict.fromkeys(asked)), int)
        sheets = [sheet.path for sheet in files.sheets if not keys.isdisjoint(sheet.keys)]
        own = self.record.sheet_path(number).name if files.campaigns else sheet_name(number)
        sheet = min(sheets, key=lambda path: (path.name != own, len(path.parts)), default=None)
        return LastRound(number, rows, int(self.answered[rows].sum()), sheet)

    def data_annotation(self, row: int, key: str) -> Annotation | None:
        """The data's own label of that row, if any. Its `id` does not depend on the `key`."""
        data, row = self.row_as_read(row)
        return _data_annotation(data, row, key) if data.labelled[row] else None

    def part_mask(self, target: Path | None) -> np.ndarray:
        """A mask of the rows of that target, or for None of the data's own rows."""
        part, rows = self.parts[part_key(target)], np.arange(len(self.data))
        return (rows >= part.start) & (rows < part.start + len(part.data))

    def row_as_read(self, row: int) -> tuple[DomainData, int]:
        """The part of the data that has this row, and the row's number within it."""
        part = next(part for part in self.parts.values() if row < part.start + len(part.data))
        return part.data, row - part.start

    @property
    def record_to_save(self) -> Campaign:
        """The record with what the labels have settled, and with the faults that were skipped."""
        record, labels = self.record, self.labels
        options = {name: value for name, value in record.options.items() if name != "skip_bad"}
        lost = lost_labels(self.files, self.matches)
        faults = [*bad_row_faults(self.parts), *map(lost_label_fault, lost), *self._disputes]
        faults += unasked_faults(self.files)
        return replace(
            record,
            task=labels.task if labels.is_settled else record.task,
            seen=labels.spellings,
            own_classes=list(labels.known.own),
            unit=labels.unit,
            options=options | ({"skip_bad": faults} if faults else {}),
        )

    @property
    def _disputes(self) -> dict[str, int]:
        """The `disagreements`, by the names under which they are remembered as skipped."""
        return {dispute_fault(self.annotations[row]): row for row in self.disagreements}

    def check_agreement(self) -> None:
        """Refuse rows with two different labels, or only warn of those that are to be skipped."""
        if not (disputes := self._disputes):
            return
        new = not_skipped(disputes, self.options, self.files)
        first, *others = self.annotations[disputes[new[0]] if new else self.disagreements[0]]
        other = next((other for other in others[::-1] if other.text != first.text), others[-1])
        places = f"{quoted(first.text)} in {first.place}, and {quoted(other.text)} in {other.place}"
        count = len(new or disputes)
        rows = "one row has two labels:" if count == 1 else f"{count:,} rows have two labels, first"
        if not new:
            notices.warning("Left without a label, as %s %s.", rows, places)
            return
        remedy = "correct or empty one"
        if self.files.campaigns:
            remedy += f", or settle it in: domi label {shell_line(self.record.folder)}"
        raise DomiError(f"{rows} {places}; {remedy}")


def merge_labels(
    files: CampaignFiles, parts: DataParts, matches: RowMatches, options: LoadOptions
) -> LabelledCampaign:
    """Give each matched row its label. A label of the data's own counts as one more annotation."""
    as_read, joined = parts[None].data, concatenated(*(part.data for part in parts.values()))
    by_row: dict[int, list[Annotation]] = {}
    for annotation in files.annotations:
        if match := matches.by_key.get(annotation.key):
            by_row.setdefault(match.row, []).append(annotation)
    from_data = {
        row: _data_annotation(joined, row, annotations[0].key)
        for row, annotations in by_row.items()
        if joined.labelled[row]
    }
    typed = []
    for row, annotations in by_row.items():
        own = [from_data[row]] if row in from_data else []
        by_row[row] = effective_annotations(own + annotations)
        typed += [annotation for annotation in by_row[row] if annotation not in own]
    parsed = _parse_like_data_labels(typed, files.campaigns, as_read, options)
    labels, disagreements = _agreed_labels(joined, by_row, from_data, parsed)
    with without_notices():
        data = joined.relabelled(labels, joined.domain, parsed.task if typed else joined.task)
    absolute_paths = [str(user_path(path).resolve()) for path in options.label_sheets or ()]
    changes = (change for campaign in files.campaigns for change in campaign.changes.values())
    retired = frozenset(name for change in changes for name in change.rename) - {*parsed.classes}
    added = added_labels(joined, files, parts, matches, by_row)
    data.added = CampaignLabels(
        **vars(replace(added, renames=parsed.known.renames, retired=retired)),
        options=replace(options, label_sheets=absolute_paths),
        as_read=as_read,
    )
    if gained := data.labelled.sum() - as_read.labelled.sum():
        notices.info("Read %s of the campaign.", counted(gained, "label"))
    return LabelledCampaign(data, options, parts, files, matches, parsed, by_row, disagreements)


def _data_annotation(data: DomainData, row: int, key: str) -> Annotation:
    assert data.y is not None
    place = f"{data.place or THE_DATA}, {data.origin_name} {data.origins[row]}"
    return Annotation(key, text=as_text(data.y[[row]].tolist()[0]), person=THE_DATA, place=place)


def _parse_like_data_labels(
    typed: list[Annotation], campaigns: list[Campaign], data: DomainData, options: LoadOptions
) -> ParsedLabels:
    """Any labels that the data has of its own decide on the unit, and may decide on the task."""
    task, data_labels, unit = options.task, [], None
    if data.y is not None:
        unit, table, column = "", SourceTable.of(data), data.encoding.label_column
        if table is not None and column in table.cells.columns:
            cells = table.texts(str(column), data.labelled)
            unit = numbers.read_numbers(cells, data.encoding.decimal).unit
        if data.task == REGRESSION and task in (None, REGRESSION):
            task = REGRESSION
        else:
            data_labels = list(map(as_text, data.y[data.labelled].tolist()))
    return parse_labels(
        typed,
        campaigns,
        task=task,
        data_labels=data_labels,
        data_values=None if data.values is None else data.values[data.labelled],
        unit=unit,
        exact_names=options.exact_names,
        missing_values=options.missing_values or (),
    )


def _agreed_labels(
    data: DomainData,
    by_row: Mapping[int, list[Annotation]],
    from_data: Mapping[int, Annotation],
    parsed: ParsedLabels,
) -> tuple[np.ndarray | None, list[int]]:
    """A label or None for each row, and the rows that have None because their labels differ."""
    if not (by_row or parsed.known.renames):
        return data.y, []
    labels, values = np.full(len(data), None, object), dict(parsed.values)
    if data.y is not None and parsed.task == REGRESSION:
        labels[data.labelled] = _as_numbers(data.y[data.labelled], data.encoding.decimal)
    elif data.y is not None:
        own = data.y[data.labelled].tolist()
        typed_name = _in_type_of(set(own), parsed.classes)
        renamed = {name: typed_name[parsed.known.renamed(as_text(name))] for name in set(own)}
        labels[data.labelled] = [renamed[name] for name in own]
        values = {annotation: typed_name[str(name)] for annotation, name in values.items()}
    values |= {annotation: labels[row] for row, annotation in from_data.items()}
    disagreements = []
    for row, annotations in by_row.items():
        given = [values[annotation] for annotation in annotations if annotation in values]
        labels[row] = given[0] if given else None
        if not all(_same_label(given[0], other) for other in given[1:]):
            labels[row] = None
            disagreements.append(row)
    return labels, sorted(disagreements)


def _same_label(one: Name | None, other: Name | None) -> bool:
    if isinstance(one, float) and isinstance(other, float):  # the data's own are float32
        return bool(np.float32(one) == np.float32(other))
    return one == other


def _as_numbers(labels: np.ndarray, decimal: str | None) -> list[float]:
    """The data's own labels, in a campaign whose labels are numbers."""
    if labels.dtype.kind not in "UO":
        return labels.astype(float).tolist()
    texts = list(map(as_text, labels))
    values = numbers.read_numbers(texts, decimal).values
    if np.isnan(values).any():
        example = quoted(texts[np.argmax(np.isnan(values))])
        raise DomiError(
            f"the labels are read as numbers, but the data's own {example} is none; "
            f"{keyword('task', 'classification')} reads classes"
        )
    return values.tolist()


def _in_type_of(own: set[Name], classes: list[str]) -> dict[str, Name]:
    """Typed classes are text. Convert them if they and the data's `own` are all numbers."""
    as_texts: dict[str, Name] = {name: name for name in classes}
    if any(isinstance(name, str) for name in own):
        return as_texts
    values = {name: numbers.plain_number(name.replace(",", "."), "point") for name in classes}
    if np.isnan(list(values.values())).any():
        return as_texts
    own_by_value = {float(name): name for name in own}
    return {name: own_by_value.get(n, n if n % 1 else int(n)) for name, n in values.items()}
