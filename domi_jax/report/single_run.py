"""The tables of one `domi train` run, which has nothing to be compared with."""

from typing import Any

import numpy as np

from domi_jax.core.records import RunRecord
from domi_jax.report.groups import METRICS, backbone_name
from domi_jax.report.tables import MISSING, Section, Table

_MOST_EPOCHS_LISTED = 20
_SPLITS = ("train", "validation", "test")


def run_section(record: RunRecord) -> Section:
    trained_on = "all rows" if record.arm == "all" else "the selection"
    about = f"Source: {record.source}. Model: {record.model}. Seed: {record.seed}."
    if record.failure is not None:
        about += f" The run diverged: {record.failure}"
    elif record.best_epoch is None:
        about += " No validation score chose an epoch, so the last one was kept."
    title = f"{backbone_name(record.backbone)} on {trained_on} of {record.dataset}"
    return Section(title, about, [t for t in (_scores(record), _history(record)) if t.rows])


def _percent(share: float | None) -> str:
    return MISSING if share is None else f"{100 * share:.1f}"


def _scores(record: RunRecord) -> Table:
    epochs: dict[str, dict[str, Any]] = {}
    if record.history:
        best = [row for row in record.history if row.get("epoch") == record.best_epoch]
        if best and record.best_epoch is not None:
            # Epoch numbers may restart with each phase, and the scored phase is the last.
            epochs[f"Best epoch ({record.best_epoch})"] = best[-1]
        epochs[f"Last epoch ({record.history[-1].get('epoch')})"] = record.history[-1]
    rows = [
        [f"{split} {name}", *(_percent(row.get(f"{split}_{metric}")) for row in epochs.values())]
        for split in _SPLITS
        for metric, name in METRICS.items()
        if any(row.get(f"{split}_{metric}") is not None for row in epochs.values())
    ]
    return Table("Scores (%)", ["Score", *epochs], rows)


def _history(record: RunRecord) -> Table:
    count = len(record.history)
    places = np.linspace(0, count - 1, min(count, _MOST_EPOCHS_LISTED)).round().astype(int)
    keys = {split: f"{split}_{record.metric}" for split in _SPLITS}
    keys = {s: key for s, key in keys.items() if any(key in row for row in record.history)}
    rows = [
        [row.get("epoch"), row.get("phase"), row.get("step")]
        + [MISSING if row.get("loss") is None else f"{row['loss']:.4g}"]
        + [_percent(row.get(key)) for key in keys.values()]
        for row in (record.history[place] for place in places)
    ]
    notes = [f"Scores are {METRICS.get(record.metric, record.metric)} (%)."] * bool(keys)
    notes += [f"{len(rows)} of {count} epochs are shown."] * (len(rows) < count)
    header = ["Epoch", "Phase", "Step", "Loss", *map(str.capitalize, keys)]
    return Table("History", header, rows, " ".join(notes))
