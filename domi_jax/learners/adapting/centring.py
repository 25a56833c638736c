"""Rows less the mean of their domain."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domi_jax.core.arrays import NO_RAW_TABLE
from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.groups import group_means
from domi_jax.core.rows import Inputs, LazyRows

FORMS = {
    "centred": "each row less the mean of its domain",
    "both": "each row both as it is and less the mean of its domain",
}
PRIOR_ROWS = 2  # a domain's mean is drawn toward the usual one as by so many rows
_SAMPLE = 8192


@dataclass(frozen=True, eq=False)
class Centring:
    """One of the `FORMS`.

    Attributes:
        columns: those that are centred. Flags, categories and fingerprint bits are not, since
            standardising would then blow up the rare ones.
        usual: their mean in the training rows.
        table_width: how many columns come before those of any embedding.
    """

    form: str
    columns: np.ndarray
    usual: np.ndarray
    table_width: int

    @classmethod
    def of(cls, form: str, data: DomainData, rows: np.ndarray) -> Self:
        sample = data.x[rows[:: -(-len(rows) // _SAMPLE)]]
        measured = ((sample != 0) & (sample != 1)).any(0)
        if (embedding_numbers := data.encoding.embedding_numbers) is not None:
            measured |= embedding_numbers > 0
        usual = sample[:, measured].mean(0, np.float64)
        return cls(form, np.flatnonzero(measured), usual, data.encoding.width)

    def __call__(self, data: DomainData) -> DomainData:
        """All rows of a domain count toward its mean, with or without a label."""
        every, sizes = np.arange(len(data)), data.domain_sizes[:, None]
        means = group_means(
            lambda rows: data.x[rows][:, self.columns], every, data.domain_ids, dtype=np.float64
        )
        centres = (sizes * means + PRIOR_ROWS * self.usual) / (sizes + PRIOR_ROWS)
        x = _CentredRows(self, data.x, data.domain_ids, centres.astype(np.float32), every)
        other = data.with_inputs(x, self._encoding(data.encoding, x.shape[1]))
        other.raw = NO_RAW_TABLE
        return other

    def _encoding(self, plain: Encoding, width: int) -> Encoding:
        """It only says which columns belong to one embedding, and so share a scale."""
        if (embedding := plain.embedding) is None:
            return Encoding("vectors", (width,))
        names = embedding.names * (2 if self.form == "both" else 1)
        columns = (InputColumn(""),) * (width - len(names) * embedding.width)
        return Encoding("vectors", (width,), columns, embedding=replace(embedding, texts=names))


class _CentredRows(LazyRows):
    """For "both", the columns of the table come first, then the embeddings twice."""

    def __init__(
        self, how: Centring, x: Inputs, owners: np.ndarray, centres: np.ndarray, rows: np.ndarray
    ) -> None:
        self._parts, self._rows = (how, x, owners, centres), rows
        width = x.shape[1] + (len(how.columns) if how.form == "both" else 0)
        self.shape, self.dtype = (len(rows), width), np.dtype(np.float32)

    def read(self, rows: np.ndarray) -> np.ndarray:
        how, x, owners, centres = self._parts
        rows = self._rows[rows]
        block = x[rows].astype(np.float32, copy=False)
        centred = block[:, how.columns] - centres[owners[rows]]
        if how.form == "centred":
            block[:, how.columns] = centred
            return block
        table = np.searchsorted(how.columns, how.table_width)
        return np.hstack([centred[:, :table], block, centred[:, table:]])

    def subset(self, rows: np.ndarray) -> LazyRows:
        return _CentredRows(*self._parts, self._rows[rows])

    def fingerprint(self, rows: np.ndarray) -> str:
        return hashlib.sha256(self.read(rows).tobytes()).hexdigest()
