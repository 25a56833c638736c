"""What a comparison found, in plain words."""

from collections.abc import Iterable

from domi_jax.core.records import RunRecord
from domi_jax.report.findings import Finding, decimals, gains
from domi_jax.report.groups import Group, backbone_name, counted, group_runs
from domi_jax.report.tables import paragraph

_BASELINES = {"random": "random domains", "level0": "random domains", "all": "all domains"}


def verdict(records: Iterable[RunRecord]) -> str:
    """Which arms beat their baselines, which lost and which are unresolved, and by how much."""
    blocks = [
        "\n".join(
            [paragraph(f"Verdict for {group.title}. {group.about}")]
            + [paragraph(f"- {sentence}", "  ") for sentence in verdict_sentences(group)]
        )
        for group in group_runs(records)
    ]
    return "\n\n".join(blocks) or "There are no runs to compare."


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
