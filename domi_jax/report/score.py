"""A model's score in words and tables."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from domi_jax.core.formatting import counted
from domi_jax.core.types import Name
from domi_jax.report.tables import MISSING, Table, listed
from domi_jax.scoring.holdout import FEWEST_DOMAINS
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import METRICS, Metric, find_metric
from domi_jax.scoring.odd_domains import FEWEST_RANKED_ROWS, score_evidence
from domi_jax.scoring.score import Score

MOST_LISTED = 20
MOST_CLASSES_IN_A_MATRIX = 15
_SHARE = METRICS["accuracy"]


def format_number(metric: Metric, value: float | None) -> str:
    """A value of the metric without its unit, for a table."""
    if value is None or math.isnan(value):
        return MISSING
    return metric.shown(value) if math.isfinite(value) else "∞" if value > 0 else "-∞"


def format_percent(share: float | None) -> str:
    return format_number(_SHARE, share)


def format_score(metric: Metric, value: float) -> str:
    """A value of the metric with its unit, for a sentence."""
    return format_number(metric, value) + metric.unit


def format_interval(metric: Metric, interval: Interval) -> str:
    return f"{format_score(metric, interval.low)} to {format_score(metric, interval.high)}"


def score_sentences(score: Score | None, learner: str, on_new_domains: bool) -> list[str]:
    """What to expect of a model, and which rows that figure comes from."""
    if score is None:
        return []
    metric = find_metric(score.metric)
    where = "new domains" if on_new_domains else "further rows of the same domains"
    sentences = [
        f"On {where}, expect the {metric.label} of the {learner} model to be about "
        f"{format_score(metric, score.mean)} (95% interval: {format_interval(metric, score)}). "
        f"{guessing_sentence(score)}",
        f"That comes from {counted(score.rows, 'row')} of {counted(score.domains, 'domain')}: "
        f"{score.basis}.",
    ]
    if not on_new_domains:
        sentences[-1] += " It says nothing about new domains, where a model often does much worse."
    elif score.domains < FEWEST_DOMAINS:
        sentences[-1] += (
            " So few cannot show how much domains differ, which leaves the interval wide."
        )
    elif weighting_matters(score):
        sentences[-1] += (
            " Every domain counts the same. With every row counting the same, it is "
            f"{format_score(metric, score.over_rows.mean)} "
            f"({format_interval(metric, score.over_rows)})."
        )
    return sentences


def domain_sentences(score: Score) -> list[str]:
    """The domains that stand out by more than chance. The tables have them all."""
    sentences, metric = [], find_metric(score.metric)
    if weak := score.weak_domains:
        sentences.append(
            f"The {metric.label} is clearly worse than usual in {counted(len(weak), 'domain')}: "
            f"{listed(weak)}."
        )
    if score.domains > 1 and (names := [each.domain for each in score.unexpected]):
        sentences.append(
            "The labels clearly differ from what the model predicts in "
            f"{counted(len(names), 'domain')}: {listed(names)}."
        )
    return sentences


def guessed_label(metric: Metric) -> str:
    """What the baseline that ignores the inputs always predicts."""
    return "mean" if metric.task == "regression" else "commonest class"


def guessing_sentence(score: Score) -> str:
    metric = find_metric(score.metric)
    return (
        f"Always guessing the {guessed_label(metric)} gives {format_score(metric, score.guessing)}."
    )


def weighting_matters(score: Score) -> bool:
    """Whether the printed score depends on whether domains or rows count the same."""
    metric = find_metric(score.metric)
    over_rows, over_domains = score.over_rows.mean, score.over_domains.mean
    return format_number(metric, over_rows) != format_number(metric, over_domains)


class RankedRow(NamedTuple):
    """A domain or a class in a table. A higher `merit` is better."""

    name: Name
    rows: int
    merit: float
    cells: list[str]


def score_tables(score: Score) -> list[Table]:
    metric, domains, classes = find_metric(score.metric), [], []
    evidence, weak = score_evidence(metric, score.by_domain), set(score.weak_domains)
    for (name, interval), merit in zip(score.by_domain.items(), evidence, strict=True):
        cells = [format_number(metric, interval.mean), format_interval(metric, interval)]
        verdict = ["worse" if name in weak else ""] * bool(weak)
        domains.append(RankedRow(name, interval.count, merit, [*cells, *verdict]))
    for name, recall in score.by_class.items():
        cells = [
            format_percent(recall.precision.mean),
            format_percent(recall.mean),
            format_interval(_SHARE, recall),
            format_percent(recall.f1),
        ]
        classes.append(RankedRow(name, recall.count, recall.f1, cells))
    metrics = [
        [find_metric(name).heading, *(format_number(find_metric(name), value) for value in values)]
        for name, values in score.metrics.items()
    ]
    domain_header = [metric.heading, "95% interval", *["Verdict"] * bool(weak)]
    class_header = ["Precision", "Recall", "Its 95% interval", "F1"]
    tables = [
        Table("All metrics of those rows", ["Metric", "Model", "Guessing"], metrics),
        weakest_domains("Domains", domain_header, domains, max(len(weak), MOST_LISTED)),
        _unexpected_table(score),
        weakest_first("Classes (%)", "class", class_header, classes),
        _confusions_table(score),
    ]
    return [table for table in tables if table.rows]


def weakest_domains(
    title: str, header: Sequence[str], entries: Sequence[RankedRow], most: int = MOST_LISTED
) -> Table:
    """For entries whose merit is the evidence that they are better than usual."""
    table = weakest_first(title, "domain", header, entries, most)
    note = "The order is that of the evidence, since a small domain is often low by chance."
    return replace(table, note=f"{note} {table.note}".strip())


def weakest_first(
    title: str,
    noun: str,
    header: Sequence[str],
    entries: Sequence[RankedRow],
    most: int = MOST_LISTED,
) -> Table:
    """The weakest entries. Those with few rows are left out, since chance would rank them."""
    ranked = [
        entry
        for entry in entries
        if entry.rows >= FEWEST_RANKED_ROWS and not math.isnan(entry.merit)
    ]
    weakest, notes = sorted(ranked, key=lambda entry: entry.merit)[:most], []
    if len(weakest) < len(ranked):
        notes.append(f"The {len(weakest)} weakest of {len(ranked):,} are shown.")
    if unranked := len(entries) - len(ranked):
        notes.append(
            f"Not ranked, for too few rows or an undefined score: {counted(unranked, noun)}."
        )
    rows = [[str(entry.name), entry.rows, *entry.cells] for entry in weakest]
    header = [noun.capitalize(), "Rows", *header]
    return Table(f"{title}, the weakest first", header, rows, " ".join(notes))


def _unexpected_table(score: Score) -> Table:
    is_number, rows = not score.class_names, []
    metric = find_metric("mae") if is_number else _SHARE
    for each in score.unexpected if score.domains > 1 else []:
        observed = format_number(metric, each.observed)
        if each.observed is None:
            observed = "more" if each.is_higher else "fewer"
        names = [str(each.domain), each.rows, *[str(each.label)] * (not is_number)]
        rows.append([*names, observed, format_number(metric, each.expected)])
    header = (
        ["Observed mean", "Expected"] if is_number else ["Class", "Observed (%)", "Expected (%)"]
    )
    title = "Domains that clearly differ from the predictions, the clearest first"
    has_gaps = any(each.observed is None for each in score.unexpected)
    note = "A share that would tell nearly every row's class is not stored." if has_gaps else ""
    return Table(title, ["Domain", "Rows", *header], rows, note)


def _confusions_table(score: Score) -> Table:
    names = list(map(str, score.class_names))
    if len(names) <= MOST_CLASSES_IN_A_MATRIX:
        rows = [[name, *line] for name, line in zip(names, score.confusion.tolist(), strict=True)]
        note = "A line is a true class, a column a predicted one, and a cell counts rows."
        return Table("Confusion matrix", ["True class", *names], rows, note)
    commonest = sorted(score.confusions, key=lambda confusion: -confusion[2])
    rows = [
        [names[truth], names[predicted], count]
        for truth, predicted, count in commonest
        if truth != predicted
    ]
    header = ["True class", "Predicted", "Rows"]
    return Table("The commonest confusions", header, rows[:MOST_LISTED])
