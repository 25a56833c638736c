"""Level 1: which domains to train on."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.progress import Progress, silent
from domi_jax.core.seeds import derive, generator
from domi_jax.core.selection import Selection
from domi_jax.sampling import SAMPLER_VERSION, Chooser, draw_schedule
from domi_jax.sampling.similarity import Similarity
from domi_jax.selection.allowance import Allowance
from domi_jax.selection.config import AIMED, SelectConfig
from domi_jax.selection.descriptions import DomainFeatures
from domi_jax.selection.proxy.model import Proxy
from domi_jax.selection.proxy.search import Search, gains_in_order
from domi_jax.training.batching import ranks_within, selection_of, shuffled_rows
from domi_jax.training.feed import Inputs

FEWEST_DRAWS = 200  # of which the proxy's lists are the best
DRAWS_PER_LIST = 10
MOST_GAINS = 4096  # picks; their kernel is factored in full


class Picks(NamedTuple):
    """Lists of domains in the order picked, and the gains of a single one."""

    lists: list[list[int]]
    details: dict[str, Any]
    gains: list[float]


def size_weights(sizes: np.ndarray) -> np.ndarray:
    """q² = size / mean size, at most 1.

    The noise in a domain's mean adds about 1/size to its squared distance from the others, which
    a determinant rewards; q² takes that back. The cap keeps mere bulk from being rewarded.
    """
    return np.sqrt(np.minimum(sizes / sizes.mean(), 1))


def choose_domains(
    data: DomainData,
    config: SelectConfig,
    seed: int,
    features: DomainFeatures,
    progress: Progress = silent,
) -> Selection:
    """All batches of the chosen domains."""
    allowance = config.allowance(data)
    everything = allowance.left(np.flatnonzero(allowance.allowed).tolist()) >= 0
    details: dict[str, Any] = {"features": None, "sampler_version": SAMPLER_VERSION}
    if config.sampler in AIMED:
        proxy = features.proxy(config, config.labels and config.sampler == "proxy")
        details["features"] = proxy.featurizer.name
        picks = _tried_out(proxy, config, features.target(config), allowance, seed, progress)
    else:
        means = np.zeros((len(data.domain_names), 1))
        if blind := config.sampler == "random" or everything:
            config = replace(config, kernel="rbf")
        else:
            means, details["features"] = features.means(config.distance), features.featurizer.name
        if config.schedule is not None:
            return replace(_scheduled(data, config, seed, means), details=details)
        config = replace(config, sampler="random") if blind else config
        picks = draw_lists(means, config, allowance, domain_weights(data, config), seed)
    length = min(map(len, picks.lists))  # a budget may fit more domains in one than in another
    lists = np.array([own[:length] for own in picks.lists])
    return replace(
        selection_of(data, lists, shuffled_rows(data, seed), config.batch_size),
        details=details | picks.details,
        order=[data.domain_names[domain] for domain in lists[0]] if len(lists) == 1 else [],
        gains=[float(f"{gain:.6g}") for gain in picks.gains],
    )


def domain_weights(data: DomainData, config: SelectConfig) -> np.ndarray | None:
    by_size = isinstance(config.weights, str) and config.weights == "size"
    return size_weights(data.domain_sizes) if by_size else config.given_weights(data)


def draw_lists(
    means: np.ndarray,
    config: SelectConfig,
    allowance: Allowance,
    weights: np.ndarray | None,
    seed: int,
) -> Picks:
    """By a sampler of `domi_jax.sampling`, or the user's own."""
    details: dict[str, Any] = {}
    kernel, rounds = config.kernel or "rbf", itertools.count()

    def draw(given: list[int]) -> np.ndarray:
        """For about as many domains as still fit."""
        chooser = Chooser(
            means,
            len(given) + allowance.room(given),
            config.sampler,
            weights=weights,
            include=given,
            exclude=np.setdiff1d(np.arange(len(means)), [*allowance.fitting(given), *given]),
            kernel=kernel,
            bandwidth=config.bandwidth,
            rank=config.rank,
            seed=seed,
        )
        again = [number] if (number := next(rounds)) else []
        drawn = chooser.draw(derive(seed, "domains", *again), config.lists)
        details.update(chooser.details | details)
        return drawn

    lists = [allowance.take(own) for own in draw(list(allowance.included))]
    if config.lists > 1:
        return Picks(lists, details, [])
    (picks,) = lists
    while len(allowance.fitting(picks)):
        picks = allowance.take(draw(picks)[0], picks)
    if "kernel" not in details or len(picks) > MOST_GAINS:
        return Picks([picks], details, [])
    among = Similarity(means[picks], kernel, details["bandwidth"] or "median").block(slice(None))
    root = np.linalg.cholesky(among + 1e-9 * np.eye(len(picks)))
    return Picks([picks], details, (root.diagonal() ** 2).round(6).tolist())


def gain_weights(proxy: Proxy, config: SelectConfig) -> np.ndarray:
    """Domains without a row to learn from come last."""
    given = config.given_weights(proxy.data)
    return (proxy.domains.sizes > 0) * (1.0 if given is None else (given / (given.max() or 1)) ** 2)


def _tried_out(
    proxy: Proxy,
    config: SelectConfig,
    target: Inputs | None,
    allowance: Allowance,
    seed: int,
    progress: Progress,
) -> Picks:
    objective = proxy.objective(config.sampler == "herding", target)
    details = {"sampler": config.sampler, "proxy": proxy.details}
    if config.lists == 1:
        rng = generator(seed, "shortlists")
        picks = Search(objective, allowance, gain_weights(proxy, config), rng).run(progress)
        return Picks([picks], details, gains_in_order(objective, picks))
    totals, draws = proxy.domains.totals, max(FEWEST_DRAWS, DRAWS_PER_LIST * config.lists)
    weights = domain_weights(proxy.data, config)
    drawn = draw_lists(
        totals / np.maximum(totals[:, -1:], 1),
        config.changed_to(sampler="dpp", lists=draws, kernel="rbf"),
        allowance,
        (proxy.domains.sizes > 0) * (1.0 if weights is None else weights),
        seed,
    )
    distinct = list({frozenset(own): own for own in drawn.lists}.values())
    distinct.sort(key=lambda own: objective.loss(objective.sums(own)))
    best = [distinct[number % len(distinct)] for number in range(config.lists)]
    return Picks(best, details | {"draws": draws}, [])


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
