"""Level 2 by the proxy: one quota over all rows or batches, of which every domain keeps one."""

import jax
import jax.numpy as jnp
import numpy as np

from domi_jax.core.groups import ranks_within
from domi_jax.core.selection import PADDING
from domi_jax.sampling.kernels import dot
from domi_jax.sampling.programs import Program, bucket, pad
from domi_jax.strategies.allowance import Allowance
from domi_jax.strategies.ridge import algebra
from domi_jax.strategies.ridge.lift import WIDTH
from domi_jax.strategies.ridge.model import RidgeModel
from domi_jax.strategies.ridge.objectives import RidgeLoss
from domi_jax.strategies.ridge.search import Search

# Each random block of so many picks its own share, so the work grows in line with the rows.
LARGEST_BLOCK = 2048
MOST_BATCHES = 128


def keep_rows(
    model: RidgeModel, goal: algebra.Goal, rows: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Sorted places in `rows`."""
    teaching, turns = np.flatnonzero(model.teaching(rows)), np.full(len(rows), np.inf)
    wanted = min(share * len(rows) / max(len(teaching), 1), 1)
    for block in _blocks(teaching, LARGEST_BLOCK, rng):
        lifted = pad(model.lifted(rows[block]), 1 << (bucket(len(block), 256) - 1).bit_length())
        count = int(np.ceil(wanted * len(block)))
        found = np.asarray(order_rows(lifted, count, goal))[: len(block)]
        turns[block] = np.minimum(found, count) / len(block)
    return _first(turns, model.data.domain_ids[rows], share, rng)


def keep_batches(
    model: RidgeModel,
    goal: algebra.Goal,
    batch_rows: np.ndarray,
    share: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sorted places in `batch_rows`."""
    turns = np.ones(len(batch_rows))
    for block in _blocks(np.arange(len(batch_rows)), MOST_BATCHES, rng):
        batch, place = np.nonzero(batch_rows[block] != PADDING)
        groups = model.grouped(batch_rows[block][batch, place], batch, len(block))
        quota = Allowance(np.ones(len(block)), np.ceil(share * len(block)), [], groups.sizes > 0)
        picks = Search(RidgeLoss(groups, goal), quota, np.ones(len(block)), rng).extend([], quota)
        turns[block[picks]] = np.arange(len(picks)) / len(block)
    return _first(turns, model.data.domain_ids[batch_rows.max(axis=1)], share, rng)


def _blocks(items: np.ndarray, largest: int, rng: np.random.Generator) -> list[np.ndarray]:
    return np.array_split(rng.permutation(items), -(-len(items) // largest)) if len(items) else []


def _first(
    turns: np.ndarray, owners: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    ranked = np.lexsort((rng.random(len(turns)), turns))
    leading = ranks_within(owners[ranked]) == 0
    quota = max(round(share * len(turns)), np.count_nonzero(leading))
    return np.sort(ranked[np.argsort(~leading, kind="stable")[:quota]])


@Program
def order_rows(rows: jax.Array, count: int, goal: algebra.Goal) -> jax.Array:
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
