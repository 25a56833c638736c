"""The page that shows a selection."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.files import UTF8_BOM, PathLike, csv_text, write_atomically
from domi_jax.report.drawing import short_label
from domi_jax.report.pages import render
from domi_jax.report.selection import enough
from domi_jax.report.selection.diagnosis import FILE_NAME, MOST_SHOWN, Diagnosis
from domi_jax.report.selection.plots import coverage_plot, map_plot
from domi_jax.report.tables import Section, Table, listed, paragraph, terminal_text

_MOST_NAMES = 6_000
_MOST_CLASSES = 40


def selection_text(diagnosis: Diagnosis) -> str:
    """For the terminal."""
    blocks = [diagnosis.summary()]
    if why := diagnosis.explanations():
        blocks.append("\n".join(["Why these:", *(paragraph(f"- {each}", "  ") for each in why)]))
    if diagnosis.curve:
        section = Section("How many is enough", "", [enough.curve_table(diagnosis.curve)])
        blocks.append(terminal_text([section]))
    blocks += [paragraph(f"Warning: {warning}") for warning in diagnosis.warnings()]
    if advice := enough.advice(diagnosis):
        blocks.append(paragraph(f"Advice: {advice}"))
    return "\n\n".join(blocks)


def write_selection_report(folder: PathLike, diagnosis: Diagnosis) -> list[Path]:
    """Write report.html, domains.csv, and the diagnosis.json that `domi report` rebuilds from."""
    diagnosis.save(Path(folder) / FILE_NAME)
    return [*write_selection_page(Path(folder), diagnosis), Path(folder) / FILE_NAME]


def write_selection_page(folder: Path, diagnosis: Diagnosis) -> list[Path]:
    some_left_out = len(diagnosis.chosen) < len(diagnosis.names)
    curve = diagnosis.curve
    page = render(
        "selection.html",
        d=diagnosis,
        finding=_finding(diagnosis),
        outliers=listed([diagnosis.names[domain] for domain in diagnosis.far], 100),
        map=map_plot(diagnosis),
        coverage=coverage_plot(diagnosis) if some_left_out else None,
        advice=enough.advice(diagnosis),
        claim=enough.claim(diagnosis),
        curve=curve and (enough.curve_plot(curve), enough.curve_table(curve)),
        cards=_cards(diagnosis),
        classes=_classes(diagnosis),
        tables=[
            Table("Settings", ["Setting", "Value"], list(_flattened(diagnosis.settings))),
            Table("Details", ["Detail", "Value"], list(_flattened(diagnosis.details))),
        ],
    )
    write_atomically(folder / "report.html", page)
    write_atomically(folder / "domains.csv", _domain_lines(diagnosis))
    return [folder / "report.html", folder / "domains.csv"]


def _finding(d: Diagnosis) -> str:
    names = listed([d.names[domain] for domain in d.order or d.chosen])
    said = f"The domains to use are {names}: {len(d.chosen):,} of {len(d.names):,}."
    if d.curve is None:
        return said
    counts = f"{d.curve.beaten} of {len(d.curve.random)}"
    return f"{said} In a quick test, this way of choosing beat {counts} random choices."


def _domain_lines(d: Diagnosis) -> str:
    chosen, far = set(d.chosen), set(d.far)
    columns: dict[str, list[Any]] = {
        "domain": d.names,
        "chosen": [int(domain in chosen) for domain in range(len(d.names))],
        "outlier": [int(domain in far) for domain in range(len(d.names))],
        "rows": d.rows,
        "kept_rows": d.kept_rows,
        "stand_in": [d.names[domain] for domain in d.stand_ins],
        "distance": d.distances,
    }
    for name, values in {"pick": range(1, len(d.order) + 1), "gain": d.gains}.items():
        known = dict(zip(d.order, values, strict=False))
        columns[name] = [known.get(domain) for domain in range(len(d.names))]
    return UTF8_BOM + csv_text(list(columns), zip(*columns.values(), strict=True))


def _cards(d: Diagnosis) -> list[dict[str, Any]]:
    stood_for = defaultdict(list)
    for domain in np.argsort(d.distances, kind="stable").tolist():
        if d.stand_ins[domain] != domain:
            stood_for[d.stand_ins[domain]].append(str(d.names[domain]))
    strips, outliers, reasons = dict(d.thumbnails), set(d.outliers), dict(d.reasons)
    shown = list(dict.fromkeys([*d.outliers, *(d.order or d.chosen)]))[:MOST_SHOWN]
    texts = dict(d.texts)
    included, gains = set(d.included), dict(zip(d.order, d.gains, strict=False))
    picked = (domain for domain in d.order if domain not in included)
    picks = {domain: number for number, domain in enumerate(picked, 1)}
    most = _MOST_NAMES if len(d.names) <= _MOST_NAMES else _MOST_NAMES // len(shown)
    return [
        {
            "name": str(d.names[domain]),
            "rows": d.rows[domain],
            "kept": d.kept_rows[domain],
            "pick": picks.get(domain),
            "included": domain in included,
            "gain": gains.get(domain),
            "reason": reasons.get(domain),
            "outlier": domain in outliers,
            "strip": strips.get(domain),
            "texts": texts.get(domain, []),
            "count": len(stood_for[domain]),
            "stands_for": stood_for[domain][:most],
        }
        for domain in shown
    ]


def _classes(d: Diagnosis) -> Table:
    shares = np.divide(d.kept_class_rows, d.class_rows)
    rows = [
        [
            str(d.class_names[c]),
            f"{d.class_rows[c]:,}",
            f"{d.kept_class_rows[c]:,}",
            f"{shares[c]:.1%}",
        ]
        for c in np.argsort(shares, kind="stable")[:_MOST_CLASSES]
    ]
    note = f"{len(rows)} of {len(shares):,} classes are shown." if len(rows) < len(shares) else ""
    return Table("Rows by class, least kept first", ["Class", "Rows", "Kept", "Share"], rows, note)


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and len(value) <= 30:
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield [f"{prefix}{key}", short_label(text, 300)]
