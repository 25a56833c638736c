"""The main direction in which domains differ: the first principal axis of their means."""

from typing import NamedTuple

import numpy as np

from domi_jax.core import geometry
from domi_jax.core.groups import group_means, ranks_within
from domi_jax.core.seeds import generator
from domi_jax.strategies.pool import Pool, representative_rows
from domi_jax.strategies.ridge.model import RidgeModel

FEWEST_DOMAINS = 4  # among fewer, a broken one cannot be told from an end
# A domain is tiny if it has fewer rows than this, or than this share of the median domain's.
FEWEST_ROWS, SMALLEST_SHARE = 4, 1 / 3
# The means must vary this many times as much as sampling noise alone would make them.
LEAST_SIGNAL_TO_NOISE = 1.5
# So many domains on each side get their means computed again, from so many times the rows.
REMEASURED_DOMAINS, REMEASURED_ROWS_FACTOR = 6, 5
LEAST_SHARE_TO_REMEASURE = 1 / 3
OUTER_SHARE = 0.2  # an end is sought among this share of the domains, on each side


class Direction(NamedTuple):
    """Tiny domains have noisy means, and outliers may be broken, so neither counts toward it.

    Attributes:
        domains: the other domains, in order along it.
        share: how much it explains of the variance between their means, beyond sampling noise.
        outliers: the domains that lie far from all others.
    """

    domains: np.ndarray
    share: float
    outliers: np.ndarray

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The outer domains of each side, the outermost first."""
        count = max(2, round(OUTER_SHARE * len(self.domains)))
        return self.domains[:count], self.domains[: -count - 1 : -1]


def main_direction(pool: Pool, model: RidgeModel) -> Direction:
    data = pool.data
    sizes = np.bincount(data.domain_ids[model.rows])
    fewest_rows = max(FEWEST_ROWS, SMALLEST_SHARE * np.median(sizes[sizes > 0]))
    domains = np.flatnonzero(sizes >= fewest_rows)
    if len(domains) < FEWEST_DOMAINS:
        return Direction(domains[:0], 0.0, domains[:0])
    half_means = _half_means(model, model.rows[np.isin(data.domain_ids[model.rows], domains)])
    direction = _principal_direction(domains, half_means)
    # The order of the outermost domains decides the ends, so measure them on more rows.
    ordered = direction.domains
    outermost = np.union1d(ordered[:REMEASURED_DOMAINS], ordered[-REMEASURED_DOMAINS:])
    outermost = outermost[data.domain_sizes[outermost] > sizes[outermost]]
    if not len(outermost) or direction.share < LEAST_SHARE_TO_REMEASURE:
        return direction
    is_outermost = np.isin(np.arange(len(data.domain_names)), outermost)
    per_domain = REMEASURED_ROWS_FACTOR * sizes.max()
    rows = representative_rows(data, is_outermost, per_domain, pool.features.seed)
    half_means[np.searchsorted(domains, outermost)] = _half_means(model, rows)
    return _principal_direction(domains, half_means)


def _half_means(model: RidgeModel, rows: np.ndarray) -> np.ndarray:
    """`[domains, 2, d]`: the means of two halves of each domain's `rows`.

    The halves of a domain differ only by sampling noise, so their difference measures it.
    """
    owners = np.unique(model.data.domain_ids[rows], return_inverse=True)[1]
    means = group_means(
        lambda part: model.lift.projection(model.featurizer.of_rows(part)),
        rows,
        2 * owners + ranks_within(owners) % 2,
    )
    return means.reshape(-1, 2, means.shape[1]).astype(float)


def _principal_direction(domains: np.ndarray, half_means: np.ndarray) -> Direction:
    space = geometry.DomainSpace.of(half_means.mean(1), generator(0, "main direction"))
    is_outlier = geometry.isolation(space, FEWEST_DOMAINS) > 1
    coordinates, axis_shares = geometry.principal_plane(space, np.flatnonzero(is_outlier))
    variance = space.features[~is_outlier].var(0, ddof=1).sum()
    # The halves' difference has four times the noise variance of their mean.
    noise = np.mean(np.sum(np.diff(half_means[~is_outlier], axis=1) ** 2, axis=2)) / 4
    share = 0.0
    if variance > LEAST_SIGNAL_TO_NOISE * noise:
        noise_per_axis = noise / half_means.shape[2]
        share = min((axis_shares[0] * variance - noise_per_axis) / (variance - noise), 1)
    order = np.argsort(coordinates[~is_outlier, 0], kind="stable")
    return Direction(domains[~is_outlier][order], float(share), domains[is_outlier])
