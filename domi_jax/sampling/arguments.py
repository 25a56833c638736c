"""Reading and checking what a caller passes: features, kernels, bandwidths, weights, rows."""

import math
import re
from collections.abc import Set

import numpy as np
import scipy.linalg
import scipy.sparse

from domi_jax.core.errors import DomiError, check_positive
from domi_jax.core.seeds import generator
from domi_jax.core.types import ArrayLike
from domi_jax.sampling.programs import check_memory

KERNELS = ("rbf", "laplace", "cosine", "tanimoto", "manhattan", "precomputed")
MEDIAN_ROWS = 2048  # the median distance is taken over the pairs of at most so many rows
DEFINITENESS_ROWS = 4096  # a larger precomputed kernel is checked on a sample of so many

RowNumbers = ArrayLike | Set[int] | int


def read_bandwidth(bandwidth: str | float) -> tuple[float, bool]:
    """A number, and whether it is a multiple of the median distance."""
    if not isinstance(bandwidth, str):
        check_positive("bandwidth", bandwidth)
        return float(bandwidth), False
    multiple = re.fullmatch(r"\s*(?:(.+)\*)?\s*median\s*", bandwidth)
    try:
        value = float((multiple[1] or 1) if multiple else bandwidth)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise DomiError(
            "bandwidth must be 'median', a multiple such as '0.5*median', or a number above 0, "
            f"not {bandwidth!r}"
        )
    return value, multiple is not None


def subsample(n: int, most: int, seed: int = 0) -> np.ndarray:
    """All of `n` rows, or a seeded `most` of them."""
    if n <= most:
        return np.arange(n)
    return np.sort(generator(seed, "subsample").choice(n, most, replace=False))


def read_numbers(option: str, values: object) -> np.ndarray:
    """`values` as a real array, without a copy where it already is one."""
    if hasattr(values, "detach"):  # a PyTorch tensor
        values = values.detach().cpu()
    if isinstance(values, scipy.sparse.sparray | scipy.sparse.spmatrix):
        work = f"a dense copy of the sparse {option} of shape {list(values.shape)}"
        check_memory(2 * math.prod(values.shape), work, "reduce its columns, as by TruncatedSVD")
        values = values.toarray()
    try:
        array = np.asarray(values)
        if array.dtype.kind in "OV" and array.dtype.name != "bfloat16":  # mixed table columns
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DomiError(f"{option} must be a rectangular array of real numbers") from error
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise DomiError(f"{option} must hold real numbers, not {array.dtype}")
    return array


def check_shape(shape: tuple[int, ...], kernel: str) -> None:
    if kernel == "precomputed" and (len(shape) != 2 or shape[0] != shape[1]):
        raise DomiError(f"a precomputed kernel must have the shape [n, n], not {list(shape)}")
    if len(shape) not in (1, 2) or 0 in shape:
        raise DomiError(f"features must have the shape [n, d] with n, d ≥ 1, not {list(shape)}")


def read_features(features: ArrayLike, kernel: str = "rbf") -> np.ndarray:
    """Finite `[n, d]` features, in their own dtype. A vector is one feature per row."""
    array = read_numbers("features", features)
    check_shape(array.shape, kernel)
    array = array.reshape(len(array), -1)
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise DomiError(
            f"features must be finite, but row {row} holds {array[row, column]} in column {column}"
        )
    return array


def check_kernel(matrix: np.ndarray) -> None:
    """Refuse a matrix that is asymmetric or indefinite by more than rounding explains."""
    rows = subsample(len(matrix), DEFINITENESS_ROWS)
    block = matrix if len(rows) == len(matrix) else matrix[np.ix_(rows, rows)]
    block = block / np.float64(max(abs(float(block.min())), abs(float(block.max()))) or 1)
    rounding = {"float16": 1e-3, "bfloat16": 8e-3}.get(matrix.dtype.name, 1e-4)
    skew = block - block.T
    if skew.max() > 10 * rounding:
        i, j = rows[list(np.unravel_index(skew.argmax(), skew.shape))]
        raise DomiError(
            f"a precomputed kernel must be symmetric, but [{i}, {j}] is {matrix[i, j]} "
            f"and [{j}, {i}] is {matrix[j, i]}"
        )
    block[np.diag_indices_from(block)] += rounding * max(float(np.linalg.norm(block)), 1)
    try:
        # JAX uses SciPy's LAPACK too. NumPy's has its own threads, which would keep spinning, and
        # slow the eigendecomposition that follows.
        scipy.linalg.cholesky(block.T, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        raise DomiError(
            "the precomputed kernel is indefinite (it has negative eigenvalues); if it holds "
            "distances D, pass exp(-D**2 / (2 * median(D)**2)) instead"
        ) from None


def read_per_row(option: str, values: ArrayLike, n: int) -> np.ndarray:
    """One finite number of at least 0 for each row, as float64."""
    array = read_numbers(option, values).astype(np.float64)
    if array.shape != (n,):
        raise DomiError(f"{option} must hold one number for each of {n} rows, not {array.shape}")
    bad = np.flatnonzero(~np.isfinite(array) | (array < 0))
    if len(bad):
        raise DomiError(
            f"{option} must be finite and at least 0, but row {bad[0]} has {array[bad[0]]}"
        )
    return array


def read_rows(option: str, rows: RowNumbers | None, n: int) -> np.ndarray:
    """Row numbers without repeats, in the order given."""
    if isinstance(rows, set | frozenset):
        rows = sorted(rows)
    array = read_numbers(option, [] if rows is None else rows).ravel()
    if len(array) and array.dtype.kind not in "iu":
        raise DomiError(f"{option} must hold whole row numbers, not {array.dtype} values")
    outside = array[(array < 0) | (array >= n)]
    if len(outside):
        raise DomiError(f"{option} names row {outside[0]}, but the rows are 0 to {n - 1}")
    return array[np.sort(np.unique(array, return_index=True)[1])].astype(np.int64)
