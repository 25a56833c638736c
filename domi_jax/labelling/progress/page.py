"""A round of a labelling campaign, in words and as the page `campaign.html`."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import islice

import numpy as np

from domi_jax.campaign.labelled import LabelledCampaign
from domi_jax.campaign.record import RoundRecord
from domi_jax.campaign.sheets.writing import shown_columns
from domi_jax.core.rows import MoleculeRows
from domi_jax.labelling.pictures import media_type, picture_of_row
from domi_jax.labelling.progress.learning_curve import learning_curve
from domi_jax.labelling.progress.summary import CampaignSummary
from domi_jax.labelling.rounds.plan import SuggestedRound
from domi_jax.report.drawing import short_label
from domi_jax.report.pages import render, subject_of
from domi_jax.report.tables import Table

PAGE = "campaign.html"
MAX_SHOWN_ROWS = 300
_PICTURE_SIDE = 256


def round_sentences(
    next_round: SuggestedRound, summary: CampaignSummary, max_names: int = 20
) -> list[str]:
    """What to do, what to check, how good the model is, whether to go on, and what is labelled."""
    return [
        " ".join([next_round.instruction(max_names), *next_round.plan.remarks]),
        *summary.warnings,
        *summary.score_sentences,
        *summary.advice.sentences,
        " ".join([*summary.count_sentences(next_round.number), *summary.remarks_on_new_labels]),
    ]


def round_page(
    next_round: SuggestedRound, summary: CampaignSummary, records: Sequence[RoundRecord]
) -> str:
    """`records` are those of the round, from which its sheet was written."""
    data, scores, curve = next_round.data, summary.scores, None
    assert summary.campaign is not None
    cards = _picture_cards(summary.campaign, next_round.rows[:MAX_SHOWN_ROWS])
    if scores.held_out_new is not None and scores.score is not None:
        curve = learning_curve(scores.held_out_new, scores.score, scores.learner.name)
    return render(
        "campaign.html",
        round=next_round,
        subject=subject_of(data),
        sentences=round_sentences(next_round, summary, max_names=3),
        curve=curve,
        classes=summary.class_table,
        domains=_domain_table(next_round),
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


def _domain_table(next_round: SuggestedRound) -> Table:
    data = next_round.data
    to_label = np.bincount(data.domain_ids[next_round.rows], minlength=len(data.domain_names))
    labelled = np.bincount(data.domain_ids[data.labelled], minlength=len(data.domain_names))
    rows = [
        [
            str(data.domain_names[domain]),
            *(f"{counts[domain]:,}" for counts in (to_label, labelled, data.domain_sizes)),
        ]
        for domain in next_round.plan.domains(data)[:MAX_SHOWN_ROWS]
    ]
    return Table("Domains of this round", ["Domain", "To label", "Labelled", "All rows"], rows)
