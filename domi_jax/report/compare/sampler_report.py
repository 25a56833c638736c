"""The report of `compare`: its tables, verdict, plots and rows of the CSV."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

import numpy as np

from domi_jax.core.formatting import counted, joined
from domi_jax.report.compare.sampler_advice import advice, size_qualifier
from domi_jax.report.compare.sampler_gains import ArmResult, SamplerComparison
from domi_jax.report.drawing import GREY, Plot, drawing, short_label
from domi_jax.report.gains import PairedGain, gain_plot, gain_table, gain_verdict
from domi_jax.report.parts import ReportPart, cells_as_csv_rows
from domi_jax.report.score import guessed_label
from domi_jax.report.study.findings import StudyFinding, findings_as_csv_rows
from domi_jax.report.study.groups import backbone_name
from domi_jax.report.study.verdicts import NOTHING_COMPARED
from domi_jax.report.tables import MISSING, Section, Table, plain
from domi_jax.scoring.paired import mean_estimate

_CONTROLS = {
    "largest": "the largest domains",
    "spread": "as many rows from all domains",
    "all": "everything",
}
_MOST_DOMAINS_LISTED = 10


def sampler_part(comparison: SamplerComparison) -> ReportPart:
    group = comparison.group
    title = f"{group.title}, with {backbone_name(comparison.learner)}"
    tables = [
        _gains_table(comparison),
        _arms_table(comparison),
        _matches_table(comparison),
        _domains_table(comparison),
    ]
    what_to_do, command = advice(comparison)
    return ReportPart(
        Section(title, group.about, [table for table in tables if table.rows]),
        findings_as_csv_rows(group, _findings(comparison)),
        partial(_plots, comparison),
        summary=_verdict(comparison),
        subject=group.first.subject,
        advice=what_to_do,
        advised_command=command,
    )


def _paired_gain(comparison: SamplerComparison, arm: ArmResult) -> PairedGain:
    seeds = arm.at_equal_rows.count if arm.at_equal_rows else 0
    return PairedGain(
        name=arm.name,
        baseline="random domains",
        interval=arm.at_equal_rows,
        qualifier=size_qualifier(comparison, arm),
        basis=f"{counted(seeds, 'seed')} at equal rows",
        cells_before=_name_and_size(comparison, arm),
        cells_after=[comparison.group.score_format.with_margin(arm.as_chosen)],
        as_chosen=arm.as_chosen,
    )


def _name_and_size(comparison: SamplerComparison, arm: ArmResult) -> list[str]:
    """The first two cells of an arm's row. With a budget, the size is the domains it bought."""
    if arm is comparison.all_domains or (comparison.budget and not arm.domains):
        return [arm.name, str(comparison.source_domains)]
    if comparison.budget:
        return [arm.name, f"{sum(seeds for _, seeds in arm.domains) / len(arm.runs):.1f}"]
    return [arm.name, str(arm.size)]


def _verdict(comparison: SamplerComparison) -> list[str]:
    score_format = comparison.group.score_format
    gains = [_paired_gain(comparison, arm) for arm in comparison.samplers]
    sentences = gain_verdict(gains, score_format)
    for arm in comparison.arms:
        if arm.name == "spread" and arm.at_equal_rows and arm.at_equal_rows.sign > 0:
            sentences.append(
                f"If you can take rows from anywhere, {arm.rows:,} from all domains gain "
                f"{score_format.number(arm.at_equal_rows.mean)} without choosing."
            )
    remarks = (remark for record in comparison.group.records for remark in record.remarks)
    return [*(sentences or [NOTHING_COMPARED]), *dict.fromkeys(remarks)]


def _gains_table(comparison: SamplerComparison) -> Table:
    score_format, tried = comparison.group.score_format, comparison.samplers_tried
    note = "Above 0 is better. The intervals allow for seeds that reuse test domains"
    note += f", and the samplers' for the {tried} tried." if tried > 1 else "."
    names = {arm.name for arm in comparison.arms}
    if controls := [f"{name} is {what}" for name, what in _CONTROLS.items() if name in names]:
        note += f" Controls: {'; '.join(controls)}."
    return gain_table(
        f"Gain over random domains ({score_format.unit})",
        ["Arm", "k", "At equal rows", "Verdict", "As chosen"],
        [_paired_gain(comparison, arm) for arm in comparison.arms if arm.role != "baseline"],
        score_format,
        note,
    )


def _arms_table(comparison: SamplerComparison) -> Table:
    group, score_format = comparison.group, comparison.group.score_format
    rows = [
        [
            *_name_and_size(comparison, arm),
            f"{arm.rows:,}",
            MISSING if arm.equal_rows is None else f"{arm.equal_rows:,}",
            score_format.number(arm.score),
            str(sum(run.failure is None for run in arm.runs)),
        ]
        for arm in comparison.arms
    ]
    note = "Means over seeds. Equal rows: what the arm and random domains were both cut to."
    if guessing := [score for run in group.records for score in run.guessing.values()]:
        score = score_format.number(group.metric.scale * fmean(guessing))
        note += f" Guessing the {guessed_label(group.metric)} scores {score}."
    if comparison.budget:
        note += f" k is how many domains a budget of {comparison.budget:,.10g} bought."
    header = ["Arm", "k", "Rows", "Equal rows", f"Test {score_format.heading}", "Seeds"]
    return Table("The arms", header, rows, note)


def _matches_table(comparison: SamplerComparison) -> Table:
    sizes, rows = comparison.random_curve()[:, 0], []
    for arm in comparison.samplers:
        if (count := comparison.random_domains_to_match(arm)) is not None:
            beyond = {0: f"under {sizes[0]:g}", np.inf: f"over {sizes[-1]:g}"}
            rows.append([*_name_and_size(comparison, arm), beyond.get(count, f"about {count:.0f}")])
    title = "How many random domains match the chosen ones"
    note = "By the scores as chosen, interpolated between the sizes that were tried."
    return Table(title, ["Arm", "k", "Random"], rows, note)


def _domains_table(comparison: SamplerComparison) -> Table:
    rows = []
    for arm in comparison.arms:
        if arm is not comparison.all_domains and arm.domains:
            names = [f"{plain(name)} ({seeds})" for name, seeds in arm.domains]
            rows.append([*_name_and_size(comparison, arm), joined(names, _MOST_DOMAINS_LISTED)])
    note = "Each seed holds other domains out, so it chooses anew. The records list them all."
    return Table("Chosen domains (in how many seeds)", ["Arm", "k", "Domains"], rows, note)


def _findings(comparison: SamplerComparison) -> Iterator[StudyFinding]:
    learners = (comparison.learner,)
    for arm in comparison.arms:
        name, baseline = arm.runs[0].arm, next(iter(arm.runs[0].baselines), None)
        if scores := comparison.group.scores(comparison.learner, name):
            yield StudyFinding("test", learners, name, None, mean_estimate(scores.values()))
        if arm.at_equal_rows:
            yield StudyFinding("gain", learners, name, baseline, arm.at_equal_rows)
        if arm.as_chosen:
            yield StudyFinding("gain_as_chosen", learners, name, baseline, arm.as_chosen)


def _plots(comparison: SamplerComparison) -> list[Plot]:
    group, several_sizes = comparison.group, len(comparison.sizes) > 1
    title = f"{group.title}, {comparison.learner}"
    if not several_sizes:
        title += f", {'budget' if comparison.budget else 'k ='} {comparison.sizes[0]:,.10g}"
    gains = [_paired_gain(comparison, arm) for arm in comparison.arms if arm.as_chosen]
    plots = [gain_plot(title, "random domains", gains, group.score_format)]
    return [*plots, _scores_by_size_plot(comparison)] if several_sizes else plots


def _scores_by_size_plot(comparison: SamplerComparison) -> Plot:
    curves: dict[str, dict[float, float]] = {arm.name: {} for arm in comparison.samplers}
    for arm in comparison.samplers:
        if arm.score is not None:
            curves[arm.name][arm.size] = arm.score

    with drawing((8, 3.4)) as canvas:
        axes = canvas.axes(right=1.9)
        sizes, scores = comparison.random_curve().T
        lines = axes.plot(sizes, scores, "o--", color=GREY)
        for curve in curves.values():
            lines += axes.plot(list(curve), list(curve.values()), "o-")
        axes.set(xscale="log", xlabel="k", ylabel=f"test {comparison.group.metric.label}")
        axes.set_xticks(sizes, [f"{size:g}" for size in sizes])
        axes.minorticks_off()
        axes.grid(axis="y")
        names = map(short_label, ["random", *curves])
        axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1))
        return canvas.plot("The score as chosen, against the number of domains.")


def headroom_parts(comparisons: Sequence[SamplerComparison]) -> Iterator[ReportPart]:
    """A summary for each experiment and learner that spans several data sets."""
    by_title = defaultdict(list)
    for comparison in comparisons:
        if comparison.all_domains and len(comparison.sizes) == 1:
            group, learner = comparison.group, backbone_name(comparison.learner)
            experiment = group.first.experiment + (" (development)" if group.is_development else "")
            by_title[f"{experiment}, with {learner}, overall"].append(comparison)
    for title, members in by_title.items():
        if len({member.group.first.dataset for member in members}) == len(members) > 1:
            tables = [_headroom_table(members)]
            csv_rows = cells_as_csv_rows(tables, {"experiment": title})
            yield ReportPart(Section(title, "", tables), csv_rows)


def _headroom_table(comparisons: Sequence[SamplerComparison]) -> Table:
    """Its title and its header are names in table.csv, where the headroom is called the gap."""
    names = dict.fromkeys(
        arm.name for comparison in comparisons for arm in comparison.arms if arm.at_equal_rows
    )
    rows, shares, signs = [], defaultdict(list), defaultdict(list)
    for comparison in comparisons:
        cells = dict.fromkeys(names, MISSING)
        for arm in comparison.arms:
            if arm.at_equal_rows:
                signs[arm.name].append(arm.at_equal_rows.sign)
            if (share := comparison.share_of_headroom(arm)) is not None:
                shares[arm.name].append(min(share, 1))
                cells[arm.name] = f"{share:z.0%}"
        group = comparison.group
        headroom = comparison.all_domains.as_chosen if comparison.all_domains else None
        rows.append(
            [group.first.dataset, group.score_format.with_margin(headroom), *cells.values()]
        )
    means = [f"{fmean(shares[name]):z.0%}" if shares[name] else MISSING for name in names]
    verdicts = [f"{signs[name].count(1)} / {signs[name].count(-1)}" for name in names]
    rows += [["mean", "", *means], ["better / worse", "", *verdicts]]
    note = (
        "The gap is the headroom: what all domains gain over random ones. A share is the gain at "
        "equal rows over the gap, capped at 100% in the mean. The last line counts the verdicts."
    )
    return Table("Share of the gap closed", ["Data", "Gap", *names], rows, note)
