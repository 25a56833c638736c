"""Distances between domains, in memory that grows with their number and not with its square."""

from dataclasses import dataclass

import numpy as np

_DISTANCES_AT_ONCE = 2_000_000
_SAMPLE_SIZE = 1_500  # domains
_COVERAGE_WORK = 2e10  # multiply-adds, over all random draws
_MAINSTREAM_SHARE = 0.2  # of the domains: a cluster so large is not a group of outliers
_MIN_DOMAINS_FOR_OUTLIERS = 8


@dataclass(frozen=True)
class DomainSpace:
    """Domains as points, which are read in float64 blocks and relative to a centre.

    Attributes:
        features: `[domains, d]`.
        sample: some of the domains, which stand in for all where all would cost too much.
        centre: the median of the sample, which outliers cannot drag away.
    """

    features: np.ndarray
    sample: np.ndarray
    centre: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, rng: np.random.Generator) -> "DomainSpace":
        sample = np.sort(rng.choice(len(features), min(len(features), _SAMPLE_SIZE), replace=False))
        return cls(features, sample, np.median(features[sample].astype(float), axis=0))

    def points(self, rows: np.ndarray) -> np.ndarray:
        return self.features[rows] - self.centre

    def blocks(self, rows: np.ndarray, partners: int) -> list[np.ndarray]:
        """`rows` in blocks whose distances to `partners` points fit in memory."""
        size = max(1, _DISTANCES_AT_ONCE // max(partners, self.features.shape[1]))
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def nearest(self, rows: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `rows`, the nearest of `targets` and its distance."""
        anchors = self.points(targets)
        half_norms = 0.5 * np.sum(anchors**2, axis=1)
        nearest, distances = [], []
        for block in self.blocks(rows, len(targets)):
            points = self.points(block)
            nearest.append(np.argmin(half_norms - points @ anchors.T, axis=1))
            distances.append(np.linalg.norm(points - anchors[nearest[-1]], axis=1))
        return targets[np.concatenate(nearest)], np.concatenate(distances)


def principal_plane(space: DomainSpace, far: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The domains on the first two principal axes, and the share of variance that each shows.

    The `far` domains would squash the rest into a corner, so they take no part and stay at zero.
    """
    from scipy.linalg import eigh

    sample = space.points(np.setdiff1d(space.sample, far))
    mean = sample.mean(axis=0)
    sample -= mean
    wide = sample.shape[1] > len(sample)
    gram = sample @ sample.T if wide else sample.T @ sample
    variances, axes = eigh(gram, subset_by_index=(max(len(gram) - 2, 0), len(gram) - 1))
    if wide:
        axes = sample.T @ axes / np.sqrt(np.maximum(variances, 1e-300))
    axes = axes[:, ::-1]
    # An axis without variance is noise, and the sign of any axis is arbitrary.
    axes = axes * (variances[::-1] > 1e-12 * variances.max())
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    coordinates = np.zeros((len(space.features), 2))
    for block in space.blocks(np.setdiff1d(np.arange(len(coordinates)), far), 2):
        coordinates[block, : axes.shape[1]] = (space.points(block) - mean) @ axes
    total = np.trace(gram)
    shares = np.clip(variances[::-1] / total, 0, 1) if total else np.ones(1)
    return coordinates / (np.abs(coordinates).max() or 1), shares


def coverage(space: DomainSpace, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[1 + draws, 2]: the mean and 95th percentile of the distance to the nearest chosen domain.

    The first row is for `chosen`, and the others for random choices of as many domains.
    """
    count, width = space.features.shape
    draws = np.clip(
        _COVERAGE_WORK // (len(space.sample) * (len(chosen) + 30) * (width + 30)), 20, 200
    )
    choices = [chosen] + [rng.choice(count, len(chosen), replace=False) for _ in range(int(draws))]
    distances = np.array([space.nearest(space.sample, choice)[1] for choice in choices])
    return np.stack([distances.mean(axis=1), np.percentile(distances, 95, axis=1)], axis=1)


def isolation(space: DomainSpace, fewest: int = _MIN_DOMAINS_FOR_OUTLIERS) -> np.ndarray:
    """How isolated each domain is from the mainstream. Above 1, it is an outlier.

    It is the longest hop that the domain needs, hopping from domain to domain, to reach a fifth of
    them. So several cameras that are broken alike are all outliers, since each must make the same
    long hop, while the end of a smooth range gets there by short hops. The unit is twice the
    median of those hops or twice the median distance from the centre, whichever is larger. Among
    less than the `fewest` domains there are no outliers.
    """
    rows = np.arange(len(space.features))
    if len(rows) < fewest:
        return np.zeros(len(rows))
    sample = space.points(space.sample)
    hops = _longest_hops(_distances(sample, sample))
    radius = np.median(np.linalg.norm(sample, axis=1))
    if radius == 0:  # most domains are identical, which leaves no scale to judge by
        return np.zeros(len(rows))
    per_block = [
        np.maximum(_distances(space.points(block), sample), hops).min(axis=1)
        for block in space.blocks(rows, len(sample))
    ]
    return np.concatenate(per_block) / (2 * max(np.median(hops), radius))


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = np.sum(first**2, axis=1)[:, None] + np.sum(second**2, axis=1) - 2 * first @ second.T
    return np.sqrt(np.maximum(squares, 0))


def _longest_hops(distances: np.ndarray) -> np.ndarray:
    """The single-linkage height at which each point's cluster first holds the mainstream share."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    count = len(distances)
    merges = linkage(squareform(distances, checks=False), "single")
    mainstream_size = max(3, _MAINSTREAM_SHARE * count)
    hops = np.zeros(2 * count - 1)
    for node, (left, right, height, size) in reversed(list(enumerate(merges, start=count))):
        hops[[int(left), int(right)]] = height if size >= mainstream_size else hops[node]
    return hops[:count]
