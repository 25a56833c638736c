"""What a comparison found, in plain words."""

from collections.abc import Iterable

from domi_jax.core.records import RunRecord
from domi_jax.report.study import comparison
from domi_jax.report.study.findings import Finding, decimals, gains
from domi_jax.report.study.groups import Group, backbone_name, group_runs
from domi_jax.report.study.judging import Judgement
from domi_jax.report.tables import counted, paragraph, plain

_BASELINES = {"random": "random domains", "level0": "random domains", "all": "all domains"}


def verdict(records: Iterable[RunRecord]) -> str:
    """Which arms beat their baselines, which lost and which are unresolved, and by how much."""
    blocks = []
    for group in group_runs(records):
        judgements = Judgement.all_of(group)
        for found in judgements:
            words, command = comparison.advice(found)
            heading = f"Verdict for {group.title}, with {backbone_name(found.learner)}."
            blocks.append(_listed(heading, comparison.verdict_sentences(found)))
            blocks.append(paragraph(words) + (f"\n    {plain(command)}" if command else ""))
        if not judgements:
            blocks.append(
                _listed(f"Verdict for {group.title}. {group.about}", verdict_sentences(group))
            )
    return "\n\n".join(blocks) or "There are no runs to compare."


def _listed(heading: str, sentences: list[str]) -> str:
    return "\n".join([paragraph(heading), *(paragraph(f"- {each}", "  ") for each in sentences)])


def verdict_sentences(group: Group) -> list[str]:
    judged, unjudged = [], []
    for arm, baseline in group.comparisons:
        found = gains(group, arm, baseline)
        judged += [finding for finding in found if finding.is_pooled] or found
        if not found:
            against = _BASELINES.get(baseline, baseline)
            unjudged.append(f"{arm} cannot be judged against {against}: no seed finished in both.")
    judged.sort(key=lambda finding: (-finding.estimate.sign, -finding.estimate.mean))
    sentences = [_sentence(group, finding) for finding in judged] + unjudged
    if any(finding.estimate.sign == 0 for finding in judged):
        sentences.append("Unresolved does not mean equal. More seeds narrow an interval.")
    if group.first.kind == "comparison":
        sentences.append(
            "These records hold no scores at equal rows or by test domain, so a win may be one of "
            "size or of chance. Run compare again for a fair verdict."
        )
    return sentences or ["Nothing can be compared: no arm has been run beside its baseline."]


def _sentence(group: Group, finding: Finding) -> str:
    estimate, arm = finding.estimate, finding.arm
    against = _BASELINES.get(str(finding.baseline), finding.baseline)
    backbones = ", ".join(map(backbone_name, finding.backbones))
    basis = f"{counted(estimate.count, 'pair')} of runs with {backbones}"
    unit, places = f"points of {group.metric}", decimals(estimate)
    if estimate.interval is None:
        basis += "; one seed gives no interval"
    else:
        low, high = estimate.interval
        basis = f"95% interval {low:+.{places}f} to {high:+.{places}f}; {basis}"
    if estimate.sign == 0:
        gain = f"{estimate.mean:+z.{places}f}"
        return f"{arm} against {against} is unresolved: {gain} {unit} ({basis})."
    verb = "beat" if estimate.sign > 0 else "lost to"
    return f"{arm} {verb} {against} by {abs(estimate.mean):.{places}f} {unit} ({basis})."
