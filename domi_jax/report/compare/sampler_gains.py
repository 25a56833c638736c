"""The figures of one comparison: each arm against random domains, at equal rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from domi_jax.core.records import RunRecord
from domi_jax.core.types import Name
from domi_jax.report.study.groups import Group
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import Metric, find_metric
from domi_jax.scoring.paired import crossed_estimate, minimum_estimate

Scores = dict[str, Any]
"""A run's `test` score and its `units`; for a minimum, also the units' `own` scores."""


@dataclass(frozen=True, kw_only=True)
class Gain(Interval):
    """An arm's gain over random domains at equal rows, in points or in the label's units.

    Above 0 is better. `as_chosen` is the mean gain with all the rows of each arm.
    """

    as_chosen: float


@dataclass(frozen=True)
class Line:
    """One arm of a comparison, at one size. Its figures are means over the seeds."""

    runs: Sequence[RunRecord]
    score: float | None
    equal: Interval | None = None
    as_chosen: Interval | None = None

    @property
    def name(self) -> str:
        """Without the size that tells its records apart."""
        return self.runs[0].arm.partition(":")[0]

    @property
    def role(self) -> str:
        return self.runs[0].comparison["role"]

    @property
    def size(self) -> Any:
        return self.runs[0].comparison["size"]

    @property
    def rows(self) -> int:
        return round(np.mean([run.selection["rows"] for run in self.runs]))

    @property
    def equal_rows(self) -> int | None:
        rows = [run.comparison["equal"]["rows"] for run in self.runs if "equal" in run.comparison]
        return round(np.mean(rows)) if rows else None

    @property
    def domains(self) -> list[tuple[Name, int]]:
        """The chosen domains, each with its number of seeds, the commonest first."""
        return Counter(name for run in self.runs for name in _domains_of(run)).most_common()

    @property
    def gain(self) -> Gain | None:
        if self.equal is None or self.as_chosen is None:
            return None
        return Gain(**vars(self.equal), as_chosen=self.as_chosen.mean)


@dataclass(frozen=True)
class Judgement:
    """Of the runs of one group and one learner."""

    group: Group

    @classmethod
    def all_of(cls, group: Group) -> list["Judgement"]:
        """None for a study, or for a comparison whose records hold no scores at equal rows."""
        group = Group([record for record in group.records if record.comparison])
        return [cls(group.only([learner], group.arms)) for learner in group.backbones]

    @property
    def learner(self) -> str:
        return self.group.backbones[0]

    @property
    def metric(self) -> Metric:
        return find_metric(self.group.first.metric)

    @property
    def budget(self) -> float | None:
        return self.group.first.settings.get("select", {}).get("budget")

    @cached_property
    def tries(self) -> int:
        """The samplers, at all their sizes: each is a chance of a false win."""
        return len({r.arm for r in self.group.records if r.comparison["role"] == "sampler"})

    @cached_property
    def lines(self) -> list[Line]:
        """By size, then the baseline, the samplers and the controls. Everything comes last."""
        lines = [self._line(arm) for arm in self.group.arms]
        roles = ("baseline", "sampler", "control")
        return sorted(lines, key=lambda own: (own.name == "all", own.size, roles.index(own.role)))

    @property
    def sizes(self) -> list[Any]:
        return list(dict.fromkeys(line.size for line in self.lines))

    @property
    def everything(self) -> Line | None:
        return next((line for line in self.lines if line.name == "all"), None)

    def gap_closed(self, line: Line) -> float | None:
        """Its gain as a share of what all domains gain over as many random ones."""
        random = self.baseline_of(line)
        if not (line.equal and random and self.everything):
            return None
        gap = self._gain(self.everything.runs, random.runs, 1, equal=False)
        return line.equal.mean / gap.mean if gap and gap.mean > 0 else None

    def had_a_choice(self, line: Line) -> bool:
        """Whether, in some seed, a random choice could have been another."""
        random = self.baseline_of(line)
        drawn = {run.seed: _domains_of(run) for run in (random.runs if random else ())}
        return any(_domains_of(run) != drawn.get(run.seed) for run in line.runs)

    @property
    def test_rows(self) -> int:
        """About how many different rows were tested on, over all seeds."""
        units = (pair for run in self.group.records for pair in run.units.items())
        return sum({name: int(rows) for name, (rows, _) in units}.values())

    def baseline_of(self, line: Line) -> Line | None:
        return next((own for own in self.lines if own.runs[0].arm in line.runs[0].baselines), None)

    def random_curve(self) -> np.ndarray:
        """`[sizes, 2]`: how many random domains, and their score; all domains close it."""
        points = {line.size: line.score for line in self.lines if line.role == "baseline"}
        if self.everything:
            points[self.group.first.comparison["domains"]] = self.everything.score
        return np.array(sorted(p for p in points.items() if p[1] is not None)).reshape(-1, 2)

    def random_match(self, line: Line) -> float | None:
        """How many random domains first score as `line` does: 0 or ∞ outside the sizes tried."""
        sizes, scores = self.random_curve().T
        if line.score is None or len(self.sizes) < 2 or len(sizes) < 2:
            return None
        scores, goal = self.metric.sign * scores, self.metric.sign * line.score
        if goal < scores[0] or goal > scores.max():
            return 0.0 if goal < scores[0] else np.inf
        after = max(int(np.argmax(scores >= goal)), 1)
        span = slice(after - 1, after + 1)
        return float(
            np.exp(np.interp(goal, np.maximum.accumulate(scores[span]), np.log(sizes[span])))
        )

    def _line(self, arm: str) -> Line:
        runs, scores = self.group.runs(self.learner, arm), self.group.scores(self.learner, arm)
        line = Line(runs, float(np.mean(list(scores.values()))) if scores else None)
        rivals = [run for name in runs[0].baselines for run in self.group.runs(self.learner, name)]
        tries = self.tries if line.role == "sampler" else 1
        return replace(
            line,
            equal=self._gain(runs, rivals, tries, equal=True),
            as_chosen=self._gain(runs, rivals, tries, equal=False),
        )

    def _gain(
        self, runs: Sequence[RunRecord], rivals: Sequence[RunRecord], tries: int, equal: bool
    ) -> Interval | None:
        theirs, pairs = {run.seed: scores_of(run) for run in rivals}, {}
        for run in (run for run in runs if run.seed in theirs):
            cuts = run.comparison.get("equal") if equal else {}
            if cuts is not None:
                own, other = cuts.get("arm", scores_of(run)), cuts.get("baseline", theirs[run.seed])
                pairs[run.seed] = own, other
        return paired_gain(pairs, self.metric, tries)


def paired_gain(
    pairs: dict[int, tuple[Scores, Scores]], metric: Metric, tries: int = 1
) -> Interval | None:
    """From each seed's scores of an arm and its baseline. Diverged runs are in no pair."""
    pairs = {s: (a, b) for s, (a, b) in pairs.items() if None not in (a["test"], b["test"])}
    scale = metric.sign * metric.scale
    if pairs and all(a.get("own") and b.get("own") for a, b in pairs.values()):
        scores = {
            seed: {u: (scale * own, scale * b["own"][u]) for u, own in a["own"].items()}
            for seed, (a, b) in pairs.items()
        }
        return minimum_estimate(scores, tries)
    gains = {seed: scale * (a["test"] - b["test"]) for seed, (a, b) in pairs.items()}
    units = {
        seed: {u: (n, scale * (value - b["units"][u][1])) for u, (n, value) in a["units"].items()}
        for seed, (a, b) in pairs.items()
    }
    return crossed_estimate(gains, units, tries, metric.is_minimum) if pairs else None


def scores_of(run: RunRecord) -> Scores:
    return {"test": run.test, "units": run.units, "own": run.comparison.get("own")}


def _domains_of(run: RunRecord) -> list[Name]:
    return sorted({name for names in run.selection["lists"] for name in names})
