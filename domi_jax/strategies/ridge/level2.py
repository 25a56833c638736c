"""Level 2 by the proxy: the best share of all rows or batches, with at least one of each domain.

The items are cut into random blocks, and forward selection orders each block by itself, so that
the work grows linearly. An item's *priority* is its turn in that order, over its block's size.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.batches import PADDING
from domi_jax.core.groups import ranks_within
from domi_jax.method.domains import Allowance
from domi_jax.sampling.kernels import dot
from domi_jax.sampling.programs import Program, bucket, pad
from domi_jax.strategies.ridge import algebra
from domi_jax.strategies.ridge.lift import WIDTH
from domi_jax.strategies.ridge.model import RidgeModel
from domi_jax.strategies.ridge.objectives import RidgeLoss
from domi_jax.strategies.ridge.search import ForwardSearch

ROWS_PER_BLOCK = 2048
BATCHES_PER_BLOCK = 128


def best_rows(
    model: RidgeModel, goal: algebra.Goal, rows: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Sorted positions in `rows`. Rows that the model cannot learn from come last."""
    usable, priorities = np.flatnonzero(model.learns_from(rows)), np.full(len(rows), np.inf)
    share_of_usable = min(share * len(rows) / max(len(usable), 1), 1)
    for block in _random_blocks(usable, ROWS_PER_BLOCK, rng):
        power_of_two = 1 << (bucket(len(block), 256) - 1).bit_length()  # few shapes to compile
        lifted = pad(model.lifted(rows[block]), power_of_two)
        count = int(np.ceil(share_of_usable * len(block)))
        turns = np.asarray(order_rows(lifted, count, goal))[: len(block)]
        priorities[block] = np.minimum(turns, count) / len(block)
    return _top_share(priorities, model.data.domain_ids[rows], share, rng)


def best_batches(
    model: RidgeModel,
    goal: algebra.Goal,
    batch_rows: np.ndarray,
    share: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sorted positions in `batch_rows`."""
    priorities = np.ones(len(batch_rows))
    for block in _random_blocks(np.arange(len(batch_rows)), BATCHES_PER_BLOCK, rng):
        batch, place = np.nonzero(batch_rows[block] != PADDING)
        groups = model.grouped(batch_rows[block][batch, place], batch, len(block))
        ones = np.ones(len(block))
        quota = Allowance(ones, np.ceil(share * len(block)), included=[], allowed=groups.sizes > 0)
        picks = ForwardSearch(RidgeLoss(groups, goal), quota, ones, rng).extend([], quota)
        priorities[block[picks]] = np.arange(len(picks)) / len(block)
    return _top_share(priorities, model.data.domain_ids[batch_rows.max(axis=1)], share, rng)


def _random_blocks(items: np.ndarray, largest: int, rng: np.random.Generator) -> list[np.ndarray]:
    return np.array_split(rng.permutation(items), -(-len(items) // largest)) if len(items) else []


def _top_share(
    priorities: np.ndarray, domains: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """The sorted positions of each domain's first item, and then of the first of the others."""
    ranked = np.lexsort((rng.random(len(priorities)), priorities))
    first_of_domain = ranks_within(domains[ranked]) == 0
    quota = max(round(share * len(priorities)), np.count_nonzero(first_of_domain))
    return np.sort(ranked[np.argsort(~first_of_domain, kind="stable")[:quota]])


class _OrderingState(NamedTuple):
    """The ridge model of the rows picked so far, and four figures for every row under it."""

    turns: jax.Array
    inverse: jax.Array  # A⁻¹
    variance: jax.Array  # φᵀA⁻¹φ
    leverage: jax.Array  # on the goal: φᵀA⁻¹GA⁻¹φ
    error: jax.Array  # y − φᵀW
    slope: jax.Array  # half the loss's derivative, along the change in W that the row would make


@Program
def order_rows(rows: jax.Array, count: int, goal: algebra.Goal) -> jax.Array:
    """For each lifted row, its turn among the first `count` picks; `len(rows)` for the others.

    This is forward selection of single rows, where a pick is a rank-one update of the state.
    """
    phi, responses = jnp.split(rows.astype(jnp.float64), [WIDTH], axis=1)

    def pick(turn: jax.Array, state: _OrderingState) -> _OrderingState:
        variance, leverage, error, slope = state.variance, state.leverage, state.error, state.slope
        gain = leverage / (1 + variance)
        if responses.size:
            gain = -(2 * (error * slope).sum(1) + (error**2).sum(1) * gain) / (1 + variance)
        available = (state.turns == len(rows)) & (phi[:, -1] > 0)  # φ ends in 1, padding in 0
        best = jnp.argmax(jnp.where(available, gain, -jnp.inf))
        direction, damping = dot(state.inverse, phi[best]), 1 + variance[best]
        overlap = dot(phi, direction) / damping
        cross_leverage = dot(phi, dot(state.inverse, dot(goal.gram, direction)))
        step = error[best] / damping
        return _OrderingState(
            turns=state.turns.at[best].set(turn),
            inverse=state.inverse - jnp.outer(direction, direction / damping),
            variance=variance - overlap**2 * damping,
            leverage=leverage - overlap * (2 * cross_leverage - overlap * leverage[best]),
            error=error - jnp.outer(overlap, error[best]),
            slope=slope
            + jnp.outer(cross_leverage, step)
            - jnp.outer(overlap, slope[best] + leverage[best] * step),
        )

    inverse_phi = phi / goal.strength  # with no rows yet, A = λI
    start = _OrderingState(
        turns=jnp.full(len(rows), len(rows)),
        inverse=jnp.eye(WIDTH) / goal.strength,
        variance=(inverse_phi * phi).sum(1),
        leverage=(dot(inverse_phi, goal.gram) * inverse_phi).sum(1),
        error=responses,
        slope=-dot(inverse_phi, goal.cross),
    )
    return jax.lax.fori_loop(0, count, pick, start).turns
