"""A round of a labelling campaign, in words and as the page `campaign.html`."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import islice

import numpy as np

from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.record import RoundRecord
from domi_jax.campaign.sheets.writing import shown_columns
from domi_jax.core.data import DomainData
from domi_jax.core.rows import MoleculeRows
from domi_jax.labelling.pictures import media_type, picture_of_row
from domi_jax.labelling.progress.summary import CampaignSummary
from domi_jax.labelling.rounds.plan import RoundPlan
from domi_jax.learners.cross_validation import HeldOut
from domi_jax.report.drawing import BLUE, GREY, Plot, drawing, short_label
from domi_jax.report.pages import render, subject_of
from domi_jax.report.score import format_interval, format_score
from domi_jax.report.tables import Table
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.jackknife import jackknife_interval
from domi_jax.scoring.metrics import find_metric
from domi_jax.scoring.score import Score

PAGE = "campaign.html"
MAX_SHOWN_ROWS = 300
MAX_CURVE_POINTS = 6
_PICTURE_SIDE = 256


def round_sentences(plan: RoundPlan, summary: CampaignSummary, max_names: int = 20) -> list[str]:
    """What to do, what to check, how good the model is, whether to go on, and what is labelled."""
    return [
        " ".join([plan.instruction(summary.data, max_names), *plan.remarks]),
        *summary.warnings,
        *summary.score_sentences,
        *summary.advice.sentences,
        " ".join([*summary.count_sentences(plan.number), *summary.remarks_on_new_labels]),
    ]


def round_page(plan: RoundPlan, summary: CampaignSummary, records: Sequence[RoundRecord]) -> str:
    """`records` are those of the round, from which its sheet was written."""
    data, scores, curve = summary.data, summary.scores, None
    assert summary.campaign is not None
    cards = _picture_cards(summary.campaign, plan.rows[:MAX_SHOWN_ROWS])
    if scores.held_out_new is not None and scores.score is not None:
        curve = _learning_curve(scores.held_out_new, scores.score, scores.learner.name)
    return render(
        "campaign.html",
        round=plan,
        place=data.place,
        subject=subject_of(data),
        sentences=round_sentences(plan, summary, max_names=3),
        curve=curve,
        classes=summary.class_table,
        domains=_domain_table(plan, data),
        cards=cards,
        rows=_row_table(records),
        texts=bool(data.originals and data.originals.texts),
    )


def _picture_cards(campaign: LabelledCampaign, rows: np.ndarray) -> list[tuple[str, str]]:
    """For photos and molecules, each row's picture as a data URI, and its name."""
    data, cards = campaign.data, []
    if data.photos is None and not isinstance(data.x, MoleculeRows):
        return []
    unit = "" if data.origin_name == "path" else f"{data.origin_name} "
    for row, origin in zip(rows.tolist(), data.origins[rows].tolist(), strict=True):
        part, row_in_part = campaign.row_as_read(row)
        picture = picture_of_row(part, row_in_part, _PICTURE_SIDE)
        uri = f"data:{media_type(picture)};base64,{b64encode(picture).decode()}"
        cards.append((uri, f"{unit}{origin}"))
    return cards


def _row_table(records: Sequence[RoundRecord]) -> Table:
    columns = shown_columns(records)
    lines = islice(zip(*columns.values(), strict=True), MAX_SHOWN_ROWS)
    rows = [[short_label(str(cell), 500) for cell in line] for line in lines]
    return Table("", list(columns), rows)


def _domain_table(plan: RoundPlan, data: DomainData) -> Table:
    to_label = np.bincount(data.domain_ids[plan.rows], minlength=len(data.domain_names))
    labelled = np.bincount(data.domain_ids[data.labelled], minlength=len(data.domain_names))
    rows = [
        [
            str(data.domain_names[domain]),
            *(f"{counts[domain]:,}" for counts in (to_label, labelled, data.domain_sizes)),
        ]
        for domain in plan.domains(data)[:MAX_SHOWN_ROWS]
    ]
    return Table("Domains of this round", ["Domain", "To label", "Labelled", "All rows"], rows)


def _learning_curve(held_out: HeldOut, score: Score, learner_name: str) -> tuple[Plot, Table]:
    """The score after each of the latest rounds, on the rows of `held_out`. The last is `score`."""
    data, metric = held_out.data, find_metric(score.metric)
    rounds = np.zeros(len(data), int)  # 0 stands for a label of the data's own
    if data.added is not None:
        rounds = np.where(data.without_added_labels().labelled, 0, data.added.rounds)
    numbers = np.unique(rounds[data.labelled])[-MAX_CURVE_POINTS:].tolist()
    score_by_count, rows = dict[int, Interval](), []
    for number in numbers:
        labelled_then = data.labelled & (rounds <= number)
        if number == numbers[-1]:
            score_then: Interval = score
        elif held_out.can_train_on(labelled_then):
            models = held_out.models_trained_on(labelled_then)
            predictions = held_out.weighted(held_out.predictions_of(models))
            score_then = jackknife_interval(metric, predictions, predictions.domains)
        else:
            continue
        count = int(labelled_then.sum())
        score_by_count[count] = score_then
        after = f"round {number}" if number else "the data's own labels"
        mean, interval = format_score(metric, score_then.mean), format_interval(metric, score_then)
        rows.append([after, f"{count:,}", mean, interval])
    note = (
        "Every line is scored on the same rows, so an earlier round's figure may differ from the "
        "one that it reported at the time. In a domain that is only partly labelled, only rows "
        "that were drawn at random are scored."
    )
    header = ["After", "Labels", metric.label, "95% interval"]
    table = Table("The score, round by round", header, rows, note)
    return _curve_plot(score_by_count, score, learner_name), table


def _curve_plot(score_by_count: dict[int, Interval], score: Score, learner_name: str) -> Plot:
    metric, counts = find_metric(score.metric), list(score_by_count)
    scale = 100 if metric.unit else 1
    intervals = [[point.mean, point.low, point.high] for point in score_by_count.values()]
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
