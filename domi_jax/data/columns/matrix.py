"""A table's input columns as one float32 matrix."""

import unicodedata
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from domi_jax.core.arrays import columns_losing_digits, float32_offset, have_narrow_range
from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import joined, listed, quoted
from domi_jax.core.labels import unify_spellings
from domi_jax.core.progress import notices
from domi_jax.core.spellings import name_key, value_key
from domi_jax.data.columns import dates
from domi_jax.data.columns.cells import Cells, as_text, is_missing, notice_lookalikes
from domi_jax.data.columns.column_types import MAX_CATEGORIES
from domi_jax.data.columns.parsing import Parsed

_LOST = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>")  # by pandas


Fit = Callable[[str, InputColumn, Any], InputColumn]


class Encoded(NamedTuple):
    """`exact` has the columns that float32 cannot give back, for the same rows."""

    x: np.ndarray
    encoding: Encoding
    exact: dict[str, np.ndarray]


def encode(
    table: Cells,
    parsed: list[Parsed],
    rows: np.ndarray,
    known: Encoding | None,
    fit: Fit | None = None,
    exact_names: bool = False,
) -> Encoded:
    """`rows` in the encoding `known`, or else in one whose columns `fit` makes from them."""
    fit = fit or fit_column
    every = len(rows) == len(table.bad.origins)
    contents = [
        _category_cells(table, name, rows) if values is None else values if every else values[rows]
        for name, _, values in parsed
    ]
    encoding, exact, filled = known, {}, []
    if encoding is None:
        if not exact_names:
            contents = list(map(_one_spelling, parsed, contents))
        pairs = zip(parsed, contents, strict=True)
        columns = tuple(fit(table.place, each.column, content) for each, content in pairs)
        encoding = Encoding("vectors", (0,), columns)
        encoding = replace(encoding, shape=(encoding.width,))
    x = np.zeros((encoding.width, len(rows)), np.float32).T  # written a column at a time
    for (column, place), content in zip(encoding.places(), contents, strict=True):
        if isinstance(content, list):
            positions = _positions(f"{table.place}: column {quoted(column.name)}", content, column)
            x[positions >= 0, place.start + positions[positions >= 0]] = 1
            continue
        if column.kind == "number":
            x[:, place.start] = content - column.offset if column.offset else content
            if column.offset or _is_fragile(content):
                exact[column.name] = content
        else:
            x[:, place], exact[column.name] = dates.date_parts(column, content), content
        if (known or column.flagged) and (gaps := np.isnan(content)).any():
            x[gaps, place] = column.fill or 0
            x[gaps, place.stop : place.stop + column.flagged] = 1
            filled.append(f"{quoted(column.name)} ({gaps.sum():,})")
    if filled:
        how = "filled with the training rows' median" + ("" if known else ", and flagged")
        notices.warning("%s: missing values are %s: %s", table.place, how, joined(filled))
    encoding = known or encoding.fitted(x, np.arange(len(x)))
    return Encoded(np.ascontiguousarray(x if known else encoding.filled(x)), encoding, exact)


def _one_spelling(column: Parsed, content: Any) -> Any:
    if not isinstance(content, list):
        return content
    return unify_spellings(np.array(content, object), f"values of {quoted(column.name)}").tolist()


def _is_fragile(values: np.ndarray) -> bool:
    """The ends of a column tell at once that most are not."""
    return bool(
        columns_losing_digits(values[[0, -1], None]) and columns_losing_digits(values[:, None])
    )


def _category_cells(table: Cells, name: str, rows: np.ndarray) -> list[str]:
    text = table.text(name)
    if getattr(table.columns[name], "dtype", None) == np.float32:  # 0.1, and not 0.100000001
        text = [cell and as_text(float(str(np.float32(cell)))) for cell in text]
    return [unicodedata.normalize("NFC", text[row]) for row in rows.tolist()]


def fit_column(place: str, column: InputColumn, content: Any) -> InputColumn:
    """With the categories, the span of dates, the offset and the flag that its cells need."""
    if isinstance(content, list):
        categories, place = tuple(sorted(set(content))), f"{place}: column {quoted(column.name)}"
        if len(categories) > MAX_CATEGORIES:
            raise DomiError(
                f"{place} has {len(categories):,} categories; {MAX_CATEGORIES:,} at most"
            )
        notice_lookalikes(place, categories)
        return replace(column, categories=categories)
    least, most = content.min(), content.max()
    if flagged := bool(least != least):
        least, most = np.fmin.reduce(content), np.fmax.reduce(content)
    if column.kind == "date":
        column = dates.date_column(column, content)
        if least < column.span[0] or most > column.span[1]:
            notices.warning(
                "%s: in column %s, a date far from all others is taken for a placeholder",
                *(place, quoted(column.name)),
            )
    elif column.kind == "number" and have_narrow_range(least, most):
        column = replace(column, offset=float32_offset(content))
    return replace(column, flagged=True) if flagged else column


def _positions(place: str, cells: list[str], column: InputColumn) -> np.ndarray:
    """Each cell's category, or -1. Another spelling of exactly one category is that category."""
    position = {category: index for index, category in enumerate(column.categories)}
    spellings: dict[str, list[str]] = {}
    same_name: dict[str, list[str]] = {}
    for category in column.categories:
        spellings.setdefault(_spelling(category), []).append(category)
        same_name.setdefault(name_key(category), []).append(category)
    unseen, read_as = [], []
    for cell in sorted(set(cells) - position.keys()):
        alike = spellings.get(_spelling(cell), []) or same_name.get(name_key(cell), [])
        if is_missing(cell):  # "none" is a category of its own, and no other word for "?"
            same = [own for own in alike if value_key(own) == value_key(cell)]
            alike = same or [own for own in alike if not own or (not cell and own in _LOST)]
        if len(alike) == 1:
            position[cell] = position[alike[0]]
            read_as.append(f"{quoted(cell)} as {quoted(alike[0])}")
        else:
            unseen.append(cell)
    if read_as:
        notices.warning("%s: read %s", place, joined(read_as, 5))
    if unseen:
        notices.warning("%s has new categories, encoded as zeros: %s", place, listed(unseen))
    return np.fromiter((position.get(cell, -1) for cell in cells), np.int64, len(cells))


def _spelling(cell: str) -> str:
    """pandas turns NA into a gap and 007 into 7, so a frame's cells differ from its file's."""
    key = value_key(cell)
    return "" if is_missing(cell) else str(int(key)) if key.isdecimal() and len(key) < 19 else key
