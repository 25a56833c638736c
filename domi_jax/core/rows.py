"""The rows of `x`: an array, or an object that reads them on demand."""

import hashlib
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError

# An embedding's total variance is at least that of so many standardised columns.
_MIN_EMBEDDING_VARIANCE = 16.0
ROWS_FOR_SCALING = 8192


class LazyRows(ABC):
    """Rows that are produced only when asked for, such as image files or rotations."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @abstractmethod
    def read(self, rows: np.ndarray) -> np.ndarray:
        """The given rows (a 1-D integer array; it may repeat rows), in that order."""

    @abstractmethod
    def subset(self, rows: np.ndarray) -> "LazyRows":
        """The given rows, still unread."""

    @abstractmethod
    def fingerprint(self, rows: np.ndarray) -> str:
        """A digest of what is cheap to know about all rows, and of the content of `rows`."""

    def encoding(self) -> Encoding:
        return infer_encoding(self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if isinstance(first, slice):  # without an array of all rows, which each block would repeat
            rows = np.arange(*first.indices(len(self)))
        else:
            rows = np.asarray(np.arange(len(self))[first])
        block = self.read(rows.ravel()).reshape(rows.shape + self.shape[1:])
        return block[(slice(None),) * rows.ndim + tuple(rest)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)


Inputs = np.ndarray | LazyRows


class SparseRows(LazyRows):
    """A SciPy sparse matrix, whose rows become dense only a few at a time."""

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

    def with_zeros_in(self, columns: list[int]) -> "SparseRows":
        matrix = self._matrix.copy()
        matrix.data[np.isin(matrix.indices, columns)] = 0
        return SparseRows(matrix)

    def fingerprint(self, rows: np.ndarray) -> str:
        digest = hashlib.sha256(self._matrix.data.tobytes())
        for indices in (self._matrix.indices, self._matrix.indptr, np.array(self.shape)):
            digest.update(indices.astype(np.int64).tobytes())
        return digest.hexdigest()


class MoleculeRows(LazyRows):
    """The fingerprints of the molecules `smiles`, after any other input `columns` of a row."""

    smiles: np.ndarray
    columns: np.ndarray

    @abstractmethod
    def with_columns(self, columns: np.ndarray) -> "MoleculeRows": ...

    @abstractmethod
    def drawing(self, row: int, size: int) -> np.ndarray:
        """The structure of one molecule on white, as uint8 `[size, size, 3]`."""


def infer_encoding(x: Inputs) -> Encoding:
    """The encoding of inputs that come without a table's columns or an encoder."""
    if x.ndim == 2:
        return Encoding("vectors", x.shape[1:])
    pixels: tuple[float, float] | None = (0, 1) if x.dtype == np.uint8 else None
    if pixels is None and isinstance(x, np.ndarray):
        pixels = (float(x.min()), float(x.max()))
    return Encoding("images", x.shape[1:], pixel_range=pixels)


def take_rows(x: Inputs, rows: np.ndarray) -> Inputs:
    """`x[rows]`, except that lazy rows stay unread."""
    return x.subset(rows) if isinstance(x, LazyRows) else x[rows]


def shift_and_scale(
    x: Inputs, embedding_numbers: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """What standardises each column, as `(x - shift) * scale`, from evenly spaced rows.

    Given `Encoding.embedding_numbers`, the columns of an embedding share one scale, and each
    embedding varies as much in all as the other columns do together. So neither drowns the other.
    """
    rows = np.linspace(0, len(x) - 1, min(len(x), ROWS_FOR_SCALING)).astype(int)
    sample = x[rows].astype(np.float64)
    # Columns of 0 and 1 keep their scale, since standardising a rare 1 would make it huge.
    unscaled = (sample.std(0) == 0) | ((sample == 0) | (sample == 1)).all(0)
    spread = np.where(unscaled, 1, sample.std(0))
    if embedding_numbers is not None:
        spread[embedding_numbers > 0] = 1
        variances = np.bincount(embedding_numbers, sample.var(0) / spread**2)
        target = max(variances[0], _MIN_EMBEDDING_VARIANCE)
        spread *= np.sqrt(np.where(variances > 0, variances / target, 1))[embedding_numbers]
    return sample.mean(0).astype(np.float32), (1 / spread).astype(np.float32)
