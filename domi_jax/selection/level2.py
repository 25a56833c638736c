"""Level 2: which batches, or single examples, of the chosen domains to keep."""

from dataclasses import replace
from functools import partial

import numpy as np

from domi_jax.backbones.erm import ERM
from domi_jax.core.batches import StepOrder, batched_selection, shuffled_rows
from domi_jax.core.data import DomainData
from domi_jax.core.seeds import derive
from domi_jax.core.selection import Selection
from domi_jax.learners.base import Model
from domi_jax.learners.config import MOST_DOMAINS_PER_STEP, TrainConfig
from domi_jax.learners.network.run import NetworkRun
from domi_jax.selection.config import SelectConfig, domain_positions
from domi_jax.selection.level1 import with_schedule
from domi_jax.strategies import Pool
from domi_jax.strategies.features.descriptions import FeaturesOfRows
from domi_jax.strategies.features.invdann import FEWEST_STEPS_PER_EPOCH


def erm_run(
    data: DomainData, chosen: Selection, config: SelectConfig, seed: int
) -> NetworkRun | None:
    """The run whose features level 2 needs, if it needs any."""
    if not (config.has_level2 and config.thinning.needs_erm):
        return None
    slots = StepOrder.of(chosen, MOST_DOMAINS_PER_STEP, None, seed).slots
    # One pass over as many domains as a list holds: FISH's 30 lists need no 30-fold featurizer.
    share = len(chosen.lists[0]) / len(chosen.domains)
    steps = max(round(share * len(chosen.batch_rows) / slots), FEWEST_STEPS_PER_EPOCH)
    training = TrainConfig(config.model_for(data), config.erm_epochs, steps)
    return NetworkRun(data, chosen, training, derive(seed, "erm featurizer"), backbone=ERM)


def thin(pool: Pool, chosen: Selection, config: SelectConfig, erm: Model | None) -> Selection:
    """`erm` is the model of `erm_run`."""
    if not config.has_level2:
        return chosen
    data = pool.data
    of_rows: FeaturesOfRows = _featureless if erm is None else partial(erm.embed, data.x)
    if config.examples is not None:
        rows = shuffled_rows(data, pool.seed)
        rows = rows[np.isin(rows, chosen.indices)]
        keep, details = config.thinning.keep_rows(pool, rows, config.examples, of_rows)
        lists = np.array([domain_positions(data, "lists", names) for names in chosen.lists])
        dealt = batched_selection(data, lists, rows[keep], chosen.batch_rows.shape[1])
        batch_rows, owners = dealt.batch_rows, dealt.batch_domains
    else:
        keep, details = config.thinning.keep_batches(pool, chosen, config.batches, of_rows)
        if chosen.schedule is not None:
            return with_schedule(chosen, keep)
        batch_rows, owners = chosen.batch_rows[keep], chosen.batch_domains[keep]
    details = chosen.details | {"level2": details}
    return replace(chosen, batch_rows=batch_rows, batch_domains=owners, details=details)


def _featureless(rows: np.ndarray) -> np.ndarray:
    return np.zeros((len(rows), 1), np.float32)
