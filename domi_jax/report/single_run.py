"""The tables of one `domi train` run, which has nothing to be compared with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from domi_jax.core.labels import remark_if_classes_look_measured
from domi_jax.core.records import RunRecord
from domi_jax.report.score import (
    format_number,
    format_score,
    ranking,
    score_sentences,
    score_tables,
)
from domi_jax.report.study.groups import backbone_name
from domi_jax.report.tables import MISSING, Section, Table
from domi_jax.scoring.metrics import METRICS, find_metric
from domi_jax.scoring.score import Score

_MOST_EPOCHS_LISTED = 20
_SPLITS = ("train", "validation", "test")


def run_section(record: RunRecord) -> Section:
    trained_on = "all rows" if record.arm == "all" else "the selection"
    about = f"Source: {record.source}. Model: {record.model}. Seed: {record.seed}."
    if record.failure is not None:
        about += f" The run diverged: {record.failure}"
    elif record.best_epoch is None and has_epochs(record):
        about += " No validation score chose an epoch, so the last one was kept."
    title = f"{backbone_name(record.backbone)} on {trained_on} of {record.dataset}"
    if record.score:
        tables = score_tables(Score.from_document(record.score))
        # A network's validation rows only picked its epoch, but a test set has a score of its own.
        tables += [
            _scores(record, ["test"] if record.settings.get("own_test") else []),
            _history(record),
        ]
    else:
        tables = [_scores(record, _SPLITS), _domains(record), _classes(record), _history(record)]
    return Section(title, about, [table for table in tables if table.rows])


def run_findings(record: RunRecord) -> list[str]:
    """The one score that matters most, beside that of guessing, and what to know about it."""
    name = backbone_name(record.backbone)
    if record.score:
        score, on_new_domains = Score.from_document(record.score), record.score["on_new_domains"]
        said = [*score_sentences(score, name, on_new_domains), *record.remarks]
        return (
            [*said, doubt]
            if (doubt := remark_if_classes_look_measured(score.class_names))
            else said
        )
    metric, row = find_metric(record.metric), _best_row(record) or (record.history or [{}])[-1]
    split = next((s for s in ("test", "validation") if f"{s}_{record.metric}" in row), None)
    if split is None:
        return record.remarks or [f"{name} was trained, and not scored."]
    key = f"{split}_{record.metric}"
    found = f"On the {split} rows, the {name} model's {metric.label} is "
    found += format_score(metric, row[key])
    if key in record.guessing:
        found += f", where guessing gives {format_score(metric, record.guessing[key])}"
    return [f"{found}.", *record.remarks]


def _best_row(record: RunRecord) -> dict[str, Any] | None:
    """Epoch numbers may restart with each phase, and the scored phase is the last."""
    best = [row for row in record.history if row.get("epoch") == record.best_epoch]
    return best[-1] if best and record.best_epoch is not None else None


def _domains(record: RunRecord) -> Table:
    split, metric = "test" if "test" in record.domain_scores else "validation", record.metric
    about = find_metric(metric)
    lines = {
        name: (count, about.sign * score, [format_number(about, score)])
        for name, count, score in record.domain_scores.get(split, [])
    }
    return ranking(f"Domains in the {split} data", "domain", [about.heading], lines)


def _shown(value: float | None, metric: str = "accuracy") -> str:
    return format_number(find_metric(metric), value)


def has_epochs(record: RunRecord) -> bool:
    return any("epoch" in row for row in record.history)


def _classes(record: RunRecord) -> Table:
    split = "test" if "test" in record.class_scores else "validation"
    lines = {
        line["class"]: (
            line["rows"],
            line["f1"],
            [_shown(line[k]) for k in ("precision", "recall", "f1")],
        )
        for line in record.class_scores.get(split, [])
    }
    return ranking(
        f"Classes in the {split} data (%)", "class", ["Precision", "Recall", "F1"], lines
    )


def _scores(record: RunRecord, splits: Sequence[str]) -> Table:
    epochs: dict[str, dict[str, Any]] = {}
    if record.history and not has_epochs(record):
        epochs["Model"] = record.history[0]
    elif record.history:
        if best := _best_row(record):
            epochs[f"Best epoch ({record.best_epoch})"] = best
        epochs[f"Last epoch ({record.history[-1].get('epoch')})"] = record.history[-1]
    columns = epochs | ({"Guessing": record.guessing} if record.guessing else {})
    rows = [
        [
            f"{split} {about.label}",
            *(_shown(row.get(f"{split}_{metric}"), metric) for row in columns.values()),
        ]
        for split in splits
        for metric, about in (METRICS | {record.metric: find_metric(record.metric)}).items()
        if any(row.get(f"{split}_{metric}") is not None for row in epochs.values())
    ]
    measured = find_metric(record.metric).task == "regression"
    classes = [line["class"] for lines in record.class_scores.values() for line in lines]
    notes = ["The errors are in the label's units."] if measured else []
    if any("log-loss" in row[0] for row in rows):
        notes.append("Log-loss is no percentage, and lower is better.")
    if record.guessing:
        notes.append(f"Guessing always gives the {'mean' if measured else 'commonest class'}.")
    notes.append(remark_if_classes_look_measured(sorted(set(classes), key=str)))
    return Table(
        "Scores" if measured else "Scores (%)", ["Score", *columns], rows, " ".join(notes).strip()
    )


def _history(record: RunRecord) -> Table:
    count = len(record.history) if has_epochs(record) else 0
    places = np.linspace(0, count - 1, min(count, _MOST_EPOCHS_LISTED)).round().astype(int)
    keys = {split: f"{split}_{record.metric}" for split in _SPLITS}
    keys = {s: key for s, key in keys.items() if any(key in row for row in record.history)}
    rows = [
        [row.get("epoch"), row.get("phase"), row.get("step")]
        + [MISSING if row.get("loss") is None else f"{row['loss']:.4g}"]
        + [_shown(row.get(key), record.metric) for key in keys.values()]
        for row in (record.history[place] for place in places)
    ]
    notes = [f"Scores are {find_metric(record.metric).heading}."] if keys else []
    if "validation" in keys:
        notes.append("The best validation score picked the epoch, so it flatters.")
    if len(rows) < count:
        notes.append(f"{len(rows)} of {count} epochs are shown.")
    header = ["Epoch", "Phase", "Step", "Loss", *map(str.capitalize, keys)]
    return Table("History", header, rows, " ".join(notes))
