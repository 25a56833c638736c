"""The rejection sampler of `kdpp.py`, laid out for a small k: one quick draw, or thousands at once.

A proposal first takes one of the draw's k eigenvectors, and then a row by its square in that
vector, so a draw never visits all n rows. `cumulative` holds the running sums of each
eigenvector's squares; the other arguments are those of `kdpp.draw`.
"""

import math
from functools import cache, reduce

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.sampling.kdpp import acceptance_threshold, pick_eigenvectors

PROPOSAL_MARGIN = 1.3  # a draw gets this many times the mean number of proposals that it needs
SHARE_FINISHING = 5 / 6  # about the share of draws for which that is enough

Complement = tuple[jax.Array, jax.Array]
"""The projector away from the accepted rows, and the last direction, which it has yet to lose."""


@cache
def uniforms_needed(max_k: int) -> int:
    """One for each eigenvector, and two for each proposal."""
    mean_proposals = sum(max_k / missing for missing in range(1, max_k + 1))
    return max_k + 2 * math.ceil(PROPOSAL_MARGIN * mean_proposals)


def draw_many(
    uniforms: jax.Array, table: jax.Array, vectors: jax.Array, cumulative: jax.Array, k: int
) -> jax.Array:
    """`[lists, proposals]`: the accepted rows, and -1. A list with k rows is a draw.

    `uniforms` is `[uniforms_needed(k), lists]` and `k` is static.
    """
    lists, (to_propose, to_accept) = uniforms.shape[1], jnp.split(uniforms[k:], 2)
    # Where each picked eigenvector begins in the flattened `vectors`.
    starts = pick_eigenvectors(uniforms[:k], table, k) * vectors.shape[1]
    # The whole part of uniform × k names an eigenvector, and the fraction names a row.
    slots = jnp.floor(to_propose * k)
    flat_slots = slots.astype(jnp.int32) * lists + jnp.arange(lists, dtype=jnp.int32)
    rows = _inverse_cdf(cumulative, _take(starts, flat_slots), to_propose * k - slots)
    complement = jnp.broadcast_to(jnp.eye(k)[..., None], (k, k, lists)), jnp.zeros((k, lists))
    proposals = _take(vectors, starts + rows[:, None]), to_accept
    accepted = jax.lax.scan(_accept_or_reject, complement, proposals)[1]
    return jnp.where(accepted, rows, -1).T


def draw_one(
    uniforms: jax.Array,
    table: jax.Array,
    vectors: jax.Array,
    cumulative: jax.Array,
    k: jax.Array,
    max_k: int,
) -> jax.Array:
    """`int32[max_k]`: the accepted rows, then -1. With k rows it is a draw. `max_k` is static."""
    to_propose, to_accept = jnp.split(uniforms[max_k:], 2)
    starts = pick_eigenvectors(uniforms[:max_k, None], table, k)[:, 0] * vectors.shape[1]
    LoopState = tuple[jax.Array, jax.Array, jax.Array, Complement]

    def propose(state: LoopState) -> LoopState:
        turn, count, drawn, complement = state
        scaled = _take(to_propose, turn) * k
        slot = scaled.astype(jnp.int32)
        row = _inverse_cdf(cumulative, _take(starts, slot), scaled - slot)
        vector = jnp.where(np.arange(max_k) < k, _take(vectors, starts + row), 0)
        complement, accepted = _accept_or_reject(complement, (vector, _take(to_accept, turn)))
        drawn = jnp.where(accepted & (np.arange(max_k) == count), row, drawn)
        return turn + 1, count + accepted, drawn, complement

    def unfinished(state: LoopState) -> jax.Array:
        turn, count, _, _ = state
        return (turn < len(to_propose)) & (count < k)

    zero, complement = jnp.int32(0), (jnp.asarray(np.eye(max_k)), jnp.zeros(max_k))
    start = zero, zero, jnp.full(max_k, zero - 1), complement
    return jax.lax.while_loop(unfinished, propose, start)[2]


def _accept_or_reject(
    complement: Complement, proposal: tuple[jax.Array, jax.Array]
) -> tuple[Complement, jax.Array]:
    # The projector loses the last direction one turn late. Otherwise XLA would compute that
    # direction again for each of the projector's entries.
    (projector, direction), (vector, uniform) = complement, proposal
    projector -= direction[:, None] * direction
    residual = _unrolled_sum(projector * vector[:, None])
    unexplained = _unrolled_sum(residual**2)
    accepted = unexplained > acceptance_threshold(uniform) * _unrolled_sum(vector**2)
    return (projector, residual / jnp.sqrt(jnp.where(accepted, unexplained, jnp.inf))), accepted


def _unrolled_sum(terms: jax.Array) -> jax.Array:
    """Over the first axis. XLA fuses a written-out sum with its neighbours, but no reduction."""
    return reduce(jax.lax.add, (terms[index] for index in range(len(terms))))


def _inverse_cdf(cumulative: jax.Array, starts: jax.Array, targets: jax.Array) -> jax.Array:
    """Bisects for each target, in the row of `cumulative` that begins at its flat `starts`."""
    low, span = starts, cumulative.shape[1]
    while span > 1:
        half = span // 2
        low += jnp.where(_take(cumulative, low + (half - 1)) <= targets, half, 0)
        span -= half
    return low - starts


def _take(array: jax.Array, flat: jax.Array) -> jax.Array:
    return array.ravel().at[flat].get(mode="promise_in_bounds", wrap_negative_indices=False)
