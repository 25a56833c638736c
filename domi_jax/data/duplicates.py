"""Which rows have equal inputs, and which of those are copies of one another.

Copies are one thing that occurs several times: a compound, a text, a photo or a table's row. New
data will not hold that thing, so a model that learnt from one copy must not be scored on another.
Rows that are equal by chance, like the reply "yes" or three yes-or-no answers, are no copies: they
will recur in new data too.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from domi_jax.core.data import DomainData, Splits
from domi_jax.core.row_hashes import hash_codes, mix_bits
from domi_jax.core.rows import MoleculeRows
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.molecules import canonical
from domi_jax.data.row_keys import BY_CHANCE, exact_keys, row_keys, some_recur
from domi_jax.scoring.interval import discovery_limit

_ROLES = ("train", "validation", "test")
_FILE_START = 4096  # bytes


def with_copies_marked(*parts: DomainData, among: np.ndarray | None = None) -> list[DomainData]:
    """Data of one encoding, with the `copies` of its labelled rows numbered across all the parts.

    The training data comes first. Of that, only the rows `among` are read, if they are given.
    """
    labelled = [np.flatnonzero(part.labelled) for part in parts]
    if among is not None:
        labelled[0] = np.intersect1d(labelled[0], among)
    numbers = _copy_numbers(parts, labelled)
    marked = []
    ends = np.cumsum([len(rows) for rows in labelled])
    for part, rows, own_numbers in zip(parts, labelled, np.split(numbers, ends), strict=False):
        marked.append(part := copy.copy(part))
        part.copies = None
        if (numbers >= 0).any():
            part.copies = np.full(len(part), -1)
            part.copies[rows] = own_numbers
    return marked


def splits_with_copies_marked(splits: Splits) -> Splits:
    given = {role: part for role in _ROLES if (part := getattr(splits, role)) is not None}
    marked = dict(zip(given, with_copies_marked(*given.values()), strict=True))
    train, validation, test = marked["train"], marked.get("validation"), marked.get("test")
    return replace(splits, train=train, validation=validation, test=test)


def copy_numbers(data: DomainData) -> np.ndarray:
    """For each row, with a label or not, a number that it shares only with its copies, or -1."""
    return _copy_numbers([data], [np.arange(len(data))])


def input_codes(data: DomainData) -> np.ndarray:
    """A uint64 for each row, equal for the rows of `data` that have equal inputs."""
    return _input_codes([data])


def shared_rows(target: DomainData, data: DomainData) -> np.ndarray | None:
    """A mask of the rows of `data` that are also in `target`, if those are most of the target."""
    target_codes, data_codes = np.split(_input_codes([target, data]), [len(target)])
    if np.isin(target_codes, data_codes).mean() > 0.5:
        return np.isin(data_codes, target_codes)
    return None


def _copy_numbers(parts: Sequence[DomainData], rows: Sequence[np.ndarray]) -> np.ndarray:
    numbers = np.full(sum(map(len, rows)), -1)
    if not len(rows[0]):
        return numbers
    _, keys, chances = row_keys(parts, rows, _file_codes(parts, rows))
    if not some_recur(keys[chances <= BY_CHANCE]):
        return numbers
    keys = _with_compounds_apart(keys, parts, rows)
    _, first_rows, groups, sizes = np.unique(keys, True, True, True)
    # The false discovery rate is over all distinct rows.
    chances = np.where(sizes > 1, chances[first_rows], 1)
    copied = np.flatnonzero(chances <= discovery_limit(chances, BY_CHANCE))
    # In the order of the rows, so that no draw depends on how keys are computed.
    number_of_group = np.full(len(sizes), -1)
    number_of_group[copied[np.argsort(first_rows[copied])]] = np.arange(len(copied))
    return number_of_group[groups]


def _with_compounds_apart(
    keys: np.ndarray, parts: Sequence[DomainData], rows: Sequence[np.ndarray]
) -> np.ndarray:
    """Different compounds may share a fingerprint. Their canonical SMILES then tell them apart.

    That is slow to compute, so it is done only where a key has several spellings.
    """
    molecules = [part.x for part in parts if isinstance(part.x, MoleculeRows)]
    if len(molecules) < len(parts):
        return keys
    smiles = np.concatenate([x.smiles[at] for x, at in zip(molecules, rows, strict=True)])
    _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    ambiguous = np.isin(groups, groups[smiles != smiles[first_rows][groups]])
    keys = keys.copy()
    keys[ambiguous] ^= hash_codes(name.encode() for name in canonical(smiles[ambiguous]))
    return keys


def _input_codes(parts: Sequence[DomainData]) -> np.ndarray:
    rows = [np.arange(len(part)) for part in parts]
    if (files := _file_codes(parts, rows)) is not None:
        return files
    return _with_compounds_apart(exact_keys(parts), parts, rows)


def _file_codes(parts: Sequence[DomainData], rows: Sequence[np.ndarray]) -> np.ndarray | None:
    """For photos on disk. Most files differ in their first bytes, so the rest need not be read."""
    files = [(p.x, at) for p, at in zip(parts, rows, strict=True) if isinstance(p.x, ImageRows)]
    if len(files) < len(parts):
        return None
    starts = [hash_codes(x.each(lambda file: file.read(_FILE_START), at)) for x, at in files]
    distinct, counts = np.unique(np.concatenate(starts), return_counts=True)
    codes = [start.copy() for start in starts]
    for (x, at), start in zip(files, codes, strict=True):
        if (collides := np.isin(start, distinct[counts > 1])).any():
            start[collides] = mix_bits(hash_codes(x.digests(at[collides])))
    return np.concatenate(codes)
