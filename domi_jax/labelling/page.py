"""A round of a labelling campaign, in words and as a page."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.rows import MoleculeRows
from domi_jax.core.words import counted
from domi_jax.labelling.stages import Stage
from domi_jax.labelling.standing import Standing
from domi_jax.report.drawing import BLUE, GREY, Plot, draw, label, margins
from domi_jax.report.pages import render
from domi_jax.report.score import figure, number, score_sentences, span
from domi_jax.report.selection.thumbnails import pictures
from domi_jax.report.study.verdicts import WORTH_HAVING
from domi_jax.report.subject import subject_of
from domi_jax.report.tables import Table, listed
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.score import Score

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = "campaign.html"
MOST_SHOWN = 300


class Round(NamedTuple):
    """The `rows` of `data` to label, and their `domains` by position.

    Attributes:
        repeated: the sheet was there already, with nothing filled in.
    """

    data: DomainData
    number: int
    rows: np.ndarray
    domains: list[int]
    cost: float | None
    sheet: Path | None
    repeated: bool


def round_sentences(found: Round, standing: Standing, most_names: int = 20) -> list[str]:
    """What to do, how good the model is, whether to go on, and what is labelled."""
    said = [*score_sentences(standing.score, standing.learner, True), *standing.remarks]
    if standing.score is not None:
        said.append(whether_to_go_on(standing.score, standing.stages))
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


def whether_to_go_on(score: Score, stages: Sequence[Stage]) -> str:
    metric, earlier = find_metric(score.metric), stages[:-1]
    if not earlier:
        return "Whether more labels help will show after a further round."

    def gained(gain: Interval) -> str:
        mean, low, high = (number(metric, value) for value in (gain.mean, gain.low, gain.high))
        unit = "points" if metric.unit else f"in {metric.label}"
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
    found: Round, standing: Standing, columns_of: Callable[[np.ndarray], dict[str, list[Any]]]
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
        sentences=round_sentences(found, standing, most_names=3),
        curve=standing.score
        and (_curve_plot(standing.score, standing), _curve_table(standing.score, standing.stages)),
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


def _curve_table(score: Score, stages: Sequence[Stage]) -> Table:
    metric = find_metric(score.metric)
    rows = [
        [
            f"round {stage.round}" if stage.round else "the data's own labels",
            f"{stage.labels:,}",
            figure(metric, stage.score.mean),
            span(metric, stage.score),
        ]
        for stage in stages
    ]
    note = (
        "Every line is scored on the same rows, so an earlier round's figure may differ from the "
        "one that it reported at the time. In a domain that is only partly labelled, only rows "
        "that were drawn at random are scored."
    )
    header = ["After", "Labels", metric.label, "95% interval"]
    return Table("The score, round by round", header, rows, note)


def _curve_plot(score: Score, standing: Standing) -> Plot:
    metric, spent = find_metric(score.metric), [stage.labels for stage in standing.stages]
    scale = 100 if metric.unit else 1
    mean, low, high = (
        scale * np.array([[s.score.mean, s.score.low, s.score.high] for s in standing.stages]).T
    )

    def paint(canvas: "Figure") -> None:
        axes = canvas.subplots(gridspec_kw=margins(canvas, left=0.8))
        errors = np.nan_to_num(np.abs([mean - low, high - mean]), posinf=0)
        axes.errorbar(spent, mean, errors, fmt="o-", color=BLUE, capsize=4, label=standing.learner)
        axes.axhline(scale * score.guessing, color=GREY, linestyle=":", label="guessing")
        axes.set(xlabel="labels spent", xlim=(0, 1.1 * spent[-1]))
        axes.set_ylabel(metric.heading)
        axes.grid(axis="y")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.1)

    better = "Lower" if metric.is_error else "Higher"
    caption = f"{better} is better. Where the line levels off, more labels add little."
    return Plot(draw(paint, (7, 3.4)), caption)
