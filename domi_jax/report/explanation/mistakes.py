"""The photos on which a model is confidently wrong: the figures, and their sentences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from domi_jax.core.errors import keyword
from domi_jax.core.formatting import counted
from domi_jax.core.types import Name
from domi_jax.report.parts import ReportPart
from domi_jax.report.tables import Section, listed

_MOST_NAMES = 3


class Photo(NamedTuple):
    """A photo, whose `picture` is a base64 JPEG if it is among those shown.

    Attributes:
        origin: its path, or its number in the source.
        label, predicted: as text. A training photo has no prediction.
    """

    origin: Name
    domain: Name
    label: str
    predicted: str = ""
    picture: str = ""


class MistakeGroup(NamedTuple):
    """Photos that look alike, and that the model gets wrong in the same way.

    Attributes:
        predicted: their predicted class, or "too high" or "too low".
        photos: the surest first.
        resembled: for each of the first of those, a training photo that is most like it.
        marks: what else they share, each with its share of them and of all the scored photos.
    """

    predicted: str
    photos: list[Photo]
    resembled: list[Photo]
    marks: list[tuple[str, float, float]]


class ErringRows(NamedTuple):
    """Photos with one value of a column that came with them, which the model gets wrong more often.

    Attributes:
        label: theirs, and that of the others to which they are compared. None for numbers.
        rate, usual_rate: the share that is wrong, of them and of the others.
        goes_with: the class for which they are mostly taken, if it has learnt that value with it.
    """

    column: str
    value: str
    label: Name | None
    rows: int
    rate: float
    usual_rate: float
    goes_with: Name | None


@dataclass(frozen=True)
class Mistakes:
    """A model's mistakes on held-out photos.

    Attributes:
        threshold: how sure, or for numbers how far off, a prediction must be to be shown.
        scored, wrong, sure: the photos, those that are wrong, and those that reach the threshold.
        groups: the largest few, the largest first.
        alone: the worst of the other mistakes.
        columns: the clearest first.
        lacks_training: there are mistakes to show, but no training photo to show them beside.
    """

    is_regression: bool
    threshold: float
    scored: int
    wrong: int
    sure: int
    groups: list[MistakeGroup]
    alone: MistakeGroup | None
    columns: list[ErringRows]
    lacks_training: bool

    @property
    def suspects(self) -> list[str]:
        """The columns that the model seems to read off the photos, in place of the class."""
        return [each.column for each in self.columns if each.goes_with is not None]

    @property
    def part(self) -> ReportPart:
        scored = counted(self.scored, "photo")
        if self.is_regression:
            lead = f"On {self.sure:,} of {scored}, the model is off by over {self.threshold:.3g}."
        else:
            lead = (
                f"The model is wrong on {self.wrong:,} of {scored}, and on {self.sure:,} of those "
                f"it is at least {self.threshold:.0%} sure."
            )
        if grouped := sum(len(group.photos) for group in self.groups):
            groups = f"{len(self.groups)} groups" if self.groups[1:] else "group"
            lead += f" Of these, {grouped:,} are in the {groups} of look-alike photos below."
        elif self.sure > 1:
            lead += " No two of these look alike and are wrong in the same way."
        sentences = [lead, *map(self._of_column, self.columns)]
        sentences += [
            f"Group {number}: {self.describe(group)}" for number, group in enumerate(self.groups, 1)
        ]
        if self.lacks_training:
            sentences.append(
                "The model's file holds no training photo, and none is among these. To see those "
                f"that the mistakes resemble, give the training data as {keyword('training')}."
            )
        return ReportPart(Section("Where it is confidently wrong", "", []), [], summary=sentences)

    def describe(self, group: MistakeGroup) -> str:
        photos, labels = group.photos, _tally([photo.label for photo in group.photos])
        domains = _tally([photo.domain for photo in photos])
        way = f"predicted {group.predicted}"
        if not self.is_regression:
            way = f"taken for {group.predicted}, but labelled {labels}"
        text = f"{counted(len(photos), 'photo')} {way}. By domain: {domains}."
        for mark, share, usual in group.marks:
            text += f" In {share:.0%} of them, {mark}; of all photos, in {usual:.0%}."
        if resembled := [photo.label for photo in group.resembled]:
            labels = listed(resembled) if self.is_regression else _tally(resembled)
            text += f" The training photos that they most resemble are labelled {labels}."
        return text

    def _of_column(self, rows: ErringRows) -> str:
        which = "photos" if rows.label is None else f"photos labelled {rows.label}"
        text = (
            f"The model is {'far off' if self.is_regression else 'wrong'} on {rows.rate:.0%} of "
            f"the {rows.rows:,} {which} where {rows.value}, and on {rows.usual_rate:.0%} of the "
            f"other {which}."
        )
        if rows.goes_with is None:
            return text
        return (
            f"{text} It mostly takes them for {rows.goes_with}, a class that goes with that "
            f"value. So it may see “{rows.column}” in the photos, and use that as a shortcut."
        )


def _tally(names: Sequence[Name]) -> str:
    """Such as "north (×3), south (×1)"."""
    counts = Counter(names).most_common()
    if len(counts) == 1:
        return str(names[0])
    return listed([f"{name} (×{count})" for name, count in counts], _MOST_NAMES)
