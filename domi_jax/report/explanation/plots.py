"""The plots of an explanation. Red is a shortcut, and grey what only marks the domain."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from domi_jax.report.drawing import BLUE, GREY, INK, RED, Plot, drawing, short_label
from domi_jax.report.explanation.findings import Basis, Effect, Finding

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE = 0.26  # inches for each name
_MOST_PANELS, _PANELS_PER_ROW, _MOST_NAMES = 9, 3, 14
_MEANINGS = {RED: "Red is a shortcut.", GREY: "Grey only marks the domain."}


def outcome(effect: Effect, basis: Basis, measure: str = "share") -> str:
    if effect.class_name is None:
        return basis.label
    is_telling = isinstance(effect.class_name, str) and len(effect.class_name) > len("yes")
    name = effect.class_name if is_telling else f"{basis.label} = {effect.class_name}"
    return f"{measure} of “{name}”"


def reliance(findings: Sequence[Finding], where: str) -> Plot:
    with drawing((7.5, 1.1 + _LINE * len(findings))) as canvas:
        axes = canvas.axes(left=2.7)
        for line, each in enumerate(findings):
            worth = 100 * np.array([each.reliance.low, each.reliance.mean, each.reliance.high])
            axes.plot(worth, [line] * 3, "o-", markevery=[1], color=_colour(each), ms=6, lw=1.6)
        _name_lines(axes, [each.title for each in findings], 30)
        axes.axvline(0, color=GREY, lw=1)
        axes.set(title=f"Each input's worth {where}", xlabel="points lost without it")
        return canvas.plot(f"A bar is the 95% interval. {_legend(findings)}")


def effects(findings: Sequence[Finding], basis: Basis) -> list[Plot]:
    """A panel for each input. Those of one outcome share a scale."""
    ranked = sorted(findings, key=lambda each: not each.misled)
    if not (shown := [(each, each.effect) for each in ranked if each.effect][:_MOST_PANELS]):
        return []
    across = min(len(shown), _PANELS_PER_ROW)
    down, lines = math.ceil(len(shown) / across), max(len(effect.groups) for _, effect in shown)
    scale = 1 if shown[0][1].class_name is None else 100
    reach = 1.1 * scale * max(np.abs(effect.changes).max() for _, effect in shown) or 1
    height = 0.19 * max(lines, 4)
    with drawing((3.5 * across, (height + 1) * down)) as canvas:
        layout = canvas.margins(left=1.4, right=0.4) | {"hspace": 1 / height, "wspace": 0.85}
        grid = canvas.figure.subplots(down, across, squeeze=False, gridspec_kw=layout).ravel()
        for axes, (each, effect) in zip(grid, shown, strict=False):
            axes.barh(range(len(effect.groups)), scale * effect.changes, color=_colour(each))
            _name_lines(axes, _values(each, effect), 20, size=8)
            axes.axvline(0, color=GREY, lw=1)
            axes.set(title=short_label(each.title, 26), xlim=(-reach, reach))
            axes.set_xlabel(
                short_label(f"change in {outcome(effect, basis, 'chance')}", 46), size=8
            )
            axes.tick_params(axis="x", labelsize=8)
        for axes in grid[len(shown) :]:
            axes.remove()
        unit = "" if scale == 1 else ", in percentage points"
        caption = f"How far each input moves the prediction of the rows with that value{unit}."
        if any(each.names[1:] for each, _ in shown):
            caption += " Inputs that were judged together are shown by the first one's values."
        return [canvas.plot(caption)]


def shortcut(finding: Finding, basis: Basis) -> Plot:
    """Its worth in each domain, and how it goes with the label there and elsewhere."""
    domains, effect = sorted(finding.domains, key=lambda domain: domain.gain), finding.effect
    gains = 100 * np.array([domain.gain for domain in domains])
    colours = [RED if domain.is_misled else BLUE for domain in domains]
    with drawing((10 if effect else 6, 3.8)) as canvas:
        layout = canvas.margins(left=1.3, bottom=0.6) | {"wspace": 0.5}
        panels = canvas.figure.subplots(1, 1 + bool(effect), squeeze=False, gridspec_kw=layout)[0]
        axes, worth = panels[0], "its worth there, in points"
        if len(domains) <= _MOST_NAMES:
            axes.barh(range(len(domains)), gains, color=colours)
            _name_lines(axes, [domain.name for domain in domains], 14)
            axes.axvline(0, color=GREY, lw=1)
            axes.set(xlabel=worth)
        else:
            axes.scatter([domain.rows for domain in domains], gains, 18, colours, alpha=0.6, lw=0)
            axes.axhline(0, color=GREY, lw=1)
            axes.set(xlabel="scored rows of the domain", ylabel=worth, xlim=(0, None))
        axes.set(title=f"{short_label(finding.title, 30)} in each domain")
        if effect:
            _labels_by_value(panels[1], finding, effect, basis)
        return canvas.plot("In the red domains, the predictions are clearly better without it.")


def _labels_by_value(axes: "Axes", finding: Finding, effect: Effect, basis: Basis) -> None:
    lines, scale = range(len(effect.groups)), 1 if effect.class_name is None else 100
    style = "o" if finding.kind == "category" else "o-"
    axes.plot(scale * effect.labels, lines, style, color=BLUE, label="other domains")
    axes.plot(scale * effect.labels_where_misled, lines, style, color=RED, label="red domains")
    _name_lines(axes, _values(finding, effect), 20)
    label = outcome(effect, basis) + (" (%)" if scale == 100 else ", mean")
    axes.set(title="The true labels, by its value", xlabel=short_label(label, 50))
    axes.legend(fontsize=8)


def marks(findings: Sequence[Finding]) -> Plot:
    shown = sorted(findings, key=lambda each: -each.marks_domain)[:_MOST_NAMES]
    shown = [each for each in shown if each.marks_domain >= 0.01]
    with drawing((7.5, 1.1 + _LINE * len(shown))) as canvas:
        axes = canvas.axes(left=2.7)
        heights = [each.marks_domain for each in shown]
        axes.barh(range(len(shown)), heights, color=list(map(_colour, shown)))
        _name_lines(axes, [each.title for each in shown], 30)
        axes.set(title="How well each input tells the domain", xlim=(0, 1))
        axes.set(xlabel="0: alike in all domains; 1: the same throughout each domain")
        return canvas.plot(_legend(shown))


def flags_by_domain(flags: Sequence[Finding]) -> list[Plot]:
    """For few domains, the share of each one's rows that has each flag."""
    if not flags or len(domains := flags[0].domains) > _MOST_NAMES:
        return []
    shares = np.array([[domain.share for domain in each.domains] for each in flags])
    with drawing((3.2 + 0.5 * max(len(domains), 8), 1.3 + 0.3 * len(flags))) as canvas:
        axes = canvas.axes(left=2.7, bottom=0.85)
        axes.imshow(shares, "Blues", vmin=0, vmax=1.8, aspect="auto")
        for (line, column), share in np.ndenumerate(shares):
            axes.text(column, line, f"{share:.0%}", ha="center", va="center", color=INK, size=9)
        _name_lines(axes, [each.title for each in flags], 30)
        names = [short_label(domain.name, 14) for domain in domains]
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
        axes.set(title="The share of each domain's rows")
        return [canvas.plot("A model that reads these can tell which domain a row is from.")]


def _colour(finding: Finding) -> str:
    return RED if finding.misled else GREY if finding.only_marks_domain else BLUE


def _legend(findings: Sequence[Finding]) -> str:
    return " ".join(text for colour, text in _MEANINGS.items() if colour in map(_colour, findings))


def _values(finding: Finding, effect: Effect) -> list[str]:
    """The groups' names without that of the input, which the title has."""
    if finding.kind == "flag":
        return ["no", "yes"]
    name = finding.names[0]
    short = (group.replace(f" ≤ {name} < ", " to ") for group in effect.groups)
    return [group.removeprefix(f"{name} ").removeprefix("= ") for group in short]


def _name_lines(axes: "Axes", names: Sequence[object], width: int, size: int = 10) -> None:
    axes.set_yticks(range(len(names)), [short_label(name, width) for name in names], size=size)
    axes.set_ylim(len(names) - 0.5, -0.5)
