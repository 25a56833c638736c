"""What each column of a table is: a number, a date, a time, a category, or of no use."""

import re
from typing import Any

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import joined, quoted
from domi_jax.core.progress import notices
from domi_jax.core.spellings import SMILES
from domi_jax.data.columns import dates, numbers
from domi_jax.data.columns.cells import Cells, is_id_name, is_missing
from domi_jax.data.options import LoadOptions

MAX_CATEGORIES = 1000
FEW_VALUES = 20
ROWS_TO_JUDGE = 8
ROWS_TO_COUNT = 1000
_PADDED = re.compile(r"0\d+")


def choose_columns(
    table: Cells,
    offered: list[str],
    options: LoadOptions,
    keep_numbers: bool = False,
    optional: bool = False,
) -> dict[str, str]:
    """The input columns among `offered`, each with the kind that most of its cells have.

    They are `optional` beside a column of text that an encoder reads.
    """
    forced = table.matching(options.categorical_columns or (), "categorical_columns")
    chosen, left_out, unnamed = {}, [], 0
    for name in offered:
        kind = "category" if name in forced else column_kind(table, name)
        asked_for = options.feature_columns is not None or name in forced
        asked_for |= keep_numbers and kind == "number" and not _is_empty(table, name)
        codes = kind == "number" and has_zeros_in_front(table, name)
        many = codes and len(table.columns[name]) >= ROWS_TO_JUDGE and has_many_values(table, name)
        if codes and not many:
            kind, reason = "category", "an ID" if is_id_name(name) and not asked_for else ""
        elif many and not asked_for:
            reason = "codes with zeros in front, too many for categories"
        elif kind == "category" and _differs_in_every_row(table, name):
            reason = _about_text(table.sample(name), options)
            if name in forced or name in map(table.find, options.feature_columns or ()):
                raise DomiError(
                    f"{table.place}: column {quoted(name)} has other text in every row, so "
                    f"categories of it would teach nothing; it is {reason}"
                )
        else:
            reason = "" if asked_for else _reason_to_leave_out(table, name, kind, options)
        if reason:
            left_out.append(f"{quoted(name)} ({reason})")
            unnamed += not reason.startswith(("an ID or", "probably"))
        else:
            chosen[name] = kind
    hint = f"left out of the features: {joined(left_out)}"
    if unnamed:
        hint += f"; {keyword('feature_columns')} overrides" + (
            " for the others" if unnamed < len(left_out) else ""
        )
    if not (chosen or optional):
        why = f" ({hint})" if left_out else ""
        raise DomiError(f"{table.place} has no column of features, image paths or SMILES{why}")
    if left_out:
        notices.warning("%s: %s", table.place, hint)
    return chosen


def looks_like_smiles(sample: list[str]) -> bool:
    molecules = sum(bool(SMILES.fullmatch(cell) and re.search("[Cc]", cell)) for cell in sample)
    return molecules >= 0.8 * len(sample) > 0


def has_zeros_in_front(table: Cells, name: str) -> bool:
    """Whether it holds only digits, and some cells such as 0060. No quantity is written so."""
    cells = table.columns[name]
    if not isinstance(cells, list) or not all(c.isdecimal() or is_missing(c) for c in cells[:20]):
        return False
    distinct = [cell for cell in set(cells) if not is_missing(cell)]
    return all(map(str.isdecimal, distinct)) and any(map(_PADDED.fullmatch, distinct))


def has_many_values(table: Cells, name: str) -> bool:
    """Whether it has too many different values to be a category."""
    rows, distinct = len(table.columns[name]), len(set(table.text(name)))
    return distinct == rows or distinct > min(max(rows / 2, FEW_VALUES), MAX_CATEGORIES)


def first_numbers(table: Cells, name: str, decimal: str) -> np.ndarray:
    first = table.columns[name][:ROWS_TO_COUNT]
    return numbers.plain_numbers(first, decimal) if isinstance(first, list) else first


def counts_up(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(np.all(np.diff(values) == 1))


def counts_rows(table: Cells, name: str) -> bool:
    """Under either decimal mark, since the table's is settled only after its columns are."""
    column: Any = table.columns[name]
    first, second = column[:2]
    if not isinstance(column, list):
        return bool(second == 1.0 + first and first % 1 == 0) and counts_up(column[:ROWS_TO_COUNT])
    marks = ("point", "comma")
    likely = (m for m in marks if counts_up(numbers.plain_numbers([first, second], m)))
    readings = (first_numbers(table, name, mark) for mark in likely)
    return any(counts_up(values) and values[0] % 1 == 0 for values in readings)


def column_kind(table: Cells, name: str) -> str:
    if typed := table.typed(name).kind:
        return typed
    cells = table.columns[name]
    if not dates.is_date_name(name):  # or else 20240131 is one
        if not isinstance(cells, list):
            return "number"
        plain = numbers.by_float(cells[:: -(-len(cells) // 100)], "point")
        if plain is not None and np.isfinite(plain).mean() > 0.75:
            return "number"
    sample = table.sample(name)
    if dates.looks_like_dates(name, sample):
        return "date"
    if not isinstance(cells, list) or numbers.looks_numeric(sample):
        return "number"
    return "time" if dates.looks_like_times(sample) else "category"


def _is_empty(table: Cells, name: str) -> bool:
    first = table.columns[name][0]
    filled = not is_missing(first) if isinstance(first, str) else bool(np.isfinite(first))
    return not filled and not table.sample(name)


def _differs_in_every_row(table: Cells, name: str) -> bool:
    """A few repeats and gaps aside, which would still leave an identity matrix."""
    filled = [cell for cell in table.text(name) if cell]
    return len(filled) >= ROWS_TO_JUDGE and len(set(filled)) > 0.95 * len(filled)


def _about_text(sample: list[str], options: LoadOptions) -> str:
    if looks_like_smiles(sample):
        return f"probably SMILES: see {keyword('smiles_column')}"
    remedy = keyword("encoder", "minilm") if options.encoder is None else keyword("text_columns")
    return f"an ID or free text: {remedy} reads text"


def _reason_to_leave_out(table: Cells, name: str, kind: str, options: LoadOptions) -> str:
    if is_id_name(name):
        return "an ID"
    if _is_empty(table, name):
        return "empty"
    if len(table.columns[name]) < ROWS_TO_JUDGE:
        return ""
    if kind == "number" and counts_rows(table, name):
        return "a row number"
    many = kind == "category" and has_many_values(table, name)
    return _about_text(table.sample(name), options) if many else ""
