"""Subtracts from each row the mean of its domain, which removes an offset of its source."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from domi_jax.core.arrays import NO_RAW_TABLE
from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.groups import group_means
from domi_jax.core.pooling import revealing_columns
from domi_jax.core.rows import Inputs, LazyRows
from domi_jax.learners.base import TrainRequest

FORMS = {
    "centred": "each row less the mean of its domain",
    "both": "each row both as it is and less the mean of its domain",
}
PRIOR_ROWS = 2  # a domain's mean shrinks toward the usual one, which counts as so many rows
_SAMPLE_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Centring:
    """Centres a `DomainData` in one of the `FORMS`.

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
        sample = data.x[rows[:: -(-len(rows) // _SAMPLE_ROWS)]]
        is_measured = ((sample != 0) & (sample != 1)).any(0) & ~revealing_columns(sample)
        if (embedding_numbers := data.encoding.embedding_numbers) is not None:
            is_measured |= embedding_numbers > 0
        usual = sample[:, is_measured].mean(0, np.float64)
        return cls(form, np.flatnonzero(is_measured), usual, data.encoding.width)

    def __call__(self, data: DomainData) -> DomainData:
        """All rows of a domain count toward its mean, with or without a label."""
        all_rows, sizes = np.arange(len(data)), data.domain_sizes[:, None]
        means = group_means(
            lambda rows: data.x[rows][:, self.columns], all_rows, data.domain_ids, dtype=np.float64
        )
        centres = (sizes * means + PRIOR_ROWS * self.usual) / (sizes + PRIOR_ROWS)
        x = _CentredRows(self, data.x, data.domain_ids, centres.astype(np.float32), all_rows)
        centred = data.with_inputs(x, self._encoding(data.encoding, x.shape[1]))
        centred.raw = NO_RAW_TABLE
        return centred

    def _encoding(self, plain: Encoding, width: int) -> Encoding:
        """For the centred rows. It only says which columns are one embedding, and share a scale."""
        if (embedding := plain.embedding) is None:
            return Encoding("vectors", (width,))
        names = embedding.names * (2 if self.form == "both" else 1)
        columns = (InputColumn(""),) * (width - len(names) * embedding.width)
        return Encoding("vectors", (width,), columns, embedding=replace(embedding, texts=names))


def centred_request(request: TrainRequest, form: str) -> tuple[Centring, TrainRequest]:
    """Validation rows may be too few to show their domains' means, so they are left out."""
    centring = Centring.of(form, request.data, request.selection.indices)
    return centring, replace(request, data=centring(request.data), validation=None, test=None)


class _CentredRows(LazyRows):
    """Rows `rows` of `x`, less the `centres` of their `domains`, computed as they are read.

    For the form "both", the centred columns of the table come before the plain row and the centred
    embeddings after it, so that all embeddings stay together at the end.
    """

    def __init__(
        self,
        centring: Centring,
        x: Inputs,
        domains: np.ndarray,
        centres: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        self._centring, self._x, self._rows = centring, x, rows
        self._domains, self._centres = domains, centres
        width = x.shape[1] + (len(centring.columns) if centring.form == "both" else 0)
        self.shape, self.dtype = (len(rows), width), np.dtype(np.float32)

    def read(self, rows: np.ndarray) -> np.ndarray:
        columns, rows = self._centring.columns, self._rows[rows]
        block = self._x[rows].astype(np.float32, copy=False)
        centred = block[:, columns] - self._centres[self._domains[rows]]
        if self._centring.form == "centred":
            block[:, columns] = centred
            return block
        table_columns = np.searchsorted(columns, self._centring.table_width)
        return np.hstack([centred[:, :table_columns], block, centred[:, table_columns:]])

    def subset(self, rows: np.ndarray) -> LazyRows:
        return _CentredRows(self._centring, self._x, self._domains, self._centres, self._rows[rows])

    def fingerprint(self, rows: np.ndarray) -> str:
        return hashlib.sha256(self.read(rows).tobytes()).hexdigest()
