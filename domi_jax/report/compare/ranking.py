"""The figures of `compare_learners`: each learner's best runs, its scores and its paired gains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from domi_jax.core.records import RunRecord
from domi_jax.core.types import Name
from domi_jax.report.compare.search_plan import PlannedRun, PlannedSetting, SearchPlan
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.paired import crossed_estimate, two_way_estimate
from domi_jax.scoring.score import FEWEST_RANKED_ROWS


class FoldScores(TypedDict):
    """The `test` score of a fold, and for each of its `domains` the name, rows and score."""

    test: float
    domains: list[list[Any]]  # no tuples, so that a new record equals one that is read back


class OracleScores(FoldScores):
    """The scores on most test rows, and the one on the others that a model is `picked_by`."""

    picked_by: float


class ModelScores(FoldScores):
    """What a search's record holds for one model, at the epoch that the validation rows picked.

    `units` has the weight and the score of each independent part of the test rows. `oracle` has
    what the oracle may pick from, which is nothing if the test rows are too few to divide.
    """

    validation: float
    units: dict[str, list[float]]
    oracle: list[OracleScores]


class PickedRun(NamedTuple):
    run: PlannedRun
    scores: ModelScores


FoldAndSeed = tuple[int, int]
Picks = dict[FoldAndSeed, PickedRun]
"""The best of a learner's settings, for each fold and seed."""


def _as_the_oracle_sees(scores: ModelScores, offer: OracleScores) -> ModelScores:
    test, domains, picked_by = offer["test"], offer["domains"], offer["picked_by"]
    return {**scores, "test": test, "domains": domains, "validation": picked_by}


class Ranking:
    """Scores are in the metric's own units, so a share runs from 0 to 1.

    A learner is scored only if it has a run in every fold and seed. Otherwise one that diverged on
    a hard fold would gain by it. Methods take and give None for a learner without such picks.
    """

    def __init__(self, plan: SearchPlan, records: Iterable[RunRecord]) -> None:
        self.plan, self.metric = plan, find_metric(plan.metric)
        by_name = {record.identity.name: record for record in records if record.kind == "search"}
        self.finished = {run: by_name[run.name] for run in plan.runs if run.name in by_name}
        self._runs: dict[tuple[str, str], dict[FoldAndSeed, list[PlannedRun]]] = defaultdict(dict)
        for run in plan.runs:
            self._runs[run.learner, run.arm].setdefault((run.fold, run.seed), []).append(run)

    @property
    def is_complete(self) -> bool:
        return len(self.finished) == len(self.plan.runs)

    def picks(
        self,
        learner: str,
        arm: str | None = None,
        side: str = "own",
        by: Literal["validation", "test"] = "validation",
    ) -> Picks | None:
        """For each fold and seed, the setting that did best.

        `side` is "own" for the arm as chosen. At equal rows, it is "arm" or "baseline". By "test"
        is the oracle.
        """
        picks = {}
        for fold_and_seed, runs in self._runs[learner, arm or self.plan.main_arm].items():
            if any(run not in self.finished for run in runs):
                return None
            candidates = [
                PickedRun(run, scores) for run in runs if (scores := self._scores(run, side))
            ]
            if by == "test":
                candidates = [
                    PickedRun(run, _as_the_oracle_sees(scores, offer))
                    for run, scores in candidates
                    for offer in scores["oracle"]
                ]
            if not candidates:
                return None
            picks[fold_and_seed] = max(
                candidates, key=lambda candidate: self.metric.sign * candidate.scores["validation"]
            )
        return picks

    def _scores(self, run: PlannedRun, side: str) -> ModelScores | None:
        """None if it diverged. A side that lost no rows was not trained again, so has no entry."""
        by_side = self.finished[run].comparison
        if side == "baseline" and side not in by_side:
            random_runs = self._runs[run.learner, self.plan.arms[0]][run.fold, run.seed]
            record = self.finished.get(random_runs[run.setting_number])
            return record.comparison["own"] if record else None
        return by_side.get(side, by_side["own"])

    def mean(self, picks: Picks | None) -> float | None:
        """Every test domain counts the same, so a fold counts by how many it has."""
        if picks is None:
            return None
        weights = [len(self.plan.folds[fold]) for fold, _ in picks]
        return fmean([pick.scores["test"] for pick in picks.values()], weights)

    def scores_on(self, arm: str) -> dict[str, Interval]:
        """The mean test score of each learner that was trained on the arm's domains."""
        lowest, highest = self.metric.bounds
        scores = {}
        for learner in self.plan.learners:
            if (picks := self.picks(learner, arm)) is not None:
                score = self._weighted_sum([(1, picks)], 1)
                low, high = max(score.low, lowest), min(score.high, highest)
                scores[learner] = replace(score, low=low, high=high)
        return scores

    @cached_property
    def scores(self) -> dict[str, Interval]:
        return self.scores_on(self.plan.main_arm)

    @property
    def best(self) -> str | None:
        merits = {name: self.metric.sign * score.mean for name, score in self.scores.items()}
        return max(merits, key=merits.__getitem__, default=None)

    @cached_property
    def gains(self) -> dict[str, Interval]:
        """Against the first learner."""
        first, *others = self.plan.learners
        return {
            learner: gain
            for learner in others
            if (gain := self._mean_gain([(self.picks(learner), self.picks(first))], len(others)))
        }

    @cached_property
    def tied(self) -> list[str]:
        """The best learner, and those that neither it nor the first one clearly beats."""
        learners, best = self.plan.learners, self.best

        def is_beaten(learner: str, rival: str | None) -> bool:
            pair = self.picks(rival or learner), self.picks(learner)
            gain = self._mean_gain([pair], len(learners) - 1)
            return gain is not None and gain.sign > 0

        return [
            learner
            for learner in self.scores
            if learner == best
            or not any(is_beaten(learner, rival) for rival in {best, learners[0]} - {learner})
        ]

    @property
    def advised(self) -> str | None:
        """The simplest of the `tied`. Among equals, the first learner or else the best."""
        complexity = dict(zip(self.plan.learners, self.plan.complexities, strict=False))

        def preference(name: str) -> tuple[int, bool, float]:
            merit = self.metric.sign * self.scores[name].mean
            return complexity.get(name, 0), name != self.plan.learners[0], -merit

        return min(self.tied, key=preference, default=None)

    def sampler_gain(self, arm: str, learners: Sequence[str]) -> Interval | None:
        """The arm's gain over random domains at equal rows, in the mean over `learners`."""
        pairs = [
            (self.picks(learner, arm, "arm"), self.picks(learner, arm, "baseline"))
            for learner in learners
        ]
        gains_per_arm = 1 if list(learners) == self.plan.learners else len(self.plan.learners)
        return self._mean_gain(pairs, gains_per_arm * (len(self.plan.arms) - 1))

    def _mean_gain(
        self, pairs: Sequence[tuple[Picks | None, Picks | None]], comparisons: int
    ) -> Interval | None:
        """The mean gain of the first of each pair over the second. Above 0 is better."""
        weight, terms = self.metric.sign / len(pairs), []
        for challenger, baseline in pairs:
            if challenger is None or baseline is None:
                return None
            terms += [(weight, challenger), (-weight, baseline)]
        return self._weighted_sum(terms, comparisons)

    def _weighted_sum(self, terms: Sequence[tuple[float, Picks]], comparisons: int) -> Interval:
        """The interval of a weighted sum of scores, paired by fold, seed and unit of the test rows.

        It is wide enough for `comparisons` such intervals to hold at once.
        """
        values, units = {}, {}
        for key, first in terms[0][1].items():
            weighted = [(weight, picks[key].scores) for weight, picks in terms]
            values[key] = sum(weight * scores["test"] for weight, scores in weighted)
            units[key] = {
                f"{first.run.fold}/{unit}": (
                    size,
                    sum(weight * scores["units"][unit][1] for weight, scores in weighted),
                )
                for unit, (size, _) in first.scores["units"].items()
            }
        if self.plan.domains_vary and len(self.plan.folds) > 1:
            return self._for_new_domains(values, units, comparisons)
        return self._for_these_domains(values, units, comparisons)

    def _for_new_domains(
        self,
        values: dict[FoldAndSeed, float],
        units: dict[FoldAndSeed, dict[str, tuple[float, float]]],
        comparisons: int,
    ) -> Interval:
        """Each fold and seed is one draw of test domains.

        `crossed_estimate` counts all draws alike. So a fold with more domains gets its weight by
        being moved further from the mean.
        """
        domains = np.array([len(self.plan.folds[fold]) for fold, _ in values])
        mean = fmean(values.values(), domains.tolist())
        draws, draw_units = {}, {}
        for draw, (key, weight) in enumerate(zip(values, domains / domains.mean(), strict=True)):
            draws[draw] = mean + weight * (values[key] - mean)
            draw_units[draw] = {
                unit: (size, weight * score) for unit, (size, score) in units[key].items()
            }
        interval = crossed_estimate(draws, draw_units, comparisons)
        return replace(interval, count=len(self.plan.seeds))

    def _for_these_domains(
        self,
        values: dict[FoldAndSeed, float],
        units: dict[FoldAndSeed, dict[str, tuple[float, float]]],
        comparisons: int,
    ) -> Interval:
        """The folds are fixed, and only the seeds and the units of each fold vary."""
        seeds, tables = self.plan.seeds, []
        for fold in range(len(self.plan.folds)):
            table = np.array([list(units[fold, seed].values()) for seed in seeds])
            sizes, scores = table[0, :, 0] / table[0, :, 0].mean(), table[..., 1]
            deviations = sizes * (scores - np.average(scores, 1, sizes)[:, None])
            tables.append(deviations + [[values[fold, seed]] for seed in seeds])
        return two_way_estimate(tables, comparisons)

    def by_domain(self, picks: Picks | None, fewest_rows: int = 1) -> dict[Name, float]:
        """Means over the seeds, for the domains whose labels define the metric."""
        scores = defaultdict(list)
        for pick in (picks or {}).values():
            for name, rows, score in pick.scores["domains"]:
                if rows >= fewest_rows:
                    scores[name].append(score)
        return {name: fmean(by_seed) for name, by_seed in scores.items()}

    def worst(self, picks: Picks | None) -> float | None:
        """The worst domain's score. Among many domains, those with very few rows do not count."""
        scores = self.by_domain(picks, 1 if self.plan.has_columns else FEWEST_RANKED_ROWS).values()
        return min(scores, key=lambda score: self.metric.sign * score, default=None)

    @cached_property
    def best_settings(self) -> dict[str, PlannedSetting]:
        """By learner, the setting for a model of all the data."""
        return {name: best for name in self.scores if (best := self._best_setting(name))}

    def _best_setting(self, learner: str) -> PlannedSetting | None:
        """The setting with the best validation score over all folds.

        Each seed has its own validation rows, so a setting is measured against its seed's defaults.
        """
        merits, diverged = defaultdict(list), set()
        for runs in self._runs[learner, self.plan.main_arm].values():
            for run in runs:
                key = run.seed, run.setting_number
                if scores := self._scores(run, "own"):
                    merits[key].append(self.metric.sign * scores["validation"])
                else:
                    diverged.add(key)
        means = {key: fmean(by_fold) for key, by_fold in merits.items() if key not in diverged}
        if all((seed, 0) in means for seed in self.plan.seeds):
            means = {
                (seed, number): mean - means[seed, 0] for (seed, number), mean in means.items()
            }
        best = max(means, key=means.__getitem__, default=None)
        settings = (setting for setting in self.plan.tries if setting.learner == learner)
        return next((tried for tried in settings if (tried.seed, tried.number) == best), None)
