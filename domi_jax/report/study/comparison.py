"""The tables of a comparison."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from domi_jax.report.compare.sampler_gains import Judgement, Line
from domi_jax.report.study.findings import decimals
from domi_jax.report.study.groups import backbone_name
from domi_jax.report.tables import MISSING, Section, Table, plain
from domi_jax.scoring.interval import Interval

CONTROLS = {
    "largest": "the largest domains",
    "spread": "as many rows from all domains",
    "all": "everything",
}
_MOST_DOMAINS_LISTED = 10


def comparison_section(found: Judgement) -> Section:
    title = f"{found.group.title}, with {backbone_name(found.learner)}"
    tables = [_gains(found), _arms(found), _matches(found), _domains(found)]
    return Section(title, found.group.about, [table for table in tables if table.rows])


def _gain(found: Judgement, estimate: Interval | None) -> str:
    if estimate is None:
        return MISSING
    places = decimals(estimate)
    mean = found.group.figure(estimate.mean, "+", places)
    return (
        mean
        if estimate.margin is None
        else f"{mean} ± {found.group.figure(estimate.margin, '', places)}"
    )


def _size(found: Judgement, line: Line) -> str:
    if line is found.everything or (found.budget and not line.domains):
        return str(found.group.first.comparison["domains"])
    if found.budget:
        return f"{sum(seeds for _, seeds in line.domains) / len(line.runs):.1f}"
    return str(line.size)


def _gains(found: Judgement) -> Table:
    rows = [
        [
            line.name,
            _size(found, line),
            _gain(found, line.equal),
            line.gain.verdict if line.gain else MISSING,
            _gain(found, line.as_chosen),
        ]
        for line in found.lines
        if line.role != "baseline"
    ]
    note = "Above 0 is better. The 95% intervals allow for seeds that reuse test domains"
    note += f", and the samplers' for the {found.tries} tried." if found.tries > 1 else "."
    if present := [name for name in CONTROLS if any(line.name == name for line in found.lines)]:
        note += f" Controls: {'; '.join(f'{name} is {CONTROLS[name]}' for name in present)}."
    header = ["Arm", "k", "At equal rows", "Verdict", "As chosen"]
    return Table(f"Gain over random domains ({found.group.unit})", header, rows, note)


def _arms(found: Judgement) -> Table:
    rows = [
        [
            line.name,
            _size(found, line),
            f"{line.rows:,}",
            MISSING if line.equal_rows is None else f"{line.equal_rows:,}",
            found.group.figure(line.score),
            str(sum(run.failure is None for run in line.runs)),
        ]
        for line in found.lines
    ]
    score = f"Test {found.metric.label}{'' if found.metric.is_error else ' (%)'}"
    note = "Means over seeds. Equal rows: what the arm and random domains were both cut to."
    if guessed := [own for run in found.group.records for own in run.guessing.values()]:
        usual = "mean" if found.metric.task == "regression" else "commonest class"
        figure = found.group.figure(found.metric.scale * fmean(guessed))
        note += f" Guessing the {usual} scores {figure}."
    if found.budget:
        note += f" k is how many domains a budget of {found.budget:,.10g} bought."
    return Table("The arms", ["Arm", "k", "Rows", "Equal rows", score, "Seeds"], rows, note)


def _matches(found: Judgement) -> Table:
    sizes, rows = found.random_curve()[:, 0], []
    for line in found.lines:
        if line.role == "sampler" and (match := found.random_match(line)) is not None:
            words = {0: f"under {sizes[0]:g}", np.inf: f"over {sizes[-1]:g}"}
            rows.append([line.name, _size(found, line), words.get(match, f"about {match:.0f}")])
    note = "By the scores as chosen, interpolated between the sizes that were tried."
    return Table(
        "How many random domains match the chosen ones", ["Arm", "k", "Random"], rows, note
    )


def _domains(found: Judgement) -> Table:
    rows = []
    for line in found.lines:
        if line is not found.everything and (chosen := line.domains):
            shown = [f"{plain(name)} ({seeds})" for name, seeds in chosen[:_MOST_DOMAINS_LISTED]]
            more = f" and {len(chosen) - len(shown):,} more" if len(chosen) > len(shown) else ""
            rows.append([line.name, _size(found, line), ", ".join(shown) + more])
    note = "Each seed holds other domains out, so it chooses anew. The records list them all."
    return Table("Chosen domains (in how many seeds)", ["Arm", "k", "Domains"], rows, note)


def gap_tables(judgements: Sequence[Judgement]) -> list[Section]:
    """For each experiment and learner that spans several data sets, the share of the gap closed."""
    alike = defaultdict(list)
    for found in judgements:
        if found.everything and len(found.sizes) == 1:
            alike[found.group.first.experiment, found.learner, found.group.is_development].append(
                found
            )
    return [
        Section(
            f"{experiment}{' (development)' if tuning else ''}, with "
            f"{backbone_name(learner)}, overall",
            "",
            [_gap_table(members)],
        )
        for (experiment, learner, tuning), members in alike.items()
        if len({found.group.first.dataset for found in members}) == len(members) > 1
    ]


def _gap_table(members: Sequence[Judgement]) -> Table:
    by_name = [{own.name: own for own in found.lines if own.equal} for found in members]
    arms = list(dict.fromkeys(name for lines in by_name for name in lines))
    rows, shares, signs = [], defaultdict(list), defaultdict(list)
    for found, lines in zip(members, by_name, strict=True):
        cells = dict.fromkeys(arms, MISSING)
        for name, line in lines.items():
            assert line.equal is not None
            signs[name].append(line.equal.sign)
            if (share := found.gap_closed(line)) is not None:
                shares[name].append(min(share, 1))
                cells[name] = f"{share:z.0%}"
        gap = found.everything.as_chosen if found.everything else None
        rows.append([found.group.first.dataset, _gain(found, gap), *cells.values()])
    rows.append(["mean", "", *(f"{fmean(shares[a]):z.0%}" if shares[a] else MISSING for a in arms)])
    rows.append(
        ["better / worse", "", *(f"{signs[a].count(1)} / {signs[a].count(-1)}" for a in arms)]
    )
    note = (
        "The gap is what all domains gain over random ones. A share is the gain at equal rows over "
        "the gap, capped at 100% in the mean. The last line counts the verdicts."
    )
    return Table("Share of the gap closed", ["Data", "Gap", *arms], rows, note)
