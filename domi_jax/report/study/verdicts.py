"""What a study found, in plain words."""

from collections.abc import Iterable

from domi_jax.core.formatting import counted
from domi_jax.core.records import RunRecord
from domi_jax.legacy.reports import remarks_on_old_comparison
from domi_jax.report.gains import PairedGain, gain_verdict
from domi_jax.report.study.findings import differences
from domi_jax.report.study.groups import RunGroup, backbone_name, group_runs
from domi_jax.report.tables import bullets, paragraph

NOTHING_COMPARED = "Nothing can be compared: no arm has been run beside its baseline."
_BASELINES = {"random": "random domains", "level0": "random domains", "all": "all domains"}


def study_verdict(group: RunGroup) -> list[str]:
    """A sentence for each arm and baseline: on the pooled gain, or else on each backbone's."""
    gains = []
    for arm, baseline in group.comparisons:
        findings = differences(group, "gain", arm, baseline)
        against = _BASELINES.get(baseline, baseline)
        if not findings:
            gains.append(PairedGain(name=arm, baseline=against, interval=None))
        for finding in [finding for finding in findings if finding.is_pooled] or findings:
            interval, backbones = finding.interval, ", ".join(map(backbone_name, finding.backbones))
            basis = f"{counted(interval.count, 'pair')} of runs with {backbones}"
            gains.append(PairedGain(name=arm, baseline=against, interval=interval, basis=basis))
    sentences = gain_verdict(gains, group.score_format) + remarks_on_old_comparison(group.first)
    return sentences or [NOTHING_COMPARED]


def for_a_newcomer(records: Iterable[RunRecord]) -> str:
    """What the first run found, what it cannot show, and what to do next."""
    blocks = [
        bullets(
            study_verdict(group),
            f"In short: a network learnt from a few domains of {group.title.rpartition(' (')[0]}, "
            "and was tested on others. level0 picks them at random, level1 and level2 are the "
            "paper's method, and auto is this project's rule for real data.",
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
