"""What a model of the labels so far has to say, as the page needs it."""

from typing import Any

from domi_jax.labelling.progress.summary import CampaignSummary
from domi_jax.report.score import format_interval, format_score
from domi_jax.scoring.metrics import find_metric


def findings_of(outlook: CampaignSummary) -> dict[str, Any]:
    opened, standing = outlook.opened, outlook.standing
    assert opened is not None
    scale = 100 if opened.meaning.unit == "%" else 1

    def shown(label: Any) -> str:
        return f"{scale * label:.4g}" if opened.data.task == "regression" else str(label)

    def key_of(row: int) -> str:
        return opened.answers[row][-1].key

    scores = {"new": standing.score, "here": standing.score_here}
    contradicted, shifts = outlook.suspects
    assert opened.data.added is not None
    is_random = opened.data.added.chances > 0
    return {
        "labels": int(opened.data.labelled.sum()),
        "scores": [
            {
                "name": f"{(metric := find_metric(score.metric)).label} {standing.where(goal)}",
                "value": format_score(metric, score.mean),
                "range": format_interval(metric, score),
            }
            for goal, score in scores.items()
            if score is not None
        ],
        "about": outlook.score_sentences,
        "advice": outlook.advice.word,
        "why": outlook.advice.sentences,
        "toFind": None if (name := outlook.advice.to_find) is None else str(name),
        "classes": {"cells": outlook.class_table.cells(), "note": outlook.class_table.note},
        "suggestions": {key: shown(label) for key, label in outlook.suggestions.items()},
        "disagreements": {
            key_of(row): [{"text": a.text, "person": a.person} for a in opened.answers[row]]
            for row in opened.disagreements
        },
        # A random row's label must stay independent, so the model's own answer is not shown.
        "contradicted": {
            key_of(row): None if is_random[row] else shown(label)
            for row, label in contradicted.items()
        },
        "shifts": [{"why": each.sentence, "keys": list(map(key_of, each.rows))} for each in shifts],
    }
