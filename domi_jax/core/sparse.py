"""A SciPy sparse matrix as rows that become dense only a few at a time."""

import hashlib
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.rows import LazyRows


class SparseRows(LazyRows):
    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind == "c":
            raise DomiError(f"a sparse x must hold real vectors [n, d], not shape {matrix.shape}")
        with np.errstate(over="ignore"):
            self._matrix = matrix.tocsr().astype(np.float32)
        # One form for equal matrices, so that they have one fingerprint.
        self._matrix.sum_duplicates()
        self._matrix.eliminate_zeros()
        if len(faulty := np.flatnonzero(~np.isfinite(self._matrix.data))):
            row = np.searchsorted(self._matrix.indptr, faulty[0], side="right") - 1
            raise DomiError(f"x has NaN or infinite values in row {row}; all must be finite")
        self.shape, self.dtype = tuple(map(int, matrix.shape)), np.dtype(np.float32)

    def read(self, rows: np.ndarray) -> np.ndarray:
        return self._matrix[rows].toarray()

    def subset(self, rows: np.ndarray) -> "SparseRows":
        return SparseRows(self._matrix[rows])

    def fingerprint(self, rows: np.ndarray) -> str:
        digest = hashlib.sha256(self._matrix.data.tobytes())
        for places in (self._matrix.indices, self._matrix.indptr, np.array(self.shape)):
            digest.update(places.astype(np.int64).tobytes())
        return digest.hexdigest()
