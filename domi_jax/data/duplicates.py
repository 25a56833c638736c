"""Which rows give a model the very same input, as one compound does in several assays."""

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.row_hashes import digest_codes
from domi_jax.core.rows import Inputs, MoleculeRows
from domi_jax.core.seeds import generator
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.molecules import canonical

_VALUES_AT_ONCE = 2**20


def input_codes(data: DomainData) -> np.ndarray:
    """uint64, equal for equal inputs. Texts and photos count by content, not by their vectors."""
    if isinstance(data.x, ImageRows):
        digests = b"".join(data.x.digests(np.arange(len(data))))
        return _codes(np.frombuffer(digests, np.uint8).reshape(len(data), -1))
    if isinstance(data.x, MoleculeRows):
        return _by_compound(_codes(data.x), data.x.smiles)
    if data.originals is None:
        return _codes(data.x)
    return _codes(np.hstack([data.originals.digests, data.column_values], dtype=np.float32))


def _by_compound(codes: np.ndarray, smiles: np.ndarray) -> np.ndarray:
    """Isomers, and chains of different lengths, may share a fingerprint. They are told apart."""
    _, first, groups = np.unique(codes, return_index=True, return_inverse=True)
    rows = np.flatnonzero(np.isin(groups, groups[smiles != smiles[first][groups]]))
    codes[rows] ^= digest_codes(name.encode() for name in canonical(smiles[rows]))
    return codes


def _codes(x: Inputs) -> np.ndarray:
    """Each row's bits times random factors, summed in whole numbers, which never round."""
    width = int(np.prod(x.shape[1:]))
    factors = generator(0, "input codes").integers(2**63, size=width, dtype=np.uint64) * 2 + 1
    codes, step = np.empty(len(x), np.uint64), max(1, _VALUES_AT_ONCE // width)
    for at in range(0, len(x), step):
        values = np.ascontiguousarray(x[at : at + step].reshape(-1, width), np.float32) + 0.0
        codes[at : at + step] = np.einsum("ij,j->i", values.view(np.uint32), factors)
    return codes
