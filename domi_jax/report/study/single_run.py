"""The tables of one `domi train` run, which has nothing to be compared with."""

from typing import Any

import numpy as np

from domi_jax.core.labels import doubt_about_classes
from domi_jax.core.records import RunRecord
from domi_jax.report.study.groups import backbone_name
from domi_jax.report.tables import MISSING, Section, Table
from domi_jax.scoring.metrics import METRICS, find_metric

_MOST_EPOCHS_LISTED = _MOST_CLASSES_LISTED = _MOST_DOMAINS_LISTED = 20
_SPLITS = ("train", "validation", "test")


def run_section(record: RunRecord) -> Section:
    trained_on = "all rows" if record.arm == "all" else "the selection"
    about = f"Source: {record.source}. Model: {record.model}. Seed: {record.seed}."
    if record.failure is not None:
        about += f" The run diverged: {record.failure}"
    elif record.best_epoch is None and has_epochs(record):
        about += " No validation score chose an epoch, so the last one was kept."
    title = f"{backbone_name(record.backbone)} on {trained_on} of {record.dataset}"
    tables = _scores(record), _domains(record), _classes(record), _history(record)
    return Section(title, about, [table for table in tables if table.rows])


def run_finding(record: RunRecord) -> str:
    """The one score that matters most, beside that of guessing."""
    metric, name = find_metric(record.metric), backbone_name(record.backbone)
    row = _best_row(record) or (record.history or [{}])[-1]
    split = next((s for s in ("test", "validation") if f"{s}_{record.metric}" in row), None)
    if split is None:
        return f"{name} was trained, but no rows were held out to score it."
    key, unit = f"{split}_{record.metric}", "%" * (not metric.is_error)
    said = (
        f"On the {split} rows, the {name} model's {metric.label} is {metric.shown(row[key])}{unit}"
    )
    if key in record.guessing:
        said += f", where guessing gives {metric.shown(record.guessing[key])}{unit}"
    if split == "validation" and "rows held out" in record.source:
        said += ". Those rows come from the training domains, so expect less on new ones"
    return f"{said}."


def _best_row(record: RunRecord) -> dict[str, Any] | None:
    """Epoch numbers may restart with each phase, and the scored phase is the last."""
    best = [row for row in record.history if row.get("epoch") == record.best_epoch]
    return best[-1] if best and record.best_epoch is not None else None


def _domains(record: RunRecord) -> Table:
    split, metric = "test" if "test" in record.domain_scores else "validation", record.metric
    about = find_metric(metric)
    lines = sorted(record.domain_scores.get(split, []), key=lambda line: about.sign * line[2])
    rows = [[str(name), count, _shown(score, metric)] for name, count, score in lines]
    note = f"The record has all {len(rows):,} domains." * (len(rows) > _MOST_DOMAINS_LISTED)
    header = ["Domain", "Rows", about.label + " (%)" * (not about.is_error)]
    title = f"Domains in the {split} data, the weakest first"
    return Table(title, header, rows[:_MOST_DOMAINS_LISTED], note)


def _shown(value: float | None, metric: str = "accuracy") -> str:
    if value is None:
        return MISSING
    return find_metric(metric).shown(value)


def has_epochs(record: RunRecord) -> bool:
    return any("epoch" in row for row in record.history)


def _classes(record: RunRecord) -> Table:
    split = "test" if "test" in record.class_scores else "validation"
    lines = sorted(record.class_scores.get(split, []), key=lambda line: line["f1"])
    rows = [
        [
            str(line["class"]),
            line["rows"],
            *(_shown(line[k]) for k in ("precision", "recall", "f1")),
        ]
        for line in lines[:_MOST_CLASSES_LISTED]
    ]
    note = f"The record has all {len(lines):,} classes." if len(rows) < len(lines) else ""
    header = ["Class", "Rows", "Precision", "Recall", "F1"]
    return Table(f"Classes in the {split} data (%), the weakest first", header, rows, note)


def _scores(record: RunRecord) -> Table:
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
        for split in _SPLITS
        for metric, about in METRICS.items()
        if any(row.get(f"{split}_{metric}") is not None for row in epochs.values())
    ]
    measured = find_metric(record.metric).task == "regression"
    classes = [line["class"] for lines in record.class_scores.values() for line in lines]
    notes = [
        "R² is in percent, and the errors are in the label's units." * measured,
        "Log-loss is no percentage, and lower is better."
        * any("log-loss" in row[0] for row in rows),
        f"Guessing always gives the {'mean' if measured else 'commonest class'}."
        * bool(record.guessing),
        doubt_about_classes(sorted(set(classes), key=str)),
    ]
    title = "Scores" if measured else "Scores (%)"
    return Table(title, ["Score", *columns], rows, " ".join(filter(None, notes)))


def _history(record: RunRecord) -> Table:
    count = len(record.history) * has_epochs(record)
    places = np.linspace(0, count - 1, min(count, _MOST_EPOCHS_LISTED)).round().astype(int)
    keys = {split: f"{split}_{record.metric}" for split in _SPLITS}
    keys = {s: key for s, key in keys.items() if any(key in row for row in record.history)}
    rows = [
        [row.get("epoch"), row.get("phase"), row.get("step")]
        + [MISSING if row.get("loss") is None else f"{row['loss']:.4g}"]
        + [_shown(row.get(key), record.metric) for key in keys.values()]
        for row in (record.history[place] for place in places)
    ]
    metric = find_metric(record.metric)
    notes = [f"Scores are {metric.label}{'' if metric.is_error else ' (%)'}."] * bool(keys)
    notes += [f"{len(rows)} of {count} epochs are shown."] * (len(rows) < count)
    header = ["Epoch", "Phase", "Step", "Loss", *map(str.capitalize, keys)]
    return Table("History", header, rows, " ".join(notes))
