"""Keys that are computed from a row's content alone, for when nothing has recorded the row.

They decide which rows are reserved for random draws where there is no campaign's folder. The sheets
of version 1 hold them too, so these rules must not change.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from domi_jax.campaign.identity.values import DOMAIN_COLUMN, SourceTable, hash_texts, is_index_name
from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.row_hashes import combine_codes, hash_codes, mix_bits, row_blocks, row_bytes
from domi_jax.core.spellings import column_key
from domi_jax.data.columns import column_types, numbers
from domi_jax.data.columns.cells import Cells, as_text, is_id_name, is_missing
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.images.rows import ImageRows

_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ T][\d:.]+)?")


def content_columns(data: DomainData) -> list[str]:
    """The columns of the data's table that its keys depend on: all but the label and any index."""
    if data.photos is not None or (table := SourceTable.of(data)) is None:
        return []
    names = [name for name in table.columns if not _is_index(table.cells, name)]
    if table.is_frame:  # its domains are hashed last, as those of an array are
        names.remove(DOMAIN_COLUMN)
    return sorted(names, key=column_key)


def content_keys(data: DomainData, columns: Sequence[str]) -> np.ndarray:
    """A different uint64 for each row."""
    return distinct_keys(content_codes(data, columns))


def content_codes(data: DomainData, columns: Sequence[str]) -> np.ndarray:
    """A uint64 for each row, equal for equal rows, and also for rows with similar dates."""
    return combine_codes(_column_codes(data, columns), len(data))


def distinct_keys(codes: np.ndarray) -> np.ndarray:
    """Tell equal codes apart by their order."""
    keys, order = codes.copy(), np.argsort(codes, kind="stable")
    earlier_copies = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    keys[order] += earlier_copies.astype(np.uint64)
    return mix_bits(keys)


def _is_index(table: Cells, name: str) -> bool:
    """Such a column is often renumbered when rows are added."""
    if is_index_name(name):
        return True
    has_rows = len(table.columns[name]) > 1
    return is_id_name(name) and has_rows and column_types.counts_rows(table, name)


def _column_codes(data: DomainData, columns: Sequence[str]) -> Iterator[np.ndarray]:
    """A photo's file alone, or else an array's row or a table's cells, and the domain."""
    photos, source = data.photos, SourceTable.of(data) if columns else None
    if isinstance(photos, ImageRows):
        digests = data.originals.digests if data.originals else photos.digests(np.arange(len(data)))
        yield hash_codes(map(bytes, digests))
        return
    if source is None:
        yield hash_codes(row_bytes(row_blocks(data.x if photos is None else photos)))
    else:
        table = source.cells
        source.check_has_columns(columns)
        names, decimal = [str(table.find(name)) for name in columns], data.encoding.decimal
        with suppress(DomiError):
            decimal = numbers.decimal_mark(table, names)
        yield from (_cell_codes(table, name, decimal or "point")[source.rows] for name in names)
    if source is None or source.is_frame:
        yield hash_texts(list(map(as_text, data.domain_names)), _normalized)[data.domain_ids]


def _cell_codes(table: Cells, name: str, decimal: str) -> np.ndarray:
    """The same for every way of writing a number, a date or a missing value."""
    is_moment = table.typed(name).kind in ("date", "time")
    cells = table.text_column(name) if is_moment else table.columns[name]
    if not isinstance(cells, TextColumn):
        values = np.ma.filled(cells.astype(np.float64), np.nan)
    elif numbers.looks_numeric(table.sample(name)):  # also with units, or a minus written as (5)
        values = numbers.read_numbers(cells, decimal).values
    else:
        values = numbers.plain_numbers(cells, decimal)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.where(values % 1 == 0, values, values.astype(np.float32)) + 0.0
    codes, text_rows = values.view(np.uint64), np.flatnonzero(~np.isfinite(values))
    texts = cells.take(text_rows) if isinstance(cells, TextColumn) else [""]
    codes[text_rows] = hash_texts(texts, _normalized)
    return codes


def _normalized(cell: str) -> bytes:
    if _DATE.fullmatch(cell):  # a spreadsheet reorders its parts, and may drop the century
        parts = (int(part) % 100 for part in re.findall(r"\d+", cell))
        return str(sorted(filter(None, parts))).encode()
    text = "" if is_missing(cell) else " ".join(unicodedata.normalize("NFC", cell).split())
    return text.encode(errors="replace")
