"""CSV that a spreadsheet will not execute, made column by column.

The cells are spelt as by Python's `csv` module. Arrow's own writer would quote all text, and spell
numbers in another way.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domi_jax.core.arrow_buffers import as_arrow, offsets_and_bytes, strings_of
from domi_jax.core.files import UTF8_BOM, escape_formula
from domi_jax.core.names import distinct_and_ids
from domi_jax.core.threads import parallel_map

Column = np.ndarray | Sequence[object]

_CELLS_AT_ONCE, _FEWEST_ROWS_AT_ONCE = 2**18, 2**12
_NEEDS_QUOTES = re.compile('[,"\r\n]')
_PLAIN_FRACTIONS = (1e-4, 1e9)  # between these sizes, Arrow and Python spell a fraction alike


def columns_as_csv(columns: Mapping[str, Column], bom: bool | None = None) -> bytes:
    """In UTF-8. None and NaN are empty cells, and text like a formula gets a leading apostrophe.

    Args:
        bom: begin with the `UTF8_BOM`. By default only if the table is not all ASCII.
    """
    arrays = [
        column if isinstance(column, np.ndarray) else np.fromiter(column, object, len(column))
        for column in columns.values()
    ]
    (rows,) = set(map(len, arrays))
    step = max(_CELLS_AT_ONCE // len(arrays), _FEWEST_ROWS_AT_ONCE)
    blocks = [[array[start : start + step] for array in arrays] for start in range(0, rows, step)]
    parts = [_lines([np.array([name], object) for name in columns]), *parallel_map(_lines, blocks)]
    if bom is None:
        bom = not all(map(bytes.isascii, parts))
    return b"".join([UTF8_BOM.encode() * bom, *parts])


def _lines(columns: list[np.ndarray]) -> bytes:
    blank = "" if columns[1:] else '""'  # a reader would pass over an empty line
    cells = [_cells(column, blank) for column in columns]
    comma, line_end, nothing = strings_of([",", "\r\n", ""])
    cells[-1] = pc.binary_join_element_wise(cells[-1], line_end, nothing)
    return offsets_and_bytes(pc.binary_join_element_wise(*cells, comma))[1].tobytes()


def _cells(values: np.ndarray, blank: str) -> pa.Array:
    if values.dtype.kind in "iu":
        return as_arrow(values).cast(pa.string())
    if values.dtype.kind != "f":
        return _cells_by_python(values, blank)
    values, (least, most) = values.astype(float), _PLAIN_FRACTIONS
    cells, sizes = as_arrow(values).cast(pa.string()), np.abs(values)
    if (is_odd := ~((sizes >= least) & (sizes < most) & (sizes != np.floor(sizes)))).any():
        return pc.replace_with_mask(
            cells, as_arrow(is_odd), _cells_by_python(values[is_odd], blank)
        )
    return cells


def _cells_by_python(values: np.ndarray, blank: str) -> pa.Array:
    """Spells each distinct value once. Equality would take 1 for True, and 0.0 for -0.0."""
    if values.dtype == object:
        keys = np.fromiter(map(id, values.tolist()), np.int64, len(values))
    else:
        keys = values.view(np.int64) if values.dtype == float else values
    distinct, ids = distinct_and_ids(keys)
    examples = np.empty(len(distinct), np.intp)
    examples[ids] = np.arange(len(ids))
    return strings_of(_cell(v) or blank for v in values[examples].tolist()).take(as_arrow(ids))


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    # The name of a file may have a lone surrogate.
    text = str(escape_formula(value)).encode(errors="replace").decode()
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
