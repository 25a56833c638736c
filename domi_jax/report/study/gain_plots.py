"""A comparison's gains with their intervals, and its scores against the number of domains."""

from typing import TYPE_CHECKING

from domi_jax.report.compare.sampler_gains import Judgement
from domi_jax.report.drawing import GREEN, GREY, INK, RED, Plot, draw, margins, short_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def comparison_plots(found: Judgement) -> list[Plot]:
    return [_gains(found), *([_sizes(found)] if len(found.sizes) > 1 else [])]


def _gains(found: Judgement) -> Plot:
    lines = [line for line in found.lines if line.as_chosen]

    def paint(figure: "Figure") -> None:
        axes = figure.subplots(gridspec_kw=margins(figure, left=2.0, top=0.45))
        axes.axvline(0, color=INK, linewidth=1)
        for place, line in enumerate(lines):
            assert line.as_chosen is not None
            axes.plot(line.as_chosen.mean, place, "o", color=GREY, markerfacecolor="none", ms=9)
            if line.equal:
                colour = {1: GREEN, -1: RED, 0: GREY}[line.equal.sign]
                axes.errorbar(line.equal.mean, place, None, line.equal.margin, "o", color=colour)
        sized = len(found.sizes) > 1
        names = [
            short_label(line.name, 16) + (f", k = {line.size}" if sized and line.equal else "")
            for line in lines
        ]
        axes.set_yticks(range(len(lines)), names)
        size = "" if sized else f", {'budget' if found.budget else 'k ='} {found.sizes[0]:,.10g}"
        axes.set_title(short_label(f"{found.group.title}, {found.learner}{size}", 80))
        axes.set(
            xlabel=f"gain over random domains ({found.group.unit})", ylim=(len(lines) - 0.4, -0.6)
        )
        axes.grid(axis="x")

    caption = (
        "Dots and their 95% intervals are at equal rows: green is better than random, red worse, "
        "grey unresolved. Rings are the gains as chosen."
    )
    return Plot(draw(paint, (8, 1.3 + 0.32 * len(lines))), caption)


def _sizes(found: Judgement) -> Plot:
    names = dict.fromkeys(line.name for line in found.lines if line.role == "sampler")

    def paint(figure: "Figure") -> None:
        axes = figure.subplots(gridspec_kw=margins(figure, right=1.9))
        sizes, scores = found.random_curve().T
        drawn = axes.plot(sizes, scores, "o--", color=GREY)
        for name in names:
            own = {a.size: a.score for a in found.lines if a.name == name and a.score is not None}
            drawn += axes.plot(list(own), list(own.values()), "o-")
        axes.set(xscale="log", xlabel="k", ylabel=f"test {found.metric.label}")
        axes.set_xticks(sizes, [f"{size:g}" for size in sizes])
        axes.minorticks_off()
        axes.grid(axis="y")
        axes.legend(
            drawn, map(short_label, ["random", *names]), loc="upper left", bbox_to_anchor=(1, 1)
        )

    return Plot(draw(paint, (8, 3.4)), "The score as chosen, against the number of domains.")
