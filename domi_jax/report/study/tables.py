"""The report of a study: its means, its gains, the paper's side claims and the chosen angles."""

from collections.abc import Sequence
from functools import partial

from domi_jax.report.gains import PairedGain, gain_table
from domi_jax.report.parts import ReportPart
from domi_jax.report.study.findings import (
    ORACLE_EXCESS_CHANGE,
    SPREAD_CHANGE,
    WIDTH_VERDICTS,
    StudyFinding,
    findings_as_csv_rows,
    study_findings,
)
from domi_jax.report.study.groups import RunGroup, backbone_name
from domi_jax.report.study.plots import study_plots
from domi_jax.report.study.verdicts import study_verdict
from domi_jax.report.tables import MISSING, Section, Table

_MOST_SEEDS_LISTED = 10
_SIDE_CLAIMS = {SPREAD_CHANGE: "spread", ORACLE_EXCESS_CHANGE: "oracle excess"}


def study_part(group: RunGroup, *, brief: bool = False) -> ReportPart:
    """`brief` leaves out the paper's side claims where the runs are few."""
    findings = study_findings(group)
    is_small = len(group.backbones) == 1 and len(group.seeds) <= _MOST_SEEDS_LISTED
    tables = [
        _test_means_table(group, findings),
        _gains_table(group, findings),
        _maximal_means_table(group, findings),
    ]
    if not (brief and is_small):
        tables.append(_side_claims_table(group, findings))
    if is_small:
        tables.append(_angles_table(group))
    tables.append(_diverged_table(group))
    return ReportPart(
        Section(group.title, group.about, [table for table in tables if table.rows]),
        findings_as_csv_rows(group, findings),
        partial(study_plots, group),
        summary=study_verdict(group),
    )


def _means_row(
    group: RunGroup, findings: Sequence[StudyFinding], quantity: str, arm: str
) -> list[str]:
    means = {
        finding.backbones[0]: finding.interval
        for finding in findings
        if (finding.quantity, finding.arm) == (quantity, arm)
    }
    return [arm, *(group.score_format.with_margin(means.get(name), "") for name in group.backbones)]


def _test_means_table(group: RunGroup, findings: Sequence[StudyFinding]) -> Table:
    rows = []
    for arm in group.arms:
        rows.append(_means_row(group, findings, "test", arm))
        published = [group.published(backbone, arm) for backbone in group.backbones]
        if any(published):
            rows.append([f"{arm} (paper)", *map(group.score_format.number, published)])
    note = "Mean ± 95% interval over seeds, at the epoch with the best validation score."
    if len(rows) > len(group.arms):
        note += " The paper's Table 1 has its own settings and no intervals: compare gains."
    header = ["Arm", *map(backbone_name, group.backbones)]
    return Table(f"Test {group.score_format.heading}", header, rows, note)


def _maximal_means_table(group: RunGroup, findings: Sequence[StudyFinding]) -> Table:
    has_maxima = any(finding.quantity == "oracle_maximal" for finding in findings)
    return Table(
        f"Maximal {group.score_format.heading}, an oracle figure",
        ["Arm", *map(backbone_name, group.backbones)],
        [_means_row(group, findings, "oracle_maximal", arm) for arm in group.arms if has_maxima],
        "The peak over epochs, picked by looking at the test set.",
    )


def _paired_gain(
    group: RunGroup, finding: StudyFinding, prefix: str = "", beside_paper: bool = False
) -> PairedGain:
    backbones, pooled = backbone_name(finding.backbones[0]), len(finding.backbones)
    if finding.is_pooled:
        available = len(group.backbones)
        backbones = "pooled" if pooled == available else f"pooled, {pooled} of {available}"
    published = [group.score_format.number(finding.published, "+")] if beside_paper else []
    return PairedGain(
        name=finding.arm,
        baseline=str(finding.baseline),
        interval=finding.interval,
        cells_before=[f"{prefix}{finding.arm} vs {finding.baseline}", backbones],
        cells_after=[str(finding.interval.count), *published],
    )


def _gains_table(group: RunGroup, findings: Sequence[StudyFinding]) -> Table:
    gains = [finding for finding in findings if finding.quantity == "gain"]
    beside_paper = any(gain.published is not None for gain in gains)
    note = "Paired by seed."
    if any(gain.is_pooled for gain in gains):
        note += " Pooled: each backbone weighs the same."
    return gain_table(
        f"Gains on the test domains ({group.score_format.unit})",
        ["Comparison", "Backbone", "Gain", "Verdict", "Pairs", *(["Paper"] * beside_paper)],
        [_paired_gain(group, gain, beside_paper=beside_paper) for gain in gains],
        group.score_format,
        note,
    )


def _side_claims_table(group: RunGroup, findings: Sequence[StudyFinding]) -> Table:
    claims = [claim for name in _SIDE_CLAIMS for claim in findings if claim.quantity == name]
    claims = [claim for claim in claims if claim.is_pooled] or claims
    return gain_table(
        "The paper's side claims (points)",
        ["Claim", "Backbone", "Change", "Verdict", "Pairs"],
        [_paired_gain(group, claim, f"{_SIDE_CLAIMS[claim.quantity]}: ") for claim in claims],
        group.score_format,
        "The paper says that level 2 narrows both. Spread: the standard deviation of test accuracy "
        "over seeds (it needs four). Oracle excess: maximal minus test accuracy.",
        WIDTH_VERDICTS,
    )


def _angles_table(group: RunGroup) -> Table:
    chosen, rows = group.chosen_angles(group.backbones[0]), []
    for seed in group.seeds if chosen else []:
        lists = [by_seed.get(seed, []) for by_seed in chosen.values()]
        cells = [" ".join(f"{angle:g}" for angle in angles) or MISSING for angles in lists]
        rows.append([str(seed), *cells])
    level2_repeats = "level2" in group.arms and "level2" not in chosen and "level1" in chosen
    note = "Level 2 keeps the angles of level 1." if level2_repeats else ""
    return Table("Chosen angles (degrees)", ["Seed", *chosen], rows, note)


def _diverged_table(group: RunGroup) -> Table:
    rows = [
        [record.arm, backbone_name(record.backbone), str(record.seed), record.failure]
        for record in group.records
        if record.failure is not None
    ]
    note = "They are in no mean and no pair: the figures describe the runs that finished."
    return Table("Diverged runs", ["Arm", "Backbone", "Seed", "Cause"], rows, note)
