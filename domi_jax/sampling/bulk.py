"""The rejection scheme of `kdpp.py`, laid out for thousands of small draws from one kernel.

The draws run in step, on the last axis, and each has the same number of proposals. A row is
proposed through one of the draw's eigenvectors, so a draw never visits all n rows.
"""

import math

import jax
import jax.numpy as jnp

from domi_jax.sampling.kdpp import bar, pick_eigenvectors

SPARE = 1.3  # times the mean number of proposals: enough for about five draws in six


def uniforms_needed(k: int) -> int:
    """For each draw."""
    return k + 2 * math.ceil(SPARE * sum(k / left for left in range(1, k + 1)))


def draw_many(
    uniforms: jax.Array, table: jax.Array, vectors: jax.Array, totals: jax.Array, k: int
) -> jax.Array:
    """`[lists, proposals]`: the accepted rows, and -1. A list with k rows is a draw.

    `uniforms` is `[uniforms_needed(k), lists]` and `k` is static. `totals` holds the running sums
    of each eigenvector's squares. The other arguments are those of `kdpp.draw`.
    """
    lists, (places, bars) = uniforms.shape[1], jnp.split(uniforms[k:], 2)
    starts = pick_eigenvectors(uniforms[:k], table, k) * vectors.shape[1]
    slots = jnp.floor(places * k)
    through = _take(starts, slots.astype(jnp.int32) * lists + jnp.arange(lists, dtype=jnp.int32))
    rows = _invert(totals, through, places * k - slots)
    State = tuple[jax.Array, jax.Array]

    def judge(state: State, proposal: State) -> tuple[State, jax.Array]:
        # The projector takes the last direction in a turn late, which keeps XLA from computing
        # that direction once for each of its entries. Written-out sums fuse; reductions do not.
        (projector, direction), (vector, uniform) = state, proposal
        projector -= direction[:, None] * direction
        rest = sum((projector[j] * vector[j] for j in range(1, k)), projector[0] * vector[0])
        left = sum(rest[j] ** 2 for j in range(k))
        accepted = left > bar(uniform) * sum(vector[j] ** 2 for j in range(k))
        return (projector, rest / jnp.sqrt(jnp.where(accepted, left, jnp.inf))), accepted

    start = jnp.broadcast_to(jnp.eye(k)[..., None], (k, k, lists)), jnp.zeros((k, lists))
    accepted = jax.lax.scan(judge, start, (_take(vectors, starts + rows[:, None]), bars))[1]
    return jnp.where(accepted, rows, -1).T


def _invert(totals: jax.Array, starts: jax.Array, targets: jax.Array) -> jax.Array:
    """Bisection, each target in the row of `totals` that begins at its flat index in `starts`."""
    found, span = starts, totals.shape[1]
    while span > 1:
        half = span // 2
        found += jnp.where(_take(totals, found + (half - 1)) <= targets, half, 0)
        span -= half
    return found - starts


def _take(array: jax.Array, flat: jax.Array) -> jax.Array:
    return array.ravel().at[flat].get(mode="promise_in_bounds", wrap_negative_indices=False)
