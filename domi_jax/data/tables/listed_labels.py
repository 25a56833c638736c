"""Labels that are written as lists, as doccano does: ["refund"] is a label, and [] is none."""

import ast
from dataclasses import replace

import numpy as np

from domi_jax.core.formatting import quoted
from domi_jax.core.spellings import column_key
from domi_jax.data.columns.cells import Cells, DeclaredType, as_text, is_missing, number_text
from domi_jax.data.columns.text import TextColumn

_MAX_LIST_LENGTH = 10_000  # characters


def without_label_lists(table: Cells, label_column: str, is_needed: bool = True) -> Cells:
    """The table with plain labels. If they are needed, a row that lists several is bad."""
    typed = [name for name in table.nested if column_key(name) == column_key(label_column)]
    if typed:
        name, listings = typed[0], list(map(_labels_in, table.nested[typed[0]].to_pylist()))
        ids = np.arange(len(listings))
    elif (found := table.find(label_column)) and (lists := _written_lists(table, found)):
        cells = table.text_column(found)
        name, listings, ids = found, [lists.get(cell, []) for cell in cells.distinct], cells.codes
    else:
        return table
    has_several = np.array([is_needed and len(labels) > 1 for labels in listings])
    for row in np.flatnonzero(has_several[ids]):
        example = f"{listings[ids[row]]}"[:60]
        remedy = "a row can have only one; keep one, or name their combination"
        table.bad.add(row, f"{quoted(name)} lists several labels", example, remedy)
    plain = TextColumn(labels[0] if len(labels) == 1 else "" for labels in listings).take(ids)
    columns = {n: column for n, column in table.columns.items() if not n.startswith(f"{name}[")}
    return replace(
        table,
        columns=columns | {name: plain},
        types=table.types | {name: DeclaredType()},
        nested={other: values for other, values in table.nested.items() if other != name},
    )


def _written_lists(table: Cells, name: str) -> dict[str, list[str]]:
    """The labels in each distinct cell, if the column holds lists as JSON or Python writes them."""
    column = table.columns[name]
    if not isinstance(column, TextColumn) or not column.holds("["):
        return {}
    distinct = {cell for cell in column.distinct if cell}
    lists = {cell: labels for cell in distinct if (labels := _parse_list(cell)) is not None}
    # Ranges such as [0, 10] are the names of classes.
    others = distinct - lists.keys()
    is_plain = "[]" in lists or any(
        len(labels) == 1 or cell[1] in "'\"" for cell, labels in lists.items()
    )
    return {cell: [cell] for cell in others if not is_missing(cell)} | lists if is_plain else {}


def _parse_list(cell: str) -> list[str] | None:
    if not (cell.startswith("[") and cell.endswith("]") and len(cell) <= _MAX_LIST_LENGTH):
        return None
    try:
        # NumPy writes no commas, and Python would join its texts into one.
        return _labels_in(ast.literal_eval(cell.replace("' '", "', '")))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _labels_in(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    texts = (number_text(item) if isinstance(item, float) else as_text(item) for item in items)
    return list(dict.fromkeys(filter(None, texts)))
