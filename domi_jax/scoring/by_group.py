"""A model's score in groups of rows that the user names, and in the worst of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np

from domi_jax.core.files import Json
from domi_jax.core.groups import RowGroups
from domi_jax.core.pooling import too_small_to_show
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.interval import (
    NORMAL_QUANTILE,
    Interval,
    restored_interval,
    stored_interval,
    wilson,
)
from domi_jax.scoring.jackknife import jackknife_interval
from domi_jax.scoring.metrics import Metric, find_metric
from domi_jax.scoring.odd_domains import clear_limit, is_ranked
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.scoring.score import class_scores


@dataclass(frozen=True, kw_only=True)
class WorstGroup(Interval):
    """The worst score of any group. `name` and `count` are of the group that had it in these rows.

    The interval is for the worst of the groups' true scores, whichever group has that.
    """

    name: str


@dataclass(frozen=True)
class GroupScores:
    """The scores for each value of something that was named.

    Attributes:
        by: what was named.
        metric: that of `by_value`.
        by_value: by the name of the value or range, such as "sex = Female".
        group_metric: that of `by_group` and of `worst`.
        by_group: for classes, the accuracy for each pair of a class and a value, since a shortcut
            fails where the two disagree. For numbers it is `by_value`.
        worst: of the groups that have enough rows, or None if none has.
    """

    by: str
    metric: str
    by_value: dict[str, Interval] = field(repr=False)
    group_metric: str
    by_group: dict[str, Interval] = field(repr=False)
    worst: WorstGroup | None

    def document(self) -> dict[str, Json]:
        """Fit for JSON. It is handed to others with a model, so it names no group of few rows."""

        def shown(intervals: Mapping[str, Interval]) -> Json:
            hidden = too_small_to_show(np.array([each.count for each in intervals.values()]))
            pairs = zip(intervals.items(), hidden, strict=True)
            return [[name, stored_interval(each)] for (name, each), hide in pairs if not hide]

        return {
            "by": self.by,
            "metric": self.metric,
            "by_value": shown(self.by_value),
            "group_metric": self.group_metric,
            "by_group": shown(self.by_group),
            "worst": [self.worst.name, stored_interval(self.worst)] if self.worst else None,
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Json]) -> Self:
        def restored(pairs: Json) -> dict[str, Interval]:
            stored = cast(list[tuple[str, list[float | None]]], pairs)
            return {name: restored_interval(interval) for name, interval in stored}

        worst = restored([document["worst"]] if document["worst"] else [])
        return cls(
            by=str(document["by"]),
            metric=str(document["metric"]),
            by_value=restored(document["by_value"]),
            group_metric=str(document["group_metric"]),
            by_group=restored(document["by_group"]),
            worst=next((WorstGroup(**vars(each), name=name) for name, each in worst.items()), None),
        )


def group_scores(
    metric: str,
    predictions: ScoredPredictions,
    groups: RowGroups,
    *,
    domains_vary: bool,
    label: str | None = None,
) -> GroupScores:
    """`groups` are those of all rows of the data that `predictions.rows` count in.

    Args:
        domains_vary: the intervals are for other domains. That of a value which hardly any domain
            has is still for further rows.
        label: the name of the label's column, for the groups' names.
    """
    by_value, by_pair = {}, {}
    for value, part in predictions.by_group(groups.ids[predictions.rows]):
        name = groups.names[value]
        varies = domains_vary and len(np.unique(part.domains)) >= FEWEST_DOMAINS
        domains = part.domains if varies else None
        by_value[name] = jackknife_interval(find_metric(metric), part, domains)
        for class_name, score in class_scores(part, varies).items():
            by_pair[f"{name}, {label or 'label'} = {class_name}"] = score.recall
    group_metric, by_group = ("accuracy", by_pair) if by_pair else (metric, by_value)
    worst = worst_group(find_metric(group_metric), by_group)
    return GroupScores(groups.name, metric, by_value, group_metric, by_group, worst)


def worst_group(metric: Metric, by_group: Mapping[str, Interval]) -> WorstGroup | None:
    """The worst true score is no worse than the worst of the groups' bad ends: whichever group has
    it, that group's own interval says so. It is no better than any group's good end. But among many
    groups some look bad by chance, so those ends are widened until they all hold at once.
    """
    ranked = {name: interval for name, interval in by_group.items() if is_ranked(interval)}
    if not ranked:
        return None
    worst = max if metric.is_error else min
    name = worst(ranked, key=lambda name: ranked[name].mean)
    bad_end = worst(each.high if metric.is_error else each.low for each in ranked.values())
    factor = clear_limit(len(ranked)) / NORMAL_QUANTILE
    good_end = worst(_widened_good_end(metric, each, factor) for each in ranked.values())
    low, high = sorted((bad_end, good_end))
    return WorstGroup(ranked[name].mean, low, high, ranked[name].count, name=name)


def _widened_good_end(metric: Metric, interval: Interval, factor: float) -> float:
    """That end of the interval, at `factor` times as many standard errors."""
    mean, end = interval.mean, interval.low if metric.is_error else interval.high
    if metric.task == "regression":
        start, stop = metric.to_linear(mean), metric.to_linear(end)
        return metric.from_linear(start + factor * (stop - start))
    if math.isclose(end, 1) or end == mean:
        return end
    # Wilson's interval has this end for so many rows.
    rows = NORMAL_QUANTILE**2 * end * (1 - end) / (end - mean) ** 2
    return float(wilson(np.array(mean), np.array(rows / factor**2))[1])
