"""The map of the domains, and a selection's coverage against random choices."""

from typing import TYPE_CHECKING

import numpy as np

from domi_jax.report.drawing import BLUE, GREY, INK, RED, Plot, drawing, short_label
from domi_jax.report.selection.diagnosis import Diagnosis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox

_MOST_LABELS = 40
_MOST_LINKS = 1_000


def map_plot(diagnosis: Diagnosis) -> Plot:
    points, far = np.array(diagnosis.places), np.array(diagnosis.far, int)
    points[far, 1] = -np.arange(len(far))  # one under another, in a strip of their own
    near = np.setdiff1d(np.arange(len(points)), far)
    has_links = len(points) <= _MOST_LINKS
    caption = (
        "Domains that lie close look alike. The map is the first two principal axes of the "
        f"domain features and shows {diagnosis.variance_shown:.0%} of their variance."
    )
    if has_links:
        caption += " A line joins each domain to the chosen one that stands for it."
    if diagnosis.far:
        caption += " Outliers stand apart on the right, the farthest at the top."
    with drawing((10, 5.6)) as canvas:
        from matplotlib.collections import LineCollection

        right = 2.2 if diagnosis.far else 0.15
        axes = canvas.axes(left=0.15, right=right, bottom=0.15)
        if has_links:
            pairs = ([domain, diagnosis.stand_ins[domain]] for domain in near)
            links = [points[pair] for pair in pairs if pair[1] not in diagnosis.far]
            axes.add_collection(LineCollection(links, colors=BLUE, alpha=0.15, linewidths=0.7))
        axes.set_aspect("equal", adjustable="datalim")
        _draw_points(axes, diagnosis, points, near, BLUE)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.1)
        if diagnosis.far:
            strip = canvas.axes(left=7.95, right=0.15, bottom=0.15)
            strip.set(xlim=(-1, 7), ylim=(-len(far), 1), facecolor="#fff4ec")
            strip.set_title("far from the rest", size=10)
            _draw_points(strip, diagnosis, points, far, RED, "X")
        return canvas.plot(caption)


def _draw_points(
    axes: "Axes",
    diagnosis: Diagnosis,
    points: np.ndarray,
    domains: np.ndarray,
    colour: str,
    marker: str = "o",
) -> None:
    chosen = np.intersect1d(domains, diagnosis.chosen)
    size, alpha = (16, 0.7) if len(domains) <= _MOST_LINKS else (4, 0.35)
    x, y = points[np.setdiff1d(domains, chosen)].T
    axes.scatter(x, y, s=size, color=GREY, alpha=alpha, linewidths=0, label="left out")
    x, y = points[chosen].T
    size = 75 if len(chosen) <= 200 else 14
    dots = axes.scatter(x, y, s=size, color=colour, marker=marker, zorder=3, label="chosen")
    dots.set(edgecolor="white", linewidth=0.6)
    axes.set(xticks=[], yticks=[])
    axes.margins(0.07)
    axes.spines[:].set(visible=True, color="#d5d8dc")
    if len(chosen) <= _MOST_LABELS:
        _name_points(axes, diagnosis, points, chosen)


def _name_points(
    axes: "Axes", diagnosis: Diagnosis, points: np.ndarray, chosen: np.ndarray
) -> None:
    """Name as many chosen domains as fit without one name covering another."""
    axes.autoscale_view()
    axes.apply_aspect()
    occupied: list[Bbox] = []
    for domain in chosen:
        side = -1 if points[domain, 0] > np.mean(axes.get_xlim()) else 1
        text = axes.annotate(
            short_label(str(diagnosis.names[domain]), 20),
            tuple(points[domain]),
            xytext=(5 * side, 6),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            size=8.5,
            color=INK,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.6},
        )
        extent = text.get_window_extent()
        if extent.count_overlaps(occupied):
            text.remove()
        else:
            occupied.append(extent)


def coverage_plot(diagnosis: Diagnosis) -> Plot:
    draws = np.array(diagnosis.random_coverage)
    caption = (
        "How far the domains are from their nearest chosen one; further left is better. The mean "
        "speaks for typical domains, and the 95th percentile for those served worst."
    )
    with drawing((10, 2.9)) as canvas:
        panels = canvas.figure.subplots(1, 2, gridspec_kw={**canvas.margins(), "wspace": 0.15})
        for column, name in enumerate(("Mean", "95th percentile")):
            axes, values, selected = panels[column], draws[:, column], diagnosis.coverage[column]
            low, high = min(values.min(), selected), max(values.max(), selected)
            padding = 0.03 * (high - low) or 0.05 * high or 1
            bins = np.linspace(low - padding, high + padding, 31).tolist()
            axes.hist(values, bins, color=GREY, alpha=0.6, label="random choices")
            axes.margins(y=0.2)  # room for the legend
            axes.axvline(selected, ymax=0.84, color=BLUE, linewidth=2.5, label="this selection")
            beaten = diagnosis.random_choices_beaten[column]
            axes.set_title(f"{name}: better than {beaten} of {len(draws)}")
            axes.set_xlabel("distance to the nearest chosen domain")
            axes.locator_params(nbins=5)
        panels[0].set_ylabel("random choices")
        panels[0].legend(loc="upper center", ncols=2, borderaxespad=0)
        return canvas.plot(caption)
