"""Box plots per arm and backbone, with a dot per seed and a line at the mean."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from domi_jax.report.drawing import GREY, INK, Plot, arm_colours, drawing, short_label
from domi_jax.report.study.groups import RunGroup, backbone_name
from domi_jax.report.tables import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEGEND = "A dot is a seed, the black line the mean, and the box the middle half of the seeds."
_WIDTH, _PANEL_HEIGHT, _FOOTER_HEIGHT = 10.0, 3.5, 0.3
_MOST_HEADLINE_PANELS = 4


def headline_picture(groups: Sequence[RunGroup]) -> bytes:
    """Test scores of the first experiment, which is Table 1's if that is present."""
    experiment = groups[0].first.experiment
    shown = [group for group in groups if group.first.experiment == experiment]
    panels = [(views(group)[0], "test") for group in shown[:_MOST_HEADLINE_PANELS]]
    return _draw_panels(panels, dpi=140).png


def box_plots(group: RunGroup) -> list[Plot]:
    metric = group.metric.label
    scores, caption = ["test"], f"Test {metric}."
    if group.first.kind == "study":
        scores.append("maximal")
        caption = f"Test {metric} and maximal {metric} (an oracle figure), by arm."
    return [_draw_panels([(view, score) for score in scores], caption) for view in views(group)]


def views(group: RunGroup) -> list[RunGroup]:
    """The runs in parts that plot well.

    The first has the arms that several backbones ran. Then each backbone that ran further arms
    has a part to itself.
    """
    arms_of = {
        backbone: {arm for arm in group.arms if group.runs(backbone, arm)}
        for backbone in group.backbones
    }
    common = {arm for arm in group.arms if sum(arm in arms for arms in arms_of.values()) > 1}
    alone = [group.only([backbone], arms) for backbone, arms in arms_of.items() if arms - common]
    return [group.only(arms_of, common), *alone] if common else [group]


def _draw_panels(panels: Sequence[tuple[RunGroup, str]], caption: str = "", dpi: int = 110) -> Plot:
    """One panel under another, each of a group's "test" or "maximal" scores."""
    height = _PANEL_HEIGHT * len(panels) + _FOOTER_HEIGHT

    with drawing((_WIDTH, height), dpi) as canvas:
        figure = canvas.figure
        for row, (group, score) in enumerate(panels):
            top = height - _PANEL_HEIGHT * row
            axes = figure.add_axes((0.07, (top - 3.0) / height, 0.91, 2.2 / height))
            title = group.title if score == "test" else f"{group.title}: maximal, an oracle figure"
            figure.text(0.07, (top - 0.3) / height, short_label(title, 85), size=12, weight="bold")
            about = textwrap.fill(plain(group.about), 150, max_lines=2, placeholder="…")
            figure.text(0.07, (top - 0.4) / height, about, size=8, color=GREY, va="top")
            _draw_boxes(axes, group, score)
        figure.text(0.07, 0.1 / height, _LEGEND, size=8, color=GREY)
        return canvas.plot(caption)


def _draw_boxes(axes: "Axes", group: RunGroup, score: str) -> None:
    from matplotlib.collections import LineCollection, PolyCollection
    from matplotlib.patches import Patch

    colours, stride = arm_colours(group.arms), len(group.arms) + 1
    half_width = min(0.38, 0.045 * stride * len(group.backbones))
    boxes, whiskers, means, box_colours, dot_colours = [], [], [], [], []
    dots: list[tuple[float, float]] = []
    for backbone_index, backbone in enumerate(group.backbones):
        for arm_index, arm in enumerate(group.arms):
            values = np.array(list(group.scores(backbone, arm, score).values()))
            if not len(values):
                continue
            x = backbone_index * stride + arm_index
            left, right = x - half_width, x + half_width
            low, high = np.percentile(values, [25, 75])
            reach = 1.5 * (high - low)  # of the whiskers, as in Tukey's box plot
            inside = np.append(values[(values >= low - reach) & (values <= high + reach)], low)
            boxes.append([(left, low), (right, low), (right, high), (left, high)])
            whiskers += [[(x, inside.min()), (x, low)], [(x, high), (x, max(high, inside.max()))]]
            means.append([(left, values.mean()), (right, values.mean())])
            box_colours.append(colours[arm])
            offsets = np.linspace(-0.7 * half_width, 0.7 * half_width, len(values) + 2)[1:-1]
            dots += zip(x + offsets, values, strict=True)
            dot_colours += [colours[arm]] * len(values)
    if boxes:
        fills = [(colour, 0.22) for colour in box_colours]
        axes.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors=box_colours))
        axes.add_collection(LineCollection(whiskers, colors=np.repeat(box_colours, 2), lw=1))
        dots_x, dots_y = np.transpose(dots)
        axes.scatter(dots_x, dots_y, s=11, c=dot_colours, linewidths=0, zorder=2)
        axes.add_collection(LineCollection(means, colors=INK, linewidths=2, zorder=3))

    axes.set_xlim(-0.8, stride * len(group.backbones) - 1.2)
    axes.set_ylabel(f"{score} {short_label(group.score_format.heading, 28)}")
    axes.grid(axis="y")
    axes.tick_params(axis="x", length=0)
    if len(group.backbones) == 1:
        crowded = len(group.arms) > 5
        names = [short_label(arm, 30) for arm in group.arms]
        if crowded:
            names = [name.replace("-", "-\n", 1).replace("+", "\n+") for name in names]
        axes.set_xticks(range(len(names)), names, size=8 if crowded else 10)
        axes.set_title(short_label(backbone_name(group.backbones[0])), loc="right", size=10, pad=2)
        return
    centres = np.arange(len(group.backbones)) * stride + (stride - 2) / 2
    axes.set_xticks(centres, [short_label(backbone_name(backbone)) for backbone in group.backbones])
    axes.legend(
        [Patch(facecolor=(colour, 0.5), edgecolor=colour) for colour in colours.values()],
        [short_label(arm) for arm in colours],
        loc="upper center",
        bbox_to_anchor=(0.5, -0.08),
        ncols=min(len(colours), 7),
        fontsize=9 if len(colours) <= 5 else 7,
        handlelength=1.2,
    )
