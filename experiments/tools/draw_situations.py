"""Draws the README's picture from the table.csv that `domi report` writes.

python experiments/tools/draw_situations.py experiments/results
"""

import csv
import sys
from functools import partial
from pathlib import Path

import numpy as np

from domi_jax.report.drawing import BLUE, GREEN, GREY, INK, ORANGE, drawing

SAMPLERS = ("auto", "dpp", "greedy", "proxy")
ROTATED = {"mnist": ("Rotated MNIST", BLUE), "fashion_mnist": ("Rotated Fashion-MNIST", ORANGE)}


def rotations(axes, lines):
    for shift, (dataset, (title, colour)) in zip((-0.12, 0.12), ROTATED.items(), strict=True):
        wanted = ["cpu", dataset, "gain", "coral", "level0"]
        keys = ("experiment", "dataset", "quantity", "backbone", "baseline")
        gains = {line["arm"]: line for line in lines if [line[key] for key in keys] == wanted}
        own = [gains["level1" if name == "dpp" else name] for name in SAMPLERS]
        mean, high = (np.array([float(line[key]) for line in own]) for key in ("value", "high"))
        axes.errorbar(mean, np.arange(4) + shift, None, high - mean, "o", c=colour, label=title)
    axes.set(
        title="Rotations, tested beyond the known ones",
        xlabel="points over random domains, ± the 95% interval",
    )


def real(experiment, title, axes, lines):
    lines = [line for line in lines if line["experiment"].startswith(f"{experiment}, with ERM")]
    for place, name in enumerate(SAMPLERS):
        shares = {
            line["row"]: float(line["value"].strip("'%"))
            for line in lines
            if line["column"] == name and line["value"].endswith("%")
        }
        if not shares:
            continue
        mean, first = shares.pop("mean"), place == 0
        each = np.clip(list(shares.values()), -100, 100)
        axes.plot(each, [place] * len(each), "o", c=GREY, alpha=0.5, label="a data set" * first)
        axes.plot(mean, place, "D", c=GREEN, ms=9, label="their mean" * first)
    axes.set(
        title=title,
        xlabel="% of the gain of all domains over random ones",
    )


def main(folder):
    with Path(folder, "table.csv").open(encoding="utf-8-sig") as file:
        lines = list(csv.DictReader(file))

    fills = (
        rotations,
        partial(real, "natural", "Real data, tested on random domains"),
        partial(real, "beyond", "Real data, tested on the outermost"),
    )

    with drawing((13, 3.4), dpi=130) as canvas:
        margins = {"left": 0.06, "right": 0.98, "top": 0.9, "bottom": 0.25, "wspace": 0.08}
        panels = canvas.figure.subplots(1, 3, sharey=True, gridspec_kw=margins)
        for axes, fill in zip(panels, fills, strict=True):
            axes.axvline(0, color=INK, linewidth=1)
            fill(axes, lines)
            axes.grid(axis="x")
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)
        panels[0].set_yticks(range(4), SAMPLERS)
        panels[0].set_ylim(3.5, -0.5)
        Path(folder, "situations.png").write_bytes(canvas.plot().png)


if __name__ == "__main__":
    main(*sys.argv[1:2] or sys.exit(__doc__))
