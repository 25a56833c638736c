"""How tables were read for selections and models of the format versions 1 to 4.

In version 4, ticked boxes such as 1,3 were numbers, and a photo counted once for each of its rows.
In version 3, codes with zeros in front were numbers, and years of two digits were 1969 to 2068.
In version 2, only numbers kept their type. Everything else became text, and was judged as in a CSV.
In version 1, a column was numbers or categories, and any cell but a bare number made its row bad.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from domi_jax.core.arrays import as_inputs
from domi_jax.core.data import DomainData
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.core.missing import OFF
from domi_jax.core.types import Frame
from domi_jax.data.columns import column_types, dates, digits, matrix, numbers
from domi_jax.data.columns.arrow import frame_cells
from domi_jax.data.columns.cells import Cells, Column, DeclaredType, evenly_spaced, is_id_name
from domi_jax.data.columns.frames import all_rows, column_names, encode_cells
from domi_jax.data.columns.parsing import FLOAT32_MAX, ParsedColumn, parse_training_columns
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import ReadRequest
from domi_jax.data.tables.grid import without_margins
from domi_jax.data.tables.roles import TableReader

VERSION1_MAX_NAME_LENGTH = 500  # of a domain or a label
_VERSION1_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "inf", "-inf"}
_VERSION1_AMOUNT = re.compile(
    rf"[-+−(<>~'$€£¥\s]*[.,]?\d[\d.,{digits.SPACERS}]*([eE][-+]?\d+)?"
    r"(\s*[-%$€£¥)]|\s[^\W\d]{1,3})?"
)
_DOTTED_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.(\d\d|\d{4})")
_WAS_TEXT = re.compile(r"-?\d+ days?,? .*|\d{4,}:\d\d:\d\d.*")  # durations, and EXIF's dates


def with_names_as_typed(options: LoadOptions) -> LoadOptions:
    """No code stood for a missing value, and every spelling was a name of its own."""
    return replace(options, missing_values=(OFF,), exact_names=True)


def read_table(table: Cells, request: ReadRequest, version: int) -> DomainData:
    if version >= 3:
        kind = _Version4Reader if version == 4 else _Version3Reader
        return kind(without_margins(table), request).read()
    if request.options.smiles_column:  # molecules could have no further columns
        request = request.with_options(feature_columns=None)
    reader = (
        _Version1Reader(_untyped(table), request)
        if version == 1
        else _Version2Reader(_untyped(without_margins(table)), request)
    )
    if request.options.feature_columns is not None and len(reader.candidates()) > 1:
        return reader.with_features()  # even if one of them holds SMILES
    return reader.read()


def encode_frame(frame: Frame, version: int, today: Encoding) -> matrix.EncodedColumns:
    """In version 2, `DomainData` took a frame as an array if NumPy could make numbers of it."""
    kinds = {getattr(kind, "kind", "") for kind in getattr(frame, "dtypes", ())}
    if version == 2 and not kinds & {"m", "M"}:
        with suppress(DomiError):
            x = np.asarray(as_inputs(frame))
            columns = tuple(InputColumn(str(name).strip()) for name in column_names(frame))
            return matrix.EncodedColumns(x, Encoding("vectors", x.shape[1:], columns), {})
    table = frame_cells(frame, "x", with_index=False)
    if version == 4:
        return encode_cells(table, today.missing_values or None, today.exact_names)
    table = _untyped(table) if version == 2 else table
    fit = _version2_fit_column if version == 2 else matrix.fit_column
    options = with_names_as_typed(LoadOptions())
    parsed, _ = _version3_parse(table, list(table.columns), options, keep_numbers=True)
    return matrix.encode(table, parsed, all_rows(table), None, fit, exact_names=True)


def _version3_parse(
    table: Cells, candidates: list[str], options: LoadOptions, **choosing: bool
) -> tuple[list[ParsedColumn], str | None]:
    """Codes with zeros in front were numbers, and years of two digits were 1969 to 2068."""
    categorical = table.matching(options.categorical_columns, "categorical_columns")
    unpadded: dict[str, Column] = {
        name: table.text_column(name).mapped(lambda cell: cell.lstrip("0") or cell[:1])
        for name in candidates
        if name not in categorical
        and column_types.has_zeros_in_front(table, name)
        and column_types.column_kind(table, name) == "number"
    }
    table = replace(table, columns=table.columns | unpadded)
    kinds = column_types.choose_columns(table, candidates, options, **choosing)
    parsed, decimal = parse_training_columns(table, kinds, options)
    for at, (name, column, _) in enumerate(parsed):
        if column.kind == "date" and table.typed(name).kind != "date":
            cells = table.text_column(name)
            _, days = dates.read_dates("", cells, column.date_order, column, dates.POSIX_MIDDLE)
            parsed[at] = ParsedColumn(name, column, days.values)
    return parsed, decimal


def _version2_fit_column(place: str, column: InputColumn, values: Column) -> InputColumn:
    """Placeholder dates counted in the span, and no number had an offset."""
    column = replace(matrix.fit_column(place, column, values), offset=0.0)
    if column.kind == "date" and not isinstance(values, TextColumn):
        return dates.with_span_and_cycles(column, np.unique(values[~np.isnan(values)]))
    return column


class _Version4Reader(TableReader):
    """Each row that named a photo was an example of its own."""

    @staticmethod
    def joined_rows(place: str, data: DomainData) -> DomainData:
        return data


class _Version3Reader(_Version4Reader):
    """A labelling tool's columns were like any others, and no column held the images' folders."""

    bookkeeping_columns: dict[str, str] = {}  # noqa: RUF012

    def image_paths(self, column: str, root: Path) -> tuple[list[str], str | None]:
        return self.table.text(column), None

    def without_rejected_labels(self) -> Cells:
        return self.table

    def parse_columns(
        self, table: Cells, candidates: list[str], allow_none: bool
    ) -> tuple[list[ParsedColumn], str | None]:
        return _version3_parse(table, candidates, self.options, allow_none=allow_none)


class _Version2Reader(_Version3Reader):
    fit_column = staticmethod(_version2_fit_column)


class _Version1Reader(_Version2Reader):
    """A row needed a domain and a label, and a column held bare numbers or categories."""

    def __init__(self, table: Cells, request: ReadRequest) -> None:
        super().__init__(table, request)
        names = () if request.needs == "inputs" else (self.domain_column, self.label_column)
        for name in filter(None, names):
            for row, cell in enumerate(table.text(name)):
                if not 0 < len(cell) <= VERSION1_MAX_NAME_LENGTH:
                    table.bad.add(row, f"{quoted(name)} is {'too long' if cell else 'empty'}")

    def parse_columns(
        self, table: Cells, candidates: list[str], allow_none: bool
    ) -> tuple[list[ParsedColumn], str | None]:
        table, options = self.table, self.options  # even the cells of bad rows counted
        categorical = table.matching(options.categorical_columns, "categorical_columns")
        chosen = {}
        for name in candidates:
            cells = table.columns[name]
            numeric = name not in categorical and (
                not isinstance(cells, TextColumn) or _version1_looks_numeric(cells)
            )
            asked_for = options.feature_columns or name in categorical
            if asked_for or not _version1_leaves_out(table, name, numeric):
                chosen[name] = numeric
        numeric_names = [name for name, numeric in chosen.items() if numeric]
        decimal = options.decimal or numbers.decimal_mark(table, numeric_names) or "point"
        return [
            ParsedColumn(name, InputColumn(name), _version1_numbers(table, name, decimal))
            if numeric
            else ParsedColumn(name, InputColumn(name, "category"))
            for name, numeric in chosen.items()
        ], None


def _untyped(table: Cells) -> Cells:
    """The table as versions 1 and 2 got it from a typed format: only numbers kept their type."""
    columns: dict[str, Column] = {}
    types = {}
    for name, column in table.columns.items():
        source, kind = table.typed(name).source, table.typed(name).arrow_type
        if "tensor" in kind:
            continue
        if source is not None and kind.startswith("decimal"):
            column = source.cast("double").to_numpy(zero_copy_only=False)
        elif source is not None and "binary" in kind:
            cells = source.to_pylist()
            column = TextColumn((cell or b"").decode(errors="replace").strip() for cell in cells)
        elif kind.startswith(("date", "time", "bool")):
            column = table.text_column(name)
        if isinstance(column, TextColumn):
            sample = table.sample(name)
            if 2 * sum(bool(_WAS_TEXT.fullmatch(cell)) for cell in sample) > len(sample):
                types[name] = DeclaredType("category")
        columns[name] = (
            column
            if isinstance(column, TextColumn)
            else np.ma.masked_where(column != column, column)
        )
    return replace(table, columns=columns, types=types)


def _version1_looks_numeric(cells: TextColumn) -> bool:
    filled = [cell for cell in evenly_spaced(cells) if cell.lower() not in _VERSION1_MISSING]
    filled = filled or [cell for cell in cells if cell.lower() not in _VERSION1_MISSING]
    amounts = sum(
        cell.lower() in numbers.TRUTH
        or bool(_VERSION1_AMOUNT.fullmatch(cell) and not _DOTTED_DATE.fullmatch(cell))
        for cell in filled
    )
    return 2 * amounts >= len(filled) > 0


def _version1_leaves_out(table: Cells, name: str, numeric: bool) -> bool:
    cells = table.columns[name]
    empty = (
        {c.lower() for c in cells} <= _VERSION1_MISSING
        if isinstance(cells, TextColumn)
        else not np.ma.count(cells)
    )
    if is_id_name(name) or empty:
        return True
    if len(cells) < column_types.MIN_ROWS_TO_JUDGE:
        return False
    if not numeric:
        return column_types.has_many_values(table, name)
    return column_types.counts_up(column_types.first_numbers(table, name, "point"))


def _version1_numbers(table: Cells, name: str, decimal: str) -> np.ndarray:
    cells = table.columns[name]
    values = (
        numbers.plain_numbers(cells, decimal)
        if isinstance(cells, TextColumn)
        else np.ma.filled(cells.astype(np.float64), np.nan)
    )
    for row in np.flatnonzero(~(np.abs(values) <= FLOAT32_MAX)):
        remedy = "a model of format version 1 takes no other; train again"
        table.bad.add(row, f"{quoted(name)} is no bare number", remedy=remedy)
    return values
