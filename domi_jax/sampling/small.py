"""The rejection scheme of `kdpp.py`, laid out for a small k: one quick draw, or thousands in step.

A row is proposed through one of the draw's eigenvectors, so a draw never visits all n rows.
`totals` holds the running sums of each eigenvector's squares; the other arguments are those of
`kdpp.draw`.
"""

import math
from functools import cache, reduce

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.sampling.kdpp import bar, pick_eigenvectors

SPARE = 1.3  # times the mean number of proposals
FINISHING = 5 / 6  # about the share of draws for which that is enough

Span = tuple[jax.Array, jax.Array]  # the projector off the rows so far, and the last direction


@cache
def uniforms_needed(most: int) -> int:
    """For a draw of at most `most` rows."""
    return most + 2 * math.ceil(SPARE * sum(most / left for left in range(1, most + 1)))


def draw_many(
    uniforms: jax.Array, table: jax.Array, vectors: jax.Array, totals: jax.Array, k: int
) -> jax.Array:
    """`[lists, proposals]`: the accepted rows, and -1. A list with k rows is a draw.

    `uniforms` is `[uniforms_needed(k), lists]` and `k` is static.
    """
    lists, (places, bars) = uniforms.shape[1], jnp.split(uniforms[k:], 2)
    starts = pick_eigenvectors(uniforms[:k], table, k) * vectors.shape[1]
    slots = jnp.floor(places * k)
    through = _take(starts, slots.astype(jnp.int32) * lists + jnp.arange(lists, dtype=jnp.int32))
    rows = _invert(totals, through, places * k - slots)
    span = jnp.broadcast_to(jnp.eye(k)[..., None], (k, k, lists)), jnp.zeros((k, lists))
    accepted = jax.lax.scan(_judge, span, (_take(vectors, starts + rows[:, None]), bars))[1]
    return jnp.where(accepted, rows, -1).T


def draw_one(
    uniforms: jax.Array,
    table: jax.Array,
    vectors: jax.Array,
    totals: jax.Array,
    k: jax.Array,
    most: int,
) -> jax.Array:
    """`int32[most]`: the accepted rows, then -1. With k rows it is a draw. `most` is static."""
    places, bars = jnp.split(uniforms[most:], 2)
    starts = pick_eigenvectors(uniforms[:most, None], table, k)[:, 0] * vectors.shape[1]
    State = tuple[jax.Array, jax.Array, jax.Array, Span]

    def propose(state: State) -> State:
        turn, count, drawn, span = state
        place = _take(places, turn) * k
        slot = place.astype(jnp.int32)
        row = _invert(totals, _take(starts, slot), place - slot)
        vector = jnp.where(np.arange(most) < k, _take(vectors, starts + row), 0)
        span, accepted = _judge(span, (vector, _take(bars, turn)))
        drawn = jnp.where(accepted & (np.arange(most) == count), row, drawn)
        return turn + 1, count + accepted, drawn, span

    def unfinished(state: State) -> jax.Array:
        return (state[0] < len(places)) & (state[1] < k)

    zero, span = jnp.int32(0), (jnp.asarray(np.eye(most)), jnp.zeros(most))
    return jax.lax.while_loop(unfinished, propose, (zero, zero, jnp.full(most, zero - 1), span))[2]


def _judge(span: Span, proposal: tuple[jax.Array, jax.Array]) -> tuple[Span, jax.Array]:
    # The projector takes the last direction in a turn late, which keeps XLA from computing that
    # direction once for each of its entries.
    (projector, direction), (vector, uniform) = span, proposal
    projector -= direction[:, None] * direction
    rest = _total(projector * vector[:, None])
    left = _total(rest**2)
    accepted = left > bar(uniform) * _total(vector**2)
    return (projector, rest / jnp.sqrt(jnp.where(accepted, left, jnp.inf))), accepted


def _total(terms: jax.Array) -> jax.Array:
    """Over the first axis. A written-out sum fuses, and a reduction does not."""
    return reduce(jax.lax.add, (terms[at] for at in range(len(terms))))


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
