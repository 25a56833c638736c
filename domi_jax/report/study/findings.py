"""Every figure that a study's runs support. Its tables, verdict and CSV all come from here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import NotRequired, TypedDict

from domi_jax.core.records import RunRecord
from domi_jax.report.gains import VERDICTS
from domi_jax.report.parts import CsvRow, group_columns
from domi_jax.report.study.groups import RunGroup
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import Metric
from domi_jax.scoring.paired import (
    crossed_estimate,
    mean_estimate,
    minimum_estimate,
    paired_differences,
    pooled_estimate,
    spread_differences,
)

WIDTH_VERDICTS = {1: "wider", 0: "unresolved", -1: "narrower"}
SPREAD_CHANGE = "spread_change"  # in the standard deviation over seeds
ORACLE_EXCESS_CHANGE = "gap_change"  # in the maximal minus the test score
_VERDICTS_BY_QUANTITY = {
    "gain": VERDICTS,
    SPREAD_CHANGE: WIDTH_VERDICTS,
    ORACLE_EXCESS_CHANGE: WIDTH_VERDICTS,
}


@dataclass(frozen=True)
class StudyFinding:
    """One figure, in percent or points.

    Attributes:
        quantity: its name in table.csv, such as "test", "oracle_maximal" or "gain".
        backbones: one, or those that were pooled.
        published: the paper's figure for the same thing.
    """

    quantity: str
    backbones: tuple[str, ...]
    arm: str
    baseline: str | None
    interval: Interval
    published: float | None = None

    @property
    def is_pooled(self) -> bool:
        return len(self.backbones) > 1


def study_findings(group: RunGroup) -> list[StudyFinding]:
    findings = list(_means(group))
    for arm, baseline in group.comparisons:
        findings += differences(group, "gain", arm, baseline)
    if group.mirrors_table_1:
        for baseline in ("level0", "level1"):
            findings += differences(group, SPREAD_CHANGE, "level2", baseline)
            findings += differences(group, ORACLE_EXCESS_CHANGE, "level2", baseline)
    return findings


def _means(group: RunGroup) -> Iterator[StudyFinding]:
    for backbone in group.backbones:
        for arm in group.arms:
            if test := group.scores(backbone, arm):
                mean, published = mean_estimate(test.values()), group.published(backbone, arm)
                yield StudyFinding("test", (backbone,), arm, None, mean, published)
            if group.first.kind == "study" and (maximal := group.scores(backbone, arm, "maximal")):
                mean = mean_estimate(maximal.values())
                yield StudyFinding("oracle_maximal", (backbone,), arm, None, mean)


def differences(group: RunGroup, quantity: str, arm: str, baseline: str) -> list[StudyFinding]:
    """`arm` against `baseline` for each backbone that has pairs, and then pooled over several."""

    def by_seed(backbone: str, name: str) -> dict[int, float]:
        test = group.scores(backbone, name)
        if quantity == ORACLE_EXCESS_CHANGE:
            return paired_differences(group.scores(backbone, name, "maximal"), test)
        # Of an error such as RMSE less is better, and a gain above 0 must mean better.
        return {seed: group.metric.sign * score for seed, score in test.items()}

    def finding(backbones: tuple[str, ...], interval: Interval) -> StudyFinding:
        published = _published_gain(group, backbones, arm, baseline) if quantity == "gain" else None
        return StudyFinding(quantity, backbones, arm, baseline, interval, published)

    subtract = spread_differences if quantity == SPREAD_CHANGE else paired_differences
    findings, paired = [], {}
    for backbone in group.backbones:
        if values := subtract(by_seed(backbone, arm), by_seed(backbone, baseline)):
            paired[backbone] = values
            by_unit = _gain_by_unit(group, backbone, arm, baseline) if quantity == "gain" else None
            findings.append(finding((backbone,), by_unit or mean_estimate(values.values())))
    # One backbone with a single pair must not cost the others their pooled interval.
    pool = {backbone: values for backbone, values in paired.items() if len(values) > 1} or paired
    if len(pool) > 1:
        findings.append(finding(tuple(pool), pooled_estimate(pool.values())))
    return findings


def _gain_by_unit(group: RunGroup, backbone: str, arm: str, baseline: str) -> Interval | None:
    """A gain that allows for test domains that seeds share, if the runs were scored by domain."""
    runs = [run for run in group.runs(backbone, arm) if run.units]
    baseline_runs = [run for run in group.runs(backbone, baseline) if run.units]
    return paired_gain(runs, baseline_runs, group.metric)


def _published_gain(
    group: RunGroup, backbones: tuple[str, ...], arm: str, baseline: str
) -> float | None:
    gains = []
    for backbone in backbones:
        score, baseline_score = group.published(backbone, arm), group.published(backbone, baseline)
        if score is None or baseline_score is None:
            return None
        gains.append(score - baseline_score)
    return fmean(gains)


class RunScores(TypedDict):
    """A model's scores, under the keys that its record has.

    Attributes:
        test: None if the run diverged.
        units: for each test domain, or other independent unit, its rows and its share in `test`.
        own: where the metric is a minimum over domains, the score of each unit by itself.
    """

    test: float | None
    units: dict[str, list[float]]
    own: NotRequired[dict[str, float]]


def _scores_of(run: RunRecord) -> RunScores:
    return {"test": run.test, "units": run.units, "own": run.comparison.get("own", {})}


def paired_gain(
    runs: Iterable[RunRecord],
    baseline_runs: Iterable[RunRecord],
    metric: Metric,
    comparisons: int = 1,
    at_equal_rows: bool = False,
) -> Interval | None:
    """The gain in points of an arm's runs over the baseline's runs of the same seeds.

    Diverged runs are in no pair. The interval is wide enough for `comparisons` to hold at once.
    """
    scale = metric.sign * metric.scale
    baselines = {run.seed: run for run in baseline_runs}
    gains, unit_gains, unit_scores = {}, {}, {}
    for run in runs:
        # Only a side that lost rows was trained again. The other keeps its score as chosen.
        seed, retrained = run.seed, run.comparison.get("equal") if at_equal_rows else {}
        if retrained is None or seed not in baselines:
            continue
        arm: RunScores = retrained.get("arm", _scores_of(run))
        baseline: RunScores = retrained.get("baseline", _scores_of(baselines[seed]))
        if arm["test"] is None or baseline["test"] is None:
            continue
        gains[seed] = scale * (arm["test"] - baseline["test"])
        unit_gains[seed] = {
            unit: (rows, scale * (value - baseline["units"][unit][1]))
            for unit, (rows, value) in arm["units"].items()
        }
        if arm.get("own") and baseline.get("own"):
            unit_scores[seed] = {
                unit: (scale * score, scale * baseline["own"][unit])
                for unit, score in arm["own"].items()
            }
    if not gains:
        return None
    if len(unit_scores) == len(gains):
        return minimum_estimate(unit_scores, comparisons)
    return crossed_estimate(gains, unit_gains, comparisons, metric.is_minimum)


def findings_as_csv_rows(group: RunGroup, findings: Iterable[StudyFinding]) -> Iterator[CsvRow]:
    """A row for each finding, and then one for each arm and backbone that has diverged runs."""
    shared = group_columns(group.first)
    for finding in findings:
        interval, verdicts = finding.interval, _VERDICTS_BY_QUANTITY.get(finding.quantity, {})
        figures = {"value": interval.mean, "paper": finding.published}
        if interval.margin is not None:
            figures |= {"low": interval.low, "high": interval.high}
        yield {
            **shared,
            **{column: round(value, 4) for column, value in figures.items() if value is not None},
            "quantity": finding.quantity,
            "backbone": "pooled" if finding.is_pooled else finding.backbones[0],
            "arm": finding.arm,
            "baseline": finding.baseline,
            "count": interval.count,
            "verdict": verdicts.get(interval.sign),
        }
    for backbone in group.backbones:
        for arm in group.arms:
            runs = group.runs(backbone, arm)
            if diverged := sum(run.failure is not None for run in runs):
                counts: CsvRow = {"quantity": "diverged", "value": diverged, "count": len(runs)}
                yield shared | counts | {"backbone": backbone, "arm": arm}
