"""The report of one `domi train` run, which has nothing to be compared with."""

from collections.abc import Mapping, Sequence

import numpy as np

from domi_jax.core.labels import remark_if_classes_look_measured
from domi_jax.core.records import RunRecord
from domi_jax.report.drawing import BLUE, GREY, ORANGE, Plot, drawing, short_label
from domi_jax.report.parts import ReportPart, cells_as_csv_rows, group_columns
from domi_jax.report.score import (
    RankedRow,
    domain_sentences,
    format_number,
    format_percent,
    format_score,
    guessed_label,
    score_sentences,
    score_tables,
    weakest_domains,
    weakest_first,
)
from domi_jax.report.study.groups import backbone_name
from domi_jax.report.study.plots import learning_curve
from domi_jax.report.tables import MISSING, Section, Table
from domi_jax.report.trade import trade_sentence, trade_table
from domi_jax.scoring.metrics import METRICS, find_metric
from domi_jax.scoring.score import Score
from domi_jax.scoring.trade import Trade

_MOST_EPOCHS_LISTED = 20
_SPLITS = ("train", "validation", "test")


def single_run_part(record: RunRecord) -> ReportPart:
    trained_on = "all rows" if record.arm == "all" else "the selection"
    title = f"{backbone_name(record.backbone)} on {trained_on} of {record.dataset}"
    about = f"Source: {record.source}. Model: {record.model}. Seed: {record.seed}."
    if record.failure is not None:
        about += f" The run diverged: {record.failure}"
    elif record.best_epoch is None and _has_epochs(record):
        about += " No validation score chose an epoch, so the last one was kept."
    if record.score:
        # A network's validation rows only picked its epoch, but a test set has a score of its own.
        splits = ["test"] if record.settings.get("own_test") else []
        tables = [*score_tables(Score.from_document(record.score)), _scores_table(record, splits)]
    else:
        tables = [_scores_table(record, _SPLITS), _domains_table(record), _classes_table(record)]
    if record.trade:
        tables.insert(0, trade_table(Trade.from_document(record.trade)))
    if record.coefficients:
        tables.append(Table(**record.coefficients))
    tables = [table for table in (*tables, _history_table(record)) if table.rows]
    shared = group_columns(record) | {"backbone": record.backbone, "arm": record.arm}
    return ReportPart(
        Section(title, about, tables),
        cells_as_csv_rows(tables, shared),
        lambda: [_history_plot(record)] if _has_epochs(record) else [],
        summary=_summary(record),
        subject=record.subject,
    )


def _has_epochs(record: RunRecord) -> bool:
    return any("epoch" in row for row in record.history)


def _best_epoch(record: RunRecord) -> Mapping[str, float] | None:
    """Its row of the history. Epoch numbers may restart with each phase, and the last is scored."""
    rows = [row for row in record.history if row.get("epoch") == record.best_epoch]
    return rows[-1] if rows and record.best_epoch is not None else None


def _summary(record: RunRecord) -> list[str]:
    """The one score that matters most, beside that of guessing, and what to know about it."""
    learner = backbone_name(record.backbone)
    if record.score:
        score, on_new_domains = Score.from_document(record.score), record.score["on_new_domains"]
        trade = [trade_sentence(Trade.from_document(record.trade))] if record.trade else []
        sentences = [*score_sentences(score, learner, on_new_domains), *trade, *record.remarks]
        sentences += domain_sentences(score)
        doubt = remark_if_classes_look_measured(score.class_names)
        return [*sentences, doubt] if doubt else sentences
    metric, epoch = find_metric(record.metric), _best_epoch(record) or (record.history or [{}])[-1]
    for split in ("test", "validation"):
        if (key := f"{split}_{record.metric}") in epoch:
            sentence = f"On the {split} rows, the {learner} model's {metric.label} is "
            sentence += format_score(metric, epoch[key])
            if key in record.guessing:
                sentence += f", where guessing gives {format_score(metric, record.guessing[key])}"
            return [f"{sentence}.", *record.remarks]
    return record.remarks or [f"{learner} was trained, and not scored."]


def _domains_table(record: RunRecord) -> Table:
    split = "test" if "test" in record.domain_scores else "validation"
    metric, scores = find_metric(record.metric), record.domain_scores.get(split, [])
    defined = [score for _, _, score in scores if not np.isnan(score)]
    usual = np.median(defined) if defined else np.nan
    domains = [
        RankedRow(
            name, rows, metric.sign * (score - usual) * rows**0.5, [format_number(metric, score)]
        )
        for name, rows, score in scores
    ]
    return weakest_domains(f"Domains in the {split} data", [metric.heading], domains)


def _classes_table(record: RunRecord) -> Table:
    split = "test" if "test" in record.class_scores else "validation"
    classes = []
    for scores in record.class_scores.get(split, []):
        cells = [format_percent(scores[key]) for key in ("precision", "recall", "f1")]
        classes.append(RankedRow(scores["class"], scores["rows"], scores["f1"], cells))
    title = f"Classes in the {split} data (%)"
    return weakest_first(title, "class", ["Precision", "Recall", "F1"], classes)


def _scores_table(record: RunRecord, splits: Sequence[str]) -> Table:
    epochs: dict[str, Mapping[str, float]] = {}
    if _has_epochs(record):
        if best := _best_epoch(record):
            epochs[f"Best epoch ({record.best_epoch})"] = best
        epochs[f"Last epoch ({record.history[-1].get('epoch')})"] = record.history[-1]
    elif record.history:
        epochs["Model"] = record.history[0]
    columns = epochs | ({"Guessing": record.guessing} if record.guessing else {})
    main_metric, rows = find_metric(record.metric), []
    for split in splits:
        for name, metric in (METRICS | {record.metric: main_metric}).items():
            key = f"{split}_{name}"
            if any(epoch.get(key) is not None for epoch in epochs.values()):
                cells = [format_number(metric, column.get(key)) for column in columns.values()]
                rows.append([f"{split} {metric.label}", *cells])

    is_regression = main_metric.task == "regression"
    notes = ["The errors are in the label's units."] if is_regression else []
    if any("log-loss" in row[0] for row in rows):
        notes.append("Log-loss is no percentage, and lower is better.")
    if record.guessing:
        notes.append(f"Guessing always gives the {guessed_label(main_metric)}.")
    classes = {scores["class"] for split in record.class_scores.values() for scores in split}
    notes.append(remark_if_classes_look_measured(sorted(classes, key=str)))
    title = "Scores" if is_regression else "Scores (%)"
    return Table(title, ["Score", *columns], rows, " ".join(notes).strip())


def _history_table(record: RunRecord) -> Table:
    metric, count = find_metric(record.metric), len(record.history) if _has_epochs(record) else 0
    keys = {split: f"{split}_{record.metric}" for split in _SPLITS}
    keys = {split: key for split, key in keys.items() if any(key in row for row in record.history)}
    rows = []
    for index in np.linspace(0, count - 1, min(count, _MOST_EPOCHS_LISTED)).round().astype(int):
        epoch = record.history[index]
        loss = MISSING if epoch.get("loss") is None else f"{epoch['loss']:.4g}"
        scores = [format_number(metric, epoch.get(key)) for key in keys.values()]
        rows.append([epoch.get("epoch"), epoch.get("phase"), epoch.get("step"), loss, *scores])
    notes = [f"Scores are {metric.heading}."] if keys else []
    if "validation" in keys:
        notes.append("The best validation score picked the epoch, so it flatters.")
    if len(rows) < count:
        notes.append(f"{len(rows)} of {count} epochs are shown.")
    header = ["Epoch", "Phase", "Step", "Loss", *map(str.capitalize, keys)]
    return Table("History", header, rows, " ".join(notes))


def _history_plot(record: RunRecord) -> Plot:
    metric = find_metric(record.metric)
    curves = {split: learning_curve(record, split) for split in ("validation", "test")}
    curves = {split: curve for split, curve in curves.items() if len(curve)}

    with drawing((10, 3.4)) as canvas:
        grid = {**canvas.margins(), "wspace": 0.2}
        panels = canvas.figure.subplots(1, 2 if curves else 1, squeeze=False, gridspec_kw=grid)[0]
        losses = np.array([row.get("loss") for row in record.history], float)
        panels[0].plot(np.arange(1, len(losses) + 1), losses, ".-", color=GREY)
        panels[0].set(title="Training loss", xlabel="epochs done")
        for (split, curve), colour in zip(curves.items(), (BLUE, ORANGE), strict=False):
            steps, scores = curve[:, 0], (100 if metric.unit else 1) * curve[:, 1]
            panels[1].plot(steps, scores, ".-", color=colour, label=split)
            panels[1].set(title=short_label(metric.heading), xlabel="step")
            panels[1].legend()
        return canvas.plot("The run during training.")
