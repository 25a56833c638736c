"""The ridge model's linear algebra, on the host: its matrices are too small to repay compiling.

A row is [φ | y]: its lift, then its targets, of which there are none without labels. Rows of
zeros count for nothing, so they serve as padding. A set of rows is known by its `sums`, Φᵀ[Φ | Y].
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack

from domi_jax.core.threads import parallel_map
from domi_jax.strategies.ridge.lift import WIDTH

ROWS_AT_ONCE = 2048
STRIP = 64


class Goal(NamedTuple):
    """The rows that a model is judged on, scaled so that a model of no rows has a loss of 1.

    With labels the loss is the squared error, and without them the predictive variance.
    """

    gram: Any
    cross: Any
    strength: Any

    @classmethod
    def of(cls, sums: np.ndarray, squares: float, strength: float) -> "Goal":
        """`squares` is the sum of the squared targets."""
        total = squares if sums.shape[1] > WIDTH else np.trace(sums) / strength
        return cls(sums[:, :WIDTH] / (total or 1), sums[:, WIDTH:] / (total or 1), strength)


class Fit(NamedTuple):
    """A model, in the basis in which its A = ΦᵀΦ + λI is the identity.

    Attributes:
        basis: upper triangular, so that φ·basis is a row in that basis.
        weights, gram: W and the goal's G there.
        slope: half the loss's gradient in W.
    """

    basis: np.ndarray
    weights: np.ndarray
    gram: np.ndarray
    slope: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray, goal: Goal) -> "Fit":
        basis = lapack.dtrtri(_root(sums, goal.strength), lower=True)[0].T
        weights, gram = basis.T @ sums[:, WIDTH:], basis.T @ goal.gram @ basis
        slope = gram @ weights - basis.T @ goal.cross
        return cls(basis, weights, gram, slope)

    def rounded(self) -> "Fit":
        return Fit(*(np.ascontiguousarray(part, np.float32) for part in self))


def sums_of(rows: np.ndarray) -> np.ndarray:
    def of_part(at: int) -> np.ndarray:
        part = rows[at : at + ROWS_AT_ONCE].astype(np.float64)
        return (part.T @ part)[:WIDTH]

    parts = parallel_map(of_part, range(0, len(rows), ROWS_AT_ONCE))
    return sum(parts, np.zeros((WIDTH, rows.shape[1])))


def weights_of(sums: np.ndarray, strength: float) -> np.ndarray:
    return lapack.dpotrs(_root(sums, strength), sums[:, WIDTH:], lower=True)[0]


def loss(sums: np.ndarray, goal: Goal) -> float:
    if not goal.cross.size:
        lower = lapack.dpotri(_root(sums, goal.strength), lower=True)[0]
        return float(2 * np.sum(lower * goal.gram) - lower.diagonal() @ goal.gram.diagonal())
    weights = weights_of(sums, goal.strength)
    return float(1 + np.sum(weights * (goal.gram @ weights - 2 * goal.cross)))


def gains(candidates: np.ndarray, now: Fit) -> np.ndarray:
    """The fall in loss that each of `[n, m, row]` would bring, by Woodbury's identity.

    It is NaN where the precision of `now` does not suffice.
    """
    count, height, _ = candidates.shape
    rows = candidates.reshape(count * height, -1).astype(now.basis.dtype, copy=False)
    flat = np.empty((len(rows), WIDTH), rows.dtype)
    for end in range(STRIP, WIDTH + 1, STRIP):  # leaves out the zeros of the triangle
        strip = slice(end - STRIP, end)
        np.matmul(rows[:, :end], now.basis[:end, strip], out=flat[:, strip])
    lifted = flat.reshape(count, height, WIDTH)
    among = lifted @ lifted.mT
    among.reshape(count, -1)[:, :: height + 1] += 1
    if not now.weights.size:
        felt = (flat @ now.gram).reshape(lifted.shape) @ lifted.mT
        return np.trace(_solved(among, felt), axis1=1, axis2=2)
    errors = (rows[:, WIDTH:] - flat @ now.weights).reshape(count, height, -1)
    steps = _solved(among, errors).mT @ lifted
    bent = (steps.reshape(-1, WIDTH) @ now.gram).reshape(steps.shape)
    return -np.einsum("ntw,ntw->n", steps, 2 * now.slope.T + bent)


def _root(sums: np.ndarray, strength: float) -> np.ndarray:
    matrix = sums[:, :WIDTH].copy()
    matrix[np.diag_indices(WIDTH)] += strength
    return cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _solved(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """NumPy's batched solver takes three times as long. JAX's deadlocks when two threads use it."""
    solve, solved = lapack.get_lapack_funcs("posv", [matrices]), np.empty_like(right)
    for place, matrix in enumerate(matrices):
        _, found, failed = solve(matrix.T, right[place], lower=True, overwrite_a=True)
        solved[place] = np.nan if failed else found
    return solved
