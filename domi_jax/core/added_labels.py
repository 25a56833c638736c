"""What data knows of the labels that a campaign gave it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class AddedLabels:
    """The labels that came to the data after it was read. Every array has an entry for each row.

    Attributes:
        rounds: the number of the first round that asked for it, or 0.
        answered: whether it got its label, or the answer that it can have none.
        chances: if it was drawn at random, the chance that it had in that round; else 0.
        whole: whether its round asked for all that was left of its domain.
        prompted: whether its label was given in sight of a model's suggestion.
        own_labels, own_task: those of the data itself.
    """

    rounds: np.ndarray
    answered: np.ndarray
    chances: np.ndarray
    whole: np.ndarray
    prompted: np.ndarray
    own_labels: np.ndarray | None
    own_task: str

    def subset(self, rows: np.ndarray) -> Self:
        columns = {name: c for name, c in vars(self).items() if isinstance(c, np.ndarray)}
        return replace(self, **{name: column[rows] for name, column in columns.items()})  # type: ignore[arg-type]
