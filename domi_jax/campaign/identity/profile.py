"""What is noted of a whole table when a round records some of its rows.

A row's own cells cannot show later whether a row that looks like it was there all along.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from domi_jax.campaign.identity.values import ColumnStyle, ColumnValues, SourceTable
from domi_jax.core.row_hashes import combine_codes, hash_codes, hex_digest, mix_bits
from domi_jax.data.columns.cells import is_id_name, is_missing
from domi_jax.data.columns.column_types import FEW_VALUES, MIN_ROWS_TO_JUDGE

SPELLING_MARGIN = 1e-12  # of a row that differs from another only in spelling, as 007 from 7
SUM_MODULUS = 2**40
_MAX_MARGIN = 1e9  # of a row that is like no other
_MAX_MARGIN_COLUMNS = 6  # fewer columns understate a margin, which errs on the safe side
_MAX_DOMAINS = 5000  # of which a sum is stored
_MIN_NUMERIC_CODE = 1000  # smaller numbers that all differ are more likely counts or measurements
_LAST_DIGITS = re.compile(r"(\d{1,15})\D*$")


class TableProfile(NamedTuple):
    """What the whole table was like when some rows were recorded. The field names are stored.

    Attributes:
        ids: the columns that numbered its rows, or that named each and are called IDs.
        sturdy: the other columns that had no digits or seconds to lose.
        order: a digest of those columns over all rows, which shows whether any row has moved.
        margins: per recorded row, the distance to the nearest other row, `ids` aside, in units of
            `ColumnStyle.scaled`. It is 0 if there was an equal row.
        copies: per recorded row, how many equal rows stood above it.
        twins: per recorded row, how many rows were equal to it, itself included.
        codes: the other columns in which nearly every row had a code or a text of its own, each
            with the positions of the recorded rows that had none.
        neighbours: for each of the `ids` and `codes` that counted the rows, its
            `neighbour_digests` of the recorded rows.
        sums: the `sums_by_value` of the domain's column, and of each column with few values.
    """

    styles: dict[str, ColumnStyle]
    ids: list[str]
    sturdy: list[str]
    order: str
    margins: list[float]
    copies: list[int]
    twins: list[int] = []  # noqa: RUF012
    codes: dict[str, list[int]] = {}  # noqa: RUF012
    neighbours: dict[str, list[str]] = {}  # noqa: RUF012
    sums: dict[str, dict[str, int]] = {}  # noqa: RUF012


def profile_table(table: SourceTable, rows: np.ndarray) -> TableProfile:
    """The profile to store with those `rows`."""
    row_count = len(table.rows)
    columns = {name: table.values(name) for name in table.columns}
    # An empty column identifies nothing, and may be filled in later.
    columns = {name: values for name, values in columns.items() if not values.is_empty}
    ids = [name for name, values in columns.items() if _is_id(table, name, values)]
    contents = {name: values for name, values in columns.items() if name not in ids}
    sturdy = [name for name, values in contents.items() if values.survives_rounding]
    hashes = row_hashes(contents.values(), row_count)
    margins, copies = _margins(list(contents.values()), rows, row_count), np.zeros(len(rows), int)
    twins = [1] * len(rows)
    for position in np.flatnonzero(margins < SPELLING_MARGIN).tolist():
        equal_rows = np.flatnonzero(hashes == hashes[rows[position]])
        if len(equal_rows) > 1 and table.are_equal(equal_rows, list(contents)):
            margins[position], copies[position] = 0, equal_rows.searchsorted(rows[position])
            twins[position] = len(equal_rows)
        else:
            margins[position] = SPELLING_MARGIN
    codes = {
        name: _without_own_code(table, name, values, rows)
        for name, values in contents.items()
        if name != table.domain_column and _holds_codes(name, values)
    }
    counters = {name: running_numbers(table, name, columns[name]) for name in [*ids, *codes]}
    with_few_values = [
        name
        for name, values in contents.items()
        if _has_few_values(values, _MAX_DOMAINS if name == table.domain_column else FEW_VALUES)
    ]
    return TableProfile(
        styles={name: values.style for name, values in columns.items()},
        ids=ids,
        sturdy=sturdy,
        order=order_digest([columns[name] for name in sturdy], row_count),
        margins=[float(f"{margin:.3g}") for margin in margins],
        copies=copies.tolist(),
        twins=twins,
        codes=codes,
        neighbours={
            name: neighbour_digests(numbers, hashes, rows)
            for name, numbers in counters.items()
            if numbers is not None
        },
        sums=sums_by_value(contents, with_few_values),
    )


def row_hashes(columns: Iterable[ColumnValues], row_count: int) -> np.ndarray:
    return combine_codes((values.exact_codes for values in columns), row_count)


def running_numbers(table: SourceTable, name: str, values: ColumnValues) -> np.ndarray | None:
    """Each row's number, if the column counts the rows without a gap, as in 3 1 2 or S01 S02."""
    numbers = values.numbers
    if not values.is_number.all():
        matches = map(_LAST_DIGITS.search, (text[-40:] for text in table.texts(name)))
        numbers = np.array([int(match[1]) if match else np.nan for match in matches])
    return numbers if np.all(np.diff(np.sort(numbers)) == 1) else None


def neighbour_digests(numbers: np.ndarray, hashes: np.ndarray, rows: np.ndarray) -> list[str]:
    """Of the rows numbered just before and after each of `rows`; "" for the first and the last."""
    in_order, ranks = hashes[np.argsort(numbers)], (numbers[rows] - numbers.min()).astype(int)
    return [
        hex_digest(in_order[[rank - 1, rank + 1]].astype("<u8").tobytes())[:8]
        if 0 < rank < len(numbers) - 1
        else ""
        for rank in ranks.tolist()
    ]


def sums_by_value(
    columns: Mapping[str, ColumnValues], names: Iterable[str]
) -> dict[str, dict[str, int]]:
    """For each value of those columns, by `value_name`, a sum over the other cells of its rows.

    A value that was only renamed hands its sum on to the new name, however the rows are sorted.
    """

    def term(name: str) -> np.ndarray:
        return mix_bits(columns[name].exact_codes ^ hash_codes([name.encode(errors="replace")]))

    totals, sums = sum(map(term, columns)), {}
    for name in names:
        values, groups = np.unique(columns[name].exact_codes, return_inverse=True)
        by_value = np.zeros(len(values), np.uint64)
        np.add.at(by_value, groups, mix_bits(totals - term(name)))
        keys = map(value_name, values.tolist())
        sums[name] = dict(zip(keys, (by_value % SUM_MODULUS).tolist(), strict=True))
    return sums


def value_name(code: int) -> str:
    """A hash as a short key in JSON."""
    return hex_digest(str(code).encode())[:10]


def _has_few_values(values: ColumnValues, limit: int) -> bool:
    codes = values.exact_codes  # the first rows spare sorting most columns
    return len(np.unique(codes[: 10 * limit])) <= limit and len(np.unique(codes)) <= limit


def _holds_codes(name: str, values: ColumnValues) -> bool:
    if values.style.kind == "number":
        is_large = np.median(values.numbers) >= _MIN_NUMERIC_CODE
        if np.any(values.numbers % 1) or not (is_large or is_id_name(name)):
            return False
    elif values.style.kind != "text":
        return False
    distinct = len(np.unique(values.exact_codes))
    return distinct >= MIN_ROWS_TO_JUDGE and distinct > 0.95 * len(values.codes)


def _without_own_code(
    table: SourceTable, name: str, values: ColumnValues, rows: np.ndarray
) -> list[int]:
    _, groups, counts = np.unique(values.exact_codes, return_inverse=True, return_counts=True)
    is_empty = np.array(list(map(is_missing, table.texts(name, rows))), bool)
    return np.flatnonzero((counts[groups[rows]] > 1) | is_empty).tolist()


def _is_id(table: SourceTable, name: str, values: ColumnValues) -> bool:
    if len(values.codes) < 2 or len(np.unique(values.exact_codes)) < len(values.codes):
        return False
    if is_id_name(name):
        return True
    if values.style.kind == "text" and len(values.codes) >= MIN_ROWS_TO_JUDGE:
        is_code = " " not in table.texts(name, np.arange(1))[0]
        return is_code and running_numbers(table, name, values) is not None
    return values.style.kind == "number" and bool(np.all(np.diff(values.numbers) == 1))


def order_digest(columns: list[ColumnValues], row_count: int) -> str:
    """Of the first `row_count` rows, so that rows which were appended since do not matter."""
    codes = combine_codes((values.exact_codes[:row_count] for values in columns), row_count)
    return hex_digest(codes.astype("<u8").tobytes())[:16]


def _margins(columns: list[ColumnValues], rows: np.ndarray, row_count: int) -> np.ndarray:
    """For each of `rows`, the largest difference in any column from its nearest other row."""
    from scipy.spatial import KDTree  # slow to import

    # Rounding can never make rows equal that are in different groups.
    codes = (c.exact_codes if c.survives_rounding else c.text_codes for c in columns)
    _, groups = np.unique(combine_codes(codes, row_count), return_inverse=True)
    rivals = np.flatnonzero(np.isin(groups, groups[rows]))
    roundable = [column for column in columns if not column.survives_rounding]
    roundable.sort(key=lambda column: -len(np.unique(column.numbers[rivals[:1000]])))
    axes = [column.style.scaled(column.numbers) for column in roundable[:_MAX_MARGIN_COLUMNS]]
    points = np.stack([_MAX_MARGIN * groups, *axes], axis=1)
    distances, _ = KDTree(points[rivals]).query(points[rows], [2], p=np.inf)
    return np.minimum(distances[:, 0], _MAX_MARGIN)
