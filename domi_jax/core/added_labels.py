"""What a `DomainData` knows of the labels that a campaign gave it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

PURPOSES = {
    "model": "for a better model",
    "find": "to find a rare class",
    "counts": "for counts",
    "review": "to review unsure predictions",
    "check": "to check accepted predictions",
}
"""What a round can be for: the name that it stores, and words for people."""


class Draw(NamedTuple):
    """The random rows of one round. Every array has an entry for each row of the data.

    Attributes:
        purpose: that of its round.
        chances: the probability of being `drawn`. A row that was not open has the one that it would
            have had.
        was_open: whether the round could ask for the row.
        drawn: whether the row came up, in the part of the round that people have worked through.
    """

    purpose: str
    chances: np.ndarray
    was_open: np.ndarray
    drawn: np.ndarray

    def subset(self, rows: np.ndarray) -> "Draw":
        return Draw(self.purpose, self.chances[rows], self.was_open[rows], self.drawn[rows])


@dataclass(frozen=True, eq=False)
class AddedLabels:
    """How each row came by its label. Every array has an entry for each row of the data.

    Attributes:
        rounds: the number of the first round that asked for the row, or 0.
        answered: whether a person gave it a label, or said that it can have none.
        chances: the probability with which a round drew it at random, or 0 if none did.
        whole: whether a round asked for it with all that was left of its domain.
        by_confidence: whether a round asked for it because a model did or did not accept it.
        prompted: whether its label was given while a model's suggestion was shown.
        arrivals: a number that the rows share which joined one file between the same two rounds.
        draws: the earliest first.
        campaigns: the `id` of each campaign that was read.
        own_labels, own_task: the labels and the task that the data had without the campaign.
        renames: for each earlier name of a class, its name today.
        retired: those earlier names, and the names that an undone renaming had given.
    """

    rounds: np.ndarray
    answered: np.ndarray
    chances: np.ndarray
    whole: np.ndarray
    by_confidence: np.ndarray
    prompted: np.ndarray
    arrivals: np.ndarray
    draws: tuple[Draw, ...]
    campaigns: tuple[str, ...]
    own_labels: np.ndarray | None
    own_task: str
    renames: Mapping[str, str] = field(default_factory=dict)
    retired: frozenset[str] = frozenset()

    def subset(self, rows: np.ndarray) -> Self:
        arrays: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays, draws=tuple(draw.subset(rows) for draw in self.draws))
