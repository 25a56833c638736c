"""The plots of `evaluate`: a funnel, the calibration, and observed against expected by domain."""

import math
from typing import TYPE_CHECKING

import numpy as np

from domi_jax.core.groups import means_by
from domi_jax.report.drawing import BLUE, GREY, INK, RED, Plot, drawing, short_label
from domi_jax.scoring.interval import NORMAL_QUANTILE, t_quantile, wilson
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.odd_domains import (
    FEWEST_RANKED_ROWS,
    are_clear,
    clear_limit,
    outcomes_by_domain,
    score_evidence,
    truth_and_prediction,
    usual_score,
)
from domi_jax.scoring.predictions import ScoredPredictions
from domi_jax.scoring.score import Score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIZE, _MOST_NAMED, _MOST_PANELS, _PANELS_PER_ROW = (7.0, 4.4), 8, 6, 3
_MOST_BINS, _FEWEST_IN_A_BIN = 10, 15


def evaluation_plots(score: Score, predictions: ScoredPredictions) -> list[Plot]:
    """Those that the rows allow."""
    plots = funnel_plot(score, predictions), calibration_plot(predictions)
    return [plot for plot in (*plots, outcomes_plot(score, predictions)) if plot]


def funnel_plot(score: Score, predictions: ScoredPredictions) -> Plot | None:
    metric = find_metric(score.metric)
    evidence = score_evidence(metric, score.by_domain)
    if (shown := ~np.isnan(evidence)).sum() < 2:
        return None
    scale, usual = 100 if metric.unit else 1, usual_score(metric, score.by_domain)
    rows, means = np.array([[each.count, each.mean] for each in score.by_domain.values()])[shown].T
    # The margin of all rows, as wide as it would be for fewer.
    pooled = metric.row_interval(predictions)
    deviation = abs(metric.to_linear(pooled.high) - metric.to_linear(pooled.low)) / 2
    deviation *= math.sqrt(len(predictions)) / NORMAL_QUANTILE
    sizes = np.geomspace(rows.min() / 1.2, rows.max() * 1.3, 60)
    with drawing(_SIZE) as canvas:
        axes = canvas.axes()
        is_clear, names = are_clear(evidence)[shown], np.array(list(score.by_domain), object)[shown]
        _dots(axes, rows, scale * means, is_clear, names, evidence[shown], np.full(len(rows), 20))
        axes.axhline(scale * usual, color=GREY, lw=1)
        low, high = axes.get_ylim()
        for quantile, style in ((NORMAL_QUANTILE, ":"), (clear_limit(shown.sum()), "--")):
            for side in (-1, 1):
                ends = metric.to_linear(usual) + side * quantile * deviation / np.sqrt(sizes)
                limits = [scale * metric.from_linear(end) for end in ends]
                axes.plot(sizes, limits, style, color=GREY, lw=1)
                low, high = min(low, limits[-1]), max(high, limits[-1])
        axes.set(xscale="log", xlim=sizes[[0, -1]], ylim=(low, high), ylabel=metric.heading)
        axes.set(xlabel="rows of the domain", title="Each domain's score against its size")
        axes.xaxis.set_major_formatter("{x:,g}")
        if sizes[-1] < 10 * sizes[0]:
            axes.xaxis.set_minor_formatter("{x:,g}")
        return canvas.plot(
            f"A dot is a domain of at least {FEWEST_RANKED_ROWS} rows. Were all alike, about 95% "
            "would lie between the dotted lines, and hardly any beyond the dashed ones. Red dots "
            "clearly differ from the usual score, which is the solid line."
        )


def calibration_plot(predictions: ScoredPredictions) -> Plot | None:
    """For two classes that of the second, and for more that of the predicted class."""
    classes, bins = predictions.class_names, min(len(predictions) // _FEWEST_IN_A_BIN, _MOST_BINS)
    if bins < 2 or (classes and predictions.probabilities is None):
        return None
    if predictions.probabilities is not None and len(classes) > 2:
        truth = 1.0 * (predictions.predicted == predictions.truth)
        predicted = predictions.probabilities.max(1)
        labels = "probability of the predicted class (%)", "predictions that are right (%)"
    else:
        truth, predicted = truth_and_prediction(predictions, len(classes) - 1 if classes else None)
        labels = "mean prediction", "mean label"
        if classes:
            name = short_label(classes[-1])
            labels = f"predicted probability of {name} (%)", f"rows that are {name} (%)"
    edges = np.quantile(predicted, np.arange(1, bins) / bins)
    _, group, sizes = np.unique(edges.searchsorted(predicted), False, True, True)
    expected, observed = means_by(predicted, group), means_by(truth, group)
    if predictions.bursts is not None:
        sizes = sizes / means_by(np.bincount(predictions.bursts)[predictions.bursts], group)
    if classes:
        low, high = wilson(observed, sizes)
    else:
        variances = means_by((truth - observed[group]) ** 2, group) / np.maximum(sizes - 1, 1)
        margins = t_quantile(max(sizes.min() - 1, 1)) * np.sqrt(variances)
        low, high = observed - margins, observed + margins
    scale = 100 if classes else 1
    with drawing(_SIZE) as canvas:
        axes = canvas.axes(left=0.9)
        axes.vlines(scale * expected, scale * low, scale * high, color=BLUE, lw=1.5)
        axes.plot(scale * expected, scale * observed, "o-", color=BLUE, ms=5, lw=0.8)
        _diagonal(axes)
        axes.set(title="Calibration", xlabel=labels[0], ylabel=labels[1])
        return canvas.plot(
            "The rows are grouped by their prediction. If the predictions mean what they say, the "
            "dots lie on the diagonal. A bar is the 95% interval for further rows of these domains."
        )


def outcomes_plot(score: Score, predictions: ScoredPredictions) -> Plot | None:
    """A panel for each of the classes in which domains differ most clearly."""
    outcomes = outcomes_by_domain(predictions)
    if (shown := outcomes.rows >= FEWEST_RANKED_ROWS).sum() < 2:
        return None
    evidence, is_clear = outcomes.evidence[shown], are_clear(outcomes.evidence)[shown]
    columns = np.argsort(-np.abs(evidence).max(0), kind="stable")[:_MOST_PANELS]
    names, rows = np.array(list(score.by_domain), object)[shown], outcomes.rows[shown]
    across, scale = min(len(columns), _PANELS_PER_ROW), 100 if outcomes.classes else 1
    down = math.ceil(len(columns) / across)
    with drawing(_SIZE if across == 1 else (10, 3.4 * down)) as canvas:
        layout = canvas.margins(left=0.9) | {"hspace": 0.4, "wspace": 0.25}
        grid = canvas.figure.subplots(down, across, squeeze=False, gridspec_kw=layout)
        for axes, column in zip(grid.ravel(), columns, strict=False):
            x, y = (scale * each[shown, column] for each in (outcomes.expected, outcomes.observed))
            areas = 8 + 110 / across * rows / rows.max()
            _dots(axes, x, y, is_clear[:, column], names, evidence[:, column], areas)
            _diagonal(axes)
            title = "Each domain's mean label"
            if outcomes.classes:
                name = short_label(predictions.class_names[outcomes.classes[column]], 18)
                title = f"Share of {name} (%)"
            axes.set(title=title, xlabel="expected by the model")
        for axes in grid[:, 0]:
            axes.set_ylabel("observed")
        for axes in grid.ravel()[len(columns) :]:
            axes.remove()
        return canvas.plot(
            "A dot is a domain, and a larger one has more rows. Red dots clearly differ from what "
            "the model predicts: above the diagonal it predicts too little, and below it too much."
        )


def _dots(
    axes: "Axes",
    x: np.ndarray,
    y: np.ndarray,
    is_clear: np.ndarray,
    names: np.ndarray,
    evidence: np.ndarray,
    areas: np.ndarray,
) -> None:
    """One for each domain. The clear ones are red, and the clearest have their names."""
    for rows, colour, alpha in ((~is_clear, BLUE, 0.45), (is_clear, RED, 0.9)):
        axes.scatter(x[rows], y[rows], areas[rows], colour, alpha=alpha, linewidths=0)
    for index in np.argsort(-np.abs(evidence))[: min(is_clear.sum(), _MOST_NAMED)]:
        is_right = x[index] > np.median(x)
        axes.annotate(
            short_label(names[index], 14),
            (x[index], y[index]),
            (-5 if is_right else 5, 3),
            textcoords="offset points",
            ha="right" if is_right else "left",
            color=INK,
            size=8,
        )


def _diagonal(axes: "Axes") -> None:
    low, high = np.min(limits := [axes.get_xlim(), axes.get_ylim()]), np.max(limits)
    axes.plot([low, high], [low, high], color=GREY, lw=1, zorder=0)
    axes.set(xlim=(low, high), ylim=(low, high))
