"""A round of a labelling campaign, in words and as a page."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from domi_jax.campaign.record import RoundRecord
from domi_jax.campaign.sheets.writing import row_columns
from domi_jax.core.data import DomainData
from domi_jax.core.errors import keyword
from domi_jax.core.formatting import counted, quoted
from domi_jax.core.rows import MoleculeRows
from domi_jax.labelling.progress.stages import Stage, stages_of
from domi_jax.labelling.progress.summary import CampaignSummary
from domi_jax.labelling.rounds.pictures import media_type, picture_of_row
from domi_jax.report.drawing import BLUE, GREY, Plot, draw, margins, short_label
from domi_jax.report.pages import render, subject_of
from domi_jax.report.score import format_interval, format_score
from domi_jax.report.tables import Table, listed
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.score import Score

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = "campaign.html"
MOST_SHOWN = 300
_SIDE = 256


class Round(NamedTuple):
    """The `rows` of `data` to label, and their `domains` by position.

    Attributes:
        repeated: the round was there already, with nothing filled in.
        remarks: why it is not what was asked for.
    """

    data: DomainData
    number: int
    rows: np.ndarray
    domains: list[int]
    cost: float | None
    sheet: Path | None
    repeated: bool
    remarks: Sequence[str] = ()


def round_sentences(found: Round, outlook: CampaignSummary, most_names: int = 20) -> list[str]:
    """What to do, what to check, how good the model is, whether to go on, and what is labelled."""
    return [
        " ".join([_task(found, most_names), *found.remarks]),
        *outlook.warnings,
        *outlook.score_sentences,
        *outlook.advice.sentences,
        " ".join([outlook.progress(found.number), *outlook.class_news]),
    ]


def _task(found: Round, most_names: int) -> str:
    if not len(found.rows):
        return _nothing_left(found.data)
    names = listed([found.data.domain_names[at] for at in found.domains], most_names)
    what = f"{counted(len(found.rows), 'row')} from {counted(len(found.domains), 'domain')}"
    if found.repeated:
        return (
            f"Round {found.number} is still open, as none of its rows has a label yet: label "
            f"{what} ({names}). To ask for something else, delete its sheet, {found.sheet}."
        )
    cost = "" if found.cost is None else f" It costs {found.cost:,.10g}."
    return f"Round {found.number}: label {what} ({names}).{cost}"


def _nothing_left(data: DomainData) -> str:
    """With what was taken for labels, since those may be folders or a column of something else."""
    said = "Nothing is left to ask for: every row on offer has a label, or was asked for."
    own = data.without_added_labels()
    if own.y is None:
        return said
    examples = listed(np.unique(own.y[own.labelled]).tolist(), 5)
    source, remedy = "the data", "leave them out"
    if column := own.encoding.label_column:
        source = f"the column {quoted(column)}"
        remedy = f"rename that column, or name another with {keyword('label_column')}"
    elif own.origin_name == "path":
        source = "the names of the folders within each domain's folder"
        remedy = "put the photos straight into their domain's folder"
    return (
        f"{said} The labels of {counted(own.labelled.sum(), 'row')} were taken from {source}: "
        f"{examples}. If those are no labels, {remedy}."
    )


def round_page(found: Round, outlook: CampaignSummary, parts: Sequence[RoundRecord]) -> str:
    """`parts` are the record of the round's rows."""
    data, standing, cards = found.data, outlook.standing, []
    assert outlook.opened is not None
    columns = row_columns(parts)
    lines = list(islice(zip(*columns.values(), strict=True), MOST_SHOWN))
    if len(found.rows) and (data.photos is not None or isinstance(data.x, MoleculeRows)):
        rows = found.rows[:MOST_SHOWN]
        unit = "" if data.origin_name == "path" else f"{data.origin_name} "
        names = [f"{unit}{origin}" for origin in data.origins[rows].tolist()]
        shown = (picture_of_row(*outlook.opened.as_read(row), _SIDE) for row in rows.tolist())
        uris = [f"data:{media_type(each)};base64,{b64encode(each).decode()}" for each in shown]
        cards = list(zip(uris, names, strict=True))
    curve = None
    if (held_out := standing.on_new_domains) is not None and standing.score is not None:
        stages, score = stages_of(held_out), standing.score
        curve = _curve_plot(score, stages, standing.learner.name), _curve_table(score, stages)
    return render(
        "campaign.html",
        round=found,
        subject=subject_of(data),
        sentences=round_sentences(found, outlook, most_names=3),
        curve=curve,
        classes=outlook.class_table,
        domains=_domain_table(found),
        cards=cards,
        rows=Table(
            "", list(columns), [[short_label(str(cell), 500) for cell in line] for line in lines]
        ),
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
            format_score(metric, stage.score.mean),
            format_interval(metric, stage.score),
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


def _curve_plot(score: Score, stages: Sequence[Stage], learner: str) -> Plot:
    metric, spent = find_metric(score.metric), [stage.labels for stage in stages]
    scale = 100 if metric.unit else 1
    mean, low, high = (
        scale * np.array([[s.score.mean, s.score.low, s.score.high] for s in stages]).T
    )

    def paint(canvas: "Figure") -> None:
        axes = canvas.subplots(gridspec_kw=margins(canvas, left=0.8))
        errors = np.nan_to_num(np.abs([mean - low, high - mean]), posinf=0)
        axes.errorbar(spent, mean, errors, fmt="o-", color=BLUE, capsize=4, label=learner)
        axes.axhline(scale * score.guessing, color=GREY, linestyle=":", label="guessing")
        axes.set(xlabel="labels spent", xlim=(0, 1.1 * spent[-1]))
        axes.set_ylabel(metric.heading)
        axes.grid(axis="y")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.1)

    better = "Lower" if metric.is_error else "Higher"
    caption = f"{better} is better. Where the line levels off, more labels add little."
    return Plot(draw(paint, (7, 3.4)), caption)
