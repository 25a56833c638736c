"""95% intervals for figures that vary by seed, for one backbone and pooled over several.

An interval is widened so that `comparisons` of its kind hold all at once (Bonferroni).
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from domi_jax.scoring.interval import Interval, around, effective_count, t_quantile

BySeed = Mapping[int, float]
ByUnit = Mapping[str, tuple[float, float]]
"""For each test domain, or other unit of a test set, its rows and its value."""

_FEWEST_WORSE_UNITS = 5


def mean_estimate(values: Iterable[float], comparisons: int = 1) -> Interval:
    """Student's t interval for the mean of one or more independent values."""
    sample = np.fromiter(values, float)
    count = len(sample)
    if count == 1:
        return Interval(float(sample[0]))
    margin = t_quantile(count - 1, comparisons) * sample.std(ddof=1) / np.sqrt(count)
    return around(sample.mean(), margin, count)


def crossed_estimate(
    values: BySeed,
    units: Mapping[int, ByUnit],
    comparisons: int = 1,
    few_units_dominate: bool = False,
) -> Interval:
    """The mean of `values`, whose seeds draw their test sets from one pool of units.

    More seeds cannot average away what is peculiar to the pool, so the variance is clustered two
    ways, by seed and by unit (Cameron, Gelbach and Miller 2011). It is never below that by seed,
    and the fewer of the seeds and the effective units give the degrees of freedom. Where
    `few_units_dominate`, only those that sway the score count as degrees of freedom.
    """
    count, mean = len(values), float(np.mean(list(values.values())))
    if count == 1:
        return Interval(mean)
    names = dict.fromkeys(name for seed in values for name in units[seed])
    column_of = {name: column for column, name in enumerate(names)}
    weights, errors = np.zeros((2, count, len(names)))
    for row, (seed, value) in enumerate(values.items()):
        rows, scores = np.transpose(list(units[seed].values()))
        share, columns = rows / rows.sum(), [column_of[name] for name in units[seed]]
        weights[row, columns] = share / count
        errors[row, columns] = share / count * (scores - share @ scores + value - mean)

    def clustered(sums: np.ndarray, shares: np.ndarray) -> float:
        return float(np.sum(sums**2 / (1 - shares)))

    seed_variance = clustered(errors.sum(1), weights.sum(1))
    unit_variance, freedom = 0.0, count - 1.0
    if len(names) > 1:
        # Units are few and uneven, so their variance is the jackknife's, which errs upward.
        shares = weights.sum(0)
        by_unit = (errors.sum(0) / (1 - shares)) ** 2
        unit_variance = max(by_unit.sum() - clustered(errors, weights), 0)
        freedom = min(
            freedom,
            effective_count(shares) - 1,
            effective_count(by_unit) if few_units_dominate else np.inf,
        )
    return _interval(mean, count, seed_variance, unit_variance, freedom, comparisons)


def two_way_estimate(tables: Sequence[np.ndarray], comparisons: int = 1) -> Interval:
    """The mean over test sets that are given, not drawn. Each table is `[seeds, units]`.

    A test set's mean varies by seed and by which units it holds, as in a two-way analysis of
    variance. Satterthwaite's rule gives the degrees of freedom of their sum. Seeds that agree by
    chance do not lower it below what the residuals alone imply.
    """
    mean, seeds = float(np.mean([table.mean() for table in tables])), len(tables[0])
    if seeds == 1 or min(table.shape[1] for table in tables) == 1:
        return Interval(mean, count=seeds)
    variances, freedoms = np.zeros((2, len(tables), 2))
    for index, table in enumerate(tables):
        by_seed, by_unit, units = table.mean(1), table.mean(0), table.shape[1]
        residuals = table - by_seed[:, None] - by_unit + table.mean()
        residual = np.sum(residuals**2) / ((seeds - 1) * (units - 1)) / table.size
        of_seeds, of_units = by_seed.var(ddof=1) / seeds, by_unit.var(ddof=1) / units
        variances[index] = max(of_seeds, residual), max(of_units - residual, 0)
        freedoms[index] = seeds - 1, units - 1
    freedom = variances.sum() ** 2 / np.sum(variances**2 / freedoms) if variances.any() else np.inf
    seed_variance, unit_variance = variances.sum(0) / len(tables) ** 2
    return _interval(mean, seeds, seed_variance, unit_variance, freedom, comparisons)


def minimum_estimate(
    scores: Mapping[int, Mapping[str, tuple[float, float]]], comparisons: int = 1
) -> Interval:
    """The mean gain in the lowest of the units' scores, which are given for an arm and a baseline.

    The jackknife fails for a minimum, as one or two units sway it. So the variance of one unit's
    gain is taken from the worse half of the units, and counts as often as the same ones are lowest.
    """
    names = list(dict.fromkeys(name for units in scores.values() for name in units))
    missing = (np.nan, np.nan)
    table = np.array([[units.get(name, missing) for name in names] for units in scores.values()])
    lowest = np.nanmin(table, axis=1)
    values, count = lowest[:, 0] - lowest[:, 1], len(table)
    if count == 1 or len(names) == 1:
        return mean_estimate(values)
    shares = np.bincount(np.nanargmin(table, axis=1).ravel(), minlength=len(names)) / (2 * count)
    means = np.nanmean(table, axis=0)
    worse = np.argsort(means.sum(1), kind="stable")[: max(_FEWEST_WORSE_UNITS, len(names) // 2)]
    gains = means[:, 0] - means[:, 1]
    unit_variance = max(
        gains[worse].var(ddof=1) * np.sum(shares**2),
        np.sum((shares * (gains - gains[worse].mean())) ** 2),
    )
    seed_variance, freedom = values.var(ddof=1) / count, min(count, len(worse)) - 1
    return _interval(values.mean(), count, seed_variance, unit_variance, freedom, comparisons)


def _interval(
    mean: float,
    count: int,
    seed_variance: float,
    unit_variance: float,
    freedom: float,
    comparisons: int,
) -> Interval:
    """More seeds do not shrink `unit_variance`, so it sets the interval's floor."""
    quantile = t_quantile(max(freedom, 1), comparisons)
    margin = float(quantile * (seed_variance + unit_variance) ** 0.5)
    return around(mean, margin, count, floor=float(quantile * unit_variance**0.5))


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


def pooled_estimate(backbones: Iterable[BySeed]) -> Interval:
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
        return Interval(float(means.mean()), count=int(counts.sum()))

    residuals = np.where(present, values - means[:, None], 0.0)
    weights = 1 / (len(columns) * np.sqrt(counts * (counts - 1)))
    error = np.linalg.norm(weights @ residuals)
    # A backbone with few seeds may look steadier than it is, so its own variance may only
    # lower the degrees of freedom that equal variances would give.
    freedom = _degrees_of_freedom(present, weights**2)
    if error > 0:
        variances = (residuals**2).sum(axis=1) / (counts - 1)
        freedom = min(freedom, _degrees_of_freedom(present, weights**2 * variances))
    margin = t_quantile(freedom) * error
    return around(means.mean(), margin, int(counts.sum()))


def _degrees_of_freedom(present: np.ndarray, variances: np.ndarray) -> float:
    """Satterthwaite's tr(C)² / tr(C²), where C is the covariance of the seeds' error shares."""
    scaled = present.T * (variances / variances.max())
    covariance = np.diag(scaled.sum(axis=1)) - (scaled / present.sum(axis=1)) @ present
    return float(np.trace(covariance) ** 2 / np.sum(covariance**2))
