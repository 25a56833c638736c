"""DrugOOD's JSON: {"split": {NAME: [{"smiles", "cls_label", "domain_id", ...}, ...]}}."""

from functools import partial
from pathlib import Path

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.cells import Cells, Column, as_integers, as_text, missing_column
from domi_jax.data.columns.text import TextColumn
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import OpenedSource, ReadRequest
from domi_jax.data.tables.roles import NAME_OPTIONS, TableReader


def open_drugood(path: Path, document: object, options: LoadOptions) -> OpenedSource:
    options.allow_only((*NAME_OPTIONS, "smiles_column"), "DrugOOD's JSON")
    splits = document.get("split") if isinstance(document, dict) else None
    if not isinstance(splits, dict) or not all(isinstance(rows, list) for rows in splits.values()):
        raise DomiError(
            f"{path} is not DrugOOD's JSON, in which 'split' maps names such as 'train' to lists "
            "of records, nor COCO Camera Traps, nor Camtrap DP; save other data as CSV, or as "
            "JSON Lines in a .jsonl file"
        )
    readers = {name: partial(_read, path, name, rows) for name, rows in splits.items() if rows}
    return OpenedSource("DrugOOD JSON", readers)


def _read(path: Path, split: str, entries: list[object], request: ReadRequest) -> DomainData:
    place = f"{path} (split {quoted(split)})"
    records = [entry if isinstance(entry, dict) else {} for entry in entries]
    keys = dict.fromkeys(key for record in records for key in record)
    bad = BadRows(place, "record", np.arange(1, len(records) + 1))

    def cells(key: str, option: str) -> list[str]:
        if key not in keys:
            raise missing_column(place, key, option, keys)
        values = [record.get(key) for record in records]
        for row in (row for row, value in enumerate(values) if isinstance(value, list | dict)):
            bad.add(row, f"{quoted(key)} is not a single value")
        return [as_text(value) for value in values]

    domain = request.options.domain_column or "domain_id"
    label = request.options.label_column or "cls_label"
    smiles = request.options.smiles_column or "smiles"
    columns: dict[str, Column] = {}
    if request.needs != "inputs" or domain in keys:
        columns[domain] = as_integers(cells(domain, "domain_column"))
    if request.needs != "inputs":
        columns[label] = as_integers(cells(label, "label_column"))
    columns[smiles] = TextColumn(cells(smiles, "smiles_column"))
    if "protein" in keys and "protein" not in columns:
        notices.warning("%s: the inputs are the molecules alone, without 'protein'", place)
    request = request.with_options(domain_column=domain, label_column=label)
    return TableReader(Cells(columns, bad, path.parent), request).with_molecules(smiles)
