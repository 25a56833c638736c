"""The ridge model's linear algebra, in NumPy: its matrices are too small to repay compiling.

A *lifted row* is [φ | y]: the row's lift, then its responses, of which there are none without
labels. Rows of zeros count for nothing, so they serve as padding. A set of rows is known by its
*sums*, Φᵀ[Φ | Y]. Its model has the weights W = A⁻¹ΦᵀY, where A = ΦᵀΦ + λI and λ is the `strength`.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack

from domi_jax.core.threads import parallel_map
from domi_jax.strategies.ridge.lift import WIDTH

ROWS_AT_ONCE = 2048
COLUMNS_AT_ONCE = 64


class Goal(NamedTuple):
    """The rows that a model is scored on, scaled so that a model of no rows has a loss of 1.

    With labels the loss is the squared error, and without them the predictive variance.

    Attributes:
        gram: G = ΦᵀΦ of those rows.
        cross: their ΦᵀY.
    """

    gram: np.ndarray
    cross: np.ndarray
    strength: float

    @classmethod
    def of(cls, sums: np.ndarray, squares: float, strength: float) -> "Goal":
        """`squares` is the sum of the squared responses."""
        total = squares if sums.shape[1] > WIDTH else np.trace(sums) / strength
        return cls(sums[:, :WIDTH] / (total or 1), sums[:, WIDTH:] / (total or 1), strength)


class WhitenedFit(NamedTuple):
    """A fitted model, in the basis in which its A is the identity.

    Attributes:
        basis: upper triangular, so that φ·basis is a row in that basis.
        weights, gram: W and the goal's G in that basis.
        slope: half the gradient of the loss in W.
    """

    basis: np.ndarray
    weights: np.ndarray
    gram: np.ndarray
    slope: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray, goal: Goal) -> "WhitenedFit":
        basis = lapack.dtrtri(_cholesky(sums, goal.strength), lower=True)[0].T
        weights, gram = basis.T @ sums[:, WIDTH:], basis.T @ goal.gram @ basis
        slope = gram @ weights - basis.T @ goal.cross
        return cls(basis, weights, gram, slope)

    def in_float32(self) -> "WhitenedFit":
        return WhitenedFit._make(np.ascontiguousarray(matrix, np.float32) for matrix in self)


def sums_of(rows: np.ndarray) -> np.ndarray:
    """Φᵀ[Φ | Y] of lifted rows, in float64."""

    def sums_from(start: int) -> np.ndarray:
        part = rows[start : start + ROWS_AT_ONCE].astype(np.float64)
        return (part.T @ part)[:WIDTH]

    parts = parallel_map(sums_from, range(0, len(rows), ROWS_AT_ONCE))
    return sum(parts, np.zeros((WIDTH, rows.shape[1])))


def weights_of(sums: np.ndarray, strength: float) -> np.ndarray:
    return lapack.dpotrs(_cholesky(sums, strength), sums[:, WIDTH:], lower=True)[0]


def loss(sums: np.ndarray, goal: Goal) -> float:
    """The loss on `goal` of the model of the rows with these `sums`."""
    if not goal.cross.size:
        # The predictive variance is the trace of A⁻¹G. LAPACK gives only A⁻¹'s lower triangle.
        lower = lapack.dpotri(_cholesky(sums, goal.strength), lower=True)[0]
        return float(2 * np.sum(lower * goal.gram) - lower.diagonal() @ goal.gram.diagonal())
    weights = weights_of(sums, goal.strength)
    return float(1 + np.sum(weights * (goal.gram @ weights - 2 * goal.cross)))


def gains(candidates: np.ndarray, fit: WhitenedFit) -> np.ndarray:
    """The fall in loss that adding each of `[candidates, rows, lifted row]` would bring.

    By Woodbury's identity, a candidate's whitened rows Z change the weights by Zᵀ(I + ZZᵀ)⁻¹E,
    where E are their errors. The gain is NaN where the precision of `fit` does not suffice.
    """
    count, height, _ = candidates.shape
    rows = candidates.reshape(count * height, -1).astype(fit.basis.dtype, copy=False)
    flat = np.empty((len(rows), WIDTH), rows.dtype)
    for end in range(COLUMNS_AT_ONCE, WIDTH + 1, COLUMNS_AT_ONCE):  # skips the triangle's zeros
        columns = slice(end - COLUMNS_AT_ONCE, end)
        np.matmul(rows[:, :end], fit.basis[:end, columns], out=flat[:, columns])
    whitened = flat.reshape(count, height, WIDTH)
    capacitance = whitened @ whitened.mT
    capacitance.reshape(count, -1)[:, :: height + 1] += 1  # I + ZZᵀ
    if not fit.weights.size:
        leverage = (flat @ fit.gram).reshape(whitened.shape) @ whitened.mT
        return np.trace(_solve_each(capacitance, leverage), axis1=1, axis2=2)
    errors = (rows[:, WIDTH:] - flat @ fit.weights).reshape(count, height, -1)
    steps = _solve_each(capacitance, errors).mT @ whitened
    curvature = (steps.reshape(-1, WIDTH) @ fit.gram).reshape(steps.shape)
    return -np.einsum("ntw,ntw->n", steps, 2 * fit.slope.T + curvature)


def _cholesky(sums: np.ndarray, strength: float) -> np.ndarray:
    """The lower Cholesky factor of A."""
    matrix = sums[:, :WIDTH].copy()
    matrix[np.diag_indices(WIDTH)] += strength
    return cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _solve_each(matrices: np.ndarray, right_sides: np.ndarray) -> np.ndarray:
    """NumPy's batched solver takes three times as long. JAX's deadlocks when two threads use it."""
    solve, solutions = lapack.get_lapack_funcs("posv", [matrices]), np.empty_like(right_sides)
    for number, matrix in enumerate(matrices):
        _, solution, failed = solve(matrix.T, right_sides[number], lower=True, overwrite_a=True)
        solutions[number] = np.nan if failed else solution
    return solutions
