"""The plots of `evaluate`: funnels, the calibration, and observed against expected by domain."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from domi_jax.core.groups import means_by
from domi_jax.report.drawing import BLUE, GREY, INK, RED, Plot, drawing, short_label
from domi_jax.scoring.interval import NORMAL_QUANTILE, t_quantile, wilson
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.odd_domains import (
    FEWEST_RANKED_ROWS,
    Outcomes,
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

_SIZE, _MOST_NAMED, _MOST_PANELS, _PANELS_PER_ROW = (7.0, 4.4), 12, 6, 3
_MOST_BINS, _FEWEST_IN_A_BIN = 10, 15
_TICKS = "{x:z,.10g}"
_LIMITS = (
    f"A dot is a domain of at least {FEWEST_RANKED_ROWS} rows. By chance alone, about 95% would "
    "lie between the dotted lines, and hardly any beyond the dashed ones."
)


class _Domains(NamedTuple):
    """Those that a plot shows. `is_clear` marks the ones that stand out among so many `tests`."""

    names: np.ndarray
    rows: np.ndarray
    evidence: np.ndarray
    tests: int

    @classmethod
    def of(cls, score: Score, evidence: np.ndarray, tests: int) -> "_Domains":
        shown, names = ~np.isnan(evidence), np.array(list(score.by_domain), object)
        rows = np.array([interval.count for interval in score.by_domain.values()])
        return cls(names[shown], rows[shown], evidence[shown], tests)

    @property
    def is_clear(self) -> np.ndarray:
        return np.abs(self.evidence) > clear_limit(self.tests)


def evaluation_plots(score: Score, predictions: ScoredPredictions) -> list[Plot]:
    """Those that the rows allow."""
    plots = [score_funnel(score, predictions), calibration_plot(predictions)]
    outcomes = outcomes_by_domain(predictions)
    if np.sum(outcomes.rows >= FEWEST_RANKED_ROWS) > 1:
        plots += [outcomes_plot(score, outcomes), outcomes_funnel(score, outcomes)]
    return [plot for plot in plots if plot]


def score_funnel(score: Score, predictions: ScoredPredictions) -> Plot | None:
    metric = find_metric(score.metric)
    evidence = score_evidence(metric, score.by_domain)
    if (shown := ~np.isnan(evidence)).sum() < 2:
        return None
    scale, usual = 100 if metric.unit else 1, metric.to_linear(usual_score(metric, score.by_domain))
    means = np.array([interval.mean for interval in score.by_domain.values()])[shown]
    pooled = metric.row_interval(predictions)
    margin = abs(metric.to_linear(pooled.high) - metric.to_linear(pooled.low)) / 2
    deviation = margin / NORMAL_QUANTILE * math.sqrt(len(predictions))
    with drawing(_SIZE) as canvas:
        axes, domains = canvas.axes(left=0.9), _Domains.of(score, evidence, shown.sum())
        _funnel(
            axes,
            domains,
            scale * means,
            lambda z: scale * metric.from_linear(usual + z * deviation),
        )
        axes.set(title="Each domain's score against its size", ylabel=metric.heading)
        return canvas.plot(f"{_LIMITS} Red dots clearly differ from the usual score.")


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
        axes = canvas.axes(left=1.1)
        axes.vlines(scale * expected, scale * low, scale * high, color=BLUE, lw=1.5)
        axes.plot(scale * expected, scale * observed, "o-", color=BLUE, ms=5, lw=0.8)
        _diagonal(axes)
        axes.set(title="Calibration", xlabel=labels[0], ylabel=labels[1])
        return canvas.plot(
            "The rows are grouped by their prediction. If the predictions mean what they say, the "
            "dots lie on the diagonal. A bar is the 95% interval for further rows of these domains."
        )


def outcomes_plot(score: Score, outcomes: Outcomes) -> Plot:
    """A panel for each of the classes in which domains differ most clearly."""
    columns, shown = _clearest_columns(outcomes)[:_MOST_PANELS], outcomes.rows >= FEWEST_RANKED_ROWS
    across, scale = min(len(columns), _PANELS_PER_ROW), 100 if outcomes.classes else 1
    down = math.ceil(len(columns) / across)
    with drawing(_SIZE if across == 1 else (10, 3.4 * down)) as canvas:
        layout = canvas.margins(left=1.1) | {"hspace": 0.4, "wspace": 0.25}
        grid = canvas.figure.subplots(down, across, squeeze=False, gridspec_kw=layout)
        for axes, column in zip(grid.ravel(), columns, strict=False):
            x, y = (scale * each[shown, column] for each in (outcomes.expected, outcomes.observed))
            domains = _Domains.of(
                score, outcomes.evidence[:, column], outcomes.evidence[shown].size
            )
            _dots(axes, domains, x, y, 8 + 110 / across * domains.rows / domains.rows.max())
            _diagonal(axes)
            _name_the_clearest(axes, domains, x, y)
            axes.set(title=_outcome(score, outcomes, column), xlabel="expected by the model")
        for axes in grid[:, 0]:
            axes.set_ylabel("observed")
        for axes in grid.ravel()[len(columns) :]:
            axes.remove()
        return canvas.plot(
            "A dot is a domain, and a larger one has more rows. Red dots clearly differ from what "
            "the model predicts: above the diagonal it predicts too little, and below it too much."
        )


def outcomes_funnel(score: Score, outcomes: Outcomes) -> Plot:
    """For the class in which domains differ most clearly."""
    column, shown = _clearest_columns(outcomes)[0], outcomes.rows >= FEWEST_RANKED_ROWS
    domains = _Domains.of(score, outcomes.evidence[:, column], outcomes.evidence[shown].size)
    scale = 100 if outcomes.classes else 1
    excess = scale * (outcomes.observed - outcomes.expected)[shown, column]
    deviation = scale * math.sqrt(np.median(outcomes.variance[shown, column] * domains.rows))
    with drawing(_SIZE) as canvas:
        axes = canvas.axes(left=1.1)
        _funnel(axes, domains, excess, lambda z: z * deviation)
        axes.set(title=_outcome(score, outcomes, column), ylabel="observed less expected")
        return canvas.plot(f"{_LIMITS} Red dots clearly differ from what the model predicts.")


def _clearest_columns(outcomes: Outcomes) -> np.ndarray:
    return np.argsort(-np.nanmax(np.abs(outcomes.evidence), 0), kind="stable")


def _outcome(score: Score, outcomes: Outcomes, column: int) -> str:
    if not outcomes.classes:
        return "Each domain's mean label"
    return f"Share of {short_label(score.class_names[outcomes.classes[column]], 18)} (%)"


def _funnel(
    axes: "Axes", domains: _Domains, heights: np.ndarray, limit: Callable[[float], float]
) -> None:
    """`limit` gives the height that lies so many of one row's deviations from the usual one."""
    from matplotlib.ticker import LogLocator, NullLocator

    sizes = np.geomspace(domains.rows.min() / 1.3, domains.rows.max() * 1.3, 60)
    _dots(axes, domains, domains.rows, heights, np.full(len(heights), 20))
    axes.axhline(limit(0), color=GREY, lw=1)
    low, high = axes.get_ylim()
    for quantile, style in ((NORMAL_QUANTILE, ":"), (clear_limit(domains.tests), "--")):
        for side in (-1, 1):
            limits = [limit(side * quantile / math.sqrt(size)) for size in sizes]
            axes.plot(sizes, limits, style, color=GREY, lw=1)
            low, high = min(low, middle := limits[len(sizes) // 2]), max(high, middle)
    axes.set(xscale="log", xlim=sizes[[0, -1]], ylim=(low, high), xlabel="rows of the domain")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 3, 5)), minor_locator=NullLocator())
    axes.xaxis.set_major_formatter(_TICKS)
    axes.yaxis.set_major_formatter(_TICKS)
    _name_the_clearest(axes, domains, domains.rows, heights)


def _dots(axes: "Axes", domains: _Domains, x: np.ndarray, y: np.ndarray, areas: np.ndarray) -> None:
    for rows, colour, alpha in ((~domains.is_clear, BLUE, 0.45), (domains.is_clear, RED, 0.9)):
        axes.scatter(x[rows], y[rows], areas[rows], colour, alpha=alpha, linewidths=0)


def _name_the_clearest(axes: "Axes", domains: _Domains, x: np.ndarray, y: np.ndarray) -> None:
    """Once the axes have their limits. A name that would cover another is left out."""
    pixels, named = axes.transData.transform(np.c_[x, y]), list[int]()
    for index in np.argsort(-np.abs(domains.evidence))[: domains.is_clear.sum()]:
        name = short_label(domains.names[index], 14)
        is_crowded = np.all(
            np.abs(pixels[named] - pixels[index]) < [10 * len(name) + 8, 14], axis=1
        )
        if len(named) < _MOST_NAMED and not is_crowded.any():
            named.append(index)
            side = -1 if pixels[index, 0] > axes.bbox.x0 + 0.7 * axes.bbox.width else 1
            axes.annotate(
                name,
                (x[index], y[index]),
                (5 * side, 3),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                color=INK,
                size=8,
            )


def _diagonal(axes: "Axes") -> None:
    low, high = np.min(limits := [axes.get_xlim(), axes.get_ylim()]), np.max(limits)
    axes.plot([low, high], [low, high], color=GREY, lw=1, zorder=0)
    axes.set(xlim=(low, high), ylim=(low, high))
    axes.locator_params(nbins=6)
    axes.xaxis.set_major_formatter(_TICKS)
    axes.yaxis.set_major_formatter(_TICKS)
