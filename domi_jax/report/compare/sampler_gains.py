"""The figures of `compare`: each arm against random domains, at equal rows and as chosen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from domi_jax.core.records import RunRecord
from domi_jax.core.types import Name
from domi_jax.report.study.findings import paired_gain
from domi_jax.report.study.groups import RunGroup
from domi_jax.scoring.interval import Interval

_ROLES = ("baseline", "sampler", "control")


@dataclass(frozen=True, kw_only=True)
class Gain(Interval):
    """An arm's gain over random domains at equal rows, in points or in the label's units.

    Above 0 is better. `as_chosen` is the mean gain with all the rows of each arm.
    """

    as_chosen: float


@dataclass(frozen=True)
class ArmResult:
    """One arm of a comparison, at one size. Its figures are means over the seeds.

    Attributes:
        at_equal_rows, as_chosen: its gains over random domains, if it has such pairs.
    """

    runs: Sequence[RunRecord]
    score: float | None
    at_equal_rows: Interval | None
    as_chosen: Interval | None

    @property
    def name(self) -> str:
        """Without the suffix for the size, which its records have."""
        return self.runs[0].arm.partition(":")[0]

    @property
    def role(self) -> str:
        return self.runs[0].comparison["role"]

    @property
    def size(self) -> float:
        """The number of domains, or the budget."""
        return self.runs[0].comparison["size"]

    @property
    def rows(self) -> int:
        return round(np.mean([run.selection["rows"] for run in self.runs]))

    @property
    def equal_rows(self) -> int | None:
        """The rows that the arm and random domains were both cut to."""
        rows = [run.comparison["equal"]["rows"] for run in self.runs if "equal" in run.comparison]
        return round(np.mean(rows)) if rows else None

    @property
    def domains(self) -> list[tuple[Name, int]]:
        """The chosen domains, each with the number of seeds that chose it, the commonest first."""
        return Counter(name for run in self.runs for name in _domains_of(run)).most_common()

    @property
    def gain(self) -> Gain | None:
        if self.at_equal_rows is None or self.as_chosen is None:
            return None
        return Gain(**vars(self.at_equal_rows), as_chosen=self.as_chosen.mean)


@dataclass(frozen=True)
class SamplerComparison:
    """The arms that one learner was trained on. `group` holds the runs of no other learner."""

    group: RunGroup

    @property
    def learner(self) -> str:
        return self.group.backbones[0]

    @property
    def budget(self) -> float | None:
        return self.group.first.settings.get("select", {}).get("budget")

    @property
    def source_domains(self) -> int:
        """How many domains there were to choose from."""
        return self.group.first.comparison["domains"]

    @cached_property
    def samplers_tried(self) -> int:
        """Each sampler counts once for each size, since each is a chance of a false win."""
        return len({run.arm for run in self.group.records if run.comparison["role"] == "sampler"})

    @cached_property
    def arms(self) -> list[ArmResult]:
        """By size, and within it the baseline, the samplers and the controls. "all" comes last."""
        arms = map(self._arm_result, self.group.arms)
        return sorted(arms, key=lambda arm: (arm.name == "all", arm.size, _ROLES.index(arm.role)))

    @property
    def samplers(self) -> list[ArmResult]:
        return [arm for arm in self.arms if arm.role == "sampler"]

    @property
    def sizes(self) -> list[float]:
        return list(dict.fromkeys(arm.size for arm in self.arms))

    @property
    def all_domains(self) -> ArmResult | None:
        return next((arm for arm in self.arms if arm.name == "all"), None)

    @property
    def test_rows(self) -> int:
        """About how many different rows were tested on, over all seeds."""
        units = (unit for run in self.group.records for unit in run.units.items())
        return sum({name: int(rows) for name, (rows, _) in units}.values())

    def share_of_headroom(self, arm: ArmResult) -> float | None:
        """The arm's gain as a share of what all domains gain over the arm's random baseline."""
        baseline = self._baseline_of(arm)
        if not (arm.at_equal_rows and baseline and self.all_domains):
            return None
        headroom = paired_gain(self.all_domains.runs, baseline.runs, self.group.metric)
        return arm.at_equal_rows.mean / headroom.mean if headroom and headroom.mean > 0 else None

    def differs_from_random(self, arm: ArmResult) -> bool:
        """Whether, in some seed, the arm took other domains than the random choice."""
        baseline = self._baseline_of(arm)
        drawn = {run.seed: _domains_of(run) for run in (baseline.runs if baseline else ())}
        return any(_domains_of(run) != drawn.get(run.seed) for run in arm.runs)

    def random_curve(self) -> np.ndarray:
        """`[sizes, 2]`: a number of random domains and their score. It ends at all domains."""
        scores = {arm.size: arm.score for arm in self.arms if arm.role == "baseline"}
        if self.all_domains:
            scores[self.source_domains] = self.all_domains.score
        points = [(size, score) for size, score in scores.items() if score is not None]
        return np.array(sorted(points)).reshape(-1, 2)

    def random_domains_to_match(self, arm: ArmResult) -> float | None:
        """How many random domains first score as `arm` does: 0 or ∞ outside the sizes tried."""
        sizes, scores = self.random_curve().T
        if arm.score is None or len(self.sizes) < 2 or len(sizes) < 2:
            return None
        merits, goal = self.group.metric.sign * scores, self.group.metric.sign * arm.score
        if goal < merits[0] or goal > merits.max():
            return 0.0 if goal < merits[0] else np.inf
        reached = max(int(np.argmax(merits >= goal)), 1)
        around = slice(reached - 1, reached + 1)
        log_size = np.interp(goal, np.maximum.accumulate(merits[around]), np.log(sizes[around]))
        return float(np.exp(log_size))

    def _baseline_of(self, arm: ArmResult) -> ArmResult | None:
        baselines = arm.runs[0].baselines
        return next((other for other in self.arms if other.runs[0].arm in baselines), None)

    def _arm_result(self, arm: str) -> ArmResult:
        runs, scores = self.group.runs(self.learner, arm), self.group.scores(self.learner, arm)
        baseline_runs = [
            run for baseline in runs[0].baselines for run in self.group.runs(self.learner, baseline)
        ]
        comparisons = self.samplers_tried if runs[0].comparison["role"] == "sampler" else 1
        metric = self.group.metric
        return ArmResult(
            runs,
            score=float(np.mean(list(scores.values()))) if scores else None,
            at_equal_rows=paired_gain(runs, baseline_runs, metric, comparisons, at_equal_rows=True),
            as_chosen=paired_gain(runs, baseline_runs, metric, comparisons),
        )


def comparisons_in(group: RunGroup) -> list[SamplerComparison]:
    """One for each learner. There are none if the records are no comparison's, as in a study."""
    group = RunGroup([record for record in group.records if record.comparison])
    return [SamplerComparison(group.only([learner], group.arms)) for learner in group.backbones]


def _domains_of(run: RunRecord) -> list[Name]:
    return sorted({name for names in run.selection["lists"] for name in names})
