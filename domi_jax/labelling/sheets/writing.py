"""A new sheet, with what a person needs to label each row."""

from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.files import FOR_EXCEL, csv_text, write_atomically
from domi_jax.core.rows import MoleculeRows
from domi_jax.data.keys import table_of
from domi_jax.data.tables.columns import column_key, is_id_name
from domi_jax.labelling import keys

MOST_COLUMNS = 40
LONGEST_CELL = 30_000  # Excel spills what is over 32,767 characters into the next row


def write_sheet(path: Path, data: DomainData, rows: np.ndarray, known: keys.Keys) -> None:
    """It never takes the place of a file."""
    written = list(map(keys.written, known.values[rows].tolist()))
    columns = {"key": written, **row_columns(data, rows), "label": [""] * len(rows)}
    keys.keep_key_columns(path.parent, known.columns)
    text = csv_text(list(columns), zip(*columns.values(), strict=True))
    write_atomically(path, FOR_EXCEL + text, replace=False)


def row_columns(data: DomainData, rows: np.ndarray) -> dict[str, list[Any]]:
    """Each row's domain, its place in the data, and its cells."""
    columns: dict[str, list[Any]] = {"domain": data.domain[rows].tolist()}
    columns[data.origin_name] = data.origins[rows].tolist()
    for name, cells in _content(data, rows).items():
        cells = [" ".join(cell[:LONGEST_CELL].split()) for cell in cells]
        if cells != columns.get("path"):
            while column_key(name) in {"key", "label", *map(column_key, columns)}:
                name = f"data {name}"
            columns[name] = cells
    return columns


def _content(data: DomainData, rows: np.ndarray) -> dict[str, list[str]]:
    texts = data.originals.texts if data.originals else {}
    if (found := table_of(data)) is None:
        smiles = {"smiles": data.x.smiles} if isinstance(data.x, MoleculeRows) else {}
        return {name: column[rows].tolist() for name, column in {**texts, **smiles}.items()}
    (table, places), known = found, data.encoding
    names = [n for n in table.columns if n not in (known.domain_column, known.label_column)]
    first = {*texts, known.source_column, *filter(is_id_name, names)}
    shown = set(sorted(names, key=lambda name: name not in first)[:MOST_COLUMNS])
    cells = ((name, table.text(name)) for name in names if name in shown)
    return {name: [column[row] for row in places[rows]] for name, column in cells}
