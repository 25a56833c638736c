"""Which labels may be scored, and the keys that come from a row's content.

Without a campaign's folder, nothing records which rows were drawn at random, so a key sets those
aside. The sheets of version 1 hold such keys too, so these rules must not change.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import listed
from domi_jax.core.row_hashes import digest_codes, mixed
from domi_jax.core.spellings import column_key
from domi_jax.data.columns import column_types, numbers
from domi_jax.data.columns.cells import Cells, as_text, is_id_name, is_missing
from domi_jax.data.images.rows import ImageRows

AT_RANDOM_EVERY = 4
"""One row in so many is set aside by its key. It is only ever drawn at random, never chosen, so
those that get a label are a fair sample to score on."""

_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ T][\d:.]+)?")
_INDEX = re.compile(r"unnamed:_.*|index|idx|level_0")
_VALUES_AT_ONCE = 2**22


def is_set_aside(keys: np.ndarray) -> np.ndarray:
    return keys % np.uint64(AT_RANDOM_EVERY) == 0


def set_aside(data: DomainData) -> np.ndarray:
    return is_set_aside(row_keys(data, content_columns(data)))


def table_of(data: DomainData) -> tuple[Cells, np.ndarray] | None:
    """The table that the data came from, and each row's place in it."""
    if data.provenance is not None and data.provenance.table is not None:
        return data.provenance.table, data.provenance.positions
    if data.raw.frame is None:
        return None
    from domi_jax.data.columns.arrow import frame_cells  # slow to import

    return frame_cells(data.raw.frame, "x", with_index=False), data.raw.frame_rows[data.raw.rows]


def content_columns(data: DomainData) -> list[str]:
    """Those of a table that tell its rows apart."""
    if data.photos is not None or (found := table_of(data)) is None:
        return []
    table, label = found[0], data.encoding.label_column
    names = [name for name in table.columns if name != label and not _is_index(table, name)]
    return sorted(names, key=column_key)


def row_keys(data: DomainData, columns: Sequence[str]) -> np.ndarray:
    return told_apart(content_codes(data, columns))


def content_codes(data: DomainData, columns: Sequence[str]) -> np.ndarray:
    """uint64. A photo is known by its bytes alone. Rows with like dates may share a code."""
    codes = np.zeros(len(data), np.uint64)
    for part in _contents(data, columns):
        codes = mixed(codes ^ part)
    return codes


def told_apart(codes: np.ndarray) -> np.ndarray:
    """Keys in which equal codes differ by their order."""
    keys, order = codes.copy(), np.argsort(codes, kind="stable")
    repeats = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    keys[order] += repeats.astype(np.uint64)
    return mixed(keys)


def _contents(data: DomainData, columns: Sequence[str]) -> Iterable[np.ndarray]:
    photos, found = data.photos, table_of(data) if columns else None
    if isinstance(photos, ImageRows):
        digests = data.originals.digests if data.originals else photos.digests(np.arange(len(data)))
        yield digest_codes(map(bytes, digests))
    elif found is None:
        x = data.x if photos is None else photos
        step = max(1, _VALUES_AT_ONCE // int(np.prod(x.shape[1:])))
        yield digest_codes(
            row.tobytes() for at in range(0, len(x), step) for row in x[at : at + step]
        )
        yield _text_codes(list(map(as_text, data.domain_names)))[data.domain_ids]
    else:
        table, rows = found
        if lacking := [name for name in columns if table.find(name) is None]:
            raise DomiError(
                f"{table.place} has no column {listed(lacking)}, by which the campaign knows its "
                "rows; put it back"
            )
        names, decimal = [str(table.find(name)) for name in columns], data.encoding.decimal
        with suppress(DomiError):
            decimal = numbers.decimal_mark(table, names)
        yield from (_column_codes(table, name, decimal or "point")[rows] for name in names)
        if (
            data.provenance is None or table is not data.provenance.table
        ):  # a frame that came without its domains
            yield _text_codes(list(map(as_text, data.domain_names)))[data.domain_ids]


def _is_index(table: Cells, name: str) -> bool:
    """Such a column is often numbered anew when rows join."""
    counts = (
        is_id_name(name) and len(table.columns[name]) > 1 and column_types.counts_rows(table, name)
    )
    return counts or bool(_INDEX.fullmatch(column_key(name)))


def _column_codes(table: Cells, name: str, decimal: str) -> np.ndarray:
    """The same for every way of writing a number, a date or a gap."""
    cells = table.text(name) if table.typed(name).kind in ("date", "time") else table.columns[name]
    if isinstance(cells, list):
        if numbers.looks_numeric(table.sample(name)):  # also with units, or a minus as (5)
            values = numbers.read_numbers(cells, decimal).values
        else:
            values = numbers.plain_numbers(cells, decimal)
    else:
        values = np.ma.filled(cells.astype(np.float64), np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.where(values % 1 == 0, values, values.astype(np.float32)) + 0.0
    codes, others = values.view(np.uint64), np.flatnonzero(~np.isfinite(values))
    codes[others] = _text_codes([cells[row] if isinstance(cells, list) else "" for row in others])
    return codes


def _text_codes(cells: list[str]) -> np.ndarray:
    distinct = list(set(cells))
    codes = dict(zip(distinct, digest_codes(map(_plain, distinct)), strict=True))
    return np.array([codes[cell] for cell in cells], np.uint64)


def _plain(cell: str) -> bytes:
    if _DATE.fullmatch(cell):  # a spreadsheet reorders its parts, and may drop the century
        parts = (int(part) % 100 for part in re.findall(r"\d+", cell))
        return str(sorted(filter(None, parts))).encode()
    text = "" if is_missing(cell) else " ".join(unicodedata.normalize("NFC", cell).split())
    return text.encode(errors="replace")
