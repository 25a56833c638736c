"""The score and the advice, in the form in which the page shows them."""

from typing import TYPE_CHECKING

from domi_jax.core.files import Json, JsonObject
from domi_jax.report.score import format_interval, format_score
from domi_jax.report.tables import Table
from domi_jax.scoring.metrics import find_metric

if TYPE_CHECKING:
    from domi_jax.labelling.progress.summary import CampaignSummary


def progress_findings(summary: "CampaignSummary") -> JsonObject:
    scores, advice = summary.scores, summary.advice
    tiles: list[Json] = [
        {
            "name": f"{(metric := find_metric(score.metric)).label} {scores.goal_phrase(goal)}",
            "value": format_score(metric, score.mean),
            "range": format_interval(metric, score),
        }
        for goal, score in scores.by_goal.items()
    ]
    return {
        "labels": int(summary.data.labelled.sum()),
        "rows": len(summary.data),
        "rowsLeft": summary.rows_left,
        "scores": tiles,
        "scoreText": summary.score_sentences,
        "advice": advice.decision,
        "adviceText": advice.sentences,
        "toFind": None if advice.to_find is None else str(advice.to_find),
        "classes": table_json(summary.class_table),
    }


def table_json(table: Table) -> Json:
    return {"title": table.title, "cells": table.cells(), "note": table.note}
