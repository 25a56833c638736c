"""A table's numeric and categorical columns as one float32 matrix."""

import re
import unicodedata

import numpy as np

from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import listed, quoted
from domi_jax.data.loaded import Encoding
from domi_jax.data.options import LoadOptions
from domi_jax.data.tables.columns import Cells, column_key, notice_lookalikes
from domi_jax.data.tables.number_text import decimal_mark, is_gap, looks_numeric, parse_numbers

MAX_CATEGORIES = 1000
_ID_NAME = re.compile(
    r"(.*[_.-])?(id|uuid|guid)|id_.*|index|idx|row|row_?(id|no|number)|#|no\.|level_0"
    r"|unnamed:_\d+(\.\d+)?|index_level_\d+"
)
_CAMEL_ID = re.compile(r".*[a-z](Id|ID)")
_ROWS_TO_JUDGE = 8
_CAUSES_PER_ROW = 3


def choose_columns(table: Cells, offered: list[str], options: LoadOptions) -> dict[str, bool]:
    """The feature columns among `offered`, each with whether it is numeric."""
    forced = table.matching(options.categorical_columns or (), "--categorical-columns")
    chosen, left_out = {}, []
    for name in offered:
        column = table.columns[name]
        numeric = name not in forced and (not isinstance(column, list) or looks_numeric(column))
        asked_for = options.feature_columns is not None or name in forced
        if not asked_for and (reason := _reason_to_leave_out(table, name, numeric)):
            left_out.append(f"{quoted(name)} ({reason})")
        else:
            chosen[name] = numeric
    hint = f"left out of the features: {', '.join(left_out)}; --feature-columns overrides"
    if not chosen:
        why = f" ({hint})" if left_out else ""
        raise DomiError(f"{table.place} has no column of features, image paths or SMILES{why}")
    if left_out:
        notices.warning("%s: %s", table.place, hint)
    if categorical := [name for name, numeric in chosen.items() if not numeric]:
        notices.info("%s: one-hot encoded as categories: %s", table.place, listed(categorical))
    return chosen


def read_numbers(table: Cells, names: list[str], decimal: str | None) -> dict[str, np.ndarray]:
    """The columns `names` in float32. A cell that is no finite number makes its row bad."""
    decimal = decimal or decimal_mark(table, names)
    numbers = {}
    for name in names:
        column = table.columns[name]
        with np.errstate(over="ignore"):
            if isinstance(column, list):
                numbers[name] = parse_numbers(column, decimal).astype(np.float32)
            else:
                numbers[name] = np.ma.filled(column.astype(np.float32), np.nan)
        faulty = np.flatnonzero(~np.isfinite(numbers[name])).tolist()
        if len(faulty) == len(column) and isinstance(column, list) and any(column):
            raise DomiError(
                f"{table.place}: column {quoted(name)} holds values such as {quoted(max(column))} "
                "and no plain number; remove the units, or name it in --categorical-columns"
            )
        for row in faulty:
            if len(table.bad.causes.get(row, ())) < _CAUSES_PER_ROW:
                cell = "" if column[row] is np.ma.masked else str(column[row])
                fault = f"holds {quoted(cell)}, not a finite number" if cell else "is empty"
                table.bad.add(row, f"{quoted(name)} {fault}")
    return numbers


def encode(
    table: Cells,
    names: list[str],
    numbers: dict[str, np.ndarray],
    rows: np.ndarray,
    known: Encoding | None,
) -> tuple[np.ndarray, Encoding]:
    """`rows` of the columns `names`, one-hot where not in `numbers`, as in `known` if given."""
    blocks = []
    encoding: dict[str, tuple[str, ...] | None] = {}
    for name, categories in zip(
        names, known.values() if known else [None] * len(names), strict=True
    ):
        if name in numbers:
            blocks.append(numbers[name][rows, None])
        else:
            text = table.text(name)
            cells = [unicodedata.normalize("NFC", text[row]) for row in rows.tolist()]
            categories = categories or tuple(sorted(set(cells)))
            blocks.append(_one_hot(f"{table.place}: column {quoted(name)}", cells, categories))
        encoding[name] = categories
    return np.concatenate(blocks, axis=1, dtype=np.float32), encoding


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(column_key(name)) or _CAMEL_ID.fullmatch(name))


def _one_hot(place: str, cells: list[str], categories: tuple[str, ...]) -> np.ndarray:
    if len(categories) > MAX_CATEGORIES:
        raise DomiError(f"{place} has {len(categories):,} categories; {MAX_CATEGORIES:,} at most")
    notice_lookalikes(place, categories)
    position = {category: index for index, category in enumerate(categories)}
    if unseen := sorted(set(cells) - position.keys()):
        notices.warning("%s has new categories, encoded as zeros: %s", place, listed(unseen))
    positions = np.array([position.get(cell, -1) for cell in cells])
    return positions[:, None] == np.arange(len(categories))


def _reason_to_leave_out(table: Cells, name: str, numeric: bool) -> str | None:
    column = table.columns[name]
    if is_id_name(name):
        return "an ID"
    if all(map(is_gap, column)) if isinstance(column, list) else column.count() == 0:
        return "empty"
    if len(column) < _ROWS_TO_JUDGE:
        return None
    if numeric:
        values = (
            parse_numbers(column[:1000], "point") if isinstance(column, list) else column[:1000]
        )
        with np.errstate(invalid="ignore"):
            counts_rows = np.all(np.diff(values) == 1)
        return "a row number" if counts_rows else None
    distinct = len(set(table.text(name)))
    many = distinct == len(column) or distinct > min(max(len(column) / 2, 20), MAX_CATEGORIES)
    return "an ID or free text" if many else None
