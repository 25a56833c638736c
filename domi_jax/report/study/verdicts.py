"""What a study or a comparison found, in plain words."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from domi_jax.core.formatting import counted
from domi_jax.core.records import RunRecord
from domi_jax.report.compare.sampler_gains import Judgement, Line
from domi_jax.report.study.findings import decimals, gains
from domi_jax.report.study.groups import Group, backbone_name, group_runs
from domi_jax.report.tables import paragraph, plain
from domi_jax.scoring.interval import Interval

_BASELINES = {"random": "random domains", "level0": "random domains", "all": "all domains"}
WORTH_HAVING = 0.01  # of the scale of a share, or of the error of random domains
# If two models agree on n rows, they may still differ on 3/n of all rows (the rule of three).
FEWEST_TEST_ROWS = round(3 / WORTH_HAVING)
FEWEST_ROWS_A_SEED = 10
FEWEST_SEEDS, MOST_SEEDS = 10, 500


class Claim(NamedTuple):
    """`estimate` is None if no seed finished in both. `basis` says what it counts."""

    arm: str
    baseline: str
    estimate: Interval | None
    basis: str = ""
    proviso: str = ""


def verdict(records: Iterable[RunRecord]) -> str:
    """Which arms beat their baselines, which lost and which are unresolved, and by how much."""
    blocks = []
    for group in group_runs(records):
        judgements = Judgement.all_of(group)
        for found in judgements:
            words, command = advice(found)
            heading = f"Verdict for {group.title}, with {backbone_name(found.learner)}."
            blocks.append(_listed(heading, verdict_sentences(found)))
            blocks.append(paragraph(words) + (f"\n    {plain(command)}" if command else ""))
        if not judgements:
            heading = f"Verdict for {group.title}. {group.about}"
            blocks.append(_listed(heading, verdict_sentences(group)))
    return "\n\n".join(blocks) or "There are no runs to compare."


def for_a_newcomer(records: Iterable[RunRecord]) -> str:
    """What the first run found, what it cannot show, and what to do next."""
    blocks = [
        _listed(
            f"In short: a network learnt from a few domains of {group.title.rpartition(' (')[0]}, "
            "and was tested on others. level0 picks them at random, level1 and level2 are the "
            "paper's method, and auto is this project's rule for real data.",
            verdict_sentences(group),
        )
        for group in group_runs(records)
    ]
    limits = (
        "So small a run shows only large gains. The paper's own are 2 to 3 points, which take "
        "many more runs to see: docs/results-paper.md has the full study, with five backbones and "
        "20 seeds. One benchmark says little about other data. To find out whether choosing helps "
        "on yours:"
    )
    return "\n\n".join([*blocks, f"{paragraph(limits)}\n    domi compare YOUR_DATA --domains 5"])


def _listed(heading: str, sentences: list[str]) -> str:
    return "\n".join([paragraph(heading), *(paragraph(f"- {each}", "  ") for each in sentences)])


def verdict_sentences(subject: Group | Judgement) -> list[str]:
    """One for each claim, the clearest gain first, and then what a reader should bear in mind."""
    if isinstance(subject, Judgement):
        group, (claims, remarks) = subject.group, _of_comparison(subject)
    else:
        group, (claims, remarks) = subject, _of_study(subject)
    claims.sort(key=lambda own: (-own.estimate.sign, -own.estimate.mean) if own.estimate else (2,))
    said = [_sentence(group, claim) for claim in claims] + remarks
    return said or ["Nothing can be compared: no arm has been run beside its baseline."]


def _of_study(group: Group) -> tuple[list[Claim], list[str]]:
    claims, remarks = [], []
    for arm, baseline in group.comparisons:
        found = gains(group, arm, baseline)
        for own in [finding for finding in found if finding.is_pooled] or found:
            backbones = ", ".join(map(backbone_name, own.backbones))
            basis = f"{counted(own.estimate.count, 'pair')} of runs with {backbones}"
            claims.append(Claim(arm, baseline, own.estimate, basis))
        claims += [] if found else [Claim(arm, baseline, None)]
    if any(claim.estimate and claim.estimate.sign == 0 for claim in claims):
        remarks.append("Unresolved does not mean equal. More seeds narrow an interval.")
    if group.first.kind == "comparison":
        remarks.append(
            "These records hold no scores at equal rows or by test domain, so a win may be one of "
            "size or of chance. Run compare again for a fair verdict."
        )
    return claims, remarks


def _of_comparison(found: Judgement) -> tuple[list[Claim], list[str]]:
    claims, remarks = [], []
    for line in found.lines:
        if line.role == "sampler":
            basis = counted(line.equal.count if line.equal else 0, "seed")
            claims.append(Claim(_name(found, line), "random", line.equal, basis, " at equal rows"))
        elif line.name == "spread" and line.equal and line.equal.sign > 0:
            remarks.append(
                f"If you can take rows from anywhere, {line.rows:,} from all domains gain "
                f"{found.group.figure(line.equal.mean)} without choosing."
            )
    return claims, remarks


def _name(found: Judgement, line: Line) -> str:
    return line.name if len(found.sizes) == 1 else f"{line.name} at k = {line.size}"


def _sentence(group: Group, claim: Claim) -> str:
    arm, baseline, estimate, basis, proviso = claim
    against = _BASELINES.get(baseline, baseline)
    if estimate is None:
        return f"{arm} cannot be judged against {against}: no seed finished in both."
    places = decimals(estimate)
    if estimate.margin is None:
        basis += "; one seed gives no interval"
    else:
        low, high = (group.figure(end, "+", places) for end in (estimate.low, estimate.high))
        basis = f"95% interval {low} to {high}; {basis}"
    if estimate.sign == 0:
        gain = group.figure(estimate.mean, "+", places)
        return f"{arm} against {against} is unresolved: {gain} {group.unit} ({basis})."
    verb = "beat" if estimate.sign > 0 else "lost to"
    gain = group.figure(abs(estimate.mean), "", places)
    return f"{arm} {verb} {against} by {gain} {group.unit}{proviso} ({basis})."


def advice(found: Judgement) -> tuple[str, str | None]:
    """What to do, and the command or call that does it."""
    judged = [(line, line.equal) for line in found.lines if line.role == "sampler" and line.equal]
    if winners := [pair for pair in judged if pair[1].sign > 0]:
        smallest = [pair for pair in winners if pair[0].size == winners[0][0].size]
        best = max(smallest, key=lambda pair: pair[1].mean)[0]
        remake = best.runs[-1].comparison.get("remake")
        return f"What to do: choose by {best.name}{', like this:' if remake else '.'}", remake
    return f"What to do: {_without_a_winner(found, judged)}", None


def _without_a_winner(found: Judgement, judged: list[tuple[Line, Interval]]) -> str:
    """It tells no difference worth having from too little evidence."""
    group, unsure = found.group, "there is too little evidence to tell."
    if not judged or any(estimate.margin is None for _, estimate in judged):
        return f"{unsure} An interval takes at least two seeds, so run more."
    if not (judged := [pair for pair in judged if found.had_a_choice(pair[0])]):
        return (
            "ask for fewer domains. Every sampler took the same ones as the random choice, so "
            "there was nothing to compare."
        )
    a_seed = max(sum(int(rows) for rows, _ in run.units.values()) for run in group.records)
    line, estimate = max(judged, key=lambda pair: pair[1].mean + (pair[1].margin or 0))
    margin, scale = estimate.margin or 0, found.metric.scale
    worth = WORTH_HAVING * (abs(line.score or 0) if found.metric.is_error else scale)
    small = estimate.mean + margin <= worth
    few = a_seed < FEWEST_ROWS_A_SEED or (small and found.test_rows < FEWEST_TEST_ROWS)
    if few and estimate.sign == 0:
        return (
            f"{unsure} A seed tested on at most {counted(a_seed, 'row')}, and all of them on "
            f"{found.test_rows:,}. Label more rows: it takes {FEWEST_TEST_ROWS} to rule out a gain."
        )
    if small:
        return (
            "random domains will serve. No sampler makes a difference worth having: a gain of "
            f"more than {group.figure(worth)} {group.unit} is ruled out for each."
        )
    if estimate.count < FEWEST_SEEDS:
        return f"{unsure} {estimate.count} seeds seldom settle it, so run {FEWEST_SEEDS} or more."
    # It is settled once the interval leaves out either zero or a gain worth having.
    settling, floor = max(estimate.mean, worth - estimate.mean), estimate.floor
    seeds = estimate.count * (margin**2 - floor**2) / max(settling**2 - floor**2, 1e-300)
    remedy = (
        f"About {10 * math.ceil(max(seeds, estimate.count + 1) / 10)} seeds should settle it."
        if settling > floor and seeds <= MOST_SEEDS
        else "More seeds are unlikely to settle it: that takes more labelled domains to test on."
    )
    return (
        f"{unsure} No sampler is shown to beat random domains, but {_name(found, line)} may gain "
        f"up to {group.figure(estimate.mean + margin)} {group.unit}. {remedy}"
    )
