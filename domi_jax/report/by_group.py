"""The scores of named groups in words, tables and a plot."""

from collections.abc import Mapping

import numpy as np

from domi_jax.core.formatting import counted
from domi_jax.core.types import Name
from domi_jax.report.drawing import BLUE, RED, Plot, drawing, short_label
from domi_jax.report.score import (
    MOST_LISTED,
    RankedRow,
    format_interval,
    format_number,
    format_score,
    weakest_first,
)
from domi_jax.report.tables import Table
from domi_jax.scoring.by_group import GroupScores
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import Metric, find_metric
from domi_jax.scoring.odd_domains import FEWEST_RANKED_ROWS, are_clear, is_ranked, score_evidence

_LONGEST_NAME = 44  # in the plot


def group_sentences(scores: GroupScores) -> list[str]:
    metric, worst = find_metric(scores.group_metric), scores.worst
    by = f"By {scores.by}" + " and class" * (metric.task == "classification")
    ranked: dict[Name, Interval] = {
        name: each for name, each in scores.by_group.items() if is_ranked(each)
    }
    enough = f"{FEWEST_RANKED_ROWS} rows"
    if worst is None:
        return [f"{by}, no group can be scored. That takes at least {enough} in a group."]
    sentence = (
        f"{by}, the worst of {counted(len(ranked), 'group')} is “{worst.name}”, with "
        f"{counted(worst.count, 'row')}. Its {metric.label} is {format_score(metric, worst.mean)} "
        f"(95% interval for the worst group: {format_interval(metric, worst)})."
    )
    if len(ranked) > 1 and not are_clear(score_evidence(metric, ranked)).any():
        sentence += " No group clearly differs from the others, so that may be chance."
    if unranked := len(scores.by_group) - len(ranked):
        sentence += (
            f" That leaves out {counted(unranked, 'group')} with fewer than {enough}"
            f"{' or an undefined score' * (metric.task == 'regression')}, which may be worse."
        )
    return [sentence]


def group_tables(scores: GroupScores) -> list[Table]:
    tables = [_table(f"By {scores.by}", find_metric(scores.metric), scores.by_value)]
    if (metric := find_metric(scores.group_metric)).task == "classification":
        tables.append(_table(f"By {scores.by} and class", metric, scores.by_group))
    return [table for table in tables if table.rows]


def group_plot(scores: GroupScores) -> Plot | None:
    metric = find_metric(scores.group_metric)
    ranked = [(name, each) for name, each in scores.by_group.items() if is_ranked(each)]
    shown = sorted(ranked, key=lambda pair: metric.sign * pair[1].mean)[:MOST_LISTED]
    if len(shown) < 2:
        return None
    names = [short_label(name, _LONGEST_NAME) for name, _ in shown]
    scale, lines = 100 if metric.unit else 1, np.arange(len(shown))
    table = scale * np.array([[each.mean, each.low, each.high] for _, each in shown])
    finite = table[np.isfinite(table)]
    means, lows, highs = table.clip(finite.min(), finite.max()).T  # or an endless bar would vanish
    colours = [RED, *[BLUE] * (len(shown) - 1)]
    with drawing((7.0, 1.3 + 0.3 * len(shown))) as canvas:
        axes = canvas.axes(left=0.4 + 0.075 * max(map(len, names)))
        axes.hlines(lines, lows, highs, color=colours, lw=1.5)
        axes.scatter(means, lines, 25, colours)
        axes.set_yticks(lines, names)
        axes.set(title="The groups", xlabel=metric.heading, ylim=(len(shown) - 0.5, -0.5))
        return canvas.plot("Each group's score with its 95% interval. The red one is the worst.")


def _table(title: str, metric: Metric, intervals: Mapping[str, Interval]) -> Table:
    entries = [
        RankedRow(
            name,
            each.count,
            metric.sign * each.mean,
            [format_number(metric, each.mean), format_interval(metric, each)],
        )
        for name, each in intervals.items()
    ]
    return weakest_first(title, "group", [metric.heading, "95% interval"], entries)
