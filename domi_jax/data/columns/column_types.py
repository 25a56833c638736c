"""What each column of a table is: a number, a date, a time, a category, or of no use."""

import re

import numpy as np

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import joined, quoted
from domi_jax.core.progress import notices
from domi_jax.core.spellings import SMILES
from domi_jax.data.columns import dates, numbers
from domi_jax.data.columns.cells import Cells, ColumnKind, evenly_spaced, is_id_name, is_missing
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.options import LoadOptions

MAX_CATEGORIES = 1000
FEW_VALUES = 20  # so many different values can always be categories
MIN_ROWS_TO_JUDGE = 8  # in fewer rows, values may all differ or count up by chance
_ROWS_CHECKED_FOR_COUNTING = 1000
_ZERO_PADDED = r"0\p{Nd}+"


def choose_columns(
    table: Cells,
    candidates: list[str],
    options: LoadOptions,
    keep_numbers: bool = False,
    allow_none: bool = False,
) -> dict[str, ColumnKind]:
    """The input columns among `candidates`, each with the kind that most of its cells have.

    Args:
        keep_numbers: keep even those numeric columns that look like IDs or row numbers.
        allow_none: finding no column is no error, as beside a text that an encoder reads.
    """
    categorical = table.matching(options.categorical_columns, "categorical_columns")
    chosen: dict[str, ColumnKind] = {}
    left_out = {}
    kinds: dict[str, ColumnKind] = {
        n: "category" if n in categorical else column_kind(table, n) for n in candidates
    }
    table.find_distinct(name for name in candidates if kinds[name] == "category")
    for name, kind in kinds.items():
        if table.typed(name).ticked:  # however many combinations there are, the boxes are few
            chosen[name] = "category"
            continue
        asked_for = options.feature_columns is not None or name in categorical
        asked_for |= keep_numbers and kind == "number" and not _is_empty(table, name)
        is_code = kind == "number" and has_zeros_in_front(table, name)
        can_judge = len(table.columns[name]) >= MIN_ROWS_TO_JUDGE
        if is_code and not (can_judge and has_many_values(table, name)):
            kind, reason = "category", "an ID" if is_id_name(name) and not asked_for else ""
        elif is_code and not asked_for:
            reason = "codes with zeros in front, too many for categories"
        elif kind == "category" and _differs_in_every_row(table, name):
            reason = _describe_text(table.sample(name), options)
            if name in categorical or name in map(table.find, options.feature_columns or ()):
                raise DomiError(
                    f"{table.place_of(name)} has other text in every row, so categories of it "
                    f"would teach nothing; it is {reason}"
                )
        else:
            reason = "" if asked_for else _reason_to_leave_out(table, name, kind, options)
        if reason:
            left_out[name] = reason
        else:
            chosen[name] = kind
    if not (chosen or allow_none):
        why = f" ({_describe_left_out(left_out)})" if left_out else ""
        raise DomiError(f"{table.place} has no column of features, image paths or SMILES{why}")
    if left_out:
        notices.warning("%s: %s", table.place, _describe_left_out(left_out))
    return chosen


def column_kind(table: Cells, name: str) -> ColumnKind:
    """The kind that the format declares, or else the one that most cells have."""
    if declared := table.typed(name).kind:
        return declared
    cells = table.columns[name]
    if not dates.is_date_name(name):  # under such a name, 20240131 is a date
        if not isinstance(cells, TextColumn):
            return "number"
        values = numbers.python_floats(evenly_spaced(cells, 100), "point")
        if values is not None and np.isfinite(values).mean() > 0.75:
            return "number"
    sample = table.sample(name)
    if dates.looks_like_dates(name, sample):
        return "date"
    if not isinstance(cells, TextColumn) or numbers.looks_numeric(sample):
        return "number"
    return "time" if dates.looks_like_times(sample) else "category"


def looks_like_smiles(sample: list[str]) -> bool:
    molecules = sum(bool(SMILES.fullmatch(cell) and re.search("[Cc]", cell)) for cell in sample)
    return molecules >= 0.8 * len(sample) > 0


def has_zeros_in_front(table: Cells, name: str) -> bool:
    """Whether it holds only digits, with cells such as 0060. Those are codes, not quantities."""
    cells = table.columns[name]
    if not isinstance(cells, TextColumn) or not all(map(_is_digits_or_missing, cells[:20])):
        return False
    padded = cells.take(cells.starts_with("0") & (cells.sizes > 1))
    if not padded.matches(_ZERO_PADDED).any():
        return False
    return all(map(_is_digits_or_missing, cells.take(~cells.matches(r"\d*")).distinct))


def _is_digits_or_missing(cell: str) -> bool:
    return cell.isdecimal() or is_missing(cell)


def has_many_values(table: Cells, name: str) -> bool:
    """Whether it has too many different values to be a category."""
    rows, distinct = len(table.columns[name]), table.text_column(name).distinct_count
    return distinct == rows or distinct > min(max(rows / 2, FEW_VALUES), MAX_CATEGORIES)


def first_numbers(table: Cells, name: str, decimal: str) -> np.ndarray:
    """The top of a column as numbers: enough of it to see whether it counts the rows."""
    first = table.columns[name][:_ROWS_CHECKED_FOR_COUNTING]
    return numbers.plain_numbers(first, decimal) if isinstance(first, list) else first


def counts_up(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(np.all(np.diff(values) == 1))


def counts_rows(table: Cells, name: str) -> bool:
    """Whether the column is a row number: whole numbers that rise by 1."""
    top = table.columns[name][:2]
    # The table's decimal mark is settled only after its columns are, so try both.
    for decimal in ("point", "comma"):
        first, second = (numbers.plain_number(c, decimal) if isinstance(c, str) else c for c in top)
        starts_so = second == 1.0 + first and first % 1 == 0  # spares reading most columns
        if starts_so and counts_up(first_numbers(table, name, decimal)):
            return True
    return False


def _is_empty(table: Cells, name: str) -> bool:
    first = table.columns[name][0]
    first_is_filled = not is_missing(first) if isinstance(first, str) else bool(np.isfinite(first))
    return not first_is_filled and not table.sample(name)


def _differs_in_every_row(table: Cells, name: str) -> bool:
    """Or in nearly every row: one-hot columns of it would be close to an identity matrix."""
    cells = table.text_column(name)
    filled = np.count_nonzero(cells.sizes)
    most = 0.95 * filled + (filled < len(cells))  # the empty cell is one of the distinct
    return bool(filled >= MIN_ROWS_TO_JUDGE and cells.has_more_distinct_than(most))


def _reason_to_leave_out(table: Cells, name: str, kind: ColumnKind, options: LoadOptions) -> str:
    """In words, or "" if there is none."""
    if is_id_name(name):
        return "an ID"
    if _is_empty(table, name):
        return "empty"
    if len(table.columns[name]) < MIN_ROWS_TO_JUDGE:
        return ""
    if kind == "number" and counts_rows(table, name):
        return "a row number"
    if kind == "category" and has_many_values(table, name):
        return _describe_text(table.sample(name), options)
    return ""


def _describe_text(sample: list[str], options: LoadOptions) -> str:
    """What a column of ever different texts may be, and the option that would read it."""
    if looks_like_smiles(sample):
        return f"probably SMILES: see {keyword('smiles_column')}"
    remedy = keyword("encoder", "minilm") if options.encoder is None else keyword("text_columns")
    return f"an ID or free text: {remedy} reads text"


def _describe_left_out(reasons: dict[str, str]) -> str:
    columns = joined([f"{quoted(name)} ({reason})" for name, reason in reasons.items()])
    # The reasons of `_describe_text` name an option of their own.
    has_remedy = [reason.startswith(("an ID or", "probably")) for reason in reasons.values()]
    remedy = "" if all(has_remedy) else f"; {keyword('feature_columns')} overrides"
    if remedy and any(has_remedy):
        remedy += " for the others"
    return f"left out of the features: {columns}{remedy}"
