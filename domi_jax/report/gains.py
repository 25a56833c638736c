"""The one table, plot and verdict of paired gains, for studies, samplers and learners alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from domi_jax.report.drawing import GREEN, GREY, INK, RED, Plot, drawing, short_label
from domi_jax.report.tables import MISSING, Table
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.metrics import Metric

VERDICTS = {1: "better", 0: "unresolved", -1: "worse"}
"""By the sign of an interval."""

_COLOURS = {1: GREEN, 0: GREY, -1: RED}


@dataclass(frozen=True)
class ScoreFormat:
    """Writes scores and their differences: in percent and points, or in the label's units.

    An error has no natural scale, so it gets the decimals that show four digits of `largest_score`.
    """

    metric: Metric
    largest_score: float

    @property
    def heading(self) -> str:
        """Of a column of scores."""
        return self.metric.label if self.metric.is_error else f"{self.metric.label} (%)"

    @property
    def unit(self) -> str:
        """Of a difference."""
        return self.metric.label if self.metric.is_error else f"points of {self.metric.label}"

    def number(self, value: float | None, sign: str = "", within: Interval | None = None) -> str:
        """`value` with as many decimals as the interval `within` needs. `sign` is "+" or ""."""
        return MISSING if value is None else f"{value:{sign}z.{self._decimals(within)}f}"

    def with_margin(self, interval: Interval | None, sign: str = "+") -> str:
        if interval is None:
            return MISSING
        mean = self.number(interval.mean, sign, interval)
        if interval.margin is None:
            return mean
        return f"{mean} ± {self.number(interval.margin, within=interval)}"

    def _decimals(self, interval: Interval | None) -> int:
        """One more than usual where rounding would hide the margin or seem to put zero in it."""
        usual = 1
        if self.metric.is_error:
            usual = max(0, 3 - math.floor(math.log10(self.largest_score or 1)))
        if interval is None or not interval.margin:
            return usual
        size, margin = abs(interval.mean), interval.margin
        if self.metric.is_error:
            misleads = interval.sign != 0 and round(size, usual) == round(margin, usual)
        else:
            misleads = (interval.sign != 0 and size - margin < 0.1) or margin < 0.05
        return usual + misleads


@dataclass(frozen=True, kw_only=True)
class PairedGain:
    """What `name` gains over `baseline`, in points or in the label's units. Above 0 is better.

    Attributes:
        interval: None if no seed finished on both sides.
        qualifier: tells gains of one name apart, such as " at k = 5".
        basis: what the interval rests on, such as "10 seeds".
        cells_before, cells_after: its row of the table, on either side of the gain and its verdict.
        as_chosen: the gain with all rows, where `interval` is that at equal rows.
    """

    name: str
    baseline: str
    interval: Interval | None
    qualifier: str = ""
    basis: str = ""
    cells_before: Sequence[str] = ()
    cells_after: Sequence[str] = ()
    as_chosen: Interval | None = None


def gain_table(
    title: str,
    header: Sequence[object],
    gains: Sequence[PairedGain],
    score_format: ScoreFormat,
    note: str,
    verdicts: Mapping[int, str] = VERDICTS,
) -> Table:
    """A row for each gain. `header` names its `cells_before`, gain, verdict and `cells_after`."""
    rows = [
        [
            *gain.cells_before,
            score_format.with_margin(gain.interval),
            verdicts[gain.interval.sign] if gain.interval else MISSING,
            *gain.cells_after,
        ]
        for gain in gains
    ]
    note += " After ± is the margin of the 95% interval. Unresolved: the interval holds zero."
    if any(gain.interval and gain.interval.margin is None for gain in gains):
        note += " One seed gives no interval."
    return Table(title, header, rows, note)


def gain_plot(
    title: str, baseline: str, gains: Sequence[PairedGain], score_format: ScoreFormat
) -> Plot:
    """A line for each of the gains over one `baseline`."""
    names = [
        short_label(gain.name, 16) + gain.qualifier if gain.qualifier else short_label(gain.name)
        for gain in gains
    ]
    axis = f"gain over {short_label(baseline)} ({score_format.unit})"
    caption = "Gains and their 95% intervals: green is better, red worse, and grey unresolved."
    if any(gain.as_chosen for gain in gains):
        caption += " Dots are at equal rows, and rings are the gains as chosen."
    with drawing((8, 1.3 + 0.32 * len(gains))) as canvas:
        axes = canvas.axes(left=2.0, top=0.45)
        axes.axvline(0, color=INK, linewidth=1)
        for line, gain in enumerate(gains):
            if gain.as_chosen:
                axes.plot(gain.as_chosen.mean, line, "o", color=GREY, markerfacecolor="none", ms=9)
            if interval := gain.interval:
                colour = _COLOURS[interval.sign]
                axes.errorbar(interval.mean, line, xerr=interval.margin, fmt="o", color=colour)
        axes.set_yticks(range(len(gains)), names)
        axes.set_title(short_label(title, 80))
        axes.set(xlabel=axis, ylim=(len(gains) - 0.4, -0.6))
        axes.grid(axis="x")
        return canvas.plot(caption)


def gain_verdict(gains: Sequence[PairedGain], score_format: ScoreFormat) -> list[str]:
    """A sentence for each gain: the wins, the unresolved and the losses, each by their size."""

    def rank(gain: PairedGain) -> tuple[float, float]:
        return (-gain.interval.sign, -gain.interval.mean) if gain.interval else (math.inf, 0)

    sentences = [_sentence(gain, score_format) for gain in sorted(gains, key=rank)]
    if any(gain.interval and gain.interval.sign == 0 for gain in gains):
        sentences.append(
            "Unresolved does not mean equal: the interval says what is still possible, and more "
            "seeds narrow it."
        )
    return sentences


def _sentence(gain: PairedGain, score_format: ScoreFormat) -> str:
    name, interval, unit = gain.name + gain.qualifier, gain.interval, score_format.unit
    if interval is None:
        return f"{name} cannot be judged against {gain.baseline}: no seed finished in both."
    if interval.margin is None:
        evidence = f"{gain.basis}; one seed gives no interval"
    else:
        low = score_format.number(interval.low, "+", interval)
        high = score_format.number(interval.high, "+", interval)
        evidence = f"95% interval {low} to {high}; {gain.basis}"
    if interval.sign == 0:
        mean = score_format.number(interval.mean, "+", interval)
        return f"{name} against {gain.baseline} is unresolved: {mean} {unit} ({evidence})."
    verb = "beat" if interval.sign > 0 else "lost to"
    size = score_format.number(abs(interval.mean), within=interval)
    return f"{name} {verb} {gain.baseline} by {size} {unit} ({evidence})."
