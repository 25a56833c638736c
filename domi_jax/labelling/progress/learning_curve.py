"""How the score grew from round to round, as a plot and a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.learners.cross_validation import HeldOut
from domi_jax.report.drawing import BLUE, GREY, Plot, drawing
from domi_jax.report.score import format_interval, format_score
from domi_jax.report.tables import Table
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.jackknife import jackknife_interval
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.score import Score

MAX_POINTS = 6


class _CurvePoint(NamedTuple):
    """The score of a model of all labels up to a `round`."""

    round: int
    label_count: int
    score: Interval


def learning_curve(held_out: HeldOut, score: Score, learner_name: str) -> tuple[Plot, Table]:
    """The latest rounds, all scored on the rows of `held_out`. The last one has the `score`."""
    data, metric = held_out.data, find_metric(score.metric)
    rounds, points = _label_rounds(data), []
    *earlier_rounds, last_round = np.unique(rounds[data.labelled])[-MAX_POINTS:].tolist()
    for number in earlier_rounds:
        labelled_then = data.labelled & (rounds <= number)
        if held_out.can_train_on(labelled_then):
            models = held_out.models_trained_on(labelled_then)
            predictions = held_out.weighted(held_out.predictions_of(models))
            score_then = jackknife_interval(metric, predictions, predictions.domains)
            points.append(_CurvePoint(number, int(labelled_then.sum()), score_then))
    points.append(_CurvePoint(last_round, int(data.labelled.sum()), score))
    return _plot(points, score, learner_name), _table(points, score)


def _label_rounds(data: DomainData) -> np.ndarray:
    """Per row, the round that asked for its label, or 0 for a label of the data's own."""
    if data.added is None:
        return np.zeros(len(data), int)
    return np.where(data.without_added_labels().labelled, 0, data.added.rounds)


def _table(points: Sequence[_CurvePoint], score: Score) -> Table:
    metric = find_metric(score.metric)
    rows = [
        [
            f"round {point.round}" if point.round else "the data's own labels",
            f"{point.label_count:,}",
            format_score(metric, point.score.mean),
            format_interval(metric, point.score),
        ]
        for point in points
    ]
    note = (
        "Every line is scored on the same rows, so an earlier round's figure may differ from the "
        "one that it reported at the time. In a domain that is only partly labelled, only rows "
        "that were drawn at random are scored."
    )
    header = ["After", "Labels", metric.label, "95% interval"]
    return Table("The score, round by round", header, rows, note)


def _plot(points: Sequence[_CurvePoint], score: Score, learner_name: str) -> Plot:
    metric, counts = find_metric(score.metric), [point.label_count for point in points]
    scale = 100 if metric.unit else 1
    intervals = [[point.score.mean, point.score.low, point.score.high] for point in points]
    mean, low, high = scale * np.array(intervals).T

    better = "Lower" if metric.is_error else "Higher"
    caption = f"{better} is better. Where the line levels off, more labels add little."
    with drawing((7, 3.4)) as canvas:
        axes = canvas.axes(left=0.8)
        errors = np.nan_to_num(np.abs([mean - low, high - mean]), posinf=0)
        axes.errorbar(counts, mean, errors, fmt="o-", color=BLUE, capsize=4, label=learner_name)
        axes.axhline(scale * score.guessing, color=GREY, linestyle=":", label="guessing")
        axes.set(xlabel="labels spent", xlim=(0, 1.1 * counts[-1]))
        axes.set_ylabel(metric.heading)
        axes.grid(axis="y")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.1)
        return canvas.plot(caption)
