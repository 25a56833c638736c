"""The plots of a study: learning curves, the δ sweep, the chosen angles and the kernel."""

from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.files import read_document
from domi_jax.core.records import RunRecord
from domi_jax.report.drawing import Plot, arm_colours, drawing, short_label
from domi_jax.report.study.box_plots import box_plots
from domi_jax.report.study.groups import RunGroup, backbone_name
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.paired import mean_estimate

KERNEL_VERSION = 1


def study_plots(group: RunGroup) -> list[Plot]:
    curves = [_learning_curves_plot(group, backbone) for backbone in group.backbones]
    plots = [*box_plots(group), *curves, _delta_plot(group), _angles_plot(group)]
    return [plot for plot in plots if plot is not None]


def learning_curve(record: RunRecord, split: str) -> np.ndarray:
    """`[evaluations, 2]`: the step, and the run's metric on the "validation" or "test" rows."""
    key = f"{split}_{record.metric}"
    points = [(row["step"], row[key]) for row in record.history if row.get(key) is not None]
    return np.array(points, float).reshape(-1, 2)


def _changes_domains(record: RunRecord) -> bool:
    scheduled = record.settings.get("select", {}).get("schedule")
    return len(record.selection.get("lists", ())) > 1 or scheduled is not None


def _learning_curves_plot(group: RunGroup, backbone: str) -> Plot | None:
    """For a backbone that cycles through several lists of domains, as the paper has for FISH."""
    curves, name = {}, short_label(backbone_name(backbone))
    for arm in group.arms:
        finished = (run for run in group.runs(backbone, arm) if run.failure is None)
        by_seed = [learning_curve(run, "test") for run in finished if _changes_domains(run)]
        if by_seed := [curve for curve in by_seed if len(curve)]:
            shortest = min(map(len, by_seed))
            in_percent = [1, group.metric.scale]
            curves[arm] = np.stack([curve[:shortest] for curve in by_seed]) * in_percent
    if not curves:
        return None
    caption = f"{name} during training: the mean over seeds, shaded from the lowest to the highest."
    with drawing((10, 3.4)) as canvas:
        axes = canvas.axes(right=2.0)
        lines, colours = [], arm_colours(group.arms)
        for arm, runs in curves.items():
            steps, mean = runs.mean(axis=0).T
            lines += axes.plot(steps, mean, ".-", color=colours[arm], markersize=4)
            low, high = runs[..., 1].min(axis=0), runs[..., 1].max(axis=0)
            axes.fill_between(steps, low, high, color=colours[arm], alpha=0.1, linewidth=0)
        axes.set(
            title=name,
            xlabel="iteration",
            ylabel=f"test {short_label(group.score_format.heading, 28)}",
        )
        axes.grid(axis="y")
        axes.legend(lines, list(map(short_label, curves)), loc="upper left", bbox_to_anchor=(1, 1))
        return canvas.plot(caption)


def delta_series(group: RunGroup) -> dict[str, dict[float, Interval]]:
    """The test score by δ, for each backbone and each family of arms named like `level2@0.25`."""
    series: dict[str, dict[float, Interval]] = defaultdict(dict)
    families = dict.fromkeys(arm.partition("@")[0] for arm in group.arms if "@" in arm)
    for backbone, family, arm in product(group.backbones, families, group.arms):
        in_family = arm.partition("@")[0] in (family, "level1") and "+" not in arm
        if in_family and (scores := group.scores(backbone, arm)):
            kept_share = group.runs(backbone, arm)[0].selection.get("batch_share")
            if (delta := 1.0 if arm == "level1" else kept_share) is not None:
                series[f"{backbone_name(backbone)}, {family}"][delta] = mean_estimate(
                    scores.values()
                )
    return {name: dict(sorted(points.items())) for name, points in series.items()}


def _delta_plot(group: RunGroup) -> Plot | None:
    series = {name: points for name, points in delta_series(group).items() if len(points) > 1}
    if not series:
        return None
    caption = "Means with 95% intervals over seeds. The paired gains in the table are sharper."
    with drawing((10, 3.4)) as canvas:
        axes = canvas.axes(right=2.4)
        bars = [
            axes.errorbar(
                list(points),
                [score.mean for score in points.values()],
                [score.margin or 0 for score in points.values()],
                marker="o",
                capsize=3,
            )
            for points in series.values()
        ]
        axes.set(title="The δ sweep", xlabel="δ, the share of batches kept (1 is level 1)")
        axes.set(ylabel=f"test {short_label(group.score_format.heading, 28)}", xlim=(0, 1.05))
        axes.grid(axis="y")
        axes.legend(bars, list(map(short_label, series)), loc="upper left", bbox_to_anchor=(1, 1))
        return canvas.plot(caption)


def _angles_plot(group: RunGroup) -> Plot | None:
    by_backbone = {backbone: group.chosen_angles(backbone) for backbone in group.backbones}
    backbone, chosen = max(by_backbone.items(), key=lambda item: len(item[1]))
    if not chosen:
        return None
    caption = f"The angles that each arm chose for {backbone_name(backbone)}. A line is a seed."
    with drawing((10, 1 + 0.9 * len(chosen))) as canvas:
        axes = canvas.axes(left=1.6)
        names, colours = [], arm_colours(group.arms)
        for row, (arm, by_seed) in enumerate(chosen.items()):
            lists = list(by_seed.values())
            heights = row + np.linspace(-0.42, 0.42, len(lists) + 2)[1:-1]
            firsts, lasts = np.transpose([(angles[0], angles[-1]) for angles in lists])
            axes.hlines(heights, firsts, lasts, color=colours[arm], alpha=0.3, linewidth=0.8)
            dot_heights = np.repeat(heights, list(map(len, lists)))
            axes.scatter(np.concatenate(lists), dot_heights, s=12, color=colours[arm], linewidths=0)
            names.append(f"{short_label(arm, 18)}\nmean span {np.mean(lasts - firsts):.0f}°")
        axes.set_yticks(range(len(names)), names)
        axes.set(title="The chosen angles", xlabel="degrees", ylim=(len(names) - 0.5, -0.5))
        axes.grid(axis="x")
        return canvas.plot(caption)


def kernel_plot(path: Path) -> Plot:
    """Of a file in a sweep's `kernels` folder."""
    body = read_document(path, "kernel", KERNEL_VERSION)
    try:
        names, matrix = list(body["domains"]), np.array(body["matrix"], float)
        caption = "The level-1 kernel of {dataset} ({experiment}, protocol {protocol}), seed {seed}"
        caption = caption.format_map(body)
        if matrix.shape != (len(names), len(names)):
            raise ValueError("its matrix must have one row and one column per domain")
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DomiError(f"{path} is a damaged kernel file: {cause}") from error

    with drawing((4.9, 3.9)) as canvas:
        axes = canvas.axes(right=0.5, top=0.2)
        canvas.figure.colorbar(axes.imshow(matrix), ax=axes, label="similarity")
        ticks = np.unique(np.linspace(0, len(names) - 1, 7).round().astype(int))
        axes.set_xticks(ticks, [short_label(names[tick], 6) for tick in ticks])
        axes.set_yticks(ticks, [short_label(names[tick], 6) for tick in ticks])
        axes.set_xlabel("domain")
        return canvas.plot(f"{caption}: how alike each pair of domains looks.")
