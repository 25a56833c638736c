"""`Estimate`: shares, counts or means with their intervals, as text, a tidy table and a page."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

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
from domi_jax.report.drawing import BLUE, GREY, Plot, drawing, short_label
from domi_jax.report.pages import render
from domi_jax.report.tables import Table, paragraph, table_text
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.survey import Totals

if TYPE_CHECKING:
    import pandas as pd

MEAN = "mean"
TABLE, PAGE = "estimate.csv", "estimate.html"
MOST_DOMAINS, MOST_CLASSES, MOST_PLOTTED = 40, 40, 12
_PLOTS_PER_ROW = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate:
    """It prints as text, or in a notebook as a page. Every interval is a 95% one.

    Attributes:
        classes: their names; for numbers, just "mean".
        sums, sizes, labelled: by scope. Scope 0 is all rows, and the others are the `domains`.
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
            name: self._intervals(index, self.sizes[index])
            for index, name in enumerate(self.domains, 1)
        }

    @cached_property
    def counts(self) -> dict[Name, Interval]:
        """By class, its rows. For numbers, "mean" gives their sum."""
        return self._intervals(0, 1)

    @cached_property
    def counts_by_domain(self) -> dict[Name, dict[Name, Interval]]:
        return {name: self._intervals(index, 1) for index, name in enumerate(self.domains, 1)}

    def _intervals(self, scope: int, size: int) -> dict[Name, Interval]:
        """By class, its total in that scope divided by `size`."""
        means, lows, highs = ((total[scope] / size).tolist() for total in self.sums)
        by_class = zip(self.classes, means, lows, highs, strict=True)
        labelled = int(self.labelled[scope])
        return {name: Interval(mean, low, high, labelled) for name, mean, low, high in by_class}

    @property
    def _has_classes(self) -> bool:
        return self.task == "classification"

    def columns(self) -> dict[str, np.ndarray]:
        """A line for each class in all rows, and then for each class in each domain."""
        scopes = np.repeat(np.arange(len(self.sizes)), len(self.classes))
        columns = {
            "scope": np.where(scopes, "domain", "overall"),
            "domain": np.array([None, *self.domains], object)[scopes],
            "rows": self.sizes[scopes],
            "labelled": self.labelled[scopes],
        }
        shares = [(end / self.sizes[:, None]).ravel() for end in self.sums]
        if not self._has_classes:
            return columns | dict(zip(("mean", "low", "high"), shares, strict=True))
        columns["class"] = np.tile(np.array(self.classes, object), len(self.sizes))
        for name, ends, digits in (("share", shares, 6), ("count", self.sums, 1)):
            names = name, f"{name}_low", f"{name}_high"
            columns |= {
                key: end.ravel().round(digits) for key, end in zip(names, ends, strict=True)
            }
        return columns

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns())

    def save(self, folder: PathLike) -> None:
        """Writes estimate.csv and estimate.html."""
        check_output(folder := Path(folder))
        page = render("estimate.html", **self._page_values())
        write_atomically(folder / TABLE, columns_as_csv(self.columns()))
        write_atomically(folder / PAGE, page)

    @property
    def sentences(self) -> list[str]:
        rows, labelled = int(self.sizes[0]), int(self.labelled[0])
        name = self.classes[self._commonest_classes[0]]
        middle, ends = self._format(self.overall[name])
        what = f"the commonest class is {name}, with" if self._has_classes else "the mean is"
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
        tables = [self._overall_table()] if self._has_classes else []
        tables += list(self._domain_tables(1, 10)) if len(self.domains) > 1 else []
        return "\n\n".join([*map(paragraph, self.sentences), *map(table_text, tables)])

    def _repr_html_(self) -> str:
        return render("estimate_body.html", **self._page_values())

    def _page_values(self) -> dict[str, object]:
        return {
            "estimate": self,
            "overall": self._overall_table() if self._has_classes else None,
            "plot": self._plot(),
            "tables": list(self._domain_tables(MOST_PLOTTED, MOST_DOMAINS)),
        }

    @cached_property
    def _commonest_classes(self) -> np.ndarray:
        return np.argsort(-self.sums.mean[0], kind="stable")

    def _largest_domains(self, most: int) -> np.ndarray:
        """The scopes of the `most` largest domains, in the order of their names."""
        return 1 + np.sort(np.argsort(-self.sizes[1:], kind="stable")[:most])

    def _format(self, interval: Interval) -> tuple[str, str]:
        ends = interval.mean, interval.low, interval.high
        mean, low, high = (f"{end:.1%}" if self._has_classes else f"{end:,.6g}" for end in ends)
        return mean, f"{low} to {high}"

    def _cells(self, scope: int, index: int) -> list[str]:
        mean, low, high = (end[scope, index] for end in self.sums)
        size = self.sizes[scope]
        shares = list(self._format(Interval(mean / size, low / size, high / size)))
        return (
            [f"{mean:,.0f}", f"{low:,.0f} to {high:,.0f}", *shares] if self._has_classes else shares
        )

    @property
    def _header(self) -> list[str]:
        if self._has_classes:
            return ["Count", "95% interval", "Share", "95% interval"]
        return ["Mean", "95% interval"]

    def _overall_table(self) -> Table:
        rows = [
            [str(self.classes[index]), *self._cells(0, index)]
            for index in self._commonest_classes[:MOST_CLASSES]
        ]
        note = _truncation_note(len(rows), len(self.classes), "commonest", "class")
        return Table("All rows", ["Class", *self._header], rows, note)

    def _domain_tables(self, classes: int, domains: int) -> Iterator[Table]:
        scopes = self._largest_domains(domains)
        for index in self._commonest_classes[:classes]:
            rows = [
                [
                    str(self.domains[scope - 1]),
                    f"{self.sizes[scope]:,}",
                    f"{self.labelled[scope]:,}",
                    *self._cells(scope, index),
                ]
                for scope in scopes
            ]
            note = _truncation_note(len(scopes), len(self.domains), "largest", "domain")
            title = f"By domain: {self.classes[index]}"
            yield Table(title, ["Domain", "Rows", "Labelled", *self._header], rows, note)

    def _plot(self) -> Plot:
        """A panel for each of the commonest classes, with a line for each large domain."""
        scopes, shown = self._largest_domains(MOST_DOMAINS), self._commonest_classes[:MOST_PLOTTED]
        columns = min(len(shown), _PLOTS_PER_ROW)
        grid_rows, panel_height = math.ceil(len(shown) / columns), 0.2 * len(scopes) + 0.3
        scale, unit = (100, " (%)") if self._has_classes else (1, "")

        caption = (
            f"A dot is a domain's {'share of the class' if self._has_classes else 'mean'}, and the "
            "bar through it the 95% interval. The dotted line is that of all rows. "
            f"{_truncation_note(len(scopes), len(self.domains), 'largest', 'domain')} "
            f"{_truncation_note(len(shown), len(self.classes), 'commonest', 'class')}"
        )
        with drawing((9, grid_rows * (panel_height + 0.8) + 0.05), dpi=90) as canvas:
            layout = canvas.margins(left=1.9, bottom=0.45)
            layout |= {"hspace": 0.8 / panel_height, "wspace": 0.15}
            grid = canvas.figure.subplots(
                grid_rows, columns, sharey=True, squeeze=False, gridspec_kw=layout
            ).ravel()
            heights, sizes = np.arange(len(scopes)), self.sizes[scopes]
            for axes, index in zip(grid, shown, strict=False):
                mean, low, high = (scale * total[scopes, index] / sizes for total in self.sums)
                overall = scale * self.sums.mean[0, index] / self.sizes[0]
                axes.axvline(overall, color=GREY, lw=1, ls=":")
                axes.hlines(heights, low, high, color=BLUE, lw=1.5)
                axes.plot(mean, heights, "o", color=BLUE, ms=4)
                axes.set_title(short_label(self.classes[index]) + unit)
                axes.grid(axis="y")
            grid[0].set_yticks(heights, [short_label(self.domains[scope - 1]) for scope in scopes])
            grid[0].set_ylim(len(scopes) - 0.5, -0.5)
            for axes in grid[len(shown) :]:
                axes.remove()
            return canvas.plot(caption.strip())


def _truncation_note(shown: int, count: int, which: str, noun: str) -> str:
    return f"The {shown} {which} of {counted(count, noun)} are shown." if shown < count else ""


def check_output(folder: Path) -> None:
    """Refuses a folder that cannot be written, or whose estimate.csv is some other table."""
    check_writable(folder)
    if (path := folder / TABLE).exists() and b"scope,domain,rows," not in read_bytes(path)[:32]:
        raise DomiError(f"{path} is no estimate, and would be replaced; name another folder")
