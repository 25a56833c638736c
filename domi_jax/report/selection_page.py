"""The page that shows a selection."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from domi_jax.core.files import PathLike, csv_text, write_atomically
from domi_jax.report.diagnosis import FILE_NAME, MOST_SHOWN, Diagnosis
from domi_jax.report.drawing import BLUE, GREY, INK, RED, Plot, draw, label, margins
from domi_jax.report.pages import render
from domi_jax.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMES = 6_000
_MOST_CLASSES = 40
_MOST_LABELS = 40
_MOST_LINKS = 1_000


def write_selection_report(folder: PathLike, diagnosis: Diagnosis) -> list[Path]:
    """Write report.html, domains.csv, and the diagnosis.json that `domi report` rebuilds from."""
    diagnosis.save(Path(folder) / FILE_NAME)
    return [*write_selection_page(Path(folder), diagnosis), Path(folder) / FILE_NAME]


def write_selection_page(folder: Path, diagnosis: Diagnosis) -> list[Path]:
    some_left_out = len(diagnosis.chosen) < len(diagnosis.names)
    page = render(
        "selection.html",
        d=diagnosis,
        map=_map(diagnosis),
        coverage=_coverage(diagnosis) if some_left_out else None,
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


def _domain_lines(d: Diagnosis) -> str:
    chosen, outliers = set(d.chosen), set(d.outliers)
    header = ["domain", "chosen", "outlier", "rows", "kept_rows", "stand_in", "distance"]
    lines = (
        [
            name,
            int(i in chosen),
            int(i in outliers) if i in chosen else None,
            d.rows[i],
            d.kept_rows[i],
            d.names[d.stand_ins[i]],
            d.distances[i],
        ]
        for i, name in enumerate(d.names)
    )
    return csv_text(header, lines)


def _cards(d: Diagnosis) -> list[dict[str, Any]]:
    stood_for = defaultdict(list)
    for domain in np.argsort(d.distances, kind="stable").tolist():
        if d.stand_ins[domain] != domain:
            stood_for[d.stand_ins[domain]].append(str(d.names[domain]))
    strips, outliers = dict(d.thumbnails), set(d.outliers)
    shown = list(dict.fromkeys([*d.outliers, *d.chosen]))[:MOST_SHOWN]
    most = _MOST_NAMES if len(d.names) <= _MOST_NAMES else _MOST_NAMES // len(shown)
    return [
        {
            "name": str(d.names[domain]),
            "rows": d.rows[domain],
            "kept": d.kept_rows[domain],
            "outlier": domain in outliers,
            "strip": strips.get(domain),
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
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield [f"{prefix}{key}", label(text, 300)]


def _map(d: Diagnosis) -> Plot:
    places = np.array(d.places)
    sound = np.setdiff1d(d.chosen, d.outliers).astype(int)
    linked = len(places) <= _MOST_LINKS

    def paint(figure: "Figure") -> None:
        from matplotlib.collections import LineCollection

        axes = figure.subplots(gridspec_kw=margins(figure, 0.15, 0.15, 0.4, 0.15))
        if linked:
            links = list(np.stack([places, places[d.stand_ins]], axis=1))
            axes.add_collection(LineCollection(links, colors=BLUE, alpha=0.15, linewidths=0.7))
        left_out = np.delete(places, d.chosen, axis=0)
        size, alpha = (16, 0.7) if linked else (4, 0.35)
        axes.scatter(*left_out.T, s=size, color=GREY, alpha=alpha, linewidths=0, label="left out")
        marked: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.6, "zorder": 3}
        size = 70 if len(d.chosen) <= 200 else 14
        axes.scatter(*places[sound].T, s=size, color=BLUE, label="chosen", **marked)
        if d.outliers:
            name = "chosen, may be broken"
            axes.scatter(*places[d.outliers].T, s=90, color=RED, marker="X", label=name, **marked)
        axes.set(xticks=[], yticks=[])
        axes.set_aspect("equal", adjustable="datalim")
        axes.margins(0.07)
        axes.spines[:].set(visible=True, color="#d5d8dc")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.1)
        _name_points(axes, d, places)

    caption = (
        "Domains that lie close look alike. The map is the first two principal axes of the "
        f"domain features and shows {d.variance_shown:.0%} of their variance."
    ) + linked * " A line joins each domain to the chosen one that stands for it."
    return Plot(draw(paint, (10, 5.6)), caption)


def _name_points(axes: "Axes", d: Diagnosis, places: np.ndarray) -> None:
    """Name as many chosen domains as fit without one name covering another."""
    axes.autoscale_view()
    axes.apply_aspect()
    taken: list[Any] = []
    for domain in d.outliers[:_MOST_LABELS] + d.chosen * (len(d.chosen) <= _MOST_LABELS):
        side = -1 if places[domain, 0] > np.mean(axes.get_xlim()) else 1
        text = axes.annotate(
            label(str(d.names[domain]), 20),
            tuple(places[domain]),
            xytext=(5 * side, 6),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            size=8.5,
            color=INK,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.6},
        )
        extent = text.get_window_extent()
        if extent.count_overlaps(taken):
            text.remove()
        else:
            taken.append(extent)


def _coverage(d: Diagnosis) -> Plot:
    draws = np.array(d.random_coverage)

    def paint(figure: "Figure") -> None:
        panels = figure.subplots(1, 2, gridspec_kw={**margins(figure), "wspace": 0.15})
        for column, (axes, name) in enumerate(
            zip(panels, ("Mean", "95th percentile"), strict=True)
        ):
            values, ours = draws[:, column], d.coverage[column]
            low, high = min(values.min(), ours), max(values.max(), ours)
            padding = 0.03 * (high - low) or 0.05 * high or 1
            bins = np.linspace(low - padding, high + padding, 31).tolist()
            axes.hist(values, bins, color=GREY, alpha=0.6, label="random choices")
            axes.axvline(ours, color=BLUE, linewidth=2.5, label="this selection")
            beaten = d.random_choices_beaten[column]
            axes.set_title(f"{name}: better than {beaten} of {len(draws)}")
            axes.set_xlabel("distance to the nearest chosen domain")
            axes.locator_params(nbins=5)
        panels[0].set_ylabel("random choices")
        panels[0].legend()

    caption = (
        "How far the domains are from their nearest chosen one; further left is better. The mean "
        "speaks for typical domains, and the 95th percentile for those served worst."
    )
    return Plot(draw(paint, (10, 2.9)), caption)
