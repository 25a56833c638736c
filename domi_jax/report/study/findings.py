"""Every figure that a group of runs supports. Tables, the CSV and verdicts all come from here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean

from domi_jax.report.compare.sampler_gains import paired_gain, scores_of
from domi_jax.report.study.groups import Group
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.paired import (
    mean_estimate,
    paired_differences,
    pooled_estimate,
    spread_differences,
)

_VERDICTS = {
    "gain": {1: "better", -1: "worse"},
    "spread_change": {1: "wider", -1: "narrower"},
    "gap_change": {1: "wider", -1: "narrower"},
}


@dataclass(frozen=True)
class Finding:
    """One figure, in percent or points.

    Attributes:
        quantity: "test", "oracle_maximal", or one of the differences in `_VERDICTS`.
        backbones: one, or those that were pooled.
        published: the paper's figure for the same thing.
    """

    quantity: str
    backbones: tuple[str, ...]
    arm: str
    baseline: str | None
    estimate: Interval
    published: float | None = None

    @property
    def is_pooled(self) -> bool:
        return len(self.backbones) > 1

    @property
    def verdict(self) -> str | None:
        words = _VERDICTS.get(self.quantity)
        return None if words is None else words.get(self.estimate.sign, "unresolved")


def findings(group: Group) -> list[Finding]:
    found = list(_means(group))
    for arm, baseline in group.comparisons:
        found += gains(group, arm, baseline)
    if group.mirrors_table_1:
        for baseline in ("level0", "level1"):
            found += _differences(group, "spread_change", "level2", baseline)
            found += _differences(group, "gap_change", "level2", baseline)
    return found


def gains(group: Group, arm: str, baseline: str) -> list[Finding]:
    """The gain for each backbone that has pairs, and then the pooled one if there are several."""
    return _differences(group, "gain", arm, baseline)


def decimals(estimate: Interval) -> int:
    """One, or two where rounding would hide the margin or seem to put zero inside it."""
    if not estimate.margin:
        return 1
    touches_zero = estimate.sign != 0 and abs(estimate.mean) - estimate.margin < 0.1
    return 2 if touches_zero or estimate.margin < 0.05 else 1


def _means(group: Group) -> Iterator[Finding]:
    for backbone in group.backbones:
        for arm in group.arms:
            if test := group.scores(backbone, arm):
                published = group.published(backbone, arm)
                estimate = mean_estimate(test.values())
                yield Finding("test", (backbone,), arm, None, estimate, published)
            if group.first.kind == "study" and (peak := group.scores(backbone, arm, "maximal")):
                estimate = mean_estimate(peak.values())
                yield Finding("oracle_maximal", (backbone,), arm, None, estimate)


def _differences(group: Group, quantity: str, arm: str, baseline: str) -> list[Finding]:
    def gaps(backbone: str, arm: str) -> dict[int, float]:
        peak = group.scores(backbone, arm, "maximal")
        return paired_differences(peak, group.scores(backbone, arm))

    def finding(backbones: tuple[str, ...], estimate: Interval) -> Finding:
        published = _published_gain(group, backbones, arm, baseline) if quantity == "gain" else None
        return Finding(quantity, backbones, arm, baseline, estimate, published)

    def interval(backbone: str, values: dict[int, float]) -> Interval:
        """Where seeds draw their test domains from one pool, it allows for that."""
        ours, theirs = (
            {run.seed: scores_of(run) for run in group.runs(backbone, name) if run.units}
            for name in (arm, baseline)
        )
        pairs = {seed: (ours[seed], theirs[seed]) for seed in ours.keys() & theirs.keys()}
        crossed = (
            paired_gain(pairs, find_metric(group.first.metric)) if quantity == "gain" else None
        )
        return crossed or mean_estimate(values.values())

    measure: Callable[[str, str], dict[int, float]] = group.scores
    measure = gaps if quantity == "gap_change" else measure
    subtract = spread_differences if quantity == "spread_change" else paired_differences
    paired = {b: subtract(measure(b, arm), measure(b, baseline)) for b in group.backbones}
    paired = {backbone: values for backbone, values in paired.items() if values}
    found = [finding((b,), interval(b, values)) for b, values in paired.items()]
    # One backbone with a single pair must not cost the others their pooled interval.
    pool = {backbone: values for backbone, values in paired.items() if len(values) > 1} or paired
    if len(pool) > 1:
        found.append(finding(tuple(pool), pooled_estimate(pool.values())))
    return found


def _published_gain(
    group: Group, backbones: tuple[str, ...], arm: str, baseline: str
) -> float | None:
    differences = []
    for backbone in backbones:
        ours, theirs = group.published(backbone, arm), group.published(backbone, baseline)
        if ours is None or theirs is None:
            return None
        differences.append(ours - theirs)
    return fmean(differences)
