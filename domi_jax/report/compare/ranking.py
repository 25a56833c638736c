"""The figures of a search: each learner's picked runs, its scores, and its paired gains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from domi_jax.core.records import RunRecord
from domi_jax.core.types import Name
from domi_jax.report.compare.search_plan import Plan, Planned
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.paired import crossed_estimate, two_way_estimate
from domi_jax.scoring.score import FEWEST_RANKED_ROWS

Scores = dict[str, Any]
"""Of one model: `validation`, `test`, `domains`, `units`, and perhaps those of its `last` epoch."""

Picks = dict[tuple[int, int], Scores]
"""By fold and seed."""


class Setting(NamedTuple):
    """The hyperparameters that differ from the defaults, and the commands that use them."""

    values: dict[str, Any]
    commands: list[str]


class Ranking:
    """Scores are in the metric's own units. A learner has them only if it has every fold and seed.

    Otherwise one that diverged on a hard fold would win by that.
    """

    def __init__(self, plan: Plan, records: Iterable[RunRecord]) -> None:
        self.plan, self.metric = plan, find_metric(plan.metric)
        found = {record.identity.name: record for record in records if record.kind == "search"}
        self.finished = {run: found[run.name] for run in plan.runs if run.name in found}
        self._tries: dict[tuple[str, str], dict[tuple[int, int], list[Planned]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for run in plan.runs:
            self._tries[run.learner, run.arm][run.fold, run.seed].append(run)

    @property
    def is_complete(self) -> bool:
        return len(self.finished) == len(self.plan.runs)

    @property
    def diverged(self) -> int:
        return sum(record.failure is not None for record in self.finished.values())

    def picks(self, learner: str, arm: str | None = None, part: str = "own") -> Picks | None:
        """For each fold and seed, the try that did best on the validation rows.

        `part` is "own", or at equal rows "arm" or "baseline".
        """
        return self._best(learner, arm or self.plan.main_arm, part, "validation")

    def oracle_picks(self, learner: str) -> Picks | None:
        """By the test labels, among the kept and the last epoch of each try."""
        return self._best(learner, self.plan.main_arm, "own", "test")

    def _best(self, learner: str, arm: str, part: str, by: str) -> Picks | None:
        picks = {}
        for key, runs in self._tries[learner, arm].items():
            if any(run not in self.finished for run in runs):
                return None
            tried: list[Scores] = [
                s | {"run": run} for run in runs if (s := self._scores(run, part))
            ]
            if by == "test":
                tried += [each | each["last"] for each in tried if "last" in each]
            if not tried:
                return None
            picks[key] = max(tried, key=lambda each: self.metric.sign * each[by])
        return picks

    def _scores(self, run: Planned, part: str) -> Scores | None:
        """A side that lost no rows was not trained again."""
        parts = self.finished[run].comparison
        if part == "baseline" and part not in parts:
            randoms = self._tries[run.learner, self.plan.arms[0]][run.fold, run.seed]
            record = self.finished.get(next(r for r in randoms if r.number == run.number))
            return record.comparison["own"] if record else None
        return parts.get(part, parts["own"])

    def mean(self, picks: Picks | None) -> float | None:
        """Every test domain counts the same, so a fold counts by how many it has."""
        if picks is None:
            return None
        weights = [len(self.plan.folds[fold]) for fold, _ in picks]
        return fmean([each["test"] for each in picks.values()], weights)

    def score(self, picks: Picks | None) -> Interval | None:
        if picks is None:
            return None
        found, (low, high) = self._estimate([(1, picks)], 1), self.metric.bounds
        return replace(found, low=max(found.low, low), high=min(found.high, high))

    def gain(
        self, pairs: Sequence[tuple[Picks | None, Picks | None]], tries: int
    ) -> Interval | None:
        """The mean of the first of each pair less the second. Above 0 is better."""
        weight, terms = self.metric.sign / len(pairs), []
        for ours, theirs in pairs:
            if ours is None or theirs is None:
                return None
            terms += [(weight, ours), (-weight, theirs)]
        return self._estimate(terms, tries)

    def _estimate(self, terms: Sequence[tuple[float, Picks]], tries: int) -> Interval:
        """Of a weighted sum of scores, which are paired by fold, seed and unit of the test rows."""
        values, units = {}, {}
        for key, first in terms[0][1].items():
            values[key] = sum(weight * picks[key]["test"] for weight, picks in terms)
            units[key] = {
                f"{key[0]}/{unit}": (
                    size,
                    sum(w * picks[key]["units"][unit][1] for w, picks in terms),
                )
                for unit, (size, _) in first["units"].items()
            }
        seeds = self.plan.seeds
        if self.plan.domains_vary and len(self.plan.folds) > 1:
            # Draws count alike there, so a larger fold is moved further from the mean.
            domains = np.array([len(self.plan.folds[fold]) for fold, _ in values])
            mean = fmean(values.values(), domains.tolist())
            draws, parts = {}, {}
            for at, (key, share) in enumerate(zip(values, domains / domains.mean(), strict=True)):
                draws[at] = mean + share * (values[key] - mean)
                parts[at] = {unit: (n, share * score) for unit, (n, score) in units[key].items()}
            return replace(crossed_estimate(draws, parts, tries), count=len(seeds))
        tables = []
        for fold in range(len(self.plan.folds)):
            table = np.array([list(units[fold, seed].values()) for seed in seeds])
            sizes, scores = table[0, :, 0] / table[0, :, 0].mean(), table[..., 1]
            moves = sizes * (scores - np.average(scores, 1, sizes)[:, None])
            tables.append(moves + [[values[fold, seed]] for seed in seeds])
        return two_way_estimate(tables, tries)

    @cached_property
    def scores(self) -> dict[str, Interval]:
        found = {learner: self.score(self.picks(learner)) for learner in self.plan.learners}
        return {learner: score for learner, score in found.items() if score}

    @cached_property
    def gains(self) -> dict[str, Interval]:
        first, *others = self.plan.learners
        found = {o: self.gain([(self.picks(o), self.picks(first))], len(others)) for o in others}
        return {learner: gain for learner, gain in found.items() if gain}

    @property
    def best(self) -> str | None:
        return max(self.scores, key=lambda n: self.metric.sign * self.scores[n].mean, default=None)

    def sampler_gain(self, arm: str, learners: Sequence[str]) -> Interval | None:
        """Over random domains at equal rows, in the mean over `learners`."""
        pairs = [(self.picks(n, arm, "arm"), self.picks(n, arm, "baseline")) for n in learners]
        cells = 1 if list(learners) == self.plan.learners else len(self.plan.learners)
        return self.gain(pairs, cells * (len(self.plan.arms) - 1))

    def by_domain(self, picks: Picks | None, fewest_rows: int = 1) -> dict[Name, float]:
        """Means over the seeds, for the domains whose labels define the metric."""
        found = defaultdict(list)
        for name, rows, score in (d for each in (picks or {}).values() for d in each["domains"]):
            if rows >= fewest_rows:
                found[name].append(score)
        return {name: fmean(scores) for name, scores in found.items()}

    def worst(self, picks: Picks | None) -> float | None:
        """Among many, a domain of a row or two is not taken for the worst."""
        scores = self.by_domain(picks, 1 if self.plan.has_columns else FEWEST_RANKED_ROWS).values()
        return min(scores, key=lambda score: self.metric.sign * score, default=None)

    def setting(self, learner: str) -> Setting | None:
        """The try with the best validation score over all folds, for a model of all the data.

        Each seed has its own validation rows, so a try is measured against that seed's defaults.
        """
        if learner not in self.scores:
            return None
        by_try: dict[tuple[int, int], list[Any]] = defaultdict(list)
        for run in (r for runs in self._tries[learner, self.plan.main_arm].values() for r in runs):
            scores = self._scores(run, "own")
            by_try[run.seed, run.number].append(scores and self.metric.sign * scores["validation"])
        means = {key: fmean(scores) for key, scores in by_try.items() if None not in scores}
        defaults = {seed: means.get((seed, 0)) for seed in self.plan.seeds}
        if None not in defaults.values():
            means = {key: mean - means[key[0], 0] for key, mean in means.items()}
        best = max(means, key=means.__getitem__, default=None)
        tries = (each for each in self.plan.tries if each[0] == learner)
        return next((Setting(*each[3:]) for each in tries if tuple(each[1:3]) == best), None)
