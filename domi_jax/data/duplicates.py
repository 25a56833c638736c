"""Which rows give a model the very same input, as one compound does in several assays."""

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.row_hashes import hash_codes, row_blocks, row_bytes
from domi_jax.core.rows import Inputs, MoleculeRows
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.molecules import canonical


def input_codes(data: DomainData) -> np.ndarray:
    """A uint64 for each row, equal for rows with equal inputs.

    Texts and photos are compared by their content, since their embeddings may differ by rounding.
    """
    if isinstance(data.x, ImageRows):
        return hash_codes(data.x.digests(np.arange(len(data))))
    if isinstance(data.x, MoleculeRows):
        return _molecule_codes(data.x)
    if data.originals is None:
        return _array_codes(data.x)
    return _array_codes(np.hstack([data.originals.digests, data.column_values], dtype=np.float32))


def shared_rows(target: DomainData, data: DomainData) -> np.ndarray | None:
    """A mask of the rows of `data` that are also in `target`, if those are most of the target."""
    target_codes, data_codes = input_codes(target), input_codes(data)
    if np.isin(target_codes, data_codes).mean() > 0.5:
        return np.isin(data_codes, target_codes)
    return None


def _molecule_codes(molecules: MoleculeRows) -> np.ndarray:
    """Different compounds may share a fingerprint. Their canonical SMILES then tell them apart.

    That is slow to compute, so it is done only where a fingerprint has several spellings.
    """
    codes, smiles = _array_codes(molecules).copy(), molecules.smiles
    _, first_rows, groups = np.unique(codes, return_index=True, return_inverse=True)
    ambiguous_groups = groups[smiles != smiles[first_rows][groups]]
    rows = np.flatnonzero(np.isin(groups, ambiguous_groups))
    codes[rows] ^= hash_codes(name.encode() for name in canonical(smiles[rows]))
    return codes


def _array_codes(x: Inputs) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0, which has other bits.
    return hash_codes(row_bytes(np.asarray(block, np.float32) + 0.0 for block in row_blocks(x)))
