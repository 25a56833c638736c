"""What data knows of the labels that a campaign gave it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class AddedLabels:
    """The labels that came to the data after it was read.

    Attributes:
        rounds: per row, the number of the first round that asked for it, or 0.
        answered: per row, whether it got its label, or the answer that it can have none.
        set_aside: per row, whether it may only be drawn at random, and never chosen.
        own_labels, own_task: those of the data itself.
    """

    rounds: np.ndarray
    answered: np.ndarray
    set_aside: np.ndarray
    own_labels: np.ndarray | None
    own_task: str

    def subset(self, rows: np.ndarray) -> Self:
        names = ("rounds", "answered", "set_aside", "own_labels")
        columns = {name: getattr(self, name) for name in names}
        return replace(self, **{n: c[rows] for n, c in columns.items() if c is not None})
