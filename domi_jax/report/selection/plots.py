"""The map of the domains, and a selection's coverage against random choices."""

from typing import TYPE_CHECKING, Any

import numpy as np

from domi_jax.report.drawing import BLUE, GREY, INK, RED, Plot, draw, margins, short_label
from domi_jax.report.selection.diagnosis import Diagnosis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELS = 40
_MOST_LINKS = 1_000


def map_plot(d: Diagnosis) -> Plot:
    places, far = np.array(d.places), np.array(d.far, int)
    places[far, 1] = -np.arange(len(far))
    near = np.setdiff1d(np.arange(len(places)), far)
    linked = len(places) <= _MOST_LINKS

    def paint(figure: "Figure") -> None:
        from matplotlib.collections import LineCollection

        right = 2.2 if d.far else 0.15
        axes = figure.subplots(gridspec_kw=margins(figure, 0.15, right, 0.4, 0.15))
        if linked:
            links = [places[[i, d.stand_ins[i]]] for i in near if d.stand_ins[i] not in d.far]
            axes.add_collection(LineCollection(links, colors=BLUE, alpha=0.15, linewidths=0.7))
        axes.set_aspect("equal", adjustable="datalim")
        _points(axes, d, places, near, {"color": BLUE})
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.1)
        if d.far:
            strip = figure.subplots(gridspec_kw=margins(figure, 7.95, 0.15, 0.4, 0.15))
            strip.set(xlim=(-1, 7), ylim=(-len(far), 1), facecolor="#fff4ec")
            strip.set_title("far from the rest", size=10)
            _points(strip, d, places, far, {"color": RED, "marker": "X"})

    caption = (
        "Domains that lie close look alike. The map is the first two principal axes of the "
        f"domain features and shows {d.variance_shown:.0%} of their variance."
    )
    caption += linked * " A line joins each domain to the chosen one that stands for it."
    caption += bool(d.far) * " Outliers stand apart on the right, the farthest at the top."
    return Plot(draw(paint, (10, 5.6)), caption)


def _points(
    axes: "Axes", d: Diagnosis, places: np.ndarray, domains: np.ndarray, look: dict[str, Any]
) -> None:
    chosen = np.intersect1d(domains, d.chosen)
    size, alpha = (16, 0.7) if len(domains) <= _MOST_LINKS else (4, 0.35)
    x, y = places[np.setdiff1d(domains, chosen)].T
    axes.scatter(x, y, s=size, color=GREY, alpha=alpha, linewidths=0, label="left out")
    x, y = places[chosen].T
    size = 75 if len(chosen) <= 200 else 14
    axes.scatter(x, y, s=size, edgecolors="white", linewidths=0.6, zorder=3, label="chosen", **look)
    axes.set(xticks=[], yticks=[])
    axes.margins(0.07)
    axes.spines[:].set(visible=True, color="#d5d8dc")
    if len(chosen) <= _MOST_LABELS:
        _name_points(axes, d, places, chosen)


def _name_points(axes: "Axes", d: Diagnosis, places: np.ndarray, chosen: np.ndarray) -> None:
    """Name as many chosen domains as fit without one name covering another."""
    axes.autoscale_view()
    axes.apply_aspect()
    taken: list[Any] = []
    for domain in chosen:
        side = -1 if places[domain, 0] > np.mean(axes.get_xlim()) else 1
        text = axes.annotate(
            short_label(str(d.names[domain]), 20),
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


def coverage_plot(d: Diagnosis) -> Plot:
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
            axes.margins(y=0.2)  # room for the legend
            axes.axvline(ours, ymax=0.84, color=BLUE, linewidth=2.5, label="this selection")
            beaten = d.random_choices_beaten[column]
            axes.set_title(f"{name}: better than {beaten} of {len(draws)}")
            axes.set_xlabel("distance to the nearest chosen domain")
            axes.locator_params(nbins=5)
        panels[0].set_ylabel("random choices")
        panels[0].legend(loc="upper center", ncols=2, borderaxespad=0)

    caption = (
        "How far the domains are from their nearest chosen one; further left is better. The mean "
        "speaks for typical domains, and the 95th percentile for those served worst."
    )
    return Plot(draw(paint, (10, 2.9)), caption)
