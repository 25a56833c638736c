"""95% intervals for figures that vary by seed, for one backbone and pooled over several."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

BySeed = Mapping[int, float]
ByUnit = Mapping[str, tuple[float, float]]
"""For each test domain, or other unit of a test set, its rows and its value."""

Pair = tuple[float, float]

_UPPER_QUANTILE = 0.975
_FEWEST_UNITS = 5


@dataclass(frozen=True)
class Estimate:
    """A mean of `count` values, and half the width of its 95% interval (None for one seed).

    `floor` is the part of the margin that more seeds cannot remove: that of the test set.
    """

    mean: float
    margin: float | None
    count: int
    floor: float = field(default=0.0, compare=False)

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.margin is None else (self.mean - self.margin, self.mean + self.margin)

    @property
    def sign(self) -> int:
        """+1 or -1 if the whole interval lies on that side of zero, else 0: unresolved."""
        resolved = self.margin is not None and abs(self.mean) > self.margin
        return int(np.sign(self.mean)) if resolved else 0


def mean_estimate(values: Iterable[float]) -> Estimate:
    """Student's t interval for the mean of one or more independent values."""
    sample = np.fromiter(values, float)
    count = len(sample)
    if count == 1:
        return Estimate(float(sample[0]), None, 1)
    margin = stdtrit(count - 1, _UPPER_QUANTILE) * sample.std(ddof=1) / np.sqrt(count)
    return Estimate(float(sample.mean()), float(margin), count)


def crossed_estimate(
    values: BySeed, units: Mapping[int, ByUnit], tries: int = 1, lumpy: bool = False
) -> Estimate:
    """The mean of `values`, whose seeds draw their test sets from one pool of units.

    More seeds cannot average away what is peculiar to the pool, so the variance is clustered two
    ways, by seed and by unit (Cameron, Gelbach and Miller 2011). It is never below that by seed,
    and the fewer of the seeds and the effective units give the degrees of freedom. The interval
    is wide enough for `tries` of them to hold all at once (Bonferroni). For a `lumpy` score,
    only the units that sway it count as degrees of freedom.
    """
    count, mean = len(values), float(np.mean(list(values.values())))
    if count == 1:
        return Estimate(mean, None, 1)
    names = {name: i for i, name in enumerate({n: 0 for seed in values for n in units[seed]})}
    weights, errors = np.zeros((2, count, len(names)))
    for row, (seed, value) in enumerate(values.items()):
        rows, own = np.transpose(list(units[seed].values()))
        share, columns = rows / rows.sum(), [names[name] for name in units[seed]]
        weights[row, columns] = share / count
        errors[row, columns] = share / count * (own - share @ own + value - mean)

    def clustered(sums: np.ndarray, shares: np.ndarray) -> float:
        return float(np.sum(sums**2 / (1 - shares)))

    by_seed, lasting, freedom = clustered(errors.sum(1), weights.sum(1)), 0.0, count - 1.0
    if len(names) > 1:
        # Units are few and uneven, so theirs is the jackknife's variance, which errs upward.
        shares = weights.sum(0)
        by_unit = (errors.sum(0) / (1 - shares)) ** 2
        lasting = max(by_unit.sum() - clustered(errors, weights), 0)
        freedom = min(freedom, _effective(shares) - 1, _effective(by_unit) if lumpy else np.inf)
    return _estimate(mean, count, (by_seed, lasting), freedom, tries)


def minimum_estimate(scores: Mapping[int, Mapping[str, Pair]], tries: int = 1) -> Estimate:
    """The mean gain in the lowest of the units' scores, which are given for an arm and a baseline.

    The jackknife fails for a minimum, as one or two units sway it. So the variance of one unit's
    gain is taken from the worse half of the units, and counts as often as the same ones are lowest.
    """
    names = list({name: 0 for own in scores.values() for name in own})
    missing = (np.nan, np.nan)
    table = np.array([[own.get(name, missing) for name in names] for own in scores.values()])
    lowest = np.nanmin(table, axis=1)
    values, count = lowest[:, 0] - lowest[:, 1], len(table)
    if count == 1 or len(names) == 1:
        return mean_estimate(values)
    shares = np.bincount(np.nanargmin(table, axis=1).ravel(), minlength=len(names)) / (2 * count)
    means = np.nanmean(table, axis=0)
    worse = np.argsort(means.sum(1), kind="stable")[: max(_FEWEST_UNITS, len(names) // 2)]
    gains = means[:, 0] - means[:, 1]
    lasting = max(
        gains[worse].var(ddof=1) * np.sum(shares**2),
        np.sum((shares * (gains - gains[worse].mean())) ** 2),
    )
    variances = values.var(ddof=1) / count, lasting
    return _estimate(values.mean(), count, variances, min(count, len(worse)) - 1, tries)


def _estimate(
    mean: float, count: int, variances: tuple[float, float], freedom: float, tries: int
) -> Estimate:
    """Of the two `variances`, the second does not shrink with more seeds."""
    quantile = stdtrit(max(freedom, 1), 1 - (1 - _UPPER_QUANTILE) / tries)
    margin, floor = (float(quantile * each**0.5) for each in (sum(variances), variances[1]))
    return Estimate(float(mean), margin, count, floor)


def _effective(weights: np.ndarray) -> float:
    """How many equal weights would be as concentrated."""
    return weights.sum() ** 2 / np.sum(weights**2) if weights.any() else np.inf


def paired_differences(arm: BySeed, baseline: BySeed) -> dict[int, float]:
    """`arm` minus `baseline`, for the seeds that both have."""
    return {seed: arm[seed] - baseline[seed] for seed in sorted(arm.keys() & baseline.keys())}


def spread_differences(arm: BySeed, baseline: BySeed) -> dict[int, float]:
    """Jackknife pseudo-values of sd(`arm`) - sd(`baseline`), to be treated like paired gains.

    They are shifted so that their mean is that difference. Under four shared seeds give none.
    """
    seeds = sorted(arm.keys() & baseline.keys())
    if len(seeds) < 4:
        return {}
    pairs = np.array([[arm[seed], baseline[seed]] for seed in seeds])

    def difference(rows: np.ndarray) -> float:
        return float(np.subtract(*rows.std(axis=0, ddof=1)))

    without = np.array([difference(np.delete(pairs, row, axis=0)) for row in range(len(seeds))])
    values = difference(pairs) - (len(seeds) - 1) * (without - without.mean())
    return dict(zip(seeds, values.tolist(), strict=True))


def pooled_estimate(backbones: Iterable[BySeed]) -> Estimate:
    """The mean of the backbones' means, each weighing the same whatever its number of seeds.

    The runs of one seed share their data, so the seed is the independent unit: the variance is
    the sum over seeds of that seed's squared share of the error (cluster-robust, with the CR2
    correction). When all backbones have the same seeds, this is exactly the t interval of the
    per-seed means. There is no interval if some backbone has a single seed.
    """
    columns = list(backbones)
    seeds = sorted({seed for column in columns for seed in column})
    values = np.array([[column.get(seed, np.nan) for seed in seeds] for column in columns])
    present = ~np.isnan(values)
    counts, means = present.sum(axis=1), np.nanmean(values, axis=1)
    if counts.min() < 2:
        return Estimate(float(means.mean()), None, int(counts.sum()))

    residuals = np.where(present, values - means[:, None], 0.0)
    weights = 1 / (len(columns) * np.sqrt(counts * (counts - 1)))
    error = np.linalg.norm(weights @ residuals)
    # A backbone with few seeds may look steadier than it is, so its own variance may only
    # lower the degrees of freedom that equal variances would give.
    freedom = _degrees_of_freedom(present, weights**2)
    if error > 0:
        variances = (residuals**2).sum(axis=1) / (counts - 1)
        freedom = min(freedom, _degrees_of_freedom(present, weights**2 * variances))
    margin = stdtrit(freedom, _UPPER_QUANTILE) * error
    return Estimate(float(means.mean()), float(margin), int(counts.sum()))


def _degrees_of_freedom(present: np.ndarray, variances: np.ndarray) -> float:
    """Satterthwaite's tr(C)² / tr(C²), where C is the covariance of the seeds' error shares."""
    scaled = present.T * (variances / variances.max())
    covariance = np.diag(scaled.sum(axis=1)) - (scaled / present.sum(axis=1)) @ present
    return float(np.trace(covariance) ** 2 / np.sum(covariance**2))
