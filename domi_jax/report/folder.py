"""The report of a folder: terminal text, Markdown, LaTeX, CSV, a picture and a page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from domi_jax.core.errors import DomiError
from domi_jax.core.files import PathLike, csv_text, write_atomically
from domi_jax.core.records import RecordStore, RunRecord, load_records
from domi_jax.report.compare.learner_report import search_lines, search_plots, search_section
from domi_jax.report.compare.ranking import Ranking
from domi_jax.report.compare.sampler_gains import Judgement
from domi_jax.report.compare.search_plan import Plan, load_plans
from domi_jax.report.drawing import Plot
from domi_jax.report.pages import render
from domi_jax.report.selection.diagnosis import FILE_NAME, Diagnosis
from domi_jax.report.selection.diagnosis import FILE_NAME as DIAGNOSIS_FILE
from domi_jax.report.selection.page import selection_text, write_selection_page
from domi_jax.report.single_run import has_epochs, run_findings, run_section
from domi_jax.report.study import comparison
from domi_jax.report.study.box_plots import headline_picture
from domi_jax.report.study.findings import Finding, findings
from domi_jax.report.study.gain_plots import comparison_plots
from domi_jax.report.study.group_tables import group_tables
from domi_jax.report.study.groups import Group, group_runs
from domi_jax.report.study.plots import group_plots, history_plot, kernel_plot
from domi_jax.report.study.verdicts import advice, verdict, verdict_sentences
from domi_jax.report.tables import (
    Section,
    Table,
    latex_text,
    load_tables,
    markdown_text,
    paragraph,
    terminal_text,
)
from domi_jax.scoring.paired import mean_estimate

_GROUP_COLUMNS = ("experiment", "dataset", "source", "model", "protocol", "metric")
_PAIRED = ("domain", "arm", "seed", "95% interval", "points", "verdict")
_TERMS = defaultdict(
    lambda: (*_PAIRED, "backbone", "level 0, 1, 2", "maximal"),
    comparison=(*_PAIRED, "sampler", "k", "held-out domains", "equal rows"),
    search=("domain", "learner", "setting", "fold", "seed", "95% interval", "points", "verdict"),
    training=(
        "domain",
        "new domains",
        "95% interval",
        "validation",
        "test",
        "guessing",
        "epoch",
        "precision, recall, F1",
    ),
)
_CSV_COLUMNS = (
    *_GROUP_COLUMNS,
    *("quantity", "backbone", "arm", "baseline", "value", "low", "high", "count", "verdict"),
    *("paper", "row", "column"),
)


def study_text(
    records: Iterable[RunRecord], tables: Iterable[Table] = (), plans: Sequence[Plan] = ()
) -> str:
    """The tables of `records` and then `tables`, as plain text of at most 80 columns."""
    groups, judgements, single_runs = _split(records := list(records))
    sections = [_section(group, findings(group), brief=True) for group in groups]
    sections += [
        *map(comparison.comparison_section, judgements),
        *comparison.gap_tables(judgements),
    ]
    sections += [*map(run_section, single_runs), *_other_sections(tables)]
    sections += [search_section(Ranking(plan, records)) for plan in plans]
    lead = [paragraph(sentence) for record in single_runs for sentence in run_findings(record)]
    return "\n\n".join([*lead, terminal_text(sections)]) or "There are no runs to report."


def write_study_report(folder: PathLike) -> list[Path]:
    """Write the report of every record, table and kernel under `folder` into it."""
    records, tables = load_records(folder), load_tables(folder)
    if not records and not tables:
        raise DomiError(f"{folder} holds no run records (runs/*.json) or tables (tables/*.json)")
    return write_study_files(Path(folder), records, tables)


@dataclass(frozen=True)
class Part:
    """A section of the page, with its `lines` of the CSV."""

    section: Section
    lines: Iterable[dict[str, Any]]
    plots: Sequence[Plot] = ()
    words: Sequence[str] = ()
    advice: tuple[str, str | None] | None = None
    subject: str = ""


def page_parts(
    records: Iterable[RunRecord], tables: Sequence[Table], plans: Sequence[Plan] = ()
) -> list[Part]:
    groups, judgements, single_runs = _split(records := list(records))
    parts = []
    for ranking in (Ranking(plan, records) for plan in plans):
        section, lines = search_section(ranking), search_lines(ranking)
        plots, subject = search_plots(ranking), ranking.plan.subject
        parts.append(Part(section, lines, plots, section.verdict, subject=subject))
    for group in groups:
        found = findings(group)
        words = verdict_sentences(group)
        parts.append(
            Part(_section(group, found), _group_lines(group, found), group_plots(group), words)
        )
    for own in judgements:
        said = verdict_sentences(own), advice(own)
        section, lines = comparison.comparison_section(own), _comparison_lines(own)
        parts.append(Part(section, lines, comparison_plots(own), *said, own.group.first.subject))
    for section in comparison.gap_tables(judgements):
        parts.append(Part(section, _table_lines(section.tables, {"experiment": section.title})))
    for record in single_runs:
        section, shared = run_section(record), _shared(record) | _run(record.backbone, record.arm)
        curves = [history_plot(record)] if has_epochs(record) else []
        lines = _table_lines(section.tables, shared)
        parts.append(Part(section, lines, curves, run_findings(record), subject=record.subject))
    return parts + [Part(section, _table_lines(tables, {})) for section in _other_sections(tables)]


def write_study_files(
    folder: Path, records: Sequence[RunRecord], tables: Sequence[Table]
) -> list[Path]:
    parts, groups = page_parts(records, tables, load_plans(folder)), _split(records)[0]
    lines = (line for part in parts for line in part.lines)
    kernels = [kernel_plot(path) for path in sorted(folder.glob("**/kernels/[!.]*.json"))]

    sections = [part.section for part in parts]
    contents: dict[str, str | bytes] = {
        "table.md": markdown_text(sections),
        "table.tex": latex_text(sections),
        "table.csv": csv_text(_CSV_COLUMNS, ([r.get(c) for c in _CSV_COLUMNS] for r in lines)),
    }
    if (plots := [plot for part in parts for plot in part.plots]) or groups:
        contents["accuracy.png"] = headline_picture(groups) if groups else plots[0].png
    contents[page_name(folder)] = _page(records, parts, kernels)
    for name, content in contents.items():
        write_atomically(folder / name, content)
    return [folder / name for name in contents]


def write_runs_page(folder: Path) -> None:
    """The page alone, of the runs that were made in this very folder."""
    records = list(RecordStore(folder / "runs").finished().values())
    write_atomically(folder / page_name(folder), _page(records, page_parts(records, ()), ()))


def page_name(folder: Path) -> str:
    """A selection's page in the same folder keeps its name."""
    return "runs.html" if (folder / DIAGNOSIS_FILE).exists() else "report.html"


def _page(records: Sequence[RunRecord], parts: Sequence[Part], kernels: Sequence[Plot]) -> str:
    terms = dict.fromkeys(
        term for kind in sorted({r.kind for r in records}) for term in _TERMS[kind]
    )
    return render("study.html", parts=parts, kernels=kernels, terms=list(terms))


def _split(records: Iterable[RunRecord]) -> tuple[list[Group], list[Judgement], list[RunRecord]]:
    records = list(records)
    groups = group_runs(record for record in records if record.kind not in ("training", "search"))
    judged = [Judgement.all_of(group) for group in groups]
    return (
        [group for group, own in zip(groups, judged, strict=True) if not own],
        [judgement for own in judged for judgement in own],
        [record for record in records if record.kind == "training"],
    )


def _section(group: Group, found: Sequence[Finding], *, brief: bool = False) -> Section:
    return Section(group.title, group.about, group_tables(group, found, brief=brief))


def _other_sections(tables: Iterable[Table]) -> list[Section]:
    listed = list(tables)
    return [Section("Small studies", "", listed)] if listed else []


def _shared(record: RunRecord) -> dict[str, Any]:
    return {column: getattr(record, column) for column in _GROUP_COLUMNS}


def _run(backbone: str, arm: str) -> dict[str, Any]:
    return {"backbone": backbone, "arm": arm}


def _group_lines(group: Group, found: Sequence[Finding]) -> Iterator[dict[str, Any]]:
    shared = _shared(group.first)
    for finding in found:
        bounded = finding.estimate.margin is not None
        low, high = (finding.estimate.low, finding.estimate.high) if bounded else (None, None)
        figures = {"value": finding.estimate.mean, "low": low, "high": high}
        figures["paper"] = finding.published
        yield {
            **shared,
            **_run("pooled" if finding.is_pooled else finding.backbones[0], finding.arm),
            **{key: round(value, 4) for key, value in figures.items() if value is not None},
            "quantity": finding.quantity,
            "baseline": finding.baseline,
            "count": finding.estimate.count,
            "verdict": finding.verdict,
        }
    for backbone in group.backbones:
        for arm in group.arms:
            runs = group.runs(backbone, arm)
            if diverged := sum(run.failure is not None for run in runs):
                counts = {"quantity": "diverged", "value": diverged, "count": len(runs)}
                yield shared | _run(backbone, arm) | counts


def _comparison_lines(own: Judgement) -> Iterator[dict[str, Any]]:
    found = []
    for line in own.lines:
        arm, baseline = line.runs[0].arm, next(iter(line.runs[0].baselines), None)
        if scores := own.group.scores(own.learner, arm):
            found.append(Finding("test", (own.learner,), arm, None, mean_estimate(scores.values())))
        for quantity, estimate in {"gain": line.equal, "gain_as_chosen": line.as_chosen}.items():
            found += (
                [Finding(quantity, (own.learner,), arm, baseline, estimate)] if estimate else []
            )
    return _group_lines(own.group, found)


def _table_lines(tables: Iterable[Table], shared: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for table in tables:
        for name, *cells in table.rows:
            for column, cell in zip(table.header[1:], cells, strict=True):
                yield shared | {
                    "quantity": table.title,
                    "row": name,
                    "column": column,
                    "value": cell,
                }


def report_folder(folder: PathLike) -> str:
    """Rebuild the reports of the selections and runs under `folder`, and say what they found."""
    folder = Path(folder)
    if not folder.is_dir():
        raise DomiError(f"{folder} is not a folder; give one that an earlier command wrote")
    blocks, written = [], []
    for path in sorted(folder.glob(f"**/{FILE_NAME}")):
        diagnosis = Diagnosis.load(path)
        written += write_selection_page(path.parent, diagnosis)
        blocks.append(selection_text(diagnosis))
    records, tables = load_records(folder), load_tables(folder)
    if records or tables:
        written += write_study_files(folder, records, tables)
        blocks.append(study_text(records, tables, load_plans(folder)))
    if compared := [record for record in records if record.kind == "comparison"]:
        blocks.append(verdict(compared))
    if not written:
        raise DomiError(
            f"{folder} holds nothing to report: no runs/*.json, tables/*.json or {FILE_NAME}; "
            "give a folder that domi study, select, train or compare wrote. domi suggest rebuilds "
            "its own page"
        )
    return "\n\n".join([*blocks, "\n".join(f"Wrote {path}" for path in written)])
