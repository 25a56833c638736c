"""The ridge model's jitted programs.

A row is [φ | y]: its lift, then its targets, of which there are none without labels. Rows of
zeros count for nothing, so they serve as padding. A set of rows is known by its `sums`, Φᵀ[Φ | Y].
"""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve

from domi_jax.sampling.kernels import dot
from domi_jax.sampling.programs import Program
from domi_jax.strategies.ridge.lift import WIDTH

ROWS_AT_ONCE = 4096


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
    """A⁻¹, W, and half the loss's gradient in W; without labels, A⁻¹GA⁻¹ in its place."""

    inverse: jax.Array
    weights: jax.Array
    slope: jax.Array


def sums_of(rows: np.ndarray) -> np.ndarray:
    sums = np.zeros((WIDTH, rows.shape[1]))
    for at in range(0, len(rows), ROWS_AT_ONCE):
        part = rows[at : at + ROWS_AT_ONCE].astype(np.float64)
        sums += part[:, :WIDTH].T @ part
    return sums


def _solve(sums: jax.Array, strength: float, right: jax.Array) -> jax.Array:
    root = jnp.linalg.cholesky(sums[:, :WIDTH] + strength * jnp.eye(WIDTH))
    return cho_solve((root, True), right)


@Program
def weights_of(sums: jax.Array, strength: float) -> jax.Array:
    return _solve(sums, strength, sums[:, WIDTH:])


@Program
def loss(sums: jax.Array, goal: Goal) -> jax.Array:
    if not goal.cross.size:
        return jnp.trace(_solve(sums, goal.strength, goal.gram))
    weights = _solve(sums, goal.strength, sums[:, WIDTH:])
    return 1 + jnp.sum(weights * (dot(goal.gram, weights) - 2 * goal.cross))


@Program
def fit(sums: jax.Array, goal: Goal) -> Fit:
    inverse = _solve(sums, goal.strength, jnp.eye(WIDTH))
    weights = dot(inverse, sums[:, WIDTH:])
    if not goal.cross.size:
        return Fit(inverse, weights, dot(dot(inverse, goal.gram), inverse))
    return Fit(inverse, weights, dot(goal.gram, weights) - goal.cross)


@Program
def gains(candidates: jax.Array, now: Fit, goal: Goal) -> jax.Array:
    """The fall in loss that each of `[n, m, row]` would bring, by Woodbury's identity."""
    chex.assert_shape(candidates, (None, None, WIDTH + goal.cross.shape[1]))

    def gain(rows: jax.Array) -> jax.Array:
        lifted, targets = jnp.split(rows.astype(jnp.float64), [WIDTH], axis=1)
        reach = dot(lifted, now.inverse)
        root = jnp.linalg.cholesky(jnp.eye(len(rows)) + dot(reach, lifted.T)), True
        if not targets.size:
            return jnp.trace(cho_solve(root, dot(dot(lifted, now.slope), lifted.T)))
        step = dot(cho_solve(root, targets - dot(lifted, now.weights)).T, reach)
        return -jnp.sum(step * (2 * now.slope.T + dot(step, goal.gram)))

    return jax.vmap(gain)(candidates)


@Program
def order_rows(rows: jax.Array, count: int, goal: Goal) -> jax.Array:
    """For each row, its turn among the first `count` picked; `len(rows)` for the others.

    A pick is a rank-one update of A⁻¹ and of four figures per row: its variance φᵀA⁻¹φ, its
    leverage on the goal φᵀA⁻¹GA⁻¹φ, its error, and the slope that it would move along.
    """
    lifted, targets = jnp.split(rows.astype(jnp.float64), [WIDTH], axis=1)
    State = tuple[jax.Array, ...]

    def pick(turn: jax.Array, state: State) -> State:
        turns, inverse, variance, leverage, error, slope = state
        gain = leverage / (1 + variance)
        if targets.size:
            gain = -(2 * (error * slope).sum(1) + (error**2).sum(1) * gain) / (1 + variance)
        best = jnp.argmax(jnp.where((turns == len(rows)) & (lifted[:, -1] > 0), gain, -jnp.inf))
        direction, damping = dot(inverse, lifted[best]), 1 + variance[best]
        along = dot(lifted, direction) / damping
        felt = dot(lifted, dot(inverse, dot(goal.gram, direction)))
        step = error[best] / damping
        return (
            turns.at[best].set(turn),
            inverse - jnp.outer(direction, direction / damping),
            variance - along**2 * damping,
            leverage - along * (2 * felt - along * leverage[best]),
            error - jnp.outer(along, error[best]),
            slope + jnp.outer(felt, step) - jnp.outer(along, slope[best] + leverage[best] * step),
        )

    reach = lifted / goal.strength
    start = (
        jnp.full(len(rows), len(rows)),
        jnp.eye(WIDTH) / goal.strength,
        (reach * lifted).sum(1),
        (dot(reach, goal.gram) * reach).sum(1),
        targets,
        -dot(reach, goal.cross),
    )
    return jax.lax.fori_loop(0, count, pick, start)[0]
