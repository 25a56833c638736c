"""One part of a report on runs, in the form that the text, the page and the CSV all read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from domi_jax.core.records import RunRecord
from domi_jax.report.drawing import Plot
from domi_jax.report.tables import Section, Table

CsvRow = dict[str, object]
"""One figure of table.csv, by column. Columns that it lacks stay empty."""

_GROUP_COLUMNS = ("experiment", "dataset", "source", "model", "protocol", "metric")
CSV_COLUMNS = (
    *_GROUP_COLUMNS,
    *("quantity", "backbone", "arm", "baseline", "value", "low", "high", "count", "verdict"),
    *("paper", "row", "column"),
)


@dataclass(frozen=True)
class ReportPart:
    """The report of one study, comparison or training run.

    Attributes:
        csv_rows: may be an iterator, which is then read once.
        draw_plots: drawing is slow, so it waits until a page needs the `plots`.
        summary: the sentences that lead its page, the main one first.
        subject: the data, in words.
        advice, advised_command: what to do, and the command or call that does it.
    """

    section: Section
    csv_rows: Iterable[CsvRow]
    draw_plots: Callable[[], list[Plot]] = list
    summary: Sequence[str] = ()
    subject: str = ""
    advice: str = ""
    advised_command: str | None = None

    @cached_property
    def plots(self) -> list[Plot]:
        return self.draw_plots()


def group_columns(record: RunRecord) -> CsvRow:
    """The columns that a run shares with all that it may be compared with."""
    return {column: getattr(record, column) for column in _GROUP_COLUMNS}


def cells_as_csv_rows(tables: Iterable[Table], shared: CsvRow) -> Iterator[CsvRow]:
    """A row of the CSV for each cell of the tables, with the `shared` columns."""
    for table in tables:
        for name, *cells in table.rows:
            for column, cell in zip(table.header[1:], cells, strict=True):
                place: CsvRow = {"quantity": table.title, "row": name, "column": column}
                yield shared | place | {"value": cell}
