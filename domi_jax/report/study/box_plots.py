"""Box plots per arm and backbone, with a dot per seed and a line at the mean."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from domi_jax.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    Plot,
    draw,
    short_label,
    wrapped,
)
from domi_jax.report.study.groups import Group, backbone_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_KEY = "A dot is a seed, the black line the mean, and the box the middle half of the seeds."
_FIXED_COLOURS = {"level0": GREY, "random": GREY, "level1": BLUE, "dpp": BLUE}
_FIXED_COLOURS |= {"level2": ORANGE, "greedy": GREEN}
_OTHER_COLOURS = ("#cc79a7", "#56b4e9", RED, "#6a3d9a", "#8c6d31", "#a6a800", "#17616e", "#b2182b")
_WIDTH, _PANEL_HEIGHT, _FOOT = 10.0, 3.5, 0.3
_MOST_HEADLINE_PANELS = 4


def arm_colours(group: Group) -> dict[str, str]:
    others = cycle(_OTHER_COLOURS)
    return {arm: _FIXED_COLOURS.get(arm) or next(others) for arm in group.arms}


def headline_picture(groups: Sequence[Group]) -> bytes:
    """Test scores of the first experiment, which is Table 1's if that is present."""
    lead = groups[0].first.experiment
    shown = [group for group in groups if group.first.experiment == lead]
    return _panels([(views(group)[0], "test") for group in shown[:_MOST_HEADLINE_PANELS]], dpi=140)


def box_plots(group: Group) -> list[Plot]:
    if group.first.kind != "study":
        return [
            Plot(_panels([(view, "test")], dpi=110), f"Test {group.metric}.")
            for view in views(group)
        ]
    caption = f"Test {group.metric} and maximal {group.metric} (an oracle figure), by arm."
    pairs = ([(view, "test"), (view, "maximal")] for view in views(group))
    return [Plot(_panels(pair, dpi=110), caption) for pair in pairs]


def views(group: Group) -> list[Group]:
    """The arms that several backbones ran; then, alone, each backbone that ran others too."""
    ran = {b: {arm for arm in group.arms if group.runs(b, arm)} for b in group.backbones}
    common = {arm for arm in group.arms if sum(arm in arms for arms in ran.values()) > 1}
    apart = [group.only([b], arms) for b, arms in ran.items() if arms - common]
    return [group.only(ran, common), *apart] if common else [group]


def _panels(panels: Sequence[tuple[Group, str]], dpi: int) -> bytes:
    height = _PANEL_HEIGHT * len(panels) + _FOOT

    def paint(figure: "Figure") -> None:
        for row, (group, score) in enumerate(panels):
            top = height - _PANEL_HEIGHT * row
            axes = figure.add_axes((0.07, (top - 3.0) / height, 0.91, 2.2 / height))
            title = group.title if score == "test" else f"{group.title}: maximal, an oracle figure"
            figure.text(0.07, (top - 0.3) / height, short_label(title, 85), size=12, weight="bold")
            about = wrapped(group.about, 150)
            figure.text(0.07, (top - 0.4) / height, about, size=8, color=GREY, va="top")
            _boxes(axes, group, score)
        figure.text(0.07, 0.1 / height, _KEY, size=8, color=GREY)

    return draw(paint, (_WIDTH, height), dpi)


def _boxes(axes: "Axes", group: Group, score: str) -> None:
    from matplotlib.collections import LineCollection, PolyCollection
    from matplotlib.patches import Patch

    colours, stride = arm_colours(group), len(group.arms) + 1
    half = min(0.38, 0.045 * stride * len(group.backbones))
    boxes, whiskers, means, box_colours, dot_colours = [], [], [], [], []
    dots: list[tuple[float, float]] = []
    for block, backbone in enumerate(group.backbones):
        for place, arm in enumerate(group.arms):
            values = np.array(list(group.scores(backbone, arm, score).values()))
            if not len(values):
                continue
            x = block * stride + place
            low, high = np.percentile(values, [25, 75])
            reach = 1.5 * (high - low)
            inside = np.append(values[(values >= low - reach) & (values <= high + reach)], low)
            boxes.append([(x - half, low), (x + half, low), (x + half, high), (x - half, high)])
            whiskers += [[(x, inside.min()), (x, low)], [(x, high), (x, max(high, inside.max()))]]
            means.append([(x - half, values.mean()), (x + half, values.mean())])
            box_colours.append(colours[arm])
            offsets = np.linspace(-0.7 * half, 0.7 * half, len(values) + 2)[1:-1]
            dots += zip(x + offsets, values, strict=True)
            dot_colours += [colours[arm]] * len(values)
    if boxes:
        fills = [(colour, 0.22) for colour in box_colours]
        axes.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors=box_colours))
        axes.add_collection(LineCollection(whiskers, colors=np.repeat(box_colours, 2), lw=1))
        across, up = np.transpose(dots)
        axes.scatter(across, up, s=11, c=dot_colours, linewidths=0, zorder=2)
        axes.add_collection(LineCollection(means, colors=INK, linewidths=2, zorder=3))

    axes.set_xlim(-0.8, stride * len(group.backbones) - 1.2)
    axes.set_ylabel(f"{score} {short_label(group.metric)} (%)")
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
