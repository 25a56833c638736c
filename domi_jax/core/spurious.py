"""What a model is to earn nothing from, as a value for each row."""

import hashlib
from typing import NamedTuple

import numpy as np

from domi_jax.core.groups import RowGroups


class Spurious(NamedTuple):
    """
    Attributes:
        names: of the columns, or of whatever else was named.
        groups: those whose scores are reported.
        codes: int `[n, m]`, several groupings of the rows, from coarse to fine. A rare value or
            combination then borrows from the wider groups that it lies in.
        numbers: `[n, k]`, those of the values that are measured, standardised; 0 where empty.
        is_unknown: `[n]`, a cell is empty where other rows have several values.
        is_label: the values are the label in another form, so no row goes against them.
    """

    names: tuple[str, ...]
    groups: RowGroups
    codes: np.ndarray
    numbers: np.ndarray
    is_unknown: np.ndarray
    is_label: bool = False

    def subset(self, rows: np.ndarray) -> "Spurious":
        return self._replace(
            groups=self.groups.subset(rows),
            codes=self.codes[rows],
            numbers=self.numbers[rows],
            is_unknown=self.is_unknown[rows],
        )

    @property
    def digest(self) -> str:
        content = self.codes.astype("<i4").tobytes() + self.numbers.astype("<f2").tobytes()
        return hashlib.sha256(content).hexdigest()[:16]
