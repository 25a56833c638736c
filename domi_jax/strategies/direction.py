"""The main direction in which the means of domains differ."""

from typing import NamedTuple

import numpy as np

from domi_jax.core import geometry
from domi_jax.core.groups import group_means, ranks_within
from domi_jax.core.seeds import generator
from domi_jax.strategies.pool import Pool, described_rows
from domi_jax.strategies.ridge.model import RidgeModel

FEWEST_DOMAINS = 4  # among fewer, a broken one cannot be told from an end
FEWEST_ROWS, SMALLEST_SHARE = 4, 1 / 3  # of an end; the share is of the median domain's rows
ABOVE_CHANCE = 1.5  # the spread of the means over that which their rows alone would cause
CLOSER_LOOK, MORE_ROWS = 6, 5  # domains on each side, and by what factor


class Direction(NamedTuple):
    """Tiny domains have noisy means, and `far` ones may be broken, so neither has a say in it.

    Attributes:
        domains: the others, in order along it.
        share: of the variance between their means that chance does not explain.
    """

    domains: np.ndarray
    share: float
    far: np.ndarray


def main_direction(pool: Pool, model: RidgeModel) -> Direction:
    data = pool.data
    sizes = np.bincount(data.domain_ids[model.rows])
    fewest = max(FEWEST_ROWS, SMALLEST_SHARE * np.median(sizes[sizes > 0]))
    sound = np.flatnonzero(sizes >= fewest)
    if len(sound) < FEWEST_DOMAINS:
        return Direction(sound[:0], 0.0, sound[:0])
    halves = _halves(model, model.rows[np.isin(data.domain_ids[model.rows], sound)])
    found = _through(sound, halves)
    # The order of the outermost decides, so their means are made again from more rows.
    outer = np.union1d(found.domains[:CLOSER_LOOK], found.domains[-CLOSER_LOOK:])
    outer = outer[data.domain_sizes[outer] > sizes[outer]]
    if not len(outer) or found.share < 1 / 3:
        return found
    wanted = np.isin(np.arange(len(data.domain_names)), outer)
    rows = described_rows(data, wanted, MORE_ROWS * sizes.max(), pool.features.setting.seed)
    halves[np.searchsorted(sound, outer)] = _halves(model, rows)
    return _through(sound, halves)


def _halves(model: RidgeModel, rows: np.ndarray) -> np.ndarray:
    """`[domains, 2, d]`: the means of two halves of each domain's `rows`."""
    owners = np.unique(model.data.domain_ids[rows], return_inverse=True)[1]
    means = group_means(
        lambda some: model.lift.space(model.featurizer.of_rows(some)),
        rows,
        2 * owners + ranks_within(owners) % 2,
    )
    return means.reshape(-1, 2, means.shape[1]).astype(float)


def _through(domains: np.ndarray, halves: np.ndarray) -> Direction:
    space = geometry.DomainSpace.of(halves.mean(1), generator(0, "main direction"))
    far = geometry.isolation(space, FEWEST_DOMAINS) > 1
    places, shares = geometry.principal_plane(space, np.flatnonzero(far))
    spread = space.features[~far].var(0, ddof=1).sum()
    chance = np.mean(np.sum(np.diff(halves[~far], axis=1) ** 2, axis=2)) / 4
    share = 0.0
    if spread > ABOVE_CHANCE * chance:
        share = min((shares[0] * spread - chance / halves.shape[2]) / (spread - chance), 1)
    order = np.argsort(places[~far, 0], kind="stable")
    return Direction(domains[~far][order], float(share), domains[far])
