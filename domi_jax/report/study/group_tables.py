"""The tables of one group of runs."""

from collections.abc import Sequence

from domi_jax.report.study.findings import Finding, decimals
from domi_jax.report.study.groups import Group, backbone_name
from domi_jax.report.tables import MISSING, Table
from domi_jax.scoring.interval import Interval

_MOST_SEEDS_LISTED = 10
_MOST_ANGLES_LISTED = 12


def group_tables(group: Group, found: Sequence[Finding], *, brief: bool = False) -> list[Table]:
    """Every table that has rows. `brief` leaves out the paper's side claims for few runs."""
    tables = [
        _means(group, found, "test"),
        _gains(group, found),
        _means(group, found, "oracle_maximal"),
        *([] if brief and _is_small(group) else [_side_claims(group, found)]),
        _angles(group),
        _diverged(group),
    ]
    return [table for table in tables if table.rows]


def _with_margin(estimate: Interval, sign: str = "") -> str:
    places = decimals(estimate)
    mean = f"{estimate.mean:{sign}z.{places}f}"
    return mean if estimate.margin is None else f"{mean} ± {estimate.margin:.{places}f}"


def _means(group: Group, found: Sequence[Finding], quantity: str) -> Table:
    cells = {(f.backbones[0], f.arm): f for f in found if f.quantity == quantity}
    rows, beside_paper = [], False
    for arm in group.arms:
        row = [cells.get((backbone, arm)) for backbone in group.backbones]
        rows.append([arm, *(_with_margin(f.estimate) if f else MISSING for f in row)])
        published = [group.published(backbone, arm) for backbone in group.backbones]
        if quantity == "test" and any(published):
            rows.append([f"{arm} (paper)", *(f"{p:.1f}" if p else MISSING for p in published)])
            beside_paper = True
    header = ["Arm", *map(backbone_name, group.backbones)]
    if quantity == "test":
        note = "Mean ± 95% interval over seeds, at the epoch with the best validation score."
        note += beside_paper * (
            " The paper's Table 1 has its own settings and no intervals: compare gains."
        )
        return Table(f"Test {group.metric} (%)", header, rows, note)
    note = "The peak over epochs, picked by looking at the test set."
    return Table(f"Maximal {group.metric} (%), an oracle figure", header, rows * bool(cells), note)


def _backbones(group: Group, finding: Finding) -> str:
    if not finding.is_pooled:
        return backbone_name(finding.backbones[0])
    pooled, available = len(finding.backbones), len(group.backbones)
    return "pooled" if pooled == available else f"pooled, {pooled} of {available}"


def _gains(group: Group, found: Sequence[Finding]) -> Table:
    gains = [finding for finding in found if finding.quantity == "gain"]
    beside_paper = any(finding.published is not None for finding in gains)
    rows = [
        [f"{f.arm} vs {f.baseline}", _backbones(group, f), _with_margin(f.estimate, "+")]
        + [str(f.estimate.count), str(f.verdict)]
        + beside_paper * [MISSING if f.published is None else f"{f.published:+.1f}"]
        for f in gains
    ]
    note = "Paired by seed, ± the 95% interval. Unresolved: the interval holds zero."
    if any(finding.estimate.margin is None for finding in gains):
        note += " One seed gives no interval."
    if any(finding.is_pooled for finding in gains):
        note += " Pooled: each backbone weighs the same."
    header = ["Comparison", "Backbone", "Gain", "Pairs", "Verdict"] + beside_paper * ["Paper"]
    return Table(f"Gains in test {group.metric} (points)", header, rows, note)


def _side_claims(group: Group, found: Sequence[Finding]) -> Table:
    names = {"spread_change": "spread", "gap_change": "gap"}
    claims = [f for quantity in names for f in found if f.quantity == quantity]
    if any(finding.is_pooled for finding in claims):
        claims = [finding for finding in claims if finding.is_pooled]
    rows = [
        [
            f"{names[f.quantity]}: {f.arm} vs {f.baseline}",
            _backbones(group, f),
            _with_margin(f.estimate, "+"),
            str(f.estimate.count),
            str(f.verdict),
        ]
        for f in claims
    ]
    return Table(
        "The paper's side claims (points)",
        ["Claim", "Backbone", "Change", "Pairs", "Verdict"],
        rows,
        "The paper says that level 2 narrows both. Spread: the standard deviation of test "
        "accuracy over seeds (it needs four). Gap: maximal minus test accuracy.",
    )


def _is_small(group: Group) -> bool:
    return len(group.backbones) == 1 and len(group.seeds) <= _MOST_SEEDS_LISTED


def chosen_angles(group: Group, backbone: str) -> dict[str, dict[int, list[float]]]:
    """By arm and seed, for runs on one short list. An arm that repeats another is left out."""
    chosen: dict[str, dict[int, list[float]]] = {}
    for arm in group.arms if group.is_rotated else []:
        by_seed = {}
        for record in group.runs(backbone, arm):
            lists = record.selection.get("lists") or []
            short = len(lists) == 1 and 0 < len(lists[0]) <= _MOST_ANGLES_LISTED
            if short and all(isinstance(name, int | float) for name in lists[0]):
                by_seed[record.seed] = sorted(lists[0])
        # Level 2 and its controls keep level 1's domains.
        runs = group.runs(backbone, arm)
        thinned = any(record.selection.get("batch_share", 1) < 1 for record in runs)
        repeats = thinned and any(by_seed.items() <= other.items() for other in chosen.values())
        if by_seed and not repeats:
            chosen[arm] = by_seed
    return chosen


def _angles(group: Group) -> Table:
    chosen = chosen_angles(group, group.backbones[0]) if _is_small(group) else {}
    rows = [
        [str(seed)]
        + [" ".join(f"{a:g}" for a in arm.get(seed, [])) or MISSING for arm in chosen.values()]
        for seed in (group.seeds if chosen else [])
    ]
    shared = "level2" in group.arms and "level2" not in chosen and "level1" in chosen
    note = "Level 2 keeps the angles of level 1." if shared else ""
    return Table("Chosen angles (degrees)", ["Seed", *chosen], rows, note)


def _diverged(group: Group) -> Table:
    rows = [
        [record.arm, backbone_name(record.backbone), str(record.seed), record.failure]
        for record in group.records
        if record.failure is not None
    ]
    note = "They are in no mean and no pair: the figures describe the runs that finished."
    return Table("Diverged runs", ["Arm", "Backbone", "Seed", "Cause"], rows, note)
