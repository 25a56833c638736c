"""Level 1: which domains to train on."""

from dataclasses import replace

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.seeds import derive
from domi_jax.core.selection import Selection
from domi_jax.sampling import SAMPLER_VERSION, Chooser, draw_schedule
from domi_jax.selection.config import SelectConfig
from domi_jax.selection.descriptions import DomainFeatures
from domi_jax.training.batching import ranks_within, selection_of, shuffled_rows


def size_weights(sizes: np.ndarray) -> np.ndarray:
    """q² = size / mean size, at most 1.

    The noise in a domain's mean adds about 1/size to its squared distance from the others, which
    a determinant rewards; q² takes that back. The cap keeps mere bulk from being rewarded.
    """
    return np.sqrt(np.minimum(sizes / sizes.mean(), 1))


def choose_domains(
    data: DomainData, config: SelectConfig, seed: int, features: DomainFeatures
) -> Selection:
    """All batches of the chosen domains."""
    k, weights = config.count(data), config.given_weights(data)
    if isinstance(config.weights, str) and config.weights == "size":
        weights = size_weights(data.domain_sizes)
    include, exclude = config.constraints(data)
    blind = config.sampler == "random" or k == len(data.domain_names) - len(exclude)
    means = np.zeros((len(data.domain_names), 1)) if blind else features.means(config.distance)
    featurizer = None if blind else features.featurizer.name
    details = {"features": featurizer, "sampler_version": SAMPLER_VERSION}
    if config.schedule is not None:
        return replace(_scheduled(data, config, seed, means), details=details)
    chooser = Chooser(
        means,
        k,
        "random" if blind else config.sampler,
        weights=weights,
        include=include,
        exclude=exclude,
        kernel="rbf" if blind else config.kernel or "rbf",
        bandwidth=config.bandwidth,
        rank=config.rank,
        seed=seed,
    )
    lists = chooser.draw(derive(seed, "domains"), config.lists)
    selection = selection_of(data, lists, shuffled_rows(data, seed), config.batch_size)
    return replace(selection, details=details | chooser.details)


def _scheduled(data: DomainData, config: SelectConfig, seed: int, means: np.ndarray) -> Selection:
    """A new draw for every step; a drawn domain gives its next batch."""
    assert config.schedule is not None
    batches = -(-data.domain_sizes // config.batch_size)
    batches[config.constraints(data)[1]] = 0
    drawn = draw_schedule(
        means,
        config.count(data),
        batches,
        config.schedule,
        derive(seed, "domains"),
        sampler=config.sampler,
        kernel=config.kernel or "rbf",
        bandwidth=config.bandwidth,
    )
    domains = np.unique(drawn)
    selection = selection_of(data, domains[None], shuffled_rows(data, seed), config.batch_size)
    first = np.searchsorted(selection.batch_domains, np.searchsorted(domains, drawn))
    visit = ranks_within(drawn.ravel()).reshape(drawn.shape)
    return with_schedule(selection, first + visit % batches[drawn])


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
