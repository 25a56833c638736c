"""What `run_study`, `compare` and `compare_learners` return: text, or a page in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from domi_jax.core.records import RunRecord
from domi_jax.core.types import Name
from domi_jax.report.compare.learner_report import learner_part
from domi_jax.report.compare.ranking import Ranking
from domi_jax.report.compare.sampler_gains import Gain, comparisons_in
from domi_jax.report.compare.search_plan import SearchPlan
from domi_jax.report.runs import RunsReport, comparison_verdict, study_text
from domi_jax.report.study.groups import group_runs
from domi_jax.report.tables import Table, latex_text, markdown_text, terminal_text
from domi_jax.scoring.interval import Interval


@dataclass(frozen=True, repr=False)
class StudyReport:
    """`records` are the study's finished runs, and `note` says where its files are."""

    records: Sequence[RunRecord]
    tables: Sequence[Table] = ()
    note: str = ""

    def __repr__(self) -> str:
        tables, verdict = study_text(self.records, self.tables), comparison_verdict(self.records)
        return "\n\n".join(filter(None, [tables, self.note, verdict]))

    def _repr_html_(self) -> str:
        return RunsReport(self.records, self.tables).notebook_html()


class Comparison(StudyReport):
    """The outcome of `compare`."""

    @cached_property
    def by_size(self) -> dict[float, dict[str, Gain]]:
        """For each number of domains, the gain of each sampler."""
        return self._gains_by_size("sampler")

    @property
    def gains(self) -> dict[str, Gain]:
        """The gain of each sampler, at the smallest number of domains."""
        return next(iter(self.by_size.values()), {})

    @property
    def controls(self) -> dict[str, Gain]:
        """The gains of the controls "largest" and "spread", at the smallest number of domains."""
        return next(iter(self._gains_by_size("control").values()), {})

    def _gains_by_size(self, role: str) -> dict[float, dict[str, Gain]]:
        gains: dict[float, dict[str, Gain]] = {}
        for group in group_runs(self.records):
            for comparison in comparisons_in(group):
                for arm in comparison.arms:
                    if arm.role == role and arm.gain:
                        gains.setdefault(arm.size, {})[arm.name] = arm.gain
        return gains


class LearnerComparison:
    """The outcome of `compare_learners`. Figures are by learner, and a share runs from 0 to 1.

    If samplers were given, the figures are for the first sampler's domains, except in `by_sampler`
    and `sampler_gains`.

    Attributes:
        scores: the mean over the test domains.
        gains: against the first learner. Above 0 is better.
        best: the learner with the best score. Its gain says whether that is more than chance.
        records: every finished run.
    """

    def __init__(self, plan: SearchPlan, records: Sequence[RunRecord], note: str = "") -> None:
        self._plan, self._note, self._ranking = plan, note, Ranking(plan, records)
        self.records = records
        self.scores = self._ranking.scores
        self.gains = self._ranking.gains
        self.best = self._ranking.best

    @property
    def by_domain(self) -> dict[str, dict[Name, float]]:
        return {name: self._ranking.by_domain(self._ranking.picks(name)) for name in self.scores}

    @property
    def worst(self) -> dict[str, float | None]:
        return {name: self._ranking.worst(self._ranking.picks(name)) for name in self.scores}

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        """The `hyperparameters` to give `train`."""
        settings = self._ranking.best_settings
        return {name: dict(best.hyperparameters) for name, best in settings.items()}

    @property
    def commands(self) -> dict[str, str]:
        """The command, or else the call, that trains with those settings."""
        settings = self._ranking.best_settings
        return {name: "\n".join(best.commands) for name, best in settings.items()}

    @property
    def oracle_scores(self) -> dict[str, float]:
        """With the settings picked by the test labels. Empty unless `oracle` was asked for."""
        ranking, learners = self._ranking, self.scores if self._plan.oracle else ()
        means = {name: ranking.mean(ranking.oracle_picks(name)) for name in learners}
        return {name: mean for name, mean in means.items() if mean is not None}

    @property
    def oracle_by_domain(self) -> dict[str, dict[Name, float]]:
        ranking = self._ranking
        return {name: ranking.by_domain(ranking.oracle_picks(name)) for name in self.oracle_scores}

    @property
    def by_sampler(self) -> dict[str, dict[str, Interval]]:
        """The scores for each way of choosing, "random" among them."""
        return {arm: self._ranking.scores_on(arm) for arm in self._plan.arms}

    @property
    def sampler_gains(self) -> dict[str, dict[str, Interval]]:
        """For each way of choosing, the gains over random domains at equal rows."""
        return {
            arm: {
                learner: gain
                for learner in self._plan.learners
                if (gain := self._ranking.sampler_gain(arm, [learner]))
            }
            for arm in self._plan.arms[1:]
        }

    def to_markdown(self) -> str:
        return markdown_text([learner_part(self._ranking).section])

    def to_latex(self) -> str:
        return latex_text([learner_part(self._ranking).section])

    def __repr__(self) -> str:
        tables = terminal_text([learner_part(self._ranking).section])
        return "\n\n".join(filter(None, [self._note, tables]))

    def _repr_html_(self) -> str:
        return RunsReport(self.records, plans=[self._plan]).notebook_html()
