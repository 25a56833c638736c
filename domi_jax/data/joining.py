"""Several sets of rows in one encoding, as one `DomainData`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from domi_jax.core.data import DomainData, Originals, Provenance
from domi_jax.core.encoding import Encoding
from domi_jax.core.rows import Inputs, LazyRows, MoleculeRows
from domi_jax.data.columns.cells import as_text


class JoinedRows(LazyRows):
    """The `rows` of several `parts`, numbered as if those were laid end to end."""

    def __init__(self, parts: Sequence[Any], rows: np.ndarray | None = None) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *map(len, parts)])
        self._rows = np.arange(self._starts[-1]) if rows is None else rows
        self.shape, self.dtype = (len(self._rows), *parts[0].shape[1:]), parts[0].dtype

    def _locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part that each of `rows` lies in, and its row within that part."""
        part_numbers = np.searchsorted(self._starts, self._rows[rows], side="right") - 1
        return part_numbers, self._rows[rows] - self._starts[part_numbers]

    def read(self, rows: np.ndarray) -> np.ndarray:
        part_numbers, within = self._locate(rows)
        values = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for number in np.unique(part_numbers):
            values[part_numbers == number] = self._parts[number][within[part_numbers == number]]
        return values

    def subset(self, rows: np.ndarray) -> LazyRows:
        return type(self)(self._parts, self._rows[rows])

    def fingerprint(self, rows: np.ndarray) -> str:
        part_numbers, within = self._locate(rows)
        lazy = [(at, part) for at, part in enumerate(self._parts) if isinstance(part, LazyRows)]
        return "".join(part.fingerprint(within[part_numbers == at]) for at, part in lazy)

    def encoding(self) -> Encoding:
        return self._parts[0].encoding()


class JoinedMolecules(JoinedRows, MoleculeRows):
    def __init__(self, parts: Sequence[Any], rows: np.ndarray | None = None) -> None:
        super().__init__(parts, rows)
        self.smiles = np.concatenate([part.smiles for part in parts])[self._rows]
        self.columns = np.concatenate([part.columns for part in parts])[self._rows]

    def with_columns(self, columns: np.ndarray) -> MoleculeRows:
        all_columns = np.zeros((self._starts[-1], columns.shape[1]), columns.dtype)
        all_columns[self._rows] = columns
        pairs = zip(self._parts, np.split(all_columns, self._starts[1:-1]), strict=True)
        return JoinedMolecules([part.with_columns(block) for part, block in pairs], self._rows)

    def drawing(self, row: int, size: int) -> np.ndarray:
        (number,), (within,) = self._locate(np.array([row]))
        return self._parts[number].drawing(int(within), size)


def concatenated(first: DomainData, *others: DomainData) -> DomainData:
    """The rows of all. `others` are in the encoding of `first`, and have no labels."""
    if not others:
        return first
    parts, added_rows = (first, *others), sum(map(len, others))
    labels = None if first.y is None else [*first.y.tolist(), *[None] * added_rows]
    domains = [name for part in parts for name in part.domain.tolist()]
    if len({isinstance(name, str) for name in domains}) > 1:
        domains = list(map(as_text, domains))
    data = DomainData(_joined_rows([part.x for part in parts]), None, domains)
    data = data.with_inputs(data.x, first.encoding).relabelled(labels, domains, first.task)
    data.place = first.place
    origins = np.concatenate([part.origins.astype(object) for part in parts])
    data.provenance = Provenance(origins, first.origin_name, np.arange(len(data)), first.skipped)
    if first.originals is not None:
        originals = [part.originals for part in parts if part.originals is not None]
        texts = zip(*(original.texts.values() for original in originals), strict=True)
        photos = [original.photos for original in originals if original.photos is not None]
        data.originals = Originals(
            digests=np.concatenate([original.digests for original in originals]),
            texts=dict(zip(first.originals.texts, map(np.concatenate, texts), strict=True)),
            photos=_joined_rows(photos) if photos else None,
        )
    if any(part.sequences is not None for part in parts):
        sequences = [np.arange(len(p)) if p.sequences is None else p.sequences for p in parts]
        numbered = [np.unique(ids, return_inverse=True)[1] for ids in sequences]
        # Each part gets a range of numbers of its own.
        data.sequences = np.concatenate([at * len(data) + n for at, n in enumerate(numbered)])
    return data


def _joined_rows(parts: list[Inputs]) -> Inputs:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return (JoinedMolecules if isinstance(parts[0], MoleculeRows) else JoinedRows)(parts)
