"""Level 2: which batches, or single examples, of the chosen domains to keep."""

from dataclasses import replace
from functools import partial

import numpy as np

from domi_jax.backbones.erm import ERM
from domi_jax.core.data import DomainData
from domi_jax.core.seeds import derive, generator
from domi_jax.core.selection import PADDING, Selection
from domi_jax.sampling import Chooser, Sampler, choose
from domi_jax.selection.config import SelectConfig, domain_positions
from domi_jax.selection.descriptions import DomainFeatures, OfRows, group_means
from domi_jax.selection.featurizers import FEWEST_STEPS_PER_EPOCH
from domi_jax.selection.level1 import with_schedule
from domi_jax.selection.proxy import thinning
from domi_jax.selection.proxy.objectives import RidgeLoss
from domi_jax.training.batching import StepOrder, ranks_within, selection_of, shuffled_rows
from domi_jax.training.config import MOST_DOMAINS_PER_STEP, Run, TrainConfig
from domi_jax.training.result import Result, outputs

NEED_NO_ERM = ("random", "proxy")
MOST_REDRAWS = 100
# Choosing a share of n items costs n³, so larger groups are cut into random blocks.
LARGEST_BLOCK = 2048
LARGEST_BLOCK_OF_ROWS = 256


def erm_run(data: DomainData, chosen: Selection, config: SelectConfig, seed: int) -> Run | None:
    """The run whose features level 2 needs, if it needs any."""
    if not config.thins or config.level2_sampler in NEED_NO_ERM:
        return None
    slots = StepOrder.of(chosen, MOST_DOMAINS_PER_STEP, None, seed).slots
    # One pass over as many domains as a list holds: FISH's 30 lists need no 30-fold featurizer.
    share = len(chosen.lists[0]) / len(chosen.domains)
    steps = max(round(share * len(chosen.batch_rows) / slots), FEWEST_STEPS_PER_EPOCH)
    training = TrainConfig(config.model_for(data), config.erm_epochs, steps)
    return Run(data, chosen, ERM, training, derive(seed, "erm featurizer"))


def thin(
    data: DomainData,
    chosen: Selection,
    config: SelectConfig,
    seed: int,
    features: DomainFeatures,
    erm: Result | None,
) -> Selection:
    """`erm` is the outcome of `erm_run`."""
    if not config.thins:
        return chosen
    if config.level2_sampler == "proxy":
        return _thin_by_proxy(data, chosen, config, seed, features)
    of_rows: OfRows = _featureless if erm is None else partial(outputs, erm, "features", data.x)
    sampler = config.level2_sampler
    if config.examples is not None:
        return _thin_examples(data, chosen, config, seed, of_rows)
    batch, place = np.nonzero(chosen.batch_rows != PADDING)
    means = group_means(of_rows, chosen.batch_rows[batch, place], batch)
    if chosen.schedule is not None:
        kept = [
            batches[_share_of(means[batches], config.batches, sampler, derive(seed, "step", step))]
            for step, batches in enumerate(chosen.schedule)
        ]
        return with_schedule(chosen, np.array(kept))
    if config.scope == "global":
        keep, details = _across_domains(means, chosen.batch_domains, config.batches, sampler, seed)
    else:
        keep, details = _within_groups(means, chosen.batch_domains, config.batches, sampler, seed)
    return _with_batches(chosen, keep, details)


def _thin_by_proxy(
    data: DomainData, chosen: Selection, config: SelectConfig, seed: int, features: DomainFeatures
) -> Selection:
    proxy, rng = features.proxy(config, config.labels), generator(seed, "proxy blocks")
    objective = proxy.objective(False, features.target(config))
    assert isinstance(objective, RidgeLoss)
    details = {"proxy": proxy.details}
    if config.examples is None:
        keep = thinning.keep_batches(proxy, objective.goal, chosen.batch_rows, config.batches, rng)
        return _with_batches(chosen, keep, details)
    rows = _rows_of(data, chosen, seed)
    keep = thinning.keep_rows(proxy, objective.goal, rows, config.examples, rng)
    return _with_rows(data, chosen, rows[keep], details)


def _rows_of(data: DomainData, chosen: Selection, seed: int) -> np.ndarray:
    rows = shuffled_rows(data, seed)
    return rows[np.isin(rows, chosen.indices)]


def _with_rows(data: DomainData, chosen: Selection, rows: np.ndarray, details: dict) -> Selection:
    lists = np.array([domain_positions(data, "lists", names) for names in chosen.lists])
    return replace(
        selection_of(data, lists, rows, chosen.batch_rows.shape[1]),
        details=chosen.details | {"level2": details},
        order=chosen.order,
        gains=chosen.gains,
    )


def _with_batches(chosen: Selection, keep: np.ndarray, details: dict) -> Selection:
    return replace(
        chosen,
        batch_rows=chosen.batch_rows[keep],
        batch_domains=chosen.batch_domains[keep],
        details=chosen.details | {"level2": details},
    )


def _thin_examples(
    data: DomainData, chosen: Selection, config: SelectConfig, seed: int, of_rows: OfRows
) -> Selection:
    """Diverse examples within each class of each domain, dealt into new batches."""
    assert config.examples is not None
    rows = _rows_of(data, chosen, seed)
    cells = data.domain_ids[rows] * np.int64(data.strata.max() + 2) + data.strata[rows] + 1
    keep, details = _within_groups(
        of_rows(rows), cells, config.examples, config.level2_sampler, seed, LARGEST_BLOCK_OF_ROWS
    )
    return _with_rows(data, chosen, rows[keep], details)


def _within_groups(
    features: np.ndarray,
    groups: np.ndarray,
    share: float,
    sampler: str | Sampler,
    seed: int,
    largest: int = LARGEST_BLOCK,
) -> tuple[np.ndarray, dict]:
    """Sorted positions of a diverse `share` of each group, and the largest jitter that it took."""
    blocks = -(-np.bincount(groups)[groups] // largest)
    keys = groups * blocks.max() + ranks_within(groups) % blocks
    order = np.argsort(keys, kind="stable")
    kept, jitter = [], 0.0
    for number, members in enumerate(np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)):
        chooser = Chooser(features[members], _quota(share, len(members)), sampler)
        kept.append(members[chooser.draw(derive(seed, "group", number))[0]])
        jitter = max(jitter, chooser.details.get("jitter") or 0)
    return np.sort(np.concatenate(kept)), {"draws": len(kept), "jitter": jitter}


def _across_domains(
    means: np.ndarray, owners: np.ndarray, share: float, sampler: str | Sampler, seed: int
) -> tuple[np.ndarray, dict]:
    """One kernel over all batches, drawn until every domain keeps a batch."""
    domains = owners.max() + 1
    k = max(_quota(share, len(means)), int(domains))
    chooser = Chooser(means, k, sampler, seed=seed)
    for attempt in range(MOST_REDRAWS if sampler in ("dpp", "random") else 1):
        keep = chooser.draw(derive(seed, "batches", attempt))[0]
        if len(set(owners[keep])) == domains:
            return np.sort(keep), chooser.details | {"draws": attempt + 1}
    shuffled = generator(seed, "one of each").permutation(len(owners))
    one_each = shuffled[ranks_within(owners[shuffled]) == 0]
    chooser = Chooser(means, k, sampler, include=one_each, seed=seed)
    keep = chooser.draw(derive(seed, "batches"))[0]
    return np.sort(keep), chooser.details | {"conditioned": "on a random batch of each domain"}


def _share_of(features: np.ndarray, share: float, sampler: str | Sampler, seed: int) -> np.ndarray:
    return choose(features, _quota(share, len(features)), sampler, seed)


def _quota(share: float, total: int) -> int:
    return max(1, round(share * total))


def _featureless(rows: np.ndarray) -> np.ndarray:
    return np.zeros((len(rows), 1), np.float32)
