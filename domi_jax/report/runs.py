"""The report of any runs: it sorts their records by kind, and joins the parts of each kind."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from domi_jax.core.records import RunRecord
from domi_jax.report.compare.learner_report import learner_part
from domi_jax.report.compare.ranking import Ranking
from domi_jax.report.compare.sampler_gains import SamplerComparison, comparisons_in
from domi_jax.report.compare.sampler_report import headroom_parts, sampler_part
from domi_jax.report.compare.search_plan import SearchPlan
from domi_jax.report.drawing import Plot
from domi_jax.report.pages import render
from domi_jax.report.parts import ReportPart, cells_as_csv_rows
from domi_jax.report.single_run import single_run_part
from domi_jax.report.study.groups import RunGroup, group_runs
from domi_jax.report.study.tables import study_part
from domi_jax.report.study.verdicts import study_verdict
from domi_jax.report.tables import Section, Table, bullets, code_block, paragraph, terminal_text

_PAIRED_TERMS = ("domain", "arm", "seed", "95% interval", "points", "verdict")
_TERMS_BY_KIND = defaultdict(
    lambda: (*_PAIRED_TERMS, "backbone", "level 0, 1, 2", "maximal"),
    comparison=(*_PAIRED_TERMS, "sampler", "k", "held-out domains", "equal rows"),
    search=("domain", "learner", "setting", "fold", "seed", "95% interval", "points", "verdict"),
    training=(
        *("domain", "new domains", "95% interval", "validation", "test", "guessing", "epoch"),
        "precision, recall, F1",
    ),
)
"""The terms that a page explains, by the kind of its records."""


class RunsReport:
    """The parts for `records`, for the `tables` of small studies, and for the searches' `plans`."""

    def __init__(
        self,
        records: Iterable[RunRecord],
        tables: Iterable[Table] = (),
        plans: Sequence[SearchPlan] = (),
    ) -> None:
        self._records = list(records)
        self.studies: list[RunGroup] = []
        comparisons: list[SamplerComparison] = []
        paired = (record for record in self._records if record.kind not in ("training", "search"))
        for group in group_runs(paired):
            if by_learner := comparisons_in(group):
                comparisons += by_learner
            else:
                self.studies.append(group)
        self._searches = [learner_part(Ranking(plan, self._records)) for plan in plans]
        self._single_runs = [
            single_run_part(record) for record in self._records if record.kind == "training"
        ]
        self._others = [
            *map(sampler_part, comparisons),
            *headroom_parts(comparisons),
            *self._single_runs,
            *_small_study_parts(list(tables)),
        ]

    @cached_property
    def parts(self) -> list[ReportPart]:
        """In the order of the page and the files."""
        return [*self._searches, *map(study_part, self.studies), *self._others]

    def text(self) -> str:
        """For a terminal, which shows the end best. So searches, with their commands, come last."""
        studies = [study_part(group, brief=True) for group in self.studies]
        sections = [part.section for part in (*studies, *self._others, *self._searches)]
        lead = [paragraph(sentence) for part in self._single_runs for sentence in part.summary]
        return "\n\n".join([*lead, terminal_text(sections)]) or "There are no runs to report."

    def page(self, kernels: Sequence[Plot] = ()) -> str:
        kinds = sorted({record.kind for record in self._records})
        terms = dict.fromkeys(term for kind in kinds for term in _TERMS_BY_KIND[kind])
        return render("study.html", parts=self.parts, kernels=kernels, terms=list(terms))

    def notebook_html(self) -> str:
        return render("notebook.html", parts=self.parts)


def _small_study_parts(tables: list[Table]) -> list[ReportPart]:
    section = Section("Small studies", "", tables)
    return [ReportPart(section, cells_as_csv_rows(tables, {}))] if tables else []


def study_text(
    records: Iterable[RunRecord], tables: Iterable[Table] = (), plans: Sequence[SearchPlan] = ()
) -> str:
    """The tables of `records` and then `tables`, as plain text of at most 80 columns."""
    return RunsReport(records, tables, plans).text()


def verdict(records: Iterable[RunRecord]) -> str:
    """Which arms beat their baselines, which lost and which are unresolved, and by how much."""
    blocks = []
    for group in group_runs(records):
        comparisons = comparisons_in(group)
        if not comparisons:
            heading = f"Verdict for {group.title}. {group.about}"
            blocks.append(bullets(study_verdict(group), heading))
        for part in map(sampler_part, comparisons):
            blocks.append(bullets(part.summary, f"Verdict for {part.section.title}."))
            command = f"\n{code_block([part.advised_command])}" if part.advised_command else ""
            blocks.append(paragraph(part.advice) + command)
    return "\n\n".join(blocks) or "There are no runs to compare."


def comparison_verdict(records: Iterable[RunRecord]) -> str:
    """The verdict on those of the records that `compare` made, or "" if there are none."""
    compared = [record for record in records if record.kind == "comparison"]
    return verdict(compared) if compared else ""
