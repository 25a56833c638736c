"""Partial Cholesky factors of a kernel: for conditioning on rows, and for Nyström's S ≈ FᵀF."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from domi_jax.sampling.similarity import Similarity

EXPLAINED = 1e-10  # a row with less than this share of its diagonal left adds no direction
PIVOTS_AT_ONCE = 128
ENTRIES_AT_ONCE = 2**18  # a block of the kernel that stays in the cache


class Factor(NamedTuple):
    """`rows` is F, `[rank, n]`; `residual` is the diagonal of the kernel that F leaves over."""

    rows: np.ndarray
    residual: np.ndarray


def condition(similarity: Similarity, given: np.ndarray, room: int = 0) -> tuple[Factor, int]:
    """The F for which S − FᵀF is the kernel given that the rows `given` are chosen.

    Returns F with `room` or more unwritten rows after it, and how many rows are written.
    """
    factor = Factor(np.empty((len(given) + room, len(similarity))), similarity.diagonal.copy())
    return factor, _extend(similarity, factor, 0, given) if len(given) else 0


def nystrom(
    similarity: Similarity,
    given: np.ndarray,
    weights: np.ndarray,
    rank: int,
    rng: np.random.Generator,
) -> Factor:
    """A factor of at most `rank` rows for the kernel conditioned on `given`: O(n·rank²).

    Landmarks are drawn by what is still unexplained (randomly pivoted Cholesky). Uniform ones
    would miss the small, remote groups that a DPP cares most about.
    """
    factor, start = condition(similarity, given, room=rank)
    size = start
    while size < start + rank and (odds := factor.residual * weights**2).any():
        count = min(PIVOTS_AT_ONCE, start + rank - size, int(np.count_nonzero(odds)))
        waits = rng.standard_exponential(len(odds))
        landmarks = np.argpartition(-odds / odds.max() / waits, count - 1)[:count]
        size = _extend(similarity, factor, size, landmarks)
    return Factor(factor.rows[start:size], factor.residual)


def _extend(similarity: Similarity, factor: Factor, size: int, pivots: np.ndarray) -> int:
    """Append a row to the first `size` for each independent pivot, and return the new size."""
    rows, residual = factor
    known = rows[:size, pivots]
    corner = similarity.block(pivots, pivots) - known.T @ known
    floor = EXPLAINED * similarity.diagonal[pivots].max() / 2
    triangle, order, count, _ = scipy.linalg.lapack.dpstrf(corner, tol=floor, lower=True)
    if count and corner.diagonal().max() > floor:
        order = order[:count] - 1
        kept, known = pivots[order], known[:, order].T
        inverse = np.linalg.inv(np.tril(triangle[:count, :count]))
        width = max(ENTRIES_AT_ONCE // count, 1024)
        for at in range(0, len(similarity), width):
            part = slice(at, at + width)
            block = similarity.block(kept, part)
            if size:
                block -= known @ rows[:size, part]
            new = np.matmul(inverse, block, out=rows[size : size + count, part])
            residual[part] -= np.einsum("rn,rn->n", new, new)
        size += count
    residual[pivots] = 0
    residual[residual < EXPLAINED * similarity.diagonal] = 0
    return size
