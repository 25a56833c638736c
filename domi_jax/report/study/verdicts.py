"""What a study found, in plain words."""

from collections.abc import Iterable

from domi_jax.core.formatting import counted
from domi_jax.core.records import RunRecord
from domi_jax.legacy.documents import remarks_on_old_comparison
from domi_jax.report.gains import PairedGain, gain_verdict
from domi_jax.report.study.findings import differences
from domi_jax.report.study.groups import RunGroup, backbone_name, group_runs
from domi_jax.report.tables import bullets, code_block, paragraph

NOTHING_COMPARED = "Nothing can be compared: no arm has been run beside its baseline."
_BASELINES = {"random": "random domains", "level0": "random domains", "all": "all domains"}
_WHAT_AN_ARM_TRAINS_ON = {
    "level0": "{domains}, picked at random. This is the baseline.",
    "level1": "{domains}, picked to be diverse. This is the first half of the paper's method.",
    "level2": "level1's domains, of which it keeps {share:.0%} of the batches, also picked to be "
    "diverse. This is the paper's full method.",
    "auto": "{domains}, picked by this project's own rule, which we recommend for real data.",
}
_LIMITS = (
    "So small a run shows only large gains. The paper's own are 2 to 3 points, which take many "
    "more runs to see: docs/results-paper.md has the full study, with five backbones and 20 seeds. "
    "One benchmark says little about other data. To find out whether choosing helps on yours:"
)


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
    sentences = gain_verdict(gains, group.score_format)
    sentences += remarks_on_old_comparison(group.first.kind, group.first.comparison)
    return sentences or [NOTHING_COMPARED]


def explain_first_run(records: Iterable[RunRecord]) -> str:
    """What each row of the tables means, what the run found, and what it cannot show."""
    blocks = []
    for group in group_runs(records):
        blocks.append(bullets(_row_meanings(group), _introduction(group)))
        blocks.append(bullets(study_verdict(group), "In short:"))
    next_step = code_block(["domi compare YOUR_DATA --domains 5"])
    return "\n\n".join([*blocks, f"{paragraph(_LIMITS)}\n{next_step}"])


def _introduction(group: RunGroup) -> str:
    domain = ", where a domain is one angle of rotation," if group.is_rotated else ""
    backbones = ", ".join(map(backbone_name, group.backbones))
    return (
        f"How to read this. A model was trained by {backbones} on a few domains of "
        f"{group.dataset_name}{domain} and then tested on domains that it had never seen. "
        f"Each figure is a mean over {counted(len(group.seeds), 'seed')}, and ± says how far "
        "chance may have moved it. A gain is the difference between two rows, or arms, which "
        "differ only in what they were trained on:"
    )


def _row_meanings(group: RunGroup) -> list[str]:
    meanings = []
    for arm in group.arms:
        # A run that diverged before it had chosen has no domains.
        selections = [run.selection for run in group.records if run.arm == arm]
        selection = next((chosen for chosen in selections if chosen["lists"]), None)
        if selection is None or arm not in _WHAT_AN_ARM_TRAINS_ON:
            meanings.append(f"{arm}: see the levels in docs/studies.md.")
            continue
        domains = counted(len(selection["lists"][0]), "domain")
        words = _WHAT_AN_ARM_TRAINS_ON[arm].format(domains=domains, share=selection["batch_share"])
        meanings.append(f"{arm}: {words}")
    if group.mirrors_table_1:
        meanings.append(
            "(paper): the paper's own figure. It trained a larger network for longer, so compare "
            "the gains and not the accuracies."
        )
    return meanings
