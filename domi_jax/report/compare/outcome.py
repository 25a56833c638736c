"""What `compare_learners` returns: printable, and a page in a notebook."""

from collections.abc import Sequence
from typing import Any

from domi_jax.core.records import RunRecord
from domi_jax.core.types import Name
from domi_jax.report.compare.learner_report import search_section
from domi_jax.report.compare.ranking import Ranking
from domi_jax.report.compare.search_plan import Plan
from domi_jax.report.folder import page_parts
from domi_jax.report.pages import render
from domi_jax.report.tables import latex_text, markdown_text, terminal_text
from domi_jax.scoring.interval import Interval


class LearnerComparison:
    """The outcome of `compare_learners`. Figures are by learner, and a share runs from 0 to 1.

    With samplers, they are those of the first one, unless they say otherwise.

    Attributes:
        scores: the mean over the test domains.
        gains: against the first learner. Above 0 is better.
        best: the learner with the best score. Its gain says whether that is more than chance.
        records: every finished run.
    """

    def __init__(self, plan: Plan, records: Sequence[RunRecord], note: str = "") -> None:
        self._plan, self._found, self._note = plan, Ranking(plan, records), note
        self.records = records
        self.scores, self.gains, self.best = self._found.scores, self._found.gains, self._found.best

    @property
    def by_domain(self) -> dict[str, dict[Name, float]]:
        return {name: self._found.by_domain(self._found.picks(name)) for name in self.scores}

    @property
    def worst(self) -> dict[str, float | None]:
        return {name: self._found.worst(self._found.picks(name)) for name in self.scores}

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        """The `hyperparameters` to give `train`."""
        return {name: each.values for name in self.scores if (each := self._found.setting(name))}

    @property
    def commands(self) -> dict[str, str]:
        """The command, or else the call, that trains with those settings."""
        settings = {name: self._found.setting(name) for name in self.scores}
        return {name: "\n".join(each.commands) for name, each in settings.items() if each}

    @property
    def oracle_scores(self) -> dict[str, float]:
        """With the settings picked by the test labels. Empty unless that was asked for."""
        picks = {name: self._found.oracle_picks(name) for name in self.scores if self._plan.oracle}
        return {n: mean for n, own in picks.items() if (mean := self._found.mean(own)) is not None}

    @property
    def oracle_by_domain(self) -> dict[str, dict[Name, float]]:
        return {n: self._found.by_domain(self._found.oracle_picks(n)) for n in self.oracle_scores}

    @property
    def by_sampler(self) -> dict[str, dict[str, Interval]]:
        """The scores for each way of choosing, "random" among them."""
        found, learners = self._found, self._plan.learners
        return {
            arm: {n: score for n in learners if (score := found.score(found.picks(n, arm)))}
            for arm in self._plan.arms
        }

    @property
    def sampler_gains(self) -> dict[str, dict[str, Interval]]:
        """For each way of choosing, the gains over random domains at equal rows."""
        return {
            arm: {n: g for n in self._plan.learners if (g := self._found.sampler_gain(arm, [n]))}
            for arm in self._plan.arms[1:]
        }

    def to_markdown(self) -> str:
        return markdown_text([search_section(self._found)])

    def to_latex(self) -> str:
        return latex_text([search_section(self._found)])

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self._note, terminal_text([search_section(self._found)])]))

    def _repr_html_(self) -> str:
        return render("notebook.html", parts=page_parts(self.records, (), [self._plan]))
