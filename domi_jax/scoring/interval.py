"""The one type of interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

NORMAL_QUANTILE = 1.959964
SKEW_FACTOR = 3.0
"""On a sample's skew. One that misses a long tail has both too low a mean and too little skew."""


@dataclass(frozen=True)
class Interval:
    """An estimate, and the range that holds the true value in 95% of cases.

    Attributes:
        low, high: infinite where nothing bounds it, as with a single seed.
        count: of the seeds or the rows that it rests on.
        floor: for a mean over seeds, the part of the margin that more seeds cannot remove.
    """

    mean: float
    low: float = -math.inf
    high: float = math.inf
    count: int = field(default=1, repr=False)
    floor: float = field(default=0.0, compare=False, repr=False)

    @property
    def margin(self) -> float | None:
        """Half its width, if it is bounded."""
        return half if math.isfinite(half := (self.high - self.low) / 2) else None

    @property
    def sign(self) -> int:
        """+1 or -1 if the whole interval lies on that side of zero, else 0."""
        return 1 if self.low > 0 else -1 if self.high < 0 else 0

    @property
    def verdict(self) -> str:
        """What the interval says, if it is that of a gain."""
        return {1: "better", -1: "worse", 0: "unresolved"}[self.sign]


def t_quantile(freedom: float, tries: int = 1) -> float:
    """The standard errors in a 95% margin, wide enough for `tries` to hold at once (Bonferroni)."""
    return stdtrit(freedom, 1 - (1 - 0.975) / tries)


def wilson(shares: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of Wilson's interval for each proportion. Even for 30 of 30, it has some width."""
    weight = NORMAL_QUANTILE**2 / sizes
    middle = (shares + weight / 2) / (1 + weight)
    margin = np.sqrt(weight * np.abs(shares * (1 - shares)) + weight**2 / 4) / (1 + weight)
    return np.clip(middle - margin, 0, shares), np.clip(middle + margin, shares, 1)


def score_margin(
    weight: ArrayLike, variance: ArrayLike, slope: ArrayLike, bend: float = 0.0
) -> np.ndarray:
    """The distance d from a mean to one end of its interval, where the variance changes with d.

    It solves d² = weight × (variance + slope × d − bend × d²), with `weight` = quantile² / rows.
    For a skewed number, the slope is its third moment over its variance.
    """
    square, linear = 1 + np.multiply(weight, bend), np.multiply(weight, slope) / 2
    return (linear + np.sqrt(linear**2 + square * np.multiply(weight, variance))) / square


def effective_count(weights: np.ndarray) -> float:
    """How many equal weights would tell as much (Kish 1965)."""
    return weights.sum() ** 2 / np.sum(weights**2) if weights.any() else np.inf


def around(mean: float, margin: float, count: int = 1, floor: float = 0.0) -> Interval:
    return Interval(float(mean), float(mean - margin), float(mean + margin), count, floor)


def stored_interval(interval: Interval) -> list[float | None]:
    """`[mean, low, high, count]` for JSON, with None for NaN and for the infinities."""
    ends = interval.mean, interval.low, interval.high
    return [*(end if math.isfinite(end) else None for end in ends), interval.count]


def restored_interval(stored: Sequence[Any]) -> Interval:
    """The reverse of `stored_interval`."""
    mean, low, high, count = stored
    return Interval(
        mean=math.nan if mean is None else mean,
        low=-math.inf if low is None else low,
        high=math.inf if high is None else high,
        count=count,
    )


def is_skewed(values: np.ndarray) -> bool:
    """Whether they have a long tail of large ones: a skewness above 1."""
    return bool(np.mean((values - values.mean()) ** 3) > values.std() ** 3)


def discovery_limit(chances: np.ndarray, level: float) -> float:
    """The largest of the `chances` that passes the rule of Benjamini and Hochberg (1995), or -1."""
    ordered = np.sort(chances)
    passing = ordered[ordered <= level * np.arange(1, len(ordered) + 1) / len(ordered)]
    return float(passing.max(initial=-1))
