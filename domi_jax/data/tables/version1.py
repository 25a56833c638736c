"""The input columns as they were read for selections and models of format version 1.

Then a column was numbers or categories, and any cell that was no bare number made its row bad.
Those files store no encoding, so only the same reading can tell which rows and columns they mean.
"""

import re

import numpy as np

from domi_jax.core.encoding import InputColumn
from domi_jax.data.bad_rows import quoted
from domi_jax.data.options import LoadOptions
from domi_jax.data.tables import judging, numbers
from domi_jax.data.tables.columns import Cells, is_id_name
from domi_jax.data.tables.values import Parsed

MAX_NAME_LENGTH = 500
_GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "inf", "-inf"}
_AMOUNT = re.compile(
    rf"[-+−(<>~'$€£¥\s]*[.,]?\d[\d.,{numbers.SPACERS}]*([eE][-+]?\d+)?"
    r"(\s*[-%$€£¥)]|\s[^\W\d]{1,3})?"
)
_DOTTED_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.(\d\d|\d{4})")


def read_columns(table: Cells, offered: list[str], options: LoadOptions) -> list[Parsed]:
    forced = table.matching(options.categorical_columns or (), "--categorical-columns")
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
    ]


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
    empty = {c.lower() for c in cells} <= _GAPS if isinstance(cells, list) else not cells.count()
    if is_id_name(name) or empty:
        return True
    if len(cells) < judging.ROWS_TO_JUDGE:
        return False
    if not numeric:
        return judging.has_many_values(table, name)
    return judging.counts_up(judging.first_numbers(table, name, "point"))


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
