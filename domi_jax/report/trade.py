"""What giving up a shortcut cost and gained, in words and in a table."""

from domi_jax.report.score import format_interval, format_score
from domi_jax.report.tables import MISSING, Table
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import Metric, find_metric
from domi_jax.scoring.trade import Trade


def trade_sentence(trade: Trade) -> str:
    def change(metric: Metric, before: Interval, after: Interval) -> str:
        ends = format_score(metric, before.mean), format_score(metric, after.mean)
        return f"{metric.label} from {ends[0]} to {ends[1]}"

    before, after = trade.before, trade.after
    changes = f"the overall {change(find_metric(trade.metric), before.whole, after.whole)}"
    if before.worst_group and after.worst_group:
        metric = find_metric(after.groups.group_metric)
        worst = change(metric, before.worst_group, after.worst_group)
        changes = f"the worst group's {worst}, and {changes}"
    return f"Giving up the shortcut took {changes}."


def trade_table(trade: Trade) -> Table:
    def row(name: str, metric_name: str, *intervals: Interval | None) -> list[str]:
        metric = find_metric(metric_name)
        cells = [
            f"{format_score(metric, each.mean)} ({format_interval(metric, each)})"
            if each
            else MISSING
            for each in intervals
        ]
        return [f"{name}: {metric.label}", *cells]

    before, after = trade.before, trade.after
    rows = [
        row("worst group", after.groups.group_metric, before.worst_group, after.worst_group),
        row("overall", trade.metric, before.whole, after.whole),
    ]
    notes = [f"Scored on {trade.basis}, with 95% intervals."]
    if after.balanced and trade.metric != "balanced_accuracy":
        rows.append(row("overall", "balanced_accuracy", before.balanced, after.balanced))
    if (first := before.worst_group) and (last := after.worst_group):
        now = "it still is" if first.name == last.name else f"now it is ({last.name})"
        notes.append(f"The worst group was ({first.name}), and {now}.")
    notes.append("Where the shortcut holds, some loss overall is to be expected.")
    if after.balanced:
        notes.append("Without class weights, part of the change comes from balancing the classes.")
    return Table(
        f"Giving up {after.groups.by}", ["Score", "Before", "After"], rows, " ".join(notes)
    )
