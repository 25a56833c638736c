"""`Estimate`: shares, counts or means with their intervals, as text, a tidy table and a page."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.files import (
    PathLike,
    check_writable,
    columns_as_csv,
    read_bytes,
    write_atomically,
)
from domi_jax.core.formatting import counted
from domi_jax.core.types import Name
from domi_jax.report.drawing import BLUE, GREY, Plot, draw, margins, short_label
from domi_jax.report.pages import render
from domi_jax.report.tables import Table, paragraph, table_text
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.survey import Totals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEAN = "mean"
TABLE, PAGE = "estimate.csv", "estimate.html"
MOST_DOMAINS, MOST_CLASSES, MOST_PLOTTED = 40, 40, 12
_PLOTS_A_LINE = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate:
    """It prints as text, or in a notebook as a page. Every interval is a 95% one.

    Attributes:
        classes: their names; for numbers, just "mean".
        sums, sizes, labelled: with a line for all rows, and then one for each of the `domains`.
        random: how many of the labels are of rows that were drawn at random.
        labels_to_halve: how many more random labels would halve the overall intervals.
    """

    classes: list[Name]
    task: str
    domains: list[Name]
    sums: Totals
    sizes: np.ndarray
    labelled: np.ndarray
    random: int
    labels_to_halve: int
    remarks: list[str]
    subject: str

    @cached_property
    def overall(self) -> dict[Name, Interval]:
        """By class, its share of all rows."""
        return self._intervals(0, self.sizes[0])

    @cached_property
    def by_domain(self) -> dict[Name, dict[Name, Interval]]:
        return {
            name: self._intervals(at, self.sizes[at]) for at, name in enumerate(self.domains, 1)
        }

    @cached_property
    def counts(self) -> dict[Name, Interval]:
        """By class, its rows. For numbers, "mean" gives their sum."""
        return self._intervals(0, 1)

    @cached_property
    def counts_by_domain(self) -> dict[Name, dict[Name, Interval]]:
        return {name: self._intervals(at, 1) for at, name in enumerate(self.domains, 1)}

    def _intervals(self, line: int, size: int) -> dict[Name, Interval]:
        lines = zip(self.classes, *((end[line] / size).tolist() for end in self.sums), strict=True)
        rows = int(self.labelled[line])
        return {name: Interval(mean, low, high, rows) for name, mean, low, high in lines}

    @property
    def _of_classes(self) -> bool:
        return self.task == "classification"

    def columns(self) -> dict[str, np.ndarray]:
        """A line for each class in all rows, and then for each class in each domain."""
        lines = np.repeat(np.arange(len(self.sizes)), len(self.classes))
        columns = {
            "scope": np.where(lines, "domain", "overall"),
            "domain": np.array([None, *self.domains], object)[lines],
            "rows": self.sizes[lines],
            "labelled": self.labelled[lines],
        }
        shares = [(end / self.sizes[:, None]).ravel() for end in self.sums]
        if not self._of_classes:
            return columns | dict(zip(("mean", "low", "high"), shares, strict=True))
        columns["class"] = np.tile(np.array(self.classes, object), len(self.sizes))
        for name, ends, digits in (("share", shares, 6), ("count", self.sums, 1)):
            names = name, f"{name}_low", f"{name}_high"
            columns |= {n: end.ravel().round(digits) for n, end in zip(names, ends, strict=True)}
        return columns

    def to_frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.columns())

    def save(self, folder: PathLike) -> None:
        """Writes estimate.csv and estimate.html."""
        check_output(folder := Path(folder))
        page = render("estimate.html", **self._parts())
        write_atomically(folder / TABLE, columns_as_csv(self.columns()))
        write_atomically(folder / PAGE, page)

    @property
    def sentences(self) -> list[str]:
        rows, labelled = int(self.sizes[0]), int(self.labelled[0])
        name = self.classes[self._commonest[0]]
        middle, ends = self._shown(self.overall[name])
        what = f"the commonest class is {name}, with" if self._of_classes else "the mean is"
        lead = f"In {counted(rows, 'row')} of {counted(len(self.domains), 'domain')}, {what}"
        if labelled == rows:
            return [f"{lead} {middle}. Every row has a label, so the figures are exact."]
        return [
            f"{lead} about {middle} (95% interval: {ends}).",
            f"People labelled {labelled:,} of the rows, and a model predicted the others. The "
            f"{self.random:,} labels of random rows show how it errs, and the figures are "
            "corrected for that.",
            *self.remarks,
            f"About {self.labels_to_halve:,} more random labels would halve the overall intervals.",
        ]

    def __repr__(self) -> str:
        tables = [self._overall_table()] if self._of_classes else []
        tables += list(self._domain_tables(1, 10)) if len(self.domains) > 1 else []
        return "\n\n".join([*map(paragraph, self.sentences), *map(table_text, tables)])

    def _repr_html_(self) -> str:
        return render("estimate_body.html", **self._parts())

    def _parts(self) -> dict[str, Any]:
        return {
            "found": self,
            "overall": self._overall_table() if self._of_classes else None,
            "plot": self._plot(),
            "tables": list(self._domain_tables(MOST_PLOTTED, MOST_DOMAINS)),
        }

    @cached_property
    def _commonest(self) -> np.ndarray:
        return np.argsort(-self.sums.mean[0], kind="stable")

    def _largest(self, most: int) -> np.ndarray:
        """The lines of so many domains, in the order of their names."""
        return 1 + np.sort(np.argsort(-self.sizes[1:], kind="stable")[:most])

    def _shown(self, interval: Interval) -> tuple[str, str]:
        ends = interval.mean, interval.low, interval.high
        mean, low, high = (f"{end:.1%}" if self._of_classes else f"{end:,.6g}" for end in ends)
        return mean, f"{low} to {high}"

    def _cells(self, line: int, at: int) -> list[str]:
        mean, low, high = (end[line, at] for end in self.sums)
        size = self.sizes[line]
        shares = list(self._shown(Interval(mean / size, low / size, high / size)))
        return (
            [f"{mean:,.0f}", f"{low:,.0f} to {high:,.0f}", *shares] if self._of_classes else shares
        )

    @property
    def _header(self) -> list[str]:
        if self._of_classes:
            return ["Count", "95% interval", "Share", "95% interval"]
        return ["Mean", "95% interval"]

    def _overall_table(self) -> Table:
        rows = [
            [str(self.classes[at]), *self._cells(0, at)] for at in self._commonest[:MOST_CLASSES]
        ]
        note = _cut(len(rows), len(self.classes), "commonest", "class")
        return Table("All rows", ["Class", *self._header], rows, note)

    def _domain_tables(self, classes: int, domains: int) -> Iterator[Table]:
        lines = self._largest(domains)
        for at in self._commonest[:classes]:
            rows = [
                [
                    str(self.domains[line - 1]),
                    f"{self.sizes[line]:,}",
                    f"{self.labelled[line]:,}",
                    *self._cells(line, at),
                ]
                for line in lines
            ]
            note = _cut(len(lines), len(self.domains), "largest", "domain")
            title = f"By domain: {self.classes[at]}"
            yield Table(title, ["Domain", "Rows", "Labelled", *self._header], rows, note)

    def _plot(self) -> Plot:
        lines, shown = self._largest(MOST_DOMAINS), self._commonest[:MOST_PLOTTED]
        across = min(len(shown), _PLOTS_A_LINE)
        down, scale = -(-len(shown) // across), 100 if self._of_classes else 1
        height = 0.2 * len(lines) + 0.3

        def paint(figure: "Figure") -> None:
            gaps = margins(figure, left=1.9, bottom=0.45) | {"hspace": 0.8 / height, "wspace": 0.15}
            grid = figure.subplots(
                down, across, sharey=True, squeeze=False, gridspec_kw=gaps
            ).ravel()
            places = np.arange(len(lines))
            for axes, at in zip(grid, shown, strict=False):
                mean, low, high = (scale * end[lines, at] / self.sizes[lines] for end in self.sums)
                axes.axvline(
                    scale * self.sums.mean[0, at] / self.sizes[0], color=GREY, lw=1, ls=":"
                )
                axes.hlines(places, low, high, color=BLUE, lw=1.5)
                axes.plot(mean, places, "o", color=BLUE, ms=4)
                axes.set_title(short_label(self.classes[at]) + (" (%)" if self._of_classes else ""))
                axes.grid(axis="y")
            grid[0].set_yticks(places, [short_label(self.domains[line - 1]) for line in lines])
            grid[0].set_ylim(len(lines) - 0.5, -0.5)
            for axes in grid[len(shown) :]:
                axes.remove()

        caption = (
            f"A dot is a domain's {'share of the class' if self._of_classes else 'mean'}, and the "
            "bar through it the 95% interval. The dotted line is that of all rows. "
            f"{_cut(len(lines), len(self.domains), 'largest', 'domain')} "
            f"{_cut(len(shown), len(self.classes), 'commonest', 'class')}"
        )
        return Plot(draw(paint, (9, down * (height + 0.8) + 0.05), 90), caption.strip())


def _cut(shown: int, count: int, which: str, noun: str) -> str:
    return f"The {shown} {which} of {counted(count, noun)} are shown." if shown < count else ""


def check_output(folder: Path) -> None:
    """Only an earlier estimate is replaced."""
    check_writable(folder)
    if (path := folder / TABLE).exists() and b"scope,domain,rows," not in read_bytes(path)[:32]:
        raise DomiError(f"{path} is no estimate, and would be replaced; name another folder")
