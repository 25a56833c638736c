"""A model's score in words and tables."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from domi_jax.core.formatting import counted
from domi_jax.report.tables import MISSING, Table
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import METRICS, Metric, find_metric
from domi_jax.scoring.score import FEWEST_RANKED_ROWS, Score

MOST_LISTED = 20
MOST_CLASSES_IN_A_MATRIX = 15
_SHARE = METRICS["accuracy"]


def format_number(metric: Metric, value: float | None) -> str:
    if value is None or math.isnan(value):
        return MISSING
    return metric.shown(value) if math.isfinite(value) else "∞" if value > 0 else "-∞"


def format_score(metric: Metric, value: float) -> str:
    return format_number(metric, value) + metric.unit


def format_interval(metric: Metric, interval: Interval) -> str:
    return f"{format_score(metric, interval.low)} to {format_score(metric, interval.high)}"


def score_sentences(score: Score | None, learner: str, on_new_domains: bool) -> list[str]:
    """What to expect of a model, and what that figure speaks of."""
    if score is None:
        return []
    metric = find_metric(score.metric)
    where = "new domains" if on_new_domains else "further rows of the same domains"
    said = [
        f"On {where}, expect the {metric.label} of the {learner} model to be about "
        f"{format_score(metric, score.mean)} (95% interval: {format_interval(metric, score)}). "
        f"{guessing_sentence(score)}",
        f"That comes from {counted(score.rows, 'row')} of {counted(score.domains, 'domain')}: "
        f"{score.basis}.",
    ]
    if not on_new_domains:
        said[-1] += " It says nothing about new domains, where a model often does much worse."
    elif score.domains < FEWEST_DOMAINS:
        said[-1] += " So few cannot show how much domains differ, which leaves the interval wide."
    elif weighting_matters(score):
        said[-1] += (
            " Every domain counts the same. With every row counting the same, it is "
            f"{format_score(metric, score.over_rows.mean)} "
            f"({format_interval(metric, score.over_rows)})."
        )
    return said


def guessing_sentence(score: Score) -> str:
    metric = find_metric(score.metric)
    usual = "mean" if metric.task == "regression" else "commonest class"
    return f"Always guessing the {usual} gives {format_score(metric, score.guessing)}."


def weighting_matters(score: Score) -> bool:
    """Whether it shows if domains or rows count the same."""
    metric = find_metric(score.metric)
    return format_number(metric, score.over_rows.mean) != format_number(
        metric, score.over_domains.mean
    )


def score_tables(score: Score) -> list[Table]:
    metric = find_metric(score.metric)
    domains = {
        name: (
            each.count,
            metric.sign * each.mean,
            [format_number(metric, each.mean), format_interval(metric, each)],
        )
        for name, each in score.by_domain.items()
    }
    classes = {
        name: (
            each.count,
            each.f1,
            [
                format_number(_SHARE, each.precision.mean),
                format_number(_SHARE, each.mean),
                format_interval(_SHARE, each),
                format_number(_SHARE, each.f1),
            ],
        )
        for name, each in score.by_class.items()
    }
    metrics = [
        [find_metric(name).heading, *(format_number(find_metric(name), value) for value in values)]
        for name, values in score.metrics.items()
    ]
    tables = [
        Table("All metrics of those rows", ["Metric", "Model", "Guessing"], metrics),
        ranking("Domains", "domain", [metric.heading, "95% interval"], domains),
        ranking("Classes (%)", "class", ["Precision", "Recall", "Its 95% interval", "F1"], classes),
        _confusions(score),
    ]
    return [table for table in tables if table.rows]


def ranking(
    title: str, noun: str, header: Sequence[str], lines: Mapping[Any, tuple[int, float, list[str]]]
) -> Table:
    """From each name's rows, its merit and its cells. A few rows are too little to rank it by."""
    ranked = {
        name: line
        for name, line in lines.items()
        if line[0] >= FEWEST_RANKED_ROWS and not math.isnan(line[1])
    }
    weakest = sorted(ranked.items(), key=lambda item: item[1][1])[:MOST_LISTED]
    notes = (
        [f"The {len(weakest)} weakest of {len(ranked):,} are shown."]
        if len(ranked) > MOST_LISTED
        else []
    )
    if unranked := len(lines) - len(ranked):
        notes.append(
            f"Not ranked, for fewer than {FEWEST_RANKED_ROWS} rows or an undefined score: "
            f"{counted(unranked, noun)}."
        )
    rows = [[str(name), count, *cells] for name, (count, _, cells) in weakest]
    return Table(
        f"{title}, the weakest first", [noun.capitalize(), "Rows", *header], rows, " ".join(notes)
    )


def _confusions(score: Score) -> Table:
    names = list(map(str, score.class_names))
    if len(names) <= MOST_CLASSES_IN_A_MATRIX:
        rows = [[name, *line] for name, line in zip(names, score.confusion.tolist(), strict=True)]
        note = "A line is a true class, a column a predicted one, and a cell counts rows."
        return Table("Confusion matrix", ["True class", *names], rows, note)
    mistakes = sorted(
        (cell for cell in score.confusions if cell[0] != cell[1]), key=lambda c: -c[2]
    )
    rows = [[names[truth], names[predicted], count] for truth, predicted, count in mistakes]
    return Table(
        "The commonest confusions", ["True class", "Predicted", "Rows"], rows[:MOST_LISTED]
    )
