"""How tables were read for selections and models of the format versions 1 to 3.

In version 3, codes with zeros in front were numbers, and years of two digits were 1969 to 2068.
In version 2, only numbers kept their type. Everything else became text, and was judged as in a CSV.
In version 1, a column was numbers or categories, and any cell but a bare number made its row bad.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.arrays import as_inputs
from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.core.missing import OFF
from domi_jax.data.columns import column_types, dates, matrix, numbers
from domi_jax.data.columns.cells import Cells, Column, Typed, is_id_name
from domi_jax.data.columns.frames import all_rows
from domi_jax.data.columns.parsing import Parsed, parse_training_columns
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import ReadRequest
from domi_jax.data.tables.grid import without_total
from domi_jax.data.tables.roles import NamedRows, read_inputs

AS_TYPED: dict[str, Any] = {"missing_values": OFF, "exact_names": True}
"""The options under which no code stands for a gap, and every spelling is a name of its own."""
LONGEST_NAME = 500  # of a domain or a label, in version 1
_GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "inf", "-inf"}
_AMOUNT = re.compile(
    rf"[-+−(<>~'$€£¥\s]*[.,]?\d[\d.,{numbers.SPACERS}]*([eE][-+]?\d+)?"
    r"(\s*[-%$€£¥)]|\s[^\W\d]{1,3})?"
)
_DOTTED_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.(\d\d|\d{4})")
_WAS_TEXT = re.compile(r"-?\d+ days?,? .*|\d{4,}:\d\d:\d\d.*")  # durations, and EXIF's dates


def read_table(table: Cells, reading: ReadRequest, version: int) -> DomainData:
    if version == 3:
        return read_inputs(_Version3Rows(without_total(table), reading))
    options = reading.options
    several = options.feature_columns is not None
    if options.smiles_column:  # SMILES went with no further columns
        reading, several = replace(reading, options=replace(options, feature_columns=None)), False
    if version == 1:
        rows: NamedRows = _Version1Rows(untyped(table), reading)
    else:
        rows = _Version2Rows(untyped(without_total(table)), reading)
    if several and len(rows.offered()) > 1:
        return rows.with_features()
    return read_inputs(rows)


def frame_inputs(frame: Any, version: int) -> matrix.Encoded:
    """In version 2, `DomainData` took a frame as an array if NumPy could make numbers of it."""
    from domi_jax.data.columns.arrow import frame_cells  # slow to import

    kinds = {getattr(kind, "kind", "") for kind in getattr(frame, "dtypes", ())}
    if version == 2 and not kinds & {"m", "M"}:
        with suppress(DomiError):
            x, names = np.asarray(as_inputs(frame)), getattr(frame, "column_names", frame.columns)
            columns = tuple(InputColumn(str(name).strip()) for name in names)
            return matrix.Encoded(x, Encoding("vectors", x.shape[1:], columns), {})
    table = frame_cells(frame, "x", with_index=False)
    table, fit = (untyped(table), _fit_column) if version == 2 else (table, matrix.fit_column)
    parsed, _ = _parsed(table, list(table.columns), LoadOptions(**AS_TYPED), keep_numbers=True)
    return matrix.encode(table, parsed, all_rows(table), None, fit, exact_names=True)


def _parsed(
    table: Cells, offered: list[str], options: LoadOptions, **choosing: bool
) -> tuple[list[Parsed], str | None]:
    forced = table.matching(options.categorical_columns or (), "categorical_columns")
    unpadded: dict[str, Column] = {
        name: [cell.lstrip("0") or cell[:1] for cell in table.text(name)]
        for name in offered
        if name not in forced
        and column_types.has_zeros_in_front(table, name)
        and column_types.column_kind(table, name) == "number"
    }
    table = replace(table, columns=table.columns | unpadded)
    parsed, decimal = parse_training_columns(table, offered, options, **choosing)
    for at, (name, column, _) in enumerate(parsed):
        if column.kind == "date" and table.typed(name).kind != "date":
            how = column.date_order, column, dates.POSIX_MIDDLE
            parsed[at] = Parsed(name, column, dates.read_dates("", table.text(name), *how).values)
    return parsed, decimal


def _fit_column(place: str, column: InputColumn, content: Any) -> InputColumn:
    """Placeholder dates counted in the span, and no number had an offset."""
    column = replace(matrix.fit_column(place, column, content), offset=0.0)
    if column.kind == "date":
        return dates.spanning(column, np.unique(content[~np.isnan(content)]))
    return column


class _Version3Rows(NamedRows):
    """A labelling tool's columns were like any others, and no column held the images' folders."""

    aside: dict[str, str] = {}  # noqa: RUF012

    def image_paths(self, column: str, root: Path) -> tuple[list[str], str | None]:
        return self.table.text(column), None

    def labelled_table(self) -> Cells:
        return self.table

    def parse_columns(
        self, table: Cells, offered: list[str], optional: bool
    ) -> tuple[list[Parsed], str | None]:
        return _parsed(table, offered, self.reading.options, optional=optional)


class _Version2Rows(_Version3Rows):
    fit_column = staticmethod(_fit_column)


class _Version1Rows(_Version2Rows):
    def __init__(self, table: Cells, reading: ReadRequest) -> None:
        super().__init__(table, reading)
        names = () if reading.needs == "inputs" else (self.domain_column, self.label_column)
        for name in filter(None, names):
            for row, cell in enumerate(table.text(name)):
                if not 0 < len(cell) <= LONGEST_NAME:
                    table.bad.add(row, f"{quoted(name)} is {'too long' if cell else 'empty'}")

    def parse_columns(
        self, table: Cells, offered: list[str], optional: bool
    ) -> tuple[list[Parsed], str | None]:
        table, options = self.table, self.reading.options  # the cells of bad rows had their say
        forced = table.matching(options.categorical_columns or (), "categorical_columns")
        chosen = {}
        for name in offered:
            cells = table.columns[name]
            numeric = name not in forced and (not isinstance(cells, list) or _looks_numeric(cells))
            if options.feature_columns or name in forced or not _is_left_out(table, name, numeric):
                chosen[name] = numeric
        numeric_names = [name for name, numeric in chosen.items() if numeric]
        decimal = options.decimal or numbers.decimal_mark(table, numeric_names) or "point"
        return [
            Parsed(name, InputColumn(name), _numbers(table, name, decimal))
            if numeric
            else Parsed(name, InputColumn(name, "category"))
            for name, numeric in chosen.items()
        ], None


def untyped(table: Cells) -> Cells:
    columns: dict[str, Column] = {}
    types = {}
    for name, column in table.columns.items():
        source = table.typed(name).source
        kind = "" if source is None else str(source.type)
        if "tensor" in kind:
            continue
        if kind.startswith("decimal"):
            column = source.cast("double").to_numpy(zero_copy_only=False)
        elif "binary" in kind:
            column = [(cell or b"").decode(errors="replace").strip() for cell in source.to_pylist()]
        elif kind.startswith(("date", "time", "bool")):
            column = table.text(name)
        if isinstance(column, list):
            sample = table.sample(name)
            if 2 * sum(bool(_WAS_TEXT.fullmatch(cell)) for cell in sample) > len(sample):
                types[name] = Typed("category")
        columns[name] = (
            column if isinstance(column, list) else np.ma.masked_where(column != column, column)
        )
    return replace(table, columns=columns, types=types)


def _looks_numeric(cells: list[str]) -> bool:
    filled = [cell for cell in cells[:: -(-len(cells) // 1000)] if cell.lower() not in _GAPS]
    filled = filled or [cell for cell in cells if cell.lower() not in _GAPS]
    amounts = sum(
        cell.lower() in numbers.TRUTH
        or bool(_AMOUNT.fullmatch(cell) and not _DOTTED_DATE.fullmatch(cell))
        for cell in filled
    )
    return 2 * amounts >= len(filled) > 0


def _is_left_out(table: Cells, name: str, numeric: bool) -> bool:
    cells = table.columns[name]
    empty = (
        {c.lower() for c in cells} <= _GAPS if isinstance(cells, list) else not np.ma.count(cells)
    )
    if is_id_name(name) or empty:
        return True
    if len(cells) < column_types.ROWS_TO_JUDGE:
        return False
    if not numeric:
        return column_types.has_many_values(table, name)
    return column_types.counts_up(column_types.first_numbers(table, name, "point"))


def _numbers(table: Cells, name: str, decimal: str) -> np.ndarray:
    cells = table.columns[name]
    values = (
        numbers.plain_numbers(cells, decimal)
        if isinstance(cells, list)
        else np.ma.filled(cells.astype(np.float64), np.nan)
    )
    for row in np.flatnonzero(~(np.abs(values) <= np.finfo(np.float32).max)):
        remedy = "a model of format version 1 takes no other; train again"
        table.bad.add(row, f"{quoted(name)} is no bare number", remedy=remedy)
    return values
