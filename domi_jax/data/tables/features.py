"""A table's input columns as one float32 matrix, and back."""

import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from domi_jax.core.encoding import Encoding, InputColumn
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows, joined, listed, quoted
from domi_jax.data.tables import dates
from domi_jax.data.tables.columns import (
    Cells,
    Column,
    is_gap,
    notice_lookalikes,
    value_key,
)
from domi_jax.data.tables.judging import MAX_CATEGORIES
from domi_jax.data.tables.numbers import amount_text
from domi_jax.data.tables.values import Parsed

_UNSEEN = "(unseen)"


def encode(
    table: Cells, parsed: list[Parsed], rows: np.ndarray, known: Encoding | None
) -> tuple[np.ndarray, Encoding]:
    """`rows` in the encoding `known`, or else in one that is fitted to them."""
    contents = [
        _category_cells(table, name, rows) if values is None else values[rows]
        for name, _, values in parsed
    ]
    encoding = known
    if encoding is None:
        columns = tuple(map(_completed, [table.place] * len(parsed), parsed, contents))
        width = sum(len(column.parts) + column.flagged for column in columns)
        encoding = Encoding("vectors", (width,), columns)
    x, filled = np.zeros((len(rows), *encoding.shape), np.float32), []
    for (column, place), content in zip(encoding.places(), contents, strict=True):
        if isinstance(content, list):
            positions = _positions(f"{table.place}: column {quoted(column.name)}", content, column)
            x[positions >= 0, place.start + positions[positions >= 0]] = 1
            continue
        gaps = np.isnan(content)
        x[:, place] = (
            content[:, None] if column.kind == "number" else dates.date_parts(column, content)
        )
        if gaps.any():
            x[gaps, place] = column.fill or 0
            filled.append(f"{quoted(column.name)} ({gaps.sum():,})")
        if column.flagged:
            x[:, place.stop] = gaps
    if filled:
        how = "filled with the training rows' median" + ", and flagged" * (known is None)
        notices.warning("%s: missing values are %s: %s", table.place, how, joined(filled))
    if known is None:
        encoding = encoding.fitted(x, np.arange(len(x)))
        x = encoding.filled(x)
    return x, encoding


def decode(x: np.ndarray, encoding: Encoding, place: str) -> Cells:
    """A table that `encoding` would turn into `x`, ready for another encoding."""
    columns: dict[str, Column] = {}
    for column, span in encoding.places():
        parts = x[:, span]
        gaps = x[:, span.stop] == 1 if column.flagged else np.zeros(len(x), bool)
        if column.kind == "category":
            positions = np.where(parts.any(axis=1), parts.argmax(axis=1), -1)
            cells = np.array([*column.categories, _UNSEEN], object)[positions].tolist()
        elif column.kind != "number":
            cells = dates.date_texts(column, parts)
        elif column.unit:
            cells = [amount_text(value, column.unit) for value in parts[:, 0].tolist()]
        else:
            # Through its shortest text, so that 0.1 is still the category "0.1".
            exact = parts[:, 0].astype(str).astype(np.float64)
            columns[column.name] = np.ma.array(exact, mask=gaps)
            continue
        columns[column.name] = ["" if gap else cell for cell, gap in zip(cells, gaps, strict=True)]
    return Cells(columns, BadRows(place, "index", np.arange(len(x))), Path())


def _category_cells(table: Cells, name: str, rows: np.ndarray) -> list[str]:
    text = table.text(name)
    return [unicodedata.normalize("NFC", text[row]) for row in rows.tolist()]


def _completed(place: str, parsed: Parsed, content: list[str] | np.ndarray) -> InputColumn:
    if not isinstance(content, list):
        return replace(parsed.column, flagged=bool(np.isnan(content).any()))
    categories, place = tuple(sorted(set(content))), f"{place}: column {quoted(parsed.name)}"
    if len(categories) > MAX_CATEGORIES:
        raise DomiError(f"{place} has {len(categories):,} categories; {MAX_CATEGORIES:,} at most")
    notice_lookalikes(place, categories)
    return replace(parsed.column, categories=categories)


def _positions(place: str, cells: list[str], column: InputColumn) -> np.ndarray:
    """Each cell's category, or -1. Another spelling of exactly one category is that category."""
    position = {category: index for index, category in enumerate(column.categories)}
    spellings: dict[str, list[str]] = {}
    for category in column.categories:
        spellings.setdefault(_spelling(category), []).append(category)
    unseen, respelt = [], []
    for cell in sorted(set(cells) - position.keys()):
        if len(alike := spellings.get(_spelling(cell), [])) == 1:
            position[cell] = position[alike[0]]
            respelt.append(f"{quoted(cell)} as {quoted(alike[0])}")
        else:
            unseen.append(cell)
    if respelt:
        notices.warning("%s: read %s", place, joined(respelt, 5))
    if unseen:
        notices.warning("%s has new categories, encoded as zeros: %s", place, listed(unseen))
    return np.fromiter((position.get(cell, -1) for cell in cells), np.int64, len(cells))


def _spelling(cell: str) -> str:
    """pandas turns NA into a gap and 007 into 7, so a frame's cells differ from its file's."""
    key = value_key(cell)
    return "" if is_gap(cell) else str(int(key)) if key.isdecimal() and len(key) < 19 else key
