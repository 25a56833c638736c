"""The data's own labels and those of a campaign, merged into one label for each row."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.identity.values import cells_at, source_cells
from domi_jax.campaign.labelled import CampaignLabels, LabelledCampaign
from domi_jax.campaign.labels.annotations import (
    Annotation,
    effective_annotations,
    group_annotations,
)
from domi_jax.campaign.labels.parsing import REGRESSION, LabelContext, ParsedLabels, parse_labels
from domi_jax.campaign.match_rows import RowMatches
from domi_jax.campaign.targets import DataParts
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.options import changed_options
from domi_jax.core.progress import notices, without_notices
from domi_jax.core.types import Name
from domi_jax.data.columns import numbers
from domi_jax.data.columns.cells import as_text
from domi_jax.data.joining import concatenated
from domi_jax.data.options import LoadOptions

_THE_DATA = "the data"  # named as the person who gave one of the data's own labels


def merge_labels(
    files: CampaignFiles, parts: DataParts, matches: RowMatches, options: LoadOptions
) -> LabelledCampaign:
    """Give each matched row its label. A label of the data's own counts as one more annotation."""
    as_read, joined = parts[None].data, concatenated(*(part.data for part in parts.values()))
    matched = [annotation for annotation in files.annotations if annotation.key in matches.by_key]
    by_row = group_annotations(matched, lambda key: matches.by_key[key].row)
    from_data = {
        row: _data_annotation(joined, row, annotations[0].key)
        for row, annotations in by_row.items()
        if joined.labelled[row]
    }
    for row, annotations in by_row.items():
        by_row[row] = effective_annotations(
            [from_data[row], *annotations] if row in from_data else annotations
        )
    typed = [
        annotation
        for row, annotations in by_row.items()
        for annotation in annotations
        if annotation is not from_data.get(row)
    ]
    context = _label_context(as_read, options)
    parsed = parse_labels(typed, files.campaigns, files.app_annotations, context)
    labels, disagreements = _agreed_labels(joined, by_row, from_data, parsed)
    with without_notices():
        data = joined.relabelled(labels, joined.domain, parsed.task if typed else joined.task)
    data.added = _added_labels(joined, as_read, files, matches, by_row, options)
    if gained := data.labelled.sum() - as_read.labelled.sum():
        notices.info("Read %s of the campaign.", counted(gained, "label"))
    return LabelledCampaign(
        data=data,
        options=options,
        parts=parts,
        files=files,
        matches=matches,
        labels=parsed,
        annotations=by_row,
        disagreements=disagreements,
    )


def _data_annotation(data: DomainData, row: int, key: str) -> Annotation:
    assert data.y is not None
    place = f"{data.place or _THE_DATA}, {data.origin_name} {data.origins[row]}"
    return Annotation(key, text=as_text(data.y[[row]].tolist()[0]), person=_THE_DATA, place=place)


def _label_context(data: DomainData, options: LoadOptions) -> LabelContext:
    exact_names = bool(changed_options(options).get("exact_names"))
    if data.y is None:
        return LabelContext(options.task, exact_names=exact_names)
    unit, source, column = "", source_cells(data), data.encoding.label_column
    if source is not None and column in source.cells.columns:
        cells = cells_at(source.cells, str(column), source.rows[data.labelled])
        unit = numbers.read_numbers(cells, data.encoding.decimal).unit
    if data.task == REGRESSION and options.task in (None, REGRESSION):
        return LabelContext(REGRESSION, unit=unit)
    data_labels = list(map(as_text, data.y[data.labelled].tolist()))
    return LabelContext(options.task, data_labels, unit, exact_names)


def _agreed_labels(
    data: DomainData,
    by_row: Mapping[int, list[Annotation]],
    from_data: Mapping[int, Annotation],
    parsed: ParsedLabels,
) -> tuple[np.ndarray | None, list[int]]:
    """A label or None for each row, and the rows that have None because their labels differ."""
    if not by_row:
        return data.y, []
    labels, values = _data_labels(data, parsed.task), _in_type_of_data_labels(data, parsed)
    values |= {annotation: labels[row] for row, annotation in from_data.items()}
    disagreements = []
    for row, annotations in by_row.items():
        labels[row], *others = (values.get(annotation) for annotation in annotations)
        if not all(_same_label(labels[row], other) for other in others):
            labels[row] = None
            disagreements.append(row)
    return labels, sorted(disagreements)


def _same_label(one: Name | None, other: Name | None) -> bool:
    if isinstance(one, float) and isinstance(other, float):  # the data's own are float32
        return bool(np.float32(one) == np.float32(other))
    return one == other


def _data_labels(data: DomainData, task: str) -> np.ndarray:
    """The data's own labels as Python objects, read as numbers if the campaign's are numbers."""
    labels = np.full(len(data), None, object)
    if data.y is None:
        return labels
    values = data.y[data.labelled]
    if task == REGRESSION and values.dtype.kind in "UO":
        texts = list(map(as_text, values))
        values = numbers.read_numbers(texts, data.encoding.decimal).values
        if np.isnan(values).any():
            example = quoted(texts[np.argmax(np.isnan(values))])
            raise DomiError(
                f"the labels are read as numbers, but the data's own {example} is none; "
                f"{keyword('task', 'classification')} reads classes"
            )
    labels[data.labelled] = (values.astype(float) if task == REGRESSION else values).tolist()
    return labels


def _in_type_of_data_labels(data: DomainData, parsed: ParsedLabels) -> dict[Annotation, Name]:
    """Typed classes are text. Convert them if the data's own classes are numbers or booleans."""
    examples = [] if data.y is None else data.y[data.labelled][:1].tolist()
    if parsed.task == REGRESSION or not examples or isinstance(examples[0], str):
        return dict(parsed.values)
    class_by_number: dict[float, Name] = {float(name): name for name in data.class_names}
    values = {}
    for annotation, name in parsed.values.items():
        if np.isnan(number := numbers.plain_number(str(name).replace(",", "."), "point")):
            raise DomiError(
                f"{annotation.place}: {quoted(annotation.text)} is unlike the data's own labels, "
                f"such as {listed(map(str, data.class_names or examples), 3)}"
            )
        values[annotation] = class_by_number.get(number, number if number % 1 else int(number))
    return values


def _added_labels(
    joined: DomainData,
    as_read: DomainData,
    files: CampaignFiles,
    matches: RowMatches,
    by_row: Mapping[int, list[Annotation]],
    options: LoadOptions,
) -> CampaignLabels:
    rounds, chances = np.zeros(len(joined), np.int32), np.zeros(len(joined))
    answered, whole, prompted = np.zeros((3, len(joined)), bool)
    for row, annotations in by_row.items():
        answered[row] = True
        prompted[row] = all(annotation.prompted for annotation in annotations)
    unused_keys = files.withdrawn_keys - {annotation.key for annotation in files.annotations}
    # The latest round goes first, so that a row which was asked for twice keeps its first round.
    for key, match in sorted(matches.by_key.items(), key=lambda item: -item[1].round):
        if key not in unused_keys:
            row = match.row
            rounds[row], chances[row], whole[row] = match.round, match.chance, match.whole
    absolute_paths = [str(Path(path).expanduser().resolve()) for path in options.label_sheets or ()]
    return CampaignLabels(
        rounds=rounds,
        answered=answered,
        chances=chances,
        whole=whole,
        prompted=prompted,
        own_labels=joined.y,
        own_task=joined.task,
        options=replace(options, label_sheets=absolute_paths),
        as_read=as_read,
    )
