"""What a `DomainData` knows of the labels that a campaign gave it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class AddedLabels:
    """How each row came by its label. Every array has an entry for each row of the data.

    Attributes:
        rounds: the number of the first round that asked for the row, or 0.
        answered: whether a person gave it a label, or said that it can have none.
        chances: the probability with which that round drew it at random, or 0 if it was chosen.
        whole: whether that round asked for all that was left of its domain.
        prompted: whether its label was given while a model's suggestion was shown.
        own_labels, own_task: the labels and the task that the data had without the campaign.
    """

    rounds: np.ndarray
    answered: np.ndarray
    chances: np.ndarray
    whole: np.ndarray
    prompted: np.ndarray
    own_labels: np.ndarray | None
    own_task: str

    def subset(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            rounds=self.rounds[rows],
            answered=self.answered[rows],
            chances=self.chances[rows],
            whole=self.whole[rows],
            prompted=self.prompted[rows],
            own_labels=None if self.own_labels is None else self.own_labels[rows],
        )
