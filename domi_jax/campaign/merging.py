"""A campaign laid over its data: the data's own labels and people's, as one set of labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from domi_jax.campaign.files import CampaignFiles
from domi_jax.campaign.identity.content_keys import table_of
from domi_jax.campaign.identity.values import cells_at
from domi_jax.campaign.labels.annotations import IMPOSSIBLE, Annotation, by_row, standing_answers
from domi_jax.campaign.labels.parsing import NUMBERS, Given, ParsedLabels, meaning_of
from domi_jax.campaign.match_rows import Located, RowSource, check_lost
from domi_jax.campaign.targets import read_target
from domi_jax.core.added_labels import AddedLabels
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import counted, listed, quoted
from domi_jax.core.options import changed_options
from domi_jax.core.progress import Progress, notices, without_notices
from domi_jax.core.types import Name
from domi_jax.data.columns import numbers
from domi_jax.data.columns.cells import as_text
from domi_jax.data.joining import concatenated
from domi_jax.data.options import LoadOptions

THE_DATA = "the data"


@dataclass(frozen=True, eq=False)
class LabelledCampaign:
    """`data` has all rows and all labels. The rows of its targets come after its own.

    Attributes:
        options: how it was read. Its `label_sheets` are all the places that `papers` come from.
        parts: as they were read, the data under None, and each target under its full path.
        answers: by row, those that stand.
        disagreements: the rows whose answers differ, and which therefore have no label.
    """

    data: DomainData
    options: LoadOptions
    parts: Mapping[Path | None, RowSource]
    papers: CampaignFiles
    located: Located
    meaning: ParsedLabels
    answers: Mapping[int, list[Annotation]]
    disagreements: list[int]

    def rows_of(self, target: Path | None) -> np.ndarray:
        """A mask of that part."""
        part, rows = self.parts[target and target.resolve()], np.arange(len(self.data))
        return (rows >= part.start) & (rows < part.start + len(part.data))

    def as_read(self, row: int) -> tuple[DomainData, int]:
        """The part that has that row, and its place there."""
        data, start = next(
            part for part in self.parts.values() if row < part.start + len(part.data)
        )
        return data, row - start

    def check_agreement(self) -> None:
        if not self.disagreements:
            return
        first, *others = self.answers[self.disagreements[0]]
        other = next((each for each in others[::-1] if each.text != first.text), others[-1])
        places = f"{quoted(first.text)} in {first.place}, and {quoted(other.text)} in {other.place}"
        count = len(self.disagreements)
        said = "one row has two labels:" if count == 1 else f"{count:,} rows have two labels, first"
        if self.options.skip_bad:
            notices.warning("Left without a label, as %s %s.", said, places)
            return
        app = next((f"settle it in: domi label {c.folder}" for c in self.papers.campaigns), None)
        raise DomiError(f"{said} {places}; correct or empty one" + (f", or {app}" if app else ""))


@dataclass(frozen=True, eq=False)
class CampaignLabels(AddedLabels):
    """With what a further round needs: the data as it was read, unless it was cut, and how."""

    options: LoadOptions = field(kw_only=True)
    as_read: DomainData | None = field(kw_only=True)

    def subset(self, rows: np.ndarray) -> Self:
        return replace(super().subset(rows), as_read=None)


def merge_labels(
    papers: CampaignFiles,
    parts: Mapping[Path | None, RowSource],
    located: Located,
    options: LoadOptions,
) -> LabelledCampaign:
    data = parts[None].data
    labelled = {answer.key: answer for answer in papers.answers if answer.text != IMPOSSIBLE}
    check_lost(papers, located, labelled, parts, options.skip_bad)
    bare = concatenated(*(part.data for part in parts.values()))
    found = [answer for answer in papers.answers if answer.key in located.spots]
    answers = by_row(found, lambda key: located.spots[key].row)
    own = {
        row: _own_answer(bare, row, answers[row][0].key) for row in answers if bare.labelled[row]
    }
    for row, given in answers.items():
        answers[row] = standing_answers([own[row], *given] if row in own else given)
    typed = [each for row, given in answers.items() for each in given if each is not own.get(row)]
    meaning = meaning_of(papers, typed, _given(data, options))
    labels, disagreements = _labels(bare, answers, own, meaning)
    with without_notices():
        merged = bare.relabelled(labels, bare.domain, meaning.task if typed else bare.task)
    merged.added = _added(bare, papers, located, answers, options, data)
    if gained := merged.labelled.sum() - data.labelled.sum():
        notices.info("Read %s of the campaign.", counted(gained, "label"))
    return LabelledCampaign(
        merged, options, parts, papers, located, meaning, answers, disagreements
    )


def read_sources(
    data: DomainData, papers: CampaignFiles, options: LoadOptions, progress: Progress
) -> dict[Path | None, RowSource]:
    parts: dict[Path | None, RowSource] = {None: RowSource(data, 0)}
    places = [*(asked.target for asked in papers.asked), *(c.target for c in papers.campaigns[:1])]
    for place in filter(None, places):
        if place.resolve() not in parts and place.exists():
            start = sum(len(part.data) for part in parts.values())
            parts[place.resolve()] = RowSource(read_target(place, data, options, progress), start)
    return parts


def _own_answer(data: DomainData, row: int, key: str) -> Annotation:
    assert data.y is not None
    place = f"{data.place or THE_DATA}, {data.origin_name} {data.origins[row]}"
    return Annotation(key, as_text(data.y[[row]].tolist()[0]), THE_DATA, place)


def _given(data: DomainData, options: LoadOptions) -> Given:
    exact = bool(changed_options(options).get("exact_names"))
    if data.y is None:
        return Given(options.task, exact=exact)
    unit, found = "", table_of(data)
    if found is not None and (name := data.encoding.label_column) in found[0].columns:
        cells = cells_at(found[0], str(name), found[1][data.labelled])
        unit = numbers.read_numbers(cells, data.encoding.decimal).unit
    if data.task == NUMBERS and options.task in (None, NUMBERS):
        return Given(NUMBERS, (), unit)
    return Given(options.task, list(map(as_text, data.y[data.labelled].tolist())), unit, exact)


def _labels(
    data: DomainData,
    answers: Mapping[int, list[Annotation]],
    own: Mapping[int, Annotation],
    meaning: ParsedLabels,
) -> tuple[np.ndarray | None, list[int]]:
    """One for each row, or None; and the rows whose answers differ."""
    if not answers:
        return data.y, []
    labels, values = _own_labels(data, meaning), _like_own(data, meaning)
    values |= {answer: labels[row] for row, answer in own.items()}
    disagreements = []
    for row, given in answers.items():
        labels[row], *others = (values.get(answer) for answer in given)
        if not all(_same(labels[row], other) for other in others):
            labels[row] = None
            disagreements.append(row)
    return labels, sorted(disagreements)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return bool(np.float32(one) == np.float32(other))
    return bool(one == other)


def _own_labels(data: DomainData, meaning: ParsedLabels) -> np.ndarray:
    labels = np.full(len(data), None, object)
    if data.y is None:
        return labels
    given = data.y[data.labelled]
    if meaning.task == NUMBERS and given.dtype.kind in "UO":
        texts = list(map(as_text, given))
        given = numbers.read_numbers(texts, data.encoding.decimal).values
        if np.isnan(given).any():
            odd = quoted(texts[np.argmax(np.isnan(given))])
            raise DomiError(
                f"the labels are read as numbers, but the data's own {odd} is none; "
                f"{keyword('task', 'classification')} reads classes"
            )
    labels[data.labelled] = (given.astype(float) if meaning.task == NUMBERS else given).tolist()
    return labels


def _like_own(data: DomainData, meaning: ParsedLabels) -> dict[Annotation, Name]:
    """Classes stay text, unless the data's own are numbers, or true and false."""
    own = [] if data.y is None else data.y[data.labelled][:1].tolist()
    if meaning.task == NUMBERS or not own or isinstance(own[0], str):
        return dict(meaning.values)
    names: dict[float, Name] = {float(name): name for name in data.class_names}
    values = {}
    for answer, name in meaning.values.items():
        if np.isnan(value := numbers.plain_number(str(name).replace(",", "."), "point")):
            raise DomiError(
                f"{answer.place}: {quoted(answer.text)} is unlike the data's own labels, such as "
                f"{listed(map(str, data.class_names or own), 3)}"
            )
        values[answer] = names.get(value, value if value % 1 else int(value))
    return values


def _added(
    data: DomainData,
    papers: CampaignFiles,
    located: Located,
    answers: Mapping[int, list[Annotation]],
    options: LoadOptions,
    as_read: DomainData,
) -> CampaignLabels:
    rounds, chances = np.zeros(len(data), np.int32), np.zeros(len(data))
    answered, whole, prompted = np.zeros((3, len(data)), bool)
    answered[list(answers)] = True
    prompted[list(answers)] = [all(each.prompted for each in given) for given in answers.values()]
    used = {answer.key for answer in papers.answers}
    for key, spot in sorted(located.spots.items(), key=lambda pair: -pair[1].round):
        if key in used or key not in papers.places or not papers.places[key][0].withdrawn:
            rounds[spot.row], chances[spot.row], whole[spot.row] = spot[1:]
    lasting = [str(Path(place).expanduser().resolve()) for place in options.label_sheets or ()]
    return CampaignLabels(
        *(rounds, answered, chances, whole, prompted, data.y, data.task),
        options=replace(options, label_sheets=lasting),
        as_read=as_read,
    )
