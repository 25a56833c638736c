"""The page that shows a selection."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from domi_jax.core.csv_writing import columns_as_csv
from domi_jax.core.files import JsonObject, PathLike, write_atomically
from domi_jax.report.drawing import short_label
from domi_jax.report.pages import render
from domi_jax.report.selection.diagnosis import FILE_NAME, Diagnosis, domains_to_show
from domi_jax.report.selection.plots import coverage_plot, map_plot
from domi_jax.report.selection.score_curve import curve_advice, curve_plot, curve_table
from domi_jax.report.tables import Section, Table, bullets, listed, paragraph, terminal_text

_MOST_NAMES = 6_000  # of left-out domains, on all cards together
_MOST_CLASSES = 40


def selection_text(diagnosis: Diagnosis) -> str:
    """The findings of the page, for a terminal."""
    blocks = [diagnosis.summary()]
    if explanations := diagnosis.explanations():
        blocks.append(bullets(explanations, "Why these:"))
    if diagnosis.curve:
        section = Section("How many is enough", "", [curve_table(diagnosis.curve)])
        blocks.append(terminal_text([section]))
    blocks += [paragraph(f"Warning: {warning}") for warning in diagnosis.warnings()]
    if advice := curve_advice(diagnosis):
        blocks.append(paragraph(f"Advice: {advice}"))
    return "\n\n".join(blocks)


def write_selection_report(folder: PathLike, diagnosis: Diagnosis) -> list[Path]:
    """Write report.html, domains.csv, and the diagnosis.json that `domi report` rebuilds from."""
    diagnosis.save(Path(folder) / FILE_NAME)
    return [*write_selection_page(Path(folder), diagnosis), Path(folder) / FILE_NAME]


def write_selection_page(folder: Path, diagnosis: Diagnosis) -> list[Path]:
    names, curve, chosen = diagnosis.names, diagnosis.curve, diagnosis.order or diagnosis.chosen
    cards, included = domains_to_show(diagnosis.outliers, chosen), set(diagnosis.included)
    picked = (domain for domain in diagnosis.order if domain not in included)
    page = render(
        "selection.html",
        diagnosis=diagnosis,
        chosen_names=listed([names[domain] for domain in chosen]),
        outliers=listed([names[domain] for domain in diagnosis.far], 100),
        differences=_differences_table(diagnosis),
        map=map_plot(diagnosis),
        coverage=coverage_plot(diagnosis) if len(diagnosis.chosen) < len(names) else None,
        advice=curve_advice(diagnosis),
        curve_plot=curve and curve_plot(curve),
        curve_table=curve and curve_table(curve),
        cards=cards,
        pick_numbers={domain: number for number, domain in enumerate(picked, 1)},
        gains=dict(zip(diagnosis.order, diagnosis.gains, strict=False)),
        stands_for=_left_out_by_stand_in(diagnosis),
        names_per_card=_MOST_NAMES if len(names) <= _MOST_NAMES else _MOST_NAMES // len(cards),
        classes=_classes_table(diagnosis),
        tables=[
            Table("Settings", ["Setting", "Value"], list(_flattened(diagnosis.settings))),
            Table("Details", ["Detail", "Value"], list(_flattened(diagnosis.details))),
        ],
    )
    write_atomically(folder / "report.html", page)
    write_atomically(folder / "domains.csv", _domains_csv(diagnosis))
    return [folder / "report.html", folder / "domains.csv"]


def _domains_csv(diagnosis: Diagnosis) -> bytes:
    domains, chosen, far = range(len(diagnosis.names)), set(diagnosis.chosen), set(diagnosis.far)
    picks = {domain: number for number, domain in enumerate(diagnosis.order, 1)}
    gains = dict(zip(diagnosis.order, diagnosis.gains, strict=False))
    columns: dict[str, Sequence[object]] = {
        "domain": diagnosis.names,
        "chosen": [int(domain in chosen) for domain in domains],
        "outlier": [int(domain in far) for domain in domains],
        "rows": diagnosis.rows,
        "kept_rows": diagnosis.kept_rows,
        "stand_in": [diagnosis.names[domain] for domain in diagnosis.stand_ins],
        "distance": diagnosis.distances,
        "pick": [picks.get(domain) for domain in domains],
        "gain": [gains.get(domain) for domain in domains],
    }
    return columns_as_csv(columns, bom=True)


def _left_out_by_stand_in(diagnosis: Diagnosis) -> dict[int, list[str]]:
    """For each chosen domain, the names of those that it stands for, the nearest first."""
    left_out: dict[int, list[str]] = {domain: [] for domain in diagnosis.chosen}
    for domain in np.argsort(diagnosis.distances, kind="stable").tolist():
        if (stand_in := diagnosis.stand_ins[domain]) != domain:
            left_out[stand_in].append(str(diagnosis.names[domain]))
    return left_out


def _differences_table(diagnosis: Diagnosis) -> Table:
    rows = [[name, f"{mark:.2f}", *ends] for name, mark, *ends in diagnosis.differences or ()]
    note = (
        "An input tells the domain from 0, no better than chance, to 1, perfectly. In brackets is "
        "a domain's usual value, or its share of such rows. Large data was sampled."
    )
    return Table("", ["Input", "Tells the domain", "Low in", "High in"], rows, note)


def _classes_table(diagnosis: Diagnosis) -> Table:
    names, sizes, kept = diagnosis.class_names, diagnosis.class_rows, diagnosis.kept_class_rows
    shares = np.divide(kept, sizes)
    rows = [
        [str(names[index]), f"{sizes[index]:,}", f"{kept[index]:,}", f"{shares[index]:.1%}"]
        for index in np.argsort(shares, kind="stable")[:_MOST_CLASSES]
    ]
    note = f"{len(rows)} of {len(shares):,} classes are shown." if len(rows) < len(shares) else ""
    return Table("Rows by class, least kept first", ["Class", "Rows", "Kept", "Share"], rows, note)


def _flattened(values: JsonObject, prefix: str = "") -> Iterator[list[str]]:
    """A row for each value, with the keys of small nested mappings joined by dots."""
    for key, value in values.items():
        if isinstance(value, Mapping) and len(value) <= 30:
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield [f"{prefix}{key}", short_label(text, 300)]
