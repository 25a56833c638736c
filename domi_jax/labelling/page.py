"""A round of a labelling campaign, in words and as a page."""

from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.rows import MoleculeRows
from domi_jax.core.words import counted
from domi_jax.labelling.stages import Score
from domi_jax.report.drawing import BLUE, GREY, Plot, draw, label, margins
from domi_jax.report.pages import render
from domi_jax.report.selection.thumbnails import pictures
from domi_jax.report.study.verdicts import WORTH_HAVING
from domi_jax.report.subject import subject_of
from domi_jax.report.tables import Table, listed
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import METRICS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = "campaign.html"
MOST_SHOWN = 300


class Round(NamedTuple):
    """The `rows` of `data` to label, and their `domains` by position.

    Attributes:
        repeated: the sheet was there already, with nothing filled in.
        no_score: why there is none.
    """

    data: DomainData
    number: int
    rows: np.ndarray
    domains: list[int]
    cost: float | None
    sheet: Path | None
    repeated: bool
    no_score: str | None = None


def round_sentences(found: Round, score: Score | None, most_names: int = 20) -> list[str]:
    """What to do, how good the model is, whether to go on, and what is labelled."""
    said = [f"There is no score yet: {found.no_score}."] if score is None else _judgement(score)
    return [_task(found, most_names), *said, _progress(found)]


def _task(found: Round, most_names: int) -> str:
    if not len(found.rows):
        return "Nothing is left to ask for: every row on offer has a label, or is on a sheet."
    names = listed([found.data.domain_names[at] for at in found.domains], most_names)
    what = f"{counted(len(found.rows), 'row')} from {counted(len(found.domains), 'domain')}"
    if found.repeated:
        return (
            f"Round {found.number} is still open, as nothing on its sheet is filled in: label "
            f"{what} ({names}). To ask for something else, delete that sheet."
        )
    cost = "" if found.cost is None else f" It costs {found.cost:,.10g}."
    return f"Round {found.number}: label {what} ({names}).{cost}"


def _progress(found: Round) -> str:
    data = found.data
    domains = len(np.unique(data.domain_ids[data.labelled]))
    said = (
        f"Labelled so far: {data.labelled.sum():,} of {counted(len(data), 'row')}, in "
        f"{domains:,} of {counted(len(data.domain_names), 'domain')}."
    )
    if (sheets := data.added) is None:
        return said
    if impossible := np.sum(sheets.answered & ~data.labelled):
        said += f" Marked as impossible to label: {impossible:,}."
    earlier = (sheets.rounds > 0) & (sheets.rounds < found.number)
    if blank := np.sum(earlier & ~sheets.answered & ~data.labelled):
        said += f" Still empty on earlier sheets, where they can be filled in later: {blank:,}."
    return said


def _number(score: Score, value: float) -> str:
    metric = METRICS[score.metric]
    return f"{value:,.0f}" if metric.is_error and abs(value) >= 1000 else metric.shown(value)


def _figure(score: Score, value: float) -> str:
    return _number(score, value) + METRICS[score.metric].unit


def _span(score: Score, interval: Interval) -> str:
    return f"{_figure(score, interval.low)} to {_figure(score, interval.high)}"


def _judgement(score: Score) -> list[str]:
    metric = METRICS[score.metric]
    usual = "mean" if metric.task == "regression" else "commonest class"
    expected = (
        f"On new domains, expect the {metric.label} of the {score.learner} model to be about "
        f"{_figure(score, score.mean)} (95% interval: {_span(score, score)}, from "
        f"{score.rows:,} rows of {score.domains:,} labelled domains). Always guessing the "
        f"{usual} gives {_figure(score, score.guessing)}."
    )
    return [expected, whether_to_go_on(score)]


def whether_to_go_on(score: Score) -> str:
    metric, earlier = METRICS[score.metric], score.stages[:-1]
    if not earlier:
        return "Whether more labels help will show after a further round."

    def gained(gain: Interval) -> str:
        mean, low, high = (_number(score, value) for value in (gain.mean, gain.low, gain.high))
        unit = f"in {metric.label}" if metric.is_error else "points"
        return f"{mean} {unit} (95% interval: {low} to {high})"

    latest_first = (stage.gain for stage in earlier[::-1])
    spans = dict(zip(("last round", "last two rounds"), latest_first, strict=False))
    for name, gain in spans.items():
        if gain.low > 0:
            return f"The {name} still helped, by {gained(gain)}. Another may well help too."
    name, gain = list(spans.items())[-1]
    if gain.high < WORTH_HAVING * (score.mean if metric.is_error else 1):
        return f"The {name} did not help: the gain was {gained(gain)}. This is a good time to stop."
    return (
        f"It is not clear whether the {name} helped: the gain was {gained(gain)}. Stop if the "
        "score is good enough, or if even the top of that interval is not worth a round."
    )


def round_page(
    found: Round, score: Score | None, columns_of: Callable[[np.ndarray], dict[str, list[Any]]]
) -> str:
    """`columns_of` gives what the sheet shows of some rows."""
    data, rows = found.data, found.rows[:MOST_SHOWN]
    columns, cards = columns_of(rows), []
    lines = list(zip(*columns.values(), strict=True))
    if len(rows) and (data.photos is not None or isinstance(data.x, MoleculeRows)):
        place = list(columns)[1]
        names = [line[1] if place == "path" else f"{place} {line[1]}" for line in lines]
        cards = list(zip(pictures(data, rows), names, strict=True))
    cells = [[label(str(cell), 500) for cell in line] for line in lines]
    return render(
        "campaign.html",
        round=found,
        subject=subject_of(data),
        sentences=round_sentences(found, score, most_names=3),
        curve=score and (_curve_plot(score), _curve_table(score)),
        domains=_domain_table(found),
        cards=cards,
        rows=Table("", list(columns), cells),
        texts=bool(data.originals and data.originals.texts),
    )


def _domain_table(found: Round) -> Table:
    data = found.data
    asked, labelled = (
        np.bincount(data.domain_ids[rows], minlength=len(data.domain_names))
        for rows in (found.rows, data.labelled)
    )
    rows = [
        [str(data.domain_names[at]), *(f"{n[at]:,}" for n in (asked, labelled, data.domain_sizes))]
        for at in found.domains[:MOST_SHOWN]
    ]
    return Table("Domains of this round", ["Domain", "To label", "Labelled", "All rows"], rows)


def _curve_table(score: Score) -> Table:
    rows = [
        [
            f"round {stage.round}" if stage.round else "the data's own labels",
            f"{stage.labels:,}",
            _figure(score, stage.score.mean),
            _span(score, stage.score),
        ]
        for stage in score.stages
    ]
    note = (
        "Every line is scored on the same rows, so an earlier round's figure may differ from the "
        "one that it reported at the time. In a domain that is only partly labelled, only rows "
        "that were drawn at random are scored."
    )
    header = ["After", "Labels", METRICS[score.metric].label, "95% interval"]
    return Table("The score, round by round", header, rows, note)


def _curve_plot(score: Score) -> Plot:
    metric, spent = METRICS[score.metric], [stage.labels for stage in score.stages]
    mean, low, high = metric.scale * np.array([astuple(s.score)[:3] for s in score.stages]).T

    def paint(figure: "Figure") -> None:
        axes = figure.subplots(gridspec_kw=margins(figure, left=0.8))
        errors = np.abs([mean - low, high - mean])
        axes.errorbar(spent, mean, errors, fmt="o-", color=BLUE, capsize=4, label=score.learner)
        axes.axhline(metric.scale * score.guessing, color=GREY, linestyle=":", label="guessing")
        axes.set(xlabel="labels spent", xlim=(0, 1.1 * spent[-1]))
        axes.set_ylabel(metric.heading)
        axes.grid(axis="y")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.1)

    better = "Lower" if metric.is_error else "Higher"
    caption = f"{better} is better. Where the line levels off, more labels add little."
    return Plot(draw(paint, (7, 3.4)), caption)
