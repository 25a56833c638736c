"""What `run_study`, `compare` and `compare_learners` return: text, or a page in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from domi_jax.core.records import RunRecord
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
        advised: the simplest of the learners that tie with the best.
        by_domain, worst: the score on each test domain, and on the worst.
        settings: to give `train` as its `hyperparameters`. They also hold the options that the
            model was scored with, such as its optimiser and its epochs.
        commands: the command, or else the call, that trains with those settings.
        oracle_scores, oracle_by_domain: with the settings picked by the test labels. They are
            empty unless `oracle` was asked for.
        by_sampler: the scores for each way of choosing, "random" among them.
        sampler_gains: for each way of choosing, the gains over random domains at equal rows.
        records: every finished run.
    """

    def __init__(self, plan: SearchPlan, records: Sequence[RunRecord], note: str = "") -> None:
        ranking = Ranking(plan, records)
        self._ranking, self._note = ranking, note
        self.records = records
        self.scores = ranking.scores
        self.gains = ranking.gains
        self.best, self.advised = ranking.best, ranking.advised
        self.by_domain = {name: ranking.by_domain(ranking.picks(name)) for name in self.scores}
        self.worst = {name: ranking.worst(ranking.picks(name)) for name in self.scores}

        chosen = ranking.best_settings.items()
        self.settings = {
            name: dict(plan.for_train.get((name, best.seed, best.number), best.hyperparameters))
            for name, best in chosen
        }
        self.commands = {name: "\n".join(setting.commands) for name, setting in chosen}

        oracle = {name: ranking.picks(name, by="test") for name in self.scores if plan.oracle}
        means = {name: ranking.mean(picks) for name, picks in oracle.items()}
        self.oracle_scores = {name: mean for name, mean in means.items() if mean is not None}
        self.oracle_by_domain = {name: ranking.by_domain(picks) for name, picks in oracle.items()}

        self.by_sampler = {arm: ranking.scores_on(arm) for arm in plan.arms}
        self.sampler_gains: dict[str, dict[str, Interval]] = {}
        for arm in plan.arms[1:]:
            gains = {name: ranking.sampler_gain(arm, [name]) for name in plan.learners}
            self.sampler_gains[arm] = {name: gain for name, gain in gains.items() if gain}

    def to_markdown(self) -> str:
        return markdown_text([learner_part(self._ranking).section])

    def to_latex(self) -> str:
        return latex_text([learner_part(self._ranking).section])

    def __repr__(self) -> str:
        tables = terminal_text([learner_part(self._ranking).section])
        return "\n\n".join(filter(None, [self._note, tables]))

    def _repr_html_(self) -> str:
        return RunsReport(self.records, plans=[self._ranking.plan]).notebook_html()
