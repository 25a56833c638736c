"""DrugOOD's JSON: {"split": {NAME: [{"smiles", "cls_label", "domain_id", ...}, ...]}}."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.errors import DomiError
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import notices
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.cells import Cells, Column, as_integers, as_text, missing_column
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import OpenedSource, ReadRequest
from domi_jax.data.tables.roles import NAME_OPTIONS, NamedRows


def open_drugood(path: Path, document: Any, options: LoadOptions) -> OpenedSource:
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


def _read(path: Path, split: str, entries: list[Any], reading: ReadRequest) -> DomainData:
    place = f"{path} (split {quoted(split)})"
    records = [entry if isinstance(entry, dict) else {} for entry in entries]
    present = dict.fromkeys(key for record in records for key in record)
    bad = BadRows(place, "record", np.arange(1, len(records) + 1))

    def cells(key: str, option: str) -> list[str]:
        if key not in present:
            raise missing_column(place, key, option, present)
        values = [record.get(key) for record in records]
        for row in (row for row, value in enumerate(values) if isinstance(value, list | dict)):
            bad.add(row, f"{quoted(key)} is not a single value")
        return [as_text(value) for value in values]

    domain = reading.options.domain_column or "domain_id"
    label = reading.options.label_column or "cls_label"
    smiles = reading.options.smiles_column or "smiles"
    columns: dict[str, Column] = {}
    if reading.needs != "inputs" or domain in present:
        columns[domain] = as_integers(cells(domain, "domain_column"))
    if reading.needs != "inputs":
        columns[label] = as_integers(cells(label, "label_column"))
    columns[smiles] = cells(smiles, "smiles_column")
    if "protein" in present and "protein" not in columns:
        notices.warning("%s: the inputs are the molecules alone, without 'protein'", place)
    options = replace(reading.options, domain_column=domain, label_column=label)
    rows = NamedRows(Cells(columns, bad, path.parent), replace(reading, options=options))
    return rows.with_molecules(smiles)
