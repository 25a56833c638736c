"""`Estimate`: shares, counts or means with their intervals, as text, a tidy table and a page."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from domi_jax.core.csv_writing import columns_as_csv
from domi_jax.core.errors import DomiError, check_positive, keyword
from domi_jax.core.files import (
    PathLike,
    check_writable,
    read_bytes,
    user_path,
    write_atomically,
)
from domi_jax.core.formatting import counted
from domi_jax.core.types import Name
from domi_jax.report.drawing import BLUE, GREY, Plot, drawing, short_label
from domi_jax.report.pages import render
from domi_jax.report.tables import MISSING, Table, paragraph, table_text
from domi_jax.scoring.interval import Interval
from domi_jax.scoring.sample_size import MarginForecast
from domi_jax.scoring.survey import Totals

if TYPE_CHECKING:
    import pandas as pd

MEAN, CANNOT_TELL = "mean", "cannot tell"
ADVISED_RANDOM = 100  # labels, where those so far cannot tell how many it takes
TABLE, PAGE = "estimate.csv", "estimate.html"
MOST_DOMAINS, MOST_CLASSES, MOST_PLOTTED = 40, 40, 12
_PLOTS_PER_ROW = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate:
    """It prints as text, or in a notebook as a page. Every interval is a 95% one.

    Where the labels support no figure, an interval's mean is NaN, and its ends are all that is
    possible: infinite for a number.

    Attributes:
        classes: their names; for numbers, just "mean".
        sums, means, sizes, labelled: by scope. Scope 0 is all rows, and the others the `domains`.
        cannot_tell: for numbers, the share of the rows that can have none, if there are any.
        unrepresented: by scope, the rows without an answer that no random row stands for.
        random, skipped: how many random rows have an answer, and how many were passed over.
        precision, each_domain: those for which the sentences say how many labels it takes.
    """

    classes: list[Name]
    task: str
    domains: list[Name]
    sums: Totals
    means: Totals
    cannot_tell: Totals | None
    sizes: np.ndarray
    labelled: np.ndarray
    unrepresented: np.ndarray
    random: int
    skipped: int
    forecast: MarginForecast | None
    remarks: list[str]
    subject: str
    precision: float | None = None
    each_domain: bool = False

    @cached_property
    def overall(self) -> dict[Name, Interval]:
        """By class, its share of all rows."""
        return self._intervals(self.means, 0)

    @cached_property
    def by_domain(self) -> dict[Name, dict[Name, Interval]]:
        return {name: self._intervals(self.means, at) for at, name in enumerate(self.domains, 1)}

    @cached_property
    def counts(self) -> dict[Name, Interval]:
        """By class, its rows. For numbers, "mean" gives their sum."""
        return self._intervals(self.sums, 0)

    @cached_property
    def counts_by_domain(self) -> dict[Name, dict[Name, Interval]]:
        return {name: self._intervals(self.sums, at) for at, name in enumerate(self.domains, 1)}

    def labels_for(self, precision: float, each_domain: bool = False) -> int | None:
        """About how many more random labels leave no interval wider than ± `precision`.

        That is a share, or in the label's unit. It holds for the overall intervals, or for those
        of `each_domain` if the labels are drawn evenly over the domains. None if the labels so far
        do not show how much the rows differ.
        """
        check_positive("precision", precision)
        if self._has_classes and precision >= 1:
            raise DomiError(
                f"{keyword('precision')} is a share, such as 0.02 for ± 2 points, not {precision:g}"
            )
        if not self._open_rows:
            return 0
        return None if self.forecast is None else self.forecast.labels_for(precision, each_domain)

    def asked_for(self, precision: float, each_domain: bool = False) -> "Estimate":
        """The same estimate, whose sentences say what that precision takes."""
        self.labels_for(precision, each_domain)  # refuses one that makes no sense
        return replace(self, precision=precision, each_domain=each_domain)

    @cached_property
    def labels_to_halve(self) -> int:
        """More random labels to halve the widest overall interval, or a round if there is none."""
        margin = float(np.max(self.means.high[0] - self.means.low[0])) / 2
        if self.forecast is None or not 0 < margin < math.inf:
            return min(ADVISED_RANDOM, self._open_rows)
        return self.forecast.labels_for(margin / 2, each_domain=False)

    @property
    def labels_to_ask(self) -> int:
        """The size of the next random round: for the wanted precision, or else to narrow them."""
        if self.precision is not None:
            labels = self.labels_for(self.precision, self.each_domain)
            return self.labels_to_halve if labels is None else labels
        # Only the rows that nothing stands for are drawn first, and a handful would not do.
        return max(self.labels_to_halve, min(ADVISED_RANDOM, int(self.unrepresented[0])))

    @property
    def _open_rows(self) -> int:
        return int(self.sizes[0] - self.labelled[0])

    def _intervals(self, totals: Totals, scope: int) -> dict[Name, Interval]:
        by_class = zip(self.classes, *(total[scope].tolist() for total in totals), strict=True)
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
        shares = [np.where(np.isfinite(end), end, np.nan).ravel() for end in self.means]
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
        check_output(folder := user_path(folder))
        page = render("estimate.html", **self._page_values())
        write_atomically(folder / TABLE, columns_as_csv(self.columns()))
        write_atomically(folder / PAGE, page)

    @property
    def sentences(self) -> list[str]:
        if not self._open_rows:
            exact = f"{self._headline} Every row has a label, so the figures are exact."
            return [exact, *self._on_cannot_tell, *self.remarks]
        basis = f"People labelled {self.labelled[0]:,} of the rows."
        if self.random and np.isfinite(self.means.low[self.labelled < self.sizes]).any():
            basis = (
                f"{basis[:-1]}, and a model predicted the others. The {self.random:,} labels of "
                "random rows show how it errs, and the figures are corrected for that."
            )
        return [self._headline, basis, *self._on_cannot_tell, *self.remarks, *self._on_more_labels]

    @property
    def _headline(self) -> str:
        index = self._commonest_classes[0]
        name, interval = self.classes[index], self.overall[self.classes[index]]
        middle, ends = self._format(self.means, 0, index)
        lead = f"In {counted(self.sizes[0], 'row')} of {counted(len(self.domains), 'domain')},"
        if interval.margin is None:
            return f"{lead} the labels so far give no mean."
        if math.isnan(interval.mean):
            return f"{lead} the labels so far only give ranges: {ends} for {name}."
        what = f"the commonest class is {name}, with" if self._has_classes else "the mean is"
        if not self._open_rows:
            return f"{lead} {what} {middle}."
        return f"{lead} {what} about {middle} (95% interval: {ends})."

    @property
    def _on_cannot_tell(self) -> list[str]:
        if self.cannot_tell is None:
            return []
        low, high = (f"{end[0, 0]:.1%}" for end in self.cannot_tell[1:])
        share = low if low == high else f"{low} to {high}"
        return [f'For {share} of the rows the answer is "{CANNOT_TELL}". A mean is the others\'.']

    @property
    def _on_more_labels(self) -> list[str]:
        if self.precision is None:
            if self.forecast is None or self.unrepresented[0] or np.isnan(self.sums.mean[0]).any():
                return []
            labels = counted(self.labels_to_halve, "more random label")
            return [f"About {labels} would halve the overall intervals."]
        margin = f"{100 * self.precision:g} points" if self._has_classes else f"{self.precision:g}"
        aim = f"± {margin} {'in each domain' if self.each_domain else 'overall'}"
        if (count := self.labels_for(self.precision, self.each_domain)) is None:
            return [f"These labels cannot tell how many more it takes to reach {aim}."]
        if not count:
            return [f"The intervals are already within {aim}."]
        return [f"It takes about {counted(count, 'more random label')} to reach {aim}."]

    def __repr__(self) -> str:
        tables = [self.overall_table()] if self._has_classes else []
        tables += self.domain_tables(1, 10) if len(self.domains) > 1 else []
        return "\n\n".join([*map(paragraph, self.sentences), *map(table_text, tables)])

    def _repr_html_(self) -> str:
        return render("estimate_body.html", **self._page_values())

    def _page_values(self) -> dict[str, object]:
        return {
            "estimate": self,
            "overall": self.overall_table() if self._has_classes else None,
            "plot": self.plot(),
            "tables": self.domain_tables(),
        }

    @cached_property
    def _commonest_classes(self) -> np.ndarray:
        """By their counts, or where those have no figure by the least that they may be."""
        counts = np.fmax(self.sums.mean[0], self.sums.low[0])
        return np.lexsort((-counts, [name == CANNOT_TELL for name in self.classes]))

    def _largest_domains(self, most: int) -> np.ndarray:
        """The scopes of the `most` largest domains, in the order of their names."""
        return 1 + np.sort(np.argsort(-self.sizes[1:], kind="stable")[:most])

    def _format(self, totals: Totals, scope: int, index: int, style: str = "") -> tuple[str, str]:
        """The figure, and its interval."""
        ends = [total[scope, index] for total in totals]
        style = style or (".1%" if self._has_classes else _number_style(ends[2] - ends[1]))
        mean, low, high = (format(end, style) if math.isfinite(end) else MISSING for end in ends)
        return mean, MISSING if low == MISSING else f"{low} to {high}"

    def _cells(self, scope: int, index: int) -> list[str]:
        counts = self._format(self.sums, scope, index, ",.0f") if self._has_classes else ()
        return [*counts, *self._format(self.means, scope, index)]

    @property
    def _header(self) -> list[str]:
        if self._has_classes:
            return ["Count", "95% interval", "Share", "95% interval"]
        return ["Mean", "95% interval"]

    def overall_table(self) -> Table:
        rows = [
            [str(self.classes[index]), *self._cells(0, index)]
            for index in self._commonest_classes[:MOST_CLASSES]
        ]
        note = _truncation_note(len(rows), len(self.classes), "commonest", "class")
        return Table("All rows", ["Class", *self._header], rows, note)

    def domain_tables(
        self, classes: int = MOST_PLOTTED, domains: int = MOST_DOMAINS
    ) -> list[Table]:
        """One for each of so many of the commonest classes, with the largest domains."""
        scopes, tables = self._largest_domains(domains), []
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
            tables.append(Table(title, ["Domain", "Rows", "Labelled", *self._header], rows, note))
        return tables

    def plot(self, columns: int = _PLOTS_PER_ROW) -> Plot:
        """A panel for each of the commonest classes, with a line for each large domain."""
        scopes, shown = self._largest_domains(MOST_DOMAINS), self._commonest_classes[:MOST_PLOTTED]
        columns = min(len(shown), columns)
        width = 9 if columns > 1 else 5.5
        grid_rows, panel_height = math.ceil(len(shown) / columns), 0.2 * len(scopes) + 0.3
        scale, unit = (100, " (%)") if self._has_classes else (1, "")
        has_gaps = np.isnan(self.means.mean[scopes]).any()

        caption = (
            f"A dot is a domain's {'share of the class' if self._has_classes else 'mean'}, and the "
            "bar through it the 95% interval. The dotted line is that of all rows. "
            f"{'Where a dot is missing, the labels support no figure. ' if has_gaps else ''}"
            f"{_truncation_note(len(scopes), len(self.domains), 'largest', 'domain')} "
            f"{_truncation_note(len(shown), len(self.classes), 'commonest', 'class')}"
        )
        with drawing((width, grid_rows * (panel_height + 0.8) + 0.05), dpi=90) as canvas:
            layout = canvas.margins(left=1.9, bottom=0.45)
            layout |= {"hspace": 0.8 / panel_height, "wspace": 0.15}
            grid = canvas.figure.subplots(
                grid_rows, columns, sharey=True, squeeze=False, gridspec_kw=layout
            ).ravel()
            heights = np.arange(len(scopes))
            for axes, index in zip(grid, shown, strict=False):
                mean, low, high = (scale * end[scopes, index] for end in self.means)
                if math.isfinite(overall := scale * self.means.mean[0, index]):
                    axes.axvline(overall, color=GREY, lw=1, ls=":")
                has_ends = np.isfinite(low)
                axes.hlines(heights[has_ends], low[has_ends], high[has_ends], color=BLUE, lw=1.5)
                axes.plot(mean, heights, "o", color=BLUE, ms=4)
                axes.set_title(short_label(self.classes[index]) + unit)
                axes.grid(axis="y")
            grid[0].set_yticks(heights, [short_label(self.domains[scope - 1]) for scope in scopes])
            grid[0].set_ylim(len(scopes) - 0.5, -0.5)
            for axes in grid[len(shown) :]:
                axes.remove()
            return canvas.plot(" ".join(caption.split()))


def _number_style(width: float) -> str:
    """As many decimals as give an interval of that width three digits."""
    return f"z,.{max(2 - math.floor(math.log10(width)), 0)}f" if 1e-9 < width < 1e15 else ",.6g"


def _truncation_note(shown: int, count: int, which: str, noun: str) -> str:
    return f"The {shown} {which} of {counted(count, noun)} are shown." if shown < count else ""


def check_output(folder: Path) -> None:
    """Refuses a folder that cannot be written, or whose estimate.csv is some other table."""
    check_writable(folder)
    if (path := folder / TABLE).exists() and b"scope,domain,rows," not in read_bytes(path)[:32]:
        raise DomiError(f"{path} is no estimate, and would be replaced; name another folder")
