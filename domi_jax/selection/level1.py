"""Level 1: which domains to train on."""

from dataclasses import replace

import numpy as np

from domi_jax.core.batches import batched_selection, shuffled_rows
from domi_jax.core.groups import ranks_within
from domi_jax.core.selection import Selection
from domi_jax.sampling import SAMPLER_VERSION
from domi_jax.selection.config import SelectConfig
from domi_jax.strategies import Pool
from domi_jax.strategies.base import Scheduling

_DETAILS = {"features": None, "sampler_version": SAMPLER_VERSION}


def choose_domains(pool: Pool, config: SelectConfig) -> Selection:
    """All batches of the chosen domains."""
    if config.schedule is not None:
        return _scheduled(pool, config)
    picks = config.strategy.pick(pool)
    length = min(map(len, picks.lists))  # a budget may fit more domains in one than in another
    lists = np.array([own[:length] for own in picks.lists])
    return replace(
        batched_selection(pool.data, lists, shuffled_rows(pool.data, pool.seed), config.batch_size),
        details=_DETAILS | picks.details,
        order=[pool.names[domain] for domain in lists[0]] if len(lists) == 1 else [],
        reasons={pool.names[d]: why for d, why in picks.reasons.items() if d in lists},
        gains=[float(f"{gain:z.6g}") for gain in picks.gains],
    )


def _scheduled(pool: Pool, config: SelectConfig) -> Selection:
    """A new draw for every step; a drawn domain gives its next batch."""
    assert config.schedule is not None and isinstance(config.strategy, Scheduling)
    data = pool.data
    batches = -(-data.domain_sizes // config.batch_size) * pool.allowance.allowed
    picks = config.strategy.schedule(pool, batches, config.schedule)
    drawn, domains = np.array(picks.lists), np.unique(picks.lists)
    selection = batched_selection(
        data, domains[None], shuffled_rows(data, pool.seed), config.batch_size
    )
    first = np.searchsorted(selection.batch_domains, np.searchsorted(domains, drawn))
    visit = ranks_within(drawn.ravel()).reshape(drawn.shape)
    selection = with_schedule(selection, first + visit % batches[drawn])
    return replace(selection, details=_DETAILS | picks.details)


def with_schedule(selection: Selection, schedule: np.ndarray) -> Selection:
    """`selection` cut down to the batches, and the domains, that `schedule` uses."""
    used, renumbered = np.unique(schedule, return_inverse=True)
    present, owners = np.unique(selection.batch_domains[used], return_inverse=True)
    return replace(
        selection,
        lists=[[selection.domains[i] for i in present]],
        batch_rows=selection.batch_rows[used],
        batch_domains=owners.astype(np.int32),
        schedule=renumbered.reshape(schedule.shape).astype(np.int32),
    )
